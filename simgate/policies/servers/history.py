"""The recent observations of one episode, for a model that takes more than the latest."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

MAX_HISTORY_TICKS = 256
"""How far back a server may ask to see. Each running episode holds that many frames of each camera."""

LookBack = Callable[[str, int], Any]
"""A function that gives one episode's observation by its name, as it was some ticks ago. 0 means now."""


class ObservationHistory:
    """What one episode's policy has been shown, after the faults."""

    def __init__(self) -> None:
        self._values_by_name: dict[str, deque[Any]] = defaultdict(deque)

    def add(self, name: str, value: Any, kept_ticks: int) -> None:
        """Copy this tick's value of an observation, and forget those that are more than `kept_ticks` old."""
        values = self._values_by_name[name]
        values.append(value if isinstance(value, str) else np.array(value))
        while len(values) > kept_ticks + 1:
            values.popleft()

    def look_back(self, name: str, ticks_ago: int) -> Any:
        """Return an earlier value. Before the episode's start that is its first one, as in GR00T's own evaluation."""
        values = self._values_by_name[name]
        return values[max(len(values) - 1 - ticks_ago, 0)]
