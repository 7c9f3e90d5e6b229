"""docs/limits.md agrees with the code, and each of its rows has a test."""

import fnmatch
import re

from harness import PROJECT
from limits import constants, find, rows, sources

LOOKS_LIKE_A_LIMIT = re.compile(r":[a-z]|MOST_|LONGEST_|LARGEST_|DEEPEST|_MAX_|_LIMIT|TIMEOUT_|PATIENCE_|_WAIT_")
NOT_LIMITS = re.sub("#.*", "", (PROJECT / "tests/fixtures/not-limits.txt").read_text()).split()


def test_each_figure_is_the_codes():
    assert len(list(rows())) > 50
    assert {row.what: row.figures for row in rows()} == {
        row.what: [constants()[name] for name in row.constants] for row in rows()
    }


def test_each_limit_in_the_code_has_a_name_and_a_row():
    listed = {name for row in rows() for name in row.constants}
    listed |= {name for pattern in NOT_LIMITS for name in fnmatch.filter(constants(), pattern)}
    lacking = [name for name in constants() if LOOKS_LIKE_A_LIMIT.search(name) and name not in listed]
    assert not lacking, f"add to docs/limits.md, or to tests/fixtures/not-limits.txt: {lacking}"
    assert [
        path.name
        for path in sources()
        if re.search(r"\.limit = (\d+ \* )?[KMG]IB| LIMIT (?![12]\b)\d", path.read_text())
    ] == []


def test_each_limit_is_tried_or_said_not_to_be():
    def named(quote, text):
        return {find(name) for name in re.findall(rf"{quote}([\w/]+\.(?:c|h|py):\w+){quote}", text)}

    tried = named('"', "".join(path.read_text() for path in PROJECT.glob("tests/*/test_limits*.*")))
    excused = named("`", (PROJECT / "docs/limits.md").read_text().partition("\nNot tried")[2])
    assert {name for row in rows() for name in row.constants} - tried == excused
