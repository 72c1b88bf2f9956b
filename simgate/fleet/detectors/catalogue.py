"""Every detector, with its settings."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from simgate.errors import InputError, suggest
from simgate.fleet.detectors import events, following, timing, values
from simgate.fleet.detectors.base import Detector, Positive
from simgate.fleet.detectors.events import Flags, Messages
from simgate.fleet.detectors.following import Drift, TrackingError
from simgate.fleet.detectors.timing import Dropout, LatencySpike, TimingGap
from simgate.fleet.detectors.values import ForceSpike, Frozen, Saturation
from simgate.workspace.documents import Document, explain
from simgate.workspace.registration import registered_in

DETECTORS = [detector.name for detector in registered_in([events, following, timing, values], "detector")]
"""The names of simgate's own."""


class Detectors(Document):
    """Causes come before their effects: where several fire together, the first names the incident."""

    flags: Flags = Flags()
    dropout: Dropout = Dropout()
    frozen: Frozen = Frozen()
    timing_gap: TimingGap = TimingGap()
    latency_spike: LatencySpike = LatencySpike()
    force_spike: ForceSpike = ForceSpike()
    saturation: Saturation = Saturation()
    tracking_error: TrackingError = TrackingError()
    messages: Messages = Messages()
    drift: Drift = Drift()

    pause_s: Positive = 10.0
    """A longer silence of the whole log is a pause between recordings, and no fault."""
    burst_s: Positive = 2.0
    """Findings that come closer together are one incident."""
    plugins: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The settings of each detector that is a plug-in."""

    def enabled(self, plugins: Mapping[str, type[Detector]]) -> Iterator[tuple[str, Detector]]:
        for name in self.plugins.keys() - plugins.keys():
            raise InputError(f"its mapping sets the detector '{name}', which no plug-in is. {suggest(name, plugins)}")
        detectors = [(name, detector) for name, detector in self if name in DETECTORS]
        for name, kind in plugins.items():
            try:
                detectors.append((name, kind.model_validate(self.plugins.get(name, {}))))
            except ValidationError as invalid:
                keys, message = next(explain(invalid))
                raise InputError(f"detectors.plugins.{'.'.join(map(str, [name, *keys]))}: {message}") from invalid
        return ((name, detector) for name, detector in detectors if detector.enabled)
