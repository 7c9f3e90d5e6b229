"""`gpus` and `topo`, on captured and made-up machines."""

import csv
import ctypes
import errno
import io
import os
import random
import shutil
import struct
from collections import Counter

import pytest
from harness import SHARED, need, read_table
from machines import CAPTURES, MI300X, NODES, RADEON_610M, RX7900XTX, Machine, enter, misbehaving_reads


def table_row(path, name):
    need(path.exists(), "the captured machines in ../shared")
    return next(row for row in read_table(path) if name in row.values())


def gpus(rocready, root, **options):
    result = rocready("gpus", "--json", "--root", root, **options)
    assert result.status == 0
    return result.json["gpus"]


def fields(gpu, *keys):
    return tuple(gpu[key] for key in keys)


@pytest.mark.parametrize("name", CAPTURES)
def test_each_capture_gives_its_expected_values(rocready, capture, name):
    expected = table_row(SHARED / "machines/expected.tsv", name)
    root = capture(name)
    found = gpus(rocready, root)
    assert len(found) == int(expected["gpus"])
    if found:
        assert found[0]["pci_id"] == expected["pci_id"]
        assert str(found[0]["vram_bytes"] or "-") == expected["vram_bytes"]
        assert found[0]["gfx"] == expected["gfx"] or (found[0]["gfx"] or "") in expected["note"]

    links = rocready("topo", "--json", "--root", root).json["links"]
    pairs = Counter(link["type"] for link in links if link["from"] < link["to"])
    assert ",".join(f"{kind}:{count}" for kind, count in pairs.items()) == expected["links"].replace("none", "").strip(
        "-"
    )
    assert len(links) == 2 * sum(pairs.values())
    assert found == gpus(rocready, SHARED / "machines" / f"{name}.tar.gz")
    for command in ("gpus", "topo"):
        assert max(map(len, rocready(command, "--root", root).out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("phoenix", {"temperature_c": 25, "power_w": 3.142, "use_percent": 0, "memory_bytes": 31433977856}),
        ("strixpoint", {"temperature_c": 38, "power_w": 9.087, "compute_units": 12, "memory_bytes": 16441004032}),
        ("vangogh", {"temperature_c": 56, "power_w": 3.218, "memory_used_bytes": None, "integrated": True}),
        ("rx6900xt", {"edge_temperature_c": 56, "temperature_c": 59, "power_w": 36, "hip_index": None}),
        ("rx9070", {"junction_temperature_c": 52, "use_percent": 25, "name": "AMD Radeon RX 9070 series"}),
        ("hd7870", {"temperature_c": 27, "fan_percent": 20, "unavailable": "its driver is radeon, not amdgpu"}),
        ("w6600m", {"render_node": "/dev/dri/renderD129", "compute_units": 28, "power_w": None, "processes": None}),
        ("mi210-8", {"pci_address": "0000:63:00.0", "smi_index": 3, "numa_node": 0, "ecc_correctable": None}),
        ("mi308x-8-cpx", {"partition": 0, "partition_count": 4, "compute_units": 20, "temperature_c": None}),
    ],
)
def test_what_each_capture_shows_and_lacks(rocready, capture, name, expected):
    gpu = gpus(rocready, capture(name))[0]
    assert {key: gpu[key] for key in expected} == expected


@pytest.mark.parametrize(
    "name",
    [f"composed-v1.{revision}.bin" for revision in range(4, 10)]
    + [
        f"real-v{name}.bin"
        for name in ("1.3-rx7600", "1.3-rx7800xt", "2.1-7840hs", "2.2-5600g", "3.0-ai365", "3.0-aimax395")
    ],
)
def test_gpu_metrics_stands_in_for_missing_files(rocready, tmp_path, name):
    expected = table_row(SHARED / "machines/gpu_metrics/expected.tsv", name)
    machine = Machine(tmp_path / "machine", MI300X, driver=False)
    machine.put(f"{machine.pci(0)}/gpu_metrics", (SHARED / "machines/gpu_metrics" / name).read_bytes())
    [gpu] = gpus(rocready, machine.root)
    assert gpu["temperature_c"] == float(expected["temp_c"])
    units_are_known = not expected["version"].startswith("2.")
    assert fields(gpu, "power_w", "use_percent") == (
        (float(expected["power_w"]), int(expected["busy_raw"])) if units_are_known else (None, None)
    )


