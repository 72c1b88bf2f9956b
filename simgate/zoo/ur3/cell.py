"""The work cell around the robot: a table, a bin, the part, and the props that faults bring in."""

import numpy as np

from simgate.batched import ARM_RADIUS_M, PIECES, SHAPES, Camera, Floats, Joint, Prop, hull_of

PART_HALF_M = 0.02
PART_KG = 0.25
BIN_HALF_M = 0.075
"""Half the width of the bin's inside."""
BIN_HEIGHT_M = 0.04
FOREARM_M = 0.4
"""The length of the person's forearm and hand."""
CAMERA = Camera(eye=(0.33, -0.62, 0.36), aim=(0.33, -0.1, 0.03), focal_px=160.0, size_px=96)

_BIN_WALL_M = 0.01
_PIECE_HALVES_M = np.array([0.015, 0.015, 0.025])


def _bin_wall(half_x: float, half_y: float, x: float, y: float) -> str:
    half_z = BIN_HEIGHT_M / 2
    return f'<geom type="box" size="{half_x} {half_y} {half_z}" pos="{x} {y} {half_z}" rgba="0.2 0.55 0.3 1"/>'


def _bin_walls() -> str:
    half_wall_m = _BIN_WALL_M / 2
    walls = ""
    for side in (1, -1):
        offset_m = side * (BIN_HALF_M + half_wall_m)
        walls += _bin_wall(half_x=half_wall_m, half_y=BIN_HALF_M + _BIN_WALL_M, x=offset_m, y=0)
        walls += _bin_wall(half_x=BIN_HALF_M, half_y=half_wall_m, x=0, y=offset_m)
    return walls


def _clutter_piece(name: str, number: int) -> Prop:
    half_x, half_y, half_z = _PIECE_HALVES_M.tolist()
    geom = f'<geom type="box" size="{half_x} {half_y} {half_z}" mass="0.1" rgba="0.2 0.35 0.8 1"/>'
    return Prop(name, geom, spot=(-0.6, 0.1 * number, half_z), free=True)


TABLE = Prop(
    "table",
    '<geom type="box" size="0.7 0.7 0.05" pos="0 0 -0.05" rgba="0.72 0.72 0.7 1"/>',
    spot=(0.0, 0.0, 0.0),
)
BIN = Prop("bin", _bin_walls(), spot=(0.31, 0.16, 0.0))
OBSTACLE = Prop(
    "obstacle",
    '<geom type="box" size="0.1 0.015 0.08" pos="0 0 -0.08" rgba="0.8 0.75 0.2 1"/>',
    spot=(0.32, 0.02, -0.2),
)
"""A wall that waits below the table until a fault raises it. Its origin is the middle of its top."""
FIXTURES = (TABLE, BIN, OBSTACLE)

PERSON = Prop(
    "person",
    f'<geom type="capsule" size="{ARM_RADIUS_M}" fromto="{ARM_RADIUS_M} 0 0 {FOREARM_M - ARM_RADIUS_M} 0 0" mass="2" '
    'rgba="0.8 0.62 0.5 1"/>',
    spot=(0.9, 0.0, 0.12),
    slide=Joint("reach", group="person", stiffness=1500.0, damping=80.0, effort=150.0, armature=0.0),
)
"""A forearm whose origin is at the fingertips. Like a real arm, it gives way to a hard enough push."""

CLUTTER = tuple(_clutter_piece(name, number) for number, name in enumerate(PIECES))
"""Loose boxes. Those that an episode does not use stand behind the robot."""

HALVES_M = {
    "bin": np.array([BIN_HALF_M + _BIN_WALL_M, BIN_HALF_M + _BIN_WALL_M, BIN_HEIGHT_M / 2]),
    "obstacle": np.array([0.1, 0.015, 0.08]),
    **dict.fromkeys(PIECES, _PIECE_HALVES_M),
}
"""The half-extents of props, by which the fault `clutter` keeps its pieces clear of them."""


def hull_corners(shape: str) -> Floats | None:
    """Return the corners of a part that is a convex hull.

    Any other shape gets None. It needs no corners, since it is as high on its side as it is upright.
    """
    if not shape or shape in SHAPES:
        return None
    return hull_of(shape)


def part_halves_m(shape: str) -> Floats:
    """Return the half-extents of the part along x, y and z."""
    corners = hull_corners(shape)
    if corners is None:
        return np.full(3, PART_HALF_M)
    return np.asarray(np.abs(corners).max(axis=0))


def part(shape: str = "") -> Prop:
    """Return the part to be picked. `shape` is an option of the fault `part_shape`, or empty for the cube."""
    if hull_corners(shape) is None:
        geom_type = shape or "box"
        form = f'type="{geom_type}" size="{PART_HALF_M} {PART_HALF_M} {PART_HALF_M}"'
        assets = ""
    else:
        form = 'type="mesh" mesh="hull"'
        assets = f'<mesh name="hull" vertex="{shape}"/>'
    resting_height_m = float(part_halves_m(shape)[2])
    return Prop(
        "part",
        f'<geom {form} mass="{PART_KG}" rgba="0.85 0.1 0.1 1"/>',
        spot=(0.33, -0.13, resting_height_m),
        free=True,
        assets=assets,
    )
