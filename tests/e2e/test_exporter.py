"""`exporter`, over loopback."""

import contextlib
import http.client
import json
import re
import resource
import socket
import sqlite3
import subprocess
import urllib.parse

import pytest
from harness import PATIENCE, PEERS, PROJECT, QUICK, finish, need, peak_mib, wait_for
from machines import MI300X, RX7900XTX, Machine, Network, misbehaving_reads


def samples(text, name):
    """Each sample of a metric, as its labels and its value."""
    found = re.findall(rf"^{name}(?:\{{(.*)\}})? (\S+)$", text, re.MULTILINE)
    return [(dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value)) for labels, value in found]


def values(text, name):
    return [value for _, value in samples(text, name)]


class Exporter:
    def __init__(self, rocready, root, *words, **options):
        self.process = rocready.start("exporter", "--root", root, *(words or ("--listen", "0")), **options)
        url = urllib.parse.urlsplit(self.process.stdout.readline().decode().split()[1])
        self.address = (url.hostname, url.port)

    def connect(self):
        return http.client.HTTPConnection(*self.address, timeout=PATIENCE)

    def get(self, path="/metrics", method="GET"):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path / "machine", MI300X, MI300X, RX7900XTX)
    machine.put("proc/sys/kernel/hostname", 'gpu "a"\\1')
    machine.put(f"{machine.pci(1)}/ras/umc_err_count", "ue: 2\nce: 7")
    (machine.root / machine.pci(2) / "ras/umc_err_count").unlink()
    return machine


def test_the_figures_and_their_names(rocready, machine):
    for words in (["true"], ["false"], ["false"], ["no-such-program"]):
        rocready.run(*QUICK, "--", *words)
    text = rocready("exporter", "--root", machine.root, "--textfile", "-").out
    assert values(text, "gpu_junction_temperature") == [50, 51, 52]
    assert values(text, "gpu_used_vram") == [49152, 49152, 6144]
    assert values(text, "gpu_package_power") == [300] * 3
    assert values(text, "gpu_health") == [1, 0]  # the third counts no errors, so its health is not known
    assert values(text, "gpu_ecc_correct_umc") == values(text, "gpu_ecc_correct_total") == [0, 7]
    assert "gpu_edge_temperature" not in text
    labels = samples(text, "gpu_clock")[2][0]
    assert (labels["gpu_id"], labels["clock_type"], labels["hostname"]) == ("2", "system", 'gpu \\"a\\"\\\\1')
    assert {(labels["verdict"], labels["cause"]): count for labels, count in samples(text, "rocready_runs")} == {
        ("unknown", "none"): 1,
        ("fail", "workload-failed"): 2,
        ("fail", "missing-file"): 1,
    }
    manual = (PROJECT / "docs/monitoring.md").read_text()
    assert [
        name
        for name in re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)
        if f"`{name}`" not in manual and "_umc" not in name
    ] == []


def test_a_devices_figures_are_not_repeated_for_its_partitions(rocready, tmp_path):
    text = rocready(
        "exporter", "--root", Machine(tmp_path / "m", MI300X, MI300X, partitions=8).root, "--textfile", "-"
    ).out
    assert (sum(values(text, "gpu_package_power")), values(text, "gpu_health"), values(text, "gpu_nodes_total")) == (
        600,
        [1] * 16,
        [16],
    )


def test_it_serves_fresh_figures_on_loopback(rocready, machine):
    exporter = Exporter(rocready, machine.root)
    assert exporter.address[0] == "127.0.0.1"
    assert values(exporter.get()[1], "gpu_gfx_activity") == [40] * 3
    machine.put(f"{machine.pci(0)}/gpu_busy_percent", 99)
    wait_for(lambda: values(exporter.get("/metrics?x=1")[1], "gpu_gfx_activity")[0] == 99, "the new figure")
    assert [exporter.get(*words)[0] for words in (["/"], ["/other"], ["/metrics", "POST"])] == [200, 404, 501]
    assert exporter.get(method="HEAD") == (200, "")
    assert "Address already in use" in rocready("exporter", "--listen", str(exporter.address[1])).err
    exporter.process.terminate()
    assert finish(exporter.process).status == 143


def test_it_listens_beyond_loopback_only_if_told_to(rocready, machine):
    with contextlib.closing(Network()) as network:
        rocready.prefix = network.prefix(0)
        assert Exporter(rocready, machine.root, "--root", machine.root).address == ("127.0.0.1", 5000)
        assert Exporter(rocready, machine.root, "--listen", ":5001").address in [("::", 5001), ("0.0.0.0", 5001)]
        rocready.prefix = []


def test_the_text_file_is_written_once_or_kept_fresh(rocready, machine):
    path = rocready.folder / "gpu.prom"
    assert rocready("exporter", "--root", machine.root, "--textfile", path).status == 0
    assert (values(path.read_text(), "gpu_nodes_total"), path.stat().st_mode & 0o044) == ([3], 0o044)
    rocready.start("exporter", "--root", machine.root, "--textfile", path, "--interval", "0.2")
    machine.put(f"{machine.pci(0)}/gpu_busy_percent", 99)
    wait_for(lambda: values(path.read_text(), "gpu_gfx_activity")[0] == 99, "the new figure")
    assert "cannot write" in rocready("exporter", "--textfile", "nosuch/gpu.prom").err