def test_hip_numbers_follow_the_variables_and_the_table_says_which(rocready, tmp_path):
    root = Machine(tmp_path / "machine", *[MI300X] * 4).root
    variables = {
        "ROCR_VISIBLE_DEVICES": "3,GPU-a000000000000002,0",
        "HIP_VISIBLE_DEVICES": "1,0",
        "CUDA_VISIBLE_DEVICES": "2",
    }
    assert [fields(gpu, "hip_index", "smi_index", "hidden_by") for gpu in gpus(rocready, root, env=variables)] == [
        (None, 0, "HIP_VISIBLE_DEVICES"),
        (None, 1, "ROCR_VISIBLE_DEVICES"),
        (0, 2, None),
        (1, 3, None),
    ]
    assert (
        "GPU 0-1,3: hidden by CUDA_VISIBLE_DEVICES='2'"
        in rocready("gpus", "--root", root, env={"CUDA_VISIBLE_DEVICES": "2"}).out
    )


def test_a_mixed_machine_shows_the_memory_that_each_really_has(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", RADEON_610M, RX7900XTX)
    machine.put(f"{NODES}/1/mem_banks/0/properties", f"size_in_bytes {16 << 30}")
    for number in (0, 1):
        machine.put(f"{machine.pci(number)}/mem_info_gtt_used", 1 << 30)
    assert [fields(gpu, "integrated", "vram_bytes", "memory") for gpu in gpus(rocready, machine.root)] == [
        (True, 512 << 20, "1.0/16G"),
        (False, 24 << 30, "6.0/24G"),
    ]


def test_sixty_four_partitions(rocready, tmp_path):
    root = Machine(tmp_path / "machine", *[MI300X] * 8, partitions=8).root
    found = gpus(rocready, root)
    assert [fields(gpu, "index", "pci_index", "partition") for gpu in found] == [(n, n // 8, n % 8) for n in range(64)]
    assert fields(found[63], "compute_memory_bytes", "vram_bytes", "compute_units", "temperature_c") == (
        24 << 30,
        192 << 30,
        38,
        57,
    )
    lines = rocready("gpus", "--root", root).out.splitlines()
    assert (lines[1].split()[-1], lines[2].split()[-4:]) == ("48.0/192G", ['"'] * 4)
    assert max(map(len, lines)) <= 80
    assert rocready("topo", "--root", root).out.splitlines()[8].startswith("56-63")
    assert rocready("topo", "--partitions", "--root", root).out.splitlines()[64].startswith("63")


def test_a_container_that_sees_some_of_the_nodes(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", *[MI300X] * 3)
    (machine.root / "dev/dri/renderD129").unlink()
    denied = misbehaving_reads(tmp_path, "nodes/1/properties", errno.EPERM)
    assert [
        fields(gpu, "pci_address", "hip_index", "unavailable") for gpu in gpus(rocready, machine.root, env=denied)
    ] == [
        ("0000:11:00.0", None, "its render node was not passed in here"),
        ("0000:12:00.0", 0, None),
        ("0000:10:00.0", None, "it is not on this container's device list"),
    ]


def test_wsl2_is_explained(rocready, tmp_path):
    machine = Machine(tmp_path / "machine")
    machine.put("dev/dxg", "")
    result = rocready("gpus", "--root", machine.root)
    assert (result.status, "This is WSL2" in result.out) == (0, True)
    assert rocready("gpus", "--json", "--root", machine.root).json["machine"]["dxg"] is True


def test_columns_and_csv(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X._replace(device=0xFFFF))
    machine.put(f"{machine.pci(0)}/product_name", 'New "X", rev 2')
    root = ("--root", machine.root)
    assert (
        rocready("gpus", *root, "--columns", "GPU,sclk,pcie,fan").out.split()
        == "GPU SCLK LINK FAN 0 2100MHz 16GT/s x16 -".split()
    )
    assert rocready("gpus", *root, "-o", "+uuid").out.splitlines()[1].endswith("GPU-a000000000000000")
    assert "did you mean power_w?" in rocready("gpus", *root, "-o", "powr_w").err

    [row] = csv.DictReader(io.StringIO(rocready("gpus", *root, "--csv").out))
    [gpu] = gpus(rocready, machine.root)
    assert fields(row, "name", "gfx", "power_w", "fan_rpm") == ('New "X", rev 2', "gfx942", "300", "")
    assert [*row, "processes"] == list(gpu)
    assert list(row) == [line.split()[0] for line in rocready("gpus", "--list-columns").out.splitlines()]


def test_errors_are_added_up_under_either_name(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X)
    for name, text in {
        "umc_err_count": "ue: 1\nce: 20\nde: 3",
        "aca_umc": "ue: 1\nce: 20\nde: 3",
        "aca_gfx": "ue: 0\nce: 5",
        "sdma_err_count": "Query currently inaccessible",
        "gpu_vram_bad_pages": "0x1 : 0x1000 : R\n0x2 : 0x1000 : P",
    }.items():
        machine.put(f"{machine.pci(0)}/ras/{name}", text)
    assert fields(
        gpus(rocready, machine.root)[0], "ecc_correctable", "ecc_uncorrectable", "ecc_deferred", "retired_pages"
    ) == (25, 1, 3, 2)


def test_the_link_is_the_slots_not_the_cards_own_switchs(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", RX7900XTX)
    for address, pci_id, width in (
        ("0000:00:01.1", "1022:14DB", 2),
        ("0000:01:00.0", "1002:1478", 4),
        ("0000:02:00.0", "1002:1479", 16),
    ):
        machine.add_pci(address, 0x060400, pci_id)
        machine.put(f"sys/bus/pci/devices/{address}/current_link_width", width)
    machine.move_behind(machine.address(0), "pci0000:00/0000:00:01.1/0000:01:00.0/0000:02:00.0")
    assert "GPU 0: its PCIe link is 16GT/s x4 of 16GT/s x16" in rocready("gpus", "--root", machine.root).out


def test_processes_are_named_only_when_that_is_safe(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X, RX7900XTX)
    machine.add_process(100, "tr\033[2Jain", {0: 2048, 1: 0})
    machine.add_process(200, "another-process", {1: 1024}, device="/var/log/x")
    machine.add_process(300, "Xorg", {}, device="/dev/dri/card0")
    machine.link("proc/300/fd/4", "/dev/dri/renderD129")
    for fd in (3, 4):
        machine.put(f"proc/300/fdinfo/{fd}", "drm-client-id:\t7\ndrm-pdev:\t0000:11:00.0\ndrm-memory-vram:\t64 KiB")

    def listed():
        return [[tuple(process.values()) for process in gpu["processes"]] for gpu in gpus(rocready, machine.root)]

    assert listed() == [
        [(100, "tr\033[2Jain", 2048, "compute")],
        [(300, "Xorg", 65536, "graphics"), (200, None, 1024, "compute")],
    ]
    assert "\033" not in rocready("gpus", "--root", machine.root).out
    machine.link("proc/self/ns/pid", "pid:[4026532999]")
    assert listed() == [[(100, None, 2048, "compute")], [(200, None, 1024, "compute")]]


class Watcher:
    """Which files in some folders are opened, by inotify. Opening one with O_PATH does not reach its driver."""

    def __init__(self, root, *folders):
        libc = ctypes.CDLL(None)
        self._fd = libc.inotify_init1(os.O_NONBLOCK)
        for folder in folders:
            assert libc.inotify_add_watch(self._fd, os.fsencode(root / folder), 0x20) > 0

    def opened(self):
        events, names = os.read(self._fd, 1 << 20), set()
        while events:
            length = struct.unpack_from("iIII", events)[3]
            names.add(events[16 : 16 + length].rstrip(b"\0").decode())
            events = events[16 + length :]
        os.close(self._fd)
        return names - {""}


def test_looking_opens_no_device_and_wakes_no_gpu(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", RX7900XTX)
    machine.put(f"{machine.pci(0)}/power/runtime_status", "suspended")
    machine.put(f"{machine.pci(0)}/gpu_metrics", "")
    enter(rocready, machine.root)
    rocready("--version")
    watcher = Watcher(machine.root, "dev", "dev/dri", machine.pci(0), machine.hwmon(0), f"{machine.pci(0)}/ras")

    [gpu] = rocready("gpus", "--json").json["gpus"]
    assert fields(gpu, "power_state", "temperature_c", "use_percent", "vram_used_bytes") == (
        "suspended",
        None,
        None,
        6 << 30,
    )
    assert "asleep" in rocready("gpus").out
    for words in (
        ["topo"],
        ["exporter", "--textfile", "-"],
        ["snapshot", "s.tar.gz"],
        ["run", "--dry-run", "--", "true"],
    ):
        assert rocready(*words).out
    harmless = {"uevent", "revision", "vbios_version", "numa_node", "mem_info_vram_total", "mem_info_vram_used", "ras"}
    assert watcher.opened() - {"null", "zero", "random", "urandom"} == harmless


SPOILERS = {
    "vanished": lambda path: None,
    "empty": lambda path: path.write_bytes(b""),
    "nonsense": lambda path: path.write_bytes(b"\xff\xfe\033[2J\0junk\n"),
    "negative": lambda path: path.write_text("-4000000\n"),
    "enormous": lambda path: path.write_text("9" * 18),
    "endless": lambda path: path.write_text("1" * 200_000),
    "a folder": lambda path: path.mkdir(),
    "a pipe": os.mkfifo,
    "a loop": lambda path: path.symlink_to(path.name),
    "a way out": lambda path: path.symlink_to("../" * 30 + "proc/sys/kernel/pid_max"),
}


@pytest.mark.parametrize("spoil", SPOILERS)
def test_a_bad_file_costs_only_its_value(rocready, tmp_path, spoil):
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    before = gpus(rocready, machine.root)
    for name in (f"{machine.hwmon(0)}/temp2_input", f"{machine.pci(0)}/gpu_busy_percent"):
        (machine.root / name).unlink()
        SPOILERS[spoil](machine.root / name)
    before[0].update(temperature_c=None, junction_temperature_c=None, use_percent=None)
    assert gpus(rocready, machine.root) == before


@pytest.mark.parametrize("how", ["hang", errno.EBUSY, errno.EACCES])
def test_a_read_that_fails_or_never_returns_costs_only_its_value(rocready, tmp_path, how):
    root = Machine(tmp_path / "machine", MI300X, MI300X, MI300X).root
    expected = [{**gpu, "power_w": None} for gpu in gpus(rocready, root)]
    variables = misbehaving_reads(tmp_path, "power1_average", how)
    assert gpus(rocready, root, env=variables) == expected
    assert ("GPU 0-2: a read of its sensors never returned" in rocready("gpus", "--root", root, env=variables).out) == (
        how == "hang"
    )


def test_any_damage_to_a_machine_leaves_every_command_working(rocready, capture):
    root = capture("composed-mi308x-8")
    files = sorted(path for path in (root / "sys/devices").rglob("*") if path.is_file() and not path.is_symlink())
    chance = random.Random(1)
    for _ in range(4):
        for path in chance.sample(files, len(files) // 8):
            content = path.read_bytes()
            path.write_bytes(
                chance.choice([content[: len(content) // 2], chance.randbytes(40), content.replace(b"1", b"9" * 19)])
            )
        assert len(gpus(rocready, root)) >= 1
        for words in (["gpus"], ["gpus", "--csv"], ["topo"], ["exporter", "--textfile", "-"], ["snapshot", "s.tar.gz"]):
            assert rocready(*words, "--root", root).status == 0


def test_links_between_sockets(rocready, capture):
    root = capture("mi210-8")
    links = {
        (link["from"], link["to"]): fields(link, "type", "weight", "hops")
        for link in rocready("topo", "--json", "--root", root).json["links"]
    }
    assert (links[0, 1], links[0, 4]) == (("xgmi", 15, 1), ("pcie", 72, 3))
    assert rocready("topo", "--root", root).out.splitlines()[1].split() == [
        "0",
        ".",
        *["X1:15"] * 3,
        *["P3:72"] * 4,
        "0",
        "-",
    ]


def test_each_gpu_gets_its_nearest_rdma_card(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", *[MI300X] * 5)
    switch = "pci0000:40/0000:40:01.1/0000:41:00.0"
    for number, bridges in enumerate(
        [f"{switch}/0000:42:00.0", f"{switch}/0000:42:01.0", "pci0000:60/0000:60:01.1", "pci0000:70", "pci0000:80"]
    ):
        machine.move_behind(machine.address(number), bridges)
    machine.put(f"{machine.pci(4)}/numa_node", 1)
    machine.put(f"{machine.pci(0)}/local_cpulist", "0-7,16-23")
    machine.put("sys/devices/system/node/node1/cpulist", "8-15")
    cards = [
        (f"{switch}/0000:42:02.0", "1: DOWN"),
        (f"{switch}/0000:42:03.0", "4: ACTIVE"),
        (f"{switch}/0000:42:04.0", "4: ACTIVE"),
    ]
    for number, (bridges, state) in enumerate([*cards, ("pci0000:60/0000:60:02.1", "4: ACTIVE")]):
        address = f"0000:5{number}:00.0"
        machine.add_pci(address, 0x020700, "15B3:1021")
        machine.move_behind(address, bridges)
        machine.put(f"sys/bus/pci/devices/{address}/numa_node", 0)
        machine.put(f"sys/class/infiniband/mlx5_{number}/ports/1/state", state)
        machine.link(f"sys/class/infiniband/mlx5_{number}/device", f"../../../bus/pci/devices/{address}")
    machine.put("sys/class/infiniband/rxe0/ports/1/state", "4: ACTIVE")

    places = rocready("topo", "--json", "--root", machine.root).json["gpus"]
    assert [fields(place, "nic", "nic_path", "cpus") for place in places] == [
        ("mlx5_1", "switch", "0-7,16-23"),
        ("mlx5_2", "switch", None),
        ("mlx5_3", "host-bridge", None),
        ("mlx5_1", "numa-node", None),
        ("mlx5_2", "elsewhere", "8-15"),
    ]
    rocready("snapshot", "s.tar.gz", "--root", machine.root)
    assert rocready("topo", "--json", "--root", "s.tar.gz").json["gpus"] == places


@pytest.mark.parametrize("keep", [False, True], ids=["empty", "cut"])
def test_a_damaged_kfd_node_keeps_its_place(rocready, tmp_path, keep):
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    path = machine.root / NODES / "1/properties"
    path.write_text(path.read_text()[: keep and path.read_text().index("location_id") + 14])
    assert [fields(gpu, "hip_index", "pci_address", "temperature_c") for gpu in gpus(rocready, machine.root)] == [
        (0, "0000:10:00.0", 50),
        (1, "0000:11:00.0", 51),
    ]


def test_no_errors_is_not_claimed_of_a_block_that_did_not_answer(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", MI300X)
    machine.put(f"{machine.pci(0)}/ras/gfx_err_count", "Query currently inaccessible")
    assert fields(gpus(rocready, machine.root)[0], "ecc_correctable", "ecc_uncorrectable") == (None, None)
    assert "gpu_health" not in rocready("exporter", "--textfile", "-", "--root", machine.root).out


@pytest.mark.parametrize(("how", "note"), [("hang", "never returned"), (errno.EPERM, "as it does during a reset")])
def test_a_gpu_whose_sensors_all_fail_is_not_healthy(rocready, tmp_path, how, note):
    machine = Machine(tmp_path / "machine", MI300X)
    (machine.root / machine.hwmon(0) / "power1_average").rename(machine.root / machine.hwmon(0) / "power1_input")
    variables = misbehaving_reads(tmp_path, "_input", how)
    assert note in rocready("gpus", "--root", machine.root, env=variables).out
    metrics = rocready("exporter", "--textfile", "-", "--root", machine.root, env=variables).out
    assert [line[-1] for line in metrics.splitlines() if line.startswith("gpu_health")] == ["0"] * (how == "hang")


def test_a_container_with_one_partition_is_told_its_size(rocready, tmp_path):
    root = Machine(tmp_path / "machine", MI300X, partitions=2).root
    denied = misbehaving_reads(tmp_path, "nodes/1/properties", errno.EPERM)
    assert "GPU 0: one partition, with 96 GiB" in rocready("gpus", "--root", root, env=denied).out
    assert fields(gpus(rocready, root, env=denied)[0], "partition", "partition_count") == (1, None)


def test_an_archive_may_have_a_top_folder(rocready, tmp_path):
    root = Machine(tmp_path / "machine", MI300X).root
    assert gpus(rocready, shutil.make_archive(tmp_path / "packed", "gztar", tmp_path, "machine")) == gpus(
        rocready, root
    )
