"""The manual is true: its links lead somewhere, its job files are valid, and its commands work.

Each page is followed from top to bottom, on a made-up machine of eight GPUs with no network but loopback. Only rocready
is ever started. What would launch, install or build is given --dry-run, and what needs a server is only parsed.
"""

import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import specimens
import yaml
from harness import BINARY, PROJECT, QUICK, finish, need_namespaces
from machines import MI300X, MOUNT_OVER, Machine, use_standin
from pages import PAGES, commands_in, commands_of

SCHEMA = jsonschema.Draft7Validator(json.loads((PROJECT / "docs/job.schema.json").read_text()))
PLATFORMS = ("docker", "kubeflow", "polyaxon", "salad", "slurm")
WORKLOADS = {"script", "command", "swift"}

# What the pages take their reader to have.
PLACEHOLDERS = {"N": "0", "HOST": "127.0.0.1"}
RUNS = {"RUN", "A", "B", "mnist", "resnet", "cnn", "pool", "sft", "swift-sft"}
FILES = {
    "train.py": "print('trained')\n",
    "serve.py": "",
    "ask.py": "",
    "requirements.txt": "einops\n",
    "base.yaml": "model: Qwen/Qwen3-30B-A3B\ndataset: train.jsonl\nexpert_model_parallel_size: 8\n",
    "train.jsonl": "{}\n",
    "more.jsonl": "{}\n",
    "train.log": "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.\n",
    "flash_attn-2.8.3-cp312-linux_x86_64.whl": specimens.wheel(
        {"flash_attn.so": specimens.library(specimens.bundle("gfx1100"))}
    ),
}


def every_page(wanted=lambda page: True):
    return pytest.mark.parametrize("page", [page for page in PAGES.values() if wanted(page)], ids=repr)


@functools.cache
def help_of(*command):
    return subprocess.run([BINARY, *command, "--help"], capture_output=True, text=True, check=True).stdout


def job_in(block):
    """The job, or the part of one, that a block holds."""
    document = yaml.safe_load(block.text) if block.language == "yaml" else None
    return document if document and "apiVersion" not in document else None


def only_parsed(command, *words):
    """It is cut short, never ends, or needs a server, an image, several nodes, ROCm's files or an earlier pass."""
    if "…" in words or (command == "diff" and len(words) < 2) or (command == "inspect" and not words):
        return True
    if "--dry-run" in help_of(command):
        return "--all-nodes" in words or {"--on", "--resume"} <= set(words)
    return command in ("exporter", "top") or {"--on", "--image", "--node", "/opt/rocm"} & set(words)


