"""The limits on an ms-swift recipe: its files, its metrics and its checkpoints."""

import json
import struct

import pytest
from harness import QUICK
from limits import in_probe, sparse, tries
from recipes import changed, check, offers, recipe
from trainers import MODEL, TRAINER, save

pytestmark = pytest.mark.usefixtures("capped")


@tries("recipe_files.h:RECIPE_FILES_MAX_MIB")
def test_a_recipes_files(rocready, most):
    def left_behind(size):
        sparse(rocready.folder / "data.jsonl", size)
        result = check(rocready, recipe("swift sft", model="acme/base", dataset="data.jsonl")).result
        return "file-left-behind" in result.out, "data.jsonl does not travel" in result.out

    assert (left_behind(most), left_behind(most + 1)) == ((False, False), (True, True))


@tries("file.c:LARGEST_TEXT")
def test_a_models_configuration(rocready, most):
    def checked(size):
        shape = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 96, "num_attention_heads": 3}
        rocready.write("base/config.json", json.dumps(shape | {"intermediate_size": 8, "vocab_size": 8}).ljust(size))
        return check(rocready, recipe(model="base", tp=2))

    assert "attention heads" in checked(most).errors[0]["summary"]
    past = checked(most + 1)
    assert (past.errors, "were not checked, since the shape of base is not known" in past.skipped) == ([], True)


HUGE = {"model": "Qwen/Qwen3-235B-A22B", "tuner_type": "full"}


@tries("recipe/search.c:MOST_TRIES", "advice.c:MOST_SEARCHES")
def test_the_search_for_a_fix(rocready, most):
    def nodes_offered(nodes):
        keys = recipe("swift sft", **HUGE, nodes=nodes, gpu_memory="24Gi", deepspeed="zero3", max_length=512)
        return [offer["nodes"] for offer in offers(check(rocready, keys).errors[0]) if "nodes" in offer]

    # Each larger job has twice the nodes of the last, and this recipe needs 32.
    assert (nodes_offered(32 >> most[1]), nodes_offered(16 >> most[1])) == ([32], [])
    # So much is wrong with this one that the search uses all its tries. What it has found by then is sound.
    keys = recipe("megatron rlhf", **HUGE, rlhf_type="grpo", vllm_mode="colocate", nodes=6, gpu_model="MI210")
    keys = changed(keys, batch=7, tp=3)
    assert check(rocready, changed(keys, **offers(check(rocready, keys).errors[0])[0])).errors == []


@tries("training.py:MOST_OTHER_METRICS", "metrics.py:MOST_STEPPED_POINTS")
def test_a_trainings_metrics(rocready, most):
    others = {f"m{number}": 1 for number in range(most[0] + 1)}
    rows = (others | {"loss": 1 / step, "iteration": f"{step}/500"} for step in range(1, most[1] + 2))
    log = rocready.write("rows", "".join(f"{row}\n" for row in rows))
    metrics = rocready.run(*QUICK, "--", "cat", log).json["workload"]["metrics"]
    assert set(metrics) == {"loss", *list(others)[:-1]}
    assert (metrics["loss"]["count"], metrics["loss"]["steps"]) == (most[1] + 1, list(range(1, most[1] + 2, 2)))


@tries("checkpoints.py:LARGEST_JSON")
def test_a_checkpoints_files(rocready, most):
    def whole(step, files, large=None, megatron=False):
        save(rocready.folder / f"checkpoint-{step}", files)
        if large:
            sparse(rocready.folder / f"checkpoint-{step}/{large}", most + 1 + 8 * megatron)
        examined = f"examine('.', 'checkpoint-{step}', megatron={megatron}, no_optimizer=False)"
        return in_probe(rocready, "checkpoints", f"answer = bool({examined})")

    assert (whole(1, TRAINER), whole(2, MODEL, megatron=True)) == (True, True)
    assert not whole(3, TRAINER, "trainer_state.json")
    assert not whole(4, MODEL | {"1.safetensors": struct.pack("<Q", most + 1) + b"{}"}, "1.safetensors", megatron=True)
    assert not whole(5, TRAINER | {"trainer_state.json": "[" * 1_000_000})


RESUME = """
    resume = dict.fromkeys(["own", "unseen", "continues", "megatron", "no_optimizer"]) | {"run": "b", "resumes": "a"}
    plans = ({"resume": resume | {"folder": str(node)}, "attempt": 2, "node": node} for node in (0, 1))
    answer = Resumption.decide({plan["node"]: Resumption(plan).offer() for plan in plans})
"""


@tries("resuming.py:MOST_OFFERED")
def test_a_node_that_has_only_an_old_checkpoint(rocready, most):
    def chosen(newest):
        for step in range(1, newest + 1):
            save(rocready.folder / f"0/checkpoint-{step}", TRAINER)
        return in_probe(rocready, "resuming", RESUME)

    save(rocready.folder / "1/checkpoint-1", TRAINER)
    assert chosen(most) == {"checkpoint": "checkpoint-1", "lacking": 1}
    assert chosen(most + 1) == {"checkpoint": None, "lacking": 1}
