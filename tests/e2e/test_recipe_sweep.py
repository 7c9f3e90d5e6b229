"""The recipe check against the real megatron-core and ms-swift, on seeded layouts."""

import json
import math
import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import PATIENCE
from recipes import SHORT, changed, check, offers, options_of, recipe

pytestmark = pytest.mark.platforms

LAYOUTS = 800
# Words from each of our summaries, and from the error that the real code gives for that rule.
RULES = {
    "tensor x pipeline x context": r"world_size \(\d+\) is not divisible by \d",
    "expert tensor x expert": "expert_tensor_model_pipeline_parallel",
    "attention heads": "num_attention_heads",
    "KV heads": "num_query_groups",
    "GatedDeltaNet's": "linear_num_key_heads",
    "must be 1 for GatedDeltaNet": "does not support context parallel",
    r"model's \d+ experts": "^moe_layer.py: $",
    "needs sequence_parallel$": "without also enabling sequence parallelism",
    "need a pipeline_model_parallel_size above 1": "greater than 1",
    "takes only one of": "cannot be ?set",
    "the layout's": "length of pipeline_model_parallel_layout",
    "layout has": "must match num_layers",
    r"^pipeline_model_parallel_size \d+ does not divide the model's": "by (middle )?pipeline_model_par",
    "stages leave": "middle",
    "^virtual_pipeline": "divisible by ?(vp_size|virtual)",
    "^global_batch_size": "global batch size .* is not divisible",
    "in groups of": "^schedules.py",
    "^generation_batch_size": "must equal|must be divisible by (the )?global",
    "does not divide the generation batch": r"divisible by num_generations \(",
    "prompts": "rollout.prompt",
    "smaller than the world size": "per_device_generation_batch_size",
    "evaluation's batch": "global eval batch size",
    "REAL loss": "REAL loss",
    "freeze_parameters_ratio": "freeze_parameters_ratio",
    "needs use_vllm": "use_vllm must be True",
    "tp_comm_overlap": "GEMM overlap",
    "recomputation": "recompute.method|recompute_num_layers",
    "shared_experts": "shared_experts recompute",
    "group_by_length": "group_by_length",
    "save_total_limit": "save_total_limit",
}


class Dice(random.Random):
    def mostly(self, good, bad):
        return self.choice(good if good and self.random() < 0.93 else bad)

    def divisor(self, number, most=8):
        return self.mostly([n for n in range(1, most + 1) if number % n == 0], range(1, most + 1))

    def chance(self, share):
        return self.random() < share


def a_model(dice):
    heads, kv_heads = dice.choice([(16, 2), (32, 4), (28, 4), (40, 8), (24, 8), (12, 3), (48, 6), (24, 24)])
    model = {
        "model_type": "qwen3",
        "num_hidden_layers": dice.choice([24, 28, 30, 36, 46, 48, 61, 94]),
        "hidden_size": 128 * heads,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
    }
    if dice.chance(0.6):
        model.update(num_experts=dice.choice([8, 60, 64, 128, 160]), moe_intermediate_size=1680)
    if "num_experts" in model and dice.chance(0.6):
        model["shared_expert_intermediate_size"] = 512
    if dice.chance(0.25):
        keys = dice.choice([2, 6, 16])
        model.update(linear_num_key_heads=keys, linear_num_value_heads=2 * keys)
    return model


def some_stages(dice, layers, pp):
    each, kind = layers // pp, dice.random()
    rest = layers - each * (pp - 1) + dice.choice([0, 0, 0, -1, 1])
    if pp == 1 and dice.chance(0.9):
        return {}
    if kind < 0.25:
        stages = {dice.choice(["first", "last"]): rest}
    elif kind < 0.35:
        stages = {"first": each, "last": rest}
    elif kind < 0.5:
        layout = f"E(t*{each}|)*{max(pp - dice.choice([1, 1, 1, 0]), 1)},t*{rest + dice.choice([0, 0, 0, 1])}L"
        stages = {"layout": layout}
    else:
        stages = {}
    for end in ("embedding", "loss"):
        if dice.chance(0.08):
            stages[f"account_for_{end}_in_pipeline_split"] = True
    return stages | ({"vpp": dice.choice([2, dice.divisor(each, 4)])} if dice.chance(0.45) else {})


def some_flags(dice):
    flags = [
        {"tp_comm_overlap": True},
        {"freeze_parameters_ratio": 0.5},
        {"recompute_granularity": dice.choice(["full", "none", "selective"]), "recompute_method": "uniform"},
        {
            "recompute_granularity": dice.choice(["full", "selective"]),
            "recompute_method": "block",
            "recompute_num_layers": 1,
        },
        {"recompute_modules": ["moe", "shared_experts"], "moe_shared_expert_overlap": dice.chance(0.8)},
        {"recompute_modules": ["shared_experts"], "moe_shared_expert_overlap": True},
        {"group_by_length": True, "padding_free": dice.choice([None, False, True])},
        {"save_total_limit": dice.choice([1, 2, 5]), "async_save": dice.chance(0.2)},
    ]
    return dice.choice(flags) if dice.chance(0.35) else {}


