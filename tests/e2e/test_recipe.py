"""The rules, memory and advice for ms-swift recipes. test_recipe_sweep.py holds the rules against the real code."""

import json
import random
import re

import pytest
from machines import MI300X, Machine
from patients import Rocm
from recipes import Checked, changed, check, job_text, offers, recipe

QWEN35 = "Qwen/Qwen3.5-35B-A3B"
MOE = "Qwen/Qwen3-30B-A3B"
HUGE = "Qwen/Qwen3-235B-A22B"
DENSE = "Qwen/Qwen2.5-7B"
FULL_RECOMPUTE = {"recompute_granularity": "full", "recompute_method": "uniform", "recompute_num_layers": 1}
LORA = {"tuner_type": "lora"}
GRPO = recipe("megatron rlhf", model=QWEN35, rlhf_type="grpo", vllm_mode="colocate", ep=8, batch=64, **LORA)
PLAIN_GRPO = recipe("swift rlhf", model=DENSE, rlhf_type="grpo")


def follow(rocready, keys, finding):
    """Each offer must leave no error."""
    assert offers(finding), finding
    results = [check(rocready, changed(keys, **offer)) for offer in offers(finding)]
    assert [result.errors for result in results] == [[]] * len(results), (keys, finding)
    return results


def guide(rocready, template, *words, keys=""):
    if not (rocready.folder / "job.yaml").exists():
        assert rocready("init", template).status == 0
    path = rocready.write("guide.yaml", (rocready.folder / "job.yaml").read_text() + keys)
    return Checked(rocready.run(path, "--dry-run", *(words if "--root" in words else ("--on", "kubeflow", *words))))


def test_the_guides_sft_passes_on_a_node_of_mi308x(rocready, capture):
    checked = guide(rocready, "swift-sft", "--on", "docker", "--root", capture("composed-mi308x-8"))
    assert (checked.result.status, checked.errors, checked.warnings, checked.tuning) == (0, [], [], []), checked
    assert (checked.gib("floor"), checked.gib("estimate"), checked.skipped) == (87.7, 132.9, "")
    assert "MI308X has 192.0 GiB" in checked.having("recipe-memory", "note")[0]["summary"]


@pytest.mark.parametrize("keys", ["gpu_memory: 80Gi", "gpu_model: 80GB", "gpu_model: MI300X\ngpu_memory: 80Gi"])
def test_the_guides_sft_is_refused_on_80_gib(rocready, keys):
    checked = guide(rocready, "swift-sft", keys=keys)
    assert checked.result.outcome == (1, "fail", ["invalid-recipe"])
    assert re.search(r"at least 87\.7 GiB .* has 80\.0 GiB", checked.errors[0]["summary"])
    assert "floor 87.7 GiB = weights 12.9 + gradients 25.8 + optimizer 49.0" in checked.errors[0]["evidence"]


def test_the_guides_sft_on_two_nodes_is_offered_a_batch_that_works(rocready):
    (error,) = guide(rocready, "swift-sft", "--nodes", "2", keys="gpu_model: MI308X").errors
    text = (rocready.folder / "job.yaml").read_text()
    line = text[: text.index("global_batch_size: 8")].count("\n") + 1
    assert offers(error)[0] == {"global_batch_size": 16}
    assert any(cited.endswith(f"guide.yaml:{line}: global_batch_size is 8") for cited in error["evidence"])

    rocready.write("job.yaml", text.replace("global_batch_size: 8", "global_batch_size: 16"))
    assert guide(rocready, "swift-sft", "--nodes", "2", keys="gpu_model: MI308X").result.outcome == (0, "pass", [])


@pytest.mark.parametrize(("nodes", "batch"), [(1, None), (2, None), (3, 96), (4, 128)])
def test_the_guides_grpo_passes_on_one_or_two_nodes(rocready, nodes, batch):
    checked = guide(rocready, "swift-grpo", "--nodes", str(nodes), keys="gpu_model: MI308X")
    assert {offers(error)[0]["global_batch_size"] for error in checked.errors} == ({batch} if batch else set())
    assert not checked.warnings
    assert batch or checked.gib("floor") == 12.9


@pytest.mark.parametrize(
    ("machine", "words"), [("mi210-8", "MI210 has 64.0 GiB"), ("mi308x-8-cpx", "a partition of AMD Instinct MI308X")]
)
def test_memory_is_that_of_the_machines_gpu(rocready, capture, machine, words):
    checked = guide(rocready, "swift-sft", "--on", "docker", "--root", capture(machine))
    assert words in checked.errors[0]["summary"]


