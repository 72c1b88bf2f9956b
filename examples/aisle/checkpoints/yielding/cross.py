"""Edge up to the aisle, wait until it has been seen clear or the person has gone by, and cross."""

from collections import deque
from typing import Any

import numpy as np

ANGLES = np.radians(np.linspace(-120, 120, 121))
AISLE_M, NOSE_M, WAIT_AT_M = 1.8, 0.35, -0.36
PERIOD_S, ACCELERATION = 0.1, 1.2


class Cross:
    def __init__(self) -> None:
        self._speed, self._crossing = 0.0, False
        self._sightings: deque[float] = deque(maxlen=10)

    def __call__(self, seen: dict[str, Any]) -> list[float]:
        position, [heading], goal = seen["position"], seen["heading"], seen["goal"]
        if position[0] > WAIT_AT_M - 0.08:
            self._sightings.append(self._nearest_m(seen["ranges"], position, heading))
            self._crossing |= self._is_clear()
        to_go_m = (goal[0] if self._crossing else WAIT_AT_M) - position[0]
        wanted = float(np.clip(1.6 * to_go_m, -0.2, 1.0))
        self._speed += float(np.clip(wanted - self._speed, -2 * ACCELERATION * PERIOD_S, ACCELERATION * PERIOD_S))
        return [self._speed, 1.2 * (np.arctan2(goal[1] - position[1], 1.5) - heading)]

    @staticmethod
    def _nearest_m(ranges: Any, position: Any, heading: float) -> float:
        """Along the aisle, to the nearest thing in it."""
        x_m = position[0] + NOSE_M * np.cos(heading) + ranges * np.cos(heading + ANGLES)
        y_m = NOSE_M * np.sin(heading) + ranges * np.sin(heading + ANGLES)
        inside = (x_m > 0.25) & (x_m < AISLE_M - 0.25) & (ranges < 7.7)
        return float(np.abs(y_m[inside]).min(initial=np.inf))

    def _is_clear(self) -> bool:
        if len(self._sightings) < 10:
            return False
        then, now = (np.median(list(self._sightings)[part]) for part in (slice(0, 3), slice(7, 10)))
        return bool(min(self._sightings) == np.inf or (now > 0.9 and now > then + 0.2))
