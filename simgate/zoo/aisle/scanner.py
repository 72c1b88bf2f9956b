"""A level range scanner, computed from the scene's shapes so that every engine gives the same."""

import numpy as np

from simgate.batched import Floats

RAYS, RANGE_M = 121, 8.0
ANGLES_RAD = np.radians(np.linspace(-120, 120, RAYS))
"""From the robot's right to its left."""


def scan(origins: Floats, headings: Floats, boxes: Floats, centres: Floats, radius_m: float) -> Floats:
    """(n, RAYS) in m. `boxes` is (boxes, 2, 2), as low and high corners, and `centres` (n, 2) has a circle for each."""
    angles = headings[:, None] + ANGLES_RAD
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    steps = np.where(np.abs(rays) < 1e-9, 1e-9, rays)[:, :, None]
    one, other = ((boxes[:, corner] - origins[:, None, None]) / steps for corner in (0, 1))
    enters, leaves = np.minimum(one, other).max(axis=3), np.maximum(one, other).min(axis=3)
    to_boxes = np.where((enters <= leaves) & (leaves > 0), enters, np.inf).min(axis=2)
    away = (centres - origins)[:, None]
    along = (rays * away).sum(axis=2)
    chords = radius_m**2 - (away * away).sum(axis=2) + along**2
    to_circle = np.where((chords >= 0) & (along > 0), along - np.sqrt(np.maximum(chords, 0)), np.inf)
    return np.asarray(np.clip(np.minimum(to_boxes, to_circle), 0.0, RANGE_M))
