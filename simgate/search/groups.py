"""Group like incidents, so that one search serves many."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from simgate.fleet.attribution import match_checkpoint
from simgate.fleet.logs.clips import Clip
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.failure_modes import CAUSES, NEAR, TOUCH, FailureModeTest, way_of
from simgate.scenarios.growth import MEASURED, beyond
from simgate.search.signature import AttemptSignals, attempt_of
from simgate.tasks.registry import Task, TaskRegistry

_SAME_MOMENT = timedelta(minutes=1)
"""A report borrows the log of an incident of its robot and its kind that lies this close."""
_USUAL = 0.15
"""A measure within this share of its nominal value is no fault."""
EVERYDAY_LATENCY_S = 0.04


@dataclass(frozen=True)
class SearchIncident:
    """An incident as a search sees it."""

    id: str
    mode: str
    category: str
    must_fix: bool
    way: FailureModeTest
    measures: Mapping[str, float]
    """Those that point to a fault."""
    usual: tuple[str, ...]
    """Those that were taken, and rule their fault out."""
    force_n: float | None
    attempt: AttemptSignals | None


@dataclass(frozen=True)
class IncidentGroup:
    task: Task
    checkpoint: Checkpoint
    cases: tuple[SearchIncident, ...]

    @property
    def ways(self) -> list[FailureModeTest]:
        return list(dict.fromkeys(case.way for case in self.cases))

    @property
    def modes(self) -> tuple[str, ...]:
        """The commonest first."""
        modes = [case.mode for case in self.cases]
        return tuple(sorted(set(modes), key=lambda mode: (-modes.count(mode), mode)))


@dataclass(frozen=True)
class Unsearchable:
    reason: str
    mode: str
    incidents: tuple[str, ...]


def group_incidents(
    incidents: pl.DataFrame, wanted: Collection[str], checkpoints: Sequence[Checkpoint], tasks: TaskRegistry
) -> tuple[list[IncidentGroup], list[Unsearchable]]:
    """Must-fix incidents come first. Logs tell causes apart, so incidents that have them are grouped more widely."""
    kinds: dict[tuple[object, ...], list[list[SearchIncident]]] = defaultdict(list)
    groups: list[tuple[Checkpoint, list[SearchIncident]]] = []
    left: dict[tuple[str, str], list[str]] = defaultdict(list)
    logged = incidents.drop_nulls(["clip", "robot", "time"])
    ordered = incidents.filter(pl.col("id").is_in(list(wanted))).sort(~pl.col("must_fix"), maintain_order=True)
    for row in ordered.iter_rows(named=True):
        checkpoint = match_checkpoint(row["checkpoint"], checkpoints)
        if checkpoint and row["task"] in checkpoint.tasks:
            checkpoint = checkpoint.on(row["task"])
        case = _obstacle(row, checkpoint, tasks) or _case(row, checkpoint, logged, tasks)
        if isinstance(case, str):
            left[case, row["mode"]].append(row["id"])
            continue
        assert checkpoint
        kind = (case.attempt.form, case.way in (TOUCH, NEAR)) if case.attempt else (case.mode, case.category)
        alike = kinds[checkpoint.sha256, checkpoint.task, tuple(case.measures), case.usual, kind]
        if (cases := next((cases for cases in alike if _close(case, cases)), None)) is None:
            alike.append(cases := [])
            groups.append((checkpoint, cases))
        cases.append(case)
    return (
        [IncidentGroup(tasks[checkpoint.task], checkpoint, tuple(cases)) for checkpoint, cases in groups],
        [Unsearchable(reason, mode, tuple(ids)) for (reason, mode), ids in left.items()],
    )


def _close(case: SearchIncident, others: Sequence[SearchIncident]) -> bool:
    return all(0.5 <= value / other.measures[name] <= 2 for name, value in case.measures.items() for other in others)


def _obstacle(row: Mapping[str, Any], checkpoint: Checkpoint | None, tasks: TaskRegistry) -> str | None:
    """Why no search can be made."""
    if row["task"] and row["task"] not in tasks:
        return f"The workspace has no task '{row['task']}'."
    if not row["checkpoint"]:
        return "The checkpoint that was running is unknown, and there is no baseline to stand in."
    if not checkpoint:
        return f"The workspace lacks '{row['checkpoint']}', which was running. `simgate checkpoints add` takes it in."
    if row["task"] != checkpoint.task and (row["task"] or len(checkpoint.tasks) > 1):
        return (
            f"{checkpoint.name} does {' and '.join(checkpoint.tasks)}, and the incident names "
            f"{row['task'] or 'no task'}."
        )
    if tasks.problem_of(checkpoint.task):
        return f"The task {checkpoint.task} does not open. `simgate tasks {checkpoint.task}` says why."
    task = tasks[checkpoint.task]
    if task.kind == "imported":
        return f"The episodes of {task.name} are imported, so simgate cannot search it."
    if not way_of(row["mode"], task.spec):
        return f"No monitor can tell when an episode fails as '{row['mode']}'. `simgate incidents label` sets a mode."
    reasons = (
        beyond(task.spec, name, row[name]) for name in MEASURED if row[name] and task.spec.targets(MEASURED[name].fault)
    )
    return next((f"I{reason[1:]}." for reason in reasons if reason), None)


def _case(
    row: Mapping[str, Any], checkpoint: Checkpoint | None, logged: pl.DataFrame, tasks: TaskRegistry
) -> SearchIncident:
    assert checkpoint
    task = tasks[checkpoint.task]
    way = way_of(row["mode"], task.spec)
    assert way
    if row["clip"] is None and row["time"] and len(logged):
        apart = (pl.col("time") - row["time"]).abs()
        near = logged.filter(apart <= _SAME_MOMENT, pl.col("robot") == (row["robot"] or "")).sort(apart)
        twin = next((one for one in near.iter_rows(named=True) if way_of(one["mode"], task.spec) == way), {})
        row = {**row} | {name: twin.get(name) for name in ("clip", *MEASURED) if row[name] is None}
    taken, usual = (
        {
            name: row[name]
            for name, cause in MEASURED.items()
            if row[name] is not None and task.spec.targets(cause.fault)
        },
        [],
    )
    for name, value in taken.items():
        cause = MEASURED[name]
        nominal = task.spec.nominal.get((cause.fault, task.spec.targets(cause.fault)[0], cause.quantity), (0.0,))[0]
        slack = EVERYDAY_LATENCY_S if name == "latency_s" and row["mode"] not in CAUSES else _USUAL * nominal
        usual += [name] if value <= 0 or abs(value - nominal) <= slack else []
    return SearchIncident(
        id=row["id"],
        mode=row["mode"],
        category=row["category"],
        must_fix=row["must_fix"],
        way=way,
        measures={name: value for name, value in taken.items() if name not in usual},
        usual=tuple(usual),
        force_n=row["force_n"],
        attempt=attempt_of(Clip.decode(row["clip"]), task) if row["clip"] and row["mode"] not in CAUSES else None,
    )
