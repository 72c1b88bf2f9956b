"""A candidate's trials as arrays, in the order in which they are judged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from simgate.arrays import Bools, Floats, Ints
from simgate.gate.starts import mirrors, start_id
from simgate.scenarios.draws import PAIRED
from simgate.scenarios.suite import SuiteEntry
from simgate.workspace.settings import SUCCESS, TrialSettings
from simgate.workspace.storage import score_named


@dataclass(frozen=True)
class TrialSeries:
    """One measure in one stratum."""

    values: Floats
    fresh: Bools
    starts: Ints
    """The place of each trial's start among `episodes`, or -1."""
    sessions: Ints
    """A number for each trial's session, which is the same in every stratum."""
    episodes: Floats = field(default_factory=lambda: np.zeros(0))
    """The simulated success from each start that a sheet could give, or NaN for an error. Empty where none was run."""


Tried = Mapping[str, Mapping[str, TrialSeries]]
"""By measure and stratum."""

PLANNED_SESSION = "plan-"
"""How a session begins that a trial sheet proposes. Only the robot and the date show that the plan was kept."""
SESSION = pl.coalesce(
    pl.when(~pl.col("session").str.contains(rf"^{PLANNED_SESSION}\d+$")).then("session"),
    pl.format(
        "{}/{}",
        pl.col("robot").str.to_lowercase().fill_null(""),
        pl.col("time").dt.date().cast(pl.String).fill_null(""),
    ),
)
"""Of a trial: the session that its row names, or else its robot and its day. All that say neither share one."""


def usable_trials(trials: pl.DataFrame, task: str) -> pl.DataFrame:
    """The task's held-out trials. Once there is a real one, synthetic ones no longer count."""
    held_out = trials.filter(task=task, split="holdout")
    real = held_out.filter(origin="real")
    return real if len(real) else held_out


def in_order(trials: pl.DataFrame) -> pl.DataFrame:
    """Within one delivery and one time it is that of their hashes, so that sorting a sheet picks nothing."""
    return trials.sort(pl.coalesce("first_batch", "batch"), "time", "group", "id", nulls_last=True)


def measured(measure: str) -> pl.Expr:
    """Of trials. Failures are what goes unscored, so a blank counts as 0 in one, and in a file that has scores."""
    value = pl.col("success").cast(pl.Float64) if measure == SUCCESS else score_named(measure)
    given = value.is_not_null().any()
    in_file = given.over("source_sha256") | (given.over("source") & pl.col("source").is_not_null())
    return pl.coalesce(value, pl.when(in_file | (given.over("checkpoint_sha256") & ~pl.col("success"))).then(0.0))


def is_fresh(today: date, rules: TrialSettings) -> pl.Expr:
    oldest = today - timedelta(days=rules.max_age_days)
    return (pl.col("origin") != "real") | (pl.coalesce("time", "taken_at").dt.date() >= oldest)


def series_of(
    trials: pl.DataFrame, entries: Sequence[SuiteEntry], today: date, rules: TrialSettings, episodes: pl.DataFrame
) -> Tried:
    """`trials` are the candidate's usable ones. The strata are those that are mirrored or were tried."""
    trials = in_order(trials).with_columns(fresh=is_fresh(today, rules), session_number=SESSION.rank("dense"))
    trials = trials.with_columns(measured(measure).alias(f"of {measure}") for measure in rules.thresholds)
    found: dict[str, dict[str, TrialSeries]] = {measure: {} for measure in rules.thresholds}
    mirrored, scenarios = {entry.scenario.mirrors for entry in entries if entry.scenario.mirrors}, mirrors(entries)
    for stratum in sorted({*mirrored, *trials["stratum"]} or {"nominal"}):
        name = scenarios[stratum].id if stratum in scenarios else ""
        paired = episodes.filter(use=PAIRED, scenario=name).sort("index")
        places = {start_id(seed): place for place, seed in enumerate(paired["seed"])}
        for measure, by_stratum in found.items():
            rows = trials.filter(stratum=stratum).drop_nulls(f"of {measure}")
            by_stratum[stratum] = TrialSeries(
                rows[f"of {measure}"].to_numpy(),
                rows["fresh"].fill_null(False).to_numpy(),
                np.array([places.get(start, -1) for start in rows["start_id"]], dtype=np.intp),
                rows["session_number"].to_numpy().astype(np.intp),
                paired["success"].cast(pl.Float64).to_numpy()[: None if measure == SUCCESS else 0],
            )
    return found
