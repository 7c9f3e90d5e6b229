"""Which checkpoint a recipe continues from, and with which options."""

import json
import shutil
from pathlib import Path

import pytest
from harness import QUICK
from machines import Nodes
from trainers import (
    ADAPTER,
    MCORE,
    MERGED,
    MODEL,
    TENSORS,
    TRAINER,
    WEIGHTS_ONLY,
    recipe,
    run_nodes,
    said,
    save,
    use_trainer,
)

V0, V1, V2 = "v0-20260101-120000", "v9-20260102-120000", "v10-20260103-120000"
LORA = {"tuner_type": "lora"}
DPO = {"rlhf_type": "dpo", "tuner_type": "full"}


@pytest.fixture(autouse=True)
def _trainer(rocready):
    use_trainer(rocready)


def begin(rocready, job):
    result = rocready.job(job, *QUICK)
    assert result.json["exit_code"] == 0, result
    return result.json["id"], Path(result.json["outputs"])


def starts(rocready):
    return [json.loads(line) for line in (rocready.folder / "arguments").read_text().splitlines()]


def added(rocready):
    """What the last start was given beyond the first's arguments."""
    first, *_, last = starts(rocready)
    assert last[: len(first)] == first
    return " ".join(last[len(first) :])


def resume(rocready, run, *words):
    return rocready.run(*QUICK, "--resume", run, *words).json


@pytest.mark.parametrize(
    ("command", "options", "files", "expected", "exact"),
    [
        ("swift sft", {}, TRAINER, "--resume_from_checkpoint @", True),
        ("swift sft", {}, WEIGHTS_ONLY | {"global_step20/x.pt": "x"}, "--resume_from_checkpoint @", True),
        ("swift sft", {}, WEIGHTS_ONLY, "--resume_from_checkpoint @ --resume_only_model true", False),
        ("swift sft", {"resume_only_model": False}, WEIGHTS_ONLY, "--resume_from_checkpoint @", False),
        (
            "swift rlhf",
            DPO,
            WEIGHTS_ONLY,
            "--resume_from_checkpoint @ --resume_only_model true --ref_model acme/base",
            False,
        ),
        ("megatron sft", {"finetune": True}, MCORE | MODEL, "--mcore_model @ --finetune false", True),
        ("megatron sft", LORA, MCORE | ADAPTER, "--mcore_adapter @ --finetune false", True),
        (
            "megatron sft",
            LORA | {"mcore_model": "base", "finetune": False},
            MCORE,
            "--mcore_adapter @ --finetune false",
            True,
        ),
        (
            "megatron sft",
            {},
            MCORE | {"args.json": '{"no_save_optim": true, "no_save_rng": true}'},
            "--mcore_model @ --finetune false --no_load_optim true --no_load_rng true",
            False,
        ),
        ("megatron sft", {"no_save_optim": True}, MODEL, "--model @ --finetune false", False),
        ("megatron rlhf", DPO, MODEL, "--model @ --finetune false --ref_model acme/base", False),
        ("megatron sft", LORA, ADAPTER | MERGED, "--adapters @ --finetune false", False),
        ("megatron sft", LORA, MERGED, "--model @-merged --finetune false", False),
    ],
)
def test_each_kind_of_checkpoint_gets_its_options(rocready, command, options, files, expected, exact):
    run, outputs = begin(rocready, recipe(command, options))
    for older in (f"{V1}/checkpoint-900", f"{V2}/checkpoint-3"):
        save(outputs / older, files)
    newest = save(outputs / V2 / "checkpoint-20", files)
    record = resume(rocready, run)
    assert added(rocready) == expected.replace("@", newest) == " ".join(record["checkpoint"]["options"])
    assert (record["checkpoint"]["step"], record["checkpoint"]["optimizer"]) == (20, exact)
    assert [severity for severity, _ in said(record, "optimizer-not-saved")] == ([] if exact else ["warning"])
    assert record["job_fingerprint"] == rocready.record(run)["job_fingerprint"]
    assert not said(record, "checkpoint-passed-over")


