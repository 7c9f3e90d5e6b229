"""The probe's own writer, a log that loses, repeats, tears and reorders its lines, and a real run to read it."""

import sys
from collections import Counter
from unittest import mock

from chance import for_many
from harness import PROJECT
from machines import STANDIN
from replays import ALONE

sys.path.append(str(PROJECT / "probe"))
from rocready_probe import log

LETTERS = "ab ;@/\\\"'{}\t\né😀"
NOISE = [
    b"epoch 1; loss 0.5\n",
    b"50%\r",
    b"@rocready ",
    b"@rocready NONCE 0 1 ",
    b"\x1b[0m",
    b"\n",
    b"x" * 5000,
    b";\n",
]


def frames_of(messages):
    """For each message, the lines that the probe writes."""
    plan = {"nonce": "NONCE", "attempt": 1, "secrets": {"names": [], "endings": {}, "values": []}, "linger": False}
    writer = log.Log(plan, mock.Mock(), mock.Mock(restarted=False, frames={}))
    framed = []
    for message in messages:
        with mock.patch.object(log, "os") as system:
            system.write.side_effect = lambda _fd, data: len(data)
            writer.evidence(0, message)
        framed.append([call.args[1] for call in system.write.call_args_list])
    return framed


def random_messages(chance, fault):
    def text():
        return "".join(chance.choices(LETTERS, k=chance.choice([1, 30, 900])))

    names = [*ALONE, "all-reduce"]
    steps = [[{"name": name, "outcome": "ok", "detail": text()} for name in names] for _ in range(2)]
    if fault == "step":
        chance.choice(chance.choice(steps))["outcome"] = "wrong"
    return [
        {"type": "torch", "version": "2.10.0", "hip": None if fault == "build" else "7.2.53211"},
        *({"type": "gpu", "index": index, "steps": own} for index, own in enumerate(steps)),
        {"type": "end", "reason": "exit", "status": 3 if fault == "workload" else 0},
    ]


def mistreat(chance, lines):
    """Returns the log, and the lines that are in it unharmed."""
    harm = chance.choice([0, 0.03, 0.1, 0.3])
    written, unharmed = [], set()
    for line in lines * chance.choice([1, 1, 2, 3]):
        at = chance.randrange(len(line) - 2)
        if chance.random() < harm:
            altered = line[:at] + bytes([line[at] ^ 1]) + line[at + 1 :]
            split = line[: at + 1] + b"another rank\n" + line[at + 1 :]
            written.append(chance.choice([b"", line[:at], line[at + 1 :], line[:at] + line[at + 2 :], altered, split]))
        else:
            written.append(line.replace(b"\n", chance.choice([b"\n", b"\r\n"])))
            unharmed.add(line)
        written += chance.sample(NOISE, chance.randint(0, 2))
    if chance.random() < 0.7:
        chance.shuffle(written)
    return b"".join(written), unharmed


def test_a_message_arrives_as_it_was_sent_or_not_at_all(rocready, machine, tmp_path):
    rocready.env.update(PYTHONPATH=f"{STANDIN / 'replay'}:{STANDIN}", REPLAY=str(tmp_path / "log"))
    verdicts = Counter()

    def check(chance):
        fault = chance.choice([None, None, None, "step", "build", "workload"])
        messages = random_messages(chance, fault)
        framed = frames_of(messages)
        text, unharmed = mistreat(chance, [line for lines in framed for line in lines])
        (tmp_path / "log").write_bytes(text)
        arrived = [message for message, lines in zip(messages, framed) if unharmed.issuperset(lines)]

        result = rocready.run("--", "true")
        record = result.json
        verdicts[record["verdict"]] += 1
        if arrived == messages:
            assert (result.status, record["verdict"]) == ((1, "fail") if fault else (0, "pass")), result
        else:
            assert (result.status, record["verdict"]) in [(2, "unknown"), *[(1, "fail")] * bool(fault)], result

        def steps(listed):
            return [(step["name"], step["outcome"], step["detail"]) for step in listed]

        read = {gpu["index"]: steps(gpu["checks"]) for gpu in record["nodes"][0]["gpus"] if gpu["checks"]}
        sent = {message["index"]: steps(message["steps"]) for message in arrived if message["type"] == "gpu"}
        assert read == sent

    for_many(50, check)
    assert set(verdicts) == {"pass", "fail", "unknown"}
