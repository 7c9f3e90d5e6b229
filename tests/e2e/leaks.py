"""Secrets to plant, and a search for them in any bytes: plain, in base64, and inside what is compressed."""

import base64
import contextlib
import re
import zlib

from harness import proc_file, process_table

# Each starts in the same way, and none has the look of a well-known kind of token, which would be hidden for that.
MARK = "Planted7Zq"
PIECE = re.compile(rb"ROCREADY_PARCEL_\d+[\"':\s]+(?:value[\"':\s]+)?([\w+/=]+)")
FOLD = re.compile(rb"\n(?<=[\w+/]{200}\n)")
FRAME = re.compile(rb"@rocready \w+ \d+ \d+ \d+ \d+/\d+ \w{8} (.*);")


def planted(what):
    return f"{MARK}{what}0123456789"


def readings(data, depth=4):
    """The bytes, and all that they decode to."""
    yield data
    if not depth:
        return
    with contextlib.suppress(zlib.error):
        yield from readings(zlib.decompressobj(wbits=47).decompress(data), depth - 1)
    joined = [b"".join(pattern.findall(data)) for pattern in (PIECE, FRAME)]
    for text in re.findall(rb"[A-Za-z0-9+/]{16,}", b" ".join([FOLD.sub(b"", data), *joined])):
        for start in range(4 if len(text) < 1000 else 1):
            padded = text[start:] + b"A" * (-len(text[start:]) % 4)
            yield from readings(base64.b64decode(padded), depth - 1)


def leaks(places):
    """Of these names and their bytes, each name with the secrets in it."""
    found = {
        name: {one.decode() for text in readings(data) for one in re.findall(rf"{MARK}[A-Za-z]*".encode(), text)}
        for name, data in places.items()
    }
    return {name: secrets for name, secrets in found.items() if secrets}


def files_under(*folders):
    files = {}
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        with contextlib.suppress(FileNotFoundError):
            files[str(path)] = path.read_bytes()
    return files


def arguments_of_processes(home):
    """Of all that have this ROCREADY_HOME."""
    ours = (pid for pid in process_table() if f"ROCREADY_HOME={home}\0".encode() in proc_file(pid, "environ"))
    return {f"process {pid}": proc_file(pid, "cmdline") for pid in ours}
