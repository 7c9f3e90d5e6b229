"""Every cause is provoked by a test, and its fix can be typed. Here are those that have no test elsewhere."""

import json
import re
import shlex

import test_limits_kubeflow as kubeflow
import test_limits_polyaxon as polyaxon
from harness import PROJECT, QUICK, finish, wait_for
from limits import use_cluster
from salad_cloud import section
from specimens import bundle, elf, library


def rows(name):
    lines = (PROJECT / "data" / name).read_text().splitlines()
    header, *rest = (line.split("\t") for line in lines if line and not line.startswith("#"))
    return [dict(zip(header, row, strict=False)) for row in rest]


def found(result, cause):
    [finding] = [finding for finding in result.json["findings"] if finding["cause"] == cause]
    return finding["severity"], finding["summary"], *finding["evidence"]


def test_every_cause_is_named_by_a_test():
    """As a string, perhaps after its severity, or as a log's label. The pins name them all, and provoke none."""
    sources = [*PROJECT.glob("tests/e2e/*.py"), *PROJECT.glob("tests/unit/*.c"), PROJECT / "tests/logs/cases.tsv"]
    text = "".join(path.read_text() for path in sources)
    named = set(re.findall(r'["\t](?:error |warning |note )?([a-z0-9-]+)(?=["\t\n])', text))
    assert [row["cause"] for row in rows("causes.tsv") if row["cause"] not in named] == []


def quoted_in_advice():
    tables = ("causes.tsv", "fixes.tsv", "readings.tsv", "libraries.tsv", "settings.tsv")
    cells = (cell for name in tables for row in rows(name) for cell in row.values())
    return sorted({quote for cell in cells for quote in re.findall("`([^`]+)`", cell)})


def test_the_commands_in_advice_exist_with_those_flags(rocready):
    lines = [shlex.split(quote)[1:] for quote in quoted_in_advice() if quote.startswith("rocready ")]
    assert len(lines) > 20
    assert [words for words in lines if rocready("--help", *words).status != 0] == []


def test_the_job_keys_in_advice_exist(rocready):
    keys = json.loads(rocready("init", "--schema").out)["properties"]
    named = [match.groups() for quote in quoted_in_advice() if (match := re.match(r"(\w+)\.(\w+)", quote))]
    ours = [(group, key) for group, key in named if group in keys]
    assert len(ours) > 10
    assert [(group, key) for group, key in ours if key not in keys[group]["properties"]] == []


def inspect(rocready, files, gpu):
    for name, content in files.items():
        rocready.write(f"site/{name}", content)
    return rocready("inspect", "--json", "site", "--for", gpu)


def test_code_that_needs_xnack(rocready):
    result = inspect(rocready, {"a.so": library(bundle("gfx90a:xnack+"))}, "gfx90a")
    summary = "site/a.so runs on gfx90a only with xnack on or sramecc off"
    assert found(result, "gfx-feature-needed") == ("warning", summary, "it has gfx90a:xnack+")


def test_kernel_files_for_other_gpus_beside_a_library_that_fits(rocready):
    files = {"a_gfx942.co": elf(machine=224, flags=0x54C, abi=3), "b.so": library(bundle("gfx1100"))}
    result = inspect(rocready, files, "gfx1100")
    severity, summary, evidence = found(result, "gfx-kernels-absent")
    assert (result.status, severity, summary) == (0, "warning", "some kernel files have no version for gfx1100")
    assert re.fullmatch(r"site/.*\*: gfx942", evidence)


def test_a_library_that_is_cut_short(rocready):
    whole = library(bundle("gfx942"))
    result = inspect(rocready, {"cut.so": whole[:-200], "whole.so": whole}, "gfx942")
    severity, _, evidence = found(result, "unreadable-file")
    assert (result.outcome, severity, evidence.split(":")[0]) == ((2, "unknown", []), "warning", "site/cut.so")


def test_a_failed_call_that_names_no_cause(rocready):
    line = "torch.AcceleratorError: HIP error: unknown error"
    result = rocready("explain", "--json", rocready.write("train.log", f"{line}\n"))
    severity, _, evidence = found(result, "gpu-call-failed")
    assert (severity, evidence) == ("error", f"line 1: {line}")


def test_a_token_that_is_given_as_a_variable(rocready):
    token = "hf_" + "aB3" * 12
    result = rocready.run("--dry-run", "--cpu", "-e", f"HF_TOKEN={token}", "--", "true")
    summary = "HF_TOKEN was given as an ordinary variable, and is treated as a secret"
    assert (found(result, "secret-in-env"), token in result.out + result.err) == (("warning", summary), False)


def test_a_token_that_is_given_as_an_argument(rocready):
    token = "hf_" + "aB3" * 12
    result = rocready.run(*QUICK, "--", "true", "--hub-token", token)
    severity, summary = found(result, "secret-in-args")
    assert (severity, "looks like a credential" in summary, token in result.out) == ("warning", True, False)


def test_outputs_where_there_is_no_store(rocready):
    result = rocready.job(f"command: ['true']\noutputs: out\n{section()}", "--dry-run")
    severity, summary = found(result, "outputs-not-kept")
    assert (result.status, severity, "deleted with its instance" in summary) == (0, "warning", True)


def test_a_stop_that_no_node_confirms(rocready, clock):
    class Unconfirming(kubeflow.Cluster):
        def answer(self, request):
            return (200, {}) if request.method == "DELETE" else super().answer(request)

    with Unconfirming(clock) as cluster:
        use_cluster(rocready, cluster.url, {})
        cluster.pods = [kubeflow.pod({"waiting": {"reason": "ContainerCreating"}})]
        process = rocready.start(*kubeflow.RUN)
        wait_for(lambda: len(cluster.watches) == 3, "the watches")
        process.terminate()
        wait_for(lambda: any(request.method == "DELETE" for request in list(cluster.requests)), "the deletion")
        wait_for(lambda: cluster.tick() or process.poll() is not None, "the keeper to give up")
        result = finish(process)
    assert (result.json["state"], *found(result, "k8s-left-running")) == (
        "stopped",
        "warning",
        "some of the job's pods may still be running",
        "their nodes have not confirmed that they stopped",
    )


def test_a_run_that_waits_for_approval(rocready, tmp_path):
    with polyaxon.Polyaxon() as server:
        server.status = "created"
        server.steps["GET 1"] = lambda _request: (200, {"uuid": "1", "status": server.status, "pending": "approval"})
        rocready.env.update(HOME=str(tmp_path / "user"), POLYAXON_HOST=server.url)
        process = polyaxon.start(rocready, server)
        run = rocready.newest()
        wait_for(lambda: "[polyaxon-approval]" in rocready("logs", run).err, "word of the approval")
        assert rocready("stop", "--now", run).status == 0
        severity, summary, address = found(finish(process), "polyaxon-approval")
    assert (severity, summary, address.startswith(server.url)) == ("note", "the run waits for approval", True)
