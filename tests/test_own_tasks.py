"""A team's Gymnasium environment or MuJoCo model, from its files alone."""

import os
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from made_ledger import commit
from support import own_envs, play, record, set_params, steady, write_files

from simgate.scenarios.suite import Suite

WALK = """
    import gymnasium, numpy as np
    from gymnasium import spaces

    class Walk(gymnasium.Env):
        dt = 0.1
        observation_space = spaces.Dict(x=spaces.Box(-9, 9, (2,)), pixels=spaces.Box(0, 255, (6, 10, 3), np.uint8))
        action_space = spaces.Discrete(5, start=-2)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.x = self.np_random.uniform(-0.01, 0.01, 2)
            return self._seen(), {}

        def step(self, action):
            assert self.action_space.contains(action)
            self.x[0] += 0.1 * action
            if self.x[0] < -1.05:
                raise OverflowError("off the map")
            return self._seen(), 1.0, self.x[0] > 1.45, False, {"cost": {"edge": self.x[0] > 0.95}}

        def _seen(self):
            return {"x": self.x.copy(), "pixels": np.full((6, 10, 3), 100 + round(10 * self.x[0]) * 5, np.uint8)}

    gymnasium.register("Walk-v0", Walk, max_episode_steps=8)
"""
GYM = {
    "kind": "gymnasium",
    "id": "Walk-v0",
    "import": "our_walk",
    "success": {"signal": "x.0", "above": 0.45},
    "violation": "info.cost.edge",
}


def gym_task(workspace, source="def act(seen):\n    return 1\n", **keys):
    files = {"our_walk.py": WALK, "tasks/walk.yaml": GYM | keys, "scenarios/a.yaml": {"id": "a", "task": "walk"}}
    manifest = {"task": "walk", "kind": "python", "entry": "p.py:act", "observations": ["x"]}
    write_files(workspace.root, files | {"checkpoints/p/p.py": source, "checkpoints/p/manifest.yaml": manifest})


def test_a_gymnasium_episode_is_judged_by_its_files_rules(workspace):
    gym_task(workspace)
    envs = own_envs("walk")
    found = [play(envs, steady(step), count=1)[0] for step in (0, 1, 2)]
    assert [(one.success, one.task_violations, one.duration_s) for one in found] == [
        (False, 0, 0.8),
        (True, 0, 0.8),
        (True, 1, 0.8),
    ]
    assert "OverflowError: off the map (our_walk.py, line" in play(envs, steady(-2), count=1)[0].error
    assert "none of the task's choices" in play(envs, steady(0.5), count=1)[0].error
    late = record(envs, steady(2), {"command_latency": {"seconds": 0.15}}, 0.4)
    assert late["@applied"][:, 0, 0].tolist() == [0, 0, 2, 2]


def test_an_observation_may_have_any_name(workspace, simgate):
    gym_task(workspace, success="alive")
    names = '"x": self.x.copy(), **{key: self.x + 1 for key in ("state", "goal", "events", "action", "force_n")},'
    write_files(workspace.root, {"our_walk.py": WALK.replace('"x": self.x.copy(),', names)})
    manifest = {"task": "walk", "kind": "python", "entry": "p.py:act", "observations": ["state", "goal", "seen_action"]}
    write_files(workspace.root, {"checkpoints/p/manifest.yaml": manifest})
    again = simgate("replay", "a:0")
    assert again["success"] and (workspace.root / again["plots"]).is_file()


def test_an_episode_that_is_truncated_before_its_limit_is_not_alive(workspace):
    gym_task(workspace, success="alive", violation="cut_short", id="Bounded-v0", **{"import": "bounded"})
    source = WALK.replace("1.45, False,", "1.45, self.x[0] < -0.25,").replace("Walk-v0", "Bounded-v0")
    write_files(
        workspace.root,
        {
            "bounded.py": source.replace("Dict(x=", "Dict(a=spaces.Box(0, 1), x=").replace(
                "copy(),", 'copy(), "a": [0],'
            )
        },
    )
    envs = own_envs("walk")
    found = [play(envs, steady(step), count=1)[0] for step in (0, -1)]
    assert [(one.success, one.task_violations, one.duration_s) for one in found] == [(True, 0, 0.8), (False, 1, 0.3)]
    assert list(envs.spec.observations) == ["a", "x"]


def test_success_can_end_an_episode_and_a_key_that_never_comes_is_no_clean_record(workspace):
    gym_task(workspace, success_for_s=0.2)
    assert play(own_envs("walk"), steady(1), count=1)[0].duration_s == 0.6
    gym_task(workspace, violation="info.cots")
    assert "never gave info.cots" in play(own_envs("walk"), steady(1), count=1)[0].error


