import json
import os
import shutil
import subprocess
import tarfile

import pytest
from clocks import Clock
from harness import BINARY, PEERS, SHARED, Rocready, need, need_namespaces
from ledgers import Recorded
from limits import CAPS
from machines import MI300X, Machine, enter, use_standin
from patients import change
from salad_cloud import Cloud
from salad_spec import Spec


@pytest.fixture
def rocready(tmp_path):
    program = Rocready(tmp_path)
    yield program
    program.close()


@pytest.fixture
def capped(rocready):
    """Puts a cap on the program's memory and processor time."""
    rocready.prefix = CAPS


@pytest.fixture
def clock(rocready, tmp_path):
    """Puts the program under the caps, and on a clock that the test can put forward."""
    clock = Clock(tmp_path / "clock")
    rocready.prefix = clock.prefix
    return clock


@pytest.fixture(scope="session")
def torch_python():
    """The interpreter that rocready chooses, which must have a real PyTorch."""
    answer = subprocess.run([BINARY, "run", "--json", "--dry-run", "--cpu", "--", "true"], capture_output=True)
    need(answer.returncode == 0, "PyTorch; set ROCREADY_PYTHON")
    os.environ["ROCREADY_PYTHON"] = json.loads(answer.stdout)["python"]
    return os.environ["ROCREADY_PYTHON"]


@pytest.fixture(autouse=True)
def _every_test_has_torch(torch_python):
    pass


@pytest.fixture(scope="session")
def swift_environment():
    """The folder of an environment with the real ms-swift and megatron-core. Its `model` is SmolLM2-135M-Instruct."""
    need((PEERS / "swift/ready").exists(), "ms-swift; run `make test-platforms`")
    return PEERS / "swift"


@pytest.fixture
def capture(tmp_path):
    """Unpacks one of the captured machines that lie beside the project."""

    def unpack(name):
        archive = SHARED / "machines" / f"{name}.tar.gz"
        need(archive.exists(), "the captured machines in ../shared")
        with tarfile.open(archive) as members:
            members.extraction_filter = lambda member, _path: member
            members.extractall(tmp_path / name)
        return tmp_path / name

    return unpack


@pytest.fixture(scope="session")
def recorded(tmp_path_factory, torch_python):
    return Recorded(tmp_path_factory.mktemp("recorded"))


@pytest.fixture
def inspect(rocready, tmp_path):
    """Inspects on a machine with no GPU, whatever this one has."""
    root = Machine(tmp_path / "machine").root
    return lambda *words: rocready("inspect", "--json", "--root", root, *words)


@pytest.fixture
def doctor(rocready, tmp_path):
    """Judges a changed machine, and its snapshot, which must fare the same."""

    def judge(make, changes, *words):
        machine = make(tmp_path / "machine")
        variables = change(machine, changes)
        result = rocready("doctor", "--json", "--root", machine.root, *words, env=variables)
        assert result.status == {"pass": 0, "fail": 1}[result.json["verdict"]]
        assert len(result.errors) == result.status
        assert "--privileged" not in result.out
        if not words:
            assert rocready("snapshot", "s.tar.gz", "--root", machine.root, env=variables).status == 0
            assert rocready("doctor", "--json", "--root", "s.tar.gz").json["findings"] == result.json["findings"]
        shutil.rmtree(machine.root)
        return result

    return judge


@pytest.fixture
def machine(rocready, tmp_path):
    """Puts the program on a made-up machine of two GPUs, with the stand-in for ROCm's PyTorch."""
    machine = Machine(tmp_path / "machine", MI300X, MI300X)
    enter(rocready, machine.root)
    use_standin(rocready, 2)
    return machine


@pytest.fixture(scope="session")
def salad_spec(tmp_path_factory):
    spec = Spec(tmp_path_factory.mktemp("prism"))
    yield spec
    spec.close()


@pytest.fixture
def cloud(request, rocready, tmp_path, torch_python):
    """Points the program at a stand-in for SaladCloud. In a `platforms` test, Prism then checks every request."""
    need_namespaces()
    spec = request.getfixturevalue("salad_spec") if request.node.get_closest_marker("platforms") else None
    cloud = Cloud(tmp_path / "cloud", torch_python)
    rocready.env.update(cloud.env)
    yield cloud
    rocready.close()
    cloud.close()
    for exchange in cloud.exchanges if spec else ():
        spec.check(exchange)
