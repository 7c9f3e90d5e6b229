"""docs/limits.md agrees with the code, and just past each limit on size is what it says."""

import fnmatch
import io
import json
import random
import re
import struct
import tarfile
import urllib.error
import urllib.request
import zipfile
from datetime import datetime, timedelta, timezone

import pytest
import specimens
from apiservers import ApiServer
from harness import PROJECT, QUICK
from ledgers import variant, write_job, write_records
from limits import CAPS, complaint, constants, find, limit, nodes_of, rows, sources
from machines import MI300X, NODES, Machine
from salad_cloud import IMAGE, section

LOOKS_LIKE_A_LIMIT = re.compile(r":[a-z]|MOST_|LONGEST_|LARGEST_|DEEPEST|_MAX_|_LIMIT|TIMEOUT_|PATIENCE_")
NOT_LIMITS = re.sub("#.*", "", (PROJECT / "tests/fixtures/not-limits.txt").read_text()).split()


def tries(*names):
    """Gives the test the values of these limits."""
    return pytest.mark.parametrize("most", [limit(names[0]) if len(names) == 1 else [*map(limit, names)]], ids=[""])


@pytest.fixture(autouse=True)
def _capped(rocready):
    rocready.prefix = CAPS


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
    assert [path.name for path in sources() if re.search(r"\.limit = (\d+ \* )?[KMG]IB", path.read_text())] == []


def test_what_is_said_to_be_tried_is():
    tests = "".join(path.read_text() for path in PROJECT.glob("tests/e2e/test_limits*.py"))
    tried = {find(name) for name in re.findall(r'"([\w/]+\.(?:c|h|py):\w+)"', tests)}
    assert [row.what for row in rows() if row.tried != tried.issuperset(row.constants)] == []


def dry_run(rocready, text, *words, **options):
    return rocready.job(f"command: ['true']\n{text}", "--dry-run", "--cpu", *words, **options)


def lines(size):
    return "#" * (size - len("command: ['true']\n"))


def aliased_text(size):
    return f"x-a: &a {'t' * (size // 8)}\nx-b: [{'*a,' * 7}]"


def image(name="a", tag="b"):
    return f"platform: kubeflow\nimage: r.test/{name}:{tag}"


