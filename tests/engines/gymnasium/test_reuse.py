"""An environment runs many episodes, and none of them depends on what it ran before."""

import sys

import numpy as np
import pytest

from simgate.policies.base import PolicySpec
from simgate.policies.python_policy import wrap_as_policy
from simgate.rollout.loop.traces import TraceRetention
from tests.support.episodes import own_envs, play, steady
from tests.support.walk_task import WALK, gym_task
from tests.support.workspaces import write_files

SEEDED = "super().reset(seed=seed)\n            self.x = self.np_random.uniform(-0.01, 0.01, 2)"
COUNTED = """
        made = 0

        def __init__(self):
            type(self).made += 1
            self.rng = np.random.default_rng()
            self.wear = 0.0

        def reset("""

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


@pytest.fixture
def walk(workspace):
    """Open the walk with another first part of its `reset`, and with changes to the rest of its source."""

    def open_walk(reset=SEEDED, changes=(), size=4, **keys):
        source = WALK.replace(SEEDED, reset).replace("\n        def reset(", COUNTED)
        for old, new in changes:
            source = source.replace(old, new)
        gym_task(workspace, **keys)
        write_files(workspace.root, {"our_walk.py": source})
        sys.modules.pop("our_walk", None)
        return own_envs("walk", size)

    yield open_walk
    sys.modules.pop("our_walk", None)


def made():
    return sys.modules["our_walk"].Walk.made


def final_states(envs, count=6):
    return [outcome.final_state for outcome in play(envs, steady(1), count=count)]


@pytest.mark.parametrize("generator", ["self.np_random", "self.rng", "np.random"])
def test_an_environment_that_ignores_its_seed_still_starts_as_the_seed_says(walk, generator):
    reset = f"self.x = {generator}.uniform(-0.01, 0.01, 2)"
    in_one_slot = final_states(walk(reset, size=1))
    assert made() == 1
    assert len(set(in_one_slot)) == 6
    assert final_states(walk(reset, size=4)) == in_one_slot


def test_an_environment_whose_reset_leaves_traces_is_made_anew_for_each_episode(walk):
    wears = [("self.x[0] += 0.1 * action", "self.wear += 1e-3; self.x[0] += 0.1 * action - self.wear")]
    envs = walk(changes=wears, size=1)
    assert envs.notes == ["its reset leaves traces of the last episode, so each episode gets a new environment"]
    assert final_states(envs) == final_states(walk(changes=wears, size=6))


def test_reuse_can_be_switched_off(walk):
    final_states(walk(size=1, reuse=False))
    assert made() == 1 + 6


def test_an_environment_that_has_raised_is_not_used_again(walk):
    envs = walk(size=1)
    assert "off the map" in play(envs, steady(-2), count=1)[0].error
    final_states(envs)
    assert made() == 2


def test_a_costly_environment_gets_many_slots_only_for_a_policy_that_gains_by_them(walk):
    slow = [("self.wear = 0.0", "sum(range(3_000_000))")]
    spec = PolicySpec("python", folder="", entry="", observations={"x": 2}, actions=1)
    envs = walk(changes=slow, size=4)
    one_by_one = play(envs, wrap_as_policy(lambda observations: 1, spec), count=4)
    assert made() == 1
    assert play(envs, steady(1), count=4) == one_by_one
    assert made() == 4


def test_a_retained_trace_is_the_same_whether_the_policy_takes_batches_or_not(walk):
    def scribbling(observations):
        observations["x"][:] = 7
        return 1

    spec = PolicySpec("python", folder="", entry="", observations={"x": 2}, actions=1)
    faults = {"sensor_noise": {"target": "x", "std": 0.1}, "command_latency": {"seconds": {"uniform": [0, 0.3]}}}
    options = {"faults": faults, "count": 5, "detail": TraceRetention({}, sample=1.0)}
    envs = walk(size=2, success_for_s=0)
    deferred = play(envs, wrap_as_policy(scribbling, spec), **options)
    for outcome, expected in zip(deferred, play(envs, steady(1), **options), strict=True):
        assert list(outcome.trace) == list(expected.trace)
        for name, values in expected.trace.items():
            np.testing.assert_array_equal(outcome.trace[name], values, err_msg=name, strict=True)


def test_an_environment_is_spared_its_drawing_unless_images_are_taken(walk):
    draws = [("def __init__(self):", "def __init__(self, draws=True):"), ("self.wear = 0.0", "self.draws = draws")]
    draws.append(('return {"x": self.x.copy(), ', 'return {"x": self.x + self.draws, '))
    envs = walk(changes=draws, without_images={"draws": False})
    assert play(envs, steady(0), count=1, detail="all")[0].trace["x"].max() < 0.5
    assert play(own_envs("walk", looks=True), steady(0), count=1, detail="all")[0].trace["x"].min() > 0.5
