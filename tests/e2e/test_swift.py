"""ms-swift recipes: what ms-swift is given, on each platform. A script that prints that stands in for it."""

import base64
import gzip
import json
import shlex
import socket
import subprocess
import sys

import pytest
import yaml
from harness import PATIENCE, PROJECT, QUICK, descendants, finish, keeper_of, proc_file
from machines import Network, Nodes
from salad_cloud import IMAGE, section
from trainers import given, install_standin, summaries

FIVE = ["NNODES", "NPROC_PER_NODE", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT"]
TOKEN = "ms-0123456789abcdef"
AWKWARD = r"""
swift:
  command: swift sft
  args:
    learning_rate: 1e-5
    seed: 007
    bf16: true
    use_hf: no
    --weight-decay: 0.10
    dataset: [data.jsonl#5, two words]
    model_kwargs: {a: 1e-5, b: "1", c: [true, null, x y]}
    system: "it's {{ x }} $(id) $HOME\n\\boxed{é}"
    response_prefix: ""
    epsilon: -1e-3
    num_labels:
"""
AS_TYPED = [
    *shlex.split("sft --learning_rate 1e-5 --seed 007 --bf16 true --use_hf no --weight_decay 0.10"),
    *["--dataset", "data.jsonl#5", "two words", "--model_kwargs", '{"a": 1e-5, "b": "1", "c": [true, null, "x y"]}'],
    *["--system", "it's {{ x }} $(id) $HOME\n\\boxed{é}", "--response_prefix", "", "--epsilon=-1e-3"],
]
REHEARSAL = ["--use_cpu", "true", "--ddp_backend", "gloo"]
PLAIN = "swift: {command: swift sft, args: {model: m}}\n"


@pytest.fixture(autouse=True)
def standin(rocready):
    install_standin(rocready)


def five(variables):
    return [variables.get(name) for name in FIVE]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return str(unused.getsockname()[1])


def test_options_arrive_as_typed_and_the_dry_run_is_the_same_command(rocready):
    result = rocready.job(AWKWARD + "gpus: 2\noutputs: out\n", *QUICK, "--", "--seed", "1")
    seen = given(result.err)
    assert seen["words"] == [*AS_TYPED, "--seed", "1", *REHEARSAL, "--output_dir", str(rocready.folder / "out")]
    assert five(seen["env"])[:4] == ["1", "2", "0", "127.0.0.1"]

    script = rocready("run", "job.yaml", "--dry-run", *QUICK, "--", "--seed", "1").out
    by_hand = given(subprocess.check_output(["sh", "-c", script], env=rocready.env, text=True))
    assert by_hand["words"] == seen["words"]
    assert five(by_hand["env"]) == ["1", "2", "0", "127.0.0.1", "29500"]


@pytest.mark.parametrize("trainer", ["swift", "megatron"])
@pytest.mark.parametrize("task", ["sft", "pt", "rlhf"])
def test_every_command_runs(rocready, trainer, task):
    result = rocready.job(f"swift: {{command: {trainer} {task}, args: {{output_dir: mine}}}}", *QUICK)
    added = REHEARSAL if trainer == "swift" else []
    assert given(result.err)["words"] == [task, "--output_dir", "mine", *added]
    assert len(summaries(result, "needs-gpu")) == (trainer == "megatron")


def test_what_was_added_is_shown_and_recorded(rocready):
    rocready.write("job.yaml", "swift: {command: swift sft, args: {ddp_backend: mpi}}")
    assert "rocready: added --use_cpu true" in rocready("run", *QUICK).err
    record = rocready.record(rocready.newest())
    added = [finding["summary"] for finding in record["findings"] if finding["cause"] == "setting-added"]
    assert added == ["added --use_cpu true: this is a rehearsal"]


@pytest.mark.parametrize("platform", ["docker", "kubeflow", "polyaxon", "salad"])
def test_a_container_has_swifts_image_and_shows_the_command(rocready, platform):
    rocready.env["POLYAXON_HOST"] = "http://127.0.0.1:1"
    job = f"{PLAIN}salad: {{organization: acme, project: ml, gpu_class: RX 7900 XTX}}\n"
    submission = rocready.job(job, "--dry-run", "--on", platform).json["submission"]
    for text in ("amdagi/modelscope:", "sft --model m --output_dir ", "NNODES", "NPROC_PER_NODE"):
        assert text in submission
    assert "amdagi" not in rocready.job(job, "--dry-run", "--on", platform, "--image", "my/own:1").json["submission"]


def test_the_jobs_image_is_also_the_one_that_is_verified_and_built_on(rocready):
    rocready.write("job.yaml", PLAIN)
    assert "amdagi/modelscope:" in rocready("verify", "job.yaml", "--dry-run", "--on", "kubeflow").out
    assert rocready("image", "job.yaml", "--dry-run").out.startswith("FROM docker.io/amdagi/modelscope:")


def start_image(rocready, job, *words, **variables):
    """What ms-swift is given by the entry point of the job's image."""
    text = rocready("image", rocready.write("job.yaml", job), "--dry-run").out
    parts = dict(line.split(" ", 1) for line in text.splitlines() if line.startswith(("ENTRYPOINT", "CMD")))
    command = [*json.loads(parts["ENTRYPOINT"]), *(words or json.loads(parts["CMD"]))]
    return given(subprocess.check_output(command, env=rocready.env | variables, text=True))


def test_an_images_entry_point_has_the_settings_the_place_and_the_outputs(rocready):
    job = "swift: {command: megatron sft, args: {model: Qwen/Qwen3.5-35B-A3B, system: a '$b'}}\ngpu_model: MI300X\n"
    names = ["NVTE_USE_GROUPED_GEMM_TRITON", "HSA_NO_SCRATCH_RECLAIM", "USE_MCORE_GDN", *FIVE[:3]]
    own = ["--model", "Qwen/Qwen3.5-35B-A3B", "--system", "a '$b'"]
    first = ["sft", "--gradient_accumulation_fusion", "false"]

    bare = start_image(rocready, job)
    assert bare["words"] == [*first, *own]
    assert [bare["env"][name] for name in names] == ["1", "1", "1", "1", "auto", "0"]

    run = {"PET_NNODES": "2", "PET_NODE_RANK": "1", "PET_NPROC_PER_NODE": "4", "ROCREADY_OUTPUT": "/o ut"}
    seen = start_image(rocready, job + "env: {USE_MCORE_GDN: 0}", "--lr", "1", HSA_NO_SCRATCH_RECLAIM="0", **run)
    assert seen["words"] == [*first, "--output_dir", "/o ut", *own, "--lr", "1"]
    assert [seen["env"][name] for name in names] == ["1", "0", "0", "2", "4", "1"]


def test_an_image_of_a_command_keeps_its_variables_and_its_arguments_can_be_replaced(rocready):
    rocready.write("a.yaml", "model: m")
    job = "command: [env, A=b c, swift, sft]\nargs: [a.yaml, --seed, 1]"
    assert start_image(rocready, job, ROCREADY_OUTPUT="/out")["words"] == ["sft", "a.yaml", "--seed", "1"]
    seen = start_image(rocready, job, "b.yaml")
    assert (seen["words"], seen["env"]["A"], five(seen["env"])) == (["sft", "b.yaml"], "b c", [None] * 5)


def kubeflow_container(rocready, submission):
    job, parcel = yaml.safe_load_all(submission)
    trainer = job["spec"]["trainer"]
    archive = gzip.decompress(base64.b64decode(parcel["binaryData"]["parcel.tar.gz"]))
    # There is no pod's volume here for the probe's diary. The two names have the same length.
    path = rocready.write("../parcel.tar.gz", gzip.compress(archive.replace(b"/rocready/memory", b"$ROCREADY_OUTPUT")))
    return [*trainer["command"], path], {variable["name"]: variable["value"] for variable in trainer["env"]}


def polyaxon_container(_, submission):
    container = yaml.safe_load(submission)["component"]["run"]["master"]["container"]
    return container["command"], {variable["name"]: variable["value"].strip("'") for variable in container["env"]}


@pytest.mark.parametrize(("platform", "read"), [("kubeflow", kubeflow_container), ("polyaxon", polyaxon_container)])
def test_each_pod_turns_the_platforms_variables_into_swifts(rocready, tmp_path, platform, read):
    rocready.env["POLYAXON_HOST"] = "http://127.0.0.1:1"
    job = AWKWARD + "nodes: 2\ngpus: 3\nenv: {NODE_RANK: 5}\n"
    result = rocready.job(job, "--dry-run", "--on", platform, *QUICK)
    assert "NODE_RANK=5 gives way to what the platform tells each node" in summaries(result, "setting-ignored")

    command, variables = read(rocready, result.json["submission"])
    network = Network()
    variables |= {"PET_MASTER_ADDR": Network.ADDRESSES[0], "PET_MASTER_PORT": "29400", "PET_NNODES": "2"}
    variables |= rocready.env | {"ROCREADY_OUTPUT": str(tmp_path / "store")}
    options = {"stdout": subprocess.PIPE, "cwd": tmp_path, "text": True}
    pods = [
        subprocess.Popen(
            [*network.prefix(rank), sys.executable, *command[1:]],
            env=variables | {"PET_NODE_RANK": str(rank)},
            **options,
        )
        for rank in range(2)
    ]
    try:
        for rank, pod in enumerate(pods):
            seen = given(next(line for line in pod.stdout if line.startswith("given ")))
            assert seen["words"] == [*AS_TYPED, *REHEARSAL, "--output_dir", str(tmp_path / "store")]
            assert five(seen["env"]) == ["2", "3", str(rank), Network.ADDRESSES[0], "29400"]
            assert seen["files"] == ["data.jsonl"]
    finally:
        for pod in pods:
            pod.terminate()
            pod.communicate(timeout=PATIENCE)
        network.close()


def test_on_salad(rocready, cloud):
    for machine in cloud.machines:
        machine.env = {"PATH": rocready.env["PATH"]}
    rocready.job(f"{AWKWARD}image: {IMAGE}\n{section()}", *QUICK)
    seen = given(rocready("logs").out)
    assert seen["words"] == [*AS_TYPED, *REHEARSAL, "--output_dir", seen["env"]["ROCREADY_OUTPUT"]]
    assert five(seen["env"])[:4] == ["1", "1", "0", "127.0.0.1"]


@pytest.mark.parametrize("way", ["shell", "command"])
def test_the_guides_variables_join_two_nodes(tmp_path, way):
    with Nodes(tmp_path, hosts=[0, 1]) as cluster:
        processes = []
        for rank, node in enumerate(cluster.nodes):
            install_standin(node)
            variables = dict(zip(FIVE, ["2", "2", str(rank), Network.ADDRESSES[0], "29511"]))
            before = [f"{name}={value}" for name, value in variables.items()] if way == "command" else []
            words = ["run", "--json", *QUICK, "--", *before, "swift", "sft", "--model", "m"]
            processes.append(node.start(*words, env={} if before else variables))
        for rank, result in enumerate(map(finish, processes)):
            assert five(given(result.err)["env"]) == ["2", "2", str(rank), Network.ADDRESSES[0], "29511"]
            assert result.json["exit_code"] == 0
            assert not summaries(result, "nodes-differ")


def test_a_lone_node_keeps_the_users_port_but_not_a_stale_rank(rocready):
    port = free_port()
    result = rocready.job(PLAIN, *QUICK, env={"MASTER_PORT": port, "NODE_RANK": "1"})
    assert five(given(result.err)["env"]) == ["1", "1", "0", "127.0.0.1", port]
    assert summaries(result, "setting-ignored") == ["NODE_RANK=1 gives way to 0"]


@pytest.mark.parametrize(
    ("keys", "shell", "ranks", "finding"),
    [
        ("env: {NPROC_PER_NODE: 4}", {}, 4, None),
        ("gpus: 4\nenv: {NPROC_PER_NODE: 2}", {}, 2, None),
        ("gpus: 4\nenv: {NPROC_PER_NODE: auto}", {}, 4, None),
        ("gpus: 2\nenv: {NPROC_PER_NODE: 4}", {}, 2, "NPROC_PER_NODE is 4, but the job's `gpus` is 2"),
        ("nodes: 1\nenv: {NNODES: 2}", {}, 1, "NNODES is 2, but the job's `nodes` is 1"),
        ("", {"NPROC_PER_NODE": "3"}, 3, None),
        ("", {"NPROC_PER_NODE": "8.0"}, 1, "NPROC_PER_NODE=8.0 gives way to the job's `gpus`, which is 1"),
        ("gpus: 2", {"NPROC_PER_NODE": "8"}, 2, "NPROC_PER_NODE=8 gives way to the job's `gpus`, which is 2"),
    ],
)
def test_the_users_own_sizes(rocready, keys, shell, ranks, finding):
    result = rocready.job(PLAIN + keys, "--dry-run", "--cpu", env=shell)
    assert f" NPROC_PER_NODE={ranks} " in result.json["submission"]
    assert summaries(result, "invalid-recipe") + summaries(result, "setting-ignored") == [finding] * bool(finding)


@pytest.mark.parametrize("name", ["own.yaml", "own.json"])
def test_swifts_own_file(rocready, name):
    config = {"ENV": {"NPROC_PER_NODE": 2, "A": "file", "B": "file"}, "model": "m", "train_type": "lora"}
    rocready.write(name, yaml.dump(config) if name.endswith("yaml") else json.dumps(config))
    by_command = rocready.run(*QUICK, "--", "swift", "sft", name, "--seed", "1", env={"B": "shell"})
    job = f"swift: {{command: swift sft, config: {name}, args: {{seed: 1}}}}"
    for result in (by_command, rocready.job(job, *QUICK, env={"B": "shell"})):
        seen = given(result.err)
        assert seen["words"][:4] == ["sft", name, "--seed", "1"]
        assert [seen["env"][variable] for variable in ("NPROC_PER_NODE", "A", "B")] == ["2", "file", "shell"]
        assert summaries(result, "unknown-option")[0].endswith("it is ms-swift 3's name for tuner_type")


def test_swifts_own_file_is_not_a_job(rocready):
    rocready.write("own.yaml", "model: m\ndataset: d\nmicro_batch_size: 1\nrlhf_type: dpo\n")
    assert "try `rocready run -- megatron rlhf own.yaml`" in rocready.run("own.yaml").json["error"]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("swift:\n  args: {a: 1}", "job.yaml:2: swift needs a command"),
        ("swift:\n  command: megatron stf", "job.yaml:2: "),
        ("swift:\n  command: swift sft\n  arg: {}", "did you mean 'args'?"),
        ("swift:\n  command: swift sft\n  args: [--lr, 1]", "job.yaml:3: "),
        ("swift:\n  command: swift sft\n  args: {--lr 1: }", "job.yaml:3: '--lr' in swift.args is not an option's"),
        ("swift:\n  command: swift sft\n  args: {a-b: 1, a_b: 2}", "job.yaml:3: swift.args has 'a_b' twice"),
        ("swift:\n  command: swift sft\n  config: x.toml", "job.yaml:3: swift.config must end in"),
        ("swift:\n  command: swift sft\n  config: list.yaml", "list.yaml:1: ms-swift's file is a mapping"),
        ("swift:\n  command: swift sft\n  config: token.yaml\n  args: {hub_token: x}", "token.yaml:2: ms-swift would"),
        ("swift:\n  command: swift sft\n  args: {hub_token: $T}", "list MODELSCOPE_API_TOKEN under `secrets`"),
        (f"swift:\n  command: swift sft\n  args: {{swanlab_secret: {TOKEN}}}", "as `swanlab_secret: $SWANLAB_SECRET`"),
        (f"swift:\n  command: swift sft\n  args: {{swanlab_webhook_url: {TOKEN}}}", "job.yaml:3: swanlab_webhook_url"),
    ],
)
def test_bad_input(rocready, text, error):
    rocready.write("list.yaml", "[a]")
    rocready.write("token.yaml", f"model: m\nhub_token: {TOKEN}")
    result = rocready.job(text, "--dry-run", "--cpu")
    assert result.status == 2
    assert error in result.json["error"]
    assert TOKEN not in result.out + result.err


