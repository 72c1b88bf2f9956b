"""Pair each checkpoint's trials with its episodes in the scenarios that mirror them."""

from collections.abc import Sequence
from fractions import Fraction

import polars as pl

from simgate.gate.trial_checks import usable_trials
from simgate.gate.validity import Cell, Point, TaskValidity, Validity, assess
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.suite import Suite
from simgate.settings import CorrelationSettings
from simgate.text import some

Counts = dict[tuple[str, str], tuple[int, int]]
"""By checkpoint hash and stratum: the successes, and the trials or episodes that have an outcome."""


def correlate(
    suite: Suite, lineups: Sequence[Lineup], episodes: pl.DataFrame, trials: pl.DataFrame, settings: CorrelationSettings
) -> Validity:
    return Validity(tasks=tuple(_correlate_task(one.task, suite, one, episodes, trials, settings) for one in lineups))


def _correlate_task(
    task: str, suite: Suite, lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame, settings: CorrelationSettings
) -> TaskValidity:
    """Every point weighs the same strata alike, or a checkpoint that was tried on easy ones would look better."""
    checkpoints = sorted(lineup.distinct(), key=lambda checkpoint: checkpoint.name)
    mirrors = {entry.scenario.id: entry.scenario.mirrors for entry in suite.of_task(task) if entry.scenario.mirrors}
    trials = usable_trials(trials, task).filter(pl.col("checkpoint_sha256").is_in([c.sha256 for c in checkpoints]))
    episodes = episodes.filter(use=CORRELATION, task=task).with_columns(stratum=pl.col("scenario").replace(mirrors))
    real, sim = _count(trials), _count(episodes.unique(["key", "stratum"]))
    strata = sorted(set(mirrors.values()) & set(trials["stratum"]))
    failing = set(episodes.filter(pl.col("success").is_null(), pl.col("stratum").is_in(strata))["checkpoint_sha256"])
    points, left_out, in_error, imported = [], {}, [], any(entry.imported for entry in suite.of_task(task))
    for checkpoint in checkpoints:
        untried = [stratum for stratum in strata if (checkpoint.sha256, stratum) not in real]
        unrun = [stratum for stratum in strata if (checkpoint.sha256, stratum) not in sim]
        if untried or not strata:
            left_out[checkpoint.name] = f"it has no held-out trial in {some(untried) or 'a mirrored stratum'}"
        elif imported and unrun and checkpoint.sha256 not in failing:
            left_out[checkpoint.name] = f"none of its episodes has been imported for {some(unrun)}"
        elif checkpoint.sha256 in failing or unrun:
            left_out[checkpoint.name] = "some of its episodes ended in errors"
            in_error.append(checkpoint.name)
        else:
            (real_success, real_trials), (sim_success, sim_trials) = (_mean(c, checkpoint, strata) for c in (real, sim))
            points.append(
                Point(
                    policy=checkpoint.name,
                    real_success=real_success,
                    sim_success=sim_success,
                    real_trials=real_trials,
                    sim_trials=sim_trials,
                )
            )
    cells = [
        Cell(checkpoint=one.name, stratum=stratum, sim=sim[key], real=real[key])
        for one in checkpoints
        for stratum in strata
        if (key := (one.sha256, stratum)) in sim and key in real
    ]
    more = {"cells": tuple(cells), "strata": tuple(strata), "left_out": left_out, "in_error": tuple(in_error)}
    return assess(task, points, settings).model_copy(update=more | {"synthetic": "synthetic" in trials["origin"]})


def _count(rows: pl.DataFrame) -> Counts:
    counts = rows.group_by("checkpoint_sha256", "stratum").agg(pl.col("success").sum(), n=pl.col("success").count())
    return {(sha256, stratum): (successes, n) for sha256, stratum, successes, n in counts.iter_rows() if n}


def _mean(counts: Counts, checkpoint: Checkpoint, strata: list[str]) -> tuple[float, int]:
    """The mean rate over the strata, and the count behind it. Exact, so that a tie stays a tie for the ranks."""
    parts = [counts[checkpoint.sha256, stratum] for stratum in strata]
    return float(sum(Fraction(*part) for part in parts) / len(parts)), sum(n for _, n in parts)
