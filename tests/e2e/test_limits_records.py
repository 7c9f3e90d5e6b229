"""The limits on records, and on what is looked up in them."""

from datetime import datetime, timedelta, timezone

import pytest
from ledgers import variant, write_job, write_records
from limits import complaint, sparse, tries

pytestmark = pytest.mark.usefixtures("capped")


@tries("ledger.h:LEDGER_MAX_MIB", "ledger.c:MOST_VALUES")
def test_a_records_file(rocready, most):
    def imported(path):
        return complaint(rocready("records", "--json", "--import", path))

    rocready.prefix = [word.replace(str(512 << 20), str(1 << 30)) for word in rocready.prefix]
    assert "the limit is 256 MiB" in imported(sparse(rocready.folder / "large.json", most[0] + 1))
    assert f"over {most[1]} values" in imported(
        rocready.write("a.json", b'{"records": [[' + b"null," * most[1] + b"0]]}")
    )
    assert "maximum parsing depth" in imported(rocready.write("a.json", '{"records": [' + "[" * 2049))
    assert not rocready.records()


@tries("qualify/gate.c:MOST_SKEW_MS")
def test_a_pass_from_the_future(rocready, recorded, most):
    def gate(ahead):
        when = (datetime.now(timezone.utc) + timedelta(milliseconds=ahead)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        write_records(rocready, variant(recorded.failed, 1), variant(recorded.passed, 2, finished_at=when))
        return rocready("gate").status

    write_job(rocready)
    assert (gate(most), gate(most + 120_000)) == (0, 1)
