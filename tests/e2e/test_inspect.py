"""`inspect`, on specimens made by hand. test_inspect_real.py has those of clang and of Debian."""

import os
import re
import struct
import venv

import pytest
from machines import MI300X, RADEON_610M, RX7900XTX, Machine
from specimens import archive, bundle, compressed, elf, kpack, library, listed, seeds, split_library, wheel


def judged(result):
    return result.status, [(finding["severity"], finding["summary"]) for finding in result.json["findings"]]


TWO = bundle("gfx1100", "gfx90a:xnack-")
FORMS = {
    "bare bundle": (TWO, "gfx90a:xnack- gfx1100"),
    **{
        f"version {version}, {method}": (
            library(compressed(TWO, version, method), bundle("gfx942")),
            "gfx90a:xnack- gfx942 gfx1100",
        )
        for version in (1, 2, 3)
        for method in ("zstd", "zlib")
    },
    "a gigabyte behind the table": (compressed(TWO, 1, zeros=8192) + bundle("gfx942"), "gfx90a:xnack- gfx942 gfx1100"),
    "a long table": (compressed(bundle(*["gfx942"] * 200, "gfx950")), "gfx942 gfx950"),
    "static archive": (archive(library(TWO), b"odd", library(bundle("gfx950"))), "gfx90a:xnack- gfx950 gfx1100"),
    "old ids": (bundle("hip-amdgcn-amd-amdhsa-gfx906", "openmp-amdgcn-amd-amdhsa--gfx908"), "gfx906"),
    "new triples": (
        bundle("hipv4-amdgpu9.08-amd-amdhsa--gfx908:sramecc+:xnack+", "hipv4-amdgpu11.00-amd-amdhsa-unknown-gfx1100"),
        "gfx908:sramecc+:xnack+ gfx1100",
    ),
    "triples alone": (
        bundle("hipv4-amdgpu11-amd-amdhsa-unknown", "hipv4-amdgpu9.0a-amd-amdhsa--", "hipv4-amdgpu9.4-amd-amdhsa--"),
        "gfx90a gfx11-generic gfx9-4-generic",
    ),
    "SPIR-V": (bundle("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv"), "amdgcnspirv"),
    "code object": (elf(machine=224, flags=0xE4C, abi=3), "gfx942:sramecc+:xnack-"),
    "code object 3": (elf(machine=224, flags=0x12F, abi=1), "gfx906:xnack+"),
    "unknown processor": (elf(machine=224, flags=0xEE, abi=4), "unknown-0xee"),
    "kpack": (kpack("gfx90a:xnack+", ["a#0"]), "gfx90a:xnack+"),
    "no GPU code": (elf([(".data", b"amdgcn-amd-amdhsa--gfx942")]), ""),
    "text": (b"hello", ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form(rocready, inspect, form):
    rocready.write("file", FORMS[form][0])
    result = inspect("file")
    assert (result.status, listed(result)) == (0, {"file": FORMS[form][1]})
    assert "verdict" not in result.json


@pytest.mark.parametrize(
    ("code", "gpu", "severity"),
    [
        ("gfx942", "gfx942:sramecc+:xnack-", None),
        ("gfx1030", "gfx1031", "error"),
        ("gfx10-3-generic", "gfx1031", None),
        ("gfx9-generic", "gfx90a", "error"),
        ("gfx9-4-generic:xnack-", "gfx950", None),
        ("amdgcnspirv", "gfx1201", None),
        ("gfx90a:xnack-", "gfx90a", None),
        ("gfx90a:xnack-", "gfx90a:xnack+", "error"),
        ("gfx90a:xnack+", "gfx90a", "warning"),
        ("gfx90a:sramecc-:xnack+", "gfx90a:xnack+:sramecc-", None),
        ("gfx1100", "gfx1999", "error"),
    ],
)
def test_what_runs_where(rocready, inspect, code, gpu, severity):
    rocready.write("a.so", library(bundle(code)))
    status, findings = judged(inspect("a.so", "--for", gpu))
    assert (status, [found for found, _ in findings]) == (severity == "error", [severity] * bool(severity))


def test_a_target_in_only_some_bundles_is_not_enough(rocready, inspect):
    rocready.write("a.so", library(bundle("gfx942", "gfx1100"), compressed(bundle("gfx942")), bundle("gfx9-4-generic")))
    assert inspect("a.so", "--for", "gfx942").status == 0
    assert judged(inspect("a.so", "--for", "gfx1100")) == (
        1,
        [("error", "a.so has gfx1100 in only 1 of its 3 bundles, so some kernels are missing")],
    )


ENVIRONMENT = {
    "torch/version.py": "__version__ = '2.10.0+rocm7.1'\nhip = '7.1.25424'\n",
    "torch/lib/libtorch_hip.so": library(bundle("gfx942", "gfx1100", "gfx1030")),
    "torch/lib/libc10.so": elf(),
    "torch/lib/rocblas/library/TensileLibrary_lazy_gfx942.dat": "",
    "torch/lib/rocblas/library/gfx1030/TensileLibrary_lazy_gfx1030.dat": "",
    "torch/lib/rocblas/library/TensileLibrary_Type_fallback_gfx1100.hsaco": elf(machine=224, flags=0x41, abi=3),
    "torch/lib/hipblaslt/library/TensileLibrary_lazy_gfx942.dat.zlib": "",
    "torch/lib/aotriton.images/amd-gfx942/flash/a.aks2": "",
    "torch/lib/aotriton.images/amd-gfx120x/flash/a.zip": "",
    "flash_attn_2_cuda.so": library(bundle("gfx942", "gfx1030")),
    "aiter/hsa/gfx942/a.co": elf(machine=224, flags=0x54C, abi=3),
    "aiter/hsa/gfx950/a.co": elf(machine=224, flags=0x54F, abi=3),
}


@pytest.mark.parametrize("top", ["site", "a.whl"])
def test_each_library_is_judged_apart(rocready, inspect, top):
    rocready.write("a.whl", wheel(ENVIRONMENT))
    for name, content in ENVIRONMENT.items():
        rocready.write(f"site/{name}", content)
    assert listed(inspect(top)) == {
        f"{top}/torch/lib/libtorch_hip.so": "gfx942 gfx1030 gfx1100",
        f"{top}/torch/lib/rocblas/library": "gfx942 gfx1030",
        f"{top}/torch/lib/hipblaslt/library": "gfx942",
        f"{top}/torch/lib/aotriton.images": "gfx942 gfx1200 gfx1201",
        f"{top}/flash_attn_2_cuda.so": "gfx942 gfx1030",
        f"{top}/aiter/hsa/gfx942/a.co": "gfx942",
        f"{top}/aiter/hsa/gfx950/a.co": "gfx950",
    }
    assert judged(inspect(top, "--for", "gfx942")) == (0, [])

    status, findings = judged(inspect(top, "--for", "gfx1030"))
    assert (status, [severity for severity, _ in findings]) == (0, ["warning"] * 3)

    errors = {error["summary"]: error["fix"] for error in inspect(top, "--for", "gfx1100").errors}
    assert len(errors) == 2
    assert "rocready install --gfx gfx1100" in errors[f"{top}/torch/lib/rocblas/library has no code for gfx1100"]
    assert "PYTORCH_ROCM_ARCH=gfx1100" in errors[f"{top}/flash_attn_2_cuda.so has no code for gfx1100"]


def test_a_cuda_build_fails_and_no_code_is_unknown(rocready, inspect):
    rocready.write("a.whl", wheel({"torch/version.py": "__version__ = '2.9.0'\ncuda = '12.8'\nhip = None\n"}))
    assert inspect("a.whl", "--for", "gfx942").outcome == (1, "fail", ["wrong-torch-build"])
    rocready.write("a.so", elf())
    assert inspect("a.so", "--for", "gfx942").outcome == (2, "unknown", [])


def test_by_default_it_is_for_the_gpus_that_a_job_would_use(rocready, tmp_path):
    rocready.write("a.so", library(bundle("gfx942")))
    result = rocready("inspect", "a.so", "--root", Machine(tmp_path / "m", RADEON_610M, MI300X, RX7900XTX).root)
    assert result.status == 1
    assert result.out.startswith("a.so\n    gfx942\nerror: a.so has no code for gfx1100 [gfx-not-compiled]\n")
    assert result.out.endswith("verdict: fail (for gfx942 and gfx1100)\n")
    assert "not 'MI300X'" in rocready("inspect", "a.so", "--for", "MI300X").err


def test_split_packages(rocready, inspect):
    path = "site/torch/lib/libtorch_hip.so"
    rocready.write(path, split_library("lib/libtorch_hip.so", "../.kpack/torch_@GFXARCH@.kpack"))
    [error] = inspect("site", "--for", "gfx90a").errors
    assert "amd-torch-device-gfx90a" in error["fix"]

    entries = [f"lib/libtorch_hip.so#{number}" for number in range(3)]
    rocready.write("site/torch/.kpack/torch_gfx90a.kpack", kpack("gfx90a", entries))
    rocready.write("site/torch/.kpack/torch_gfx950.kpack", kpack("gfx950", ["lib/libtorch_hip.so.other#0"]))
    assert listed(inspect(path)) == {path: "gfx90a"}
    assert judged(inspect("site", "--for", "gfx90a")) == (0, [])
    assert inspect("site", "--for", "gfx950").causes == ["gfx-not-compiled"]

    rocready.write("site/torch/.kpack/torch_gfx90a:xnack-.kpack", kpack("gfx90a:xnack-", entries[:1]))
    assert [finding["cause"] for finding in inspect("site", "--for", "gfx90a").json["findings"]] == ["kpack-shadowed"]
    assert [inspect("site/torch/.kpack", "--for", gpu).status for gpu in ("gfx950", "gfx942")] == [0, 1]


def test_links_are_followed_once_and_never_round_in_circles(rocready, inspect):
    rocready.write("lib/libtorch_hip.so.1", library(TWO))
    rocready.write("site/own.so", library(TWO))
    for name, target in {
        "a.so": "../lib/libtorch_hip.so.1",
        "b.so": "a.so",
        "c.so": "own.so",
        "loop": ".",
        "d.so": "d.so",
    }.items():
        (rocready.folder / "site" / name).symlink_to(target)
    os.mkfifo(rocready.folder / "site/pipe.so")
    assert list(listed(inspect("site"))) == ["site/a.so", "site/own.so"]


def test_a_link_to_a_folder_elsewhere_is_followed_once(rocready, inspect):
    rocready.write("store/pkg/a.so", library(TWO))
    rocready.write("further/b.so", library(TWO))
    rocready.write("site/own.so", library(TWO))
    links = {"site/one": "../store/pkg", "site/two": "one", "site/up": "..", "store/pkg/on": "../../further"}
    for name, target in links.items():
        (rocready.folder / name).symlink_to(target)
    assert list(listed(inspect("site"))) == ["site/one/a.so", "site/own.so"]


OBJECT = elf(machine=224, flags=0x54C, abi=3)
CUDA = elf([(".nv_fatbin", bytes(64))])
ROCM_TORCH = {
    "torch/__init__.py": "",
    "torch/version.py": "__version__ = '2.13.0+rocm7.2'\nhip = '7.2.26015'\n",
    "torch/lib/libtorch_hip.so": library(bundle("gfx942", "gfx950")),
}
BITSANDBYTES = {
    "bitsandbytes/__init__.py": "",
    "bitsandbytes/libbitsandbytes_cuda128.so": CUDA,
    "bitsandbytes/libbitsandbytes_rocm64.so": library(bundle("gfx942")),
    "bitsandbytes/libbitsandbytes_rocm71.so": library(bundle("gfx942", "gfx950")),
    "bitsandbytes/libbitsandbytes_rocm714.so": library(bundle("gfx942")),
}


def fill(rocready, folder, files):
    for name, content in files.items():
        rocready.write(f"{folder}/{name}", content)


def causes(result):
    return result.status, [f"{finding['severity']} {finding['cause']}" for finding in result.json["findings"]]


@pytest.fixture
def site(rocready):
    venv.create(rocready.folder / "env", symlinks=True)
    return next(rocready.folder.glob("env/lib/*/site-packages"))


@pytest.mark.parametrize(
    ("files", "top", "expected"),
    [
        ({"build-gfx942/a.hsaco": OBJECT, "build-gfx942/b.hsaco": OBJECT}, "build-gfx942/", ["error"] * 2),
        ({"k.whl": wheel({f"k/{name}_gfx942.co": OBJECT for name in "ab"})}, "k.whl", ["error"] * 2),
        ({"k/a_gfx942.co": OBJECT, "k/b.so": library(TWO)}, "k", ["warning"]),
        ({"hipblaslt/proj/ext.so": library(bundle("gfx942"))}, ".", ["error"]),
        ({"libhipblaslt.d/ext.so": library(bundle("gfx942"))}, "libhipblaslt.d/ext.so", ["error"]),
        ({"hipblaslt/library/hipblasltTransform.hsaco": bundle("gfx942")}, "hipblaslt/library", ["warning"]),
        ({"libtorch_hip.so": library(TWO, TWO, bundle("gfx942"))}, ".", ["warning"]),
        ({"libtorch_hip.so": library(TWO, *[bundle("gfx942")] * 50)}, ".", ["error"]),
        ({"rocblas/library/Kernels.so-000-gfx1100.hsaco": ""}, ".", ["error"]),
        ({"rocblas/library/Kernels.so-000-gfx1100.hsaco": "", "rocblas/library/TensileLibrary.dat": ""}, ".", []),
    ],
)
def test_how_grave_a_gap_is(rocready, inspect, files, top, expected):
    fill(rocready, ".", files)
    status, findings = judged(inspect(top, "--for", "gfx1100"))
    assert (status, [severity for severity, _ in findings]) == ("error" in expected, expected)


def test_without_pytorch_any_of_a_packages_alternatives_will_do(rocready, inspect):
    rocready.write("a.whl", wheel(BITSANDBYTES))
    fill(rocready, ".", BITSANDBYTES)
    for top in ("a.whl", "bitsandbytes"):
        assert causes(inspect(top, "--for", "gfx950")) == (0, [])
        assert causes(inspect(top, "--for", "gfx1100")) == (1, ["error gfx-not-compiled"])


@pytest.mark.parametrize(("hip", "lacking"), [("6.4.1", "64"), ("7.0.1", None), ("7.2.1", None), ("7.15.1", "714")])
def test_pytorchs_hip_selects_among_alternatives(rocready, inspect, site, hip, lacking):
    fill(rocready, site, ROCM_TORCH | BITSANDBYTES | {"torch/version.py": f"__version__ = '2.13'\nhip = '{hip}'\n"})
    summary = f"{site}/bitsandbytes/libbitsandbytes_rocm{lacking}.so has no code for gfx950"
    assert judged(inspect("--python", "env", "--for", "gfx950")) == ((1, [("error", summary)]) if lacking else (0, []))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"flash_attn_2_cuda.so": CUDA}, ["error wrong-torch-build"]),
        ({"vllm/attention/_C.so": CUDA}, ["error wrong-torch-build"]),
        ({"torchvision/_C.so": CUDA, "torchvision-0.28.0+cu130.dist-info/METADATA": ""}, ["error wrong-torch-build"]),
        ({"torchaudio-2.11.0+cu130.dist-info/METADATA": ""}, ["error wrong-torch-build"]),
        ({"other/_C.so": CUDA}, ["warning wrong-torch-build"]),
        (
            {"triton-3.9.0.dist-info/METADATA": "", "triton_rocm-3.8.0.dist-info/METADATA": ""},
            ["warning package-mismatch"],
        ),
        ({"torch/lib/librocblas.so": library(bundle("gfx942"))}, ["error gfx-not-compiled"]),
        (
            {
                "torch/lib/librocblas.so": library(bundle("gfx942")),
                "torch/lib/rocblas/library/TensileLibrary_lazy_gfx942.dat": "",
            },
            [],
        ),
    ],
)
def test_what_is_beside_a_rocm_pytorch(rocready, inspect, site, files, expected):
    fill(rocready, site, ROCM_TORCH | files)
    failed = any(finding.startswith("error") for finding in expected)
    assert causes(inspect("--python", "env", "--for", "gfx942")) == (failed, expected)


