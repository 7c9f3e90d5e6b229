"""What is set for an ms-swift recipe on AMD GPUs, and what is warned of."""

import re
import shlex

import pytest
import yaml
from harness import PROJECT, read_table
from machines import MI300X, NODES, RX7900XTX
from patients import Rocm, problems, server
from trainers import summaries

MOE, GDN, DENSE = "Qwen/Qwen3-30B-A3B", "Qwen/Qwen3.5-35B-A3B", "Qwen/Qwen2.5-7B"
TRITON, SCRATCH, FUSION = "NVTE_USE_GROUPED_GEMM_TRITON", "HSA_NO_SCRATCH_RECLAIM", "gradient_accumulation_fusion"
GRPO = {"rlhf_type": "grpo", "use_vllm": True, "global_batch_size": 64}


class Preview:
    def __init__(self, result):
        self.result = result
        words = shlex.split(result.json["submission"].replace("\\\n", ""))
        self.variables = dict(word.split("=", 1) for word in words[: words.index("exec")] if "=" in word)
        self.command = " ".join(words[words.index("exec") + 1 :])


@pytest.fixture
def preview(rocready, tmp_path):
    """A dry run on eight GPUs, in an environment whose packages are only names and versions."""

    def run(command="megatron sft", gpu=MI300X, firmware=177, rocm=(), packages=None, keys=None, shell=None, **args):
        machine = server(tmp_path / "machine", *[gpu] * 8)
        for path in (machine.root / NODES).glob("*/properties"):
            path.write_text(path.read_text().replace("\nfw_version 177", f"\nfw_version {firmware}"))
        environment = Rocm(tmp_path / "env", *rocm)
        for name, version in ({"ms_swift": "4.6.0", "vllm": "0.18.1"} | (packages or {})).items():
            if version:
                environment.package(name, version)
        for name in ("swift", "megatron"):
            (environment.folder / "bin" / name).touch(0o755)
        job = command if "\n" in command else yaml.dump({"swift": {"command": command, "args": args}, **(keys or {})})
        words = ["--dry-run", "--root", machine.root, "--python", environment.folder]
        return Preview(rocready.job(job, *words, env=shell))

    return run


@pytest.mark.parametrize("template", ["swift-sft", "swift-grpo"])
def test_a_template_passes_on_eight_gpus_with_the_guides_variables(rocready, preview, template):
    assert "--dry-run" in rocready("init", template).out
    seen = preview((rocready.folder / "job.yaml").read_text())
    assert seen.result.json["verdict"] == "pass"
    assert not summaries(seen.result, "unknown-option") + summaries(seen.result, "moe-hang")
    assert [seen.variables[name] for name in (TRITON, SCRATCH, "USE_MCORE_GDN", "NPROC_PER_NODE")] == list("1118")
    assert seen.command.count(" --") == {"swift-sft": 46, "swift-grpo": 56}[template]


@pytest.mark.parametrize(
    ("command", "args", "experts", "linear"),
    [
        ("megatron sft", {"model": DENSE}, False, False),
        ("megatron sft", {"model": MOE}, True, False),
        ("megatron pt", {"model": GDN}, True, True),
        ("megatron sft", {"model": "my/own"}, False, False),
        ("megatron sft", {"model": "my/own", "expert_model_parallel_size": 2}, True, False),
        ("swift sft", {"model": GDN}, False, False),
    ],
)
def test_settings_follow_the_model(preview, command, args, experts, linear):
    seen = preview(command, **args)
    assert (seen.variables.get(TRITON) == "1", f"--{FUSION} false" in seen.command) == (experts, experts)
    assert (seen.variables.get("USE_MCORE_GDN") == "1") == linear
    assert len(summaries(seen.result, "setting-added")) == 2 * experts + linear


def test_the_users_values_win(preview):
    keys, shell = {"env": {TRITON: 0}}, {"USE_MCORE_GDN": "0", SCRATCH: "0"}
    seen = preview(model=GDN, firmware=100, keys=keys, shell=shell, **{FUSION: True})
    assert [seen.variables.get(name) for name in (TRITON, "USE_MCORE_GDN", SCRATCH)] == ["0", None, None]
    assert re.findall(f"{FUSION} (\\w+)", seen.command) == ["true"]
    assert len(summaries(seen.result, "moe-hang")) == 2
    assert not summaries(seen.result, "setting-added")