def test_the_smallest_gpu_counts_and_the_job_cannot_claim_more(rocready, tmp_path):
    Machine(tmp_path / "root", *[MI300X] * 7, MI300X._replace(memory=80 << 30))
    checked = guide(rocready, "swift-sft", "--root", tmp_path / "root", keys="gpu_memory: 256Gi")
    assert "MI300X has 80.0 GiB" in checked.errors[0]["summary"]


@pytest.mark.parametrize(
    ("name", "gib"),
    [
        ("MI325X", 256),
        ("AMD Instinct MI250X", 64),
        ("7900 XT", 20),
        ("MI50", 32),
        ("MI50 16GB", 16),
        ("RX 7900 GRE", 16),
        ("RX 6750 GRE 12 GiB", 12),
    ],
)
def test_memory_is_that_of_the_jobs_gpu_model(rocready, name, gib):
    checked = check(rocready, recipe(model="Qwen/Qwen3-0.6B", gpu_model=name))
    assert checked.having("recipe-memory", "note")[0]["summary"].endswith(f"{name} has {gib}.0 GiB")


def test_a_saladcloud_class_gives_the_memory_and_no_more_nodes_are_offered(rocready):
    text = (
        job_text(recipe(model=DENSE, gpus=1)) + "salad: {organization: acme, project: work, gpu_class: RX 7900 XTX}\n"
    )
    (error,) = Checked(rocready.job(text, "--dry-run", "--on", "salad")).errors
    assert error["summary"].endswith("RX 7900 XTX has 24.0 GiB")
    assert offers(error) == [LORA | FULL_RECOMPUTE]


SPLIT = {"sequence_parallel": True, "max_length": 8192, **FULL_RECOMPUTE}
SHORT_LORA = SPLIT | LORA | {"max_length": 2048}
PACKED = {"max_length": 32768, "optimizer_cpu_offload": True, "optimizer_offload_fraction": 0.64, "freeze_vit": False}


# The set-ups of ms-swift's examples, with the memory that their comments state.
@pytest.mark.parametrize(
    ("keys", "floor", "estimate", "published"),
    [
        (recipe(model="Qwen/Qwen2.5-14B", tp=4, max_length=8192), 41.3, 56.5, 65),
        (recipe(model=MOE, nodes=2, pp=2, ep=8, **SPLIT), 35.8, 44.7, 60),
        (recipe(model=MOE, tp=4, pp=2, ep=4, **SPLIT), 64.0, 66.2, 76),
        (recipe(model="Qwen/Qwen1.5-MoE-A2.7B", pp=2, ep=4, **SPLIT), 33.9, 42.2, 57),
        (recipe(model=MOE, gpus=2, ep=2, micro=8, **SHORT_LORA), 29.9, 47.7, 62),
        (recipe(model=HUGE, tp=4, ep=8, micro=8, **SHORT_LORA), 56.6, 63.5, 80),
        (recipe(model=QWEN35, gpus=4, ep=4, micro=4, **SHORT_LORA), 20.4, 33.4, 40),
        (recipe(model=QWEN35, tp=4, ep=8, **SPLIT | PACKED), 46.7, 59.8, 80),
        (recipe(model=DENSE, gpus=2, tp=2, micro=16, **SPLIT | {"max_length": 2048}), 63.8, 83.0, 70),
        (recipe(model=DENSE, gpus=2, tp=2, micro=16, **SHORT_LORA), 7.1, 26.2, 14),
        (recipe(model=QWEN35, ep=8, max_length=16384, freeze_vit=False), 87.7, 144.2, 192),
    ],
)
def test_published_runs_fit_in_the_memory_that_they_took(rocready, keys, floor, estimate, published):
    checked = check(rocready, changed(keys, gpu_memory=f"{published}Gi"))
    assert checked.errors == []
    assert (checked.gib("floor"), checked.gib("estimate")) == pytest.approx((floor, estimate), abs=0.11)
    assert bool(checked.warnings) == (1.35 * estimate > published)


PLAIN = recipe("swift sft", model=DENSE, tuner_type="full")
SHARDED = recipe(model=DENSE)


