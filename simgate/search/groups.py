"""Group similar incidents, so that one search serves many."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from simgate.fleet.attribution import match_checkpoint
from simgate.fleet.logs.clips import Clip
from simgate.fleet.triage.modes import UNCLASSIFIED
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.failure_modes import (
    ANY_FAILURE,
    CAUSES,
    NEAR_MISS,
    PERSON_CONTACT,
    FailureModeTest,
    find_failure_mode_test,
)
from simgate.scenarios.provisional import MEASURED_QUANTITIES, why_not_simulated
from simgate.search.signature import AttemptSignals, read_attempt
from simgate.tasks.registry import Task, TaskRegistry
from simgate.tasks.spec import TaskSpec

_SAME_MOMENT = timedelta(minutes=1)
"""A report borrows the log of an incident that is this close in time, on the same robot and of the same kind."""
_NOMINAL_TOLERANCE = 0.15
"""A measurement within this share of its nominal value is no fault."""
_EVERYDAY_LATENCY_S = 0.04
"""A latency up to this is no fault, unless the incident's mode names a cause."""

_Row = Mapping[str, Any]
"""A row of the incidents table."""


@dataclass(frozen=True)
class SearchIncident:
    """An incident as a search sees it."""

    id: str
    mode: str
    category: str
    must_fix: bool
    mode_test: FailureModeTest
    """How to tell that an episode failed as this incident did."""
    measures: Mapping[str, float]
    """The measurements that point to a fault."""
    nominal_measures: tuple[str, ...]
    """The names of the measurements that were nominal, which rules their fault out."""
    force_n: float | None
    attempt: AttemptSignals | None
    """What the policy saw and did, if that was logged."""

    @property
    def involves_person(self) -> bool:
        """Whether the robot touched a person, or nearly did."""
        return self.mode_test in (PERSON_CONTACT, NEAR_MISS)


@dataclass(frozen=True)
class IncidentGroup:
    """Similar incidents of one checkpoint on one task."""

    task: Task
    checkpoint: Checkpoint
    incidents: tuple[SearchIncident, ...]

    @property
    def has_logs(self) -> bool:
        """Whether the incidents have logs. Either all of them do, or none."""
        return self.incidents[0].attempt is not None

    @property
    def mode_tests(self) -> list[FailureModeTest]:
        """The tests for the incidents' failure modes, without repeats."""
        return list(dict.fromkeys(incident.mode_test for incident in self.incidents))

    @property
    def modes(self) -> tuple[str, ...]:
        """The names of the incidents' failure modes, the commonest first."""
        return modes_of(self.incidents)


def modes_of(incidents: Sequence[SearchIncident]) -> tuple[str, ...]:
    """Return the names of the incidents' failure modes, the commonest first."""
    modes = [incident.mode for incident in incidents]
    return tuple(sorted(set(modes), key=lambda mode: (-modes.count(mode), mode)))


@dataclass(frozen=True)
class Unsearchable:
    """Incidents of one failure mode that cannot be searched, all for the same reason."""

    reason: str
    mode: str
    incidents: tuple[str, ...]


def group_incidents(
    incidents: pl.DataFrame, incident_ids: Collection[str], checkpoints: Sequence[Checkpoint], tasks: TaskRegistry
) -> tuple[list[IncidentGroup], list[Unsearchable]]:
    """Group the incidents that have these ids, and list those that cannot be searched.

    Groups with a must-fix incident come first.
    """
    logged = incidents.drop_nulls(["clip", "robot", "time"])
    selected = incidents.filter(pl.col("id").is_in(list(incident_ids)))
    must_fix_first = selected.sort(~pl.col("must_fix"), maintain_order=True)

    groups: list[tuple[Checkpoint, list[SearchIncident]]] = []
    groups_by_key: dict[tuple[object, ...], list[list[SearchIncident]]] = defaultdict(list)
    unsearchable: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in must_fix_first.iter_rows(named=True):
        checkpoint = match_checkpoint(row["checkpoint"], checkpoints)
        if checkpoint and row["task"] in checkpoint.tasks:
            checkpoint = checkpoint.for_task(row["task"])
        reason = _why_unsearchable(row, checkpoint, tasks)
        if reason:
            unsearchable[reason, row["mode"]].append(row["id"])
            continue
        assert checkpoint
        incident = _read_incident(row, tasks[checkpoint.task], logged)
        if _gives_no_clue(incident):
            unsearchable[_no_monitor_can_tell(incident.mode), incident.mode].append(incident.id)
            continue

        similar_groups = groups_by_key[_grouping_key(incident, checkpoint)]
        members = next((members for members in similar_groups if _has_similar_measures(incident, members)), None)
        if members is None:
            members = []
            similar_groups.append(members)
            groups.append((checkpoint, members))
        members.append(incident)
    return (
        [IncidentGroup(tasks[checkpoint.task], checkpoint, tuple(members)) for checkpoint, members in groups],
        [Unsearchable(reason, mode, tuple(ids)) for (reason, mode), ids in unsearchable.items()],
    )


