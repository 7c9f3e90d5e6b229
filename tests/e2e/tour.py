"""A tour of the commands on a made-up machine, which leaves a run of every kind, verdict and state in the store.

pins.py takes the contract from its answers, and releases.py keeps what it leaves behind.
"""

import json
import os
import signal
import socket
import struct
from typing import NamedTuple

import specimens
from fleets import shrink
from harness import QUICK, Result, finish, keeper_of, wait_for
from ledgers import FILE, SECRET, write_job
from machines import MI300X, NODES, STANDIN, Machine, enter, use_standin
from replays import Evidence
from salad_cloud import IMAGE, XTX, section
from salad_cloud import Machine as Instance
from trainers import travelling

SNAPSHOT = "snapshot.tar.gz"
OUT_OF_MEMORY = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
SERVER = """
import http.server, sys
print("rocready-metric loaded_seconds=1.5", flush=True)
http.server.SimpleHTTPRequestHandler.log_message = lambda *_: None
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), http.server.SimpleHTTPRequestHandler).serve_forever()
"""
PLACEMENT = [
    {"type": "network", "variables": {"NCCL_SOCKET_IFNAME": "=eno1"}, "notes": ["eno1 reaches node 0"]},
    {"type": "binding", "ranks": ["NUMA node 0, CPUs 0-47", "NUMA node 1, CPUs 48-95"]},
]
# A recipe's first attempt saves a checkpoint and fails; the second ends with all that a row can hold.
TRAINING = """
to=$ROCREADY_OUTPUT/v0-20260101-120000/checkpoint-2 && mkdir -p $to && echo {} >$to/trainer_state.json
[ $ROCREADY_ATTEMPT = 2 ] || exit
echo "{'loss': 0.5, 'reward': 0.75, 'epoch': 0.5, 'iteration': '4/500'}"
echo "{'eval_loss': 1.5, 'iteration': '4/500', 'remaining_time': '5s', 'train_speed(s/it)': 2}"
"""
DEVICE_FILES = {
    "mem_busy_percent": 12,
    "mem_info_gtt_total": 64 << 30,
    "mem_info_gtt_used": 1 << 30,
    "pcie_replay_count": 0,
    "product_number": "102-G30211-00",
    "serial_number": "692251001124",
    "current_compute_partition": "SPX",
    "current_memory_partition": "NPS1",
    "ras/umc_err_count": "ue: 0\nce: 3\nde: 0",
    "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R",
    "gpu_metrics": struct.pack("<H2B6HQ8x6I", 1664, 1, 6, 50, 45, 40, 300, 40, 12, 1 << 30, *[9] * 6).ljust(
        1664, b"\0"
    ),
}
HWMON_FILES = {
    "temp1_input": 45000,
    "temp2_crit": 110000,
    "temp3_input": 42000,
    "power1_cap": 750_000_000,
    "fan1_input": 1200,
    "freq2_input": 1_300_000_000,
}


def furnished_machine(root):
    """Two linked GPUs, with every sensor and a process."""
    machine = Machine(root, MI300X, MI300X)
    machine.put("proc/sys/kernel/hostname", "gpu-0")
    for gpu in range(2):
        for folder, files in ((machine.pci(gpu), DEVICE_FILES), (machine.hwmon(gpu), HWMON_FILES)):
            for name, value in files.items():
                machine.put(f"{folder}/{name}", value)
        link = f"type 11\nnode_from {gpu + 1}\nnode_to {2 - gpu}\nweight 15\nmax_bandwidth 64000\nflags 1"
        machine.put(f"{NODES}/{gpu + 1}/io_links/0/properties", link)
    machine.add_process(100, "python3", {0: 1 << 30})
    return machine


class Stop(NamedTuple):
    shape: str  # answers of one shape have the same keys
    what: str
    result: Result