@pytest.mark.parametrize(
    ("command", "files", "damage"),
    [
        ("swift sft", TRAINER, {"trainer_state.json": None}),
        ("swift sft", TRAINER, {"trainer_state.json": '{"global_st'}),
        ("megatron sft", MCORE, {"latest_checkpointed_iteration.txt": ""}),
        ("megatron sft", MCORE | MODEL, {"iter_PADDED/.metadata": None}),
        ("megatron sft", MODEL, {"2.safetensors": None}),
        ("megatron sft", MODEL, {"2.safetensors": TENSORS[:-1]}),
        ("megatron sft", ADAPTER, {"adapter_model.safetensors": b"\xff" * 9}),
    ],
)
def test_a_checkpoint_that_was_cut_short_is_passed_over(rocready, command, files, damage):
    run, _ = begin(rocready, recipe(command, {"output_dir": "my [out]", "add_version": False}))
    whole = save(rocready.folder / "my [out]/checkpoint-10", files)
    save(rocready.folder / "my [out]/checkpoint-20", files | damage)
    record = resume(rocready, run)
    assert record["checkpoint"]["path"] == whole
    assert said(record, "checkpoint-passed-over") == [("warning", "checkpoint-20 was not written to its end")]
    assert not said(record, "nothing-to-resume")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("swift sft", "--resume_from_checkpoint mine/checkpoint-5"),
        ("megatron sft", "--mcore_model mine/checkpoint-5 --finetune false"),
        ("megatron sft", "--model mine/checkpoint-5 --finetune false"),
    ],
)
def test_the_users_own_checkpoint_wins(rocready, command, words):
    run, outputs = begin(rocready, recipe(command))
    save(outputs / V0 / "checkpoint-20", TRAINER | MODEL)
    save(rocready.folder / "mine/checkpoint-5", TRAINER | MODEL)
    record = resume(rocready, run, "--", *words.split())
    assert words in " ".join(starts(rocready)[-1])
    assert "checkpoint-20" not in str(starts(rocready))
    assert "names its own checkpoint" in said(record, "checkpoint-resumed")[0][1]


def test_first_weights_are_not_loaded_over_a_checkpoint(rocready):
    run, outputs = begin(rocready, recipe(options={"mcore_model": "base"}))
    newest = save(outputs / V0 / "checkpoint-20", MODEL)
    assert resume(rocready, run)["checkpoint"]["path"] == newest
    assert not {"--mcore_model", "base"} & set(starts(rocready)[-1])

    rocready.write("sft.yaml", "{model: acme/base, mcore_model: base, dataset: acme/data}")
    record = resume(rocready, run, "--", "megatron", "sft", "sft.yaml")
    assert record["checkpoint"] is None
    assert "Take mcore_model out of sft.yaml" in str(record["findings"])


def test_with_no_checkpoint_it_starts_again_and_says_so(rocready):
    run, outputs = begin(rocready, recipe(options={"no_save_optim": True}))
    assert said(resume(rocready, run, "--dry-run"), "optimizer-not-saved")
    assert said(resume(rocready, run), "nothing-to-resume") == [
        ("warning", f"the training starts from the beginning: {outputs} has no checkpoint to continue from")
    ]
    assert added(rocready) == ""


def test_runs_that_share_a_folder_keep_to_their_own_checkpoints(rocready):
    def job(then, **keys):
        return recipe("swift sft", outputs="out", env={"TRAINER_THEN": then}, **keys)

    out = rocready.folder / "out"
    save(rocready.folder / "spare/checkpoint-7", TRAINER)
    first, _ = begin(rocready, job(f"cp -r spare out/{V0}"))

    # It fails before it has a checkpoint, and again after.
    second = rocready.job(
        job(f"[ $ROCREADY_ATTEMPT = 2 ] && cp -r spare out/{V1}; [ $ROCREADY_ATTEMPT = 3 ]", retries=2), *QUICK
    ).json
    assert [start[-1] for start in starts(rocready)[2:]] == [starts(rocready)[0][-1], f"{out}/{V1}/checkpoint-7"]
    assert second["exit_code"] == 0

    rocready.write("job.yaml", job("true"))
    third = rocready.run("job.yaml", *QUICK, "--resume", first).json
    assert third["checkpoint"]["path"] == f"{out}/{V0}/checkpoint-7"
    assert resume(rocready, third["id"])["checkpoint"]["path"] == f"{out}/{V0}/checkpoint-7"

    barren, _ = begin(rocready, job("true"))
    record = resume(rocready, barren)
    assert record["checkpoint"]["path"] == f"{out}/{V1}/checkpoint-7"
    assert "another run's" in said(record, "checkpoint-passed-over")[0][1]


def test_nodes_continue_from_the_newest_that_all_have(tmp_path):
    with Nodes(tmp_path, hosts=[0, 1]) as cluster:
        for node in cluster.nodes:
            use_trainer(node)
        begun = [result.json for result in run_nodes(cluster, recipe(), *QUICK)]
        again = {rank: ("--resume", record["id"]) for rank, record in enumerate(begun)}
        save(Path(begun[0]["outputs"]) / V0 / "checkpoint-20", MCORE)
        older = [save(Path(record["outputs"]) / V0 / "checkpoint-10", MCORE) for record in begun]

        for result, node, path in zip(run_nodes(cluster, recipe(), *QUICK, each=again), cluster.nodes, older):
            assert added(node) == f"--mcore_model {path} --finetune false"
            assert "node 1" in said(result.json, "checkpoint-passed-over")[0][1]

        shutil.rmtree(older[1])
        for result, node in zip(run_nodes(cluster, recipe(), *QUICK, each=again), cluster.nodes):
            assert added(node) == ""
            assert "no checkpoint that every node can read" in said(result.json, "nothing-to-resume")[0][1]
