"""What a task's configuration does not show must not make its episodes easier than those of training."""

from contextlib import closing

import numpy as np
import pytest

from simgate.engines.catalogue import open_env
from simgate.errors import InputError
from simgate.tasks.config_changes import STEP_COUNTER, explain_undecided
from tests.support.episodes import record, steady
from tests.support.isaac_bindings import load_gated
from tests.support.isaac_tasks import balancer_source

pytestmark = pytest.mark.isaac

RAMPED = """
    from balancer import *

    def tilt_more_and_more(env, env_ids):
        tilt = 0.3 * min(1.0, env.common_step_counter / 1000)
        mdp.reset_joints_by_offset(env, env_ids, (tilt, tilt), (0, 0))

    @configclass
    class Task(Balancer):
        def __post_init__(self):
            super().__post_init__()
            self.events.start = EventTermCfg(func=tilt_more_and_more, mode="reset")
            ranges = dict.fromkeys(("static_friction_range", "dynamic_friction_range", "restitution_range"), (0.5, 0.5))
            params = {"asset_cfg": SceneEntityCfg("robot"), "num_buckets": 1, **ranges}
            self.events.grip = EventTermCfg(func=mdp.randomize_rigid_body_material, mode="reset", params=params)

    @configclass
    class Agent:
        clip_actions = 0.25
"""


@pytest.fixture
def open_task(tmp_path, monkeypatch, isaac_scenes):
    isaac_scenes.close()

    def call(**keys):
        source = balancer_source(tmp_path, monkeypatch, RAMPED, agent="Agent", **keys)
        return closing(open_env(source, "isaaclab", 32))

    return call


def starts_of_two_waves(envs):
    return [record(envs, steady(0.0), seconds=0.1, count=2)["joint_pos"][0] for _ in range(2)]


def test_a_ramp_on_the_step_counter_blocks_a_ship_and_rsl_rls_clip_applies(open_task):
    with open_task() as envs:
        assert envs.undecided == [STEP_COUNTER]
        assert "`training_step`" in explain_undecided(envs.undecided)
        assert not np.any(starts_of_two_waves(envs))

        assert any("clipped to ±0.25" in note for note in envs.notes)
        trace = record(envs, steady(3.0), seconds=0.1, count=2)
        assert trace["@applied"] == pytest.approx(0.25)
        assert trace["last_action"][1:] == pytest.approx(0.25)


def test_every_wave_starts_at_the_bindings_training_step_and_its_own_limits_outrank_the_clip(open_task):
    with open_task(training_step=500, action={"low": -2, "high": 2}) as envs:
        assert not envs.undecided
        assert np.array(starts_of_two_waves(envs)) == pytest.approx(0.15)
        assert record(envs, steady(3.0), seconds=0.1, count=2)["@applied"] == pytest.approx(2)


def test_a_parameter_that_its_term_ignores_is_refused(open_task):
    friction = {"default": 0.8, "range": [0.05, 1], "set": "events.grip.params.static_friction_range"}
    with pytest.raises(InputError, match=r"parameters\.friction\.set: .* gave the same episodes at 0\.05 and at 1\."):
        open_task(parameters={"friction": friction})


@pytest.mark.parametrize(
    ("path", "value"), [("decimation", "two"), ("events.reset_cart_position.params.position_range", [0.1])]
)
def test_a_value_of_the_wrong_type_is_refused_by_its_path(path, value):
    with pytest.raises(InputError, match=f"set: {path}: found"):
        load_gated("Isaac-Cartpole", set={path: value})
