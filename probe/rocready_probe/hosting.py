"""Running where a platform has started the probe: finding this node's place, and surviving restarts."""

from __future__ import annotations

import contextlib
import glob
import os
import signal
import sys
import time
from typing import NoReturn

from . import Json, from_plan
from .log import Log
from .loop import STOP_SIGNALS, Loop

FIRST_PAUSE_SECONDS = 2
LONGEST_PAUSE_SECONDS = 300
STOP_FILE_SECONDS = 1


def _given(name: str, older_name: str) -> str:
    value = os.environ.get("PET_" + name) or os.environ.get(older_name)
    if not value:
        sys.exit(f"rocready: the platform did not set PET_{name}, so the nodes cannot find each other")
    return value


def settle(plan: Json, folder: str) -> None:
    """Fills in what the plan could not know. `folder` is the plan's own."""
    if plan["node"] is None:
        plan["node"] = int(_given("NODE_RANK", "RANK"))
        plan["master"] = _given("MASTER_ADDR", "MASTER_ADDR")
        plan["port"] = int(_given("MASTER_PORT", "MASTER_PORT"))
    for name, value in plan.get("environment", {}).items():  # where the platform cannot carry every value
        os.environb[name.encode()] = value.encode("latin-1")
    if verbatim := os.environ.pop("ROCREADY_VERBATIM", None):  # the same, for values that a plan may not hold
        from binascii import a2b_base64

        for entry in a2b_base64(verbatim).split(b"\0")[:-1]:
            key, _, text = entry.partition(b"=")
            os.environb[key] = text
    if "stop_file" in plan:
        plan["stop_file"] = os.path.join(folder, plan["stop_file"])
    plan["binding"] &= len(glob.glob("/sys/devices/system/node/node*/cpulist")) > 1
    plan["binding"] &= "TORCHELASTIC_RUN_ID" not in os.environ  # or every process would look like a rank
    if "start_in" not in plan:
        return
    if plan["of_image"]:  # an entry point expects the image's own working folder
        plan["workload_folder"] = os.getcwd()
    start = os.path.join(folder, from_plan(plan["start_in"]))
    os.makedirs(start, exist_ok=True)
    os.chdir(start)
    os.environ["PWD"] = start
    with contextlib.suppress(OSError):  # the workload's own error will say more, if it writes there at all
        os.makedirs(os.environ.get("ROCREADY_OUTPUT", "."), exist_ok=True)
    if "ROCREADY_ECHO" in os.environ:
        _echo(os.environ.pop("ROCREADY_ECHO"), plan["node"])


def _echo(path: str, node: int) -> None:
    """Sends back a file that came through the platform's store. rocready judges what arrives."""
    try:
        with open(f"{path}-{node}", "wb") as returned:
            if not os.path.exists(path):
                returned.write(b"nothing came")
                return
            with open(path, "rb") as sent:
                returned.write(sent.read())
    except OSError as error:
        print(f"rocready: the artifact cannot be sent back: {error}", flush=True)


def heed_stop_file(path: str, loop: Loop) -> None:
    """Where the platform could only signal all of a job's processes at once, a word in a file stands for a signal."""
    looked = 0.0

    def look() -> None:
        nonlocal looked
        if time.monotonic() - looked < STOP_FILE_SECONDS:
            return
        looked = time.monotonic()
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if (word := file.read()) and (word == b"kill" or not loop.was_stopped):
                signal.raise_signal(signal.SIGQUIT if word == b"kill" else signal.SIGTERM)

    loop.ticks.append(look)


def linger(log: Log) -> NoReturn:
    """A container that exits would be run again, and its log may have dropped anything."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    pause = FIRST_PAUSE_SECONDS
    while True:
        log.list_essentials()
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
        log.repeat_essentials()
