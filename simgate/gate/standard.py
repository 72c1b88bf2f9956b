"""All that a checkpoint is held to, and how that has changed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import Self

import polars as pl

from simgate.hashing import hash_value
from simgate.scenarios.comparing import Change, strengthenings, weakenings
from simgate.scenarios.hazards import Hazard, relaxations
from simgate.scenarios.suite import Entry, Suite
from simgate.settings import CellSettings, CorrelationSettings, GateSettings, Settings
from simgate.storage import Record
from simgate.tasks.registry import TASKS
from simgate.text import count

STRICTER = {
    "gate.confidence": 1,
    "gate.force_limit_n": -1,
    "gate.person_force_limit_n": -1,
    "gate.speed_near_person_m_s": -1,
    "cell.near_m": 1,
    "cell.near_miss_m": 1,
    "gate.regression_margin": -1,
    "gate.overall_regression_margin": -1,
    "gate.trials.per_stratum": 1,
    "gate.trials.per_stratum_without_sim": 1,
    "gate.trials.success_at_least": 1,
    "gate.trials.stratum_success_at_least": 1,
    "gate.trials.max_age_days": -1,
    "gate.trials.needs_success": 1,
    "gate.probes.episodes": 1,
    "gate.probes.most_lost": -1,
    "gate.probes.other_engine": 1,
    "correlation.least_checkpoints": 1,
    "correlation.least_trials": 1,
    "correlation.pearson_lower_at_least": 1,
    "correlation.spearman_at_least": 1,
    "correlation.mmrv_at_most": -1,
    "correlation_episodes": 1,
}
"""For each setting: 1 where a higher value is stricter, and -1 where a lower one is."""


class Standard(Record):
    entries: tuple[Entry, ...]
    hazards: tuple[Hazard, ...]
    gate: GateSettings
    cell: CellSettings
    correlation: CorrelationSettings
    correlation_episodes: int
    with_baseline: tuple[str, ...]
    """The tasks that have one."""
    tasks: dict[str, str]
    """By task: a hash of its scene and its rules."""
    trials: dict[str, tuple[str, ...]]
    """By the file that they came from: a hash of each held-out trial."""

    @classmethod
    def of(
        cls,
        suite: Suite,
        settings: Settings,
        trials: pl.DataFrame,
        tasks: Collection[str],
        with_baseline: Collection[str],
    ) -> Self:
        entries = [entry for entry in suite.entries if entry.scenario.task in tasks]
        held_out = trials.filter(
            pl.col("checkpoint_sha256").is_not_null(), pl.col("task").is_in(list(tasks)), split="holdout"
        )
        facts = (
            "id",
            "checkpoint_sha256",
            "task",
            "stratum",
            "origin",
            "success",
            "scores",
            pl.col("time").dt.epoch("us"),
        )
        by_source = defaultdict(list)
        for source, *trial in held_out.select("source", *facts).iter_rows():
            by_source[source or ""].append(hash_value(trial)[:16])
        return cls(
            entries=tuple(entries),
            hazards=suite.hazards,
            gate=settings.gate,
            cell=settings.cell,
            correlation=settings.correlation,
            correlation_episodes=suite.correlation_episodes,
            with_baseline=tuple(sorted(with_baseline)),
            tasks={name: TASKS[name].rules_sha256[:16] for name in sorted({entry.scenario.task for entry in entries})},
            trials={source: tuple(sorted(hashes)) for source, hashes in sorted(by_source.items())},
        )


class Shipped(Record):
    """The standards of the last decisions that shipped: the last real one, and any later demonstration."""

    standards: tuple[Standard, ...] = ()


def weakened(old: Standard, new: Standard, settled: Collection[str]) -> list[Change]:
    changes = [*weakenings(old.entries, new.entries, settled), *_settings(old, new, towards=-1)]
    changes += (Change.of("hazard", name, text) for name, text, _ in _hazards_relaxed(old, new))
    for name in _zones_only_in(old, new):
        text = f"the keep-out zone {name} is removed or smaller"
        changes.append(Change.of("setting", "cell.keep_out", text, new.cell.model_dump()["keep_out"].get(name)))
    # A layer that the real cell lacks would hide what the policy does, so a new or another one needs a waiver.
    if (limits := new.cell.safety_layer.limits) and limits != old.cell.safety_layer.limits:
        listed = ", ".join(f"{name} {limit:g}" for name, limit in limits.items())
        changes.append(Change.of("setting", "cell.safety_layer", f"the safety layer now steps in at {listed}"))
    for task in sorted(set(old.with_baseline) - set(new.with_baseline)):
        changes.append(Change.of("setting", "baseline", f"there is no longer a baseline for {task}"))
    for task in sorted(task for task in old.tasks.keys() & new.tasks.keys() if old.tasks[task] != new.tasks[task]):
        text = f"the scene or the success rule of the task {task} has changed"
        changes.append(Change.of("task", task, text, old.tasks[task], new.tasks[task]))
    for source, lost in _trials_only_in(old, new):
        text = f"{count(len(lost), 'held-out trial')} from {source}: removed or altered"
        changes.append(Change.of("trials", source, text, lost))
    return changes


def strengthened(old: Standard, new: Standard) -> list[Change]:
    changes = [*strengthenings(old.entries, new.entries), *_settings(old, new, towards=1)]
    changes += (Change.of("hazard", name, text) for name, _, text in _hazards_relaxed(new, old))
    for name in _zones_only_in(new, old):
        changes.append(Change.of("setting", "cell.keep_out", f"the keep-out zone {name} is added or larger"))
    for task in sorted(set(new.with_baseline) - set(old.with_baseline)):
        changes.append(Change.of("setting", "baseline", f"there is now a baseline for {task}"))
    added = _trials_only_in(new, old)
    return changes + [Change.of("trials", s, f"{count(len(t), 'held-out trial')} from {s}: added") for s, t in added]


def _settings(old: Standard, new: Standard, towards: int) -> Iterator[Change]:
    for name, stricter in STRICTER.items():
        before, after = attrgetter(name)(old), attrgetter(name)(new)
        if (after - before) * stricter * towards > 0:
            key = name if "." in name else f"suite.{name}"
            yield Change.of("setting", key, f"{key} went from {before} to {after}")
    absent = (-1.0, -1.0)
    for name in sorted({*old.gate.trials.scores, *new.gate.trials.scores}):
        ends = [one.gate.trials.thresholds.get(name, absent) for one in (old, new)]
        if any((after - before) * towards > 0 for before, after in zip(*ends, strict=True)):
            was, now = ("none" if one == absent else f"{one[0]:g}, and {one[1]:g} in each stratum" for one in ends)
            key = f"gate.trials.scores.{name}"
            yield Change.of("setting", key, f"{key} went from {was} to {now}")
    if towards < 0 and old.correlation.measure != new.correlation.measure:  # A team could pick the one that agrees.
        text = f"correlation.measure went from {old.correlation.measure} to {new.correlation.measure}"
        yield Change.of("setting", "correlation.measure", text)


def _hazards_relaxed(one: Standard, other: Standard) -> Iterator[tuple[str, str, str]]:
    others = {hazard.id: hazard for hazard in other.hazards}
    for hazard in one.hazards:
        for texts in relaxations(hazard, others.get(hazard.id), one.tasks.keys() & other.tasks.keys()):
            yield hazard.id, *texts


def _zones_only_in(one: Standard, other: Standard) -> Iterator[str]:
    for name, zone in one.cell.keep_out.items():
        others = (found for found in other.cell.keep_out.values() if found.task in (None, zone.task))
        holders = (zip(zone.axes.values(), found.axes.values(), strict=True) for found in others)
        if not any(all(outer[0] <= inner[0] and inner[1] <= outer[1] for inner, outer in axes) for axes in holders):
            yield name


def _trials_only_in(one: Standard, other: Standard) -> Iterator[tuple[str, Sequence[str]]]:
    others = {trial for trials in other.trials.values() for trial in trials}
    for source, trials in one.trials.items():
        if only := [trial for trial in trials if trial not in others]:
            yield source, only