def some_generations(dice, step):
    steps = dice.choice([None, 1, 2, 3, 4])
    size = step * (steps or 2) + dice.choice([0, 0, 0, step, 1]) if dice.chance(0.25) else None
    return {
        "rlhf_type": "grpo",
        "num_generations": dice.choice([None, 2, 2, 4, 6]),
        "steps_per_generation": steps,
        "generation_batch_size": size,
    }


def a_recipe(dice, model):
    nodes, gpus = dice.choice([(1, 2), (1, 4), (1, 6), (1, 8), (1, 8), (2, 8), (2, 8), (3, 8), (4, 8), (6, 8)])
    if dice.chance(0.01):
        nodes = 128
    world, micro = nodes * gpus, dice.choice([1, 1, 2, 3])
    if dice.chance(0.1):
        keys = recipe("swift rlhf", nodes=nodes, gpus=gpus, per_device_train_batch_size=micro)
        keys = changed(keys, gradient_accumulation_steps=dice.choice([None, 2, 8]))
        return changed(keys, split_dataset_ratio=dice.choice([0, 0.1, 0.1]), **some_generations(dice, world * micro))

    tp = dice.divisor(math.gcd(world, model["num_attention_heads"], dice.choice([2, 2, world])))
    tp = dice.divisor(world, 16) if dice.chance(0.15) else tp
    pp = dice.divisor(max(world // tp, 1), 6)
    cp = dice.divisor(max(world // tp // pp, 1), 4) if dice.chance(0.4) else 1
    ep = dice.divisor(max(world // pp, 1)) if "num_experts" in model or dice.chance(0.1) else 1
    etp = dice.divisor(max(world // pp // ep, 1), 4) if "num_experts" in model and dice.chance(0.2) else 1
    batch = dice.mostly([max(world // tp // pp // cp, 1) * micro * n for n in (1, 2, 4, 8, 12, 24)], [5, 7, 20])
    keys = recipe(nodes=nodes, gpus=gpus, tp=tp, pp=pp, cp=cp, ep=ep, etp=etp, micro=micro, batch=batch)
    keys = changed(keys, sequence_parallel=dice.chance(0.85), **some_stages(dice, model["num_hidden_layers"], pp))
    if dice.chance(0.3):
        keys = changed(keys, command="megatron rlhf", vllm_mode="server", use_vllm=dice.chance(0.95))
        keys = changed(keys, loss_type="real" if dice.chance(0.06) else None, **some_generations(dice, batch))
        if dice.chance(0.15):
            keys = changed(keys, rlhf_type="gkd", loss_type=None)
    return changed(keys, **some_flags(dice))


def ask_the_real_code(environment, cases):
    questions = (
        {"command": keys["command"], "world": keys["nodes"] * keys["gpus"], "model": model, "options": options_of(keys)}
        for model, keys in cases
    )
    oracle = subprocess.run(
        [environment / "bin/python", "-B", Path(__file__).with_name("megatron_oracle.py")],
        input="".join(json.dumps(question) + "\n" for question in questions),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert oracle.returncode == 0, oracle.stderr[-4000:]
    return [json.loads(answer) for answer in re.findall("^answer (.*)", oracle.stdout, re.MULTILINE)]


def test_the_check_and_its_offers_agree_with_the_real_code(rocready, swift_environment):
    dice = Dice(9)
    here = ("--cpu", "--python", swift_environment)
    cases, summaries, mended = [], [], []
    for _ in range(LAYOUTS):
        model = a_model(dice)
        keys = a_recipe(dice, model)
        rocready.write("model/config.json", json.dumps(model))
        joined = ("--node-rank", "0", "--master", "127.0.0.1") if keys["nodes"] > 1 else ()
        errors = check(rocready, changed(keys, model="model"), *here, *joined).errors
        cases.append((model, keys))
        summaries.append([error["summary"] for error in errors])
        if errors:
            assert offers(errors[0]), (model, keys, errors)
            mended += [(model, changed(keys, **offer)) for offer in offers(errors[0])]

    verdicts = ask_the_real_code(swift_environment, cases + mended)
    assert len(verdicts) == len(cases + mended)
    refusals = Counter()
    for case, ours, theirs in zip(cases, summaries, verdicts):
        assert bool(ours) == bool(theirs), (case, ours, theirs)
        same = [
            rule
            for rule, error in RULES.items()
            if re.search(error, theirs or "") and any(re.search(rule, s) for s in ours)
        ]
        # ms-swift counts prompts before it finds that the ranks do not divide.
        assert same or not theirs or ("rlhf" in case[1]["command"] and "x context" in ours[0]), (case, ours, theirs)
        refusals.update(same)
    assert [(case, error) for case, error in zip(mended, verdicts[LAYOUTS:]) if error] == []

    passed = summaries.count([])
    print(f"{passed} passed, {LAYOUTS - passed} were refused, {len(mended)} offers passed", refusals)
    assert LAYOUTS / 4 < passed < LAYOUTS * 3 / 4
    assert {rule for rule in RULES if refusals[rule] < 3} == set()
    in_use = Counter(
        name for (_, keys), ours in zip(cases, summaries) if not ours for name, value in keys.items() if value != 1
    )
    assert {name for short, name in SHORT.items() if in_use[name] < 3 and short != "vllm_tp"} == set()
