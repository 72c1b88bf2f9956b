"""An episode is drawn from its scenery and its recorded poses, with no engine."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from simgate.engines.footage import draw_poses
from simgate.engines.mujoco.scenery_camera import frame_episode
from simgate.engines.mujoco.scenery_model import build_model
from simgate.engines.scenery import (
    CHECKSUM,
    FIXED_TO_SLOT,
    FIXED_TO_WORLD,
    ORIGIN,
    VARIANT,
    Scenery,
    Shape,
    save_scenery,
)
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.report.film import make_video
from simgate.rollout.loop.traces import STATE
from simgate.tasks.registry import tasks_of
from tests.support.workspaces import write_files

RED = (1.0, 0.0, 0.0)
GREEN = (0.0, 1.0, 0.0)
SIZE = (160, 120)
PERIOD_S = 0.1
BOX_SIDES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def box(lower_m, upper_m, body, colour=None, variant=None):
    corners_m = np.array(list(itertools.product(*zip(lower_m, upper_m, strict=True))), np.float32)
    faces = [triangle for a, b, c, d in BOX_SIDES for triangle in ((a, b, c), (a, c, d))]
    return Shape(corners_m, np.array(faces, np.int32), body, colour, variant)


ROBOT = box([-0.2] * 3, [0.2] * 3, body=0, colour=RED)


def upright_at(*paths_m):
    """Return poses of shape (ticks, bodies, 7) from each body's positions."""
    positions_m = np.stack(np.broadcast_arrays(*paths_m), axis=1).astype(float)
    return np.concatenate([positions_m, np.broadcast_to([1, 0, 0, 0], (*positions_m.shape[:2], 4))], axis=2)


def pictures_of(shapes, poses, robot_body_count=1, **fields):
    scenery = Scenery(shapes, robot_body_count=robot_body_count, **fields)
    return list(draw_poses(scenery, poses, PERIOD_S, range(len(poses)), SIZE))


def pixels_of(colour, picture):
    """Return the row and the column of each pixel that has a primary colour."""
    is_lit = picture > 40
    return np.argwhere((is_lit == np.array(colour, bool)).all(axis=2))


def constants(variant=0, checksum=7, origin_m=(0, 0, 0)):
    return {VARIANT: np.array([variant]), CHECKSUM: np.array([checksum]), ORIGIN: np.array([origin_m])}


def test_an_episode_gets_its_own_variant_with_the_fixtures_of_its_slot(tmp_path):
    ground = box([-9, -9, -1], [9, 9, 0], FIXED_TO_WORLD)
    tables = [box([0, 0, 0], [1, 1, height_m], FIXED_TO_SLOT, variant=n) for n, height_m in enumerate([0.5, 0.8])]
    path = tmp_path / "scenery.npz"
    path.write_bytes(Scenery([ground, ROBOT, *tables], checksum=7).to_bytes())

    shapes = Scenery.read(path).of_episode(constants(variant=1, origin_m=(20, -3, 0))).shapes
    assert [shape.body for shape in shapes] == [FIXED_TO_WORLD, 0, FIXED_TO_WORLD]
    assert np.array_equal(shapes[0].vertices_m, ground.vertices_m)
    assert shapes[2].vertices_m.max(axis=0) == pytest.approx([21, -2, 0.8])


def test_a_trace_from_other_bodies_or_another_terrain_is_not_drawn():
    with pytest.raises(InputError, match="have changed since the episode ran"):
        Scenery([ROBOT], checksum=8).of_episode(constants(checksum=7))


def test_an_export_that_fails_becomes_the_reason_that_there_is_no_video(tmp_path):
    class Unreadable:
        def export_scenery(self):
            raise RuntimeError("a broken mesh")

    save_scenery(Unreadable(), tmp_path / "scenery.npz")
    with pytest.raises(InputError, match=r"shapes could not be read.*a broken mesh"):
        Scenery.read(tmp_path / "scenery.npz").of_episode(constants())


def test_a_damaged_file_is_named(tmp_path):
    path = tmp_path / "scenery.npz"
    path.write_bytes(Scenery([ROBOT]).to_bytes()[:200])
    with pytest.raises(InputError, match=r"scenery\.npz is damaged"):
        Scenery.read(path)


