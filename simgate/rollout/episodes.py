"""The table of episodes, and the store that keeps finished ones between runs."""

import hashlib
import io
import sys
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from simgate.errors import InputError, SimgateError
from simgate.hashing import hash_value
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
}
OUTCOMES = Table({"key": pl.String, **_OUTCOME})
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
    }
)
"""An episode that ended in an error has no outcome. `use` is an order's, `faults` is JSON, and only imported ones have
`scores`."""


def digest(episodes: pl.DataFrame) -> str:
    """A hash of all outcomes and final states, whatever their order."""
    rows = episodes.sort("checkpoint_sha256", "seed", "use").select("checkpoint_sha256", "seed", *_OUTCOME)
    text = io.BytesIO()
    rows.write_csv(text)
    return hashlib.sha256(text.getvalue()).hexdigest()


class EpisodeStore:
    """Parquet files that are only ever added, in one folder for each pairing of checkpoint, task and runtime."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, context: str, outcomes: pl.DataFrame) -> None:
        OUTCOMES.write(outcomes, self._folder / context / f"{hash_value(outcomes['key'].to_list())[:24]}.parquet")

    def load(self, contexts: Iterable[str]) -> pl.DataFrame:
        frames = [OUTCOMES.of()]
        for path in sorted(path for context in set(contexts) for path in (self._folder / context).glob("*.parquet")):
            try:
                frames.append(OUTCOMES.read(path))
            except InputError:
                raise
            except SimgateError as error:
                print(f"{error}\nIt is set aside, and its episodes will run again.", file=sys.stderr)
                path.replace(path.with_suffix(".damaged"))
        return pl.concat(frames).unique("key", keep="first", maintain_order=True)
