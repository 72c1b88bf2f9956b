"""The arithmetic under a diagnosis, and the saving and restoring of an episode."""

import itertools

import numpy as np
import pytest

from simgate.diagnosis.baseline import best_stretch
from simgate.diagnosis.request import Candidate
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.steered_episode import SteeredEpisode
from simgate.faults.base import Draw
from simgate.fleet.logs.clips import Clip
from simgate.search.signature import read_attempt


@pytest.mark.parametrize("seed", range(20))
def test_the_best_stretch_has_the_highest_sum_of_all(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.uniform(-2, 1), 1, rng.integers(1, 20))
    stretch = best_stretch(values)
    highest = max(values[start:stop].sum() for start, stop in itertools.combinations(range(len(values) + 1), 2))
    assert values[stretch.start : stretch.stop].sum() == pytest.approx(max(highest, 0))


@pytest.mark.parametrize("ends", [(0.05, 0.7), (-0.3, -0.01), (0.0, 2.0)])
@pytest.mark.parametrize("higher_is_harsher", [True, False])
def test_a_severity_is_the_inverse_of_a_strength(ends, higher_is_harsher):
    candidate = Candidate("name", "fault", "target", {"strength": ends}, higher_is_harsher)
    assert candidate.strength_at(1) == pytest.approx(ends[higher_is_harsher])
    assert candidate.severity_of(candidate.strength_at(0.3)) == pytest.approx(0.3)


def test_another_episode_goes_on_from_a_saved_state_with_what_the_task_remembers(arm_task):
    stepper = ClassStepper(arm_task.source, 1, ())
    first = SteeredEpisode(stepper, Draw(1), {})
    second = SteeredEpisode(stepper, Draw(2), {})
    first.run_tick(np.ones(5), arrival_step=0)
    second.restore(first.save())
    for episode in (first, second):
        episode.run_tick(np.zeros(5), arrival_step=2)
    assert second.observe() == pytest.approx(first.observe())  # The goal is among them, and only the task has that.


@pytest.mark.parametrize("clock_rate", [0.99, 1.01])
def test_each_row_of_a_log_gets_its_own_tick_though_the_clock_is_off(arm_task, clock_rate):
    rows = np.arange(400.0)
    jitter_s = np.random.default_rng(0).uniform(-0.002, 0.002, len(rows))
    time_s = (rows - rows[-1]) * arm_task.spec.period_s * clock_rate + jitter_s
    clip = Clip({("policy", f"action.{index}"): (time_s, rows) for index in range(5)}, start_s=None)
    actions = read_attempt(clip, arm_task).signals["action"][:, 0]
    assert np.array_equal(actions, rows[-len(actions) :])
    assert len(actions) > 200