def test_a_trajectory_from_before_poses_were_stored_has_a_reason_in_place_of_a_video(workspace):
    binding = {"kind": "isaaclab", "id": "Any-v0", "success": "alive", "violation": "fell"}
    write_files(workspace.root, {"tasks/old.yaml": binding})
    with pytest.raises(InputError, match=r"without the poses of its bodies.*--again"):
        make_video(workspace, tasks_of(workspace)["old"], Draw(0), {STATE: np.zeros((5, 1))}, "")


def test_a_body_is_drawn_where_its_pose_has_it_by_a_camera_that_stands_still(opengl):
    poses = upright_at([[0, 0, 0]] * 2, [[0, 0, 0.3]] * 2)
    poses[1, 1, 3:] = [np.sqrt(0.5), 0, np.sqrt(0.5), 0]  # The pole falls toward +x.
    pole = box([-0.03, -0.03, 0], [0.03, 0.03, 1], body=1, colour=GREEN)
    upright, fallen = pictures_of([ROBOT, pole], poses, robot_body_count=2)

    base_column = pixels_of(RED, upright).mean(axis=0)[1]
    assert pixels_of(RED, fallen).mean(axis=0)[1] == pytest.approx(base_column, abs=1)
    height, width = np.ptp(pixels_of(GREEN, upright), axis=0)
    assert height > 4 * width
    height, width = np.ptp(pixels_of(GREEN, fallen), axis=0)
    assert width > 3 * height
    assert pixels_of(GREEN, fallen).mean(axis=0)[1] > base_column + 15


def test_the_camera_follows_a_robot_that_travels_far_from_the_worlds_origin(opengl):
    path_m = np.linspace([300, -200, 0.2], [306, -200, 0.2], 60)
    landmark = box([305.8, -199.5, 0], [306.2, -199.3, 0.4], FIXED_TO_WORLD, GREEN)
    pictures = pictures_of([ROBOT, landmark], upright_at(path_m), floor_heights_m=[0.0])
    for picture in pictures:
        robot = pixels_of(RED, picture)
        assert len(robot) > 500
        assert robot.mean(axis=0) == pytest.approx([60, 80], abs=12)
    assert len(pixels_of(GREEN, pictures[0])) < len(pixels_of(GREEN, pictures[-1])) / 4


def test_the_camera_looks_over_the_walls_of_a_pit(opengl):
    walls = [
        box([0.5, -5, -0.2], [5, 5, 0.5], FIXED_TO_WORLD),
        box([-5, -5, -0.2], [-0.5, 5, 0.5], FIXED_TO_WORLD),
        box([-5, 0.5, -0.2], [5, 5, 0.5], FIXED_TO_WORLD),
        box([-5, -5, -0.2], [5, -0.5, 0.5], FIXED_TO_WORLD),
    ]
    poses = upright_at([[0, 0, 0]])
    [in_the_open] = pictures_of([ROBOT], poses)
    [in_the_pit] = pictures_of([ROBOT, *walls], poses)
    assert len(pixels_of(RED, in_the_pit)) > 0.7 * len(pixels_of(RED, in_the_open))


def test_an_object_nearby_is_framed_and_one_that_is_parked_far_away_is_not():
    scenery = Scenery([ROBOT], robot_body_count=1)
    alone = frame_episode(scenery, upright_at([[0, 0, 0]]), PERIOD_S)
    beside = frame_episode(scenery, upright_at([[0, 0, 0]], [[1, 0, 0]]), PERIOD_S)
    parked = frame_episode(scenery, upright_at([[0, 0, 0]], [[100, 0, 0]]), PERIOD_S)
    assert beside.targets_m[0] == pytest.approx([0.4, 0, 0])
    assert parked.distance_m == alone.distance_m < beside.distance_m


def test_only_the_terrain_in_sight_is_built_even_if_that_is_one_flat_triangle():
    corners_m = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], np.float32)
    vertices_m = np.concatenate([corners_m, corners_m + 50, corners_m * 0])
    terrain = Shape(vertices_m, np.arange(9, dtype=np.int32).reshape(3, 3), FIXED_TO_WORLD)
    out_of_sight = replace(terrain, faces=terrain.faces[1:2])
    model = build_model(Scenery([terrain, out_of_sight]), body_count=1, region_m=np.array([[-5.0] * 3, [5.0] * 3]))
    assert model.ngeom == 1
    assert model.geom_rbound[0] < 2
