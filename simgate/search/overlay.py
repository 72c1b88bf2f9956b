"""Choose what to draw of a log and of the simulation beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from simgate.arrays import Floats
from simgate.diagnosis.findings import LogDiagnosis
from simgate.search.groups import SearchIncident
from simgate.search.resemblance import find_discrepancies
from simgate.search.signature import Signals
from simgate.tasks.registry import Task

_MAX_SIGNALS = 6
_MAX_EPISODES = 6


@dataclass(frozen=True)
class OverlaidSignal:
    """One logged value, and the same value in simulation. Each array has a value for each of its own ticks."""

    name: str
    logged: Floats
    nominal: tuple[Floats, ...]
    """With no fault."""
    faulty: tuple[Floats, ...]
    """Under the cause."""


@dataclass(frozen=True)
class LogOverlay:
    """A few of a log's values, to be drawn over the simulation."""

    incident: str
    signals: tuple[OverlaidSignal, ...]
    period_s: float
    cause: str
    """The name of the cause under which the faulty values were simulated."""
    is_replay: bool
    """Whether the simulation followed the log's own actions. Otherwise the policy ran on its own."""
    is_from_start: bool = True
    """Whether the arrays start together. Otherwise they end together, at the failure."""
    departure_s: float | None = None


def overlay_of_replay(incident: SearchIncident, diagnosis: LogDiagnosis) -> LogOverlay | None:
    """Return the values that a replay chose, or None if it chose none."""
    signals = []
    for signal in diagnosis.signals[:_MAX_SIGNALS]:
        faulty = () if signal.fitted is None else (signal.fitted,)
        signals.append(OverlaidSignal(signal.name, signal.logged, (signal.nominal,), faulty))
    if not signals:
        return None
    return LogOverlay(
        incident=incident.id,
        signals=tuple(signals),
        period_s=diagnosis.period_s,
        cause=diagnosis.best.name if diagnosis.best else "",
        is_replay=True,
        departure_s=diagnosis.departure.time_s if diagnosis.departure else None,
    )


def overlay_of_episodes(
    incident: SearchIncident, task: Task, healthy: Sequence[Signals], faulty: Sequence[Signals], cause: str
) -> LogOverlay | None:
    """Return the values in which the log is least like the faulty episodes, and then least like the healthy ones."""
    attempt = incident.attempt
    if not attempt or not healthy:
        return None
    discrepancies = find_discrepancies(attempt, faulty, task)[:1] if faulty else []
    discrepancies += find_discrepancies(attempt, healthy, task)
    columns = dict.fromkeys((discrepancy.signal, discrepancy.column) for discrepancy in discrepancies)

    signals = []
    for name, column in list(columns)[:_MAX_SIGNALS]:
        signal = OverlaidSignal(
            name=f"{name}[{column}]",
            logged=attempt.signals[name][:, column],
            nominal=tuple(episode[name][:, column] for episode in healthy[:_MAX_EPISODES]),
            faulty=tuple(episode[name][:, column] for episode in faulty[:_MAX_EPISODES]),
        )
        signals.append(signal)
    if not signals:
        return None
    period_s = task.spec.period_s
    return LogOverlay(incident.id, tuple(signals), period_s, cause, is_replay=False, is_from_start=attempt.is_whole)
