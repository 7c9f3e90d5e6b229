"""Secrets to plant, and a search for them in any bytes: plain, in base64, and inside what is compressed."""

import base64
import contextlib
import json
import os
import re
import shutil
import zlib

from harness import QUICK, descendants, finish, need, proc_file, process_table

# Each starts in the same way, and none has the look of a well-known kind of token, which would be hidden for that.
MARK = "Planted7Zq"
PIECE = re.compile(rb"ROCREADY_PARCEL_\d+[\"':\s]+(?:value[\"':\s]+)?([\w+/=]+)")
FOLD = re.compile(rb"\n(?<=[\w+/]{200}\n)")
TYPED = re.compile(rb'\A(?s:.*?)execve\("[^"]*/rocready", .*')
FRAME = re.compile(rb"@rocready \w+ \d+ \d+ \d+ \d+/\d+ \w{8} (.*);")


def planted(what):
    return f"{MARK}{what}0123456789"


ADDRESS = ("-e", f"DATABASE=postgres://me:{planted('InAnAddress')}@db.invalid/runs")
GIVEN = ("-e", f"MY_TOKEN={planted('InAnOption')}", *ADDRESS)
ABOUT_A_RUN = ("status", "logs --raw", "explain", "records", "records --json", "records --format html", "diff")
# It prints all its variables, and an address's password alone; it fails with a secret in its last line.
CARELESS = """
env
echo "$DATABASE" | cut -d: -f3 | cut -d@ -f1
echo "rocready-metric $NAMED=1"
if [ -n "$HOLD" ]; then echo holding; until [ -e "$HOLD" ]; do sleep 0.05; done; fi
echo "RuntimeError: the hub refused $NAMED"
exit 1
"""


def readings(data, depth=4):
    """The bytes, and all that they decode to."""
    yield data
    if not depth:
        return
    with contextlib.suppress(zlib.error):
        yield from readings(zlib.decompressobj(wbits=47).decompress(data), depth - 1)
    joined = [b"".join(pattern.findall(data)) for pattern in (PIECE, FRAME)]
    for text in re.findall(rb"[A-Za-z0-9+/]{16,}", b" ".join([FOLD.sub(b"", data), *joined])):
        for start in range(4 if len(text) < 1000 else 1):
            padded = text[start:] + b"A" * (-len(text[start:]) % 4)
            yield from readings(base64.b64decode(padded), depth - 1)


def leaks(places):
    """Of these names and their bytes, each name with the secrets in it."""
    found = {
        name: {one.decode() for text in readings(data) for one in re.findall(rf"{MARK}[A-Za-z]*".encode(), text)}
        for name, data in places.items()
    }
    return {name: secrets for name, secrets in found.items() if secrets}


def files_under(*folders):
    files = {}
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with contextlib.suppress(FileNotFoundError):
            files[str(path)] = path.read_bytes()
    return files


def arguments_of_processes(home):
    """Of all that have this ROCREADY_HOME, and of a test bed's servers with all that they have started."""
    ours = [pid for pid in process_table() if f"ROCREADY_HOME={home}\0".encode() in proc_file(pid, "environ")]
    return {f"process {pid}": proc_file(pid, "cmdline") for pid in [*ours, *descendants(os.getpid())]}


class Witness:
    """Runs commands under strace, and keeps all that they print and the arguments of every program that they start."""

    def __init__(self, rocready):
        need(shutil.which("strace"), "strace")
        self.rocready, self.folder, self.seen = rocready, rocready.folder.parent, {}

    def start(self, *words, **options):
        trace = self.folder / f"trace-{len(self.rocready.started)}"
        place = self.rocready.prefix
        self.rocready.prefix = [*"strace -DD -f --seccomp-bpf -qq -e trace=execve -s 200000 -o".split(), trace, *place]
        process = self.rocready.start(*words, **options)
        self.rocready.prefix = place
        return process

    def hear(self, process):
        result = finish(process)
        self.seen[f"the output of command {self.rocready.started.index(process)}"] = result.raw + result.err.encode()
        return result

    def __call__(self, *words, **options):
        return self.hear(self.start(*words, **options))

    def look(self, when):
        """The job files are where the secrets were planted; and what leads to rocready has what the user typed."""
        found = files_under(self.folder) | arguments_of_processes(self.rocready.home)
        for name, data in found.items():
            given = name.endswith(("job.yaml", "kubeconfig")) or "/cloud/" in name
            if not given and not data.startswith((b"strace", b"timeout", b"nsenter")):
                self.seen[f"{name}, {when}"] = TYPED.sub(b"", data, 1) if "/trace-" in name else data

    def hear_about_each_run(self):
        for record in self.rocready.records():
            for words in ABOUT_A_RUN:
                self(*words.split(), record["id"])

    def watch_a_careless_job(self, *words):
        """job.yaml runs careless.sh, with NAMED as a secret. It is held while the processes are looked at."""
        self.rocready.env["NAMED"] = planted("Named")
        self.rocready.write("careless.sh", CARELESS)
        held = self.start("run", *words, *QUICK, *GIVEN, "-e", "HOLD=go")
        self.rocready.wait_for_output(self.rocready.newest(), "holding\n")
        self.look("during a run")
        self.rocready.write("go", "")
        assert "the hub refused ***" in self.hear(held).out


def assert_a_careless_job_leaks_nothing(rocready, **keys):
    witness = Witness(rocready)
    job = {"command": ["sh", "careless.sh"], "secrets": ["NAMED"], "env": {"WANDB_API_KEY": planted("InTheFile")}}
    rocready.write("job.yaml", json.dumps(job | keys))
    witness.watch_a_careless_job()
    witness.hear_about_each_run()
    witness.look("at the end")
    found = leaks(witness.seen)
    assert not found, {place: witness.seen[place][:200] for place in found}
