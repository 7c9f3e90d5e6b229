"""Each main input at a size that is large today, and at ten times that, under the caps.

Each command is held against itself, by processor time, which waiting for a busy machine does not add to. Ten times
the input may cost forty times as much: work that grew with its square would cost a hundred times.
"""

import gzip
import json
import sys
from typing import NamedTuple

import pytest
import specimens
from harness import PROJECT, QUICK, Rocready
from ledgers import variant, write_job, write_records
from limits import CAPS
from machines import MI300X, STANDIN, Machine, enter
from replays import Evidence
from salad_cloud import IMAGE
from tour import OUT_OF_MEMORY

MOST_GROWTH = 40
# Less than this says more about the machine than about the command.
LEAST_SECONDS = 0.01


class Cost(NamedTuple):
    seconds: float
    kib: float


@pytest.fixture
def grows(tmp_path):
    """Gives `use` a new program, and each of the two sizes. With `streams`, memory may not grow at all."""

    def costs(use, size):
        rocready = Rocready(tmp_path / str(size))
        meter = tmp_path / f"{size}.cost"
        rocready.prefix = [sys.executable, "-I", "-S", PROJECT / "tests/e2e/meter.py", meter, *CAPS]
        use(rocready, size)
        return [Cost(*map(float, line.split())) for line in meter.read_text().splitlines()]

    def grows(use, size, streams=False):
        usual, large = costs(use, size), costs(use, 10 * size)
        print(*zip(usual, large), sep="\n")
        for before, after in zip(usual, large) if CAPS else ():
            assert after.seconds < MOST_GROWTH * max(before.seconds, LEAST_SECONDS)
            assert after.kib < (1.5 if streams else 11) * before.kib

    return grows


def test_a_jobs_variables_arguments_and_files(grows):
    def use(rocready, files):
        for number in range(files):
            rocready.write(f"pkg/{number % 50}/{number}.py", f"A = {number}")
        keys = {"env": {f"V{n}": n for n in range(files * 10 // 3)}, "args": list(range(4 * files)), "files": ["pkg"]}
        job = rocready.write("job.yaml", json.dumps({"command": ["true"], "image": IMAGE, **keys}))
        record = rocready.run(job, *QUICK).json
        assert (record["exit_code"], record["job"]["files"]["count"]) == (0, files)
        assert f"V{3 * files}" in rocready.run(job, "--dry-run", "--on", "kubeflow").json["submission"]
        assert rocready("records", record["id"], "--format", "html").status == 0
        assert rocready("diff", record["id"], record["id"]).status == 0

    grows(use, 300)


QUIET = b"step 100: loss 0.25, 1234 tokens/s\n"


@pytest.mark.parametrize(
    ("line", "count"),
    [(QUIET, 400_000), (b"a ", 4_000_000), (OUT_OF_MEMORY.encode(), 2000)],
    ids=["quiet", "one line", "failures"],
)
def test_a_log(grows, line, count):
    def use(rocready, lines):
        log = gzip.compress(line * (count // 10), 1) * (10 * lines // count) + gzip.compress(OUT_OF_MEMORY.encode())
        assert rocready("explain", "--json", rocready.write("a.log.gz", log)).causes == ["out-of-memory"]

    grows(use, count, streams=True)


def test_a_workloads_output(grows):
    def use(rocready, size):
        with open("/dev/null", "wb") as nowhere:
            words = ("sh", "-c", f"yes 'step 100: loss 0.25' | head -c {size}")
            assert rocready.run(*QUICK, "--", *words, stderr=nowhere).json["exit_code"] == 0
        assert rocready("rm", "sh").status == 0

    grows(use, 10_000_000, streams=True)


def test_a_machines_gpus(grows):
    def use(rocready, devices):
        root = Machine(rocready.folder / "machine", *[MI300X] * devices, partitions=8).root
        assert rocready("snapshot", "s.tar.gz", "--root", root).status == 0
        assert len(rocready("gpus", "--json", "--root", "s.tar.gz").json["gpus"]) == 8 * devices
        assert rocready("doctor", "--root", "s.tar.gz").status == rocready("topo", "--root", "s.tar.gz").status == 0

    grows(use, 8)


def test_records(grows, recorded):
    def use(rocready, count):
        write_job(rocready)
        one = variant(recorded.passed, 1)
        file = write_records(rocready, *(one | {"id": f"{number:012x}"} for number in range(count)))
        assert rocready("gate").status == 0
        assert rocready("records", "--json", "--import", file).json["added"] == count
        assert len(rocready.records()) == count
        assert rocready("records", "--json", "--export", "again.json").json["added"] == count

    grows(use, 200)


def test_a_librarys_bundles_and_a_wheels_libraries(grows):
    def use(rocready, count):
        bundle = specimens.bundle("gfx90a", "gfx942", "gfx1100")
        rocready.write("a.so", specimens.library(*[bundle] * 5 * count))
        rocready.write("a.whl", specimens.wheel({f"{number}.so": specimens.library(bundle) for number in range(count)}))
        for name, files in (("a.so", 1), ("a.whl", count)):
            result = rocready("inspect", "--json", "--for", "gfx942", name)
            assert (result.json["verdict"], len(result.json["files"])) == ("pass", files)

    grows(use, 400)


def test_the_evidence_of_a_clusters_nodes(grows, tmp_path):
    def use(rocready, nodes):
        meter = rocready.prefix
        enter(rocready, root)
        rocready.prefix += meter
        frames = Evidence([root] * nodes, 8).write(rocready.folder / "frames")
        rocready.env |= {"PYTHONPATH": f"{STANDIN}/replay:{STANDIN}", "REPLAY": str(frames)}
        result = rocready(
            "verify", "--json", "--gpus", "8", "--nodes", str(nodes), "--node-rank", "0", "--master", "127.0.0.1"
        )
        assert (result.outcome, len(result.json["nodes"])) == ((0, "pass", []), nodes)
        assert rocready("records", result.json["id"], "--format", "html").status == 0

    root = Machine(tmp_path / "machine", *[MI300X] * 8).root
    grows(use, 16)
