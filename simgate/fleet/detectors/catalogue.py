"""Every detector, with its settings."""

from collections.abc import Iterator

from simgate.documents import Document
from simgate.fleet.detectors.base import Detector, Positive
from simgate.fleet.detectors.events import Flags, Messages
from simgate.fleet.detectors.following import Drift, TrackingError
from simgate.fleet.detectors.timing import Dropout, LatencySpike, TimingGap
from simgate.fleet.detectors.values import ForceSpike, Frozen, Saturation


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

    def enabled(self) -> Iterator[tuple[str, Detector]]:
        return ((name, found) for name, found in self if isinstance(found, Detector) and found.enabled)
