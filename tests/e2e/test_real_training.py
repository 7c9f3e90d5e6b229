"""PyPI's ms-swift, training on CPUs."""

import json
import subprocess
from pathlib import Path

import pytest
from machines import Nodes
from trainers import recipe, run_nodes, said

pytestmark = pytest.mark.platforms

FACTS = [("red", "Mars"), ("ringed", "Saturn"), ("largest", "Jupiter"), ("nearest", "Mercury")]
ROWS = [
    {
        "messages": [
            {"role": "user", "content": f"Which is the {kind}?"},
            {"role": "assistant", "content": f"{name}, arr."},
        ]
    }
    for kind, name in FACTS
]
OPTIONS = {
    "model_type": "llama",
    "template": "chatml",
    "use_hf": True,
    "check_model": False,
    "dataset": "rows.jsonl",
    "torch_dtype": "float32",
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 1,
    "logging_steps": 1,
    "report_to": "none",
    "dataloader_num_workers": 0,
    "gradient_checkpointing": False,
}
MAKE_TINY = """
import json, shutil, sys, torch
from safetensors.torch import save_file

source, target = sys.argv[1:]
shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.safetensors", ".*"))
config = json.load(open(f"{source}/config.json"))
config.update(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=2)
json.dump(config, open(f"{target}/config.json", "w"))
torch.manual_seed(0)
shapes = {f"self_attn.{name}_proj": (16, 16) for name in "qkvo"}
shapes.update({"mlp.gate_proj": (32, 16), "mlp.up_proj": (32, 16), "mlp.down_proj": (16, 32)})
weights = {f"layers.0.{name}": torch.randn(shape) / 50 for name, shape in shapes.items()}
weights["embed_tokens"] = torch.randn(config["vocab_size"], 16) / 50
for name in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
    weights[name] = torch.ones(16)
save_file({f"model.{name}.weight": value for name, value in weights.items()}, f"{target}/model.safetensors")
"""


@pytest.fixture(scope="module")
def tiny(swift_environment, tmp_path_factory):
    """Options that train a Llama of one narrow layer, with SmolLM2's tokenizer."""
    model = tmp_path_factory.mktemp("tiny") / "model"
    subprocess.run([swift_environment / "bin/python", "-c", MAKE_TINY, swift_environment / "model", model], check=True)
    return OPTIONS | {"model": str(model), "tuner_type": "full", "learning_rate": 0.05, "max_steps": 8}


def prepare(rocready, swift_environment):
    home = rocready.folder.parent
    rocready.env.update(ROCREADY_PYTHON=str(swift_environment), HOME=str(home), HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
    rocready.env.update(HF_ENDPOINT="http://127.0.0.1:1", MODELSCOPE_DOMAIN="127.0.0.1:1")
    rocready.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in ROWS))


def losses(record):
    loss = record["workload"]["metrics"]["loss"]
    return dict(zip(loss["steps"], loss["values"]))


def assert_it_learnt(result, steps):
    assert result.outcome == (0, "rehearsed", []), result
    loss = losses(result.json)
    assert list(loss) == list(range(1, steps + 1))
    assert loss[steps - 1] + loss[steps] < 0.9 * (loss[1] + loss[2])  # two steps see every row
    assert result.json["progress"].items() >= {"step": steps, "steps": steps, "loss": loss[steps]}.items()


def test_smollm2_is_fine_tuned(rocready, swift_environment):
    prepare(rocready, swift_environment)
    options = OPTIONS | {"model": str(swift_environment / "model"), "learning_rate": 0.002, "max_steps": 6}
    result = rocready.job(recipe("swift sft", options), "--cpu")
    assert_it_learnt(result, 6)

    [logged] = Path(result.json["outputs"]).glob("v0-*/logging.jsonl")
    own_account = [row["loss"] for row in map(json.loads, logged.read_text().splitlines()) if "loss" in row]
    assert list(losses(result.json).values()) == pytest.approx(own_account, rel=1e-3)


def test_two_nodes_train_a_tiny_model(tmp_path, swift_environment, tiny):
    with Nodes(tmp_path, hosts=[0, 1]) as cluster:
        for node in cluster.nodes:
            prepare(node, swift_environment)
        for result in run_nodes(cluster, recipe("swift sft", tiny | {"per_device_train_batch_size": 1}), "--cpu"):
            assert_it_learnt(result, 8)
            assert result.json["progress"]["world_size"] == 2


def test_a_resumed_training_goes_on_as_the_whole_one_did(rocready, swift_environment, tiny):
    prepare(rocready, swift_environment)
    whole = rocready.job(recipe("swift sft", tiny | {"save_steps": 4}), "--cpu", "--no-verify").json
    [last] = Path(whole["outputs"]).glob("v0-*/checkpoint-8")
    (last / "trainer_state.json").unlink()  # as if it had been killed while saving

    resumed = rocready.run("--cpu", "--no-verify", "--resume", whole["id"]).json
    assert resumed["checkpoint"].items() >= {"path": str(last.parent / "checkpoint-4"), "optimizer": True}.items()
    assert losses(resumed) == pytest.approx({step: losses(whole)[step] for step in (5, 6, 7, 8)}, rel=1e-3)
    assert not said(resumed, "optimizer-not-saved")
