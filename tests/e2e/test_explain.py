"""`explain` on written logs: the labelled cases, in every form that a log comes in, and the rules one by one."""

import functools
import gzip
import json
import lzma
import os
import re
import subprocess

import pytest
from harness import BINARY, PATIENCE, PROJECT, SHARED, Result, need, peak_mib, read_table
from machines import MI300X, Machine

OOM = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
NO_GPU = "RuntimeError: No HIP GPUs are available"
TIMEOUT = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=900, OpType=ALLREDUCE)"
PROGRESS = "".join(f"step {step} loss 0.{step}\n" for step in range(5))


def traceback(exception, frame="train.py", prefix=""):
    lines = ["Traceback (most recent call last):", f'  File "{frame}", line 3, in main', "    step()", exception]
    return "".join(f"{prefix}{line}\n" for line in lines)


def explain(log, *words, env=None):
    data = log if isinstance(log, bytes) else log.encode()
    done = subprocess.run(
        [BINARY, "explain", "--json", *words], input=data, capture_output=True, env=env, timeout=PATIENCE
    )
    return Result(done.returncode, done.stdout, done.stderr)


@functools.cache
def root_cause(log):
    return [*explain(log).causes, "none"][0]


@pytest.mark.parametrize("folder", [PROJECT / "tests/logs", SHARED / "logs"], ids=["own", "shared"])
def test_the_labelled_cases(folder):
    need(folder.exists(), "the logs in ../shared")
    cases = read_table(folder / "cases.tsv")
    found = {case["file"]: root_cause((folder / case["file"]).read_bytes()) for case in cases}
    wrong = {
        case["file"]: (found[case["file"]], case["cause"])
        for case in cases
        if found[case["file"]] not in (case["cause"], *(case["also"].split(",") if case["cause"] != "none" else ()))
    }
    assert len(cases) >= 70
    assert wrong == {case["file"]: wrong.get(case["file"]) for case in cases if "Known miss" in case["note"]}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.split("\n")).encode()


