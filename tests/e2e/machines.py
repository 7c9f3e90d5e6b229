"""Made-up machines, as trees of files in the kernel's formats, and ways to run inside one."""

import socket
import subprocess
from typing import NamedTuple

from harness import PROJECT, Rocready, finish, need_namespaces, proc_file, wait_for


class Model(NamedTuple):
    device: int
    revision: int
    gfx: int
    memory: int


MI300X = Model(0x74A1, 0x00, 90402, 192 << 30)
RX7900XTX = Model(0x744C, 0xC8, 110000, 24 << 30)
RADEON_610M = Model(0x164E, 0xC1, 100306, 512 << 20)
NODES = "sys/class/kfd/kfd/topology/nodes"
STANDIN = PROJECT / "tests/standin"
# The real machines in ../shared, for the fixture `capture`.
CAPTURES = (
    "composed-mi308x-8 mi210-8 mi308x-8-cpx vega10-2018 w6600m "
    "phoenix strixpoint vangogh rx6900xt rx7900xtx rx9070 hd7870 no-amd"
).split()


class Machine:
    def __init__(self, root, *models, driver=True, partitions=1):
        self.root = root
        self.put("etc/os-release", 'PRETTY_NAME="Test Linux 1"')
        self.put("proc/sys/kernel/osrelease", "6.12.0")
        self.put("proc/cmdline", "iommu=pt")
        self.put("proc/sys/kernel/numa_balancing", 0)
        self.add_pci("0000:00:00.0", 0x060000, "1022:14D8")
        (root / "dev/dri").mkdir(parents=True)
        if driver and models:
            self.put("dev/kfd", "")
            self.put("sys/module/amdgpu/version", "6.16.13")
            self.put(f"{NODES}/0/properties", "cpu_cores_count 16\nsimd_count 0")
            (root / "sys/class/kfd/kfd/proc").mkdir()
        for number, model in enumerate(models):
            self.add_pci(self.address(number), 0x038000, f"1002:{model.device:04X}", "amdgpu" if driver else None)
            self.put(f"{self.pci(number)}/revision", f"0x{model.revision:02x}")
            for partition in range(partitions * driver):
                self._add_node(number, model, partition, partitions)
            if driver:
                self._add_sensors(number, model)

    def put(self, name, text):
        """In one step, since the program may be reading."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_bytes(text if isinstance(text, bytes) else f"{text}\n".encode())
        path.with_suffix(".new").replace(path)

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)

    @staticmethod
    def address(number):
        return f"0000:{0x10 + number:02x}:00.0"

    def pci(self, number):
        return f"sys/bus/pci/devices/{self.address(number)}"

    def hwmon(self, number):
        return f"{self.pci(number)}/hwmon/hwmon{number + 3}"

    def add_pci(self, address, pci_class, pci_id, driver=None):
        folder = f"devices/pci0000:00/{address}"
        bound = f"DRIVER={driver}\n" if driver else ""
        self.put(f"sys/{folder}/uevent", f"{bound}PCI_CLASS={pci_class:X}\nPCI_ID={pci_id}")
        self.put(f"sys/{folder}/class", f"0x{pci_class:06x}")
        self.put(f"sys/{folder}/vendor", f"0x{pci_id[:4].lower()}")
        self.link(f"sys/bus/pci/devices/{address}", f"../../../{folder}")

    def move_behind(self, address, bridges):
        """Puts a device under other bridges, such as pci0000:40/0000:40:01.1."""
        folder = self.root / "sys/devices" / bridges
        folder.mkdir(parents=True, exist_ok=True)
        (self.root / "sys/bus/pci/devices" / address).resolve().rename(folder / address)
        self.link(f"sys/bus/pci/devices/{address}", f"../../../devices/{bridges}/{address}")

    def _add_node(self, number, model, partition, partitions):
        index = number * partitions + partition
        properties = {
            "simd_count": 1216 // partitions,
            "simd_per_cu": 4,
            "gfx_target_version": model.gfx,
            "vendor_id": 0x1002,
            "device_id": model.device,
            "location_id": (0x10 + number) << 8 | partition,
            "domain": 0,
            "drm_render_minor": 128 + index,
            "unique_id": 0xA000000000000000 + index,
            "fw_version": 177,
            "sdma_fw_version": 24,
        }
        node = f"{NODES}/{index + 1}"
        self.put(f"{node}/properties", "\n".join(f"{key} {value}" for key, value in properties.items()))
        self.put(f"{node}/gpu_id", 5000 + index)
        self.put(f"{node}/mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {model.memory // partitions}")
        self.put(f"dev/dri/renderD{128 + index}", "")

    def _add_sensors(self, number, model):
        for name, value in {
            "mem_info_vram_total": model.memory,
            "mem_info_vram_used": model.memory // 4,
            "vbios_version": "113-TEST-001",
            "numa_node": 0,
            "power/runtime_status": "active",
            "gpu_busy_percent": 40,
            "current_link_speed": "16.0 GT/s PCIe",
            "current_link_width": 16,
            "max_link_speed": "16.0 GT/s PCIe",
            "max_link_width": 16,
            "ras/umc_err_count": "ue: 0\nce: 0",
        }.items():
            self.put(f"{self.pci(number)}/{name}", value)
        for name, value in {
            "temp2_input": 50000 + 1000 * number,
            "power1_average": 300e6,
            "freq1_input": 2.1e9,
        }.items():
            self.put(f"{self.hwmon(number)}/{name}", int(value))

    def add_adapter(self, name, gids=None, rate=400, state="4: ACTIVE", port=1, behind=None):
        """An RDMA port. On RoCE, `gids` are its addresses, each with its interface; None leaves a pair empty."""
        device, number = f"sys/class/infiniband/{name}", len(list(self.root.glob("sys/class/infiniband/*")))
        if not (self.root / device).exists():
            address = f"0000:{0x80 + number:02x}:00.0"
            self.add_pci(address, 0x020000, "15B3:1021", "mlx5_core")
            if behind:
                self.move_behind(address, behind)
            self.link(f"{device}/device", f"../../../bus/pci/devices/{address}")
            self.put(f"sys/class/infiniband_verbs/uverbs{number}/ibdev", name)
            self.put(f"dev/infiniband/uverbs{number}", "")
        folder = f"{device}/ports/{port}"
        self.put(f"{folder}/state", state)
        self.put(f"{folder}/rate", f"{rate} Gb/sec (4X NDR)")
        self.put(f"{folder}/link_layer", "InfiniBand" if gids is None else "Ethernet")
        for index, gid in enumerate(gid for gid in gids or [] for _ in range(2)):
            address = gid[0] if gid else "::"
            packed = socket.inet_pton(socket.AF_INET6, address if ":" in address else f"::ffff:{address}")
            self.put(f"{folder}/gids/{index}", packed.hex(":", 2))
            if gid:
                self.put(f"{folder}/gid_attrs/types/{index}", "RoCE v2" if index % 2 else "IB/RoCE v1")
                self.put(f"{folder}/gid_attrs/ndevs/{index}", gid[1])

    def add_process(self, pid, name, vram_by_gpu, device="/dev/kfd"):
        self.put(f"proc/{pid}/comm", name)
        self.link(f"proc/{pid}/fd/3", device)
        for gpu, vram in vram_by_gpu.items():
            self.put(f"sys/class/kfd/kfd/proc/{pid}/vram_{5000 + gpu}", vram)


def misbehaving_reads(folder, suffix, how):
    """Variables under which reading a file whose path ends so will "hang", or fail with that errno."""
    library = folder / "reads.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, STANDIN / "reads.c"], check=True)
    return {"LD_PRELOAD": str(library), "STANDIN_PATH": suffix, "STANDIN_READ": str(how)}


MOUNT_OVER = """
set -e
root=$1; shift
mkdir -p "$root/sys/devices/system/cpu" "$root/dev/shm"
mount --rbind /sys/devices/system/cpu "$root/sys/devices/system/cpu"
mount -t tmpfs none "$root/dev/shm"
for name in null zero random urandom; do touch "$root/dev/$name"; mount --bind "/dev/$name" "$root/dev/$name"; done
for name in proc/cmdline proc/sys/kernel/numa_balancing; do
    if [ -e "$root/$name" ] && [ -e "/$name" ]; then mount -n --bind "$root/$name" "/$name"; fi
