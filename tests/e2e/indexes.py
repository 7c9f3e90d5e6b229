"""Package indexes on loopback. Their wheels are made up, but have the real names, versions and dependencies."""

import base64
import hashlib
import io
import re
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TARGETS = ("gfx942", "gfx1100")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.send_error(405)

    def do_GET(self):
        indexes = self.server
        indexes.requests.append(self.path)
        if indexes.login and self.headers["Authorization"] != f"Basic {base64.b64encode(indexes.login).decode()}":
            self.send_error(401)
            return
        folder, _, name = self.path.rpartition("/")
        index, _, project = folder[1:].partition("/")
        wheels = {file: data for (at, file), data in indexes.wheels.items() if at == index}
        links = [
            f'<a href="/{index}/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
            for file, data in wheels.items()
            if not project or file.startswith(project.replace("-", "_") + "-")
        ]
        body = wheels.get(name.replace("%2B", "+")) if name else "\n".join(links).encode()
        if not body:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/octet-stream" if name else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if name.startswith("torch-") and indexes.stalls:
            indexes.stalls -= 1
            self.wfile.write(body[:50])
            indexes.stalled.set()
            indexes.closing.wait()
        else:
            self.wfile.write(body)


class Indexes(ThreadingHTTPServer):
    """Each is a folder of one server: it can be read as an index, or as a flat list of wheels."""

    request_queue_size = 128  # uv opens many connections at once, and one that finds no room waits for a second

    def __init__(self, host="127.0.0.1"):
        self.host = host
        self.address_family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        super().__init__((host.strip("[]"), 0), Handler)
        self.wheels = {}
        self.requests = []
        self.login = None
        self.stalls = 0  # how many downloads of torch stop part of the way
        self.stalled = threading.Event()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def url(self, index, user=""):
        return f"http://{user}{self.host}:{self.server_port}/{index}/"

    def add(self, index, name, version, needs=(), files=None):
        stem = f"{name.replace('-', '_')}-{version}"
        extras = sorted(set(re.findall(r"extra == '(.*?)'", " ".join(needs))))
        metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        metadata += [f"Provides-Extra: {extra}" for extra in extras] + [f"Requires-Dist: {need}" for need in needs]
        files = {
            **({f"{name.replace('-', '_')}/__init__.py": ""} if files is None else files),
            f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n",
        }
        record = f"{stem}.dist-info/RECORD"
        files[record] = "".join(f"{path},,\n" for path in [*files, record])
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)
        self.wheels[index, f"{stem}-py3-none-linux_x86_64.whl"] = data.getvalue()

    def add_rocm(self, rocm):
        devices = [f"rocm-sdk-device-{gfx}=={rocm}; extra == 'device-{gfx}'" for gfx in TARGETS]
        libraries = f"rocm-sdk-libraries=={rocm}; extra == 'libraries'"
        self.add("amd", "rocm", rocm, [f"rocm-sdk-core=={rocm}", libraries, *devices])
        for name in ("core", "libraries", *(f"device-{gfx}" for gfx in TARGETS)):
            self.add("amd", f"rocm-sdk-{name}", rocm)

    def add_torch(self, rocm, versions, source="", more_files=None):
        """AMD's three packages, with their kernels in a package for each target."""
        torch, vision, audio = (f"{version}+rocm{rocm}" for version in versions)
        devices = [f"amd-torch-device-{gfx}=={torch}; extra == 'device-{gfx}'" for gfx in TARGETS]
        files = torch_files(torch, "7.17.26434", source) | (more_files or {})
        self.add_rocm(rocm)
        self.add("amd", "torch", torch, [f"rocm[libraries]=={rocm}", *devices], files)
        self.add("amd", "torchvision", vision, [f"torch=={torch}", *devices])
        self.add("amd", "torchaudio", audio)
        for gfx in TARGETS:
            kernels = {f"torch/.kpack/torch_{gfx}.kpack": ""}
            self.add("amd", f"amd-torch-device-{gfx}", torch, [f"rocm-sdk-device-{gfx}=={rocm}"], kernels)


def torch_files(version, hip=None, source=""):
    return {"torch/__init__.py": source, "torch/version.py": f"__version__ = {version!r}\nhip = {hip!r}\n"}