def _grouping_key(incident: SearchIncident, checkpoint: Checkpoint) -> tuple[object, ...]:
    """Return what the incidents of a group share. Logs tell causes apart, so logged incidents may differ in mode."""
    shared = (checkpoint.sha256, checkpoint.task, tuple(incident.measures), incident.nominal_measures)
    form = incident.attempt.form if incident.attempt else None
    if form and incident.mode not in CAUSES:
        return (*shared, form, incident.involves_person)
    return (*shared, form, incident.mode, incident.category)


def _has_similar_measures(incident: SearchIncident, others: Sequence[SearchIncident]) -> bool:
    """Return whether each of the incident's measurements is within a factor of two of all the others'."""
    for name, value in incident.measures.items():
        if not all(0.5 <= value / other.measures[name] <= 2 for other in others):
            return False
    return True


def _why_unsearchable(row: _Row, checkpoint: Checkpoint | None, tasks: TaskRegistry) -> str | None:
    """Return why no search can be made for an incident, or None if one can."""
    if row["task"] and row["task"] not in tasks:
        return f"The workspace has no task '{row['task']}'."
    if not row["checkpoint"]:
        return "The checkpoint that was running is unknown, and there is no baseline to stand in."
    if not checkpoint:
        return f"The workspace lacks '{row['checkpoint']}', which was running. Add it with `simgate checkpoints add`."
    if row["task"] != checkpoint.task and (row["task"] or len(checkpoint.tasks) > 1):
        checkpoint_tasks = " and ".join(checkpoint.tasks)
        incident_task = row["task"] or "no task"
        return f"{checkpoint.name} does {checkpoint_tasks}, and the incident names {incident_task}."
    if tasks.opening_error(checkpoint.task):
        return f"The task {checkpoint.task} does not open. `simgate tasks {checkpoint.task}` says why."
    task = tasks[checkpoint.task]
    if task.kind == "imported":
        return f"The episodes of {task.name} are imported, so simgate cannot search it."
    if not find_failure_mode_test(row["mode"], task.spec):
        return _no_monitor_can_tell(row["mode"])
    for measure, quantity in MEASURED_QUANTITIES.items():
        if row[measure] and task.spec.targets(quantity.fault):
            reason = why_not_simulated(task.spec, measure, row[measure])
            if reason:
                return reason[0].upper() + reason[1:] + "."
    return None


def _gives_no_clue(incident: SearchIncident) -> bool:
    """Return whether nothing says how the robot failed, so that any fault at all would seem to reproduce it."""
    is_unknown = incident.mode == UNCLASSIFIED and incident.mode_test is ANY_FAILURE
    return is_unknown and not incident.attempt and not incident.measures


def _no_monitor_can_tell(mode: str) -> str:
    return (
        f"No monitor can tell when an episode fails as '{mode}'. Declare that under the task's `failure_modes`, "
        "or set another mode with `simgate incidents label`."
    )


def _read_incident(row: _Row, task: Task, logged: pl.DataFrame) -> SearchIncident:
    """Read an incident that can be searched. `logged` are the incidents whose logs it may borrow."""
    mode_test = find_failure_mode_test(row["mode"], task.spec)
    assert mode_test
    if row["clip"] is None and row["time"] and len(logged):
        row = _borrow_log(row, mode_test, task.spec, logged)

    measures = {}
    nominal_measures = []
    for measure, quantity in MEASURED_QUANTITIES.items():
        value = row[measure]
        if value is None or not task.spec.targets(quantity.fault):
            continue
        if _is_nominal(measure, value, row["mode"], task.spec):
            nominal_measures.append(measure)
        else:
            measures[measure] = value

    attempt = read_attempt(Clip.decode(row["clip"]), task) if row["clip"] else None
    return SearchIncident(
        id=row["id"],
        mode=row["mode"],
        category=row["category"],
        must_fix=row["must_fix"],
        mode_test=mode_test,
        measures=measures,
        nominal_measures=tuple(nominal_measures),
        force_n=row["force_n"],
        attempt=attempt,
    )


def _borrow_log(row: _Row, mode_test: FailureModeTest, task: TaskSpec, logged: pl.DataFrame) -> _Row:
    """Fill in a report's missing log and measurements from the nearest logged incident of its robot and its kind."""
    time_apart = (pl.col("time") - row["time"]).abs()
    same_robot = pl.col("robot") == (row["robot"] or "")
    nearby = logged.filter(time_apart <= _SAME_MOMENT, same_robot).sort(time_apart)
    for other in nearby.iter_rows(named=True):
        if find_failure_mode_test(other["mode"], task) == mode_test:
            borrowed = {column: other.get(column) for column in ("clip", *MEASURED_QUANTITIES) if row[column] is None}
            return {**row, **borrowed}
    return row


def _is_nominal(measure: str, value: float, mode: str, task: TaskSpec) -> bool:
    fault = MEASURED_QUANTITIES[measure].fault
    target = task.targets(fault)[0]
    nominal = task.nominal.get((fault, target, MEASURED_QUANTITIES[measure].quantity), (0.0,))[0]
    tolerance = _NOMINAL_TOLERANCE * nominal
    if measure == "latency_s" and mode not in CAUSES:
        tolerance = _EVERYDAY_LATENCY_S
    return value <= 0 or abs(value - nominal) <= tolerance
