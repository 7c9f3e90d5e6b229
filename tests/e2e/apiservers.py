"""A stand-in for the Kubernetes API server, for what a real one will not show or do: who asked, and faults."""

import base64
import contextlib
import json
import select
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

from harness import need


def make_certificates(folder):
    """NAME.crt and NAME.key: `ca`, a `stranger` that signed nothing, servers `loopback` and `named`, and two users."""
    need(shutil.which("openssl"), "openssl")
    key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for name, more in {
        "ca": "",
        "stranger": "",
        "loopback": f"{signed} -addext subjectAltName=IP:127.0.0.1",
        "named": f"{signed} -addext subjectAltName=DNS:api.test",
        "alice": signed,
        "bob": signed,
    }.items():
        words = f"openssl {key} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}".split()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
    return folder


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def node(name, gpus=8):
    resources = {"cpu": "64", "memory": "512Gi", "pods": "110", **({"amd.com/gpu": str(gpus)} if gpus else {})}
    return {"metadata": {"name": name}, "status": {"capacity": resources, "allocatable": resources}}


class Serving(ThreadingHTTPServer):
    """Serves on a free port of loopback until its `with` ends."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that distrusts the certificate hangs up."""


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass


class ApiHandler(Quiet):
    def do_GET(self):
        url = urlsplit(self.path)
        peer = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers=self.headers,
            body=json.loads(body) if body.startswith(b"{") else body or None,
            token=self.headers.get("Authorization", "").removeprefix("Bearer "),
            user=peer["subject"][0][0][1] if peer else None,
        )
        self.server.requests.append(request)
        reply = self.server.fault(request) or self.server.answer(request)
        if callable(reply):
            self.close_connection = True
            reply(self)
            return
        status, answer = reply
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815 - the names are http.server's


class ApiServer(Serving):
    """It lists `nodes` and no pods.

    `fault` may answer any request instead: with a status and a body, or with a function that is given the handler.
    """

    def __init__(self, certificates=None, name="loopback"):
        super().__init__(ApiHandler)
        self.url = f"http{'s' if certificates else ''}://127.0.0.1:{self.server_port}"
        self.nodes = [node("gpu-1")]
        self.fault = lambda _request: None
        if certificates:
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.crt")
            tls.load_cert_chain(certificates / f"{name}.crt", certificates / f"{name}.key")
            tls.verify_mode = ssl.CERT_OPTIONAL
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def answer(self, request):
        if request.path.endswith("/api/v1/nodes"):
            start = int(request.query.get("continue", "at+0").removeprefix("at+"))
            end = start + int(request.query["limit"])
            more = {"continue": f"at+{end}"} if end < len(self.nodes) else {}
            return 200, {"metadata": more, "items": self.nodes[start:end]}
        if request.path.endswith("/api/v1/pods"):
            return 200, {"items": []}
        return 404, {"kind": "Status", "message": "the server could not find the requested resource"}


class TunnelHandler(Quiet):
    def do_CONNECT(self):
        self.server.requests.append(SimpleNamespace(target=self.path, headers=self.headers))
        with socket.create_connection(("127.0.0.1", self.server.port)) as far, contextlib.suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)
        self.close_connection = True


class Proxy(Serving):
    """It joins every CONNECT to one port of loopback, whatever was asked for."""

    def __init__(self, port):
        super().__init__(TunnelHandler)
        self.port = port
