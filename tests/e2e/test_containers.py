"""`--on docker`, `shell`, `image` and --image under real dockerd, Podman and rootless Podman."""

import contextlib
import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from beds.box import GPU_GROUP, Box
from beds.engines import PLAIN, TORCH_VERSION, Engines
from beds.registry import BUSYBOX, OPEN, PASSWORD, PRIVATE, TORCH, USERNAME
from harness import PATIENCE, PROJECT, QUICK, Result, finish, keeper_of, proc_file, process_table, wait_for
from indexes import Indexes
from leaks import assert_a_careless_job_leaks_nothing
from machines import STANDIN
from specimens import bundle, library
from trainers import assert_a_retry_continues

pytestmark = [pytest.mark.platforms, pytest.mark.xdist_group("engines")]
ALL = pytest.mark.parametrize("user", ["docker", "podman", "rootless"], indirect=True)
BOTH = pytest.mark.parametrize("user", ["docker", "podman"], indirect=True)
# Where Podman as root would show nothing more.
USERS = pytest.mark.parametrize("user", ["docker", "rootless"], indirect=True)
ON = ("--on", "docker")
LOGIN = {"username": USERNAME, "password_env": "REGISTRY_PASSWORD"}
AWKWARD = ["a b", "$HOME", "$$", "$(id)", "it's", '"', "two\nlines", ""]


@pytest.fixture(scope="module")
def engines(tmp_path_factory, torch_python):
    box = Box(tmp_path_factory.mktemp("engines"))
    engines = Engines(box, torch_python)
    try:
        with box:
            yield engines.start()
    finally:
        engines.close()


@pytest.fixture
def user(request, engines):
    user = engines.client(getattr(request, "param", "docker"))
    yield user
    user.close()
    wait_for(lambda: not containers(user), "every container to be gone")
    wait_for(lambda: not list(user.folder.parent.glob("rocready-*")), "the scratch folders to be gone")


