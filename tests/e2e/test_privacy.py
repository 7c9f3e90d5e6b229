"""Secrets of every kind are planted, and sought in all that rocready leaves or shows. Its home is private."""

import base64
import gzip
import json
import shutil
import stat

import pytest
from apiservers import ApiServer, make_certificates
from harness import QUICK, finish, need, wait_for
from leaks import MARK, arguments_of_processes, files_under, leaks, planted, readings
from machines import MI300X, Machine
from salad_cloud import IMAGE, KEY, section

PLATFORMS = ("local", "docker", "kubeflow", "polyaxon", "salad", "slurm")
JOB = {
    "command": ["sh", "careless.sh"],
    "image": IMAGE,
    "registry": {"username": "me", "password_env": "LOGIN"},
    "secrets": ["NAMED"],
    "env": {"WANDB_API_KEY": planted("InTheFile")},
    "retries": 1,
    "polyaxon": {"project": "vision", "secret": "tokens"},
}
ADDRESS = ("-e", f"DATABASE=postgres://me:{planted('InAnAddress')}@db.invalid/runs")
# It prints all its variables, and an address's password alone; it fails with a secret in its last line.
CARELESS = """
env
echo "$DATABASE" | cut -d: -f3 | cut -d@ -f1
echo "rocready-metric $NAMED=1"
if [ -n "$HOLD" ]; then echo holding; until [ -e "$HOLD" ]; do sleep 0.05; done; fi
echo "RuntimeError: the hub refused $NAMED"
exit 1
"""


class Witness:
    """Runs commands under strace, and keeps all that they print and the arguments of every program that they start."""

    def __init__(self, rocready, folder):
        need(shutil.which("strace"), "strace")
        self.rocready, self.folder, self.seen = rocready, folder, {}

    def start(self, *words, **options):
        trace = self.folder / f"trace-{len(self.rocready.started)}"
        self.rocready.prefix = [*"strace -DD -f --seccomp-bpf -qq -e trace=execve -s 200000 -o".split(), trace]
        process = self.rocready.start(*words, **options)
        self.rocready.prefix = []
        return process

    def hear(self, process):
        result = finish(process)
        self.seen[f"the output of command {self.rocready.started.index(process)}"] = result.raw + result.err.encode()
        return result

    def __call__(self, *words, **options):
        return self.hear(self.start(*words, **options))

    def look(self, when):
        """The job files are where the secrets were planted; and a trace starts with what the user typed."""
        found = files_under(self.rocready.folder.parent) | arguments_of_processes(self.rocready.home)
        for name, data in found.items():
            if (
                not name.endswith(("job.yaml", "kubeconfig"))
                and "/cloud/" not in name
                and not data.startswith(b"strace")
            ):
                self.seen[f"{name}, {when}"] = data.partition(b"\n")[2] if "/trace-" in name else data


def test_the_search_sees_through_encodings():
    secret = planted("Test").encode()
    packed = base64.b64encode(gzip.compress(b"x" * 50 + secret))
    pieces = {"ROCREADY_PARCEL_0": packed[:21].decode(), "ROCREADY_PARCEL_1": packed[21:].decode()}
    hidden = [secret, b"Basic " + base64.b64encode(b"me:" + secret), packed, json.dumps(pieces).encode()]
    assert leaks(dict(enumerate(hidden))) == {number: {f"{MARK}Test"} for number in range(4)}


