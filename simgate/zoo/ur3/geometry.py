"""Distances and rotations, computed for many slots at once."""

import numpy as np

from simgate.batched import Floats


def length(vectors: Floats) -> Floats:
    """Return the length of each row."""
    lengths: Floats = np.sqrt((vectors * vectors).sum(axis=1))
    return lengths


def yaw_of(quaternions: Floats) -> Floats:
    """Return each rotation's angle about the vertical in rad. `quaternions` is (n, 4), as wxyz."""
    w, x, y, z = quaternions.T
    yaw_rad: Floats = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return yaw_rad


def depth_below(quaternions: Floats, corners: Floats) -> Floats:
    """Return how far a body's lowest corner lies below its origin.

    `quaternions` is (n, 4), as wxyz. `corners` is (corners, 3), in the body's frame.
    """
    w, x, y, z = quaternions.T
    up_in_body = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=1)
    depths: Floats = -(up_in_body[:, None] * corners).sum(axis=2).min(axis=1)
    return depths


def segment_distance(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Return the shortest distance between the segment from a to b and the segment from c to d.

    Each end is (..., 3). Neither segment may be a single point.
    """
    u = b - a
    v = d - c
    w = a - c
    uu = _dot(u, u)
    uv = _dot(u, v)
    vv = _dot(v, v)
    uw = _dot(u, w)
    vw = _dot(v, w)
    # The nearest points are a + s u and c + t v. Start from those of the infinite lines, and clamp each in turn.
    s = np.clip((uv * vw - vv * uw) / np.maximum(uu * vv - uv * uv, 1e-18), 0, 1)
    t = np.clip((uv * s + vw) / vv, 0, 1)
    s = np.clip((uv * t - uw) / uu, 0, 1)
    gap = w + s * u - t * v
    return np.sqrt(_dot(gap, gap))[..., 0]


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = (left * right).sum(axis=-1, keepdims=True)
    return products
