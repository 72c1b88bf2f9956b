"""The built-in detectors, and the settings under `detectors` in a mapping."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from simgate.errors import InputError, suggest
from simgate.fleet.detectors import events, falls, following, timing, values
from simgate.fleet.detectors.base import Detector, Positive
from simgate.fleet.detectors.events import Flags, Messages
from simgate.fleet.detectors.falls import Fall
from simgate.fleet.detectors.following import Drift, TrackingError
from simgate.fleet.detectors.timing import Dropout, LatencySpike, TimingGap
from simgate.fleet.detectors.values import ForceSpike, Frozen, Saturation
from simgate.workspace.documents import Document, explain
from simgate.workspace.registration import registered_in

BUILT_IN_DETECTORS = [
    detector.name for detector in registered_in([events, falls, following, timing, values], "detector")
]
"""The names of the built-in detectors."""


class Detectors(Document):
    """The settings of every detector.

    The order of the fields is the order of priority, with causes before their effects. Where several detectors fire
    together, the first names the incident.
    """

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
    fall: Fall = Fall()

    pause_s: Positive = 10.0
    """A longer silence of the whole log is a pause between recordings, and no fault."""
    burst_s: Positive = 2.0
    """Findings that come closer together are one incident."""
    plugins: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The settings of each detector that is a plug-in."""

    def enabled(self, plugins: Mapping[str, type[Detector]]) -> Iterator[tuple[str, Detector]]:
        """Return each enabled detector with its name: the built-in ones, and then the plug-ins with their settings."""
        for name in self.plugins:
            if name not in plugins:
                raise InputError(
                    f"its mapping sets the detector '{name}', but no plug-in has that name. {suggest(name, plugins)}"
                )
        detectors = [(name, detector) for name, detector in self if name in BUILT_IN_DETECTORS]
        for name, detector_class in plugins.items():
            try:
                detectors.append((name, detector_class.model_validate(self.plugins.get(name, {}))))
            except ValidationError as invalid:
                keys, message = next(explain(invalid))
                setting = ".".join(map(str, [name, *keys]))
                raise InputError(f"detectors.plugins.{setting}: {message}") from invalid
        return ((name, detector) for name, detector in detectors if detector.enabled)