class Tour:
    def __init__(self, rocready, cloud):
        self.rocready, self.cloud, self.stops = rocready, cloud, []
        self.machine = furnished_machine(rocready.folder.parent / "machine")
        rocready.env.update(cloud.env, HF_TOKEN=SECRET)
        use_standin(rocready, 2)

    def note(self, shape, what, result):
        self.stops.append(Stop(shape, what, result))
        return result.json

    def ask(self, shape, what, command, *words, **options):
        return self.note(shape, what, self.rocready(command, "--json", *words, **options))

    def take(self):
        self.look()
        self.render()
        enter(self.rocready, self.machine.root)
        self.prove()
        self.fail()
        self.interrupt()
        self.serve()
        self.train()
        self.rocready.prefix = []
        self.qualify("qualify that finds no machine", machines=0, allocation_timeout="1s")
        self.rent()
        self.review()
        return self

    def look(self):
        root = ("--root", self.machine.root)
        self.ask("version", "--version", "--version")
        self.ask("error", "bad usage", "stauts")
        self.ask("error", "bad input", "run", "nosuch.yaml")
        for command in ("gpus", "topo", "top", "doctor"):
            self.ask(command, command, command, *root)
        self.ask("doctor", "doctor with no GPU", "doctor", "--root", Machine(self.machine.root.with_name("bare")).root)
        self.ask("doctor", "doctor with an environment", "doctor", *root, "--python", os.environ["ROCREADY_PYTHON"])
        self.ask("snapshot", "snapshot", "snapshot", SNAPSHOT, *root, env={"HIP_VISIBLE_DEVICES": "1,0"})
        self.ask("exporter", "exporter --textfile", "exporter", "--textfile", "gpu.prom", *root)
        self.ask("install", "install --dry-run", "install", "--dry-run", *root)

        self.rocready.write("a.so", specimens.library(specimens.bundle("gfx90a:xnack-")))
        self.ask("inspect", "inspect", "inspect", "a.so")
        self.ask("inspect", "inspect --for a target that fits", "inspect", "a.so", "--for", "gfx90a")
        self.ask("inspect", "inspect --for a target that does not", "inspect", "a.so", "--for", "gfx1100")
        self.ask("explain", "explain a failure", "explain", self.rocready.write("a.log", OUT_OF_MEMORY))
        self.ask("causes", "explain --causes", "explain", "--causes")

    def render(self):
        folder = self.rocready.folder / "new"
        folder.mkdir()
        self.ask("init", "init", "init", cwd=folder)
        self.ask("error", "init over a job file", "init", cwd=folder)
        self.ask("dry-run", "run --dry-run", "run", "--dry-run", "--cpu", cwd=folder)
        self.ask("dry-run", "run --dry-run that fails", "run", "--dry-run", "--cpu", "nosuch.py")
        self.ask("dry-run", "verify --dry-run", "verify", "--dry-run", "--cpu")
        self.ask("image", "image --dry-run", "image", "--dry-run", "--image", IMAGE, cwd=folder)

        folder = self.rocready.folder / "recipe"
        folder.mkdir()
        self.ask("init", "init of a recipe", "init", "swift-sft", cwd=folder)
        self.ask("dry-run", "run --dry-run of a recipe", "run", "--dry-run", "--on", "kubeflow", cwd=folder)

    def prove(self):
        job = write_job(self.rocready, "cnn")
        self.ask("gate", "gate before any run", "gate", job)
        self.ask("record", "run that passes", "run", job)
        self.ask("gate", "gate that is open", "gate", job)

        evidence = Evidence([self.machine.root] * 3, 2)
        for node in evidence.nodes:
            node.reports = PLACEMENT
        self.replay("verify that passes", "cluster", evidence)
        evidence.nodes[2].steps[1]["matmul"].update(outcome="wrong", detail="1 of 1048576 values differs")
        self.replay("verify that fails", "bad-node", evidence)
        self.replay("verify of one node", "node", Evidence([self.machine.root], 2))

        shrink(self.rocready, only=["matmul fp32", "all-reduce"])
        self.ask("record", "bench", "bench", "--name", "speed")
        del self.rocready.env["ROCREADY_DATA"]

    def replay(self, what, name, evidence):
        frames = evidence.write(self.rocready.folder / "frames")
        joining = "--nodes 3 --node-rank 0 --master 127.0.0.1".split() if len(evidence.nodes) > 1 else []
        env = {"PYTHONPATH": f"{STANDIN}/replay:{STANDIN}", "REPLAY": str(frames)}
        self.ask("record", what, "verify", "--name", name, *joining, env=env)

    def job(self, what, name, *words, **keys):
        return self.ask("record", what, "run", self.rocready.write(f"{name}/job.yaml", json.dumps(keys)), *words)

    def fail(self):
        fails = f"echo '{OUT_OF_MEMORY}'; exit 3"
        self.job("run that fails twice", "retried", "--no-verify", command=["sh", "-c", fails], retries=1)
        self.job("run that fails its preflight", "refused", script="nosuch.py")
        saves = "echo 'rocready-metric loss=0.5 größe=2'; echo weights >$ROCREADY_OUTPUT/model.pt"
        self.job(
            "run --no-verify", "unchecked", "--no-verify", "-e", "HIP_VISIBLE_DEVICES=0,1", command=["sh", "-c", saves]
        )
        self.ask("record", "run --resume", "run", "--resume", "unchecked", "--no-verify")

    def start(self, name):
        process = self.rocready.start(
            "run", "--json", "--name", name, *QUICK, "--", "sh", "-c", "echo begun; sleep 600"
        )
        self.rocready.wait_for_output(name, "begun\n")
        return process

    def interrupt(self):
        process = self.start("interrupted")
        self.ask("record", "status of a run that is going", "status", "interrupted")
        process.send_signal(signal.SIGINT)
        self.note("record", "run that gets SIGINT", finish(process))

        self.ask("record", "run --detach", "run", "--detach", "--name", "stopped", *QUICK, "--", "sleep", "600")
        self.ask("record", "stop", "stop", "stopped")

        process = self.start("lost")
        os.kill(keeper_of(self.rocready.record("lost")["id"]), signal.SIGKILL)
        self.note("record", "run that loses its keeper", finish(process))
        wait_for(lambda: self.rocready.record("lost")["state"] == "lost", "the run to be lost")

    def serve(self):
        self.rocready.write("served/serve.py", SERVER)
        with socket.socket() as holder:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            port = holder.getsockname()[1]
            service = {"ready": f"http://127.0.0.1:{port}/", "check": ["sleep", "0.1"], "duration": 2}
            self.job("run of a service", "served", "--no-verify", command=["python", "serve.py", port], service=service)

    def train(self):
        keys = travelling(self.rocready, TRAINING)
        keys["env"]["TRAINER_LOSSES"] = "2.5 nan 1.25"
        keys["args"] = ["--search_api_key", "0123456789"]
        job = self.rocready.write("trained.yaml", json.dumps(keys | {"retries": 1, "outputs": "trained"}))
        self.ask("record", "run of a recipe", "run", job, *QUICK)

    def rented_job(self, name, machines, **settings):
        card = {"STANDIN_GPUS": "1", "STANDIN_NAME": "AMD Radeon RX 7900 XTX", "STANDIN_GFX": "gfx1100"}
        self.cloud.machines = [Instance(XTX, {"PYTHONPATH": str(STANDIN), **card}) for _ in range(machines)]
        return self.rocready.write(f"{name}/job.yaml", f"image: {IMAGE}\ncommand: [echo, hello]\n{section(**settings)}")

    def qualify(self, what, machines, name="unplaced", **settings):
        self.ask("record", what, "qualify", self.rented_job(name, machines, **settings))

    def rent(self):
        self.ask("record", "run on SaladCloud", "run", self.rented_job("rented", 1), "--no-verify")

    def review(self):
        job = self.rocready.folder / "cnn/job.yaml"
        self.ask("gate", "gate of a changed job", "gate", job, "-e", "LR=0.2")
        self.ask("records", "records", "records")
        self.ask("records", "status", "status")
        self.ask("record", "logs of a failed run", "logs", "retried")
        self.ask("explain", "explain a run", "explain", self.rocready.record("retried")["id"])
        self.ask("diff", "diff", "diff", "cnn", "retried")
        self.ask("fetch", "fetch", "fetch", "unchecked", "fetched")
        self.ask("transfer", "records --export", "records", "--export", FILE)
        self.ask("rm", "rm", "rm", "refused")
        self.ask("transfer", "records --import", "records", "--import", FILE)
