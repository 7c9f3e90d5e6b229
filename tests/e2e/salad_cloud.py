"""A stand-in for SaladCloud on loopback. It keeps state, and really runs each container's command.

A container gets private namespaces, so it has its own ports, processes and /var/tmp, and reaches nothing. Its
"image" is this machine, with the tests' PyTorch. salad_spec.py holds the answers to the official specification.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple, Optional

from harness import descendants

KEY = "salad_cloud_user_0123456789abcdef"
STRANGERS_KEY = "salad_cloud_user_of_another_organization"
BASE = "/api/public"
ORGANIZATION, PROJECT = "acme", "ml"
IMAGE = "rocm/pytorch:rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1"
GIB = 1 << 30
HTML = b"<html><head><title>Bad gateway</title></head><body>\x1b[31mcloudflare</body></html>"


def gpu_class(name, price, **limits):
    shares = {"high": 1, "medium": 0.8, "low": 0.6, "batch": 0.5}
    prices = [{"priority": priority, "price": f"{price * share:.3f}"} for priority, share in shares.items()]
    return {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, name)), "name": name, "prices": prices, **limits}


LIMITS = {
    "min_vcpu": 1,
    "max_vcpu": 16,
    "min_ram": 1024,
    "max_ram": 61440,
    "min_storage": GIB,
    "max_storage": 250 * GIB,
}
XTX = gpu_class("AMD RX 7900 XTX (24 GB)", 0.3, gpu_count=1, gpu_class_type="community", **LIMITS)
RX9070 = gpu_class("AMD RX 9070 XT", 0.2)
RTX = gpu_class("RTX 4090 (24 GB)", 0.35, **LIMITS)

ENTER = """
set -e
root=$1; shift
PATH=$PATH:/usr/sbin:/sbin ip link set lo up
mount -n --bind "$root/tmp" /var/tmp
mount -t tmpfs none "$root/dev/shm"
for name in null zero random urandom; do touch "$root/dev/$name"; mount -n --bind "/dev/$name" "$root/dev/$name"; done
mount -n --rbind "$root/dev" /dev
exec "$@"
"""


def section(**settings):
    """A job's lines for SaladCloud. A service on loopback answers at once, and has no limit to keep to."""
    brisk = {"gpu_class": XTX["name"], "poll_interval": "200ms", "request_limit": 10000}
    return f"platform: salad\nsalad: {json.dumps(brisk | settings)}\n"


def stamp(seconds):
    """Answers have seven decimals."""
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%f") + "0+00:00"


def new_id():
    return str(uuid.uuid4())


class RefusalError(Exception):
    def __init__(self, status, kind="https://tools.ietf.org/html/rfc9110", **more):
        self.answer = status, {"type": kind, "title": "Refused", "status": status, **more}


class Exchange(NamedTuple):
    at: float
    step: str
    method: str
    path: str
    headers: dict
    body: Optional[dict]
    status: Optional[int]  # None for an answer that a fault replaced
    answer: Optional[dict]


@dataclass
class Machine:
    gpu_class: dict
    env: dict = field(default_factory=dict)  # such as what the stand-in for ROCm's PyTorch is to say
    dxg: bool = True
    clock: float = 0  # how far its clock is ahead
    id: str = field(default_factory=new_id)


@dataclass
class Group:
    body: dict
    status: str = "pending"
    description: Optional[str] = None
    since: float = field(default_factory=time.time)
    id: str = field(default_factory=new_id)
    instance: Optional[dict] = None
    machine: Optional[Machine] = None
    barred: list = field(default_factory=list)
    container: Optional[subprocess.Popen] = None
    disk: Optional[Path] = None

    @property
    def name(self):
        return self.body["name"]


