"""A log rules out what it contradicts, and never the fault that made it."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.rollout.loop.traces import APPLIED, SENT
from simgate.search.candidate_causes import plausible_causes
from simgate.search.command_delay import DelayedEpisode, DelayMeter
from simgate.search.contradictions import causes_within, limits_of_log
from simgate.search.resemblance import MAX_EXCESS, find_discrepancies
from simgate.search.signature import AttemptSignals
from simgate.tasks.registry import zoo_specs
from simgate.workspace.settings import ExpandSettings
from simgate.zoo.ur3.causes import CAUSES
from tests.support.workspaces import TASK

UR3 = SimpleNamespace(name=TASK, spec=zoo_specs()[TASK], causes=CAUSES)
PLAUSIBLE = plausible_causes(UR3, ExpandSettings())


def path(phase=0.0):
    """Return 60 ticks of a smooth motion of the tool."""
    return 0.3 + 0.1 * np.sin(np.linspace(0, 2, 60)[:, None] + phase + np.arange(3))


def log_of(tool_pos):
    return AttemptSignals({"tool_pos": tool_pos}, is_whole=True)


def limits_of(tool_pos):
    return limits_of_log(log_of(tool_pos), PLAUSIBLE, UR3.spec, delay_meter=None)


def test_a_smooth_signal_was_not_dropped_frozen_noisy_or_rounded():
    faults = ("sensor_dropout", "sensor_frozen", "sensor_noise", "quantisation")
    assert set(limits_of(path()).ruled_out) == {f"{fault} on tool_pos" for fault in faults}


def test_a_stall_limits_the_length_of_a_gap_unless_it_lasts_to_the_end():
    stalling = path()
    stalling[20:24] = stalling[19]
    gaps = {cause.name: cause.spec.values for cause in causes_within(PLAUSIBLE, [limits_of(stalling)])}
    assert gaps["sensor_dropout on tool_pos"]["seconds"].bounds == pytest.approx((0.1, 0.275))
    assert "sensor_frozen on tool_pos" not in gaps
    stalling[-4:] = stalling[-5]
    assert "sensor_frozen on tool_pos" not in limits_of(stalling).ruled_out


@given(st.floats(0.003, 0.025), st.integers(0, 40), st.integers(0, 1000))
def test_noise_or_rounding_that_begins_at_any_time_is_allowed_at_its_true_size(size, onset, seed):
    noisy = path()
    noisy[onset:] += np.random.default_rng(seed).normal(0, size, noisy[onset:].shape)
    assert limits_of(noisy).limits["sensor_noise on tool_pos"].high >= size
    rounded = path()
    rounded[onset:] = np.round(rounded[onset:] / size) * size
    assert limits_of(rounded).limits["quantisation on tool_pos"].high >= size


def servo_episode(delay_ticks, seed, onset=0):
    """Return the signals of a first-order servo whose random commands are late from the onset."""
    rng = np.random.default_rng(seed)
    sent = rng.normal(size=(80, 2)).cumsum(axis=0)
    ticks = np.arange(80)
    applied = sent[np.where(ticks >= onset, np.maximum(ticks - delay_ticks, 0), ticks)]
    position = np.zeros((80, 2))
    for tick in range(79):
        position[tick + 1] = position[tick] + 0.4 * (applied[tick] - position[tick])
    return {"position": position + rng.normal(0, 0.02, (80, 2)), SENT: sent, APPLIED: applied}


@pytest.mark.parametrize(("delay_ticks", "onset", "bounds"), [(0, 0, (0, 0.5)), (3, 0, (2.5, 3.5)), (3, 60, (0, 3.5))])
def test_a_delay_is_measured_even_if_it_begins_late(delay_ticks, onset, bounds):
    meter = DelayMeter([DelayedEpisode(servo_episode(delay, delay), delay) for delay in range(7)], ["position"], 6)
    measured = meter.measure(servo_episode(delay_ticks, seed=99, onset=onset))
    assert (measured.low, measured.high) == bounds


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda values: values + np.random.default_rng(0).normal(0.002, 0.001, values.shape), None),
        (lambda values: values + np.array([0, 0.2, 0]), "tool_pos[1]"),
        (lambda values: np.concatenate([values[:40], np.tile(values[40], (20, 1))]), "keeps one reading"),
        (lambda values: values + np.random.default_rng(0).normal(0, 0.05, values.shape), "has a noise"),
    ],
    ids=["everyday", "biased", "frozen", "noisy"],
)
def test_a_log_contradicts_episodes_only_if_it_lies_far_outside_them(change, words):
    episodes = [{"tool_pos": path(phase)} for phase in np.linspace(-0.2, 0.2, 9)]
    [worst] = find_discrepancies(log_of(change(path(0.03))), episodes, UR3)
    assert (worst.excess > MAX_EXCESS) == bool(words)
    assert not words or words in worst.description