def as_user(user, *words, env=None):
    options = {"env": user.env | (env or {}), "cwd": user.folder, "capture_output": True, "timeout": PATIENCE}
    done = subprocess.run([*user.enter, *words], stdin=subprocess.DEVNULL, check=False, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def containers(user):
    return as_user(user, user.engine, "ps", "--all", "--format", "{{.Names}}").out.split()


def job(user, name="job.yaml", **keys):
    return user.write(name, json.dumps({"image": PLAIN, "platform": "docker", **keys}))


def shell(script):
    return ["sh", "-ec", script]


def wheel(user, name, version, **contents):
    indexes = Indexes()
    indexes.add("here", name, version, **contents)
    indexes.close()
    for (_, file), data in indexes.wheels.items():
        user.write(f"wheels/{file.replace('linux_x86_64', 'any')}", data)


def requirements(user, *names):
    return user.write("needs.txt", "\n".join(["--no-index", "-f wheels", *names])).name


def files_with(text, *folders):
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


REPORT = """
import getpass, json, os, pwd, sys
for name in ["kfd", *(f"dri/{node}" for node in os.listdir("/dev/dri"))]:
    os.close(os.open(f"/dev/{name}", os.O_RDWR))
for folder in (".", os.path.expanduser("~"), os.environ["XDG_CACHE_HOME"], os.environ["ROCREADY_OUTPUT"]):
    with open(f"{folder}/made", "a") as file:
        file.write("x")
assert getpass.getuser() == pwd.getpwuid(os.getuid()).pw_name
size = os.statvfs("/dev/shm")
seen = {"nodes": sorted(os.listdir("/dev/dri")), "args": sys.argv[1:], "shm": size.f_blocks * size.f_frsize}
seen |= {"data": open("/da,ta/x").read(), "token": os.environ["TOKEN"][::-1], "hip": os.getenv("HIP_VISIBLE_DEVICES")}
print("seen", json.dumps(seen), os.environ["TOKEN"])
"""


def test_the_engine_is_given_no_secret_but_in_variables(user):
    assert_a_careless_job_leaks_nothing(user, platform="docker", image=PLAIN)


@ALL
def test_a_job_gets_its_gpus_and_folders_and_so_does_its_dry_run(user):
    folder = 'a,b:c="d'
    user.write(f"{folder}/report.py", REPORT)
    user.write("da:ta/x", "a data set")
    os.chown(user.folder / folder, user.uid, user.uid)
    keys = {"gpus": 2, "mounts": {"/da,ta": "../da:ta"}, "secrets": ["TOKEN"], "resources": {"shm": "2Gi"}}
    file = job(user, f"{folder}/job.yaml", command=["python3", "report.py"], args=AWKWARD, outputs="out", **keys)
    env = {"TOKEN": "hush-hush", "HIP_VISIBLE_DEVICES": "1,3,0"}
    wanted = {"nodes": ["renderD129", "renderD131"], "args": AWKWARD, "shm": 2 << 30}
    wanted |= {"data": "a data set", "token": "hsuh-hsuh", "hip": None}

    result = user.run(file, "--no-verify", env=env)
    assert result.outcome == (2, "unknown", []), result
    assert f"seen {json.dumps(wanted)} ***" in result.err
    assert not files_with("hush-hush", user.home)
    node, deployment = result.json["nodes"][0], result.json["deployment"]
    assert (node["host"], node["container"]) == ("bed", user.engine)
    assert [gpu["pci_address"] for gpu in node["gpus"]] == ["0000:11:00.0", "0000:13:00.0"]
    assert deployment["runtime"].startswith(user.engine)
    assert deployment["runtime"].endswith("rootless") == (user.engine == "podman" and user.uid != 0)

    script = user("run", file, "--dry-run", env=env).out
    assert "hush-hush" not in script
    assert "--privileged" not in script
    if user.engine == "docker":  # only a real run can give the user a line in /etc/passwd
        user.write(f"{folder}/report.py", REPORT.replace("pwd.getpwuid(os.getuid()).pw_name", "'ada'"))
    by_hand = as_user(user, "sh", "-c", script, env=env)
    assert f"seen {json.dumps(wanted)} hush-hush" in by_hand.out, by_hand

    for path in (file.parent / "made", file.parent / "out/made", user.home / "cache/made"):
        assert (path.stat().st_uid, path.read_text()) == (user.uid, "xx")
    assert user("fetch", result.json["id"], "copy").status == 0
    assert (user.folder / "copy/made").read_text() == "xx"


def test_the_example_rehearses_and_without_cpu_fails(user):
    for name in ("job.yaml", "train.py"):
        user.write(name, (PROJECT / "examples/mnist" / name).read_bytes())
    result = user.run(*ON, "--cpu", "--image", TORCH, "job.yaml", "--", "--max-steps", "2")
    assert result.outcome == (0, "rehearsed", []), result
    assert "test accuracy" in result.err
    assert user.run(*ON, "--gpus", "1", "--image", TORCH).outcome == (1, "fail", ["wrong-torch-build"])


@pytest.mark.parametrize("user", ["podman"], indirect=True)
def test_verify_passes_on_the_stand_in_for_rocm(user, engines):
    image = f"{OPEN}/standin:1"
    variables = {"PYTHONPATH": str(STANDIN), "STANDIN_GPUS": "1"}
    digest = engines.registry.push_torch(image, env=variables, mounts=[STANDIN, "/sys/class"])
    result = user("verify", "--json", *ON, "--image", image, "--gpus", "1", "--level", "device")
    assert result.outcome == (0, "pass", []), result
    assert result.json["deployment"]["image_digest"] == digest


@USERS
def test_a_private_image_is_pulled_and_runs_its_own_entry_point(user, engines):
    image = f"{PRIVATE}/private-{user.uid}:latest"
    digest = engines.push_plain(
        image, {"new": image}, Entrypoint=shell('echo "in $PWD with $0"'), Cmd=["its own"], WorkingDir="/opt"
    )
    job(user, image=image)
    assert "password_env" in user.run(*QUICK).errors[0]["fix"]

    job(user, image=image, registry=LOGIN)
    assert user.run(*QUICK).causes == ["missing-secret"]
    wrong = user.run(*QUICK, env={"REGISTRY_PASSWORD": "not-it"})
    assert (wrong.causes, "cannot log in" in wrong.errors[0]["evidence"][0]) == (["image-pull"], True)

    env = {"REGISTRY_PASSWORD": PASSWORD}
    result = user.run(*QUICK, env=env)
    assert result.json["exit_code"] == 0, result
    assert f"rocready: pulling {image}" in result.err
    assert re.search("Pull complete|Copying blob", result.err)
    assert "in /opt with its own" in result.err
    assert result.json["deployment"]["image_digest"] == digest
    assert "image-latest" in [finding["cause"] for finding in result.json["findings"]]

    as_user(user, user.engine, "rmi", image)
    script = user("run", "--dry-run", "--cpu", "job.yaml", "--", "mine", env=env).out
    assert "in /opt with mine" in as_user(user, "sh", "-c", script, env=env).out
    assert not files_with(PASSWORD, user.folder.parent)
    assert as_user(user, user.engine, "pull", image).status != 0, "the login was kept"


@BOTH
def test_what_keeps_a_container_from_starting_is_named(user, engines):
    def failure(**keys):
        result = user.run(job(user, **{"command": ["true"], **keys}), *QUICK)
        assert (result.status, len(result.errors)) == (1, 1), result
        return result.causes[0], result.errors[0]["summary"]

    assert failure(image=f"{OPEN}/plain:2") == ("image-pull", f"the image {OPEN}/plain:2 could not be pulled")
    assert failure(image=BUSYBOX) == ("no-python", "the image has no python3")
    assert failure(docker={"options": ["--device=/dev/dri/renderD200"]})[0] == "device-not-passed"
    assert failure(docker={"options": ["--no-such-option"]}) == ("launch-failed", "the container could not be started")
    assert failure(command=["no-such-program"]) == ("launch-failed", "the workload could not be started")
    assert failure(command=shell("exit 125")) == ("workload-failed", "the workload exited with status 125")
    greedy = ["python3", "-c", "bytearray(b'x') * (400 << 20)"]
    assert failure(command=greedy, resources={"memory": "128Mi"})[0] == "host-out-of-memory"


def test_an_image_that_only_root_may_use(user, engines):
    image = f"{OPEN}/closed:1"
    user.write("Containerfile", f"FROM {PLAIN}\nRUN chmod 700 /opt/venv\n")
    assert as_user(user, "docker", "build", "-q", "-t", image, "-f", "Containerfile", ".").status == 0
    command = ["/opt/venv/bin/python3", "-c", "import os; print('I am', os.getuid())"]
    assert "root: true" in user.run(job(user, image=image, command=command), *QUICK).errors[0]["fix"]
    assert "I am 0" in user.run(job(user, image=image, command=command, docker={"root": True}), *QUICK).err


def start_waiting(user, *flags):
    command = shell("trap 'echo saved >saved; exit 0' TERM; echo waiting; sleep 600 & wait")
    run = user.run(job(user, command=command), *QUICK, "--detach", *flags).json["id"]
    user.wait_for_output(run, "waiting")
    assert containers(user) == [f"rocready-{run}"]
    (user.folder / "saved").unlink(missing_ok=True)
    return run


def helper_of(title):
    return next(pid for pid in process_table() if proc_file(pid, "cmdline").startswith(title.encode()))


@USERS
def test_a_container_does_not_outlive_its_run(user):
    run = start_waiting(user)
    assert user("stop", run).status == 0
    assert (user.record(run)["state"], containers(user)) == ("stopped", [])
    assert (user.folder / "saved").exists()

    run = start_waiting(user)
    os.kill(keeper_of(run), signal.SIGKILL)
    wait_for(lambda: not containers(user), "the container to go")
    assert user.record(run)["state"] == "lost"
    assert (user.folder / "saved").exists()


def test_whichever_process_is_killed_the_container_is_removed(user):
    run = start_waiting(user)
    os.kill(helper_of(f"runner {run}"), signal.SIGKILL)
    assert user.wait_for_end(run)["verdict"] != "pass"
    assert containers(user) == []

    run = start_waiting(user)
    assert as_user(user, "docker", "kill", f"rocready-{run}").status == 0
    assert user.wait_for_end(run)["findings"][0]["cause"] == "workload-killed"

    run = start_waiting(user, "--keep")
    user("stop", "--now", run)
    assert containers(user) == [f"rocready-{run}"]
    assert user("rm", run).status == 0
    assert containers(user) == []


@BOTH
def test_a_pull_that_hangs_can_be_stopped(user, engines):
    with engines.box.network(), socket.create_server(("127.0.0.1", 0)) as silent:
        image = f"127.0.0.1:{silent.getsockname()[1]}/slow:1"
        silent.settimeout(PATIENCE)
        run = user.run(job(user, image=image, command=["true"]), *QUICK, "--detach").json["id"]
        with silent.accept()[0]:
            assert user("stop", run).status == 0
    assert user.record(run)["state"] == "stopped"


def test_two_nodes_meet_over_the_hosts_network_and_a_failure_is_retried(user):
    file = job(user, command=shell('echo "node $PET_NODE_RANK"; test $ROCREADY_ATTEMPT = 2'), nodes=2, retries=1)
    flags = (*QUICK, "--json", "--master", "127.0.0.1:29611")
    nodes = [user.start("run", file, *flags, "--node-rank", str(rank)) for rank in range(2)]
    for rank, result in enumerate(map(finish, nodes)):
        assert (result.json["exit_code"], len(result.json["attempts"])) == (0, 2), result
        assert f"node {rank}\n" in result.err


def test_a_recipe_is_followed_and_continues_from_its_checkpoint(user):
    assert_a_retry_continues(user, image=TORCH, platform="docker", outputs="out")


def test_requirements_install_for_a_user_who_may_not_write_to_the_image(user):
    wheel(user, "modest", "1.0", needs=["torch"])
    wheel(user, "greedy", "1.0", needs=["torch>=2.14"])
    wheel(user, "torch", "2.15.0")
    command = ["/opt/venv/bin/python3", "-c", "import modest, torch.version; print('with', torch.version.__version__)"]
    job(user, command=command, requirements=requirements(user, "modest"))
    assert f"with {TORCH_VERSION}" in (result := user.run(*QUICK)).err, result
    requirements(user, "greedy")
    assert user.run(*QUICK).causes == ["requirements-failed"]


@pytest.mark.parametrize("user", ["podman"], indirect=True)
def test_cdi_is_used_where_it_describes_the_gpu(user, engines):
    edits = {"deviceNodes": [{"path": "/dev/dri/renderD128"}], "env": ["BY_CDI=yes"]}
    spec = {"cdiVersion": "0.5.0", "kind": "amd.com/gpu", "devices": [{"name": "seven", "containerEdits": edits}]}
    file = engines.box.path("/run/cdi/amd.json")
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(spec))
    result = user("shell", "--image", PLAIN, "--gpus", "2", "--", *shell("echo $BY_CDI $(ls /dev/dri)"))
    file.unlink()
    assert result.out == "yes renderD128 renderD129\n", result