@pytest.mark.parametrize(
    ("keys", "bytes_each"),
    [
        (PLAIN, 8),
        (changed(PLAIN, tuner_type=None), 2),
        (changed(PLAIN, torch_dtype="float32"), 16),
        (changed(PLAIN, deepspeed="zero0"), 16),
        (changed(PLAIN, deepspeed="zero2"), 2 + 14 / 8),
        (changed(PLAIN, deepspeed="zero3"), 2),
        (changed(PLAIN, deepspeed="zero2_offload"), 2),
        (changed(PLAIN, deepspeed="zero3_offload"), 0),
        (changed(PLAIN, deepspeed="zero3", **LORA), 2 / 8),
        (changed(PLAIN, fsdp="fsdp2"), 1),
        (changed(PLAIN, optim="adafactor"), 2),
        (changed(PLAIN, use_galore=True), 2),
        (changed(PLAIN, freeze_parameters_ratio=0.9), 2),
        (changed(PLAIN, quant_method="bnb", quant_bits=4, **LORA), 0.5),
        (changed(PLAIN, env={"NPROC_PER_NODE": 2}), 2),
        (SHARDED, 6 + 12 / 8),
        (changed(SHARDED, cp=2), 6 + 12 / 8),
        (changed(SHARDED, use_distributed_optimizer=False), 18),
        (changed(SHARDED, use_megatron_fsdp=True), 18 / 8),
        (changed(SHARDED, optimizer_cpu_offload=True), 6),
        (changed(SHARDED, use_precision_aware_optimizer=True, main_grads_dtype="bf16", exp_avg_dtype="bf16"), 5),
        (changed(SHARDED, adapters="earlier"), 2),
    ],
)
def test_the_floor_counts_only_what_each_gpu_must_hold(rocready, keys, bytes_each):
    assert check(rocready, keys).gib("floor") == pytest.approx(bytes_each * 7.616e9 / 2**30, abs=0.1)


@pytest.mark.parametrize(
    "options",
    [{"deepspeed": "mine.json"}, {"fsdp": "mine.json"}, {"device_map": "auto"}, {"quant_method": "hqq", **LORA}],
)
def test_a_floor_that_is_not_certain_refuses_nothing(rocready, options):
    checked = check(rocready, changed(PLAIN, model=HUGE, gpu_model="MI210", **options))
    assert checked.errors == []
    assert "memory was not checked" in checked.skipped or "only a warning" in checked.warnings[0]["evidence"][-1]


@pytest.mark.parametrize(
    ("keys", "words", "nearest"),
    [
        (recipe(tp=3), "(3 x 1 x 1) does not divide the world size, 8", {"tp": 2}),
        (recipe(model=DENSE, tp=3), "(3 x 1 x 1) does not divide the world size, 8", {"tp": 4}),
        (recipe(model=MOE, pp=2, ep=8), "(1 x 8 x 2) does not divide", {"ep": 4}),
        (recipe(model=DENSE, tp=8), "28 attention heads", {"tp": 4}),
        (recipe(model="Qwen/Qwen2.5-14B", gpus=5, tp=5), "8 KV heads", {"tp": 1, "batch": 15}),
        (recipe(model=HUGE, pp=4), "94 layers", {"pp": 2}),
        (recipe(model=HUGE, pp=8, last=11), "leave 83 of the model's 94 layers", {"last": 10}),
        (recipe(model=MOE, pp=2, vpp=5), "a stage's 24 layers", {"vpp": 6}),
        (recipe(model=MOE, first=4), "above 1", {"first": None}),
        (recipe(model=MOE, pp=2, layout="Et*24|t*23L"), "layout has 47 layers", {"layout": None}),
        (recipe(model="Qwen/Qwen1.5-MoE-A2.7B", ep=8), "60 experts", {"ep": 4}),
        (recipe(model=MOE, tp=2), "needs sequence_parallel", {"sequence_parallel": True}),
        (recipe(micro=3), "16 is not a multiple of 24", {"batch": 24}),
        (changed(GRPO, num_generations=6), "does not divide the generation batch of 64", {"batch": 48}),
        (changed(GRPO, batch=32), "has 4 prompts", {"batch": 64}),
        (changed(GRPO, generation_batch_size=96), "not a multiple of a step's", {"generation_batch_size": 128}),
        (changed(GRPO, use_vllm=False), "needs use_vllm", {"use_vllm": True}),
        (changed(GRPO, gpus=4, ep=4, vllm_tp=8), "does not divide the world size, 4", {"vllm_tp": 4}),
        (changed(GRPO, model=DENSE, ep=1, vllm_tp=8), "28 attention heads", {"vllm_tp": 4}),
        (changed(PLAIN_GRPO, gpus=6, num_generations=8), "generation batch of 6", {"steps_per_generation": 4}),
        (changed(PLAIN_GRPO, use_vllm=True, vllm_mode="colocate", vllm_tp=8), "28 attention", {"vllm_tp": 4}),
        (changed(PLAIN_GRPO, use_vllm=True), "use_vllm needs a vllm_mode", {"vllm_mode": "colocate"}),
        (changed(PLAIN_GRPO, use_vllm=True, vllm_server_host="other"), "needs a vllm_mode", {"vllm_mode": "server"}),
        (changed(GRPO, model="meta-llama/Llama-3.2-3B", gpus=6, ep=1, batch=48, vllm_tp=3), "8 KV", {"vllm_tp": 2}),
        (recipe("swift sft", sequence_parallel_size=3), "the world size, 8", {"sequence_parallel_size": 2}),
        (recipe(group_by_length=True), "padding_free", {"padding_free": False}),
        (recipe(group_by_length=True, packing=True, padding_free=False), "packing", {"group_by_length": False}),
        (recipe(recompute_method="uniform"), "selective", {"recompute_method": None}),
        (recipe(save_total_limit=1), "at least 2", {"save_total_limit": 2}),
        (recipe(tp=2, tp_comm_overlap=True), "tp_comm_overlap", {"sequence_parallel": True}),
        (recipe(recompute_granularity="all"), "one of none, selective, full", {"recompute_granularity": "selective"}),
    ],
)
def test_a_broken_rule_is_offered_the_nearest_values(rocready, keys, words, nearest):
    error = check(rocready, keys).errors[0]
    assert words in error["summary"]
    assert changed(keys, **offers(error)[0]) == changed(keys, **nearest)
    assert any(re.search(r"job\.yaml:\d+: \w+ is ", line) for line in error["evidence"])
    follow(rocready, keys, error)


