"""A Gymnasium environment that is built on MuJoCo takes faults, and gives forces, through its own model."""

import sys

import mujoco
import numpy as np
import pytest

from tests.support.episodes import own_envs, play, record, steady
from tests.support.pole_team import TASK
from tests.support.workspaces import write_files

HAMMER = '''
    import gymnasium, mujoco, numpy as np
    from types import SimpleNamespace
    from mujoco import mj_step as hidden_step

    MODEL = """
    <mujoco>
      <option timestep="0.002"/>
      <worldbody>
        <light pos="0 0 2"/>
        <camera name="side" pos="0.2 -1 0.2" xyaxes="1 0 0 0 0 1"/>
        <geom type="plane" size="2 2 0.1" friction="0.3"/>
        <geom name="wall" type="box" size="0.02 0.2 0.2" pos="0.4 0 0.2"/>
        <body name="head" pos="0 0 0.2">
          <joint name="rail" type="slide" axis="1 0 0"/><geom size="0.03" mass="1"/>
        </body>
        <body name="crate" pos="0 0.5 0.05">
          <freejoint/><geom type="box" size="0.1 0.1 0.05" mass="1" friction="0.3"/>
        </body>
      </worldbody>
      <actuator><motor joint="rail"/></actuator>
    </mujoco>
    """

    class Hammer(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-9, 9, (3,))
        action_space = gymnasium.spaces.Box(-20, 20, (1,), np.float64)
        dt = 0.2

        def __init__(self, stepping="whole"):
            self.model = mujoco.MjModel.from_xml_string(MODEL)
            self.data = mujoco.MjData(self.model)
            self.stepping = stepping

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            mujoco.mj_resetData(self.model, self.data)
            self.data.qpos[2] += self.np_random.uniform(0, 0.01)
            mujoco.mj_forward(self.model, self.data)
            return self.data.qpos[:3].copy(), {}

        def step(self, action):
            self.data.ctrl = action
            if self.stepping == "halves":
                for _ in range(100):
                    mujoco.mj_step1(self.model, self.data)
                    mujoco.mj_step2(self.model, self.data)
            else:
                (hidden_step if self.stepping == "hidden" else mujoco.mj_step)(self.model, self.data, nstep=100)
            return self.data.qpos[:3].copy(), 0.0, False, False, {}

    class Adapter(gymnasium.Env):
        """Hides the model as robosuite or dm_control does, and misstates its step."""

        observation_space = Hammer.observation_space
        action_space = Hammer.action_space
        dt = 0.002

        def __init__(self, owner, handle):
            hammer = Hammer("halves")
            model = SimpleNamespace(**{handle or "_model": hammer.model})
            data = SimpleNamespace(**{handle or "_data": hammer.data})
            self._env = SimpleNamespace(**{owner: SimpleNamespace(model=model, data=data)})
            self.reset = hammer.reset
            self.step = hammer.step

    class Forgetful(Hammer):
        """Resets only positions and velocities, and then settles under whatever control was last sent."""

        def reset(self, seed=None, options=None):
            self.data.qpos = self.model.qpos0
            self.data.qvel = 0
            mujoco.mj_step(self.model, self.data, nstep=5)
            return self.data.qpos[:3].copy(), {}

    gymnasium.register("Forgetful-v0", Forgetful)
    gymnasium.register("Hammer-v0", Hammer)
    gymnasium.register("Adapter-v0", Adapter)
'''
BINDING = TASK | {"id": "Hammer-v0", "import": "hammer", "time_limit_s": 1, "observations": {"places": 3}}
NAMED = {"objects": {"crate": "crate", "head": "head"}}
PUSH = {"push": {"target": "crate", "force_n": 4, "heading_rad": np.pi}}

pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


def hammer(workspace, size=2, looks=False, **keys):
    write_files(workspace.root, {"tasks/hammer.yaml": BINDING | keys, "tasks/hammer.py": HAMMER})
    return own_envs("hammer", size, looks=looks)


@pytest.mark.parametrize(
    ("faults", "acceleration"),
    [
        (PUSH, 4 - 0.3 * 9.81),
        (PUSH | {"friction": {"target": "crate", "coefficient": 0.1}}, 4 - 0.1 * 9.81),
        (PUSH | {"added_mass": {"target": "crate", "mass_kg": 1}}, 0),
        (PUSH | {"payload": {"target": "crate", "mass_kg": 0.5}}, 8 - 0.3 * 9.81),
    ],
)
def test_its_loose_bodies_take_physical_faults_with_no_names_given(workspace, faults, acceleration):
    places = record(hammer(workspace), steady(0), faults, count=1)["true.places"]
    assert places[-1, 0, 1] == pytest.approx(-acceleration / 2, rel=0.05, abs=0.01)


