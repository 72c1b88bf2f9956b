"""A fault that would not act on a learner's Isaac Lab task is refused."""

import pytest

from simgate.errors import InputError
from simgate.rollout.randomisation import FaultUse
from simgate.rollout.trainable import check_trainable
from simgate.tasks.spec import Actions, TaskSpec

SPEC = TaskSpec(
    name="look",
    period_s=0.02,
    time_limit_s=1.0,
    settle_s=None,
    observations={"joint_pos": 2},
    actions=Actions(rest=[0.0], low=[-1.0], high=[1.0]),
    views={"wrist": (8, 8, 3)},
    colour_views=["wrist"],
)
LATE_JOINTS = FaultUse("late", "observation_latency", "joint_pos")


@pytest.mark.parametrize(
    ("name", "target", "complaint"),
    [
        ("observation_latency", "wrist", "acts on an image"),
        ("pixel_noise", "wrist", "acts on an image"),
        ("sensor_noise", "joint_vel", "no target 'joint_vel'"),
        ("gripper_delay", "gripper", "needs the places of the action"),
        ("parameter", "speed_m_s", "no parameter 'speed_m_s'"),
        ("rust", "joint_pos", "no fault rust"),
    ],
)
def test_the_scenario_and_the_reason_are_named(name, target, complaint):
    with pytest.raises(InputError, match=f"The scenario odd cannot be trained on: .*{complaint}"):
        check_trainable(SPEC, [LATE_JOINTS, FaultUse("odd", name, target)])


def test_a_fault_that_waits_for_an_event_is_refused():
    with pytest.raises(InputError, match="waits for the event `lift`"):
        check_trainable(SPEC, [FaultUse("odd", "command_latency", "action", after="lift")])