def test_a_command_line_is_offered_flags(rocready):
    words = ("--dry-run", "--on", "kubeflow", "--gpus", "8", "--", "megatron", "sft", "--global-batch-size=12")
    (error,) = Checked(rocready.run(*words)).errors
    assert "the command line: global_batch_size is 12" in error["evidence"]
    assert error["fix"] == "Set `--global_batch_size 16`. Or set `--global_batch_size 8`."


def test_a_flag_that_outranks_the_file_is_offered_as_a_flag(rocready):
    keys = recipe(model=MOE, batch=16)
    (error,) = check(rocready, keys, "--on", "kubeflow", "--", "--tensor_model_parallel_size", "2").errors
    assert error["fix"] == "Set `sequence_parallel: true`. Or set `--tensor_model_parallel_size 1`."


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (changed(PLAIN, env={"NPROC_PER_NODE": 3}), "the same number of GPUs for each rank"),
        (changed(PLAIN, env={"NPROC_PER_NODE": 4}, deepspeed="zero3"), "need one GPU"),
        (changed(PLAIN, env={"NPROC_PER_NODE": 4}, fsdp="fsdp2"), "need one GPU"),
        (changed(PLAIN_GRPO, env={"NPROC_PER_NODE": 4}, num_generations=4, use_vllm=True, vllm_mode="server"), "vLLM"),
    ],
)
def test_what_cannot_spread_a_rank_over_gpus_is_refused(rocready, keys, words):
    (error,) = check(rocready, keys).errors
    assert words in error["summary"]
    follow(rocready, keys, error)
    assert check(rocready, changed(keys, env=keys["env"] | {"SWIFT_SINGLE_DEVICE_MODE": 1})).errors == []


def test_a_size_that_suits_no_heads_is_said_once(rocready):
    (error,) = check(rocready, recipe(model=DENSE, gpus=6, tp=3)).errors
    assert "28 attention heads" in error["summary"]


@pytest.mark.parametrize(
    ("keys", "refused_by"),
    [
        (changed(GRPO, steps_per_generation=2, generation_batch_size=128), ["4.1.0"]),
        (changed(GRPO, rlhf_type="gkd", tp=4, sequence_parallel=True, batch=2), ["4.6.0", "4.7.0"]),
        (changed(GRPO, vllm_mode=None), ["4.1.0", "4.6.0"]),
    ],
)
def test_rules_follow_the_images_ms_swift(rocready, keys, refused_by):
    for version in ("4.1.0", "4.6.0", "4.7.0"):
        checked = check(rocready, changed(keys, image=f"example.com/swift:rocm7.2.0-swift{version}"))
        assert bool(checked.errors) == (version in refused_by), checked
        if checked.errors:
            follow(rocready, changed(keys, image=f"example.com/swift:swift{version}"), checked.errors[0])


