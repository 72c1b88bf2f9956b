"""A result says in which stage, and in which failure mode, episodes fail."""

from collections import Counter

import pytest

from simgate import evaluate
from simgate.errors import InputError
from simgate.rollout.loop.monitors import Outcome
from tests.support.episodes import batched_envs, play, steady
from tests.support.errands import GYM_ID, KEYS, listener

STAGES = {"set_off": "info.set_off", "approach": "info.near", "fetch": None}
STAGED = KEYS | {"stages": STAGES, "failure_modes": {"wrong_object": "info.wrong_ball"}}


def stopping_at(distance):
    """Return a policy that heads for the right ball, and stops at this distance from the middle."""
    return lambda observations: listener(observations) if abs(observations["position"][0]) < distance else [0]


@pytest.mark.parametrize(("distance", "stage"), [(0, "set_off"), (0.35, "approach"), (0.7001, "fetch")])
def test_an_episode_fails_in_the_first_stage_that_it_does_not_complete(distance, stage):
    episodes = evaluate(GYM_ID, stopping_at(distance), keys=STAGED, listens=True, episodes=8)
    assert set(episodes["stage"]) == {stage}
    assert set(episodes["progress"]) == {list(STAGES).index(stage) / 3}
    assert set(episodes["failure_modes"]) == {"stall"}


def test_a_stage_stays_done_and_a_robot_that_keeps_moving_has_not_stalled():
    class Pacing:
        def __init__(self):
            self.tick = 0

        def __call__(self, observations):
            self.tick += 1
            return [listener(observations)[0] * (1 if self.tick % 4 in (1, 2) else -1)]

    episodes = evaluate(GYM_ID, Pacing, keys=STAGED, listens=True, episodes=8)
    assert set(episodes["stage"]) == {"approach"}
    assert episodes["failure_modes"].is_null().all()


def test_a_condition_recognises_the_wrong_object():
    episodes = evaluate(GYM_ID, lambda observations: [1], keys=STAGED, episodes=12)
    assert Counter(episodes.select("success", "failure_modes").rows()).keys() == {(True, None), (False, "wrong_object")}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stages": ["reach", "grasp"]}, "the condition that completes it"),
        ({"stages": {"reach": None, "grasp": "info.near"}}, "stages.reach: .*Only the last"),
        ({"stages": {"reach": "postion"}}, "stages.reach: there is no signal"),
        ({"failure_modes": {"stall": {"when": "info.near", "above": 1}}}, "each limit into its condition"),
    ],
)
def test_wrong_stages_and_modes_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        evaluate(GYM_ID, listener, keys=KEYS | keys, episodes=1)


def test_a_misspelt_key_of_the_info_is_an_error_and_no_stage_that_nobody_completes():
    episodes = evaluate(
        GYM_ID, listener, keys=KEYS | {"stages": {"a": "info.naer", "b": None}}, listens=True, episodes=1
    )
    assert "never gave info.naer" in episodes["error"][0]


def test_a_tool_that_stays_still_has_stalled_and_still_equals_an_episode_stored_without_that():
    [outcome] = play(batched_envs(1), steady(0, 0, 0, 0, 0), count=1, time_limit_s=0.5)
    assert outcome.seen_modes == ("stall",)
    assert Outcome.from_stored(outcome.stored() | {"seen_modes": None}) == outcome


TRAY = """
<mujoco>
  <worldbody>
    <geom type="plane" size="2 2 0.1"/>
    <body name="tray" pos="0 0 0.02"><joint name="lift" type="slide"/><geom type="box" size="0.1 0.1 0.01"/></body>
    <body name="red" pos="1 0 0.03"><freejoint/><geom type="box" size="0.03 0.03 0.03"/></body>
    <body name="blue" pos="-1 0 0.03"><freejoint/><geom type="box" size="0.03 0.03 0.03"/></body>
  </worldbody>
  <actuator><position joint="lift" kp="500" kv="60"/></actuator>
</mujoco>
"""


def test_a_robot_that_carries_an_object_other_than_the_part_has_the_wrong_one(tmp_path):
    class Lift:
        def __init__(self, model, data, rng):
            self.data = data
            self.is_red = rng.random() < 0.5
            start = 1 if self.is_red else 8
            data.qpos[start : start + 3] = [0, 0, 0.06]

        def observe(self):
            return {"height": self.data.qpos[:1]}

        def act(self, action):
            self.data.ctrl[:] = action

        def success(self):
            return False

        def wrong_task(self):
            return self.is_red

    (tmp_path / "tray.xml").write_text(TRAY)
    objects = {"red": "red", "blue": "blue"}
    keys = {"model": tmp_path / "tray.xml", "period_s": 0.02, "time_limit_s": 0.2, "objects": objects, "part": "red"}
    episodes = evaluate(Lift, lambda observations: observations["height"] + 0.3, keys=keys, episodes=6)
    assert set(episodes["failure_modes"]) == {"wrong_object", "wrong_task"}