@pytest.mark.parametrize(
    ("words", "variable"),
    [
        (["--hub_token", TOKEN], "MODELSCOPE_API_TOKEN"),
        ([f"--hub-token={TOKEN}", "--use_hf"], "HF_TOKEN"),
        (["job.yaml"], "SWANLAB_API_KEY"),
    ],
)
def test_a_token_reaches_swift_only_as_a_variable(rocready, words, variable):
    rocready.write("job.yaml", f"swift: {{command: swift sft, args: {{swanlab_token: {TOKEN}}}}}")
    words = words if words == ["job.yaml"] else ["--", "swift", "sft", *words]
    dry = rocready("run", "--dry-run", *QUICK, *words)
    assert (dry.status, TOKEN in dry.out + dry.err) == (0, False)

    run = rocready.run("--detach", "-e", "LINGER=600", *QUICK, *words).json["id"]
    rocready.wait_for_output(run, '"files"')
    processes = [keeper_of(run), *descendants(keeper_of(run))]
    assert not any(TOKEN.encode() in proc_file(pid, "cmdline") for pid in processes)
    assert f"{variable}={TOKEN}\0".encode() in proc_file(processes[-1], "environ")
    rocready("stop", "--now", run)
    assert not any(path.is_file() and TOKEN.encode() in path.read_bytes() for path in rocready.home.rglob("*"))


