"""The beds as fixtures, each started when a test first asks for it."""

import os

import pytest

from beds.box import Box
from beds.cluster import Cluster
from beds.control_plane import ControlPlane
from beds.polyaxon import Polyaxon
from beds.slurm import Slurm

BEDS = ("cluster", "control_plane", "polyaxon_server", "slurm_cluster")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `--dist loadgroup` one worker has all the tests of a bed, which is then started once."""
    for item in items:
        bed = next((name for name in BEDS if name in item.fixturenames), None)
        if bed and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(bed))


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as control_plane:
        yield control_plane


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, torch_python):
    """A new cluster, or the one that `make bed` holds in the folder ROCREADY_BED."""
    if held := os.environ.get("ROCREADY_BED"):
        yield Cluster(held, torch_python)
        return
    with Cluster(tmp_path_factory.mktemp("cluster"), torch_python) as cluster:
        yield cluster


@pytest.fixture
def tenant(cluster, rocready):
    """A new namespace of the cluster, with rocready as its user."""
    tenant = cluster.tenant()
    tenant.enter(rocready)
    yield tenant
    tenant.remove()


@pytest.fixture(scope="session")
def polyaxon_server(tmp_path_factory, torch_python):
    with Box(tmp_path_factory.mktemp("polyaxon"), "polyaxon") as box:
        yield Polyaxon(box, torch_python).start()


@pytest.fixture
def polyaxon(polyaxon_server, rocready):
    """The server, with rocready logged in to it, and no fault set."""
    polyaxon_server.enter(rocready)
    polyaxon_server.break_requests()
    yield polyaxon_server
    polyaxon_server.break_requests()


@pytest.fixture(scope="session")
def slurm_cluster(tmp_path_factory, torch_python):
    with Box(tmp_path_factory.mktemp("slurm"), "login") as box:
        slurm = Slurm(box, torch_python)
        yield slurm.start()
    slurm.engines.close()


@pytest.fixture
def slurm(slurm_cluster, rocready):
    """The cluster, idle, with rocready on its login node."""
    slurm_cluster.enter(rocready)
    yield slurm_cluster
    slurm_cluster.clear()
