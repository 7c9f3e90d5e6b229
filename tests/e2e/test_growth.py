"""Inputs of ten times what is large today. Work that grew with an input's square would not fit the caps."""

import gzip
import json

import pytest
from harness import QUICK
from ledgers import variant, write_job, write_records
from limits import CAPS
from machines import MI300X, Machine
from salad_cloud import IMAGE
from tour import OUT_OF_MEMORY


@pytest.fixture(autouse=True)
def _capped(rocready):
    rocready.prefix = CAPS


def test_a_job_of_many_variables_arguments_and_files(rocready):
    for number in range(3000):
        rocready.write(f"pkg/{number % 50}/{number}.py", f"A = {number}")
    keys = {"env": {f"V{n}": n for n in range(5000)}, "args": list(range(10_000)), "files": ["pkg"], "image": IMAGE}
    job = rocready.write("job.yaml", json.dumps({"command": ["true"], **keys}))
    record = rocready.run(job, *QUICK).json
    assert (record["exit_code"], record["job"]["files"]["count"]) == (0, 3000)
    assert "V4999" in rocready.run(job, "--dry-run", "--on", "kubeflow").json["submission"]


def test_a_log_that_is_larger_than_the_cap_on_memory(rocready):
    quiet = gzip.compress(b"step 100: loss 0.25, 1234 tokens/s\n" * (1 << 18), 1)
    log = rocready.write("a.log.gz", quiet * 64 + gzip.compress(OUT_OF_MEMORY.encode()))
    assert rocready("explain", "--json", log).causes == ["out-of-memory"]


def test_a_workload_that_prints_much(rocready):
    with open("/dev/null", "wb") as nowhere:
        words = ("sh", "-c", "yes 'step 100: loss 0.25' | head -c 100000000")
        assert rocready.run(*QUICK, "--", *words, stderr=nowhere).json["exit_code"] == 0
    assert rocready("rm", "sh").status == 0


def test_a_machine_of_640_gpus(rocready, tmp_path):
    root = Machine(tmp_path / "machine", *[MI300X] * 80, partitions=8).root
    assert rocready("snapshot", "s.tar.gz", "--root", root).status == 0
    assert len(rocready("gpus", "--json", "--root", "s.tar.gz").json["gpus"]) == 640
    assert rocready("doctor", "--root", "s.tar.gz").status == rocready("topo", "--root", "s.tar.gz").status == 0


def test_thousands_of_records(rocready, recorded):
    write_job(rocready)
    one = json.dumps(variant(recorded.passed, 1))
    many = (json.loads(one) | {"id": f"{number:012x}"} for number in range(2000))
    file = write_records(rocready, *many)
    assert rocready("gate").status == 0
    assert rocready("records", "--json", "--import", file).json["added"] == 2000
    assert rocready("records", "--json", "--export", "again.json").json["added"] == 2000