def fingerprint(rocready, *words):
    return rocready.run("--dry-run", "--cpu", *words).json["job_fingerprint"][:16]


def test_a_commands_fingerprint_is_that_of_any_command(rocready):
    """These are what the first release gave, to which ms-swift was a program like another."""
    rocready.write("d.jsonl", "{}\n")
    rocready.write("c.yaml", "model: m\nENV: {NPROC_PER_NODE: 2, A: b}\n")
    for words, expected in {
        "-- swift sft --model m --dataset d.jsonl": "665c8a362dfa6e79",
        "-- swift sft c.yaml --hub_token abcdefghij": "adf64b16c2867179",
        "-e NNODES=1 -e MASTER_PORT=1234 -- env NPROC_PER_NODE=2 megatron sft --lr 1e-5": "c99dd03ac92bde7d",
    }.items():
        assert fingerprint(rocready, *words.split()) == expected


def test_a_sections_fingerprint_is_of_its_options_and_data(rocready):
    def of(args):
        return fingerprint(rocready, rocready.write("job.yaml", f"swift: {{command: swift sft, args: {{{args}}}}}"))

    first = of("seed: 1, dataset: data.jsonl")
    assert of("dataset: [data.jsonl], --seed: '1'") == first != of("seed: 2, dataset: data.jsonl")
    run = rocready.run("job.yaml", *QUICK).json
    assert fingerprint(rocready, "--resume", run["id"]) == run["job_fingerprint"][:16]
    rocready.write("data.jsonl", "{}\n{}\n")
    assert of("seed: 1, dataset: data.jsonl") != first


