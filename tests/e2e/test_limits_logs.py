"""The limits on reading a log."""

import json

import pytest
from limits import limit, tries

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


@pytest.fixture
def explain(rocready):
    """The errors' causes in a log, given these further rows of signs.tsv."""

    def explain(log, *signs):
        table = rocready.write("data/signs.tsv", "\n".join(["name\tliteral\tpattern\tkind", *signs, ""]))
        env = {"ROCREADY_DATA": str(table.parent)}
        return rocready("explain", "--json", rocready.write("a.log", f"{log}\n".encode()), env=env)

    return explain


# Each matches a line of a's in the end. The first doubles its steps with each a; the second's memory grows with them.
PATTERNS = {
    "pattern.h:PATTERN_MATCH_LIMIT": (r"^(?:(?:a|a)+!\d|a+!)", lambda steps: steps.bit_length(), 4),
    "pattern.c:HEAP_LIMIT_KIB": (f"^{'()' * 60}(?:a|b)+!", lambda size: size // (60 * 16), 400),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_that_costs_too_much(explain, name):
    pattern, length, fewer = PATTERNS[name]
    logs = ("a" * (length(limit(name)) - less) + "! zebra" for less in (fewer, 0))
    assert [explain(log, f"gpu-hang\tzebra\t{pattern}\tfailure").causes for log in logs] == [["gpu-hang"], []]


def in_json(text, layers=1):
    return in_json(json.dumps({"log": text}), layers - 1) if layers else text


# It matches only once the quotes are no longer escaped.
QUOTED = 'gpu-hang\tzebra\tzebra "one"\tfailure'


@tries("log_reader.c:BLOCK_SIZE", "plain.c:MOST_WRAPPERS")
def test_lines_of_json(explain, most):
    def line_of(size, text):
        return in_json(text.ljust(size - len(in_json(text)) + len(text) - 1))

    lines = [line_of(most[0], 'zebra "one"'), in_json('zebra "one"', most[1])]
    assert [explain(line, QUOTED).causes for line in lines] == [["gpu-hang"]] * 2
    lines = [line_of(most[0] + 2, 'zebra "one"'), in_json('zebra "one"', most[1] + 1)]
    assert [explain(line, QUOTED).causes for line in lines] == [[]] * 2
    lines = [line_of(most[0] + 2, OUT_OF_MEMORY.decode()), in_json(OUT_OF_MEMORY.decode(), most[1] + 1)]
    assert [explain(line).causes for line in lines] == [["out-of-memory"]] * 2


@tries("log_line.h:MOST_CANDIDATES")
def test_a_line_with_many_literals(explain, most):
    def causes(count):
        words = [f"<{number}zz>" for number in range(count)]
        signs = [f"stalled\t{word}\tnever\tfailure" for word in words[:-1]]
        return explain(" ".join(words), *signs, f"gpu-hang\t{words[-1]}\t-\tfailure").causes

    assert (causes(most), causes(most + 1)) == (["gpu-hang"], [])


@tries("log_reader.c:MOST_TRIES_OF_CLUE")
def test_a_clue_that_comes_late(explain, most):
    def fix(line):
        refusal = "Unable to open /dev/kfd read-write: Permission denied"
        return explain("podman\n" * (line - 1) + f"podman run\n{refusal}").out

    assert ["keep-groups" in fix(line) for line in (most, most + 1)] == [True, False]


@tries("diagnose/sightings.c:MOST_VALUES")
def test_a_clue_with_many_values(explain, most):
    def sees_integrated_gpu(count):
        targets = [*(f"gfx12{number:02}" for number in range(count - 1)), "gfx1036"]
        log = "".join(f"  Name: {target}\n" for target in targets) + "HIP error: invalid device function"
        return "igpu-selected" in explain(log).out

    assert (sees_integrated_gpu(most), sees_integrated_gpu(most + 1)) == (True, False)