def test_an_environment_needs_a_framework_for_rocm(rocready, inspect, site):
    rocready.write(site / "ext.so", library(bundle("gfx942")))
    words = ("--python", "env", "--for", "gfx942")
    assert inspect(*words).outcome == (1, "fail", ["no-pytorch"])
    rocready.write(site / "hook.pth", "import torch_finder\n")
    assert inspect(*words).outcome == (2, "unknown", [])
    rocready.write(site / "jax_rocm10_plugin-0.11.2.dist-info/METADATA", "")
    assert inspect(*words).outcome == (0, "pass", [])

    fill(rocready, "store", {"__init__.py": "", "version.py": "__version__ = '2.15'\ncuda = '13.0'\n", "a.so": CUDA})
    (site / "torch").symlink_to(rocready.folder / "store")
    assert causes(inspect(*words)) == (1, ["error wrong-torch-build"])


def test_a_package_that_another_hides_is_not_judged(rocready, inspect, site):
    rocready.write("env/pyvenv.cfg", "include-system-site-packages = true\n")
    rocready.env["PYTHONUSERBASE"] = str(rocready.folder / "user")
    user = rocready.folder / "user" / site.relative_to(rocready.folder / "env")
    old = library(bundle("gfx90a"))
    fill(rocready, site, ROCM_TORCH | {"ext.so": library(bundle("gfx942"))})
    fill(rocready, user, ROCM_TORCH | dict.fromkeys(["torch/lib/libtorch_hip.so", "torch.libs/a.so", "ext.so"], old))
    rocready.write(user / "seen.so", old)
    result = inspect("--python", "env", "--for", "gfx942")
    assert [path for path in listed(result) if path.startswith(str(user))] == [f"{user}/seen.so"]


