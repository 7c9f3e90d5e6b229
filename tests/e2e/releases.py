"""What each release wrote, kept in tests/fixtures/releases/VERSION for every later version to open.

`python releases.py` adds that of $ROCREADY_BINARY. It works in namespaces where the host is gpu-0 and all that it
touches lies under /mnt, so that nothing of the machine gets into the files.
"""

import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import salad_cloud
from harness import BINARY, PROJECT, Rocready, finish
from ledgers import FILE
from machines import Network, enter
from tour import SNAPSHOT, Tour

RELEASES = PROJECT / "tests/fixtures/releases"
FOLDER = Path("/mnt/user")
JOBS = ("cnn", "retried", "unchecked", "qualified")
# Enough of Slurm's commands to run a batch script here.
SLURM = {
    "sbatch": """for word; do
            case $word in --output=*) log=${word#*=};; --job-name=*) echo "${word#*=}" >/mnt/job;; esac
        done
        SLURM_JOB_ID=7 bash "$word" >>"$log" 2>&1 & echo 7""",
    "srun": 'for last; do :; done; SLURMD_NODENAME=gpu-0 SLURM_STEP_ID=0 exec bash -c "$last"',
    "squeue": 'echo "RUNNING|N/A|gpu|N/A|None|$(cat /mnt/job)|job.sh|"',
    **dict.fromkeys(("sinfo", "scontrol", "scancel", "sacct"), ""),
}
DISGUISE = """
set -e
binary=$1 environment=$2 project=$3 tools=$4
hostname gpu-0
PATH=$PATH:/usr/sbin:/sbin ip link set lo up
mount -n -t tmpfs none /mnt
cd /mnt
mkdir proc env project
# A container may mount /proc only while one is uncovered.
mount -n -t proc none proc
echo 6.12.0 >osrelease && mount -n --bind osrelease /proc/sys/kernel/osrelease
echo iommu=pt >cmdline && mount -n --bind cmdline /proc/cmdline
sed "/^model name/s/: .*/: Test CPU/" /proc/cpuinfo >cpuinfo && mount -n --bind cpuinfo /proc/cpuinfo
mount -n --bind "$environment" env
mount -n --bind "$project" project
cp "$binary" rocready
exec env -i PATH=/usr/bin:/bin HOME=/mnt LANG=C.UTF-8 ROCREADY_BINARY=/mnt/rocready \
    ROCREADY_PYTHON=/mnt/env/bin/python "$tools" -B project/tests/e2e/releases.py disguised
"""


def go_further(tour):
    """The runs that take too long for every test run."""
    rocready = tour.rocready
    tour.qualify("qualify", machines=4, name="qualified")
    enter(rocready, tour.machine.root)
    tour.job("a wrong answer", "wrong", "-e", "STANDIN_FAULT=wrong:1:conv2d", command=["true"])
    tour.job("a stall", "stalled", "--no-verify", command=["sleep", "600"], stall_timeout="1s")
    tour.ask("record", "a rehearsal", "run", "--cpu", "--gpus", "2", "new/job.yaml")

    network = Network()
    nodes = []
    for rank in range(2):
        rocready.prefix = network.prefix(rank)
        joining = f"--nodes 2 --node-rank {rank} --master {Network.ADDRESSES[0]} --name pair".split()
        nodes.append(rocready.start("run", "--cpu", *joining, "new/job.yaml"))
    assert [finish(node).status for node in nodes] == [0, 0]
    network.close()
    rocready.prefix = []

    for name, script in SLURM.items():
        rocready.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    path = {"PATH": f"{rocready.folder}/bin:{rocready.env['PATH']}"}
    batch = rocready.run("--on", "slurm", "--cpu", "--name", "batch", "new/job.yaml", env=path)
    assert batch.outcome == (0, "rehearsed", []), batch

    assert rocready("records", "--export", FILE).status == 0
    # As after a power cut: the copy of the store says that this one is still going.
    tour.start("cut-off")


def questions(rocready):
    runs = [record["id"] for record in rocready.records()]
    yield from (["records", "--all"], ["status"], ["diff", "cnn", "wrong"], ["diff", "cluster", "bad-node"])
    for run in runs:
        yield from ([command, run] for command in ("records", "logs", "explain"))
    for job in JOBS:
        for more in ([], ["--qualified"], ["--records", FILE], ["-e", "LR=0.2"]):
            yield ["gate", f"{job}/job.yaml", *more]
    yield from ([command, "--root", SNAPSHOT] for command in ("gpus", "topo", "doctor"))


def answer(rocready, words):
    """Of `logs`, what the workload printed."""
    result = rocready(*words) if words[0] == "logs" else rocready(*words, "--json")
    text = result.out.replace(str(rocready.home.parent), str(FOLDER))
    return {"words": words, "status": result.status, "answer": text if words[0] == "logs" else json.loads(text)}


def unpack(release, rocready):
    """Puts its store in the program's home, and its other files in the program's folder."""
    with tarfile.open(release / "files.tar.xz") as members:
        members.extraction_filter = lambda member, _path: member
        members.extractall(rocready.home.parent)


def answers(release):
    return json.loads(lzma.decompress((release / "answers.json.xz").read_bytes()))


def keep(folder):
    rocready = Rocready(folder)
    cloud = salad_cloud.Cloud(folder / "cloud", os.environ["ROCREADY_PYTHON"])
    release = RELEASES / rocready("--version", "--json").json["version"]
    release.mkdir(parents=True)
    go_further(Tour(rocready, cloud).take())
    with tarfile.open(release / "files.tar.xz", "w:xz") as out:
        for name in ("home/records.db", "home/runs", "home/outputs", *(f"work/{n}" for n in (*JOBS, FILE, SNAPSHOT))):
            out.add(folder / name, name)
    rocready.close()
    cloud.close()

    shutil.rmtree(folder)
    rocready = Rocready(folder)
    unpack(release, rocready)
    given = [answer(rocready, words) for words in questions(rocready)]
    (release / "answers.json.xz").write_bytes(lzma.compress(json.dumps(given).encode()))


if __name__ == "__main__":
    if sys.argv[1:] == ["disguised"]:
        # Its containers have a /proc of their own.
        salad_cloud.ENTER = f"mount -n --bind /mnt/osrelease /proc/sys/kernel/osrelease{salad_cloud.ENTER}"
        keep(FOLDER)
    else:
        environment = Path(os.environ["ROCREADY_PYTHON"])
        environment = environment if environment.is_dir() else environment.parents[1]
        inside = ["unshare", "-Urmunpf", "--mount-proc", "sh", "-c", DISGUISE, "sh"]
        subprocess.run([*inside, BINARY, environment, PROJECT, sys.executable], check=True)
