"""What stands around the robot."""

import numpy as np

from simgate.batched import ARM_RADIUS_M, PIECES, SHAPES, Camera, Floats, Joint, Prop, hull_of

PART_HALF_M = 0.02
PART_KG = 0.25
BIN_HALF_M = 0.075
BIN_HEIGHT_M = 0.04
ARM_M = 0.4
"""The length of the person's forearm and hand."""
CAMERA = Camera(eye=(0.33, -0.62, 0.36), aim=(0.33, -0.1, 0.03), focal_px=160.0, size_px=96)

_BIN_WALLS = "".join(
    f'<geom type="box" size="{half_x} {half_y} {BIN_HEIGHT_M / 2}" pos="{x} {y} {BIN_HEIGHT_M / 2}" '
    'rgba="0.2 0.55 0.3 1"/>'
    for offset in (BIN_HALF_M + 0.005, -BIN_HALF_M - 0.005)
    for half_x, half_y, x, y in ((0.005, BIN_HALF_M + 0.01, offset, 0), (BIN_HALF_M, 0.005, 0, offset))
)
FIXTURES = (
    Prop("table", '<geom type="box" size="0.7 0.7 0.05" pos="0 0 -0.05" rgba="0.72 0.72 0.7 1"/>', (0.0, 0.0, 0.0)),
    Prop("bin", _BIN_WALLS, (0.31, 0.16, 0.0)),
    # Its origin is the middle of its top. It waits below the table until a fault raises it.
    Prop(
        "obstacle",
        '<geom type="box" size="0.1 0.015 0.08" pos="0 0 -0.08" rgba="0.8 0.75 0.2 1"/>',
        (0.32, 0.02, -0.2),
    ),
)
# Its origin is at the fingertips. Like a real arm, it gives way to a hard enough push.
PERSON = Prop(
    "person",
    f'<geom type="capsule" size="{ARM_RADIUS_M}" fromto="{ARM_RADIUS_M} 0 0 {ARM_M - ARM_RADIUS_M} 0 0" mass="2" '
    'rgba="0.8 0.62 0.5 1"/>',
    (0.9, 0.0, 0.12),
    slide=Joint("reach", "person", 1500.0, 80.0, 150.0, 0.0),
)
_PIECE_HALVES = np.array([0.015, 0.015, 0.025])
# Those that an episode does not use stand behind the robot.
CLUTTER = tuple(
    Prop(
        name,
        f'<geom type="box" size="{" ".join(map(str, _PIECE_HALVES))}" mass="0.1" rgba="0.2 0.35 0.8 1"/>',
        (-0.6, 0.1 * number, float(_PIECE_HALVES[2])),
        free=True,
    )
    for number, name in enumerate(PIECES)
)
HALVES = {
    "bin": np.array([BIN_HALF_M + 0.01, BIN_HALF_M + 0.01, BIN_HEIGHT_M / 2]),
    "obstacle": np.array([0.1, 0.015, 0.08]),
    **dict.fromkeys(PIECES, _PIECE_HALVES),
}


def corners(shape: str) -> Floats | None:
    """Of a part that is a hull. Any other is as high on its side as upright."""
    return hull_of(shape) if shape and shape not in SHAPES else None


def part_halves(shape: str) -> Floats:
    hull = corners(shape)
    return np.full(3, PART_HALF_M) if hull is None else np.abs(hull).max(axis=0)


def part(shape: str = "") -> Prop:
    """`shape` is an option of `part_shape`, or empty for the cube."""
    half, is_hull = PART_HALF_M, corners(shape) is not None
    form = 'type="mesh" mesh="hull"' if is_hull else f'type="{shape or "box"}" size="{half} {half} {half}"'
    return Prop(
        "part",
        f'<geom {form} mass="{PART_KG}" rgba="0.85 0.1 0.1 1"/>',
        (0.33, -0.13, float(part_halves(shape)[2])),
        free=True,
        assets=f'<mesh name="hull" vertex="{shape}"/>' if is_hull else "",
    )