def test_the_other_engine_is_used_if_dockers_daemon_does_not_answer(engines):
    user = engines.client("podman")
    del user.env["ROCREADY_ENGINE"]
    nowhere = {"DOCKER_HOST": f"unix://{user.folder}/none"}
    assert user("shell", "--image", PLAIN, "--", "test", "-e", "/run/.containerenv", env=nowhere).status == 0
    result = user.run(job(user, command=["true"], docker={"engine": "docker"}), *QUICK, env=nowhere)
    assert result.causes == ["no-container-engine"]
    assert "Cannot connect" in result.errors[0]["evidence"][0]


@USERS
def test_a_shell_has_the_terminal_the_gpus_and_the_folder(user):
    terminal, its_end = pty.openpty()
    process = user.start("shell", "--image", PLAIN, stdin=its_end, stdout=its_end, stderr=its_end)
    os.close(its_end)
    os.write(terminal, b"test -t 0 && : </dev/kfd && echo $(ls /dev/dri | wc -l) $(id -G) >seen; exit 7\n")
    with contextlib.suppress(OSError):  # which is how a terminal ends
        while select.select([terminal], [], [], PATIENCE)[0] and os.read(terminal, 4096):
            pass
    assert process.wait(PATIENCE) == 7
    os.close(terminal)
    nodes, *groups = (user.folder / "seen").read_text().split()
    assert (nodes, (user.folder / "seen").stat().st_uid) == ("4", user.uid)
    assert user.engine == "podman" or str(GPU_GROUP) in groups
    assert containers(user) == []


