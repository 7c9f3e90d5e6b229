"""examples/mnist, on real data under real torchrun."""

import functools
import http.server
import re

import pytest
from apiservers import Serving
from harness import FASHION_MNIST, PROJECT, QUICK, need_fashion_mnist


@pytest.fixture(autouse=True)
def _example(rocready):
    need_fashion_mnist()
    rocready("init", "mnist")


def test_init_writes_the_example(rocready):
    for name in ("job.yaml", "train.py"):
        assert (rocready.folder / name).read_bytes() == (PROJECT / "examples/mnist" / name).read_bytes()


def test_it_learns_and_continues_from_its_checkpoint(rocready):
    first = rocready.run("--cpu", "--gpus", "2", "job.yaml", "--", "--max-steps", "300")
    assert first.outcome == (0, "rehearsed", [])
    assert "training on 2 x cpu over gloo" in first.err

    second = rocready.run("--cpu", "--gpus", "2", "--resume", "mnist", "job.yaml")
    assert second.outcome == (0, "rehearsed", [])
    assert "resuming from step 300" in second.err
    assert re.findall(r"step (\d+)/468", second.err) == ["400", "468"]
    assert float(re.search(r"test accuracy: ([\d.]+)%", second.err)[1]) >= 80
    metrics = second.json["workload"]["metrics"]
    assert f"test accuracy: {metrics['accuracy']['last']:.2%}" in second.err
    assert metrics["loss"]["count"] == 2


def test_it_downloads_the_data_that_it_lacks(rocready):
    with Serving(functools.partial(http.server.SimpleHTTPRequestHandler, directory=FASHION_MNIST)) as server:
        source = f"http://127.0.0.1:{server.server_port}"
        result = rocready.run(*QUICK, "train.py", "--data", "fetched", "--source", source, "--max-steps", "1")
    assert result.json["exit_code"] == 0
    assert len(list((rocready.folder / "fetched").glob("*.gz"))) == 4
