"""What the faults of sensing and timing must do."""

import numpy as np

from simgate.arrays import Floats
from simgate.conformance.bench_parts import PERIOD_S
from simgate.conformance.cases.case import CaseList
from simgate.conformance.cases.mechanics import (
    angles_rad,
)
from simgate.conformance.expectations import expect_all, expect_between, expect_close
from simgate.rollout.loop.traces import APPLIED, SENT, TracedOutcome

_OBSERVED = "the observed angle in rad"

cases = CaseList()


def _observed_and_true(episode: TracedOutcome) -> tuple[Floats, Floats]:
    """Return the arm's angle at each tick as the policy got it, and as it was."""
    observed = episode.trace["angle"][:, 0]
    return observed, episode.trace["true.angle"][: len(observed), 0]


def _sent_and_applied(episode: TracedOutcome) -> tuple[Floats, Floats]:
    """Return the action at each tick as the policy sent it, and as it reached the arm."""
    return episode.trace[SENT][:, 0], episode.trace[APPLIED][:, 0]


@cases.add("sensor_bias", {"target": "angle", "size": 0.1, "axis": 0, "sign": -1})
def _reading_is_offset(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    expect_close(_OBSERVED, observed, true - 0.1)


@cases.add("calibration_drift", {"target": "angle", "per_s": 0.2, "axis": 0})
def _offset_grows_with_time(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    times_s = PERIOD_S * np.arange(len(observed))
    expect_close("the angle's error in rad", observed - true, 0.2 * times_s, within=1e-9)


@cases.add("sensor_noise", {"target": "angle", "std": 0.05})
def _error_has_that_spread(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    expect_close("the standard deviation of the angle's error in rad", np.std(observed - true), 0.05, share=0.4)


@cases.add("quantisation", {"target": "angle", "step": 0.1})
def _reading_is_rounded(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    expect_close(_OBSERVED, observed, np.round(true, 1))


@cases.add("sensor_frozen", {"target": "angle", "onset_s": 0.2})
def _reading_stays_from_the_onset(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    expect_close(_OBSERVED, observed, np.minimum(true, true[5]))


@cases.add("sensor_dropout", {"target": "angle", "share": 0.5, "seconds": 0.08})
def _some_readings_are_stale(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    expect_all("readings that were true at some tick", np.isin(observed, true))
    expect_between("the share of stale readings", np.mean(observed != true), 0.2, 0.8)


@cases.add("observation_latency", {"target": "angle", "seconds": 0.12})
def _reading_is_three_ticks_old(episode: TracedOutcome, plain: TracedOutcome) -> None:
    observed, true = _observed_and_true(episode)
    expect_close(_OBSERVED, observed[3:], true[:-3])


@cases.add("command_latency", {"seconds": 0.12})
@cases.add("gripper_delay", {"seconds": 0.12})
def _arm_moves_three_ticks_late(episode: TracedOutcome, plain: TracedOutcome) -> None:
    expect_close("the arm's angle in rad", angles_rad(episode)[3:], angles_rad(plain)[:-3], within=2e-3)
    expect_close("the arm's angle before the first command in rad", angles_rad(episode)[3], 0, within=1e-6)


@cases.add("jitter", {"seconds": 0.12})
def _commands_are_up_to_three_ticks_late(episode: TracedOutcome, plain: TracedOutcome) -> None:
    sent, applied = _sent_and_applied(episode)
    expect_all("commands that came at most 3 ticks late", sent[:-3] <= applied[3:])
    expect_all("commands that came late", applied[3:] < sent[3:])


@cases.add("lost_commands", {"share": 0.5, "seconds": 0.08})
def _some_commands_are_stale(episode: TracedOutcome, plain: TracedOutcome) -> None:
    sent, applied = _sent_and_applied(episode)
    expect_all("applied commands that were sent at some tick", np.isin(applied, [0, *sent]))
    expect_between("the share of stale commands", np.mean(sent != applied), 0.2, 0.8)
