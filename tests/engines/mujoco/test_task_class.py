"""A team's MuJoCo or URDF model runs from its files alone."""

import pytest
import trimesh

from tests.support.episodes import own_envs, play, record, steady
from tests.support.rail_task import MODEL, RAIL, RIDE, model_task
from tests.support.workspaces import write_files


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
