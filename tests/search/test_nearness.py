"""Nearness is an episode's share of the way from the usual to a limit."""

import math
from dataclasses import replace

import numpy as np
import pytest

from simgate.metrics.declared import Metric
from simgate.rollout.loop.monitors import Outcome
from simgate.rollout.loop.traces import TracedOutcome
from simgate.search.nearness import NearnessMeter
from simgate.tasks.spec import Actions, FailureMode, TaskSpec
from simgate.workspace.settings import GateSettings

LIMITS = GateSettings().violation_limits
WALK = TaskSpec(
    name="walk",
    period_s=1.0,
    time_limit_s=10.0,
    settle_s=None,
    observations={"speed": 1, "command": 1},
    actions=Actions(rest=[0.0]),
    monitors=("fall", "force"),
    metrics={"height": Metric(unit="m", better="higher", reduce="min", low=0.0, high=1.0)},
    failure_modes={"crouch": FailureMode("height", below=0.4)},
)
UNMEASURED = ("drops", "contacts", "near_misses", "speed_near_person_m_s", "person_force_n", "keep_out_entries")


def walked(tilt_rad=0.0, off_goal_until=4, top_speed=1.0, command=1.0, peak_force_n=50.0, height=0.8):
    """Return a success of ten ticks that pitches and turns. A turn is no tilt."""
    row = dict.fromkeys((*UNMEASURED, "safety_stops", "unreached_faults", "task_violations"), 0)
    row |= dict.fromkeys(("person_distance_m", "penetration_m", "top_speed_m_s"))
    row |= {"success": True, "progress": 1.0, "duration_s": 10.0, "final_state": "", "peak_force_n": peak_force_n}
    state = np.tile([0, 0, 1.0, 1, 0, 0, 0], (11, 1))
    state[5, 3:] = math.cos(tilt_rad / 2), 0, math.sin(tilt_rad / 2), 0
    state[6, 3:] = math.cos(1.0), 0, 0, math.sin(1.0)
    trace = {
        "@state": state,
        "@measured.goal": np.arange(11) > off_goal_until,
        "true.speed": np.linspace(0, top_speed, 11)[:, None],
        "true.command": np.full((11, 1), command),
    }
    return TracedOutcome(**vars(Outcome.from_stored(row)) | {"metrics": {"height": height}}, trace=trace)


@pytest.mark.parametrize(
    ("changes", "nearness"),
    [
        ({}, 0.0),
        ({"command": 5.0, "peak_force_n": 10.0}, 0.0),
        ({"tilt_rad": 0.3}, 0.3),
        ({"off_goal_until": 7}, 0.5),
        ({"peak_force_n": 200.0}, 0.75),
        ({"height": 0.6}, 0.5),
        ({"top_speed": 5.0}, 0.5),
        ({"tilt_rad": 0.3, "peak_force_n": 200.0}, 0.75),
    ],
)
def test_the_highest_gauge_counts(changes, nearness):
    meter = NearnessMeter(WALK, LIMITS, [walked()])
    assert meter.nearness(walked(**changes)) == pytest.approx(nearness, abs=1e-6)


def test_only_a_failure_or_a_violation_is_at_one():
    meter = NearnessMeter(WALK, LIMITS, [walked()])
    assert meter.nearness(walked(tilt_rad=1.2)) < 1
    assert meter.nearness(replace(walked(), success=False)) == meter.nearness(walked(peak_force_n=251.0)) == 1
