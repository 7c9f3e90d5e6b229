"""The parts of the probe that travel with a job."""

import ast
import base64
import io
import json
import tarfile

import pytest
import yaml

FURTHER_STEPS = {"benchmarks", "collectives", "conditions", "features"}
JOBS = {
    "plain": ("command: [true]", set()),
    "nodes": ("command: [true]\nnodes: 2", {"fabric", "paths"}),
    "requirements": ("command: [true]\nrequirements: requirements.txt", {"requirements"}),
    "recipe": ("command: [swift, sft, --model, some/model, --dataset, some/data]", {"checkpoints", "resuming"}),
    "service": ("command: [true]\nservice: {ready: 'http://localhost:8000/', check: [true]}", {"requests", "service"}),
}
OPTIONAL = FURTHER_STEPS.union(*(modules for _, modules in JOBS.values()))


def unpacked(result):
    """The source of each of the probe's modules, and the plan."""
    *_, config_map = yaml.safe_load_all(result.json["submission"])
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(*config_map["binaryData"].values()))) as parcel:
        files = {member.name: parcel.extractfile(member).read() for member in parcel}
    modules = {name.split("/")[2].removesuffix(".py"): text for name, text in files.items() if "_probe/" in name}
    return modules, json.loads(files["plan.json"])


def imported_at_once(modules):
    statements = [statement for text in modules.values() for statement in ast.parse(text).body]
    relative = [statement for statement in statements if isinstance(statement, ast.ImportFrom) and statement.level]
    return {statement.module or alias.name for statement in relative for alias in statement.names}


@pytest.mark.parametrize("kind", JOBS)
def test_a_job_takes_the_modules_that_it_will_import_and_no_others(rocready, kind):
    text, wanted = JOBS[kind]
    rocready.write("requirements.txt", "six\n")
    modules, plan = unpacked(rocready.job(f"{text}\nimage: example/torch:1", "--dry-run", "--on", "kubeflow"))
    assert OPTIONAL & modules.keys() == wanted
    assert OPTIONAL & imported_at_once(modules) <= wanted
    assert {step["module"] for step in plan["checks"]} == {"steps"}


@pytest.mark.parametrize("words", [["verify", "--level=node"], ["verify", "--level=cluster", "--nodes=2"], ["bench"]])
def test_a_built_in_job_takes_the_modules_of_its_steps(rocready, words):
    modules, plan = unpacked(rocready(*words, "--gpus=2", "--dry-run", "--on=kubeflow", "--json"))
    assert {step["module"] for step in plan["checks"]} - {"steps"}
    assert modules.keys() >= FURTHER_STEPS
    assert OPTIONAL & imported_at_once(modules) <= modules.keys()