def test_faults_reach_the_images_of_a_gymnasium_environment(workspace):
    gym_task(workspace)
    faults = {"dim_light": {"light_share": 0.25}, "observation_latency": {"target": "pixels", "seconds": 0.2}}
    clear, spoiled = (record(own_envs("walk", looks=True), steady(1), one, 0.5)["pixels"][:, 0] for one in ({}, faults))
    assert clear[:, 0, 0, 0].tolist() == [100, 105, 110, 115, 120] and spoiled.shape == clear.shape
    assert spoiled[:, 5, 9, 2] == pytest.approx(np.array([100, 100, 100, 105, 110]) * 0.25 ** (1 / 2.2), abs=0.6)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"violation": None}, "say what a violation is"),
        ({"kind": "gym"}, "walk.yaml:1: kind"),
        ({"import": "our_wlak"}, "our_wlak does not import"),
        ({"success": "y"}, "there is no signal 'y'"),
        ({"success": {"signal": "x", "above": 1}}, "`within` or `beyond`"),
        ({"success": "alive", "success_for_s": 0}, "success holds from the start"),
        ({"observations": {"a": 1, "b": 2}}, "add up to 3, and the task gives 2"),
    ],
)
def test_a_task_file_that_cannot_work_is_refused(workspace, simgate, keys, says):
    gym_task(workspace, **keys)
    answer = simgate("tasks", "walk")
    assert answer.status == 2 and says in answer["error"]


def test_an_edit_to_the_environments_module_reruns_its_episodes_and_is_a_weakening(workspace, simgate):
    gym_task(workspace)
    first = simgate("rollout", "--episodes", 6, "--workers", 1)
    assert (first["successes"], first["repeats"], first["engine"]) == (6, "exact", "gymnasium")
    assert simgate("rollout", "--episodes", 6, "--workers", 2, "--batch", 2, "--no-cache")["digest"] == first["digest"]
    commit(workspace.root)
    write_files(workspace.root, {"our_walk.py": WALK + "    # A remark.\n"})
    assert simgate("scenarios", "diff")["weakened"] == []
    write_files(workspace.root, {"our_walk.py": WALK.replace("0.1 * action", "0.01 * action")})
    assert simgate("rollout", "--episodes", 6, "--workers", 1)["successes"] == 0
    assert [change["kind"] for change in simgate("scenarios", "diff")["weakened"]] == ["task"]
    write_files(
        workspace.root, {"scenarios/a.yaml": {"id": "a", "task": "walk", "faults": {"payload": {"mass_kg": 1}}}}
    )
    assert "cannot apply this fault" in simgate("scenarios", "check")["error"]


def test_a_stored_suite_opens_after_its_task_has_gone(workspace, simgate):
    from simgate.evidence.standing import current_suite

    gym_task(workspace)
    write_files(
        workspace.root, {"scenarios/a.yaml": {"id": "a", "task": "walk", "faults": {"sensor_noise": {"std": 1}}}}
    )
    suite = current_suite(workspace.find())
    suite.write(workspace.root / "suite.json")
    commit(workspace.root)
    for name in ("tasks/walk.yaml", "scenarios/a.yaml"):
        (workspace.root / name).unlink()
    assert [change["text"] for change in simgate("scenarios", "diff")["weakened"]] == ["the scenario a is removed"]
    assert Suite.read(workspace.root / "suite.json") == suite


def test_rollouts_run_in_an_interpreter_that_has_only_the_workers_packages(workspace, simgate, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "theirs"], check=True)
    [theirs], ours = (tmp_path / "theirs").glob("lib/*/site-packages"), type(tmp_path)(np.__file__).parents[1]
    for name in ("numpy", "gymnasium", "cloudpickle", "farama_notifications", "typing_extensions"):
        for path in ours.glob(f"{name}*"):
            (theirs / path.name).symlink_to(path)
    write_files(tmp_path, {"python.sh": f'#!/bin/sh\necho Setting up\n{tmp_path}/theirs/bin/python "$@"\n'})
    os.chmod(tmp_path / "python.sh", 0o755)  # noqa: PTH101
    gym_task(
        workspace,
        "import importlib.util\n\ndef act(seen):\n    return 0 if importlib.util.find_spec('polars') else 1\n",
    )
    set_params(workspace.root, rollout__python=str(tmp_path / "python.sh"))
    assert simgate("rollout", "--episodes", 2, "--workers", 1)["successes"] == 2
    set_params(workspace.root, rollout__python="no/such/python")
    assert "rollout.python" in simgate("rollout")["error"]


