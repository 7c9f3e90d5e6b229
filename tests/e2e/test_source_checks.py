"""The checks that hold the source to its rules can themselves fail."""

import re
import subprocess
import sys

import pytest
from harness import PROJECT, read_table


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("job/a.c", '#include "base/text.h"\n/* puts(x) */ const char *s = "system(";', None),
        ("job/a.c", '\n#include "run/run.h"', "a.c:2: job/ may not include run/run.h"),
        ("job/a.c", '#include "machine/root.h"', "job/ may not include machine/root.h"),
        ("run/a.c", 'void f(void) { printf("x"); }', "nothing below report/ prints"),
        ("cli/a.c", "void f(void) { strcpy(a, b); }", "strcpy() is banned"),
        ("diagnose/a.c", "#include <stdio.h>", "diagnose/ does no I/O"),
        ("extra/a.c", "", "extra/ has no row"),
    ],
)
def test_check_source(tmp_path, name, text, problem):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text(text)
    result = subprocess.run(
        [sys.executable, PROJECT / "scripts/check_source.py", tmp_path], capture_output=True, text=True
    )
    assert result.returncode == bool(problem)
    assert (problem or "") in result.stderr


def test_every_cause_that_a_rule_names_has_a_row_and_every_row_a_rule():
    source = "".join(path.read_text() for path in PROJECT.glob("src/**/*.c"))
    rows = read_table(PROJECT / "data/causes.tsv")
    listed = {row["cause"] for row in rows}
    assert set(re.findall(r'findings_add\(\s*[&\w]+,\s*"([\w-]+)"', source)) <= listed
    cells = set(
        re.split(r"[\t\n]", "".join((PROJECT / f"data/{name}.tsv").read_text() for name in ("signs", "readings")))
    )
    assert {cause for cause in listed - cells if f'"{cause}"' not in source} == set()
    assert {row["severity"] for row in rows} == {"error", "warning", "note"}
