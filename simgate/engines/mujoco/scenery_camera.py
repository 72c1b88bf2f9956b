"""Aim a camera at a recorded episode. The whole episode is known, so the camera need not jerk or zoom."""

import itertools
import math
from dataclasses import dataclass

import mujoco
import numpy as np

from simgate.arrays import Floats
from simgate.engines.mujoco.scenery_model import FIXED_GROUP
from simgate.engines.scenery import Scenery

_DISTANCE_IN_RADII = 2.9
"""At this distance a sphere fits MuJoCo's default field of view of 45 degrees, with a margin."""
_FOLLOWING_MARGIN = 1.5
"""How much more than the robot a following camera shows, for the ground ahead of it."""
_SIGHT_IN_DISTANCES = 3.0
_MIN_RADIUS_M = 0.1
_MIN_MOTION = 1e-3
"""A body moves if its position in m, or its quaternion, changes by this much."""
_OBJECT_RANGE_IN_RADII = 4.0
"""An object that starts further from the robot than this is not framed. Tasks park spare objects far away."""
_SMOOTHING_S = 0.8
_ELEVATIONS_DEG = (-22, -35, -50, -70)
_AZIMUTHS_DEG = (65, 115, -65, -115, 20, -20, 160, -160)
"""The directions to look in, from that of the episode's main motion. The earlier ones are preferred."""
_SIGHT_CHECKS = 24


@dataclass(frozen=True)
class Framing:
    """What the camera has in view."""

    targets_m: Floats
    """The point that it looks at, (ticks, 3)."""
    distance_m: float
    heading_deg: float
    """The horizontal direction along which the bodies move most."""

    @property
    def region_m(self) -> Floats:
        """The lower and the upper corner of the part of the world that is worth drawing."""
        sight_m = _SIGHT_IN_DISTANCES * self.distance_m
        return np.array([self.targets_m.min(axis=0) - sight_m, self.targets_m.max(axis=0) + sight_m])


def frame_episode(scenery: Scenery, poses: Floats, period_s: float) -> Framing:
    """Follow a robot that travels further than its own size. Otherwise stand still, with all its motion in view.

    `poses` is (ticks, bodies, 7).
    """
    outline_m = _robot_outline(scenery, poses)
    centres_m = (outline_m.min(axis=1) + outline_m.max(axis=1)) / 2
    robot_radius_m = np.linalg.norm(outline_m - centres_m[:, None], axis=2).max(initial=_MIN_RADIUS_M)
    heading_deg = _main_heading_deg(poses[:, : scenery.robot_body_count, :3])

    root_travel_m = np.linalg.norm(np.ptp(poses[:, 0, :3], axis=0))
    if root_travel_m > robot_radius_m:
        targets_m = _smoothed(centres_m, round(_SMOOTHING_S / period_s / 2))
        radius_m = np.linalg.norm(outline_m - targets_m[:, None], axis=2).max()
        return Framing(targets_m, _DISTANCE_IN_RADII * max(radius_m, _FOLLOWING_MARGIN * robot_radius_m), heading_deg)

    objects_m = poses[0, scenery.robot_body_count :, :3]
    is_near = np.linalg.norm(objects_m - centres_m[0], axis=1) < _OBJECT_RANGE_IN_RADII * robot_radius_m
    points_m = np.concatenate([outline_m.reshape(-1, 3), objects_m[is_near]])
    target_m = (points_m.min(axis=0) + points_m.max(axis=0)) / 2
    radius_m = np.linalg.norm(points_m - target_m, axis=1).max(initial=_MIN_RADIUS_M)
    return Framing(np.tile(target_m, (len(poses), 1)), _DISTANCE_IN_RADII * radius_m, heading_deg)


