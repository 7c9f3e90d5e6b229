"""The limits on installed software, and on the tables."""

import struct
import zipfile

import pytest
import specimens
from limits import CAPS, complaint, limit, tries
from machines import enter
from patients import Rocm, server

pytestmark = pytest.mark.usefixtures("capped")


def with_sections(count):
    """A count that is too large for the header lies in the first section."""
    data = bytearray(specimens.elf())
    struct.pack_into("<H", data, 60, 0)
    struct.pack_into("<Q", data, struct.unpack_from("<Q", data, 40)[0] + 32, count)
    return bytes(data)


def pairs_of_targets(count):
    return (specimens.bundle(f"gfx{900 + number // 30}", f"gfx{1000 + number % 30}") for number in range(count))


CODE = {
    "bundle.c:LARGEST_TABLE": (lambda n: specimens.bundle("gfx942", "a" * n), "over 64 KiB"),
    "kpack.c:LARGEST_TABLE": (lambda n: specimens.kpack("gfx942", ["a" * n]), "over 768 KiB"),
    "code.h:CODE_MAX_TARGETS": (lambda n: specimens.bundle(*(f"gfx{900 + i}" for i in range(n))), "too many"),
    "code.h:CODE_MAX_SETS": (lambda n: specimens.library(*pairs_of_targets(n)), "too many"),
    "elf.c:MOST_SECTIONS": (with_sections, "section table is damaged"),
}


@pytest.mark.parametrize("name", CODE)
def test_code_past_a_limit_counts_as_damaged(rocready, name):
    make, message = CODE[name]
    assert message in complaint(rocready("inspect", "--json", rocready.write("a.so", make(limit(name) + 1))))


@tries("wheel.c:MOST_MEMBERS", "wheel.c:MOST_GROWTH", "wheel.c:ALWAYS_ALLOWED")
def test_a_wheel(rocready, most):
    with zipfile.ZipFile(rocready.folder / "many.whl", "w") as wheel:
        for number in range(most[0] + 1):
            wheel.writestr(str(number), b"")
    assert f"over {most[0]} members" in complaint(rocready("inspect", "--json", "many.whl"))
    # Zeros shrink about a thousandfold.
    rocready.write("large.whl", specimens.wheel({"a.so": specimens.elf() + bytes(most[2] * 8 // 7)}))
    assert f"over {most[1]} times" in rocready("inspect", "--json", "large.whl").json["files"][0]["problem"]


@tries("scan.c:DEEPEST_FOLDER")
def test_folders_within_folders(rocready, most):
    for depth in (most, most + 1):
        rocready.write(f"top/{'a/' * depth}b.so", specimens.library(specimens.bundle("gfx942")))
    files = rocready("inspect", "--json", "top").json["files"]
    assert {(file["problem"], *file["targets"]) for file in files} == {
        (None, "gfx942"),
        ("it is too deep in the tree",),
    }


@tries("catalog.c:LARGEST_OVERRIDE", "signs.c:MOST_SIGNS", "search.h:SEARCH_LONGEST_LITERAL", "benchmarks.c:LONGEST_MS")
def test_tables(rocready, most):
    def with_table(name, text, *words):
        table = rocready.write(f"data/{name}", text)
        said = complaint(rocready(*words, "--json", env={"ROCREADY_DATA": str(table.parent)}))
        table.unlink()
        return said

    def signs(*literals):
        return "name\tliteral\tpattern\tkind\n" + "".join(f"stalled\t{one}\t-\tfailure\n" for one in literals)

    assert "the limit is 4 MiB" in with_table("gpus.tsv", "#" * (most[0] + 1), "explain", "--causes")
    assert f"over {most[1]} rows" in with_table("signs.tsv", signs(*range(1000, 1001 + most[1])), "explain", "-")
    assert f"to {most[2]} characters" in with_table("signs.tsv", signs("a" * (most[2] + 1)), "explain", "-")
    slow = f"name\tdevice\ttest\tprecision\tsize\ttime\nmine\tcpu\tmatmul\tfp32\t64\t{most[3] + 1}ms\n"
    assert "at most 10s" in with_table("benchmarks.tsv", slow, "bench", "--dry-run", "--cpu")


@pytest.fixture
def rocm(rocready, tmp_path):
    """A PyTorch on the machine that the program then runs on, where the loader's own folders count."""
    enter(rocready, server(tmp_path / "machine").root)
    rocready.prefix += CAPS
    return Rocm(tmp_path / "env")


def needing(*names, runpath="$ORIGIN"):
    """A library that needs these. As a linker does, it names its runpath after them."""
    text = "\0".join(["", *names, runpath, ""])
    entries = [(1, text.index(f"\0{name}\0") + 1) for name in names] + [(29, text.rindex(runpath)), (0, 0)]
    data = bytearray(
        specimens.elf(
            [(".dynstr", text.encode()), (".dynamic", struct.pack(f"<{2 * len(entries)}Q", *sum(entries, ())))]
        )
    )
    struct.pack_into("<I", data, len(data) - 60, 6)  # the last section is of type SHT_DYNAMIC,
    struct.pack_into("<I", data, len(data) - 24, 2)  # and its strings are in the one before
    return bytes(data)


def missing(rocready, rocm, libraries):
    for name, needs in libraries.items():
        (rocm.lib / name).write_bytes(needing(*needs))
    result = rocready("doctor", "--json", "--python", rocm.folder)
    return [line.split()[-1] for error in result.errors for line in error["evidence"]]


@tries("needs.c:MOST_ENTRIES")
def test_a_library_that_needs_many(rocready, rocm, most):
    def missed(count, last):
        return missing(rocready, rocm, {"libtorch_hip.so": ["a.so"] * (count - 1) + [last], "a.so": []})

    # Its runpath is an entry too.
    assert (missed(most - 1, "absent.so"), missed(most, "a.so"), missed(most + 1, "absent.so")) == (
        ["absent.so"],
        [],
        [],
    )


@tries("linkage.c:MOST_LIBRARIES")
def test_a_long_chain_of_libraries(rocready, rocm, most):
    def missed(count):
        names = ["libtorch_hip.so", *(f"{number}.so" for number in range(2, count)), "absent.so"]
        return missing(rocready, rocm, {user: [used] for user, used in zip(names, names[1:])})

    assert (missed(most), missed(most + 1)) == (["absent.so"], [])


@tries("linkage.c:LARGEST_CACHE")
def test_the_loaders_cache(rocready, rocm, most):
    def missed(size):
        rocready.write("cache", f"\0{rocready.write('lib/cached.so', needing())}\0".encode().rjust(size, b"\0"))
        return missing(rocready, rocm, {"libtorch_hip.so": ["cached.so", "absent.so"]})

    rocready.prefix += ["sh", "-c", 'mount -n --bind cache /etc/ld.so.cache && exec "$@"', "sh"]
    assert (missed(most), missed(most + 1)) == (["absent.so"], [])
