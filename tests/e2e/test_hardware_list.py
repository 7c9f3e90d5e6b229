"""`make test-hardware`, on made-up machines."""

import json
import re
import subprocess
import tarfile

import pytest
from fleets import shrink
from harness import BINARY, PATIENCE, PROJECT, need_fashion_mnist
from machines import Machine, enter


def go_through_the_list(rocready, **variables):
    command = [*rocready.prefix, PROJECT / "scripts/test-hardware.sh", BINARY, "report.tar.gz"]
    env = {**rocready.env, "TRAINING_STEPS": "2", **variables}
    return subprocess.run(command, cwd=rocready.folder, env=env, capture_output=True, text=True, timeout=3 * PATIENCE)


def report(rocready):
    assert [path.name for path in rocready.folder.iterdir() if path.name != "data"] == ["report.tar.gz"]
    assert not rocready.home.exists()
    with tarfile.open(rocready.folder / "report.tar.gz") as archive:
        return {item.name.partition("/")[2]: archive.extractfile(item).read() for item in archive if item.isfile()}


def test_it_is_skipped_without_an_amd_gpu(rocready, tmp_path):
    enter(rocready, Machine(tmp_path / "machine").root)
    result = go_through_the_list(rocready)
    assert (result.returncode, result.stdout) == (0, "Skipped: this machine has no AMD GPU.\n")
    assert not list(rocready.folder.iterdir())


def test_a_machine_without_rocm_s_pytorch_is_still_reported(rocready, machine):
    del rocready.env["PYTHONPATH"]
    result = go_through_the_list(rocready)
    assert result.returncode == 1
    assert "Not all went well: install doctor." in result.stdout
    files = report(rocready)
    assert b"wrong-torch-build" in files["doctor.txt"]
    rocready.write("snapshot.tar.gz", files["snapshot.tar.gz"])
    assert len(rocready("gpus", "--json", "--root", "snapshot.tar.gz").json["gpus"]) == 2


def test_a_user_who_cannot_reach_the_gpus_gets_the_fix_and_no_download(rocready, machine):
    (machine.root / "dev/kfd").chmod(0o060)
    rocready.prefix += ["unshare", "-U"]  # without the power to override a file's mode
    result = go_through_the_list(rocready)
    assert result.returncode == 1
    assert "Not all went well: doctor." in result.stdout
    assert re.search(r"\[device-permission\]\n(  .*\n)*  fix: ", result.stdout), result.stdout
    assert not {"install.txt", "verify.txt"} & set(report(rocready))


@pytest.mark.platforms
def test_the_whole_list_leaves_one_file(rocready, machine):
    need_fashion_mnist()
    shrink(rocready, only=["matmul fp32"])
    result = go_through_the_list(rocready)
    files = report(rocready)
    # The stand-in has no GPU code to inspect, and the list goes on after that.
    assert "Not all went well: inspect." in result.stdout
    records = json.loads(files["records.json"])["records"]
    assert sorted(record["verdict"] for record in records) == ["fail", "pass", "pass", "pass"]
    assert b"checks passed on 2 GPUs" in files["train.txt"]
