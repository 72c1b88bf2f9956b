"""Distances and rotations, over arrays."""

import numpy as np

from simgate.batched import Floats


def segment_distance(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """Between the segments from a to b and from c to d, each (..., 3). Neither may be a point."""

    def dot(left: Floats, right: Floats) -> Floats:
        products: Floats = (left * right).sum(axis=-1, keepdims=True)
        return products

    u, v, w = b - a, d - c, a - c
    uu, uv, vv, uw, vw = dot(u, u), dot(u, v), dot(v, v), dot(u, w), dot(v, w)
    s = np.clip((uv * vw - vv * uw) / np.maximum(uu * vv - uv * uv, 1e-18), 0, 1)
    t = np.clip((uv * s + vw) / vv, 0, 1)
    between = w + np.clip((uv * t - uw) / uu, 0, 1) * u - t * v
    return np.sqrt(dot(between, between))[..., 0]


def depth_below(quaternions: Floats, corners: Floats) -> Floats:
    """How far a body's lowest corner lies below its origin. `quaternions` is (n, 4), as wxyz."""
    w, x, y, z = quaternions.T
    up = np.stack([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], axis=1)
    depths: Floats = -(up[:, None] * corners).sum(axis=2).min(axis=1)
    return depths