done
mount -n --rbind "$root/sys" /sys
mount -n --rbind "$root/dev" /dev
exec "$@"
"""


def enter(rocready, root):
    """From now on the program sees this tree's /sys, /dev and kernel settings, in a private mount namespace."""
    need_namespaces()
    rocready.prefix = ["unshare", "-Urm", "sh", "-c", MOUNT_OVER, "sh", root]


def use_standin(rocready, gpus):
    rocready.env.update(PYTHONPATH=str(STANDIN), STANDIN_GPUS=str(gpus))


def with_fault(fault=None):
    """Variables under which a rank of real PyTorch has that fault of tests/standin/faults, and none compiles."""
    return {"PYTHONPATH": str(STANDIN / "faults"), **({"FAULT": fault} if fault else {})}


class Network:
    """Hosts with a cable each to one switch, in network namespaces that nothing else can reach."""

    ADDRESSES = tuple(f"10.231.7.{host + 1}" for host in range(6))
    SWITCH = -1

    def __init__(self, hosts=2):
        need_namespaces()
        self._holders = [self._hold(["unshare", "-Urn"])]
        self.ip(self.SWITCH, "link add name switch up type bridge")
        for host in range(hosts):
            self._holders.insert(host, self._hold([*self.prefix(self.SWITCH), "unshare", "-n"]))
            far_end = f"peer name cable{host} netns {self._holders[host].pid}"
            self.ip(self.SWITCH, f"link add name port{host} up master switch type veth {far_end}")
            self.ip(host, f"address add {self.ADDRESSES[host]}/29 dev cable{host}")
            self.ip(host, f"link set cable{host} up")
            self.ip(host, "link set lo up")

    @staticmethod
    def _hold(command):
        holder = subprocess.Popen([*command, "cat"], stdin=subprocess.PIPE)
        wait_for(lambda: proc_file(holder.pid, "comm") == b"cat\n", "a namespace")
        return holder

    def prefix(self, host):
        return ["nsenter", "--preserve-credentials", "-U", "-n", "-t", str(self._holders[host].pid)]

    def administer(self, host, command):
        subprocess.run([*self.prefix(host), "sh", "-c", f"PATH=$PATH:/usr/sbin:/sbin {command}"], check=True)

    def ip(self, host, words):
        self.administer(host, f"ip {words}")

    def close(self):
        for holder in self._holders:
            holder.communicate()


class Nodes:
    """A rocready on each of these hosts of a new network, until the end of a `with`."""

    def __init__(self, folder, hosts):
        self.network = Network(max(hosts) + 1)
        self.nodes = [Rocready(folder / f"node{rank}") for rank in range(len(hosts))]
        for node, host in zip(self.nodes, hosts):
            node.prefix = self.network.prefix(host)

    def put_on(self, rank, machine):
        """The node stays on its host, which becomes that machine of one GPU, with the stand-in for ROCm's PyTorch."""
        node = self.nodes[rank]
        host = node.prefix
        enter(node, machine.root)
        node.prefix = host + node.prefix
        use_standin(node, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.close()
        self.network.close()


class Cluster(Nodes):
    """Nodes that are joined by hand."""

    def start(self, rank, job, *words, master=Network.ADDRESSES[0]):
        self.nodes[rank].write("job.yaml", job)
        return self.nodes[rank].start("run", "--json", "--node-rank", str(rank), "--master", master, *words)

    def run(self, ranks, job, *words, **options):
        return [finish(process) for process in [self.start(rank, job, *words, **options) for rank in ranks]]
