"""What a search concludes about some incidents, before that is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from simgate.diagnosis.findings import LogDiagnosis
from simgate.faults.base import ONSET
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.expansions import CauseStatus
from simgate.scenarios.log_fits import FittedFault, LogDeparture, LogFit, RivalFit
from simgate.search.confirmation import CauseToConfirm, Confirmation
from simgate.search.groups import SearchIncident
from simgate.search.overlay import LogOverlay


@dataclass(frozen=True)
class Explanation:
    """The cause of some incidents, or the finding that none was found."""

    incidents: tuple[SearchIncident, ...]
    cause: CauseStatus | None
    """None if the incidents were left for a later search."""
    reason: str
    confirmation: Confirmation | None = None
    faults: tuple[str, ...] = ()
    rivals: tuple[str, ...] = ()
    switched_off: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    overlay: LogOverlay | None = None
    ruled_out: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By incident and by cause: why its log contradicts that cause, besides what a replay has ruled out."""


def fault_names(hypothesis: CauseToConfirm) -> tuple[str, ...]:
    """Return the names of the faults that are the cause, without repeats. A parameter goes by its own name."""
    causal = [spec for spec in hypothesis.faults if spec not in hypothesis.circumstances]
    return tuple(dict.fromkeys(spec.target if spec.name == PARAMETER else spec.name for spec in causal))


def stored_fit(incident_id: str, diagnosis: LogDiagnosis, ruled_out: Mapping[str, str]) -> LogFit:
    """Return a diagnosis as an expansion stores it."""
    faults = []
    for fault in diagnosis.best.faults if diagnosis.best else ():
        values = {key: value for key, value in fault.values.items() if key != ONSET}
        faults.append(FittedFault(name=fault.name, target=fault.target, values=values, onset_s=fault.values.get(ONSET)))
    return LogFit(
        incident=incident_id,
        finding=diagnosis.finding,
        reason=diagnosis.reason,
        faults=tuple(faults),
        misfit=diagnosis.best.misfit if diagnosis.best else None,
        departure=LogDeparture(**vars(diagnosis.departure)) if diagnosis.departure else None,
        rivals=tuple(RivalFit(name=rival.name, misfit=rival.misfit) for rival in diagnosis.rivals),
        parameters=dict(diagnosis.parameters),
        ruled_out=dict(ruled_out),
    )