JUPYTER = """
import http.server, os, sys
options = dict(word[2:].partition("=")[::2] for word in sys.argv[1:])
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/lab?token=" + os.environ["JUPYTER_TOKEN"] else 403)
        self.end_headers()
http.server.HTTPServer((options["ip"], int(options["port"])), Handler).serve_forever()
"""


def test_jupyter_is_installed_and_served_on_loopback_until_the_command_dies(user, engines):
    wheel(user, "jupyterlab", "4.0", files={"jupyterlab/__init__.py": "", "jupyterlab/__main__.py": JUPYTER})
    local = ("-e", "PIP_NO_INDEX=1", "-e", "PIP_FIND_LINKS=wheels")
    process = user.start("shell", "--image", PLAIN, "--jupyter", "--port", "8899", *local)
    token = next(filter(None, (re.search(rb"127.0.0.1:8899/lab\?token=(\w{48})", line) for line in process.stderr)))[1]
    engines.box.wait_for(lambda: engines.box.http(8899, "GET", f"/lab?token={token.decode()}").status == 200, "Jupyter")
    assert as_user(user, "docker", "port", containers(user)[0]).out == "8899/tcp -> 127.0.0.1:8899\n"
    assert not [pid for pid in process_table() if token in proc_file(pid, "cmdline")]
    process.kill()


