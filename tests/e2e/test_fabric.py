"""The interface, RDMA ports and GID that a node chooses: from made-up machines, and in network namespaces."""

import re
import shlex

import pytest
from harness import QUICK
from machines import MI300X, Cluster, Machine, Network

ROUTES = """Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\tWindow\tIRTT
eno1\t00000000\t0100A8C0\t0003\t0\t0\t100\t00000000\t0\t0\t0
eno1\t0000A8C0\t00000000\t0001\t0\t0\t100\t00FFFFFF\t0\t0\t0
bond0.7\t0007E70A\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0"""


def roce(*addresses, on="ens1", **options):
    """Every port has a link-local GID first. An address may bring its own interface."""
    gids = [(address, on) if isinstance(address, str) else address for address in ("fe80::1", *addresses)]
    return {"gids": gids, **options}


V4 = roce("10.1.0.1")
VLANS = roce("10.1.0.1", ("10.2.0.1", "ens1.5"))
DOWN = {"state": "1: DOWN"}
# The adapters, the numbers of those that are chosen, and the GID's index.
MACHINES = {
    "infiniband": ([{}, {}], "0,1", None),
    "roce": ([V4, V4], "0,1", "3"),
    "no subnet manager": ([{}, {"state": "2: INIT"}, DOWN], "0", None),
    "all down": ([DOWN, V4 | DOWN], None, None),
    "slow management port": ([V4, V4, V4 | {"rate": 25}], "0,1", "3"),
    "roce storage beside infiniband": ([{}, V4, {}], "0,2", None),
    "infiniband storage beside roce": ([V4, {}, V4], "0,2", "3"),
    "as much of each kind": ([{}, V4], None, None),
    "the default route's port": ([V4, roce("192.168.0.5", on="eno1"), V4], "0,2", "3"),
    "the default route's port alone": ([roce("192.168.0.5", on="eno1")], "0", "3"),
    "a port with no address": ([V4, roce()], "0", "3"),
    "only the management port has an address": ([roce(), roce(), V4 | {"rate": 100}], None, None),
    "link-local IPv4": ([roce("169.254.3.4")], None, None),
    "indexes that differ": ([V4, roce(None, "10.1.0.2")], "0,1", None),
    "an index after a gap": ([roce(None, "10.1.0.2")] * 2, "0,1", "5"),
    "IPv6": ([roce("fd00::1")] * 2, "0,1", "3"),
    "both families": ([roce("fd00::1", "10.1.0.1")], "0", "5"),
    "two VLANs": ([VLANS], "0", None),
    "a VLAN of a bond, which reaches node 0": ([roce("10.1.0.1", ("10.231.7.2", "bond0.7"), on="bond0")], "0", "5"),
}


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    machine.put("proc/net/route", ROUTES)
    return machine


@pytest.fixture
def foresee(rocready, machine):
    def foresee(*adapters, master="10.231.7.1", **env):
        for number, adapter in enumerate(adapters):
            machine.add_adapter(f"mlx5_{number}", **adapter)
        place = ["--nodes", "2", "--node-rank", "1", "--master", master]
        result = rocready.run("--dry-run", "--root", machine.root, *place, "--", "true", env=env)
        words = shlex.split(result.json["submission"].replace("\\\n", ""))
        return dict(word.split("=", 1) for word in words if word.startswith(("NCCL_", "GLOO_")))

    return foresee


@pytest.mark.parametrize("name", MACHINES)
def test_ports_and_gid(foresee, name):
    adapters, numbers, gid = MACHINES[name]
    chosen = foresee(*adapters)
    assert chosen.get("NCCL_IB_HCA") == (numbers and "=" + re.sub(r"\d", r"mlx5_\g<0>", numbers))
    assert chosen.get("NCCL_IB_GID_INDEX") == gid


def test_the_interface_is_that_of_the_narrowest_route(foresee):
    assert foresee() == {"NCCL_SOCKET_IFNAME": "=bond0.7", "GLOO_SOCKET_IFNAME": "bond0.7"}
    assert foresee(master="172.16.0.1")["GLOO_SOCKET_IFNAME"] == "eno1"
    assert foresee(master="gpu-a") == {}


def test_storage_as_fast_as_the_gpus_own_ports_is_told_by_its_place(foresee, machine):
    switches = [f"pci0000:{bus}/0000:{bus}:01.1/0000:{bus + 1}:00.0" for bus in (20, 40, 60)]
    for gpu in range(2):
        machine.move_behind(machine.address(gpu), switches[gpu])
    assert foresee(*[{"behind": switch} for switch in switches])["NCCL_IB_HCA"] == "=mlx5_0,mlx5_1"


def test_a_gpu_keeps_its_only_port_though_that_has_trained_slow(foresee, machine):
    switches = [f"pci0000:{bus}/0000:{bus}:01.1/0000:{bus + 1}:00.0" for bus in (20, 40)]
    for gpu in range(2):
        machine.move_behind(machine.address(gpu), switches[gpu])
    adapters = [{"behind": switches[0]}, {"behind": switches[1], "rate": 200}, {"behind": switches[0], "rate": 25}]
    assert foresee(*adapters)["NCCL_IB_HCA"] == "=mlx5_0,mlx5_1"


def test_one_port_of_two_is_named_by_number(foresee, machine):
    machine.add_adapter("mlx4_0", port=1, **DOWN)
    machine.add_adapter("mlx4_0", port=2)
    assert foresee()["NCCL_IB_HCA"] == "=mlx4_0:2"


