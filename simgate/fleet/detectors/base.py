"""What a detector is, and what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from simgate.arrays import Floats
from simgate.fleet.logs.recording import Channel, RecordingWindow, Role, Signal
from simgate.workspace.documents import Document, as_list

Positive = Annotated[float, Field(gt=0)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
MEASURED: tuple[Role, ...] = ("position", "force", "sensor", "effort", "velocity", "policy")
GRIPPERS = ("*grip*", "*finger*", "*jaw*")
"""A gripper stalls on the part, at its limit, in every good grasp."""
TRACE_POINTS = 48


@dataclass(frozen=True)
class Finding:
    type: str
    channel: Channel | None
    start_s: float
    end_s: float
    text: str
    """What was seen, with its figures."""
    measures: Mapping[str, float] = field(default_factory=dict)
    trace: tuple[float | None, ...] = ()
    """The signal from a while before to a while after."""
    row: int = 0
    pose: tuple[str, ...] = ()
    """Where the joints were. It tells apart robots that have no name."""


class Detector(Document, ABC):
    """Its fields are its settings, under `detectors` in a mapping."""

    name: ClassVar[str]
    enabled: bool = True
    ignore: Names = ()
    """Patterns of joints, sensors, topics or nodes."""

    @abstractmethod
    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]: ...

    def watches(self, *names: str) -> bool:
        return not any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in self.ignore)

    def watched(self, stretch: RecordingWindow, *roles: Role) -> Iterator[Signal]:
        return (signal for signal in stretch.signals(*roles) if self.watches(signal.channel.name, signal.channel.topic))


def trace(time_s: Floats, values: Floats, start_s: float, end_s: float) -> tuple[float | None, ...]:
    """The window and as long again on each side. Each point is the sample that lies farthest from the first."""
    margin_s = max(end_s - start_s, 0.2)
    edges = np.searchsorted(time_s, np.linspace(start_s - margin_s, end_s + margin_s, TRACE_POINTS + 1))
    if edges[-1] - edges[0] < TRACE_POINTS:
        return tuple(float(f"{value:.5g}") for value in values[edges[0] : edges[-1]])
    bins = (values[low:high] for low, high in pairwise(edges))
    return tuple(float(f"{b[np.abs(b - values[edges[0]]).argmax()]:.5g}") if len(b) else None for b in bins)