@BOTH
def test_doctor_and_inspect_look_inside_an_image(user, engines):
    image = f"{OPEN}/radeon:1"
    digest = engines.push_plain(image, {"PACKAGES/torch/lib/libtorch_hip.so": library(bundle("gfx1100"))})
    doctor = user("doctor", "--json", "--image", image)
    assert doctor.outcome == (1, "fail", ["gfx-not-compiled"]), doctor
    assert (doctor.json["machine"]["places"][-1], doctor.json["image_digest"]) == (user.engine, digest)
    assert doctor.json["environment"]["torch"] == TORCH_VERSION

    assert user("inspect", "--json", "--image", image).outcome == (1, "fail", ["gfx-not-compiled"])
    inspected = user("inspect", "--image", image, "/opt/venv", "--for", "gfx1100")
    assert (inspected.status, "libtorch_hip.so" in inspected.out) == (0, True), inspected
    assert "in the image: " in user("inspect", "--json", "--image", image, "/nowhere").json["error"]
    assert user("doctor", "--json", "--image", BUSYBOX).outcome == (1, "fail", ["libc-abi"])


@pytest.fixture
def base(engines):
    engines.push_plain(f"{OPEN}/base:1", {"PACKAGES/torch/lib/libtorch_hip.so": library(bundle("gfx942", "gfx950"))})
    return f"{OPEN}/base:1"


