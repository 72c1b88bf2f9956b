"""Pair each checkpoint's real trials with its episodes in the scenarios that mirror their strata."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

import polars as pl

from simgate.gate.families import families_of
from simgate.gate.trial_series import measured_value, usable_trials
from simgate.gate.validity.assessment import assess_task
from simgate.gate.validity.families import join_families
from simgate.gate.validity.records import SimRealPoint, StratumResult, TaskValidity, Validity
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.suite import Suite
from simgate.system.text import count, short_list
from simgate.workspace.settings import SUCCESS, CorrelationSettings, Settings
from simgate.workspace.storage import score_named

_PROGRESS = "progress"
_Totals = dict[tuple[str, str], tuple[float, int]]
"""The sum of the measure and the number of trials or episodes that have a value, by checkpoint hash and stratum."""


def correlate(
    suite: Suite, lineups: Sequence[Lineup], episodes: pl.DataFrame, trials: pl.DataFrame, settings: Settings
) -> Validity:
    """Measure how well the simulator predicts the held-out trials, for each lineup's task and for each family."""
    task_names = [lineup.task for lineup in lineups]
    families = {family.name: family.tasks for family in families_of(task_names, settings.gate)}
    trials = _without_outranked_trials(trials, families.values())
    # In a family, a checkpoint needs its least number of trials over all the tasks together.
    member_settings = settings.correlation.model_copy(update={"least_trials": 1})
    tasks = []
    for lineup in lineups:
        task_settings = member_settings if settings.gate.family_of(lineup.task) else settings.correlation
        tasks.append(_correlate_task(suite, lineup, episodes, trials, task_settings))
    return join_families(tasks, families, settings.correlation)


def _without_outranked_trials(trials: pl.DataFrame, families: Iterable[Sequence[str]]) -> pl.DataFrame:
    """Leave out the synthetic trials of each family in which any task has a real held-out one."""
    for members in families:
        in_family = pl.col("task").is_in(members)
        if len(trials.filter(in_family, split="holdout", origin="real")):
            trials = trials.remove(in_family, origin="synthetic")
    return trials


def _correlate_task(
    suite: Suite, lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame, settings: CorrelationSettings
) -> TaskValidity:
    """Compare the checkpoints that have results in all the mirrored strata that were tried, and list the others.

    Every checkpoint's mean weighs the same strata equally. Otherwise one that was tried on easy ones would look better.
    """
    task = lineup.task
    entries = suite.of_task(task)
    checkpoints = sorted(lineup.distinct(), key=lambda checkpoint: checkpoint.name)
    stratum_of = {entry.scenario.id: entry.scenario.mirrors for entry in entries if entry.scenario.mirrors}

    hashes = [checkpoint.sha256 for checkpoint in checkpoints]
    trials = usable_trials(trials, task).filter(pl.col("checkpoint_sha256").is_in(hashes))
    synthetic = "synthetic" in trials["origin"]
    trials = trials.with_columns(value=measured_value(settings.measure)).drop_nulls("value")
    real = _totals(trials)

    episodes = episodes.filter(use=CORRELATION, task=task).with_columns(stratum=pl.col("scenario").replace(stratum_of))
    distinct_episodes = episodes.unique(["key", "stratum"]).sort("key")
    sim = _totals(distinct_episodes.with_columns(value=_episode_value(settings.measure)))

    mirrored_strata = sorted(set(stratum_of.values()))
    strata = sorted(set(mirrored_strata) & set(trials["stratum"]))
    errors = episodes.filter(pl.col("success").is_null(), pl.col("stratum").is_in(strata))
    hashes_with_errors = set(errors["checkpoint_sha256"])
    # Where simgate runs the episodes and they give the measure, only an error explains a stratum that has no value.
    may_lack_values = any(entry.imported for entry in entries) or settings.measure not in (SUCCESS, _PROGRESS)

    results = []
    left_out = {}
    in_error = []
    for checkpoint in checkpoints:
        sha256 = checkpoint.sha256
        without_trials = [stratum for stratum in strata if (sha256, stratum) not in real]
        if without_trials or not strata:
            where = short_list(without_trials) or "a mirrored stratum"
            left_out[checkpoint.name] = f"it has no held-out trial in {where}"
            continue
        trial_count = sum(real[sha256, stratum][1] for stratum in strata)
        without_episodes = [stratum for stratum in strata if (sha256, stratum) not in sim]
        has_errors = sha256 in hashes_with_errors
        if trial_count < settings.least_trials:
            left_out[checkpoint.name] = f"it has {count(trial_count, 'trial')}, and needs {settings.least_trials}"
        elif without_episodes and not has_errors and may_lack_values:
            lacks = "has been imported" if settings.measure == SUCCESS else f"has a score of {settings.measure}"
            left_out[checkpoint.name] = f"none of its episodes {lacks} for {short_list(without_episodes)}"
        elif has_errors or without_episodes:
            left_out[checkpoint.name] = "some of its episodes ended in errors"
            in_error.append(checkpoint.name)
        else:
            results.append(_point(checkpoint, strata, real, sim))

    validity = assess_task(task, results, settings, _cells(checkpoints, mirrored_strata, real, sim))
    return validity.model_copy(
        update={"strata": tuple(strata), "left_out": left_out, "in_error": tuple(in_error), "synthetic": synthetic}
    )


def _episode_value(measure: str) -> pl.Expr:
    """Return the measure for each episode.

    The episodes that simgate runs have their progress. Imported ones have whichever scores their files gave.
    """
    if measure == SUCCESS:
        return pl.col("success").cast(pl.Float64)
    if measure == _PROGRESS:
        return pl.coalesce(score_named(measure), "progress")
    return score_named(measure)


def _totals(rows: pl.DataFrame) -> _Totals:
    value = pl.col("value")
    totals = rows.group_by("checkpoint_sha256", "stratum").agg(value.sum().round(9), n=value.count())
    return {(sha256, stratum): (total, n) for sha256, stratum, total, n in totals.iter_rows() if n}


def _point(checkpoint: Checkpoint, strata: list[str], real: _Totals, sim: _Totals) -> SimRealPoint:
    real_mean, trials = _mean_over_strata(real, checkpoint, strata)
    sim_mean, episodes = _mean_over_strata(sim, checkpoint, strata)
    return SimRealPoint(policy=checkpoint.name, real=real_mean, sim=sim_mean, real_trials=trials, sim_trials=episodes)


def _mean_over_strata(totals: _Totals, checkpoint: Checkpoint, strata: list[str]) -> tuple[float, int]:
    """Return the mean of the strata's rates, and the count behind it. Fractions keep a tie exact for the ranks."""
    by_stratum = [totals[checkpoint.sha256, stratum] for stratum in strata]
    mean = sum(Fraction(total) / n for total, n in by_stratum) / len(by_stratum)
    return float(mean), sum(n for _, n in by_stratum)


def _cells(checkpoints: Sequence[Checkpoint], strata: list[str], real: _Totals, sim: _Totals) -> list[StratumResult]:
    """Return the results of each checkpoint in each stratum in which it has episodes."""
    cells = []
    for checkpoint in checkpoints:
        for stratum in strata:
            key = (checkpoint.sha256, stratum)
            if key in sim:
                real_total = real.get(key, (0, 0))
                cells.append(StratumResult(checkpoint=checkpoint.name, stratum=stratum, sim=sim[key], real=real_total))
    return cells