@pytest.mark.parametrize("value", [0, -1, 2.5, "many", 2**31 - 1, 2**31, 2**63 - 1, 10**30])
def test_no_number_is_too_strange(rocready, value):
    for names in (
        ["tp", "pp", "cp", "ep", "etp"],
        ["micro", "num_generations", "steps_per_generation"],
        ["vpp", "last"],
    ):
        keys = changed(GRPO, nodes=4095, gpus=176, gpu_model="MI300X", **dict.fromkeys(names, value))
        errors = check(rocready, keys).errors
        assert errors
        follow(rocready, keys, errors[0])


def test_what_is_not_known_is_skipped_and_said(rocready):
    checked = check(rocready, recipe(model="acme/new", gpus=6, tp=3, batch=3, gpu_model="MI210"))
    assert [error["summary"].split()[0] for error in checked.errors] == ["global_batch_size"]
    assert "the shape of acme/new is not known" in checked.skipped

    checked = check(rocready, recipe(model=DENSE, gpu_model="MI999"))
    assert (checked.errors, checked.gib("floor")) == ([], 53.2)
    assert "the memory of MI999 is not known" in checked.skipped
    assert "the memory of RX 9050 is not known" in check(rocready, recipe(model=DENSE, gpu_model="RX 9050")).skipped

    command = ["megatron", "sft", "/elsewhere/recipe.yaml", "--model", DENSE, "--tensor_model_parallel_size", "8"]
    checked = Checked(rocready.run("--dry-run", "--on", "kubeflow", "--gpus", "6", "--", *command))
    assert ["28 attention heads" in error["summary"] for error in checked.errors] == [True]
    assert "/elsewhere/recipe.yaml was not read" in checked.skipped


@pytest.mark.parametrize(
    "keys",
    [
        recipe(model="/somewhere/Qwen2.5-7B", tp=8),
        recipe(model=DENSE, tp=8, megatron_extra_kwargs={"num_attention_heads": 32}),
        recipe(model=DENSE, ep=2),
        recipe(model=QWEN35, cp=2),
        changed(GRPO, vllm_mode=None, image="example.com/swift:1"),
    ],
)
def test_what_may_work_is_only_a_warning(rocready, keys):
    checked = check(rocready, keys)
    assert checked.errors == []
    assert "only a warning" in checked.warnings[0]["evidence"][-1]


@pytest.mark.parametrize(
    ("version", "refused"), [("0.15.3", ["KV heads", "must be 1"]), ("0.16.1", ["must be 1"]), ("0.20.0", [])]
)
def test_rules_follow_the_installed_megatron_core(rocready, version, refused):
    Rocm(rocready.folder / "env").package("megatron_core", version)
    keys = recipe(model=QWEN35, tp=4, cp=2, sequence_parallel=True)
    checked = check(rocready, keys, "--cpu", "--python", rocready.folder / "env")
    assert (len(checked.errors), checked.warnings) == (len(refused), [])
    assert all(words in error["summary"] for words, error in zip(refused, checked.errors))


def test_a_config_outranks_the_catalogue(rocready):
    config = {"model_type": "new", "num_hidden_layers": 30, "hidden_size": 8192, "num_attention_heads": 8}
    rocready.write(f"{DENSE}/config.json", json.dumps(config))
    checked = check(rocready, recipe(model=DENSE, tp=8, gpu_memory="1Gi"))
    assert checked.errors == []
    assert "its parameters are a guess" in checked.warnings[0]["evidence"][-1]


def test_vllm_must_have_room_for_its_weights(rocready):
    keys = changed(GRPO, gpu_model="MI210", vllm_gpu_memory_utilization=0.5, sleep_level=1, max_length=1024)
    (error,) = check(rocready, keys).errors
    assert "vLLM's weights need 64.6 GiB" in error["summary"]
    assert not follow(rocready, keys, error)[0].warnings


def test_a_note_on_vllm_shows_what_it_saves(rocready):
    note = check(rocready, changed(GRPO, model=DENSE, ep=1, gpu_model="MI300X")).tuning[-1]
    assert offers(note) == [{"vllm_gpu_memory_utilization": 0.8}]
    before, after = map(float, re.findall(r"\d+\.\d", note["evidence"][0]))
    assert before - after == pytest.approx(0.1 * 192, abs=0.11)


