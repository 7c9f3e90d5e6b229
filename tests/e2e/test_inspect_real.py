"""`inspect`, on what clang compiles and Debian ships."""

import os
import re
import shutil
import subprocess

import pytest
from harness import PEERS, need
from specimens import listed

pytestmark = pytest.mark.platforms

KERNEL = """
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void NAME(float *values) { values[0] *= 2; }
"""


@pytest.fixture
def clang(rocready):
    need(shutil.which("clang-22"), "clang-22; run `make test-platforms`")
    rocready.write("k.hip", KERNEL)

    def build(name, targets, flags="", **variables):
        words = f"-x hip -nogpuinc -nogpulib -O1 -fPIC -c k.hip -DNAME={name} -o {name}.o".split()
        words += [f"--offload-arch={target}" for target in targets.split()] + flags.split()
        subprocess.run(["clang-22", *words], cwd=rocready.folder, env={**os.environ, **variables}, check=True)

    return build


@pytest.mark.parametrize(
    ("targets", "flags"),
    [
        ("gfx90a:xnack+ gfx90a:xnack- gfx942 gfx1201", ""),
        ("gfx942:sramecc+:xnack- gfx11-generic", "--offload-compress"),
        ("gfx950 amdgcnspirv", "-use-spirv-backend"),
        ("gfx908 gfx1030", "--cuda-device-only"),
        ("gfx908 gfx1030", "--cuda-device-only --offload-compress"),
        ("gfx906:sramecc-:xnack+", "--cuda-device-only --no-gpu-bundle-output -mcode-object-version=4"),
        ("gfx9-4-generic", "--cuda-device-only --no-gpu-bundle-output -mcode-object-version=6"),
        ("gfx90a:xnack- gfx1100", "-fgpu-rdc"),
        ("gfx90a:xnack- gfx1100", "-fgpu-rdc --offload-new-driver"),
        ("gfx942 gfx1151", "--offload-new-driver"),
    ],
)
def test_what_clang_compiles(inspect, clang, targets, flags):
    clang("a", targets, flags)
    assert listed(inspect("a.o")) == {"a.o": targets}


def test_plain_and_compressed_bundles_linked_together(rocready, inspect, clang):
    clang("a", "gfx90a:xnack- gfx942")
    clang("b", "gfx942 gfx11-generic", "--offload-compress")
    clang("c", "gfx942 gfx950", "--offload-compress", COMPRESSED_BUNDLE_FORMAT_VERSION="2")
    for command in ("cc -shared a.o b.o c.o -o mix.so", "ar rc mix.a a.o b.o c.o"):
        subprocess.run(command.split(), cwd=rocready.folder, check=True)
    result = inspect("mix.so", "mix.a", "--for", "gfx942")
    assert set(listed(result).values()) == {"gfx90a:xnack- gfx942 gfx950 gfx11-generic"}
    assert (result.status, [file["bundles"] for file in result.json["files"]]) == (0, [3, 3])


def test_every_processor_that_clang_knows_is_named_as_clang_names_it(rocready, inspect, clang):
    known = subprocess.run(
        ["clang-22", "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus"],
        capture_output=True,
        text=True,
    )
    processors = re.findall(r"^\s+(gfx(?:9|1\d)[\w-]+)$", known.stderr + known.stdout, re.MULTILINE)
    assert len(processors) > 30
    for processor in processors:
        clang(processor.replace("-", "_"), processor, "--cuda-device-only --no-gpu-bundle-output")
    assert sorted(listed(inspect(".")).values()) == sorted(processors)


@pytest.mark.parametrize(
    "package",
    [
        "bookworm/librocrand1",
        "sid/libgloo-rocm-0",
        "experimental/librocfft0",
        "experimental/libhipsparselt0",
        "experimental/libmiopen1",
    ],
)
def test_debians_libraries_as_llvm_reads_them(rocready, inspect, package):
    folder = PEERS / "debian" / package
    need(folder.exists() and shutil.which("llvm-objdump-22"), f"Debian's {package}; run `make test-platforms`")
    found = {file["path"]: set(file["targets"]) for file in inspect(folder).json["files"]}
    libraries = [path for path in folder.rglob("*.so.*") if not path.is_symlink()]
    assert libraries
    for path in libraries:
        (rocready.folder / path.name).symlink_to(path)
        subprocess.run(
            ["llvm-objdump-22", "--offloading", path.name], cwd=rocready.folder, capture_output=True, check=True
        )
        extracted = {file.name.partition("amdhsa--")[2] for file in rocready.folder.glob(f"{path.name}.*amdhsa--*")}
        assert found.get(str(path), set()) == extracted
    for index in folder.rglob("TensileLibrary_lazy_*.dat"):
        assert index.stem.rpartition("_")[2] in found[str(index.parent)]