@pytest.mark.parametrize(
    ("machine", "needed"),
    [
        ({}, False),
        ({"firmware": 176}, True),
        ({"rocm": ("2.8.0+rocm6.4", "6.4.43483")}, True),
        ({"rocm": ("2.8.0+rocm6.4", "6.4.43484")}, False),
        ({"gpu": MI300X._replace(device=0x75A0, gfx=90500), "firmware": 23}, True),
        ({"gpu": MI300X._replace(device=0x75A0, gfx=90500), "firmware": 24}, False),
        ({"gpu": RX7900XTX, "firmware": 1, "rocm": ("2.8.0+rocm6.4", "6.4.43483")}, False),
    ],
)
def test_scratch_reclaim_is_turned_off_only_where_rccl_asks(preview, machine, needed):
    seen = preview("swift sft", **machine)
    assert (seen.variables.get(SCRATCH) == "1") == needed
    assert not summaries(seen.result, "scratch-reclaim")


@pytest.mark.parametrize(("model", "needed"), [("MI300X", True), ("MI210", False)])
def test_scratch_reclaim_where_the_firmware_is_out_of_sight(rocready, model, needed):
    result = rocready.job(f"swift: {{command: swift sft}}\ngpu_model: {model}", "--dry-run", "--on", "kubeflow")
    assert (SCRATCH in result.json["submission"]) == needed


OLD_ROCM = ("2.8.0+rocm6.4", "6.4.43484")


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"packages": {"vllm": "0.11.0"}, "sleep_level": 1}, []),
        ({"packages": {"vllm": "0.9.2"}}, ["warning vllm-version"]),
        ({"packages": {"vllm": None}}, ["warning vllm-version"]),
        ({"rocm": OLD_ROCM, "sleep_level": 1}, ["warning vllm-sleep-mode"]),
        ({"rocm": OLD_ROCM, "sleep_level": 0}, []),
        ({"rocm": OLD_ROCM, "sleep_level": 1, "vllm_mode": "server"}, []),
        ({"packages": {"ms_swift": "3.12.0"}}, ["error swift-not-installed"]),
        ({"packages": {"ms_swift": "4.1.0"}, "muon_lr": 1}, ["warning unknown-option"]),
        ({"muon_lr": 1}, []),
    ],
)
def test_versions(preview, case, expected):
    found = problems(preview("megatron rlhf", **GRPO, **case).result)
    assert [problem for problem in found if re.search("vllm|swift|option", problem)] == expected


def test_an_images_tag_tells_its_versions(rocready):
    job = yaml.dump({"swift": {"command": "swift rlhf", "args": GRPO | {"sleep_level": 1}}})
    for image, expected in {"a/b:rocm6.4.1-vllm0.10.2-swift4.0.0": 2, "a/b:1": 0}.items():
        result = rocready.job(job, "--dry-run", "--on", "kubeflow", "--image", image)
        assert len(summaries(result, "vllm-version") + summaries(result, "vllm-sleep-mode")) == expected


def test_a_least_version_that_is_left_empty_allows_any(rocready):
    rocready.write("data/health.tsv", "name\tvalue\nswift\t-\nswift-vllm\t-\nsleep-rocm\t-\n")
    job = yaml.dump({"command": "swift rlhf --rlhf_type grpo --use_vllm true --sleep_level 1".split()})
    words = ["--dry-run", "--on", "kubeflow", "--image", "a/b:rocm6.4.1-vllm0.10.2-swift3.9.0"]
    for env, expected in [({}, 1), ({"ROCREADY_DATA": "data"}, 0)]:
        result = rocready.job(job, *words, env=env)
        for cause in ("swift-not-installed", "vllm-version", "vllm-sleep-mode"):
            assert len(summaries(result, cause)) == expected


def test_empty_cells_in_the_tables_of_options(rocready):
    rocready.write("data/swift-options.tsv", "commands\toptions\n-\tzzzzzz\n")
    rocready.write("data/swift-renamed.tsv", "option\tsuccessor\nweights\tmodel\n")
    job = "command: [swift, sft, --zzzzzz, a, --weights, b]"
    result = rocready.job(job, "--dry-run", "--on", "kubeflow", env={"ROCREADY_DATA": "data"})
    assert summaries(result, "unknown-option") == [
        "`swift sft` has no option zzzzzz",
        "`swift sft` has no option weights: it is another program's name for model",
    ]


def test_swift_must_be_installed(rocready):
    result = rocready.job("swift: {command: megatron sft}", "--dry-run", "--cpu", env={"PATH": "/nonexistent"})
    assert result.outcome == (1, "fail", ["swift-not-installed"])


