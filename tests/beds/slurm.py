"""Debian's Slurm with munge in a box: a login node, and two nodes that have two of the box's GPUs each.

A third, with no GPU, is only in the partition `wide`. No accounts are kept.
Each node has its own name and mounts, but all have one network and one set of processors.
"""

import functools
import os

from harness import PEERS

from beds.box import GPU_GROUP, PATH, need_programs
from beds.engines import PLAIN_MOUNTS, UID, Engines

PROGRAMS = "/run/slurm/usr"
NODES = ("n1", "n2")
LOGIN_ONLY = "/run/login-only"  # a folder that the nodes do not share

SETTINGS = """
ClusterName=bed
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/var/lib/slurmd-%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=10
GresTypes=gpu
NodeName=n1 NodeAddr=127.0.0.1 Port=17001 CPUs=8 RealMemory=4000 Gres=gpu:mi300x:2
NodeName=n2 NodeAddr=127.0.0.1 Port=17002 CPUs=8 RealMemory=4000 Gres=gpu:mi300x:2
NodeName=plain NodeAddr=127.0.0.1 Port=17003
PartitionName=wide Nodes=ALL
PartitionName=gpu Nodes=n1,n2 Default=YES
PartitionName=short Nodes=n1 MaxTime=5
PartitionName=spare Nodes=n1 GraceTime=600
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
"""
# Without Flags=amd_gpu_env, as at most sites, Slurm sets every maker's variable.
GRES = """
NodeName=n1 Name=gpu Type=mi300x File=/dev/dri/renderD[128-129]
NodeName=n2 Name=gpu Type=mi300x File=/dev/dri/renderD[130-131]
"""


class Slurm:
    def __init__(self, box, python):
        self.box = box
        self.engines = Engines(box, python)
        self.env = {"SLURM_CONF": "/run/slurm.conf", "PATH": f"{PROGRAMS}/bin:{PATH}"}

    def start(self):
        box = self.box
        need_programs(PEERS / "slurm/usr/bin/sbatch")
        self.engines.furnish()
        groups = box.write("etc/group", f"root:x:0:\nada:x:{UID}:\nrender:x:{GPU_GROUP}:ada\n")
        box.run("mount", "--bind", groups, "/etc/group")
        box.run("mount", "--mkdir", "-t", "mqueue", "mqueue", "/dev/mqueue")
        for peer in filter(os.path.exists, (PEERS / "slurm", PEERS / "apptainer")):  # where any user can reach them
            box.run("mount", "--bind", "--mkdir", peer, f"/run/{peer.name}")
        for name in ("slurmctld", "slurmd", "slurmstepd"):  # under Debian's names they would ignore the GPUs
            box.path(f"/run/{name}").symlink_to(f"{PROGRAMS}/sbin/{name}-wlm")
        box.path("/run/slurm.conf").write_text(SETTINGS)
        box.path("/run/gres.conf").write_text(GRES)
        box.path(LOGIN_ONLY).mkdir()

        box.run(f"{PROGRAMS}/sbin/mungekey", "--create", "--keyfile=/run/munge.key")
        files = [f"--{name}-file=/run/munge.{name}" for name in ("key", "pid", "seed")]
        box.serve("munged", f"{PROGRAMS}/sbin/munged", "--foreground", "--force", "--socket=/run/munge.socket", *files)
        box.wait_for(box.path("/run/munge.socket").exists, "munged")
        self.start_controller()
        for node in (*NODES, "plain"):
            own = f'hostname {node} && mount -t tmpfs tmpfs {LOGIN_ONLY} && exec "$@"'
            slurmd = ("/run/slurmd", "-D", "-N", node, "-d", "/run/slurmstepd")
            box.serve(node, "unshare", "--uts", "--mount", "sh", "-c", own, "sh", *slurmd, env=self.env)
        self.wait_until_idle()
        return self

    def start_controller(self):
        self.box.serve("slurmctld", "/run/slurmctld", "-D", env=self.env)
        self.box.wait_for_port(6817)

    def __call__(self, *words, env=None, **options):
        """The output of one of Slurm's commands."""
        return self.box.run(*words, env={**self.env, **(env or {})}, **options).stdout.strip()

    def enter(self, rocready):
        self.box.enter(rocready)
        rocready.env |= {**self.box.env, **self.env}

    def state(self, job):
        return self("squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job, check=False)

    def queue(self):
        """The jobs that have not ended, but for those of `wide`, which may outlast a test."""
        return self("squeue", "--noheader", "--format=%A", "--partition=gpu,short,spare,urgent").split()

    def wait_until_idle(self):
        self.box.wait_for(lambda: self("sinfo", "-hp", "gpu", "-o", "%T %D") == "idle 2", "the nodes to be idle")

    def occupy(self):
        """Gives both nodes to another job, and returns its id."""
        return self("sbatch", "--parsable", "-N2", "--exclusive", "--wrap=sleep 1000")

    def clear(self):
        if jobs := self.queue():
            self("scancel", *jobs)
        self("scontrol", "update", "NodeName=n1,n2", "State=RESUME", check=False)
        self.wait_until_idle()

    def forget(self, job):
        """Lets a job that has ended age out of the controller."""
        self.box.path("/run/slurm.conf").write_text(SETTINGS + "MinJobAge=2\n")
        self("scontrol", "reconfigure")
        self.box.wait_for(lambda: not self.state(job), "the job to be forgotten")
        self.box.path("/run/slurm.conf").write_text(SETTINGS)
        self("scontrol", "reconfigure")

    @functools.cached_property
    def images(self):
        self.engines.registry.start()
        return self.engines

    def user(self, engine):
        """A rocready as someone who is not root, for whom the nodes find this engine first."""
        need_programs("podman", "crun", "newuidmap", PEERS / "apptainer/bin/apptainer")
        rocready = self.images.client("rootless")
        rocready.env |= self.env
        if engine == "apptainer":
            rocready.env["PATH"] += ":/run/apptainer/bin"
            rocready.env["APPTAINER_BIND"] = ",".join(filter(os.path.exists, PLAIN_MOUNTS[:-1]))
            rocready.env["APPTAINER_NO_HTTPS"] = "1"
            rocready.env["APPTAINER_UNSQUASH"] = "1"  # the box has no FUSE
        return rocready
