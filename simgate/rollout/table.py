"""The table of episodes: its columns, how to read a metric from it, and its digest."""

import hashlib
import io
from collections.abc import Collection

import polars as pl

from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS
from simgate.scenarios.hazards import is_measured
from simgate.workspace.formats import unchanged
from simgate.workspace.storage import SCORES, Table, score_named

_OUTCOME_COLUMNS = {
    "success": pl.Boolean,
    "progress": pl.Float64,
    "drops": pl.Int32,
    "contacts": pl.Int32,
    "peak_force_n": pl.Float64,
    "duration_s": pl.Float64,
    "final_state": pl.String,
    "person_distance_m": pl.Float64,
    "near_misses": pl.Int32,
    "speed_near_person_m_s": pl.Float64,
    "person_force_n": pl.Float64,
    "keep_out_entries": pl.Int32,
    "safety_stops": pl.Int32,
    "unreached_faults": pl.Int32,
    "task_violations": pl.Int32,
    "penetration_m": pl.Float64,
    "top_speed_m_s": pl.Float64,
    "crash": pl.String,
    "metrics": SCORES,
    "falls": pl.Int32,
    "scene": SCORES,
    "instruction": pl.String,
    "later_instructions": pl.List(pl.Struct({"time_s": pl.Float64, "text": pl.String})),
    "seen_modes": pl.List(pl.String),
}

_MIGRATIONS = dict.fromkeys((1, 2, 3), unchanged)

OUTCOMES = Table({"key": pl.String, **_OUTCOME_COLUMNS}, format=4, migrations=_MIGRATIONS)
"""What the episode store retains: each episode's outcome, by its key."""

EPISODES = Table(
    {
        "key": pl.String,
        "task": pl.String,
        "scenario": pl.String,
        "checkpoint": pl.String,
        "checkpoint_sha256": pl.String,
        "use": pl.String,
        "index": pl.Int32,
        "seed": pl.Int64,
        "faults": pl.String,
        "time_limit_s": pl.Float64,
        **_OUTCOME_COLUMNS,
        "scores": SCORES,
        "error": pl.String,
    },
    format=4,
    migrations=_MIGRATIONS,
)
"""A row for each episode.

- `use` is that of the episode's request, and `faults` is JSON.
- `error` is set if the episode ended in an error. It then has no outcome.
- `crash` says what the policy raised or returned, where that ended the episode as a failure.
- `metrics` has those that the task declares. Only imported episodes have `scores`.
- `scene` has what the seed drew of an Isaac Lab task's own scene, such as its terrain.
- `instruction` is what the policy was told at the start, if it takes one. `later_instructions` has each change.
- `seen_modes` has the failure modes, such as `stall`, that were recognised while a failed episode ran.
"""

_NULL_IF_UNMEASURED = ("drops", "contacts", "peak_force_n", "person_force_n", "speed_near_person_m_s")

_DIGESTED_COLUMNS = (
    "checkpoint_sha256",
    "seed",
    "success",
    "progress",
    "drops",
    "contacts",
    "peak_force_n",
    "duration_s",
    "final_state",
    "person_distance_m",
    "near_misses",
    "speed_near_person_m_s",
    "person_force_n",
    "keep_out_entries",
    "safety_stops",
    "unreached_faults",
    "task_violations",
    "penetration_m",
    "top_speed_m_s",
)
"""Signed decisions contain digests, so these columns are frozen. A later monitor's column does not join them."""


def unmeasured_columns(monitors: Collection[str]) -> list[str]:
    """Name the columns that none of a task's monitors fills."""
    return [name for name in _NULL_IF_UNMEASURED if not is_measured(name, monitors)]


def with_unmeasured_as_null(episodes: pl.DataFrame, monitors: Collection[str]) -> pl.DataFrame:
    """Replace with null the zeros that a worker reports for what its task has no monitor for."""
    return episodes.with_columns(pl.col(unmeasured_columns(monitors)).replace(0, None))


def unmeasured_as_zero() -> list[pl.Expr]:
    """Return expressions that undo `with_unmeasured_as_null`, in the rows that have an outcome."""
    has_outcome = pl.col("success").is_not_null()
    return [pl.when(has_outcome).then(pl.col(name).fill_null(0)) for name in _NULL_IF_UNMEASURED]


def metric_column(name: str, time_limit_s: float) -> pl.Expr:
    """Return a metric of each episode. It is null after an error or a crash, which leave it unknown.

    An episode that did not succeed takes the whole `time_limit_s` as its time to success.
    """
    if name == PROGRESS:
        value = pl.col("progress")
    elif name == TIME_TO_SUCCESS:
        whole_time_s = pl.col("time_limit_s").fill_null(time_limit_s)
        value = pl.when("success").then("duration_s").otherwise(whole_time_s)
    else:
        value = score_named(name, "metrics")
    return pl.when(pl.col("success").is_not_null(), pl.col("crash").is_null()).then(value).alias(name)


def digest_episodes(episodes: pl.DataFrame) -> str:
    """Hash all outcomes, metrics and final states, whatever their order."""
    rows = episodes.with_columns(unmeasured_as_zero()).sort("checkpoint_sha256", "seed", "use")
    text = io.BytesIO()
    rows.select(_DIGESTED_COLUMNS).write_csv(text)
    metrics = rows.select("checkpoint_sha256", "seed", "metrics").filter(pl.col("metrics").list.len() > 0)
    if len(metrics):
        metrics.write_ndjson(text)
    return hashlib.sha256(text.getvalue()).hexdigest()