@BOTH
def test_an_image_is_built_pushed_and_run(user, base):
    tag = f"{PRIVATE}/built-by-{user.engine}:1"
    base = base.replace(OPEN, PRIVATE)
    wheel(
        user,
        "kernels",
        "1.0",
        needs=["torch"],
        files={"kernels/__init__.py": "", "kernels/k.so": library(bundle("gfx942"))},
    )
    user.write("main.py", "import kernels, os, sys; print('ran', sys.argv[1:], sorted(os.listdir()))")
    user.write("private.txt", "")
    keys = {"files": ["main.py", "wheels"], "requirements": requirements(user, "${WANTED}"), "registry": LOGIN}
    job(user, image=base, command=["python3", "main.py"], args=AWKWARD, secrets=["WANTED"], **keys)
    env = {"REGISTRY_PASSWORD": PASSWORD, "WANTED": "kernels!=31415926"}

    result = user("image", "--json", "--tag", tag, "--push", env=env)
    assert result.outcome == (0, "pass", []), result
    assert Path(result.json["containerfile_path"]).read_text().startswith(f"FROM {base}\n")
    assert user("image", "--dry-run", env=env).out == result.json["containerfile"]
    history = as_user(user, user.engine, "history", "--no-trunc", tag).out
    assert ("needs.txt" in history, "31415926" in history) == (True, False), history

    as_user(user, user.engine, "rmi", tag)
    ran = user.run(
        job(user, "other.yaml", image=f"{tag}@{result.json['image_digest']}", registry=LOGIN), *QUICK, env=env
    )
    assert f"ran {AWKWARD} ['main.py', 'needs.txt', 'wheels']" in ran.err, ran


def test_a_refused_push_and_a_failed_build_quote_the_engine(user, engines):
    job(user, command=["true"], files=[])
    [refused] = user("image", "--json", "--cpu", "--force", "--tag", f"{PRIVATE}/unwanted:1", "--push").errors
    assert (refused["cause"], "no basic auth credentials" in refused["evidence"][0]) == ("image-push", True), refused

    image = f"{OPEN}/trapped:1"
    engines.push_plain(image, {"trapped": image}, OnBuild=["RUN exit 42"])
    job(user, image=image, command=["true"], files=[])
    [failed] = user("image", "--json", "--cpu").errors
    assert (failed["cause"], "42" in failed["evidence"][0]) == ("image-build", True), failed


def test_a_build_fails_if_it_loses_rocm_or_lacks_the_target(user, base):
    wheel(user, "greedy", "1.0", needs=["torch>=2.14"])
    wheel(user, "torch", "2.15.0")
    wheel(user, "sly", "1.0", files={"torch/version.py": "__version__ = '2.10.0+cu128'\nhip = None\ncuda = '12.8'\n"})
    wheel(user, "kernels", "1.0", files={"kernels/k.so": library(bundle("gfx942"))})

    def build(requirement, *flags):
        job(user, image=base, command=["true"], files=["wheels"], requirements=requirements(user, requirement))
        result = user("image", "--json", "--tag", "unfit:1", *flags)
        assert (result.status, result.json["image"]) == (1, None), result
        return result

    assert build("greedy").causes == ["torch-replaced"]
    assert "No matching distribution found for absent" in build("absent").errors[0]["evidence"][0]
    assert build("sly").causes == ["torch-replaced"]
    lacking = build("kernels", "--for", "gfx950")
    assert (lacking.causes, "k.so" in str(lacking.errors)) == (["gfx-not-compiled"], True)
    user.write("own.so", library(bundle("gfx942"))[:-200])
    job(user, image=base, command=["true"], files=["own.so"])
    assert user("image", "--json").json["verdict"] == "unknown", "code that could not be read is no pass"
    user.write("own.so", library(bundle("gfx1100")))
    assert user("image", "--json", "--tag", "unfit:1").causes == ["gfx-not-compiled"]
    assert as_user(user, "docker", "image", "inspect", "unfit:1").status != 0


def test_a_recipe_gets_its_variables_and_an_output_folder_that_is_kept(user):
    script = '#!/bin/sh\nfor last; do :; done\necho "$NNODES $NPROC_PER_NODE $NODE_RANK $MASTER_ADDR" >"$last/place"\n'
    user.write("megatron", script).chmod(0o755)
    result = user.run(job(user, image=TORCH, command=["./megatron", "sft"], gpus=2, outputs="out"), *QUICK)
    assert result.json["exit_code"] == 0, result
    assert (user.folder / "out/place").read_text() == "1 2 0 127.0.0.1\n"
