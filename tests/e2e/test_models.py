"""Finding a model's shape, and counting its parameters."""

import json
import re
import subprocess

import pytest
from harness import PATIENCE, PROJECT
from recipes import check, job_text, recipe

SHAPE = json.dumps({"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 96, "num_attention_heads": 3})
COUNT = """
import json, sys, torch, transformers

for family in sys.argv[1:]:
    config = transformers.AutoConfig.for_model(family)
    text = config.get_text_config()
    if family == "deepseek_v2":  # its defaults make no model
        config.update({"num_experts_per_tok": 6, "moe_intermediate_size": 1408})
    maker = transformers.AutoModelForCausalLM if text is config else transformers.AutoModelForImageTextToText
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in maker.from_config(config).parameters())
    print(json.dumps([family, config.to_json_string(use_diff=False), count]))
"""


@pytest.mark.parametrize(
    ("folder", "env"),
    [
        ("acme/m-1.5", {}),
        ("ms/models/acme/m-1.5", {"MODELSCOPE_CACHE": "ms"}),
        ("ms/hub/acme/m-1___5", {"MODELSCOPE_CACHE": "ms"}),
        ("hf/hub/models--acme--m-1.5/snapshots/0123abc", {"HF_HOME": "hf"}),
    ],
)
def test_a_config_is_found_in_a_folder_or_a_hubs_cache(rocready, folder, env):
    rocready.write("hf/hub/models--acme--m-1.5/refs/main", "0123abc\n")
    path = rocready.write(f"{folder}/config.json", SHAPE)
    (error,) = check(rocready, recipe(model="acme/m-1.5", tp=2, env=env)).errors
    assert "3 attention heads" in error["summary"]
    assert error["evidence"][-1] == f"the shape is that of acme/m-1.5, from {path}"


@pytest.mark.parametrize("mounts", ["{/data: all, /data/m: own}", "{/data/m/: own, /data: all}"])
def test_a_config_is_found_through_the_innermost_mount(rocready, mounts):
    rocready.write("all/m/config.json", "hidden by the other mount")
    path = rocready.write("own/config.json", SHAPE)
    job = job_text(recipe(model="/data/m", tp=2)) + f"mounts: {mounts}\n"
    (error,) = rocready.job(job, "--dry-run", "--cpu", "--on", "docker").errors
    assert error["evidence"][-1] == f"the shape is that of /data/m, from {path}"


def test_a_config_that_is_not_json_is_named(rocready):
    rocready.write("m/config.json", '{\n"hidden_size": }')
    result = rocready.job(job_text(recipe(model="m")), "--dry-run", "--on", "kubeflow")
    assert result.status == 2
    assert "m/config.json:2: the model's configuration is not JSON" in result.json["error"]


def test_a_row_can_be_added_and_stands_for_its_variants(rocready):
    table = rocready.write("data/models.tsv", "model\tlayers\thidden\theads\nacme/m\t5\t128\t4\n")
    rocready.env["ROCREADY_DATA"] = str(table.parent)
    (error,) = check(rocready, recipe(model="acme/m-Instruct", pp=2)).errors
    assert "5 layers" in error["summary"]


@pytest.mark.platforms
def test_parameters_are_counted_as_transformers_counts_them(rocready, swift_environment):
    listed = re.search(r"families\[\] = \{(.*?)\}", (PROJECT / "src/catalog/models.c").read_text(), re.DOTALL)[1]
    families = re.findall(r'"(\w+)"', listed)
    command = [swift_environment / "bin/python", "-B", "-c", COUNT, *families]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout.splitlines()
    assert len(lines) == len(families) > 20

    shares = {}
    for family, config, count in map(json.loads, lines):
        rocready.write("m/config.json", config)
        keys = recipe("swift sft", model="m", tuner_type="full", torch_dtype="float32", freeze_vit=False)
        shares[family] = check(rocready, keys).gib("floor") * 2**30 / 16 / count
    assert {family: share for family, share in shares.items() if not 0.97 < share < 1.002} == {}
