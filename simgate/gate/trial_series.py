"""Turn a candidate's trials into arrays, in the order in which they are judged.

A measure is what is judged of a trial: its success, or one of its scores.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from simgate.arrays import Bools, Floats, Ints
from simgate.gate.starts import mirroring_scenarios, start_id
from simgate.scenarios.draws import PAIRED
from simgate.scenarios.suite import SuiteEntry
from simgate.workspace.settings import SUCCESS, TrialSettings
from simgate.workspace.storage import score_named


@dataclass(frozen=True)
class TrialSeries:
    """The trials of one stratum, on one measure. The first four arrays have an element for each trial."""

    values: Floats
    """The measure's value, from 0 to 1."""
    fresh: Bools
    """Whether the trial is recent enough to count toward `ship`."""
    starts: Ints
    """The index of the trial's start among the simulated episodes, or -1 if it has none there."""
    sessions: Ints
    """A number for the trial's session, which is the same in every stratum."""
    simulated_success: Floats = field(default_factory=lambda: np.zeros(0))
    """The simulated success from each start that a sheet could give, or NaN for an error. Empty where none was run."""


SeriesByMeasure = Mapping[str, Mapping[str, TrialSeries]]
"""A candidate's series, by measure and then by stratum. A family's cells take the place of the strata."""

PLANNED_SESSION_PREFIX = "plan-"
"""The prefix of a session that a trial sheet proposes. Only the robot and the date show that the plan was followed."""

_IS_PROPOSED_SESSION = pl.col("session").str.contains(rf"^{PLANNED_SESSION_PREFIX}\d+$")
_ROBOT_AND_DAY = pl.format(
    "{}/{}",
    pl.col("robot").str.to_lowercase().fill_null(""),
    pl.col("time").dt.date().cast(pl.String).fill_null(""),
)
SESSION = pl.coalesce(pl.when(~_IS_PROPOSED_SESSION).then("session"), _ROBOT_AND_DAY)
"""A trial's session: the one that its row names, or else its robot and its day. All that say neither share one."""


def usable_trials(trials: pl.DataFrame, *tasks: str) -> pl.DataFrame:
    """Return the held-out trials of a task, or of a family's. Once any is real, synthetic ones no longer count."""
    held_out = trials.filter(pl.col("task").is_in(list(tasks)), split="holdout")
    real = held_out.filter(origin="real")
    return real if len(real) else held_out


def in_judging_order(trials: pl.DataFrame) -> pl.DataFrame:
    """Sort trials by the delivery in which they first came, and then by their time.

    Ties go by the trials' hashes, so that sorting a sheet cannot choose which trials are judged.
    """
    return trials.sort(pl.coalesce("first_batch", "batch"), "time", "group", "id", nulls_last=True)


def measured_value(measure: str) -> pl.Expr:
    """Return the expression for each trial's value of a measure, which is null where it was not measured.

    Failures are what goes unscored. So a blank counts as 0 in a file that has values of the measure, and in a failed
    trial of a checkpoint that has some.
    """
    value = pl.col("success").cast(pl.Float64) if measure == SUCCESS else score_named(measure)
    has_any_value = value.is_not_null().any()
    in_same_content = has_any_value.over("source_sha256")
    in_same_file_name = has_any_value.over("source") & pl.col("source").is_not_null()
    is_unscored_failure = has_any_value.over("checkpoint_sha256") & ~pl.col("success")
    blank_is_zero = in_same_content | in_same_file_name | is_unscored_failure
    return pl.coalesce(value, pl.when(blank_is_zero).then(0.0))


def is_fresh(today: date, rules: TrialSettings) -> pl.Expr:
    """Return the expression for whether a trial is recent enough to count. A synthetic trial never ages."""
    oldest_day = today - timedelta(days=rules.max_age_days)
    trial_day = pl.coalesce("time", "taken_at").dt.date()
    return (pl.col("origin") != "real") | (trial_day >= oldest_day)


def with_session_numbers(trials: pl.DataFrame) -> pl.DataFrame:
    """Add the column `session_number`, unless the trials were already numbered as part of a larger table."""
    if "session_number" in trials.columns:
        return trials
    return trials.with_columns(session_number=SESSION.rank("dense"))


def series_of(
    trials: pl.DataFrame, entries: Sequence[SuiteEntry], today: date, rules: TrialSettings, episodes: pl.DataFrame
) -> SeriesByMeasure:
    """Return a series for each measure that has thresholds, in each stratum that is mirrored or has trials.

    `trials` are the candidate's usable ones on one task. `episodes` includes those that are paired with their starts.
    """
    trials = with_session_numbers(in_judging_order(trials)).with_columns(fresh=is_fresh(today, rules))
    trials = trials.with_columns(measured_value(measure).alias(_value_column(measure)) for measure in rules.thresholds)
    mirrored_strata = {entry.scenario.mirrors for entry in entries if entry.scenario.mirrors}
    strata = mirrored_strata.union(trials["stratum"]) or {"nominal"}
    scenarios = mirroring_scenarios(entries)

    series: dict[str, dict[str, TrialSeries]] = {measure: {} for measure in rules.thresholds}
    for stratum in sorted(strata):
        stratum_trials = trials.filter(stratum=stratum)
        scenario_id = scenarios[stratum].id if stratum in scenarios else ""
        paired = episodes.filter(use=PAIRED, scenario=scenario_id).sort("index")
        start_indices = {start_id(seed): index for index, seed in enumerate(paired["seed"])}
        simulated_success = paired["success"].cast(pl.Float64).to_numpy()
        for measure, by_stratum in series.items():
            rows = stratum_trials.drop_nulls(_value_column(measure))
            by_stratum[stratum] = TrialSeries(
                values=rows[_value_column(measure)].to_numpy(),
                fresh=rows["fresh"].fill_null(False).to_numpy(),
                starts=np.array([start_indices.get(start, -1) for start in rows["start_id"]], dtype=np.intp),
                sessions=rows["session_number"].to_numpy().astype(np.intp),
                simulated_success=simulated_success
                if measure == SUCCESS
                else np.zeros(0),  # The simulator gives no scores.
            )
    return series


def _value_column(measure: str) -> str:
    """Name the temporary column of a measure's values, so that it clashes with no column of the trials table."""
    return f"of {measure}"
