"""All that a checkpoint is held to. Each decision stores it, and later ones are compared with it."""

import operator
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import Field

from simgate.gate.upgrades import declared_versions
from simgate.rollout.behaviour import FAULT
from simgate.scenarios.hazards import Hazard
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.hashing import hash_value
from simgate.tasks.registry import Task, TaskRegistry
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.settings import CellSettings, CorrelationSettings, GateSettings, Settings
from simgate.workspace.storage import Record

BUILT_IN = "built-in"
"""Stands in place of a hash for a task of simgate's own, which counts by its declared version."""


def _with_first_versions(standard: dict[str, Any]) -> dict[str, Any]:
    """The first release declared no versions, and is version 1 of everything."""
    parts = ["loop", "monitors", "gate", "provisional-scenarios"]
    parts += [f"engine/{engine}" for engine in ("mujoco", "isaaclab", "gymnasium")]
    built_in = ("ur3-pick-place", "peg-insertion", "aisle-crossing")
    parts += [f"task/{task}" for task in standard["tasks"] if task in built_in]
    parts += [f"fault/{fault}" for entry in standard["entries"] for fault in entry["scenario"]["faults"]]
    return standard | {"behaviour": dict.fromkeys(parts, 1)}


class AcceptanceCriteria(Record):
    format: int = 2
    migrations: ClassVar = {1: _with_first_versions}

    entries: tuple[SuiteEntry, ...]
    hazards: tuple[Hazard, ...]
    gate: GateSettings
    cell: CellSettings
    correlation: CorrelationSettings
    correlation_episodes: int
    with_baseline: tuple[str, ...]
    """The tasks that have one."""
    tasks: dict[str, str]
    """By task: a hash of its scene and its rules, or BUILT_IN."""
    trials: dict[str, tuple[str, ...]]
    """By the file that they came from: a hash of each held-out trial."""
    behaviour: dict[str, int]
    """The declared version of each part of simgate that it rests on."""
    failures: dict[str, tuple[str, ...]] | None = None
    """Those of `trials` that are the candidate's, are real, and failed or have a score. Format 1 did not say."""
    plugins: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    """By KIND/NAME: a hash of each plug-in's code. A fault that no scenario has is left out."""

    @classmethod
    def of(
        cls,
        known: TaskRegistry,
        suite: Suite,
        settings: Settings,
        trials: pl.DataFrame,
        tasks: Collection[str],
        with_baseline: Collection[str],
        engines: Collection[str] = (),
        candidate_sha256: str = "",
        plugins: Mapping[str, str] | None = None,
    ) -> Self:
        """`plugins` has the hashes of all the workspace's."""
        entries = [entry for entry in suite.entries if entry.scenario.task in tasks]
        tested = sorted({entry.scenario.task for entry in entries})
        faults = {fault.name for entry in entries for fault in entry.scenario.fault_specs}
        may_be_bad = pl.col("success").ne_missing(True) | (pl.col("scores").list.len() > 0)
        return cls(
            failures=_held_out_hashes(
                trials.filter(may_be_bad, checkpoint_sha256=candidate_sha256, origin="real"), tasks
            ),
            entries=tuple(entries),
            plugins={
                label: sha256
                for label, sha256 in (plugins or {}).items()
                if not label.startswith(FAULT) or label.removeprefix(FAULT) in faults
            },
            hazards=suite.hazards,
            gate=settings.gate,
            cell=settings.cell,
            correlation=settings.correlation,
            correlation_episodes=suite.correlation_episodes,
            with_baseline=tuple(sorted(with_baseline)),
            tasks={name: _rules_of(known[name]) for name in tested},
            trials=_held_out_hashes(trials, tasks),
            behaviour={part: version.number for part, version in declared_versions(tested, engines, faults).items()},
        )


class ShippedCriteria(Record):
    """The standards of the last decisions that shipped: the last real one, and any later demonstration."""

    standards: tuple[AcceptanceCriteria, ...] = ()


def _rules_of(task: Task) -> str:
    return task.rules_sha256[:16] if isinstance(task, WorkspaceTask) else BUILT_IN


def _held_out_hashes(trials: pl.DataFrame, tasks: Collection[str]) -> dict[str, tuple[str, ...]]:
    is_bound = pl.col("checkpoint_sha256").is_not_null()
    held_out = trials.filter(is_bound, pl.col("task").is_in(list(tasks)), split="holdout")
    as_recorded = pl.coalesce("recorded_sha256", "checkpoint_sha256")
    facts = ("id", as_recorded, "task", "stratum", "origin", "success", "scores", pl.col("time").dt.epoch("us"))
    by_source = defaultdict(list)
    for source, *trial in held_out.select("source", *facts).iter_rows():
        by_source[source or ""].append(hash_value(trial)[:16])
    return {source: tuple(sorted(hashes)) for source, hashes in sorted(by_source.items())}