def test_ipv6_gids_at_different_indexes_leave_rccl_the_family(foresee):
    chosen = foresee(roce("fd00::1"), roce(None, "fd00::2"))
    assert (chosen["NCCL_IB_ADDR_FAMILY"], chosen.get("NCCL_IB_GID_INDEX")) == ("AF_INET6", None)


def test_a_container_uses_only_its_own_devices_and_gids(foresee, machine):
    machine.put("proc/net/dev", "Inter-| Receive\n face |bytes\n    lo: 0\nens1.5: 0")
    foresee(VLANS, VLANS)
    (machine.root / "dev/infiniband/uverbs0").unlink()
    assert (foresee()["NCCL_IB_HCA"], foresee()["NCCL_IB_GID_INDEX"]) == ("=mlx5_1", "5")
    (machine.root / "dev/infiniband/uverbs1").unlink()
    assert not [name for name in foresee() if "_IB_" in name]


def test_what_the_user_or_the_site_set_stands(foresee, machine):
    own = {"NCCL_SOCKET_IFNAME": "", "GLOO_SOCKET_IFNAME": "eno1"}
    assert foresee(V4, roce(None, "10.1.0.2"), NCCL_IB_HCA="^mlx5_0", **own) == {"NCCL_IB_GID_INDEX": "5"}
    assert foresee(NCCL_IB_DISABLE="1", **own) == {}
    machine.put("etc/rccl.conf", "NCCL_IB_HCA=mlx5_0\nNCCL_IB_GID_INDEX=1")
    assert foresee(**own) == {}
    machine.put("home/me/.rccl.conf", "NCCL_SOCKET_IFNAME=eno1")  # older versions know no NCCL_CONF_FILE
    assert foresee(HOME="/home/me", NCCL_CONF_FILE="/none") == {"GLOO_SOCKET_IFNAME": "bond0.7"}


def test_each_node_gives_its_ranks_its_own_choice_and_all_record_it(tmp_path):
    with Cluster(tmp_path, hosts=[0, 1]) as pair:
        for rank in range(2):
            machine = Machine(tmp_path / f"machine{rank}", MI300X)
            machine.add_adapter(f"rdma{rank}", **roce(*[None] * rank, "10.1.0.1"))
            machine.add_adapter("slow", **V4, rate=25)
            pair.put_on(rank, machine)
        results = pair.run([0, 1], "command: [env]\nnodes: 2\n", "--no-verify")
        for rank, result in enumerate(results):
            chosen = {
                "NCCL_SOCKET_IFNAME": f"=cable{rank}",
                "GLOO_SOCKET_IFNAME": f"cable{rank}",
                "NCCL_IB_HCA": f"=rdma{rank}",
                "NCCL_IB_GID_INDEX": str(3 + 2 * rank),
            }
            lines = [f"{name}={value}" for name, value in chosen.items()]
            assert set(lines) <= set(result.err.splitlines())
            assert f"rocready: node {rank}: chose {' '.join(lines)}\n" in result.err
            network = {"chosen": chosen, "notes": ["left out slow: slower than 400 Gb/s"]}
            assert [each.json["nodes"][rank]["network"] for each in results] == [network] * 2
        for form in ([], ["--format", "markdown"]):
            assert "=rdma1" in pair.nodes[0]("records", results[0].json["id"], *form).out


@pytest.mark.platforms
def test_real_ranks_meet_over_ipv6_beside_a_network_that_leads_nowhere(tmp_path):
    with Cluster(tmp_path, hosts=[0, 1]) as pair:
        for host, node in enumerate(pair.nodes):
            pair.network.ip(host, f"address del {Network.ADDRESSES[host]}/29 dev cable{host}")
            pair.network.ip(host, f"address add fd00:7::{host + 1}/64 dev cable{host} nodad")
            pair.network.ip(host, "link add name aside up type veth peer name far")
            pair.network.ip(host, f"address add 10.231.9.{host + 1}/24 dev aside")
            node.write("a.py", "import torch.distributed as d\nd.init_process_group('gloo')\nd.barrier()\nprint('met')")
        for rank, result in enumerate(pair.run([0, 1], "script: a.py\nnodes: 2\n", *QUICK, master="[fd00:7::1]")):
            assert (result.outcome, "met\n" in result.err) == ((2, "unknown", []), True)
            assert result.json["nodes"][rank]["network"]["chosen"]["GLOO_SOCKET_IFNAME"] == f"cable{rank}"


def test_an_address_that_the_interface_s_name_would_not_give(tmp_path):
    """Node 0's interface has an IPv4 address too, which RCCL would prefer. Node 1's address is on its loopback."""
    with Cluster(tmp_path, hosts=[0, 1]) as pair:
        for host, interface in enumerate(["cable0", "lo"]):
            pair.network.ip(host, f"address add fd00:7::{host + 1}/128 dev {interface} nodad")
            pair.network.ip(host, f"address add fe80::{host + 1}/64 dev cable{host} nodad")
            pair.network.ip(host, f"route add fd00:7::{2 - host} via fe80::{2 - host} dev cable{host}")
        result, _ = pair.run([0, 1], "command: [true]\nnodes: 2\n", *QUICK, master="[fd00:7::1]")
        first, second = (node["network"]["chosen"] for node in result.json["nodes"])
        assert (first["NCCL_SOCKET_FAMILY"], second) == ("AF_INET6", {})