def test_short_memory_gets_the_knobs_in_the_guides_order(rocready):
    keys = recipe(model=MOE, ep=4, micro=2, max_length=8192, gpu_model="MI300X")
    checked = check(rocready, keys)
    assert (checked.result.status, len(checked.warnings)) == (0, 1)
    assert [next(iter(offers(note)[0])) for note in checked.tuning] == [
        "expert_model_parallel_size",
        "optimizer_cpu_offload",
        "recompute_modules",
        "micro_batch_size",
    ]
    assert re.search(r"--expert_model_parallel_size\W+4\b", checked.result.json["submission"])
    for note in checked.tuning:
        (after,) = follow(rocready, keys, note)
        assert after.gib("estimate") < checked.gib("estimate")
        assert bool(after.warnings) == note["evidence"][0].endswith("is still more than it has")
    assert not any(after.warnings for after in follow(rocready, keys, checked.warnings[0]))


def test_spare_memory_gets_notes_that_fit_together(rocready):
    keys = recipe(
        model=DENSE, tp=4, pp=2, max_length=4096, optimizer_cpu_offload=True, gpu_model="MI300X", **FULL_RECOMPUTE
    )
    notes = [offers(note)[0] for note in check(rocready, keys).tuning]
    assert notes == [
        {"pipeline_model_parallel_size": 1, "tensor_model_parallel_size": 1},
        {"optimizer_cpu_offload": False},
        {"recompute_granularity": "none", "recompute_method": None, "recompute_num_layers": None},
    ]
    after = check(rocready, changed(keys, **notes[0], **notes[1], **notes[2]))
    assert (after.errors, after.warnings, after.tuning) == ([], [], [])


def test_what_no_layout_fits_is_offered_more_nodes(rocready):
    keys = recipe(model="deepseek-ai/DeepSeek-V3", ep=8, gpu_model="MI300X")
    (error,) = check(rocready, keys).errors
    assert offers(error)[0]["nodes"] > 1
    assert error["fix"].startswith("Give the job `nodes: ")
    follow(rocready, keys, error)


def test_what_nothing_fits_is_still_told_its_values(rocready):
    error = check(rocready, recipe(model=DENSE, tp=3, gpu_memory="1Mi")).errors[0]
    assert error["fix"].endswith("with more memory, and there set `tensor_model_parallel_size: 4`.")


def a_careless_recipe(dice):
    some = {
        "tp": [1, 2, 3, 4, 8], "pp": [1, 2, 3, 4, 8], "cp": [2], "ep": [2, 4, 6, 8, 16], "vpp": [2, 3], "last": [2, 5],
        "micro": [1, 2, 4], "batch": [8, 20, 64, 512], "optimizer_cpu_offload": [True], "tp_comm_overlap": [True],
        "recompute_granularity": ["none", "full"], "use_precision_aware_optimizer": [True],
    }  # fmt: skip
    command = dice.choice(["megatron sft", "megatron sft", "megatron rlhf", "swift sft", "swift rlhf"])
    if command.startswith("swift"):
        some = {
            "per_device_train_batch_size": [1, 3, 8],
            "deepspeed": ["zero2", "zero3"],
            "gradient_checkpointing": [False],
        }
    keys = recipe(command, model=dice.choice([QWEN35, MOE, HUGE, DENSE]), tuner_type=dice.choice(["full", "lora"]))
    keys.update(nodes=dice.choice([1, 1, 2, 3, 16, 128]), max_length=dice.choice([1024, 8192, 32768]))
    keys.update(gpu_model=dice.choice(["MI210", "MI300X", "MI355X"]))
    if command.endswith("rlhf"):
        keys.update(rlhf_type="grpo", use_vllm=True, vllm_mode="colocate")
        some.update(vllm_tp=[2, 3, 8], steps_per_generation=[2, 3], generation_batch_size=[100], sleep_level=[1])
    return changed(keys, **{name: dice.choice(values) for name, values in some.items() if dice.random() < 0.35})


def test_every_offer_passes_the_whole_check(rocready):
    dice = random.Random(9)
    for _ in range(80):
        keys = a_careless_recipe(dice)
        checked = check(rocready, keys)
        hopeless = keys["command"].startswith("swift") and keys["model"] != DENSE
        for finding in checked.errors[:1] + checked.tuning[:1] + checked.warnings[:1]:
            if offers(finding) or (finding["severity"] == "error" and not hopeless):
                follow(rocready, keys, finding)
