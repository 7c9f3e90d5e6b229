"""Files with GPU code, made by hand from the formats' descriptions."""

import io
import struct
import zipfile
import zlib

import msgpack

NOBITS = 8


def bundle(*targets):
    """A target that has no triple of its own gets the usual one."""
    ids = ["host-x86_64-unknown-linux-gnu-", *(t if "-amd-" in t else f"hipv4-amdgcn-amd-amdhsa--{t}" for t in targets)]
    start = 32 + sum(24 + len(name) for name in ids)
    table = b"".join(struct.pack("<3Q", start, 16 * (n > 0), len(name)) + name.encode() for n, name in enumerate(ids))
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(ids)) + table + b"CCOB, or some code"[:16]


def zstd(content, zeros=0):
    """A frame with a window of 128 MiB: one block as it is, and then so many of 128 KiB of zeros."""
    blocks = [(0, len(content), content)] + [(1, 1 << 17, b"\0")] * zeros
    last = len(blocks) - 1
    body = b"".join(
        ((size << 3) | (kind << 1) | (n == last)).to_bytes(3, "little") + data
        for n, (kind, size, data) in enumerate(blocks)
    )
    return b"\x28\xb5\x2f\xfd\x00\x88" + body


def compressed(plain, version=3, method="zstd", zeros=0):
    payload = zstd(plain, zeros) if method == "zstd" else zlib.compress(plain)
    stated = len(plain) + (zeros << 17)
    layout, header = {1: ("<I", 20), 2: ("<2I", 24), 3: ("<2Q", 32)}[version]
    sizes = struct.pack(layout, *[header + len(payload), stated][version == 1 :])
    return b"CCOB" + struct.pack("<2H", version, method == "zstd") + sizes + bytes(8) + payload


def elf(sections=(), machine=62, flags=0, abi=0):
    """Each section is a name and its bytes, or NOBITS."""
    names = b"\0.shstrtab\0" + b"".join(name.encode() + b"\0" for name, _ in sections)
    content, headers = b"", bytes(64)
    for name, data in [(".shstrtab", names), *sections]:
        kind, size, data = (NOBITS, 1 << 40, b"") if data == NOBITS else (1, len(data), data)
        headers += struct.pack(
            "<2I4Q2I2Q", names.index(name.encode() + b"\0"), kind, 0, 0, 64 + len(content), size, 0, 0, 1, 0
        )
        content += data
    identity = b"\x7fELF\2\1\1" + bytes([64 * (machine == 224), abi]) + bytes(7)
    header = struct.pack("<2HI3QI6H", 3, machine, 1, 0, 0, 64 + len(content), flags, 64, 0, 0, 64, len(sections) + 2, 1)
    return identity + header + content + headers


def library(*bundles):
    return elf([(".hip_fatbin", bytes(100).join(bundles))])


def archive(*members):
    return b"!<arch>\n" + b"".join(b"%-48s%-10d`\n%s" % (b"a.o/", len(m), m + b"\n" * (len(m) % 2)) for m in members)


def split_library(name, pattern):
    reference = msgpack.packb({"kernel_name": name, "kpack_search_paths": [pattern]})
    return elf([(".hip_fatbin", NOBITS), (".rocm_kpack_ref", reference)])


def kpack(target, entries):
    contents = {
        "format_version": 1,
        "every kind of value": [
            None,
            True,
            -1,
            -200,
            1 << 40,
            0.5,
            b"b" * 300,
            "s" * 40,
            [0] * 20,
            msgpack.ExtType(1, b"abcd"),
        ],
        "gfx_arches": [target],
        "toc": {name: {target: {"ordinal": 0}} for name in entries},
    }
    return b"KPAK" + struct.pack("<IQ", 1, 64) + bytes(48) + msgpack.packb(contents)


def wheel(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as out:
        for name, content in members.items():
            out.writestr(name, content)
    return packed.getvalue()


def seeds():
    plain = bundle("gfx90a:xnack-", "hipv4-amdgpu9.4-amd-amdhsa--")
    packed = [compressed(plain, version, method) for version in (1, 2, 3) for method in ("zstd", "zlib")]
    image = b"\x10\xff\x10\xad" + struct.pack("<I3Q2HI2Q2Q", 1, 84, 32, 24, 2, 4, 0, 56, 1, 72, 77) + b"arch\0gfx942\0"
    hosts = [
        library(plain, packed[0]),
        elf([(".llvm.offloading", image)]),
        split_library("a", "b"),
        elf(machine=224, flags=0x54C, abi=3),
    ]
    return [plain, *packed, *hosts, archive(*hosts), kpack("gfx942", ["a#0"])]


def listed(result):
    """The targets that `inspect` found in each file."""
    return {file["path"]: " ".join(file["targets"]) for file in result.json["files"]}
