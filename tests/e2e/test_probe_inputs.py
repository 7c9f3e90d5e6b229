"""The inputs that are kept for the probe's fuzzer. The C fuzzers' are replayed with the unit tests."""

import pytest
from fuzz import probe_readers
from harness import PROJECT

INPUTS = sorted((PROJECT / "tests/fuzz/inputs/probe").iterdir())


@pytest.mark.parametrize("path", INPUTS, ids=[path.name for path in INPUTS])
def test_an_input_is_read_unless_it_is_bad(path):
    assert bool(probe_readers.fuzz(path.read_bytes())) != path.name.startswith("bad-")
