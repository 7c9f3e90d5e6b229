"""Just past each limit on a job, and on what programs and servers answer about it, is what docs/limits.md says."""

import random

import pytest
from apiservers import ApiServer
from harness import QUICK
from limits import complaint, limit, nodes_of, sparse, tries
from salad_cloud import IMAGE, section

pytestmark = pytest.mark.usefixtures("capped")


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


@tries(
    "http.h:HTTP_MAX_BODY_MIB",
    "http_exchange.c:MOST_HEADER_BYTES",
    "kubeflow/api.h:KUBE_MAX_PAGES",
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