def test_a_hung_gpu_is_unhealthy_and_the_rest_are_served(rocready, machine, tmp_path):
    exporter = Exporter(rocready, machine.root, env=misbehaving_reads(tmp_path, "hwmon3/temp2_input", "hang"))
    text = exporter.get()[1]
    assert (values(text, "gpu_health")[0], values(text, "gpu_junction_temperature")) == (0, [51, 52])


def test_records_that_cannot_be_read_cost_only_their_metric(rocready, machine):
    rocready.home.mkdir()
    (rocready.home / "records.db").write_bytes(b"not a database" * 100)
    text = rocready("exporter", "--root", machine.root, "--textfile", "-").out
    assert (values(text, "rocready_records_readable"), values(text, "gpu_nodes_total")) == ([0], [3])


@pytest.mark.parametrize("descriptors", [None, 256], ids=["room for all", "too few descriptors"])
def test_a_thousand_slow_or_idle_clients_keep_no_scrape_out(rocready, machine, descriptors):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    rocready.prefix = ["prlimit", f"--nofile={descriptors}"] if descriptors else []
    exporter = Exporter(rocready, machine.root)
    exporter.get()
    before = peak_mib(exporter.process.pid)
    habits = [b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nX: " + b"y" * 4000, b"GET /metrics HTTP/1.1\r\n\r\n" * 20]
    with contextlib.ExitStack() as clients:
        for number in range(1000):
            with contextlib.suppress(ConnectionError):
                clients.enter_context(socket.create_connection(exporter.address)).sendall(habits[number % 4])
        assert values(exporter.get()[1], "gpu_nodes_total") == [3]
        assert peak_mib(exporter.process.pid) - before < 12


@pytest.mark.platforms
def test_memory_is_flat_over_100_000_scrapes(rocready, capture):
    exporter = Exporter(rocready, capture("composed-mi308x-8"))
    peaks = []
    for _ in range(1000):
        with contextlib.closing(exporter.connect()) as connection:
            for _ in range(100):
                connection.request("GET", "/metrics")
                assert connection.getresponse().read().startswith(b"# HELP gpu_nodes_total")
        peaks.append(peak_mib(exporter.process.pid))
    assert peaks[-1] - peaks[len(peaks) // 4] < 1.5


@pytest.fixture
def promtool():
    need((PEERS / "prometheus").exists(), "Prometheus; run `make test-platforms`")
    return lambda *words, **options: subprocess.run(
        [PEERS / "prometheus/usr/bin/promtool", *words], capture_output=True, text=True, **options
    )


@pytest.mark.platforms
@pytest.mark.parametrize("name", ["composed-mi308x-8", "mi308x-8-cpx", "rx6900xt", "phoenix", "hd7870", "no-amd"])
def test_promtool_finds_no_fault_with_the_metrics(rocready, capture, promtool, name):
    rocready.run(*QUICK, "--", "false")
    checked = promtool("check", "metrics", input=rocready("exporter", "--root", capture(name), "--textfile", "-").out)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


@pytest.mark.platforms
def test_each_alert_fires_when_it_should(promtool):
    checked = promtool("test", "rules", PROJECT / "tests/fixtures/alerts-test.yaml")
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.platforms
def test_prometheus_scrapes_it_and_raises_an_alert(rocready, machine, promtool):
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(PROJECT / "contrib/rocready-alerts.yaml")],
        "scrape_configs": [{"job_name": "gpus", "static_configs": [{"targets": ["127.0.0.1:5000"]}]}],
    }
    words = [
        f"--config.file={rocready.write('prometheus.yml', json.dumps(settings))}",
        "--web.listen-address=127.0.0.1:9090",
    ]
    with contextlib.closing(Network()) as network:
        rocready.prefix = network.prefix(0)
        Exporter(rocready, machine.root, "--listen", "5000")
        rocready.prefix = []
        programs = [[*network.prefix(0), PEERS / "prometheus/usr/bin" / name] for name in ("prometheus", "promtool")]
        rocready.started.append(
            subprocess.Popen(
                [*programs[0], *words, f"--storage.tsdb.path={rocready.folder}/data"], stderr=subprocess.DEVNULL
            )
        )

        def query(expression):
            answer = subprocess.run(
                [*programs[1], "query", "-o", "json", "instant", "http://127.0.0.1:9090", expression],
                capture_output=True,
            )
            return json.loads(answer.stdout or "[]")

        assert wait_for(lambda: query("sum(gpu_junction_temperature)"), "a scrape")[0]["value"][1] == "153"
        [alert] = wait_for(lambda: query("ALERTS"), "an alert")
        assert (alert["metric"]["alertname"], alert["metric"]["gpu_id"]) == ("AmdGpuUnhealthy", "1")


def test_records_that_are_locked_hold_up_no_gpu_figure(rocready, machine):
    rocready.run(*QUICK, "--", "true")
    with contextlib.closing(sqlite3.connect(rocready.home / "records.db")) as store:
        store.execute("BEGIN EXCLUSIVE")
        text = rocready("exporter", "--root", machine.root, "--textfile", "-").out
    assert (values(text, "rocready_records_readable"), values(text, "gpu_nodes_total")) == ([0], [3])


def test_a_divided_devices_vram_is_whole_even_if_only_kfd_says_it(rocready, capture):
    text = rocready("exporter", "--root", capture("mi308x-8-cpx"), "--textfile", "-").out
    assert values(text, "gpu_total_vram") == [206141652992 >> 20] * 8