@pytest.mark.parametrize("arguments", [{"owner": "sim", "handle": ""}, {"owner": "physics", "handle": "ptr"}])
def test_a_model_inside_wrappers_takes_faults_and_its_clock_gives_the_period(workspace, arguments):
    envs = hammer(workspace, id="Adapter-v0", arguments=arguments)
    assert envs.spec.period_s == pytest.approx(0.2)
    places = record(envs, steady(0), PUSH, count=1)["true.places"]
    assert places[-1, 0, 1] == pytest.approx(-(4 - 0.3 * 9.81) / 2, rel=0.05)


def test_what_a_reset_forgets_of_mujocos_state_is_put_back_and_the_model_is_compiled_once(workspace, monkeypatch):
    compiled = []
    compile_text = mujoco.MjModel.from_xml_string
    counting = staticmethod(lambda text: compiled.append(text) or compile_text(text))
    monkeypatch.setattr(mujoco.MjModel, "from_xml_string", counting)
    envs = hammer(workspace, size=3, id="Forgetful-v0")
    assert envs.notes == []
    assert len({outcome.final_state for outcome in play(envs, steady(5), count=5)}) == 1
    assert len(compiled) == 1


def test_a_fault_leaves_no_trace_in_the_next_episode(workspace):
    envs = hammer(workspace, size=1, **NAMED)
    before = play(envs, steady(5), count=2)
    faults = {"payload": {"target": "head", "mass_kg": 3}, "weak_gain": {"share": 0.5, "onset_s": 0.2}, **PUSH}
    assert play(envs, steady(5), faults, count=2, same_seeds=True) != play(envs, steady(5), count=2, same_seeds=True)
    assert play(envs, steady(5), count=2) == before


@pytest.mark.parametrize("stepping", ["whole", "halves"])
def test_its_peak_force_is_the_highest_at_any_physics_step(workspace, stepping):
    envs = hammer(workspace, **NAMED, metrics={"peak_torque": {"range": [0, 99]}}, arguments={"stepping": stepping})
    [outcome] = play(envs, steady(10), count=1)
    model = mujoco.MjModel.from_xml_string(sys.modules["hammer"].MODEL)
    data = mujoco.MjData(model)
    data.ctrl = 10
    forces_n = []
    for _ in range(500):
        mujoco.mj_step(model, data)
        forces_n.append(abs(data.qfrc_constraint[0]))
    assert outcome.peak_force_n == pytest.approx(max(forces_n), rel=1e-3) and max(forces_n) > 5 * max(forces_n[99::100])
    assert (outcome.contacts, outcome.metrics) == (0, {"peak_torque": 10})


@pytest.mark.parametrize(
    ("keys", "monitors"),
    [({}, []), (NAMED, ["force"]), ({"avoid": "wall"}, ["contact"]), (NAMED | {"force": "never"}, [])],
)
def test_it_measures_force_only_where_its_file_names_the_scene_and_moves_the_same(workspace, keys, monitors):
    envs = hammer(workspace, **keys)
    [outcome] = play(envs, steady(10), count=1)
    assert list(envs.spec.monitors) == ["rule", *monitors]
    assert (outcome.peak_force_n > 0, outcome.contacts > 0) == (bool(monitors), "avoid" in keys)
    assert outcome.final_state == play(hammer(workspace), steady(10), count=1)[0].final_state


def test_a_moved_camera_shows_another_picture(workspace, opengl):
    envs = hammer(workspace, looks=True, cameras={"side": [24, 32]})
    moved = {"camera_pose": {"target": "side", "shift_m": 0.1, "turn_rad": 0.2}}
    plain, shifted, again = (record(envs, steady(0), it, 0.2, count=1)["side"] for it in ({}, moved, {}))
    assert plain.shape[2:] == (24, 32, 3) and np.array_equal(plain, again) and np.mean(plain != shifted) > 0.2
    envs.close()
    assert envs.spec.reaches("camera_pose", "side", ["side"]) and not envs.spec.reaches(
        "camera_pose", "side", ["places"]
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (NAMED | {"arguments": {"stepping": "hidden"}}, "a peak force would go unseen"),
        (NAMED | {"id": "CartPole-v1", "observations": {"state": 4}}, "keeps a MuJoCo model"),
    ],
)
def test_what_cannot_be_measured_is_refused(workspace, simgate, keys, said):
    write_files(workspace.root, {"tasks/hammer.yaml": BINDING | keys, "tasks/hammer.py": HAMMER})
    assert said in simgate("tasks", "hammer")["error"]