def shows(lines, output):
    """The output starts with these lines, where `...` stands for any."""
    pattern = "".join(r"(.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in lines)
    return re.match(pattern, output)


class Reader:
    """Does what a page says, in one folder."""

    def __init__(self, rocready, machine):
        self.rocready, self.runs = rocready, set()
        rocready.prefix = [*machine, "env", "-C", rocready.folder]
        use_standin(rocready, 8)
        nowhere = str(rocready.folder / "nowhere")
        rocready.env.update(HOME=str(rocready.folder.parent), KUBECONFIG=nowhere, POLYAXON_HOST="http://127.0.0.1:1")
        rocready.env.update(DOCKER_HOST=f"unix://{nowhere}", CONTAINER_HOST=f"unix://{nowhere}")
        rocready.env.update(SALAD_ORGANIZATION="acme", SALAD_GPU_CLASS="RX 7900 XTX")
        for name, content in FILES.items():
            rocready.write(name, content)
        rocready.write("job.yaml", "script: train.py\n")
        for program in ("swift", "megatron"):
            rocready.write(f"bin/{program}", "#!/bin/sh\nexit 1\n").chmod(0o755)
        rocready.env["PATH"] += f":{rocready.folder}/bin"
        shutil.copytree(PROJECT / "examples", rocready.folder / "examples")

    def take_job(self, block, name="job.yaml"):
        job = job_in(block)
        self.rocready.write(name, block.text if WORKLOADS & set(job) else "script: train.py\n" + block.text)
        for secret in [*job.get("secrets", []), job.get("registry", {}).get("password_env")]:
            self.rocready.env.update({secret: f"the value of {secret}"} if secret else {})

    def check_job(self, block):
        """A whole job becomes the page's job.yaml. It must suit each platform that it has a section for."""
        job = job_in(block)
        name = "job.yaml" if WORKLOADS & set(job) else "part.yaml"
        self.take_job(block, name)
        SCHEMA.validate(yaml.safe_load((self.rocready.folder / name).read_text()))
        for platform in [platform for platform in PLATFORMS if platform in job] or [job.get("platform", "local")]:
            result = self.rocready("run", name, "--dry-run", "--on", platform)
            assert result.status == 0, (block.where, result)

    def prepare(self, command, *words):
        """Makes the runs and the files that the command refers to."""
        if command == "init":
            if not any(word.startswith(("kubeflow", "polyaxon")) for word in words):
                for name in ("job.yaml", "train.py"):
                    (self.rocready.folder / name).unlink(missing_ok=True)
            return
        if ".venv" in words:
            (self.rocready.folder / ".venv").symlink_to(Path(self.rocready.env["ROCREADY_PYTHON"]).parents[1])
        if "machine.tar.gz" in words and command != "snapshot":
            self.rocready("snapshot", "machine.tar.gz")
        wanted = RUNS & set(words) or ({"RUN"} if command in ("logs", "records", "status") else set())
        for name in sorted(wanted - self.runs):
            assert self.rocready("run", *QUICK, "--name", name, "--", "true").status == 2
            self.runs.add(name)

    def do(self, command, compare):
        if command.words[:1] == ["export"]:
            self.rocready.env = {**command.variables, **self.rocready.env}  # the addresses stay on loopback
        name, *words = [PLACEHOLDERS.get(word, word) for word in command.words[1:]] or [None]
        if command.words[:1] != ["rocready"] or only_parsed(name, *words):
            return
        self.prepare(name, *words)
        rehearsal = name == "run" and "--cpu" in words
        if "--dry-run" in help_of(name) and not rehearsal and "--dry-run" not in words:
            words.insert(0, "--dry-run")
        streams = {"stdout": subprocess.DEVNULL} if command.quiet else {"stderr": subprocess.STDOUT}
        with (self.rocready.folder / "train.log").open() as piped:
            result = finish(self.rocready.start(name, *words, env=command.variables, stdin=piped, **streams))
        if compare and command.shown:
            assert shows(command.shown, result.out + result.err), (command.where, command.words, result)
        else:
            # No job has passed here, so the gate is shut.
            assert result.status == (1 if name == "gate" else 0), (command.where, command.words, result)


@pytest.fixture(scope="module")
def eight_gpus(tmp_path_factory):
    """The words that put a command on the machine. One process holds its namespaces for all the pages."""
    need_namespaces()
    root = Machine(tmp_path_factory.mktemp("machine"), *[MI300X] * 8).root
    hold = ["sh", "-c", "ip link set lo up && echo ready && exec cat"]
    command = ["unshare", "-Urmn", "sh", "-c", MOUNT_OVER, "sh", root, *hold]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", "-t", str(holder.pid), "-U", "-m", "-n", "--preserve-credentials"]


@every_page(lambda page: any(block.language in ("sh", "console", "yaml") for block in page.blocks))
def test_a_page_can_be_followed(rocready, eight_gpus, page):
    reader = Reader(rocready, eight_gpus)
    # A page may give its commands before the job that they run.
    for block in [block for block in page.blocks if WORKLOADS & set(job_in(block) or ())][:1]:
        reader.take_job(block)
    for block in page.blocks:
        if job_in(block):
            reader.check_job(block)
        elif block.language in ("sh", "console") and "#SBATCH" not in block.text:  # that needs an allocation
            for command in commands_of(block):
                reader.do(command, compare=block.language == "console")


@pytest.mark.parametrize("example", sorted(path.parent.name for path in PROJECT.glob("examples/*/job.yaml")))
def test_an_example_is_a_valid_job(rocready, eight_gpus, example):
    Reader(rocready, eight_gpus)
    SCHEMA.validate(yaml.safe_load((PROJECT / "examples" / example / "job.yaml").read_text()))
    assert rocready.run("--dry-run", f"examples/{example}/job.yaml").outcome == (0, "pass", [])


def mentioned(program, subcommands=()):
    """Each use of the program, in a block or in a sentence, and one place where it is. A sentence may leave its name
    out before a subcommand with an option."""
    uses = {}
    for page in PAGES.values():
        commands = [command for block in page.blocks for command in commands_of(block)]
        for span in page.spans():
            if re.match(rf"(sudo )?{program} ", span):
                commands += commands_in(page.name, span)
            elif " --" in span and span.split()[0] in subcommands:
                commands += commands_in(page.name, f"{program} {span}")
        for command in commands:
            words = command.words[command.words[:1] == ["sudo"] :]
            if words[:1] == [program]:
                uses[tuple(words[1:])] = command.where
    return uses


def test_every_command_and_option_that_is_mentioned_exists(rocready):
    uses = mentioned("rocready", re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE))
    assert {("doctor",), ("rm", "--forget")} <= set(uses)
    answers = {(where, words): rocready("--help", *words) for words, where in uses.items()}
    # A sentence may name an option without its value.
    wrong = {use: result.err for use, result in answers.items() if result.status and "needs a value" not in result.err}
    assert not wrong


def test_every_target_and_variable_of_make_that_is_mentioned_exists():
    makefile = (PROJECT / "Makefile").read_text()
    targets = set(re.findall(r"^([a-z0-9-]+):", makefile, re.MULTILINE))
    readers = makefile + "".join(path.read_text() for path in PROJECT.glob("scripts/*.sh"))
    uses = mentioned("make")
    assert ("run",) in uses
    for words, where in uses.items():
        for name, is_variable, _ in (word.partition("=") for word in words):
            assert re.search(rf"\$[({{]?(if \$\()?{name}\b", readers) if is_variable else name in targets, where


def test_every_block_of_shell_is_well_formed():
    for block in (block for page in PAGES.values() for block in page.blocks if block.language == "sh"):
        result = subprocess.run(["sh", "-n"], input=block.text, capture_output=True, text=True)
        assert result.returncode == 0, (block.where, result.stderr)


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page}: {path}#{anchor}"
        for page in PAGES.values()
        for path, anchor in page.links()
        if not path.exists() or (anchor and anchor not in PAGES[path].anchors())
    ]
    assert not broken


def test_the_readme_lists_every_page():
    readme = PROJECT / "README.md"
    assert set(PAGES) - {path for path, _ in PAGES[readme].links()} == {readme}
