"""The base class of detectors, and the findings that they yield."""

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
GRIPPERS = (
    *("*grip*", "*finger*", "*jaw*", "*thumb*", "*pinky*", "*hand*index*", "*hand*middle*", "*hand*ring*"),
    *("*hand*little*", "*hand?joint?[0-9]*", "*hand_[0-9]*", "*_proximal*", "*_distal*"),
)
"""Some detectors ignore these, because a gripper or a finger stalls on the part, at its limit, in every good grasp."""
_TRACE_POINTS = 48
_LEAST_TRACE_MARGIN_S = 0.2


@dataclass(frozen=True)
class Finding:
    """One event that a detector found in a log.

    Findings that are close in time are grouped into one incident, which stores them as its evidence.
    """

    type: str
    """The type of incident, such as `force_spike`."""
    channel: Channel | None
    """The channel in which the event shows, usually `signal.channel`. It is None if the event is in no signal."""
    start_s: float
    """When the event began, on the same clock as `signal.time_s`."""
    end_s: float
    """When the event ended. It may equal `start_s`."""
    text: str
    """What was seen, with its figures. The text of an incident's first finding is the incident's description."""
    measures: Mapping[str, float] = field(default_factory=dict)
    """Figures for the incident's fields, such as `force_n`, `latency_s` or `dropout_s`.

    simgate adds the measures that the log itself has at `start_s`. An incident gets the largest value of each.
    """
    trace: tuple[float | None, ...] = ()
    """Values of the signal from a while before the event to a while after, for drawing. None marks a gap."""
    row: int = 0
    """The number of the row or message at which the event began. simgate fills it in if `channel` is set."""
    pose: tuple[str, ...] = ()
    """Where the joints were, which tells apart robots that have no name. simgate fills it in."""


class Detector(Document, ABC):
    """The base class of detectors, which find incidents in a robot's log.

    Set `name`, implement `scan`, and decorate the class with `register_detector`. A detector is a pydantic model, and
    its fields are its settings. A mapping sets them under `detectors.NAME` or, for a plug-in, `detectors.plugins.NAME`.
    """

    name: ClassVar[str]
    """The detector's name in mappings and in the evidence of incidents."""
    enabled: bool = True
    """Whether the detector runs."""
    ignore: Names = ()
    """Patterns, such as `*finger*`, of the joints, sensors, topics or nodes to leave out. Case does not matter."""

    @abstractmethod
    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        """Yield a finding for each event in one stretch of one robot's log.

        A long log is scanned in stretches of about a million samples of each signal, in time order. Each stretch
        repeats the last 1% of the one before, so that an event on the border is seen whole. Get the signals from
        `watched`. If this method raises, the whole file is refused, since what it would have found is unknown.
        """

    def watches(self, *names: str) -> bool:
        """Return whether none of these names, of a joint, sensor, topic or node, matches a pattern in `ignore`."""
        return not any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in self.ignore)

    def watched(self, stretch: RecordingWindow, *roles: Role) -> Iterator[Signal]:
        """Yield the signals in a stretch that have one of these roles, except those that `ignore` matches.

        The roles are `command`, `position`, `velocity`, `effort`, `force`, `sensor`, `latency`, `policy`,
        `attitude`, `flag` and `measure`.
        A signal has a `channel`, and the arrays `time_s` and `values`, which have the same length and are
        never empty. Its times are in order and count seconds from the recording's start. Its values are finite.
        """
        for signal in stretch.signals(*roles):
            if self.watches(signal.channel.name, signal.channel.topic):
                yield signal


def trace_around(time_s: Floats, values: Floats, start_s: float, end_s: float) -> tuple[float | None, ...]:
    """Return a finding's trace: the values during an event, and for as long again on each side.

    Where there are many samples, they are put in bins. Each bin gives the sample that lies farthest from the trace's
    first, so that a spike is not lost.
    """
    margin_s = max(end_s - start_s, _LEAST_TRACE_MARGIN_S)
    edges = np.searchsorted(time_s, np.linspace(start_s - margin_s, end_s + margin_s, _TRACE_POINTS + 1))
    if edges[-1] - edges[0] < _TRACE_POINTS:
        return tuple(float(f"{value:.5g}") for value in values[edges[0] : edges[-1]])
    first_value = values[edges[0]]
    points: list[float | None] = []
    for low, high in pairwise(edges):
        samples = values[low:high]
        if len(samples):
            farthest = samples[np.abs(samples - first_value).argmax()]
            points.append(float(f"{farthest:.5g}"))
        else:
            points.append(None)
    return tuple(points)
