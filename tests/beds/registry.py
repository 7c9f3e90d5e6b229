"""Debian's registry in a box, at one address that is open and one that wants a password, and the images in it."""

import functools
import gzip
import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
import urllib.parse
from pathlib import Path

from harness import PEERS

from beds.box import PATH, need_programs

PROGRAM = PEERS / "registry/usr/bin/docker-registry"
OPEN_PORT, PRIVATE_PORT = 5000, 5001
OPEN, PRIVATE = f"127.0.0.1:{OPEN_PORT}", f"127.0.0.1:{PRIVATE_PORT}"
USERNAME, PASSWORD = "bed", "bed-password"
PASSWORD_BCRYPT = "$2b$04$gdTFHGwY2acO78Vn/WiNEeY.Fi/GT55Ij5wVuszW.RE.Fx5s6nde."

PAUSE = f"{OPEN}/pause:1"
BUSYBOX = f"{OPEN}/busybox:1"
TORCH = f"{OPEN}/torch:1"  # busybox, with this machine's /usr and the tests' PyTorch as `python3`

MEDIA = "application/vnd.docker"


class Link(str):
    """In a layer, the target of a symbolic link."""


def layer(files):
    """A tar of {path: text, bytes, a Link, or None for a folder that anyone may write}. Any file may be run."""
    parents = {str(parent) for path in files for parent in Path(path.lstrip("/")).parents} - {"."}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in [*((parent, None) for parent in sorted(parents)), *files.items()]:
            member, data = tarfile.TarInfo(path.lstrip("/")), b""
            member.mode = 0o755
            if content is None:
                member.type, member.mode = tarfile.DIRTYPE, 0o755 if path in parents else 0o1777
            elif isinstance(content, Link):
                member.type, member.linkname = tarfile.SYMTYPE, content
            else:
                data = content.encode() if isinstance(content, str) else content
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


@functools.cache
def busybox_layer():
    busybox, catatonit = (Path(shutil.which(program, path=PATH)) for program in ("busybox", "catatonit"))
    applets = subprocess.check_output([busybox, "--list"], text=True).split()
    files = {f"bin/{applet}": Link("busybox") for applet in applets}
    files |= {"bin/busybox": busybox.read_bytes(), "bin/catatonit": catatonit.read_bytes(), "tmp": None}
    files |= {"root/.profile": "", "etc/passwd": "root:x:0:0::/root:/bin/sh\n", "etc/group": "root:x:0:\nvideo:x:44:\n"}
    return layer(files)


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry:
    """Both addresses serve the same images: `private(BUSYBOX)` is that image behind the password."""

    def __init__(self, box, python):
        self.box = box
        self.python = python

    def start(self):
        need_programs(PROGRAM, "busybox")
        passwords = self.box.write("htpasswd", f"{USERNAME}:{PASSWORD_BCRYPT}\n")
        guard = {"auth": {"htpasswd": {"realm": "bed", "path": passwords}}}
        storage = {"filesystem": {"rootdirectory": "/var/lib/registry"}}
        for port, more in ((OPEN_PORT, {}), (PRIVATE_PORT, guard)):
            settings = {"version": "0.1", "storage": storage, "http": {"addr": f":{port}"}, **more}
            file = self.box.write(f"registry-{port}.json", settings)
            self.box.serve(f"registry-{port}", PROGRAM, "serve", file)
        for port in (OPEN_PORT, PRIVATE_PORT):
            self.box.wait_for_port(port)
        self.push(PAUSE, Entrypoint=["/bin/catatonit", "-P"], Cmd=None)
        self.push(BUSYBOX)
        self.push_torch(TORCH)
        return self

    def push(self, image, files=None, env=None, **config):
        """Publishes busybox with more files (see `layer`), variables, and settings such as Entrypoint or User.

        Returns the digest.
        """
        name, tag = image.partition("/")[2].split(":")
        layers = [busybox_layer(), *([layer(files)] if files else [])]
        variables = [f"{key}={value}" for key, value in {"PATH": "/bin", **(env or {})}.items()]
        description = {
            "os": "linux",
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
            "config": {"Env": variables, "Cmd": ["/bin/sh"], **config},
            "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar in layers]},
            "history": [{"created_by": "the test bed"} for _ in layers],
        }
        packed = [gzip.compress(tar, compresslevel=1, mtime=0) for tar in layers]
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{MEDIA}.distribution.manifest.v2+json",
            "config": self._upload(name, "container.image.v1+json", json.dumps(description).encode()),
            "layers": [self._upload(name, "image.rootfs.diff.tar.gzip", data) for data in packed],
        }
        body = json.dumps(manifest).encode()
        self._send("PUT", f"/v2/{name}/manifests/{tag}", body, {"Content-Type": manifest["mediaType"]})
        return digest(body)

    def push_torch(self, image, env=None, mounts=(), **config):
        """As `push`, with PyTorch, and with more folders of this machine at their own paths (see runtime.py)."""
        ask = "import sys; print(sys.prefix); print(sys.base_prefix)"
        prefixes = subprocess.check_output([self.python, "-c", ask], text=True).splitlines()
        folders = sorted({"/usr", *prefixes, *map(str, mounts)})
        links = {"lib": Link("usr/lib"), "lib64": Link("usr/lib64"), "bin/bash": Link("/usr/bin/bash")}
        variables = {"PATH": f"{prefixes[0]}/bin:/usr/bin:/bin", "BED_MOUNTS": ":".join(folders)}
        return self.push(image, links, {**variables, **(env or {})}, **config)

    def _upload(self, name, kind, data):
        place = urllib.parse.urlsplit(self._send("POST", f"/v2/{name}/blobs/uploads/").getheader("Location"))
        self._send("PUT", f"{place.path}?{place.query}&digest={digest(data)}", data)
        return {"mediaType": f"{MEDIA}.{kind}", "size": len(data), "digest": digest(data)}

    def _send(self, *request):
        response = self.box.http(OPEN_PORT, *request)
        assert response.status < 300, response.data
        return response


def private(image):
    return image.replace(OPEN, PRIVATE)
