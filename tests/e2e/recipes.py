"""Recipes as dictionaries: checking one, and following the advice that it gets."""

import json
import re

SHORT = {
    "tp": "tensor_model_parallel_size",
    "pp": "pipeline_model_parallel_size",
    "cp": "context_parallel_size",
    "ep": "expert_model_parallel_size",
    "etp": "expert_tensor_parallel_size",
    "vpp": "virtual_pipeline_model_parallel_size",
    "first": "decoder_first_pipeline_num_layers",
    "last": "decoder_last_pipeline_num_layers",
    "layout": "pipeline_model_parallel_layout",
    "micro": "micro_batch_size",
    "batch": "global_batch_size",
    "vllm_tp": "vllm_tensor_parallel_size",
}
JOB_KEYS = ("nodes", "gpus", "gpu_model", "gpu_memory", "image", "env")


def recipe(command="megatron sft", **keys):
    """A job's keys and its recipe's options, in one dictionary. None leaves one out."""
    return changed({"command": command, "nodes": 1, "gpus": 8}, **keys)


def changed(original, **keys):
    merged = original | {SHORT.get(name, name): value for name, value in keys.items()}
    return {name: value for name, value in merged.items() if value is not None}


def options_of(keys):
    return {name: value for name, value in keys.items() if name not in (*JOB_KEYS, "command")}


def job_text(keys):
    lines = [f"{name}: {json.dumps(keys[name])}" for name in JOB_KEYS if name in keys]
    lines += ["swift:", f"  command: {keys['command']}", "  args:"]
    return "\n".join(lines + [f"    {name}: {json.dumps(value)}" for name, value in options_of(keys).items()]) + "\n"


def _value(text):
    if text.startswith("["):
        return text[1:-1].split(", ")
    try:
        return json.loads(text)
    except ValueError:
        return text


def offers(finding):
    """The changes in each sentence of a fix. None removes an option."""
    if finding["fix"].startswith("No values"):
        return []
    sentences = [re.findall(r"`(\w+)(?:: ([^`]+))?`", sentence) for sentence in finding["fix"].split(" Or ")]
    return [{name: _value(value) if value else None for name, value in pairs} for pairs in sentences if pairs]


class Checked:
    def __init__(self, result):
        assert "findings" in result.json, result
        self.result = result
        self.errors = self.having("invalid-recipe", "error")
        self.warnings = self.having("invalid-recipe", "warning")
        self.tuning = self.having("recipe-tuning", "note")
        self.skipped = " ".join(finding["summary"] for finding in self.having("not-checked", "note"))

    def __repr__(self):
        return repr(self.result)

    def having(self, cause, severity):
        return [it for it in self.result.json["findings"] if (it["cause"], it["severity"]) == (cause, severity)]

    def gib(self, what):
        """A figure of the sum, such as "floor"."""
        lines = "\n".join(line for finding in self.result.json["findings"] for line in finding["evidence"])
        return float(re.search(rf"^{what} ([\d.]+) GiB", lines, re.MULTILINE)[1])


def check(rocready, keys, *words):
    """A dry run for a cluster contacts nothing, and sees no machine."""
    return Checked(rocready.job(job_text(keys), "--dry-run", *(words or ("--on", "kubeflow"))))
