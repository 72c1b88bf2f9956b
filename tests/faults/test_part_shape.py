"""A user's mesh can be the part."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from simgate.faults.content import hull_of
from simgate.scenarios.library import load_library
from simgate.scenarios.schema import Scenario
from tests.support.episodes import scenario
from tests.support.workspaces import copy_checkpoints, write_scenario


def test_a_mesh_is_the_same_part_in_every_format_and_is_picked(workspace, simgate):
    copy_checkpoints(workspace.root, "robust")
    mesh = trimesh.creation.cylinder(radius=20, height=40, sections=12).apply_translation([100, 0, 0])
    for name, kind in (("a.stl", "stl"), ("b.STL", "stl_ascii"), ("c.obj", "obj"), ("d.ply", "ply")):
        mesh.export(workspace.scenarios / name, kind)
        write_scenario(workspace.root, name[0], faults={"part_shape": {"mesh": name, "scale": 0.001}})
    assert len({found.conditions for found in load_library(workspace)}) == 1
    assert simgate("rollout", "--scenario", "a", "--episodes", 4)["successes"] == 4


@pytest.mark.parametrize(
    ("faults", "complaint"),
    [
        ({"part_shape": {"mesh": "box.stl"}}, "add `scale: 0.001`"),
        ({"part_shape": {"mesh": "../box.stl"}}, "beside or below"),
        ({"part_shape": {"mesh": "gone.stl"}}, "there is no file"),
        ({"part_shape": {"mesh": "torn.stl"}}, "part_shape.mesh"),
        ({"part_shape": {"shape": "spere"}}, "Did you mean 'sphere'"),
        ({"part_shape": {"mesh": "box.stl", "scale": 0.001}, "part_size": {"scale": 1.2}}, "no engine can resize"),
        ({"camera_pose": {"onset_s": 1}}, "needs one of shift_m, turn_rad"),
    ],
)
def test_check_refuses_what_no_engine_can_apply(workspace, simgate, faults, complaint):
    trimesh.creation.box([30, 40, 50]).export(workspace.scenarios / "box.stl")
    (workspace.scenarios / "torn.stl").write_bytes((workspace.scenarios / "box.stl").read_bytes()[:200])
    write_scenario(workspace.root, "odd", faults=faults)
    answer = simgate("scenarios", "check")
    assert answer.status == 2 and "odd.yaml:" in answer["error"] and complaint in answer["error"]


@given(st.integers(0, 10**6), st.integers(8, 400))
def test_a_hull_keeps_its_size_and_reads_back_as_it_was_written(seed, count):
    points = np.random.default_rng(seed).standard_normal((count, 3))
    points = points / np.linalg.norm(points, axis=1, keepdims=True) * [0.02, 0.03, 0.025] + 1
    made = scenario({"part_shape": {"corners": points.tolist()}})
    corners = hull_of(made.fault_specs[0].options[0])
    assert len(corners) <= 64 and np.ptp(corners, axis=0) == pytest.approx(np.ptp(points, axis=0), abs=2e-5)
    assert Scenario.model_validate(made.model_dump(mode="json")).conditions == made.conditions