def with_number(content, offset, value):
    return content[:offset] + struct.pack("<Q", value) + content[offset + 8 :]


def nested(depth):
    content = library(TWO)
    for _ in range(depth):
        content = archive(content)
    return content


DAMAGE = {
    "cut": (lambda: library(TWO)[:-70], "cut short"),
    "cut bundle": (lambda: TWO[:-3], "cut short"),
    "cut compressed": (lambda: compressed(TWO)[:-3], "cut short"),
    "endless table": (lambda: with_number(TWO, 24, 1 << 60), "table is damaged"),
    "endless id": (lambda: with_number(TWO, 48, 1 << 60), "table is damaged"),
    "no size": (lambda: with_number(compressed(TWO), 8, 0), "cut short"),
    "garbage": (lambda: library(TWO, b"garbage"), "is not a bundle"),
    "new version": (lambda: b"CCOB\x09\0\1\0" + bytes(40), "version 9"),
    "compressed twice": (lambda: compressed(compressed(TWO)), "does not hold a plain one"),
    "all zeros": (lambda: compressed(b"\0", zeros=100_000), "does not hold a plain one"),
    "nested": (lambda: nested(500), "an archive is nested"),
    "many targets": (lambda: bundle(*[f"gfx{number}" for number in range(600)]), "too many"),
    "endless kpack": (lambda: kpack("gfx942", [])[:64] + b"\xdf\xff\xff\xff\xff", "damaged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named_and_the_rest_are_read(rocready, inspect, damage):
    make, message = DAMAGE[damage]
    rocready.write("site/bad.so", make())
    rocready.write("site/good.so", library(bundle("gfx1100")))
    alone = inspect("site/bad.so")
    assert alone.status == 2
    assert re.match(f"site/bad.so: .*{message}", alone.json["error"])

    together = inspect("site", "--for", "gfx1100")
    assert (together.outcome, listed(together)["site/good.so"]) == ((2, "unknown", []), "gfx1100")
    assert together.json["findings"][0]["evidence"][0].startswith("site/bad.so: ")


def test_an_empty_tmpdir_counts_as_unset(rocready, inspect):
    rocready.write("one.whl", wheel({"a.so": library(TWO)}))
    rocready.env["TMPDIR"] = ""
    assert listed(inspect("one.whl")) == {"one.whl/a.so": "gfx90a:xnack- gfx1100"}


def test_damaged_wheels(rocready, inspect):
    rocready.write("cut.whl", wheel(ENVIRONMENT)[:-100])
    assert inspect("cut.whl").json["error"].startswith("cut.whl: it is not a whole wheel")
    rocready.write(
        "bomb.whl", wheel({"a.so": elf() + bytes(200 << 20), "b.so": library(TWO), "c.whl": wheel(ENVIRONMENT)})
    )
    files = inspect("bomb.whl").json["files"]
    assert [(file["path"], file["problem"]) for file in files] == [
        ("bomb.whl/a.so", "the wheel unpacks to over 100 times its size"),
        ("bomb.whl/b.so", None),
    ]


def test_every_cut_of_every_form_is_survived(rocready, inspect):
    for number, seed in enumerate(seeds()):
        for size in range(0, len(seed), 7):
            rocready.write(f"cuts/{number}-{size}", seed[:size])
    result = inspect("cuts")
    assert result.status == 0
    # A code object's header is all that is read of it, and an archive can be cut between two members.
    whole = [file["path"] for file in result.json["files"] if not file["problem"]]
    assert {path.split("/")[1].split("-")[0] for path in whole} <= {"10", "11"}
    assert len(result.json["files"]) > 10 * len(whole)