FORMS = {
    "crlf": each_line(lambda line: line + "\r"),
    "colours": each_line(lambda line: re.sub(r"(?<![\x1b\[;\d])\b([a-z]{3,})\b", "\x1b[1;35m\\1\x1b[0m", line)),
    "progress bars": each_line(lambda line: " 40%|████      |\r\x1b[K" + line),
    "time stamps": each_line(lambda line: "2026-03-01T10:00:00.123456789Z stderr F " + line),
    "ranks": each_line(lambda line: "[rank3]: " + line),
    "an unknown prefix": each_line(lambda line: "<job.7 on host-a> " + line),
    "json lines": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"}).replace("/", "\\/")),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16be without a mark": lambda text: (" " + text).encode("utf-16-be"),
    "gzip in two parts": lambda text: gzip.compress(text.encode()[:200]) + gzip.compress(text.encode()[200:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_log_changes_nothing(form):
    paths = sorted((PROJECT / "tests/logs").glob("*.log"))[list(FORMS).index(form) % 5 :: 5]
    texts = {path.name: path.read_bytes().decode() for path in paths}
    assert [name for name, text in texts.items() if root_cause(FORMS[form](text)) != root_cause(text)] == []


def test_five_hundred_ranks_are_one_finding():
    log = "starting\n" + "".join(traceback(OOM, prefix=f"[rank{(rank + 7) % 500}]: ") for rank in range(500)) + TIMEOUT
    (finding,) = explain(log).json["findings"]
    assert finding["evidence"] == [f"line 5, rank 7 (first of 500 ranks): {OOM}"]
    assert (finding["cause"], finding["doc"]) == ("out-of-memory", "docs/causes.md#out-of-memory")


@pytest.mark.parametrize(
    ("log", "shown"),
    [
        (traceback("KeyError: 'label'", prefix="[rank0]: ") + TIMEOUT, "line 4, rank 0: KeyError: 'label'"),
        (TIMEOUT + "\n" + traceback("KeyError: 'label'"), "line 5: KeyError: 'label'"),
        (traceback("StopIteration") + TIMEOUT, "line 4: StopIteration"),
        (traceback("data.Spoilt: row 7", prefix="<job> "), "line 4: <job> data.Spoilt: row 7"),
        (traceback(OOM) + PROGRESS + traceback("OSError: [Errno 28] No space left"), "line 13: OSError: [Errno 28]"),
        (
            traceback("queue.Empty") + "\nDuring handling of the above exception, ...\n" + traceback("ValueError: no"),
            "line 10: ValueError: no",
        ),
        (traceback("RuntimeError: Expected all tensors to be on the same device, found cuda:0 and cpu"), "line 4: Ru"),
        ('NCCL WARN Missing "iommu=pt" from kernel command line\n' + traceback("TypeError: x"), "line 5: TypeError"),
        ('  File "a.py", line 1\n    raise RuntimeError("HIP out of memory")\nNameError: y\n', "line 3: NameError: y"),
        (traceback("TypeError: z", prefix="<job> ").replace("step()", 'x = "GPU Hang" + 1'), "line 4: <job> TypeError"),
        (traceback("TypeError: z").replace("step()", 'f(\n        "invalid device function",\n    )'), "line 6: Type"),
        ('  File "a.py", line 1\n    x = "HIP out of memory\n        ^\nSyntaxError: unterminated\n', "line 4: Syntax"),
        ('Cell In[3], line 4\n      3 x = "GPU Hang"\n----> 4     m["HIP out of memory"]\nKeyError: 3', "line 4: KeyE"),
        ('│ ❱ 2 │   m["HIP out of memory"] │\nKeyError: 1', "line 2: KeyError"),
        (traceback("TypeError: unsupported operand type(s) for +: 'Fp8Config' and 'int'"), "line 4: TypeError"),
        (traceback("RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Half'"), "line 4: RuntimeError"),
        ("python: can't open file '/w/trian.py': [Errno 2] No such file or directory", "line 1: python"),
    ],
)
def test_a_bug_of_the_users_own_gets_its_exception_and_no_diagnosis(log, shown):
    (finding,) = explain(log).json["findings"]
    assert (finding["cause"], finding["severity"]) == ("workload-failed", "note")
    assert finding["evidence"][0].startswith(shown)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("torch.AcceleratorError: CUDA error: invalid device function", "gfx-not-compiled"),
        ("torch.OutOfMemoryError: CUDA out of memory.", "out-of-memory"),
        ("WARNING: HIP out of memory; trying a smaller batch\n" + PROGRESS, "none"),
        (traceback(OOM) + PROGRESS + "Training complete\n", "none"),
        (traceback(OOM) + "$ python train.py --batch 1\n" + PROGRESS + "Training complete\n", "out-of-memory"),
        ("ImportError: libGL.so.1: cannot open shared object file\n" + PROGRESS + OOM, "out-of-memory"),
        ("Exception ignored in: <function __del__>\n" + traceback("TypeError: x") + TIMEOUT, "collective-timeout"),
        (traceback("RuntimeError: odd", "/lib/flash_attn/interface.py"), "attention-backend"),
        (traceback("TypeError: odd", "/lib/flash_attn/interface.py"), "none"),
        ("HSA_OVERRIDE_GFX_VERSION=11.0.0\nRadeon RX 7900 XTX\nMemory access fault by GPU", "gpu-memory-fault"),
        ("HSA_OVERRIDE_GFX_VERSION=11.0.0\nRadeon RX 6800\nMemory access fault by GPU", "gfx-override-misuse"),
        ('  File "a.py", line 3 in main\n  what():  HIP error: invalid device function', "gfx-not-compiled"),
        ('$ test -c /dev/dxg || echo "FAIL: /dev/dxg missing"\n+ echo in case of HIP out of memory', "none"),
        ("$ docker run --oom-kill-disable --device /dev/kfd --device /dev/dri image", "none"),
        ("ls: cannot access '/dev/dxg': No such file or directory", "none"),
        ("Collecting six\nERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE.", "none"),
        (f'  File "a.py", line 3, in main\n    load("x"){OOM}', "out-of-memory"),
        (f"    500 {OOM} See 'the manual'", "out-of-memory"),
        ("", "none"),
    ],
)
def test_what_a_line_means_depends_on_the_rest(log, cause):
    assert root_cause(log) == cause


@pytest.mark.parametrize(
    ("context", "cause", "fix"),
    [
        ("5.15.167.4-microsoft-standard-WSL2", "wsl-runtime", "librocdxg"),
        ("$ docker run --device /dev/kfd image", "device-not-passed", "--device /dev/dri"),
        ("$ kubectl logs trainer-0", "device-not-passed", "amd.com/gpu"),
        ("srun: job 5 queued", "device-not-passed", "--gres"),
        ("ROCR_VISIBLE_DEVICES=2 HIP_VISIBLE_DEVICES=2", "visible-devices-conflict", "count from 0"),
        ("torch 2.9.0+cu128", "wrong-torch-build", "rocready install"),
        ("HSA_OVERRIDE_GFX_VERSION=gfx1100", "gfx-override-misuse", "Unset"),
        ("Unable to open /dev/kfd read-write: Permission denied", "device-permission", "usermod"),
    ],
)
def test_one_message_has_many_causes(context, cause, fix):
    (finding,) = explain(f"{context}\n{NO_GPU}\n").json["findings"]
    assert finding["cause"] == cause
    assert fix in finding["fix"]


SALAD = "SALAD_MACHINE_ID=1\n"


@pytest.mark.parametrize(
    ("log", "cause", "fix"),
    [
        (SALAD + "FAIL: /dev/dxg missing", "wsl-runtime", "SaladCloud's support"),
        (SALAD + "ImportError: libc.so.6: version `GLIBC_2.38' not found", "libc-abi", "later base"),
        (SALAD + "This is not a ROCm-enabled PyTorch build", "wrong-torch-build", "rocm/pytorch"),
        (SALAD + "PyTorch cannot access an AMD GPU", "wsl-runtime", "as SaladCloud sets them"),
        (SALAD + "HIP_VISIBLE_DEVICES=1\nGPU available: False", "visible-devices-conflict", "Unset"),
        (SALAD + "bash: rocminfo: command not found", "harmless", "add its package"),
        (
            SALAD + "Drivers not loaded (amdgpu, amd_hsmp drivers not found in modules)",
            "wsl-smi-unsupported",
            "PyTorch",
        ),
        (SALAD + 'exec: "python3": executable file not found in $PATH', "workload-failed", "Correct the command"),
        ("Instance Exited:137 (Likely Out of System Memory)", "host-out-of-memory", "container group"),
        ("0/3 nodes are available: 3 Insufficient nvidia.com/gpu.", "k8s-scheduling", "in place of `nvidia.com/gpu`"),
        (
            'failed to get sandbox runtime: no runtime for "nvidia" is configured',
            "device-not-passed",
            "runtimeClassName",
        ),
        (
            "nvidia-container-cli: initialization error: libnvidia-ml.so.1: cannot open shared object file",
            "device-not-passed",
            "--gpus",
        ),
        ("$ kubectl logs a\nRuntimeError: Found no NVIDIA driver on your system.", "wrong-torch-build", "ROCm image"),
        (f"$ apptainer exec a.sif python a.py\n{NO_GPU}", "device-not-passed", "--rocm"),
        ("srun: job 5 queued\nHW Exception by GPU node-2 reason :GPU Hang", "gpu-hang", "--exclude"),
        ("Started a local Ray instance.\nHIP error: invalid device ordinal", "visible-devices-conflict", "Ray gives"),
        ("Collecting torch\nERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM", "install-failed", "--no-cache-dir"),
        ("Collecting torch\nCould not install packages due to an OSError: No space left", "install-failed", "TMPDIR"),
        ("sh: 1: lsmod: not found\nROCk module is NOT loaded", "not-checked", "rocready doctor"),
        (
            "Fatal Python error: Segmentation fault\nCurrent thread (most recent call first):",
            "workload-failed",
            "frame",
        ),
        ("error: externally-managed-environment", "workload-failed", "venv"),
    ],
)
def test_the_fix_fits_the_place(log, cause, fix):
    (finding,) = explain(log).json["findings"]
    assert finding["cause"] == cause
    assert fix in finding["fix"]


def test_a_quoted_line_keeps_its_paths_and_loses_its_credentials():
    command = "$ docker run -e HF_TOKEN={} -v /home/me/data:/data image pip install -i https://{}@index.example"
    (finding,) = explain(command.format("s3cr3t-value", "me:hunter2") + f"\n{NO_GPU}").errors
    assert finding["evidence"][1] == "line 1: " + command.format("***", "***")


def test_an_empty_log_is_not_taken_for_a_healthy_one():
    (finding,) = explain("").json["findings"]
    assert (finding["severity"], finding["summary"]) == ("warning", "the input is empty")
    assert explain("fine").json["findings"] == []


def test_the_machine_turns_a_guess_into_a_certainty(tmp_path):
    (guess,) = explain(NO_GPU).errors
    assert "rocready doctor" in guess["check"]

    machine = Machine(tmp_path / "machine", MI300X)
    assert explain(NO_GPU, "--root", machine.root).causes == ["driver-runtime-mismatch"]
    (machine.root / "dev/kfd").unlink()
    (certain,) = explain(NO_GPU, "--root", machine.root).errors
    assert (certain["cause"], "check" in certain) == ("device-not-passed", False)
    assert certain["evidence"][0] == f"line 1: {NO_GPU}"
    assert explain(traceback("KeyError: 1"), "--root", machine.root).causes == []


def test_under_wsl2_no_fix_names_the_linux_driver():
    for case in read_table(PROJECT / "tests/logs/cases.tsv")[::2]:
        log = b"Linux 6.6.87.2-microsoft-standard-WSL2\n" + (PROJECT / "tests/logs" / case["file"]).read_bytes()
        for finding in explain(log).json["findings"]:
            assert not re.search("modprobe|--privileged", finding["fix"] + finding.get("check", "")), case["file"]


def test_nothing_in_a_log_reaches_the_terminal(rocready):
    rocready.write("log", f"{OOM} \x1b]0;title\x07\x1b[2J\x08\u009b31m\u202e\x1b".encode() + b"\xff\n")
    result = rocready("explain", "log")
    assert f"line 1: {OOM}" in result.out
    assert re.fullmatch(rb"[ -~\n]*", result.raw)


def test_a_long_line_is_quoted_where_the_message_is():
    (finding,) = explain("x" * 3_000_000 + f" {OOM} " + "y" * 3_000_000).errors
    assert OOM in finding["evidence"][0]
    assert len(finding["evidence"][0]) < 600


def test_memory_does_not_grow_with_the_log():
    need("sanitized" not in str(BINARY), "a build without sanitizers")
    block = "".join(traceback(OOM, prefix=f"[rank{rank}]: ") + PROGRESS + f"gfx{rank}\n" for rank in range(1000))
    process = subprocess.Popen([BINARY, "explain"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    peaks = []
    for rounds in (4, 40):
        process.stdin.write(block.encode() * rounds)
        process.stdin.flush()
        peaks.append(peak_mib(process.pid))
    process.stdin.close()
    assert process.wait() == 0
    assert peaks[1] < min(peaks[0] + 1, 32)


def test_files_that_cannot_be_read(rocready):
    whole = gzip.compress(f"{OOM}\n".encode() + os.urandom(50000).hex().encode())
    rocready.write("cut.gz", whole[:-9000])
    findings = rocready("explain", "--json", "cut.gz").json["findings"]
    assert [finding["summary"] for finding in findings][1:] == ["cut.gz: its gzip data is cut short"]
    assert findings[0]["cause"] == "out-of-memory"

    rocready.write("log.xz", lzma.compress(OOM.encode()))
    rocready.write("weights", b"\x93NUMPY" + bytes(range(256)) * 8)
    for operand, message in [
        ("weights", "weights: it is not text"),
        ("log.xz", "log.xz: it is packed with xz; pipe it in through `xzcat`"),
        (".", ".: it cannot be read: Is a directory"),
        ("./", "./: it cannot be read: Is a directory"),
        ("logs/absent", "cannot open logs/absent: No such file or directory"),
        ("absent", "there is no file absent: "),
    ]:
        result = rocready("explain", "--json", operand)
        assert (result.status, result.json["error"][: len(message)]) == (2, message)


def test_a_sign_can_be_added_without_a_rebuild(rocready):
    header = "name\tliteral\tpattern\tkind\n"
    rocready.write("data/signs.tsv", header + "gpu-hang\tour watchdog\tbit (\\d+)\tfailure\n")
    env = {"ROCREADY_DATA": str(rocready.folder / "data")}
    assert explain("our watchdog bit 3 times", env=env).causes == ["gpu-hang"]

    for row, message in [
        ("gpu-hang\tour watchdog\t(\tfailure", "missing closing parenthesis"),
        ("gpu-hang\tour watchdog\t-\tfatal", "'fatal' is not a kind of sign"),
        ("gpu-hang\t-\tx\tfailure", "the literal must have 3 to 200 characters"),
    ]:
        rocready.write("data/signs.tsv", f"# ours\n{header}{row}\n")
        assert f"signs.tsv:3: {message}" in explain("", env=env).json["error"]


def test_the_tables_agree():
    causes = {row["cause"] for row in read_table(PROJECT / "data/causes.tsv")}
    signs, readings = read_table(PROJECT / "data/signs.tsv"), read_table(PROJECT / "data/readings.tsv")
    code = "".join(path.read_text() for path in (PROJECT / "src").glob("[dc]*/*.c"))
    names, read = {sign["name"] for sign in signs}, {row["seen"] for row in readings}
    given = {name.lstrip("!>") for row in readings for name in re.split("[ |]", row["given"])} - {"-"}

    assert explain("", env={"ROCREADY_DATA": str(PROJECT / "data")}).status == 0  # checks every pattern
    assert {row["cause"] for row in readings} <= causes | read | {"none"}
    assert read <= names | causes
    assert {name for name in given - names - causes if f'"{name}"' not in code} == set()
    for sign in signs:
        if sign["kind"] in ("failure", "symptom", "sequel", "exception", "advice"):
            assert sign["name"] in causes | read
        if sign["kind"] == "clue":
            assert sign["name"] in given or f'"{sign["name"]}"' in code or sign["name"] == "finished"


def test_every_shared_cause_can_come_from_a_log():
    need((SHARED / "logs").exists(), "the logs in ../shared")
    reached = {row["name"] for row in read_table(PROJECT / "data/signs.tsv")}
    reached |= {row["cause"] for row in read_table(PROJECT / "data/readings.tsv")}
    assert {row["cause"] for row in read_table(SHARED / "logs/causes.tsv")} <= reached


def test_the_page_of_causes_is_current(rocready):
    assert rocready("explain", "--causes").out == (PROJECT / "docs/causes.md").read_text(), "run `make docs`"
    assert rocready("explain", "--cause", "shm-too-small").out.startswith("### shm-too-small\n")
    assert rocready("explain", "--cause", "nosuch").status == 2


def test_a_run_that_is_named_after_its_folder(rocready):
    run = rocready.run(rocready.write("cnn/job.yaml", "command: ['false']"), "--cpu", "--no-verify").json
    assert rocready("explain", "--json", "cnn").json["id"] == run["id"]