class Cloud:
    """The attributes of the first block are its quirks, which a test may change at any time."""

    def __init__(self, folder, python, machines=4):
        self.classes = [RTX, XTX, RX9070]
        self.machines = [Machine(kind) for kind in (XTX, RX9070) for _ in range(machines)]
        self.quota = 10
        self.pending = 0.05  # seconds, as is the next
        self.downloading = 0.05
        self.pull_failure = None
        self.exit_event = None  # what is said of a container that exits, instead of its status
        self.deletes_ignored = 0
        self.names_taken = 0  # how many creates are told that their name is spent
        self.arrivals = lambda _text: [0]  # after how many seconds each copy of a log line can be read
        self.ragged_pages = False  # a full page is not the first hundred
        self.query_read_as = lambda query: query  # None is every line of the organization
        self.reshape = lambda _step, answer: answer  # what is sent of a copy of a good answer
        self.faults = {}  # for a step, a list of: a status, "html", "cut" (the connection), "lost" (the answer), None
        self.offline = False
        self.before = self.after = lambda _step: None  # called around each request's effect

        self.groups, self.spent, self.created, self.starts, self.exchanges, self.entries = {}, set(), [], [], [], []
        self.lock = threading.RLock()
        self._folder = folder
        self._logged_at = 0
        self._path = f"{Path(python).parent}:{os.environ['PATH']}"
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(128)  # a campaign's runs connect together, and one that finds no room waits
        self._server.cloud = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{BASE}"
        self.env = {
            "SALAD_API_URL": self.url,
            "SALAD_API_KEY": KEY,
            "SALAD_ORGANIZATION": ORGANIZATION,
            "SALAD_PROJECT": PROJECT,
        }
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=self._schedule, daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        with self.lock:
            for group in self.groups.values():
                self._kill(group)

    def count(self, step):
        return sum(exchange.step == step for exchange in self.exchanges)

    def busiest_minute(self):
        times = [exchange.at for exchange in self.exchanges]
        return max(sum(start <= at <= start + 60 for at in times) for start in times)

    def running(self):
        """The first group whose container runs, or None."""
        return next((group for group in list(self.groups.values()) if group.container), None)

    def printed(self, text):
        return sum(text in item.get("text_log", "") for _, _, item in list(self.entries))

    # What happens to instances.

    def preempt(self, group, why="Priority"):
        with self.lock:
            self._leave(group, f"Instance Interrupted ({why})")

    def terminate(self, group):
        """The warning that an engine gives a container before it kills it."""
        os.kill(descendants(group.container.pid)[0], signal.SIGTERM)

    def restart(self, group, event="Instance Exited:0 (Exited Successfully)", fresh=False):
        """On the same machine: the same container with its disk, or a fresh one."""
        with self.lock:
            self._kill(group)
            group.disk = self._folder / new_id() if fresh else group.disk
            self._event(group, event)
            group.instance.update(id=new_id(), state="creating")

    def _log(self, group, kind, labels, text, clock=0):
        # However fast this machine, no millisecond gets more lines than a page holds.
        now = self._logged_at = max(time.time(), self._logged_at + 0.00005)
        labels = {"project_name": PROJECT, "container_group_name": group.name, **labels}
        item = {"time": stamp(now + clock), "receive_time": stamp(now), "severity": "default"}
        item["resource"] = {"type": kind, "labels": labels}
        item["text_log"] = text[:10000]
        with contextlib.suppress(ValueError):
            if isinstance(parsed := json.loads(text), dict):
                item["json_log"] = parsed
                del item["text_log"]
        for delay in self.arrivals(text):
            self.entries.append((now + delay, now + clock, item))

    @staticmethod
    def _labels(group):
        return {"instance_id": group.instance["id"], "machine_id": group.machine.id, "container_group_version": "1"}

    def _event(self, group, text):
        self._log(group, "instance_controller", self._labels(group), text)

    def _kill(self, group):
        if group.container:
            group.container.kill()
            group.container.wait()
        group.container = None

    def _leave(self, group, event):
        self._kill(group)
        if group.machine:
            self._event(group, event)
            group.barred.append(group.machine)
        group.instance = group.machine = None

    def _allocate(self, group):
        wanted = group.body["container"]["resources"].get("gpu_classes")
        busy = [other.machine for other in self.groups.values()] + group.barred
        free = [one for one in self.machines if one not in busy and (not wanted or one.gpu_class["id"] in wanted)]
        if free:
            group.machine, group.since, group.disk = free[0], time.time(), self._folder / new_id()
            group.instance = {"id": new_id(), "machine_id": free[0].id, "state": "downloading", "version": 1}
            self._event(group, "Instance Allocated")

    def _run(self, group):
        container, machine = group.body["container"], group.machine
        for name in ("tmp", "dev/shm"):
            (group.disk / name).mkdir(parents=True, exist_ok=True)
        if machine.dxg:
            (group.disk / "dev/dxg").touch()
        env = {"PATH": self._path, "HOME": "/var/tmp", "TMPDIR": "/var/tmp", "PYTHONDONTWRITEBYTECODE": "1"}
        env |= {"SALAD_MACHINE_ID": machine.id, "SALAD_INSTANCE_ID": group.instance["id"], **machine.env}
        env |= {"SALAD_CONTAINER_GROUP_ID": group.id, **container.get("environment_variables", {})}
        words = [word.strip() for word in container["command"] if word.strip()]
        group.container = subprocess.Popen(
            ["unshare", "-Urmnp", "--kill-child", "--mount-proc", "/bin/sh", "-c", ENTER, "sh", group.disk, *words],
            env=env,
            cwd=group.disk,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.starts.append((group.name, machine.id))
        group.instance["state"] = group.status = "running"
        self._event(group, "Instance Running")
        arguments = (group, group.container, self._labels(group), machine.clock)
        threading.Thread(target=self._collect, args=arguments, daemon=True).start()

    def _collect(self, group, container, labels, clock):
        with container.stdout:
            for line in container.stdout:
                self._log(group, "container", labels, line.decode(errors="replace").rstrip("\n"), clock)
        status = container.wait()
        with self.lock:
            # Whatever the restart policy, a container that exits is run again.
            if group.container is container and self.exit_event:
                self._leave(group, self.exit_event)
            elif group.container is container and status == 0:
                self.restart(group)
            elif group.container is container:
                self._leave(group, f"Instance Exited:{status} (Error)")

    def _advance(self, group):
        waited = time.time() - group.since
        if group.status == "pending" and waited >= self.pending:
            group.status, group.description = "failed" if self.pull_failure else "stopped", self.pull_failure
        elif group.status in ("deploying", "running") and not group.instance:
            self._allocate(group)
        elif group.instance and not group.container and waited >= self.downloading:
            self._run(group)

    def _schedule(self):
        while not self._closed.wait(0.02):
            with self.lock:
                for group in [] if self._closed.is_set() else self.groups.values():
                    self._advance(group)

    # The calls. Each is named as its step, and returns a status and a body.

    def _group(self, name):
        if name not in self.groups:
            raise RefusalError(404)
        return self.groups[name]

    def _describe(self, group):
        container = dict(group.body["container"])
        container.pop("registry_authentication", None)
        container["resources"] = {"gpu_classes": [], **container["resources"]}
        counts = {f"{state}_count": 0 for state in ("allocating", "creating", "stopping")}
        now = stamp(time.time())
        state = {"status": group.status, "description": group.description, "start_time": now, "finish_time": now}
        return {
            "display_name": group.name,
            **group.body,
            "priority": container.pop("priority", "high"),
            "container": {**container, "hash": "sha256:" + "5a" * 32},
            "current_state": {
                **state,
                "instance_status_counts": {**counts, "running_count": int(bool(group.container))},
            },
            "id": group.id,
            "organization_name": ORGANIZATION,
            "project_name": PROJECT,
            "country_codes": ["us"],
            "create_time": now,
            "update_time": now,
            "version": 1,
            "pending_change": False,
            "scaling-actions": [],
            "scheduled-scaling-enabled": False,
        }

    def on_classes(self, _body):
        return 200, {"items": self.classes}

    def on_availability(self, body):
        busy = [group.machine for group in self.groups.values()]
        free = sum(one.gpu_class["id"] in body["gpu_classes"] and one not in busy for one in self.machines)
        return 200, {f"available_gpu_{priority}": free for priority in ("high", "medium", "low", "batch")}

    def on_quotas(self, _body):
        quotas = {"container_replicas_quota": self.quota, "container_replicas_used": len(self.groups)}
        return 200, {"container_groups_quotas": quotas}

    def on_list(self, _body):
        return 200, {"items": [self._describe(group) for group in self.groups.values()]}

    def on_create(self, body):
        if self.names_taken or body["name"] in self.spent:
            self.names_taken = max(0, self.names_taken - 1)
            raise RefusalError(400, "name_conflict")
        if len(self.groups) >= self.quota:
            raise RefusalError(400, "created_replicas_quota_exceeded")
        self.spent.add(body["name"])
        self.created.append(body)
        self.groups[body["name"]] = Group(body)
        return 201, self._describe(self.groups[body["name"]])

    def on_get(self, _body, name):
        return 200, self._describe(self._group(name))

    def on_start(self, _body, name):
        if self._group(name).status != "stopped":
            raise RefusalError(400, "cannot_start_container_group_with_current_status")
        self.groups[name].status = "deploying"
        return 202, None

    def on_stop(self, _body, name):
        self._leave(self._group(name), "Instance Stopped")
        self.groups[name].status = "stopped"
        return 202, None

    def on_delete(self, _body, name):
        group = self._group(name)
        if self.deletes_ignored:
            self.deletes_ignored -= 1
        else:
            self._leave(group, "Instance Stopped")
            del self.groups[name]
        return 202, None

    def on_instances(self, _body, name):
        instance = self._group(name).instance
        return 200, {"instances": [{**instance, "update_time": stamp(time.time())}] if instance else []}

    def on_reallocate(self, _body, name, instance):
        group = self._group(name)
        if not group.instance or group.instance["id"] != instance:
            raise RefusalError(404)
        self._leave(group, "Instance Reallocated by User")
        return 202, None

    def on_logs(self, body):
        if not all(re.fullmatch(r"[\d-]+T[\d:]+(\.\d{1,3})?Z", body[key]) for key in ("start_time", "end_time")):
            raise RefusalError(400, "invalid_time_range")
        start, end = (
            datetime.fromisoformat(body[key][:-1] + "+00:00").timestamp() for key in ("start_time", "end_time")
        )
        if start >= end:
            raise RefusalError(400, "invalid_time_range")
        query = self.query_read_as(body["query"])
        matches, now, size = query and compile_query(query), time.time(), body.get("page_size", 100)
        found = [item for seen, at, item in list(self.entries) if seen <= now and start <= round(at, 6) < end]
        found = sorted(filter(matches, found), key=lambda item: item["time"], reverse=body.get("sort_order") != "asc")
        if self.ragged_pages and len(found) > size:
            del found[size // 3]
        times = [item["receive_time"] for item in found[:size]] or [stamp(now)]
        page = {"items": found[:size], "page_min_time": min(times), "page_max_time": max(times)}
        return 200, {**page, "organization_name": ORGANIZATION}


def compile_query(query):
    """As much of the language as: terms joined by `and`, each a comparison or a bracket of them joined by `or`."""

    def comparison(text):
        match = re.fullmatch(r'(resource\.type|resource\.labels\.\w+) = "([^"\\]*)"|log contains "([^"\\]*)"', text)
        if not match:
            raise RefusalError(400, "invalid_query_syntax")
        if not match[1]:
            return lambda item: match[3] in item.get("text_log", json.dumps(item.get("json_log")))
        key = match[1].rpartition(".")[2]
        return lambda item: {**item["resource"], **item["resource"]["labels"]}.get(key) == match[2]

    terms = [[comparison(one) for one in term.strip("()").split(" or ")] for term in query.split(" and ")]
    return lambda item: all(any(test(item) for test in term) for term in terms)


GROUPS = f"/projects/{PROJECT}/containers"
ROUTES = {
    "classes": "GET /gpu-classes",
    "availability": "POST /availability/sce-gpu-availability",
    "quotas": "GET /quotas",
    "logs": "POST /log-entries",
    "list": f"GET {GROUPS}",
    "create": f"POST {GROUPS}",
    "get": f"GET {GROUPS}/([^/]+)",
    "delete": f"DELETE {GROUPS}/([^/]+)",
    "start": f"POST {GROUPS}/([^/]+)/start",
    "stop": f"POST {GROUPS}/([^/]+)/stop",
    "instances": f"GET {GROUPS}/([^/]+)/instances",
    "reallocate": f"POST {GROUPS}/([^/]+)/instances/([^/]+)/reallocate",
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _route(self):
        asked = f"{self.command} {self.path.removeprefix(f'{BASE}/organizations/{ORGANIZATION}')}"
        found = ((step, match.groups()) for step, route in ROUTES.items() if (match := re.fullmatch(route, asked)))
        return next(found, ("unknown", ()))

    def _act(self, cloud, step, body, names):
        try:
            if self.headers["Salad-Api-Key"] not in (KEY, STRANGERS_KEY):
                raise RefusalError(401)
            if step == "unknown" or self.headers["Salad-Api-Key"] == STRANGERS_KEY:
                raise RefusalError(404)
            with cloud.lock:
                return getattr(cloud, f"on_{step}")(body, *names)
        except RefusalError as refusal:
            return refusal.answer

    def _send(self, status, answer, headers=()):
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode() if answer else b""
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if isinstance(answer, bytes) else "application/json")
            for name, value in (("Content-Length", len(data)), *headers):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def _serve(self):
        cloud, at = self.server.cloud, time.monotonic()
        size = int(self.headers["Content-Length"] or 0)
        data = self.rfile.read(size)
        if len(data) < size or cloud.offline:
            return
        body = json.loads(data) if data else None
        step, names = self._route()
        cloud.before(step)
        with cloud.lock:
            fault = cloud.faults[step].pop(0) if cloud.faults.get(step) else None
        status, answer = self._act(cloud, step, body, names) if fault in (None, "lost") else (None, None)
        path = self.path.removeprefix(BASE)
        cloud.exchanges.append(Exchange(at, step, self.command, path, dict(self.headers), body, status, answer))
        cloud.after(step)
        if fault is None:
            self._send(status, cloud.reshape(step, json.loads(json.dumps(answer))) if status < 300 else answer)
        elif fault == "html":
            self._send(200, HTML)
        elif isinstance(fault, tuple):  # the answer itself: a status, a body and perhaps headers
            self._send(*fault)
        elif isinstance(fault, int):
            self._send(fault, HTML if fault >= 500 else None)

    do_GET = do_POST = do_DELETE = _serve  # noqa: N815 - the names are http.server's
