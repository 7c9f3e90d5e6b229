"""Debian's dockerd and Podman in a box, with a registry, four made-up MI300X, and a user who is not root."""

import os
import shutil
import tempfile
from pathlib import Path

from harness import BINARY, Rocready
from machines import MI300X, Machine

from beds.box import GPU_GROUP, need_programs
from beds.registry import OPEN, PRIVATE, Link, Registry

UID, DOCKER_GROUP = 4321, 4322
# Debian's Python, in a virtual environment that belongs to root, with the files of a ROCm PyTorch but no code.
PLAIN = f"{OPEN}/plain:1"
# Not all of /usr: a user may not mount a folder without the mounts beneath it.
PLAIN_MOUNTS = ("/usr/lib", "/usr/lib64", os.path.realpath("/usr/bin/python3"), "/sys/class")
# Left alone, both engines send a container's questions to public servers, and wait for answers that cannot come.
NO_DNS = '[containers]\ndns_servers = ["127.0.0.1"]\n'
TORCH_VERSION = "2.10.0+rocm7.2.0"


class Engines:
    def __init__(self, box, python):
        self.box = box
        self.registry = Registry(box, python)
        self.home = Path(tempfile.mkdtemp(prefix="bed-user-"))  # pytest's folders are closed to other users

    def start(self):
        need_programs("dockerd", "podman", "crun", "newuidmap", "iptables")
        self.furnish()
        self.box.serve("dockerd", "dockerd", "--group", str(DOCKER_GROUP), "--dns", "127.0.0.1")
        self.registry.start()
        self.push_plain(PLAIN)
        self.box.wait_for(lambda: self.box.run("docker", "version", check=False).returncode == 0, "dockerd")
        return self

    def furnish(self):
        """The GPUs and the user, with no server."""
        self._add_gpus()
        self._add_user()

    def close(self):
        shutil.rmtree(self.home, ignore_errors=True)

    def _mount(self, source, target):
        self.box.run("mount", "--bind", source, target)

    def _add_gpus(self):
        """KFD's files, for the box's stand-in device nodes."""
        classes = Machine(self.home / "machine", *[MI300X] * 4).root / "sys/class"
        (classes / "net").symlink_to("/sys/devices/virtual/net")
        self._mount(classes, "/sys/class")

    def _add_user(self):
        self.home.chmod(0o755)
        shutil.copy(BINARY, self.home / "rocready")
        users = f"root:x:0:0::/root:/bin/sh\nada:x:{UID}:{UID}::{self.home}/ada:/bin/sh\n"
        for name, text in {"passwd": users, "subuid": "ada:100000:65536\n", "subgid": "ada:100000:65536\n"}.items():
            self._mount(self.box.write(f"etc/{name}", text), f"/etc/{name}")
        insecure = "".join(f'[[registry]]\nlocation = "{address}"\ninsecure = true\n' for address in (OPEN, PRIVATE))
        (self.home / "registries.conf").write_text(insecure)
        # The box has no /dev/net/tun, which a rootless container's own network would need.
        settings = self.home / "ada/.config/containers"
        settings.mkdir(parents=True)
        (settings / "containers.conf").write_text(f'{NO_DNS}netns = "host"\n')
        (self.home / "containers.conf").write_text(NO_DNS)
        (settings / "storage.conf").write_text('[storage]\ndriver = "vfs"\n')
        # A user may mount a new /proc only if nothing covers a part of the old. The box's covers are for a kubelet.
        self.box.run("sh", "-ec", "findmnt -rno TARGET | grep ^/proc/sys/ | xargs umount")
        self.box.run("install", "-d", "-m", "700", "-o", str(UID), f"/run/user/{UID}")
        self.box.run("chown", "-R", f"{UID}:{UID}", self.home / "ada")

    def push_plain(self, image, files=None, **config):
        version = os.path.realpath("/usr/bin/python3").rpartition("/")[2]
        packages = f"opt/venv/lib/{version}/site-packages"
        environment = {
            "lib": Link("usr/lib"),
            "lib64": Link("usr/lib64"),
            "var/tmp": Link("/tmp"),
            "opt/venv/bin/python3": Link(f"/usr/bin/{version}"),
            "opt/venv/pyvenv.cfg": f"home = /usr/bin\nversion = {version.removeprefix('python')}.0\n",
            f"{packages}/pip": Link("/usr/lib/python3/dist-packages/pip"),
            f"{packages}/torch/__init__.py": "",
            f"{packages}/torch/version.py": f"__version__ = '{TORCH_VERSION}'\nhip = '7.2.26015'\ncuda = None\n",
            f"{packages}/torch-{TORCH_VERSION}.dist-info/METADATA": f"Name: torch\nVersion: {TORCH_VERSION}\n",
            **{name.replace("PACKAGES", packages): content for name, content in (files or {}).items()},
        }
        variables = {"PATH": "/opt/venv/bin:/bin", "BED_MOUNTS": ":".join(filter(os.path.exists, PLAIN_MOUNTS))}
        return self.registry.push(image, environment, variables, **config)

    def client(self, kind):
        """A rocready for "docker" as a member of its group, "podman" as root, or "rootless" Podman."""
        folder = Path(tempfile.mkdtemp(dir=self.home))
        rocready = Rocready(folder)
        del rocready.env["ROCREADY_PYTHON"]
        rocready.engine = "docker" if kind == "docker" else "podman"
        rocready.uid = 0 if kind == "podman" else UID
        rocready.env |= {**self.box.env, "ROCREADY_ENGINE": rocready.engine}
        rocready.env["CONTAINERS_REGISTRIES_CONF"] = str(self.home / "registries.conf")
        rocready.enter = list(self.box.prefix)
        if rocready.uid:
            groups = DOCKER_GROUP if kind == "docker" else GPU_GROUP
            rocready.enter += ["setpriv", f"--reuid={UID}", f"--regid={UID}", f"--groups={groups}", "--pdeathsig=KILL"]
            rocready.env |= {"HOME": str(self.home / "ada"), "USER": "ada", "XDG_RUNTIME_DIR": f"/run/user/{UID}"}
            for path in (folder, rocready.folder):
                os.chown(path, UID, UID)
        else:
            rocready.env["CONTAINERS_CONF"] = str(self.home / "containers.conf")
        # The project may lie where only root can go.
        rocready.prefix = [*rocready.enter, "sh", "-c", f'exec {self.home}/rocready "$@"']
        return rocready
