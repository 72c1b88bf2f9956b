"""Pair each checkpoint's trials with its episodes in the scenarios that mirror them."""

from collections.abc import Sequence
from fractions import Fraction

import polars as pl

from simgate.gate.trial_series import measured, usable_trials
from simgate.gate.validity.assessment import assess, pool
from simgate.gate.validity.records import SimRealPoint, StratumResult, TaskValidity, Validity
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.suite import Suite
from simgate.system.text import count, some
from simgate.workspace.settings import SUCCESS, CorrelationSettings
from simgate.workspace.storage import score_named

PROGRESS = "progress"
Counts = dict[tuple[str, str], tuple[float, int]]
"""By checkpoint hash and stratum: the sum of the measure, and the trials or episodes that have an outcome."""


def correlate(
    suite: Suite, lineups: Sequence[Lineup], episodes: pl.DataFrame, trials: pl.DataFrame, settings: CorrelationSettings
) -> Validity:
    return pool([_correlate_task(one.task, suite, one, episodes, trials, settings) for one in lineups])


def _correlate_task(
    task: str, suite: Suite, lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame, settings: CorrelationSettings
) -> TaskValidity:
    """Every point weighs the same strata alike, or a checkpoint that was tried on easy ones would look better."""
    checkpoints = sorted(lineup.distinct(), key=lambda checkpoint: checkpoint.name)
    mirrors = {entry.scenario.id: entry.scenario.mirrors for entry in suite.of_task(task) if entry.scenario.mirrors}
    trials = usable_trials(trials, task).filter(pl.col("checkpoint_sha256").is_in([c.sha256 for c in checkpoints]))
    synthetic = "synthetic" in trials["origin"]
    episodes = episodes.filter(use=CORRELATION, task=task).with_columns(stratum=pl.col("scenario").replace(mirrors))
    trials = trials.with_columns(value=measured(settings.measure)).drop_nulls("value")
    real = _count(trials)
    sim = _count(episodes.unique(["key", "stratum"]).sort("key").with_columns(value=_simulated(settings.measure)))
    strata = sorted(set(mirrors.values()) & set(trials["stratum"]))
    failing = set(episodes.filter(pl.col("success").is_null(), pl.col("stratum").is_in(strata))["checkpoint_sha256"])
    points, left_out, in_error, imported = [], {}, [], any(entry.imported for entry in suite.of_task(task))
    for checkpoint in checkpoints:
        untried = [stratum for stratum in strata if (checkpoint.sha256, stratum) not in real]
        unrun = [stratum for stratum in strata if (checkpoint.sha256, stratum) not in sim]
        if untried or not strata:
            left_out[checkpoint.name] = f"it has no held-out trial in {some(untried) or 'a mirrored stratum'}"
        elif (tried := sum(real[checkpoint.sha256, stratum][1] for stratum in strata)) < settings.least_trials:
            left_out[checkpoint.name] = f"it has {count(tried, 'trial')}, and takes {settings.least_trials}"
        elif unrun and checkpoint.sha256 not in failing and (imported or settings.measure not in (SUCCESS, PROGRESS)):
            lacks = "has been imported" if settings.measure == SUCCESS else f"has a score of {settings.measure}"
            left_out[checkpoint.name] = f"none of its episodes {lacks} for {some(unrun)}"
        elif checkpoint.sha256 in failing or unrun:
            left_out[checkpoint.name] = "some of its episodes ended in errors"
            in_error.append(checkpoint.name)
        else:
            (real_mean, real_trials), (sim_mean, sim_trials) = (_mean(c, checkpoint, strata) for c in (real, sim))
            points.append(
                SimRealPoint(
                    policy=checkpoint.name, real=real_mean, sim=sim_mean, real_trials=real_trials, sim_trials=sim_trials
                )
            )
    cells = [
        StratumResult(checkpoint=one.name, stratum=stratum, sim=sim[key], real=real.get(key, (0, 0)))
        for one in checkpoints
        for stratum in sorted(set(mirrors.values()))
        if (key := (one.sha256, stratum)) in sim
    ]
    more = {"strata": tuple(strata), "left_out": left_out, "in_error": tuple(in_error)}
    return assess(task, points, settings, cells).model_copy(update=more | {"synthetic": synthetic})


def _simulated(measure: str) -> pl.Expr:
    """The episodes that simgate runs have their progress. Imported ones have whichever scores their files gave."""
    if measure == SUCCESS:
        return pl.col("success").cast(pl.Float64)
    return pl.coalesce(score_named(measure), "progress") if measure == PROGRESS else score_named(measure)


def _count(rows: pl.DataFrame) -> Counts:
    counts = rows.group_by("checkpoint_sha256", "stratum").agg(
        pl.col("value").sum().round(9), n=pl.col("value").count()
    )
    return {(sha256, stratum): (total, n) for sha256, stratum, total, n in counts.iter_rows() if n}


def _mean(counts: Counts, checkpoint: Checkpoint, strata: list[str]) -> tuple[float, int]:
    """The mean rate over the strata, and the count behind it. Exact, so that a tie stays a tie for the ranks."""
    parts = [counts[checkpoint.sha256, stratum] for stratum in strata]
    return float(sum(Fraction(total) / n for total, n in parts) / len(parts)), sum(n for _, n in parts)