RAIL = """
    <mujoco><option timestep="0.005" integrator="implicitfast"/><worldbody><light pos="0 0 3"/>
      <camera name="above" pos="0 1 2"/><geom name="ground" type="plane" size="9 9 1" friction="0.9" priority="2"/>
      <body name="cart" pos="0 0 1"><joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="2"/></body>
      <body name="crate" pos="0 1 0.1"><freejoint/><geom type="box" size=".1 .1 .1" mass="1" rgba="1 0 0 1"/></body>
    </worldbody><actuator><motor name="drive" joint="x" gear="4" ctrlrange="-1 1"/></actuator></mujoco>
"""
RIDE = """
    class Ride:
        def __init__(self, model, data, rng):
            self.data = data
            model.body("cart").mass += 0.5  # This must not pile up.

        def observe(self):
            return {"speed": self.data.qvel[:1], "crate": self.data.body("crate").xpos, "sent": [0.0]}

        def act(self, action):
            self.data.ctrl[:] = action

        def success(self):
            return self.data.qvel[0] > 1
"""
MODEL = {
    "kind": "mujoco",
    "model": "rail.xml",
    "entry": "ride.py:Ride",
    "period_s": 0.05,
    "time_limit_s": 1.0,
    "violation": "none",
}


def model_task(workspace, model=RAIL, code=RIDE, **keys):
    binding = MODEL | {"objects": {"cart": "cart", "crate": "crate"}, "last_action": "sent"} | keys
    write_files(workspace.root / "tasks" / "ride", {"task.yaml": binding, binding["model"]: model, "ride.py": code})


def test_each_physical_fault_has_its_effect_on_a_teams_model(workspace):
    model_task(workspace)
    envs = own_envs("ride", 2)

    def after(faults, name="speed"):
        return record(envs, steady(1), faults, 0.5, count=3)[f"true.{name}"][-1, -1]

    full = 4 / 2.5 * 0.5
    assert after({}) == pytest.approx(full)
    assert after({"payload": {"mass_kg": 10}}) == pytest.approx(full / 4)
    assert after({"payload": {"mass_kg": 10, "duration_s": 0.25}}) == pytest.approx(full / 8 + full / 2)
    assert (
        after({"weak_gain": {"share": 0.5}})
        == after({"actuator_saturation": {"effort_share": 0.5}})
        == pytest.approx(full / 2)
    )
    assert after({"joint_friction": {"effort_share": 0.25}}) == pytest.approx(0.75 * full, rel=0.03)
    assert 0.4 * full < after({"thermal_fade": {"effort_share": 0, "time_constant_s": 0.1}}) < 0.5 * full
    assert after({"push": {"force_n": 4, "heading_rad": 0, "onset_s": 0.25}}) == pytest.approx(1.5 * full)
    assert after({"part_pose": {"x_m": 0.3}}, "crate")[:2] == pytest.approx([0.3, 1], abs=1e-3)
    shove = {"push": {"target": "crate", "force_n": 3, "heading_rad": 0}}
    assert after(shove, "crate")[0] < 0.01
    assert after(shove | {"friction": {"target": "crate", "coefficient": 0.1}}, "crate")[0] == pytest.approx(
        2.02 / 8, rel=0.1
    )
    assert after({}) == pytest.approx(full)
    late = record(envs, steady(1), {"command_latency": {"seconds": 0.1}}, 0.2)
    assert (late["sent"][:, 0, 0].tolist(), late["@applied"][:, 0, 0].tolist()) == ([0, 1, 1, 1], [0, 0, 1, 1])


def test_what_hangs_below_an_avoided_body_is_avoided_too(workspace):
    post = '<body name="fixture"><body><body pos="0.4 0 1"><geom size="0.1"/></body></body></body></worldbody>'
    model_task(workspace, RAIL.replace("</worldbody>", post), avoid="fixture", violation=None)
    assert [play(own_envs("ride"), steady(push), count=1)[0].contacts > 0 for push in (1, -1)] == [True, False]


def test_a_models_camera_reaches_a_policy_that_looks(workspace, opengl):
    model_task(workspace, cameras={"above": [24, 32]})
    envs = own_envs("ride", 2, looks=True)
    [[image]] = record(envs, steady(0), {}, 0.05, count=1)["above"]
    assert image.shape == (24, 32, 3) and image[12, 16, 0] > 100 > image[12, 16, 1]
    envs.close()


