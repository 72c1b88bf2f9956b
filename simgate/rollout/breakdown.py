"""Say where a scenario's episodes fail: in which of the task's stages, and in which failure modes."""

from collections import Counter
from dataclasses import dataclass

import polars as pl

from simgate.system.text import count
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import score_named

_ROUNDING = 1e-9
"""Keeps progress that is exactly at the start of a stage from being rounded down into the stage before."""


@dataclass(frozen=True)
class FailureBreakdown:
    """The failed episodes of one scenario. Those in error are not among them."""

    failures: int
    stages: dict[str, int]
    """By stage, in order: how many failures got no further. It is empty if the task has no stages."""
    modes: dict[str, int]
    """By failure mode, the commonest first: how many failures showed it. One may show several, or none."""

    def __str__(self) -> str:
        clauses = []
        if self.stages:
            places = [f"{number:,} in {stage}" for stage, number in self.stages.items() if number]
            clauses.append(f"by stage, {', '.join(places)}")
        if self.modes:
            clauses.append("by mode, " + ", ".join(f"{number:,} {mode}" for mode, number in self.modes.items()))
        return f"{count(self.failures, 'failure')}: {'; '.join(clauses)}"


def break_down_failures(episodes: pl.DataFrame, task: TaskSpec) -> dict[str, FailureBreakdown]:
    """Return a breakdown for each scenario of which there is something to say. `episodes` are one checkpoint's."""
    failed = episodes.filter(~pl.col("success"), task=task.name)
    stage = stage_column(task) if task.stages else pl.lit(None)
    labelled = failed.select("scenario", stage=stage, modes=modes_column(task))
    breakdowns = {}
    for (scenario_id,), rows in labelled.group_by("scenario", maintain_order=True):
        stage_counts = Counter(rows["stage"])
        mode_counts = Counter(mode for modes in rows["modes"].to_list() for mode in modes)
        if task.stages or mode_counts:
            stages = {name: stage_counts[name] for name in task.stages}
            modes = dict(sorted(mode_counts.items(), key=lambda item: (-item[1], item[0])))
            breakdowns[scenario_id] = FailureBreakdown(len(rows), stages, modes)
    return breakdowns


def stage_column(task: TaskSpec) -> pl.Expr:
    """Name the furthest stage that each episode reached."""
    stages = task.stages
    index = (pl.col("progress") * len(stages) + _ROUNDING).floor().clip(0, len(stages) - 1).cast(pl.Int64)
    return index.replace_strict(dict(enumerate(stages)), return_dtype=pl.String).alias("stage")


def modes_column(task: TaskSpec) -> pl.Expr:
    """List the failure modes of each failed episode: those seen while it ran, and those that its measures show."""
    modes = [pl.col("seen_modes").fill_null([])]
    for name, mode in task.failure_modes.items():
        value = score_named(mode.measure, "metrics") if mode.measure in task.metrics else pl.col(mode.measure)
        is_shown = value < mode.below if mode.above is None else value > mode.above
        modes.append(pl.when(is_shown, ~pl.col("success")).then(pl.lit(name)))
    return pl.concat_list(modes).list.drop_nulls().list.unique(maintain_order=True)
