"""Scripts rely on each line in tests/fixtures/pins. A line may be added, with `make pins`, but never removed."""

import os

import pins
import pytest
from tour import Tour


def broken(take, source):
    """The pins that no longer hold."""
    facts, name = set(take(source)), take.__name__.replace("_", "-")
    if "RENEW_PINS" in os.environ:
        pins.add(name, facts)
    assert pins.pinned(name)
    return [f"{name}.txt: {fact}" for fact in sorted(pins.pinned(name) - facts)]


@pytest.mark.parametrize("take", [pins.commands, pins.causes, pins.job_keys, pins.job_fingerprints])
def test_what_may_be_asked_stays(rocready, take):
    lost = broken(take, rocready)
    assert not lost, "\n".join(lost)


def test_what_is_answered_stays(rocready, cloud):
    tour = Tour(rocready, cloud).take()
    lost = [
        pin for take in (pins.json_keys, pins.exit_codes, pins.metrics, pins.fingerprints) for pin in broken(take, tour)
    ]
    assert not lost, "\n".join(lost)