@pytest.mark.parametrize("shell", [{}, {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}])
def test_ray_gets_no_torchrun_and_no_mask(preview, shell):
    seen = preview("megatron rlhf", use_ray=True, keys={"gpus": 2}, shell=shell)
    assert not [name for name in seen.variables if re.search("VISIBLE|NPROC|NNODES|MASTER", name)]
    assert summaries(seen.result, "ray-visibility") == [
        f"{name} is set, but Ray hands out the GPUs itself" for name in shell
    ]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("megatron sft --glbal_batch_size 1", "did you mean global_batch_size?"),
        ("megatron sft --save x", "it is ms-swift 3's name for output_dir"),
        ("megatron sft --learning_rate 1", "it is `swift`'s name for lr"),
        ("swift sft --num_generations 1", "it belongs to `swift rlhf` and `megatron`"),
        ("swift sft --qqqqqq", "has no option qqqqqq"),
        ("swift sft stray --seed 1", "'stray' follows no option"),
        ("megatron sft --no_padding_free --no_save_optim --micro-batch-size=1", None),
    ],
)
def test_an_unknown_option_is_warned_of_and_passed_on(rocready, words, advice):
    result = rocready.run("--dry-run", "--on", "kubeflow", "--", *words.split())
    assert [advice in summary for summary in summaries(result, "unknown-option")] == [True] * bool(advice)
    assert result.json["verdict"] == "pass"
    assert words in result.json["submission"]


def test_the_other_tables_name_real_options():
    def column(name):
        rows = read_table(PROJECT / f"data/swift-{name}.tsv")
        return {word for row in rows for word in list(row.values())[1].split()}

    assert column("renamed") | column("newer") <= column("options")


@pytest.mark.parametrize(
    ("keys", "cause", "summary"),
    [
        ("nodes: 2", "cache-not-shared", "MODELSCOPE_CACHE is not set"),
        ("nodes: 2\nenv: {MODELSCOPE_CACHE: /c}", "cache-not-shared", "under none of the job's mounts"),
        ("nodes: 2\nenv: {MODELSCOPE_CACHE: /c/ms}\nmounts: {/c: 'pvc:cache'}", "cache-not-shared", None),
        ("nodes: 2\nenv: {USE_HF: 1, HF_HOME: /c}\nmounts: {/c: 'pvc:cache'}", "cache-not-shared", "is not set"),
        ("nodes: 1", "cache-not-shared", None),
        ("args: [--dataset, absent.jsonl]", "missing-file", "absent.jsonl is not in"),
        ("args: [--dataset, large.jsonl]", "file-left-behind", "being over 32 MiB"),
        ("args: [--model, /usr]", "file-left-behind", "/usr is a path of this machine"),
        ("args: [--model, /usr]\nmounts: {/usr: 'pvc:models'}", "file-left-behind", None),
        ("args: [--output_dir, out]", "swift-output", "lost with the container"),
        ("args: [--output_dir, $ROCREADY_OUTPUT]", "swift-output", "nothing expands the $"),
    ],
)
def test_what_a_pod_would_lack_or_lose(rocready, keys, cause, summary):
    with open(rocready.folder / "large.jsonl", "wb") as large:
        large.truncate(33 << 20)
    result = rocready.job(f"swift: {{command: swift sft}}\n{keys}", "--dry-run", "--on", "kubeflow")
    assert [summary in text for text in summaries(result, cause)] == [True] * bool(summary)


def test_swifts_own_file_by_a_path_that_a_pod_lacks(rocready):
    config = rocready.write("own.yaml", "model: m")
    for path, warnings in {config: 1, config.name: 0}.items():
        result = rocready.run("--dry-run", "--on", "kubeflow", "--", "swift", "sft", path)
        assert len(summaries(result, "file-left-behind")) == warnings


def test_a_cache_on_the_machines_own_disk(rocready):
    words = ["--dry-run", "--cpu", "--nodes", "2", "--node-rank", "0", "--master", "127.0.0.1"]
    result = rocready.job("swift: {command: swift sft}", *words, env={"MODELSCOPE_CACHE": "/dev/shm/new"})
    assert summaries(result, "cache-not-shared") == [
        "MODELSCOPE_CACHE is /dev/shm/new, which is on this machine's own disk"
    ]


@pytest.mark.parametrize(("folder", "lost"), [("out", False), ("/data/out", False), ("/srv/out", True), ("../x", True)])
def test_an_output_dir_that_a_container_here_would_lose(rocready, folder, lost):
    job = f"swift: {{command: swift sft, args: {{output_dir: {folder}}}}}\nmounts: {{/data: .}}"
    assert len(summaries(rocready.job(job, "--dry-run", "--cpu", "--on", "docker"), "swift-output")) == lost


@pytest.mark.parametrize("image", [None, "a/b:1"])
def test_on_slurm_the_shells_variables_count_outside_a_container(rocready, image):
    job = {"swift": {"command": "megatron sft", "args": {"model": MOE}}, "nodes": 2}
    shell = {TRITON: "0", "MODELSCOPE_CACHE": "/dev/shm/new"}
    result = rocready.job(yaml.dump(job), "--dry-run", "--on", "slurm", *["--image", image] * bool(image), env=shell)
    assert (f"{TRITON}=1" in result.json["submission"]) == bool(image)
    assert ("is not set" if image else "own disk") in summaries(result, "cache-not-shared")[0]
