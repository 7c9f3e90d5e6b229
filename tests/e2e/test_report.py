"""Records as pages. The Markdown is read by GitHub's own renderer, and both are then read as HTML."""

import copy
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from fleets import benchmarked, fleet, verified
from harness import QUICK, need
from ledgers import imported, variant
from machines import with_fault

HOSTILE = (
    '</pre></title></svg><script>alert(1)</script><img src=x onerror="a"> [a](http://a.example) www.a.example'
    " **b** _c_ `d` ``` ~~e~~ &amp; \\| | # '"
)
TEXT_TAGS = {"h1", "h2", "h3", "p", "strong", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}
PAGE_TAGS = {"html", "head", "meta", "title", "style", "body", "header", "main", "section", "footer", "article"}
PAGE_TAGS |= {"div", "span", "b", "i", "dl", "dt", "dd", "details", "summary"}
PAGE_TAGS |= {"svg", "g", "path", "rect", "text", "circle", "polyline", "polygon"}


class Element:
    def __init__(self, tag, attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def all(self, tag=None, of_class=""):
        for child in self.children:
            if not isinstance(child, str):
                classes = set(child.attributes.get("class", "").split())
                if tag in (None, child.tag) and set(of_class.split()) <= classes:
                    yield child
                yield from child.all(tag, of_class)

    def texts(self, tag, of_class=""):
        return [element.text for element in self.all(tag, of_class)]

    @property
    def rows(self):
        fields = [list(pair) for pair in zip(self.texts("dt"), self.texts("dd"))]
        return fields + [cells for row in self.all("tr") if (cells := row.texts("td"))]

    def picture(self, title):
        (found,) = [svg for svg in self.all("svg") if svg.attributes["aria-label"] == title]
        return found


class Reader(HTMLParser):
    """Stricter than a browser: every element must be closed, and in order."""

    def __init__(self, text):
        super().__init__()
        self.open = [Element("")]
        self.feed(text)
        (self.page,) = self.open

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, attrs))
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def page_of(rocready, form, *run):
    result = rocready("records", *run, "--format", form)
    assert result.status == 0, result
    text = result.raw.decode()
    assert "\x1b" not in text
    if form == "md":
        need(shutil.which("cmark-gfm"), "cmark-gfm")
        command = ["cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough"]
        text = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    page = Reader(text).page
    for element in page.all():
        assert element.tag in (TEXT_TAGS if form == "md" else TEXT_TAGS | PAGE_TAGS)
        for name, value in element.attributes.items():
            assert not re.match("on|src|href|style", name)
            assert name == "aria-label" or not re.search(r"\b(nan|inf)\b", value)
    assert not re.search(r"url\(|@import", "".join(page.texts("style")))
    return page


def report(rocready, record, form="html"):
    imported(rocready, record)
    return page_of(rocready, form, record["id"])


both_forms = pytest.mark.parametrize("form", ["md", "html"])


@both_forms
def test_a_pass_and_a_failure(recorded, form):
    page = page_of(recorded.rocready, form, recorded.passed["id"])
    assert page.texts("h1") == ["cnn"]
    assert page.texts("strong")[0].endswith("pass")
    for row in (
        ["devices", "2 \u00d7 AMD Instinct MI300X"],
        ["amdgpu driver", "6.16.13"],
        ["env.LR", "0.1"],
        ["the whole set", recorded.passed["fingerprint"]],
    ):
        assert row in page.rows
    checks = [check["name"] for check in recorded.passed["nodes"][0]["gpus"][0]["checks"]]
    assert [row[0] for row in page.rows if row[1:3] == ["ok", "all 2"]] == checks
    assert page.texts("pre")[-1].strip() == "training in . with ***"

    page = page_of(recorded.rocready, form, recorded.failed["id"])
    assert page.texts("strong")[0].endswith("fail")
    assert recorded.failed["findings"][0]["summary"] in page.texts("h3")[0]
    assert ["exit code", "1"] in page.rows


@both_forms
def test_a_log_stays_text_and_loses_its_credentials(rocready, form):
    rocready.write("say.sh", 'seq 100; printf "1%%\\r\\033[31m99%%\\r\\n%s\\nkey $2\\n" "$TEXT"; exit 3')
    run = rocready.run(*QUICK, "-e", f"TEXT={HOSTILE}", "--", "sh", "say.sh", "--api-key", "sesame-sesame").json
    page = page_of(rocready, form, run["id"])
    assert page.texts("pre")[-1].strip().split("\n") == [*map(str, range(64, 101)), "99%", HOSTILE, "key ***"]
    assert ["env.TEXT", HOSTILE] in page.rows
    assert "sesame" not in page.text
    assert str(rocready.folder) not in page.text