ASK_SWIFT = """
import json, sys, swift_options
from swift.utils.utils import HfArgumentParser, _patch_get_type_hints
classes = swift_options.argument_classes()
answer = {"table": swift_options.table(classes), "parsed": []}
for trainer, task, *words in json.loads(sys.argv[1]):
    with _patch_get_type_hints():
        parser = HfArgumentParser([classes[f"{trainer}-{task}"]], allow_abbrev=False)
    options, unknown = parser.parse_known_args(words)
    answer["parsed"].append({"options": vars(options), "unknown": unknown})
print(json.dumps(answer, default=str))
"""


@pytest.mark.platforms
def test_the_real_swift_has_the_tables_options_and_parses_both_templates(rocready, swift_environment):
    jobs = [PROJECT / "examples/swift-sft/job.yaml", PROJECT / "examples/swift-grpo/job.yaml"]
    jobs.append(rocready.write("job.yaml", AWKWARD.replace("swift sft", "swift rlhf")))
    scripts = [rocready("run", "--dry-run", job).out for job in jobs]
    commands = [shlex.split(script.partition("  exec ")[2]) for script in scripts]
    asking = [swift_environment / "bin/python", "-B", "-c", ASK_SWIFT, json.dumps(commands)]
    answer = json.loads(subprocess.check_output(asking, cwd=PROJECT / "scripts", timeout=PATIENCE).splitlines()[-1])

    assert answer["table"] + "\n" == (PROJECT / "data/swift-options.tsv").read_text()
    assert [parsed["unknown"] for parsed in answer["parsed"]] == [[], [], []]
    sft, grpo, awkward = (parsed["options"] for parsed in answer["parsed"])
    assert (sft["lr"], sft["recompute_modules"], sft["padding_free"]) == (1e-5, ["core_attn", "mlp", "moe"], False)
    assert grpo["system"].endswith("\\boxed{}.")
    assert grpo["reward_funcs"] == ["accuracy"]
    assert (awkward["seed"], awkward["use_hf"], awkward["epsilon"]) == (7, False, -1e-3)
    assert json.loads(awkward["model_kwargs"]) == {"a": 1e-5, "b": "1", "c": [True, None, "x y"]}