def test_planted_secrets_are_found_nowhere(rocready, cloud, tmp_path):
    witness = Witness(rocready, tmp_path)
    server = ApiServer(make_certificates(tmp_path))
    # It quotes what it refuses.
    server.fault = lambda request: (403, {"message": f"no: {request.token}", "detail": f"no: {request.token}"})
    kubeconfig = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [
            {"name": "a", "cluster": {"server": server.url, "certificate-authority": str(tmp_path / "ca.crt")}}
        ],
        "users": [{"name": "a", "user": {"token": planted("Kubernetes")}}],
    }
    rocready.env |= {
        "NAMED": planted("Named"),
        "LOGIN": planted("Registry"),
        "HOME": str(tmp_path / "user"),
        "KUBECONFIG": str(rocready.write("kubeconfig", json.dumps(kubeconfig))),
        "POLYAXON_HOST": server.url,
        "POLYAXON_SSL_CA_CERT": str(tmp_path / "ca.crt"),
        "POLYAXON_AUTH_TOKEN": planted("Polyaxon"),
        "PIP_INDEX_URL": f"http://me:{planted('Pip')}@127.0.0.1:1/simple",
        "ROCREADY_INDEX_URL": f"http://me:{planted('Index')}@127.0.0.1:1/simple",
        "DOCKER_HOST": f"unix://{tmp_path}/no-engine",
    }
    rocready.write("careless.sh", CARELESS)
    rocready.write("job.yaml", "".join(f"{key}: {json.dumps(value)}\n" for key, value in JOB.items()) + section())
    root = ("--root", Machine(tmp_path / "machine", MI300X).root)

    given = ("-e", f"MY_TOKEN={planted('InAnOption')}", *ADDRESS)
    held = witness.start("run", "--on", "local", *QUICK, *given, env={"HOLD": str(tmp_path / "go")})
    rocready.wait_for_output(rocready.newest(), "holding\n")
    witness.look("during a run")
    (tmp_path / "go").touch()
    assert "the hub refused ***" in witness.hear(held).out
    assert "the hub refused ***" in witness("run", *QUICK, *given).out
    assert planted("Named") in json.dumps(cloud.created), "SaladCloud is meant to get it"
    with server:
        for platform in ("kubeflow", "polyaxon"):
            assert witness("run", "--on", platform, *QUICK).status != 0
            assert witness("gpus", "--on", platform).status != 0
    assert {request.token.removeprefix("Token ") for request in server.requests} >= {
        planted("Kubernetes"),
        planted("Polyaxon"),
    }

    recipe = {"command": "swift sft", "args": {"model": "Qwen/Qwen2.5-7B", "dataset": "a", "hub_token": planted("Hub")}}
    rocready.write("recipe/job.yaml", json.dumps({"swift": recipe, "image": IMAGE, "polyaxon": JOB["polyaxon"]}))
    for platform in PLATFORMS:
        for job in (["job.yaml", *ADDRESS * (platform != "polyaxon")], ["recipe/job.yaml"]):
            text = witness("run", "--json", "--on", platform, "--dry-run", "--cpu", *job).json["submission"]
            witness.seen[f"the dry run of {job[0]} on {platform}"] = text.encode()
            unpacked = any(b"def repeat_essentials" in reading for reading in readings(text.encode()))
            assert text
            assert unpacked == (platform not in ("local", "docker")), f"the search must see into {platform}'s parcel"
    witness("run", "--on", "local", *QUICK, "recipe/job.yaml")

    for record in rocready.records():
        for words in ("status", "logs --raw", "explain", "records --json", "records --format html", "diff"):
            witness(*words.split(), record["id"])
    for words in ("records --export all.json", "gate", "doctor", "snapshot here.tar.gz", "exporter --textfile m.prom"):
        witness(*words.split())
    for words in ("install --dry-run", "image --dry-run", "shell --dry-run job.yaml", "verify --dry-run job.yaml"):
        witness(*words.split(), *root)
    witness.look("at the end")

    assert any(b'"careless.sh"' in data for name, data in witness.seen.items() if "/trace-" in name)
    assert leaks(witness.seen) == {}
    assert [name for name, data in witness.seen.items() if KEY.encode() in data] == []


@pytest.mark.parametrize("umask", [0, 0o777], ids=oct)
def test_all_in_the_home_is_private_under_any_umask(rocready, cloud, umask):
    def modes():
        return {path: stat.S_IMODE(path.lstat().st_mode) for path in rocready.home.rglob("*")}

    # The user's own folder, as it may be on a shared machine.
    rocready.home.mkdir()
    rocready.home.chmod(0o755)
    rocready.write("job.yaml", f"image: {IMAGE}\ncommand: [sh, -c, 'echo begun; sleep 600']\nretries: 1\n{section()}")
    for platform in ("local", "salad"):
        assert rocready.run("--detach", *QUICK, "--on", platform, "--name", platform, umask=umask).status == 0
        rocready.wait_for_output(platform, "begun\n")
    seen = wait_for(modes, "files")
    assert {path.name for path in seen} >= {"records.db", "log", "lock", "outputs"}
    assert {path: oct(mode) for path, mode in seen.items() if mode not in (0o600, 0o700)} == {}