def rewritten(value, change, depth=0):
    """With every value and free-form key changed, but for what an import insists on."""
    if isinstance(value, dict):
        kept = ("id", "format", "state", "verdict", "created_at", "finished_at", "rehearsal", "checks_skipped")
        kept += ("job_fingerprint", "fingerprint")
        return {key: each if key in kept else rewritten(each, change, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [rewritten(each, change, depth + 1) for each in value]
    return change(value) if depth > 1 or type(change(value)) is type(value) is str else value


@pytest.fixture
def everything(recorded):
    record = benchmarked(verified(fleet(recorded.passed, 1, nodes=2, devices=2)))
    record["pairs"] = [{"a": 0, "b": 1, "outcome": "ok", "bus_gbps": 44}]
    record["service"] = {"startup_ms": 900, "requests": 50, "errors": 2, "latency_ms": {"p50": 10, "max": 40}}
    return record | {"findings": copy.deepcopy(recorded.failed["findings"]), "transport": "IB"}


@both_forms
def test_every_text_of_an_imported_record_stays_text(rocready, everything, form):
    record = rewritten(everything, lambda value: f"{HOSTILE}\n# \x1b[2J" if isinstance(value, str) else value)
    record["workload"]["metrics"] = {HOSTILE: record["workload"]["metrics"]["loss"]}
    record["findings"][0]["fix"] = f"`{HOSTILE}"
    page = report(rocready, record, form)
    assert [heading.startswith(HOSTILE) for heading in page.texts("h1")] == [True]
    assert ["amdgpu driver", f"{HOSTILE}\\n# \\x1b[2J"] in page.rows
    assert page_of(rocready, form).rows[0][2] == f"{HOSTILE}\\n# \\x1b[2J"


@pytest.mark.parametrize("odd", [None, 0, -1, 1e-320, 9e17, 1e308, "text", [], {}])
def test_any_value_in_any_place_gives_a_sound_page(rocready, everything, odd):
    assert "Evidence" in report(rocready, rewritten(everything, lambda _: odd)).texts("h2")


@both_forms
def test_the_figures_of_verify_and_bench(rocready, everything, form):
    everything["nodes"][1]["gpus"][0]["features"][2].update(outcome="wrong", error=0.4, detail="far off")
    everything["peer_copies"][3].update(gbps=3, outcome="slow")
    everything["benchmarks"][6].update(median=130.74, low=130, high=131, outcome="slow", detail="clocks")
    rows = report(rocready, everything, form).rows
    for row in (
        ["fp16", "ok", "all 4", "0.00013", "0.001", "12 ms", "-"],
        ["bf16", "wrong", "GPU 0 (node 1)", "0.4", "0.01", "12 ms", "far off"],
        ["all-reduce", "ok", "4", "315.1 GB/s", "180 GB/s", "1 GiB", "30 \u00b5s"],
        ["1", "2", "3 GB/s", "25.75 GB/s", "48.5 GB/s", "1 to 0", "slow"],
        ["0", "1", "ok", "44 GB/s"],
        ["matmul bf16", "node 1, GPU 0", "slow", "130.7 TFLOPS", "130 to 131", "10%", "20%", "clocks"],
        ["node 1, GPU 1", "88%", "610 W", "74 \u00b0C", "141 GiB"],
        ["failed", "2"],
    ):
        assert row in rows


def test_a_real_verify_in_which_a_rank_sends_wrong_values(rocready):
    env = with_fault("sends:1:all_reduce")
    record = rocready("verify", "--json", "--cpu", "--gpus", "3", "--level", "node", env=env).json
    page = page_of(rocready, "html", record["id"])
    starts = [row[:3] for row in page.rows]
    for start in (["bf16", "ok", "all 3"], ["all-gather", "ok", "3"], ["all-reduce", "wrong", "3"], ["0", "2", "ok"]):
        assert start in starts
    assert len(page.picture("Peer copies").texts("rect", "cell")) == 6
    assert len(page.picture("Bus bandwidth, 3 ranks").texts("polyline")) == 1
    bad = page.picture("Bus bandwidth between pairs of ranks").texts("rect", "bad")
    assert sorted(cell[:6] for cell in bad) == ["0 to 1", "1 to 0", "1 to 2", "2 to 1"]


def test_a_chart_puts_values_on_its_axes_and_leaves_gaps(rocready, recorded):
    record = fleet(recorded.passed, 1, devices=1)
    telemetry = record["nodes"][0]["telemetry"]
    telemetry["seconds"] = [0, 10, 20, 30, 40]
    telemetry["gpus"][0].update(power_w=[0, 200, None, 400, 100], temperature_c=[None] * 5)
    page = report(rocready, record)
    chart = page.picture("Power")
    at = {text.text: (float(text.attributes["x"]), float(text.attributes["y"]) - 4) for text in chart.all("text")}
    expected = [[("0 s", "0"), ("10 s", "200")], [("30 s", "400"), ("40 s", "100")]]
    assert [line.attributes["points"].split() for line in chart.all("polyline")] == [
        [f"{at[x][0]:.1f},{at[y][1]:.1f}" for x, y in stretch] for stretch in expected
    ]
    assert "Temperature" not in page.texts("h3")


@pytest.mark.parametrize(
    ("shape", "boxes", "xgmi", "pcie"),
    [
        ({"devices": 1}, ["GPU 0"], 0, 0),
        ({"devices": 8, "hive": 4}, list("01234567"), 12, 16),
        ({"devices": 8, "partitions": 8}, [f"{first}-{first + 7}" for first in range(0, 64, 8)], 28, 0),
    ],
)
def test_the_topology_has_a_box_for_each_device_and_an_arc_for_each_link(rocready, recorded, shape, boxes, xgmi, pcie):
    picture = report(rocready, fleet(recorded.passed, 1, **shape)).picture("GPUs")
    assert picture.texts("text", "name") == boxes
    assert [len(picture.texts("path", f"link {kind}")) for kind in ("c0", "dim")] == [xgmi, pcie]


def test_many_devices_are_a_matrix(rocready, recorded):
    page = report(rocready, fleet(recorded.passed, 1, devices=64))
    assert [len(page.picture("GPUs").texts("rect", kind)) for kind in ("good", "c0", "dim")] == [64, 64 * 7, 64 * 56]
    assert ["9", "NUMA 0", "8, 10-15", "0-7, 16-63"] in page.rows
    assert len(page.picture("Power").texts("polygon")) == 1


def test_nodes_that_are_alike_are_drawn_once_and_a_failed_one_first(rocready, recorded):
    record = fleet(recorded.passed, 1, nodes=40)
    record["nodes"][17]["gpus"][5]["checks"][0]["outcome"] = "wrong"
    page = report(rocready, record)
    assert [title for title in page.texts("h3") if "of node" in title] == [
        "GPUs of node 17",
        "GPUs of nodes 0-16, 18-39",
    ]
    assert page.picture("Nodes").texts("rect", "bad") == ["node 17: gpu-17"]
    assert page.picture("GPUs of node 17").texts("rect", "bad") == ["GPU 5: AMD Instinct MI300X 0000:15:00.0"]
    assert "64 more rows are in the record's JSON" in page.text


def test_the_formats_of_a_list_and_of_a_record(rocready, recorded):
    assert page_of(rocready, "md").rows == []
    imported(rocready, first := fleet(recorded.passed, 1), fleet(recorded.passed, 2))
    rocready.env["TZ"] = "JST-9"
    assert [row[:4] for row in page_of(rocready, "md", "-n", "1").rows] == [
        ["000000000002", "cnn", "local", "2026-01-02 12:00"]
    ]
    for run in ([], [first["id"]]):
        assert rocready("records", *run, "--format", "json").out == rocready("records", *run, "--json").out
        assert rocready("records", *run, "--format=text").out == rocready("records", *run).out
    assert "must be text, json, md or html, not 'pdf'" in rocready("records", "--format", "pdf").err
    assert "give one" in rocready("records", "--format", "md", "--json").json["error"]


def test_the_text_names_a_feature_that_gave_a_wrong_answer(rocready, recorded):
    record = variant(recorded.passed, 1, verdict="fail")
    record["nodes"][0]["gpus"][0]["features"] = [{"name": "bf16", "outcome": "wrong"}]
    imported(rocready, record)
    assert re.search(r"^  GPU 0 .*, bf16: wrong$", rocready("records", record["id"]).out, re.MULTILINE)