SALAD = f"image: {IMAGE}\n{section(organization='acme', project='ml')}"
SERVICE = "service: {check: ['true'], %s: %d}"
# For each, a job of a given size, how much of that the rest of the job may take, and what is said of one too large.
JOBS = {
    "document.h:DOCUMENT_MAX_MIB": (lines, 0, "too large: the limit is 1 MiB"),
    "document.h:DOCUMENT_MAX_DEPTH": (lambda n: f"x-a: {'[' * n}{']' * n}", 1, "nested more than {} levels"),
    "document.h:DOCUMENT_MAX_VALUES": (lambda n: f"x-a: [{'a,' * n}]", 9, "over {} values"),
    "document.h:DOCUMENT_MAX_TEXT": (aliased_text, 64, "2 MiB of text"),
    "job/read.c:LONGEST_NAME": (lambda n: f"name: {'é' * n}", 0, "at most {} characters"),
    "keys.c:nodes": (lambda n: f"{image()}\nnodes: {n}", 0, "to {}"),
    "keys.c:gpus": (lambda n: f"gpus: {n}", 0, "to {}"),
    "keys.c:retries": (lambda n: f"retries: {n}", 0, "to {}"),
    "keys.c:warmup": (lambda n: SERVICE % ("warmup", n), 0, "to {}"),
    "keys.c:concurrency": (lambda n: SERVICE % ("concurrency", n), 0, "to {}"),
    "job/salad.c:request_limit": (lambda n: SALAD.replace("10000", str(n)), 0, "to {}"),
    "image_name.c:LONGEST_NAME": (lambda n: image(name="a" * (n - len("r.test/"))), 0, "too long"),
    "image_name.c:LONGEST_TAG": (lambda n: image(tag="b" * n), 0, "tag"),
    "pod.c:LONGEST_CLAIM_NAME": (lambda n: f"{image()}\noutputs: pvc:{'a' * n}", 0, "does not name a claim"),
    "kubeconfig.c:LONGEST_NAMESPACE": (lambda n: f"{image()}\nkubeflow: {{namespace: {'a' * n}}}", 0, "namespace"),
    "account.c:LONGEST_NAME": (lambda n: SALAD.replace("acme", "a" * n), 0, "{}"),
    "group.c:LONGEST_VALUE": (lambda n: f"{SALAD}env: {{MY_TOKEN: {'a' * n}}}", 0, "MY_TOKEN"),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_at_a_limit_is_taken_and_one_past_it_is_not(rocready, name):
    make, rest, message = JOBS[name]
    assert complaint(dry_run(rocready, make(limit(name) - rest))) == ""
    assert message.format(limit(name)) in complaint(dry_run(rocready, make(limit(name) + 1)))


@tries("cli/qualify.c:MOST_REPLICAS", "account.c:LONGEST_KEY", "polyaxon/login.c:LONGEST_TIMEOUT_MS")
def test_options_and_variables(rocready, most):
    job = rocready.write("job.yaml", f"command: ['true']\n{SALAD}")
    assert f"to {most[0]}" in complaint(rocready("qualify", "--json", "--replicas", str(most[0] + 1)))
    assert "SALAD_API_KEY" in complaint(rocready.run(job, env={"SALAD_API_KEY": "k" * (most[1] + 1)}))
    variables = {"POLYAXON_HOST": "http://127.0.0.1:1", "POLYAXON_TIMEOUT": str(most[2] // 1000 + 1)}
    assert "up to an hour" in complaint(rocready.run(job, "--on", "polyaxon", env=variables))


def sparse(path, size):
    with open(path, "ab") as file:
        file.truncate(size)
    return path


@tries("contents.h:JOB_MAX_FILES")
def test_a_jobs_files(rocready, most):
    for number in range(100):
        rocready.write(f"real/{number}", "")
    for number in range(most // 100):
        (rocready.folder / f"link-{number}").symlink_to("real")
    rocready.write("one-more", "")
    assert f"over {most} files" in complaint(dry_run(rocready, "files: ['link-*', one-more]"))


@tries("digest.c:SAMPLE_COUNT", "digest.c:SAMPLE_SIZE")
def test_a_large_file_is_sampled(rocready, most):
    def fingerprint():
        return dry_run(rocready, "files: [big]").json["job_fingerprint"]

    big = sparse(rocready.folder / "big", 1 << 40)
    before = fingerprint()
    with open(big, "r+b") as file:
        file.seek(most[1])
        file.write(b"just past the first piece")
    assert fingerprint() == before


@tries("parcel.h:PARCEL_MAX_MIB", "settle.c:CONFIG_MAP_MAX_SIZE", "group.h:GROUP_PARCEL_MAX_SIZE")
def test_the_files_that_travel(rocready, most):
    sparse(rocready.folder / "big", most[0] + 1)
    assert "over 48 MiB" in dry_run(rocready, f"{image()}\nfiles: [big]").errors[0]["evidence"][0]
    for job, size in ((image(), most[1]), (SALAD, most[2])):
        rocready.write("noise", random.Random(1).randbytes(size))
        assert dry_run(rocready, f"{job}\nfiles: [noise]").causes == ["code-too-large"]


@tries("diagnose/figures.h:MOST_METRICS", "metrics.py:LONGEST_NAME", "diagnose/figures.h:MOST_POINTS")
def test_metrics(rocready, most):
    names = ["n" * (most[1] + 1), "n" * most[1], *(f"m{number}" for number in range(most[0]))]
    printed = [f"rocready-metric {name}=1\n" for name in names] + ["rocready-metric m0=2\n"] * most[2]
    record = rocready.run(*QUICK, "--", "cat", rocready.write("lines", "".join(printed))).json
    metrics = record["workload"]["metrics"]
    assert set(metrics) == set(names[1:-1])
    assert (metrics["m0"]["count"], len(metrics["m0"]["values"]) <= most[2]) == (most[2] + 1, True)
    assert "metric-ignored" in [finding["cause"] for finding in record["findings"]]


@tries("job/service.c:MOST_ERRORS")
def test_a_service_that_keeps_failing(rocready, most):
    check = ["sh", "-c", "test -e up && echo >>asked && test $(wc -l <asked) -lt 4"]
    service = {"check": check, "duration": "1h", "warmup": 0}
    job = {"command": ["sh", "-c", "touch up; sleep 3600"], "service": service}
    assert rocready.job(json.dumps(job), *QUICK).json["service"]["errors"] == most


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


def snapshot(rocready, members):
    """Each is a name, with its bytes or a link's target."""
    with tarfile.open(rocready.folder / "s.tar.gz", "w:gz", compresslevel=1) as out:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            out.addfile(member, io.BytesIO(content))
    return rocready("gpus", "--json", "--root", "s.tar.gz")


@tries("tar.h:TAR_MAX_MIB", "machine/snapshot.c:ABOUT_MAX_MIB", "gathered.c:MOST_LINKS")
def test_a_snapshot(rocready, most):
    def kernel_behind(links):
        chain = {f"{number}": f"/{number + 1}" for number in range(1, links)}
        members = {"proc/sys/kernel/osrelease": "/1", **chain, f"{links}": b"6.12.0\n"}
        return snapshot(rocready, members).json["machine"]["kernel"]

    assert "unpacks to over 64 MiB" in complaint(snapshot(rocready, {"big": bytes(most[0] + 1)}))
    costliest = b'{"format": 1, "a": [' + b"{}," * (most[1] // 3 - 9) + b"{}]}"
    assert snapshot(rocready, {"rocready-snapshot.json": costliest.ljust(most[1])}).json["gpus"] == []
    assert "is over 4 MiB" in complaint(snapshot(rocready, {"rocready-snapshot.json": costliest.ljust(most[1] + 1)}))
    assert (kernel_behind(most[2]), kernel_behind(most[2] + 1)) == ("6.12.0", None)


@tries("root.h:ROOT_MAX_FILE_SIZE", "journal.h:JOURNAL_MAX_SIZE")
def test_a_machines_files(rocready, tmp_path, most):
    def use_in_a_file_of(size):
        machine.put(f"{machine.pci(0)}/gpu_busy_percent", b"40".ljust(size, b"\n"))
        return rocready("gpus", "--json", "--root", machine.root).json["gpus"][0]["use_percent"]

    machine = Machine(tmp_path / "machine", MI300X)
    assert (use_in_a_file_of(most[0]), use_in_a_file_of(most[0] + 1)) == (40, None)
    machine.put("node/properties", b"simd_count 0".ljust(most[0], b"\n"))
    for number in range(2, 3 + most[1] // most[0]):
        machine.link(f"{NODES}/{number}", "/node")
    assert "come to over 32 MiB" in complaint(rocready("gpus", "--json", "--root", machine.root))


@tries("server.c:LARGEST_REQUEST")
def test_a_request_to_the_exporter(rocready, tmp_path, most):
    def status(size):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(urllib.request.Request(url, headers={"Padding": "a" * size})).status
        except urllib.error.HTTPError as error:
            return error.code

    exporter = rocready.start("exporter", "--listen", "0", "--root", Machine(tmp_path / "machine", MI300X).root)
    url = exporter.stdout.readline().decode().split()[1]
    assert (status(most + 1) // 100, status(most - 200)) == (4, 200)


OUT_OF_MEMORY = b"torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.\n"


@tries("log_line.h:LOG_WINDOW")
def test_a_long_line_is_read_around_its_message(rocready, most):
    for padding in (b"a " * (most // 2 + 1), b"a " * (most << 10)):
        log = rocready.write("a.log", padding + OUT_OF_MEMORY.strip() + b" " + padding)
        assert rocready("explain", "--json", log).causes == ["out-of-memory"]


def with_sections(count):
    """A count that is too large for the header lies in the first section."""
    data = bytearray(specimens.elf())
    struct.pack_into("<H", data, 60, 0)
    struct.pack_into("<Q", data, struct.unpack_from("<Q", data, 40)[0] + 32, count)
    return bytes(data)


def pairs_of_targets(count):
    return (specimens.bundle(f"gfx{900 + number // 30}", f"gfx{1000 + number % 30}") for number in range(count))


CODE = {
    "bundle.c:LARGEST_TABLE": (lambda n: specimens.bundle("gfx942", "a" * n), "over 64 KiB"),
    "kpack.c:LARGEST_TABLE": (lambda n: specimens.kpack("gfx942", ["a" * n]), "over 768 KiB"),
    "code.h:CODE_MAX_TARGETS": (lambda n: specimens.bundle(*(f"gfx{900 + i}" for i in range(n))), "too many"),
    "code.h:CODE_MAX_SETS": (lambda n: specimens.library(*pairs_of_targets(n)), "too many"),
    "elf.c:MOST_SECTIONS": (with_sections, "section table is damaged"),
}


@pytest.mark.parametrize("name", CODE)
def test_code_past_a_limit_counts_as_damaged(rocready, name):
    make, message = CODE[name]
    assert message in complaint(rocready("inspect", "--json", rocready.write("a.so", make(limit(name) + 1))))


@tries("wheel.c:MOST_MEMBERS", "wheel.c:MOST_GROWTH", "wheel.c:ALWAYS_ALLOWED")
def test_a_wheel(rocready, most):
    with zipfile.ZipFile(rocready.folder / "many.whl", "w") as wheel:
        for number in range(most[0] + 1):
            wheel.writestr(str(number), b"")
    assert f"over {most[0]} members" in complaint(rocready("inspect", "--json", "many.whl"))
    # Zeros shrink about a thousandfold.
    rocready.write("large.whl", specimens.wheel({"a.so": specimens.elf() + bytes(most[2] * 8 // 7)}))
    assert f"over {most[1]} times" in rocready("inspect", "--json", "large.whl").json["files"][0]["problem"]


@tries("scan.c:DEEPEST_FOLDER")
def test_folders_within_folders(rocready, most):
    for depth in (most, most + 1):
        rocready.write(f"top/{'a/' * depth}b.so", specimens.library(specimens.bundle("gfx942")))
    files = rocready("inspect", "--json", "top").json["files"]
    assert {(file["problem"], *file["targets"]) for file in files} == {
        (None, "gfx942"),
        ("it is too deep in the tree",),
    }


@tries("catalog.c:LARGEST_OVERRIDE", "signs.c:MOST_SIGNS", "search.h:SEARCH_LONGEST_LITERAL", "benchmarks.c:LONGEST_MS")
def test_tables(rocready, most):
    def with_table(name, text, *words):
        table = rocready.write(f"data/{name}", text)
        said = complaint(rocready(*words, "--json", env={"ROCREADY_DATA": str(table.parent)}))
        table.unlink()
        return said

    def signs(*literals):
        return "name\tliteral\tpattern\tkind\n" + "".join(f"stalled\t{one}\t-\tfailure\n" for one in literals)

    assert "the limit is 4 MiB" in with_table("gpus.tsv", "#" * (most[0] + 1), "explain", "--causes")
    assert f"over {most[1]} rows" in with_table("signs.tsv", signs(*range(1000, 1001 + most[1])), "explain", "-")
    assert f"to {most[2]} characters" in with_table("signs.tsv", signs("a" * (most[2] + 1)), "explain", "-")
    slow = f"name\tdevice\ttest\tprecision\tsize\ttime\nmine\tcpu\tmatmul\tfp32\t64\t{most[3] + 1}ms\n"
    assert "at most 10s" in with_table("benchmarks.tsv", slow, "bench", "--dry-run", "--cpu")


@tries(
    "http.h:HTTP_MAX_BODY_MIB",
    "http_exchange.c:MOST_HEADER_BYTES",
    "inquiry.c:MOST_PAGES",
    "kubeconfig_files.c:MOST_PEM_BYTES",
)
def test_a_platforms_answers(rocready, most):
    def asked(answer, **cluster):
        server.fault = lambda _request: answer
        return nodes_of(rocready, server.url, {}, **cluster)

    with ApiServer() as server:
        assert "over 64 MiB" in asked((200, bytes(most[0] + 1)))
        assert f"over {most[2]} pages" in asked((200, {"metadata": {"continue": "more"}, "items": []}))
        authority = {"certificate-authority": str(sparse(rocready.folder / "ca.crt", most[3] + 1))}
        assert "is over 1 MiB" in asked(None, **authority)
        padding = "".join(f"\r\nPadding: {'a' * 1024}" for _ in range(most[1] >> 10))
        server.RequestHandlerClass = type("Wordy", (server.RequestHandlerClass,), {"server_version": f"a{padding}"})
        assert "headers are over 256 KiB" in asked(None)


@tries("contents.c:MOST_PARTS", "contents.c:DEEPEST_PART")
def test_a_record_names_folders_where_files_are_too_many(rocready, most):
    def parts():
        return rocready.job("command: ['true']\nfiles: [a]", *QUICK).json["job"]["files"]["parts"]

    rocready.write(f"{'a/' * (most[1] + 1)}deep", "")
    assert list(parts()) == ["a/" * (most[1] + 1)]
    for number in range(most[0]):
        rocready.write(f"a/{number}", "")
    assert list(parts()) == ["a/"]


@tries(
    "contents.c:LARGEST_LISTING", "python.c:LONGEST_ANSWER", "credentials.c:MOST_PLUGIN_BYTES", "call.c:ANSWER_LIMIT"
)
def test_programs_that_say_too_much(rocready, most):
    def wordy(name, size):
        program = rocready.write(f"bin/{name}", f"#!/bin/sh\nhead -c {size + 1} /dev/zero\n")
        program.chmod(0o755)
        return str(program)

    rocready.write("a.py", "")
    rocready.write(".git/HEAD", "")
    wordy("git", most[0])
    record = rocready.run(*QUICK, "--", "true", env={"PATH": f"{rocready.folder}/bin:{rocready.env['PATH']}"}).json
    assert list(record["job"]["files"]["parts"]) == ["a.py"]
    assert dry_run(rocready, "", "--python", wordy("python3", most[1])).causes == ["no-python"]
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": wordy("plugin", most[2])}
    assert "printed over 1 MiB" in nodes_of(
        rocready, "https://127.0.0.1:1", {"exec": plugin | {"interactiveMode": "Never"}}
    )
    engine = {"ROCREADY_ENGINE": wordy("docker", most[3])}
    assert rocready.job(f"image: {IMAGE}", "--on", "docker", *QUICK, env=engine).status == 1


@tries("qualify/gate.c:MOST_SKEW_MS")
def test_a_pass_from_the_future(rocready, recorded, most):
    def gate(ahead):
        when = (datetime.now(timezone.utc) + timedelta(milliseconds=ahead)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        write_records(rocready, variant(recorded.failed, 1), variant(recorded.passed, 2, finished_at=when))
        return rocready("gate").status

    write_job(rocready)
    assert (gate(most), gate(most + 120_000)) == (0, 1)


@tries("diagnose/sightings.c:MOST_RANKS")
def test_a_failure_on_too_many_ranks(rocready, most):
    log = b"".join(b"[rank%d]: %s" % (rank, OUT_OF_MEMORY) for rank in range(most + 1))
    assert f"of {most} ranks" in rocready("explain", "--json", rocready.write("a.log", log)).errors[0]["evidence"][0]


@tries("metrics.py:LONGEST_LINE")
def test_a_metric_at_the_end_of_a_long_line(rocready, most):
    line = f"{'y' * 100 * most} rocready-metric last=1\n"
    result = rocready.run(*QUICK, "--", "cat", rocready.write("line", line))
    assert (line in result.err, list(result.json["workload"]["metrics"])) == (True, ["last"])
