"""The limits on reading a log."""

import pytest
from limits import tries

pytestmark = pytest.mark.usefixtures("capped")


OUT_OF_MEMORY = b"torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.\n"


@tries("log_line.h:LOG_WINDOW")
def test_a_long_line_is_read_around_its_message(rocready, most):
    for padding in (b"a " * (most // 2 + 1), b"a " * (most << 10)):
        log = rocready.write("a.log", padding + OUT_OF_MEMORY.strip() + b" " + padding)
        assert rocready("explain", "--json", log).causes == ["out-of-memory"]


@tries("diagnose/sightings.c:MOST_RANKS")
def test_a_failure_on_too_many_ranks(rocready, most):
    log = b"".join(b"[rank%d]: %s" % (rank, OUT_OF_MEMORY) for rank in range(most + 1))
    assert f"of {most} ranks" in rocready("explain", "--json", rocready.write("a.log", log)).errors[0]["evidence"][0]
