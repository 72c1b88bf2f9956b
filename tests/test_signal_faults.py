import numpy as np
import pytest
from support import TASK, scenario

from simgate.rollout.signal_path import SignalPath
from simgate.scenarios.draws import draws
from simgate.tasks.registry import TASKS

SPEC = TASKS[TASK].spec
SLOTS = np.arange(50)
CLOCK = np.arange(SPEC.ticks, dtype=float)[:, None]


def through(faults):
    """What comes of a signal that counts the ticks: as seen and as commanded, each (ticks, slots)."""
    path = SignalPath(SPEC, len(SLOTS))
    for slot, draw in enumerate(draws(scenario(faults), "test", len(SLOTS))):
        path.reset(slot, draw)
    seen, sent = [], []
    for tick in range(SPEC.ticks):
        ticks = np.full(len(SLOTS), tick)
        seen.append(path.sense(SLOTS, ticks, {"part_pos": np.full((len(SLOTS), 3), float(tick))})["part_pos"][:, 0])
        sent.append(path.command(SLOTS, ticks, np.full((len(SLOTS), 5), float(tick)))[:, 0])
    return np.array(seen), np.array(sent)


def test_noise_has_its_standard_deviation():
    seen, sent = through({"sensor_noise": {"target": "part_pos", "std": 0.01}})
    assert np.std(seen - CLOCK) == pytest.approx(0.01, rel=0.05)
    assert (sent == CLOCK).all()


def test_a_dropout_repeats_the_last_reading_for_its_share_of_the_time():
    seen, _ = through({"sensor_dropout": {"target": "part_pos", "share": 0.3, "seconds": 0.2}})
    stale = seen != CLOCK
    assert stale.mean() == pytest.approx(0.3, abs=0.04)
    assert (seen[1:][stale[1:]] == seen[:-1][stale[1:]]).all()


@pytest.mark.parametrize("seconds", [0.0, 0.02, 0.05, 0.13])
def test_commands_arrive_late_by_the_latency(seconds):
    seen, sent = through({"command_latency": {"seconds": seconds}})
    assert (CLOCK - sent)[5:] * SPEC.period_s == pytest.approx(seconds, abs=1e-9)
    assert (seen == CLOCK).all()