def test_a_scanned_cell_is_hollow_holds_a_scanned_part_and_must_not_be_touched(workspace):
    walls = [((0.02, 1, 1.5), (x, 0, 0.75)) for x in (-0.5, 0.5)] + [((1, 1, 0.02), (0, 0, z)) for z in (0.49, 1.5)]
    cell = trimesh.util.concatenate([trimesh.creation.box(size).apply_translation(at) for size, at in walls])
    scans = {"scenery": {"cell": {"mesh": "cell.ply", "scale": 0.001}}, "avoid": "cell", "violation": None}
    part = {"mesh": "nut.stl", "mass_kg": 0.1, "position_m": [0.2, 0.3, 0.6]}
    model_task(workspace, code=RIDE.replace('body("crate")', 'body("nut")'), parts={"nut": part}, **scans)
    cell.subdivide().apply_scale(1000).export(workspace.tasks / "ride" / "cell.ply")
    trimesh.creation.cylinder(0.03, 0.04, sections=8).export(workspace.tasks / "ride" / "nut.stl")
    envs = own_envs("ride", 2)
    [still], [rammed] = (play(envs, steady(push), count=1, detail="all") for push in (0, 1))
    assert still.trace["crate"][-1] == pytest.approx([0.2, 0.3, 0.52], abs=0.003)
    assert (still.contacts, rammed.contacts > 0) == (0, True)
    assert rammed.trace["@state"][-1, 0] == pytest.approx(0.39, abs=0.012)


URDF = """
    <robot name="hopper">
      <link name="base"><inertial><mass value="2"/>
        <inertia ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"/></inertial>
        <collision><geometry><mesh filename="package://hopper/meshes/base.stl"/></geometry></collision></link>
      <link name="flag"><inertial><mass value=".1"/>
        <inertia ixx=".001" iyy=".001" izz=".001" ixy="0" ixz="0" iyz="0"/></inertial></link>
      <joint name="wave" type="revolute"><parent link="base"/><child link="flag"/><axis xyz="0 0 1"/>
        <limit lower="-2" upper="2" effort="5" velocity="9"/></joint>
    </robot>
"""
HOP = """
    class Ride:
        def __init__(self, model, data, rng):
            self.data, data.qpos[2] = data, 0.3

        def observe(self):
            return self.data.qpos

        def act(self, action):
            self.data.ctrl[:] = action

        def success(self):
            return True
"""


def test_a_urdf_gets_a_floating_base_a_floor_and_servos(workspace, simgate):
    keys = {"floating": True, "floor": True, "servos": {"stiffness": 5, "damping": 0.2}, "objects": {"base": "base"}}
    binding = MODEL | keys | {"model": "urdf/hopper.urdf"}
    write_files(
        workspace.tasks / "ride", {"task.yaml": binding, "urdf/hopper.urdf": URDF, "ride.py": HOP, "meshes/.keep": ""}
    )
    trimesh.creation.box((0.2, 0.2, 0.1)).export(workspace.tasks / "ride" / "meshes" / "base.stl")
    ended = record(own_envs("ride", 1), steady(1), count=1)["observation"][-1, 0]
    assert (ended[2], ended[7]) == pytest.approx((0.05, 1.0), abs=0.005)
    assert simgate("tasks", "ride")["faults"]["actuator_saturation"] == ["actuators", "wave"]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"violation": None}, "a method `violation`"),
        ({"period_s": 0.012}, "whole number of the model's steps"),
        ({"objects": {"cart": "kart"}}, "Did you mean 'cart'?"),
        ({"code": RIDE.replace("qvel[:1]", "qvle[:1]")}, "(ride.py, line 8)"),
        ({"code": RIDE.replace("return self.data.qvel[0] > 1", "pass")}, "success() returned None"),
        ({"code": RIDE.replace("self.data.qvel[0] > 1", "self.act")}, "success() returned <bound method"),
        ({"code": RIDE + "\n        def violations(self):\n            return True\n"}, "calls only `violation`"),
        (
            {"model": RAIL.replace('mass="1"', 'contype="0" conaffinity="0"'), "avoid": "crate", "violation": None},
            "no geom that collides",
        ),
    ],
)
def test_a_model_task_that_cannot_work_is_refused(workspace, simgate, keys, says):
    model_task(workspace, **keys)
    answer = simgate("tasks", "ride")
    assert answer.status == 2 and says in answer["error"]
