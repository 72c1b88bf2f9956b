"""A horizontal range scanner. It is computed from the scene's shapes, so that every engine gives the same ranges."""

import numpy as np

from simgate.batched import Floats

RAYS = 121
RANGE_M = 8.0
ANGLES_RAD = np.radians(np.linspace(-120, 120, RAYS))
"""The direction of each ray, from the robot's right to its left."""


def scan(origins: Floats, headings: Floats, boxes: Floats, centres: Floats, radius_m: float) -> Floats:
    """Return the range along each ray in m, (slots, RAYS).

    `origins` (slots, 2) and `headings` (slots,) place the scanner. All slots share `boxes`, (boxes, 2, 2), which are
    given by their low and high corners. Each slot also has one circle of `radius_m`, at its row of `centres`.
    """
    angles = headings[:, None] + ANGLES_RAD
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    to_boxes_m = _range_to_boxes(origins, rays, boxes)
    to_circle_m = _range_to_circle(origins, rays, centres, radius_m)
    return np.asarray(np.clip(np.minimum(to_boxes_m, to_circle_m), 0.0, RANGE_M))


def _range_to_boxes(origins: Floats, rays: Floats, boxes: Floats) -> Floats:
    """Return how far each ray goes to the nearest box, or infinity if it misses them all. This is the slab method."""
    directions = np.where(np.abs(rays) < 1e-9, 1e-9, rays)[:, :, None]  # Never divide by zero.
    to_low_m = (boxes[:, 0] - origins[:, None, None]) / directions
    to_high_m = (boxes[:, 1] - origins[:, None, None]) / directions
    enters_m = np.minimum(to_low_m, to_high_m).max(axis=3)
    leaves_m = np.maximum(to_low_m, to_high_m).min(axis=3)
    hits = (enters_m <= leaves_m) & (leaves_m > 0)
    return np.asarray(np.where(hits, enters_m, np.inf).min(axis=2))


def _range_to_circle(origins: Floats, rays: Floats, centres: Floats, radius_m: float) -> Floats:
    """Return how far each ray goes to its slot's circle, or infinity if it misses."""
    to_centre = (centres - origins)[:, None]
    along_m = (rays * to_centre).sum(axis=2)
    half_chord_squared = radius_m**2 - (to_centre * to_centre).sum(axis=2) + along_m**2
    hits = (half_chord_squared >= 0) & (along_m > 0)
    return np.where(hits, along_m - np.sqrt(np.maximum(half_chord_squared, 0)), np.inf)
