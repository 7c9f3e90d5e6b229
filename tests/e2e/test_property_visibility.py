"""Random lists of visible devices, against a model of the two runtimes that shares nothing with the product."""

import itertools
import re

from chance import for_many
from machines import MI300X, NODES, Machine

# Some share a start, one has leading zeros, and one GPU has none.
IDS = [0xABC0000000000001, 0xABC0000000000002, 0xAB10000000000003, 0xF, 0, 0x1234567890ABCDEF]
UUIDS = [f"GPU-{number:016x}" if number else None for number in IDS]


def c_integer(text):
    for pattern, base in ((r"[+-]?0X[0-9A-F]+", 16), (r"[+-]?0[0-7]*", 8), (r"[+-]?[1-9][0-9]*", 10)):
        if re.fullmatch(pattern, text):
            return int(text, base)
    return None


def after_rocr(gpus, value):
    """Case and spaces do not count. The list ends at an entry that is bad, ambiguous or repeated."""
    kept = []
    for entry in (entry.strip().upper() for entry in value.split(",")):
        if entry.startswith("G"):
            meant = [gpu for gpu in gpus if len(entry) > 4 and (UUIDS[gpu] or "").upper().startswith(entry)]
        else:
            meant = [gpu for index, gpu in enumerate(gpus) if index == c_integer(entry)]
        if len(meant) != 1 or meant[0] in kept:
            break
        kept += meant
    return kept


def after_hip(gpus, value):
    """An entry must be spelt exactly, and a repeat is passed over. An empty value is read as a space, which is bad."""
    names = {str(index): gpu for index, gpu in enumerate(gpus)}
    for gpu in reversed(gpus):
        names |= {UUIDS[gpu][:size]: gpu for size in range(4, 21) if UUIDS[gpu]}
    entries = re.sub(r'^"(.*)"$', r"\1", value).split(",")
    return list(dict.fromkeys(names[entry] for entry in itertools.takewhile(names.__contains__, entries)))


def seen(gpus, variables):
    if "ROCR_VISIBLE_DEVICES" in variables:
        gpus = after_rocr(gpus, variables["ROCR_VISIBLE_DEVICES"])
    value = variables.get("HIP_VISIBLE_DEVICES", variables.get("CUDA_VISIBLE_DEVICES"))
    return gpus if value is None else after_hip(gpus, value)


def random_list(chance):
    def spoil(entry):
        uuid = chance.choice([uuid for uuid in UUIDS if uuid])
        odd = ["", "-1", "9", "x", "1.0", "-0", "0x", "08", "GPU", "GPU-XX", f"{uuid}0", uuid.upper(), uuid.lower()]
        odd += [f"{before}{entry}" for before in (" ", "0", "0x", "+")] + [f"{entry} ", "0"]
        return chance.choice([uuid, uuid[: chance.randint(5, 20)], chance.choice(odd), chance.choice(odd)])

    entries = map(str, chance.sample(range(chance.randint(4, 6)), chance.randint(0, 4)))
    text = ",".join(spoil(entry) if chance.random() < 0.3 else entry for entry in entries)
    return f'"{text}"' if chance.random() < 0.05 else text


def test_gpus_are_numbered_and_chosen_as_the_runtimes_would(rocready, tmp_path):
    machine = Machine(tmp_path / "machine", *[MI300X] * len(IDS))
    for index, number in enumerate(IDS):
        path = machine.root / NODES / f"{index + 1}/properties"
        path.write_text(re.sub(r"unique_id \d+", f"unique_id {number}", path.read_text()))

    def check(chance):
        names = [f"{name}_VISIBLE_DEVICES" for name in ("ROCR", "HIP", "CUDA") if chance.random() < 0.55]
        variables = {name: random_list(chance) for name in names}
        reachable = [gpu for gpu in range(len(IDS)) if chance.random() < 0.9]
        for gpu in range(len(IDS)):
            node = machine.root / f"dev/dri/renderD{128 + gpu}"
            node.touch() if gpu in reachable else node.unlink(missing_ok=True)
        expected = seen(reachable, variables)

        listed = rocready("gpus", "--json", "--root", machine.root, env=variables).json["gpus"]
        numbers = [expected.index(gpu) if gpu in expected else None for gpu in range(len(IDS))]
        assert [gpu["hip_index"] for gpu in listed] == numbers, variables

        if len(expected) > 1 and chance.random() < 0.5:
            count = chance.randint(1, len(expected) - 1)
            dry_run = rocready.run("--dry-run", "--root", machine.root, f"--gpus={count}", "--", "true", env=variables)
            changed = dict(re.findall(r"(\w+_VISIBLE_DEVICES)=(\S+)", dry_run.json["submission"]))
            assert seen(reachable, variables | changed) == expected[:count], (variables, changed)

    for_many(200, check)