def clear_camera(model: mujoco.MjModel, data: mujoco.MjData, framing: Framing, robot_m: Floats) -> mujoco.MjvCamera:
    """Return the camera from which fixed shapes, such as stairs or a wall, hide the robot least often.

    `robot_m` is the middle of the robot, (ticks, 3). The caller sets the camera's `lookat` at each tick.
    """
    ticks = np.linspace(0, len(robot_m) - 1, _SIGHT_CHECKS).round().astype(int)
    fixed_geoms = (np.arange(mujoco.mjNGROUP) == FIXED_GROUP).astype(np.uint8)
    hit_geom = np.zeros(1, np.int32)

    def hidden_count(angles_deg: tuple[float, float]) -> int:
        eyes_m = framing.targets_m[ticks] - framing.distance_m * _direction(*angles_deg)
        shares = [
            mujoco.mj_ray(model, data, start_m, eye_m - start_m, fixed_geoms, True, -1, hit_geom)
            for start_m, eye_m in zip(robot_m[ticks], eyes_m, strict=True)
        ]
        return sum(0 <= share < 1 for share in shares)

    azimuths_deg = [framing.heading_deg + azimuth_deg for azimuth_deg in _AZIMUTHS_DEG]
    camera = mujoco.MjvCamera()
    camera.distance = framing.distance_m
    camera.elevation, camera.azimuth = min(itertools.product(_ELEVATIONS_DEG, azimuths_deg), key=hidden_count)
    return camera


def _direction(elevation_deg: float, azimuth_deg: float) -> Floats:
    elevation_rad = math.radians(elevation_deg)
    azimuth_rad = math.radians(azimuth_deg)
    level = math.cos(elevation_rad)
    return np.array([level * math.cos(azimuth_rad), level * math.sin(azimuth_rad), math.sin(elevation_rad)])


def _robot_outline(scenery: Scenery, poses: Floats) -> Floats:
    """Return points around the robot, (ticks, points, 3): each body's origin, and the corners of each shape's box.

    A part that stays still while others move, such as a long rail, counts by its origin alone.
    """
    robot_poses = poses[:, : scenery.robot_body_count]
    moves = np.ptp(robot_poses, axis=0).max(axis=1) > _MIN_MOTION
    points_m = [robot_poses[:, :, :3]]
    for shape in scenery.shapes:
        if 0 <= shape.body < len(moves) and (moves[shape.body] or not moves.any()):
            sides_m = zip(shape.vertices_m.min(axis=0), shape.vertices_m.max(axis=0), strict=True)
            corners_m = np.array(list(itertools.product(*sides_m)))
            points_m.append(_in_world(corners_m, poses[:, shape.body]))
    return np.concatenate(points_m, axis=1)


def _in_world(points_m: Floats, poses: Floats) -> Floats:
    """Return points of a body's frame at each of its poses, as (ticks, points, 3)."""
    scalars = poses[:, None, 3:4]
    vectors = poses[:, None, 4:]
    twice_cross = 2 * np.cross(vectors, points_m)
    placed_m: Floats = poses[:, None, :3] + points_m + scalars * twice_cross + np.cross(vectors, twice_cross)
    return placed_m


def _main_heading_deg(positions_m: Floats) -> float:
    """Return the axis of the widest horizontal motion of bodies whose positions are (ticks, bodies, 3)."""
    offsets_m = (positions_m - positions_m.mean(axis=0))[..., :2].reshape(-1, 2)
    spread = offsets_m.T @ offsets_m
    return math.degrees(math.atan2(2 * spread[0, 1], spread[0, 0] - spread[1, 1]) / 2)


def _smoothed(path_m: Floats, half_width_ticks: int) -> Floats:
    """Return the moving average of a path, so that the camera does not bob with each stride."""
    padded_m = np.pad(path_m, [(half_width_ticks, half_width_ticks), (0, 0)], mode="edge")
    windows_m = np.lib.stride_tricks.sliding_window_view(padded_m, 2 * half_width_ticks + 1, axis=0)
    averages_m: Floats = windows_m.mean(axis=2)
    return averages_m
