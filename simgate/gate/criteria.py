"""The acceptance criteria: all that a checkpoint must meet.

Each decision stores its criteria, and `weakening` compares those of later decisions with them.
"""

import operator
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import polars as pl
from pydantic import Field

from simgate.gate.upgrades import declared_versions
from simgate.rollout.behaviour import FAULT_PREFIX
from simgate.scenarios.hazards import Hazard
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.hashing import hash_value
from simgate.tasks.registry import Task, TaskRegistry
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.settings import CellSettings, CorrelationSettings, GateSettings, Settings
from simgate.workspace.storage import Record

BUILT_IN = "built-in"
"""Takes the place of the hash of a task that comes with simgate. Such a task is identified by its declared version."""


def _with_first_versions(stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate format 1. The first release declared no versions, and is version 1 of everything."""
    built_in_tasks = ("ur3-pick-place", "peg-insertion", "aisle-crossing")
    parts = ["loop", "monitors", "gate", "provisional-scenarios"]
    parts += [f"engine/{engine}" for engine in ("mujoco", "isaaclab", "gymnasium")]
    parts += [f"task/{task}" for task in stored["tasks"] if task in built_in_tasks]
    for entry in stored["entries"]:
        parts += [f"fault/{fault}" for fault in entry["scenario"]["faults"]]
    return stored | {"behaviour": dict.fromkeys(parts, 1)}


class AcceptanceCriteria(Record):
    """The scenarios, settings, tasks, trials and code by which one decision judged its candidate."""

    format: int = 2
    migrations: ClassVar = {1: _with_first_versions}

    entries: tuple[SuiteEntry, ...]
    hazards: tuple[Hazard, ...]
    gate: GateSettings
    cell: CellSettings
    correlation: CorrelationSettings
    correlation_episodes: int
    with_baseline: tuple[str, ...]
    """The tasks that have a baseline."""
    tasks: dict[str, str]
    """For each task, a hash of its scene and its rules, or BUILT_IN."""
    trials: dict[str, tuple[str, ...]]
    """A hash of each held-out trial, by the file that it came from."""
    behaviour: dict[str, int]
    """The declared version of each part of simgate that the decision rests on."""
    failures: dict[str, tuple[str, ...]] | None = None
    """Those of `trials` that are the candidate's, are real, and failed or have a score. Format 1 did not say."""
    plugins: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    """A hash of each plug-in's code, by KIND/NAME. A fault that no scenario has is left out."""

    @classmethod
    def of(
        cls,
        registry: TaskRegistry,
        suite: Suite,
        settings: Settings,
        trials: pl.DataFrame,
        tasks: Collection[str],
        with_baseline: Collection[str],
        engines: Collection[str] = (),
        candidate_sha256: str = "",
        plugins: Mapping[str, str] | None = None,
    ) -> Self:
        """Collect the criteria for a candidate that does `tasks`.

        `trials` are all on record, and `plugins` has the hashes of all of the workspace's plug-ins.
        """
        entries = [entry for entry in suite.entries if entry.scenario.task in tasks]
        tested_tasks = sorted({entry.scenario.task for entry in entries})
        registry.open_all(tested_tasks)
        faults = {fault.name for entry in entries for fault in entry.scenario.fault_specs}
        versions = declared_versions(tested_tasks, engines, faults)

        may_be_bad = pl.col("success").ne_missing(True) | (pl.col("scores").list.len() > 0)
        possible_failures = trials.filter(may_be_bad, checkpoint_sha256=candidate_sha256, origin="real")
        return cls(
            entries=tuple(entries),
            hazards=suite.hazards,
            gate=settings.gate,
            cell=settings.cell,
            correlation=settings.correlation,
            correlation_episodes=suite.correlation_episodes,
            with_baseline=tuple(sorted(with_baseline)),
            tasks={name: _rules_hash(registry[name]) for name in tested_tasks},
            trials=_held_out_hashes(trials, tasks),
            behaviour={part: version.number for part, version in versions.items()},
            failures=_held_out_hashes(possible_failures, tasks),
            plugins=_without_unused_faults(plugins or {}, faults),
        )


class ShippedCriteria(Record):
    """The criteria of the last decisions that shipped: the last real one, and any later demonstration."""

    standards: tuple[AcceptanceCriteria, ...] = ()


def _rules_hash(task: Task) -> str:
    return task.rules_sha256[:16] if isinstance(task, WorkspaceTask) else BUILT_IN


def _without_unused_faults(plugins: Mapping[str, str], used_faults: Collection[str]) -> dict[str, str]:
    used_plugins = {}
    for label, code_hash in plugins.items():
        is_unused_fault = label.startswith(FAULT_PREFIX) and label.removeprefix(FAULT_PREFIX) not in used_faults
        if not is_unused_fault:
            used_plugins[label] = code_hash
    return used_plugins


def _held_out_hashes(trials: pl.DataFrame, tasks: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Hash each held-out trial of a known checkpoint on these tasks, and group the hashes by source file."""
    has_checkpoint = pl.col("checkpoint_sha256").is_not_null()
    held_out = trials.filter(has_checkpoint, pl.col("task").is_in(list(tasks)), split="holdout")
    sha256_as_recorded = pl.coalesce("recorded_sha256", "checkpoint_sha256")
    time_us = pl.col("time").dt.epoch("us")
    hashed_columns = ("id", sha256_as_recorded, "task", "stratum", "origin", "success", "scores", time_us)
    hashes_by_source = defaultdict(list)
    for source, *trial in held_out.select("source", *hashed_columns).iter_rows():
        hashes_by_source[source or ""].append(hash_value(trial)[:16])
    return {source: tuple(sorted(hashes)) for source, hashes in sorted(hashes_by_source.items())}
