"""The table of episodes."""

import hashlib
import io
from collections.abc import Collection

import polars as pl

from simgate.compatibility.formats import unchanged
from simgate.scenarios.hazards import MONITORS
from simgate.storage import SCORES, Table

_OUTCOME = {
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
}
OUTCOMES = Table({"key": pl.String, **_OUTCOME}, format=2, migrations={1: unchanged})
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
        **_OUTCOME,
        "scores": SCORES,
        "error": pl.String,
    },
    format=2,
    migrations={1: unchanged},
)
"""An episode that ended in an error has no outcome. `use` is an order's, `faults` is JSON, and only imported ones have
`scores`. `crash` says what the policy raised or returned, where that ended the episode as a failure."""

NULL_IF_UNMEASURED = ("drops", "contacts", "peak_force_n", "person_force_n", "speed_near_person_m_s")

_DIGESTED = (
    *("checkpoint_sha256", "seed", "success", "progress", "drops", "contacts", "peak_force_n", "duration_s"),
    *("final_state", "person_distance_m", "near_misses", "speed_near_person_m_s", "person_force_n", "keep_out_entries"),
    *("safety_stops", "unreached_faults", "task_violations", "penetration_m", "top_speed_m_s"),
)
"""Signed decisions hold digests, so these columns are frozen. A later monitor's column does not join them."""


def with_unmeasured_as_null(episodes: pl.DataFrame, monitors: Collection[str]) -> pl.DataFrame:
    """A worker reports zero for what its task has no monitor for."""
    unmeasured = [name for name in NULL_IF_UNMEASURED if MONITORS[name] not in monitors]
    return episodes.with_columns(pl.col(unmeasured).replace(0, None))


def unmeasured_as_zero() -> list[pl.Expr]:
    """Return those columns as a worker reports them."""
    return [pl.when(pl.col("success").is_not_null()).then(pl.col(name).fill_null(0)) for name in NULL_IF_UNMEASURED]


def digest(episodes: pl.DataFrame) -> str:
    """A hash of all outcomes and final states, whatever their order."""
    rows = episodes.with_columns(unmeasured_as_zero()).sort("checkpoint_sha256", "seed", "use").select(_DIGESTED)
    text = io.BytesIO()
    rows.write_csv(text)
    return hashlib.sha256(text.getvalue()).hexdigest()
