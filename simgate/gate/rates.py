"""Counts from the table of episodes, and rates with their bounds."""

import functools

import polars as pl

from simgate.rollout.table import unmeasured_as_zero
from simgate.stats import betting
from simgate.stats.binomial import lower_bound
from simgate.system.text import count, percent
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import RecordPart


class Rate(RecordPart):
    """Each bound is one-sided, and takes every error for whichever outcome moves it outwards."""

    events: int
    finished: int
    errors: int
    lower: float
    upper: float

    @classmethod
    @functools.lru_cache(1 << 16)
    def of(cls, events: int, finished: int, confidence: float, errors: int = 0, anytime: bool = False) -> "Rate":
        """`anytime` gives wider bounds, which hold though the count was not fixed beforehand."""
        bound = betting.rate_bound if anytime else lower_bound
        return cls(
            events=events,
            finished=finished,
            errors=errors,
            lower=bound(events, finished + errors, confidence),
            upper=1.0 - bound(finished - events, finished + errors, confidence),
        )

    @property
    def value(self) -> float | None:
        return self.events / self.finished if self.finished else None

    def __str__(self) -> str:
        errors = f", and {self.errors:,} more in error" if self.errors else ""
        share = "" if self.value is None else f" ({percent(self.value)})"
        return f"{self.events:,} of {self.finished:,}{share}{errors}"


class Mean(RecordPart):
    """Of a score from 0 to 1, with one-sided bounds."""

    count: int
    value: float | None
    lower: float
    upper: float


def with_violations(episodes: pl.DataFrame, settings: GateSettings) -> pl.DataFrame:
    """`violation` is null for an episode in error. A crash is one, since nobody knows what the robot would then do."""
    beyond = (pl.col(name) > most for name, most in settings.violation_limits.items())
    any_beyond = pl.any_horizontal(*beyond, pl.col("crash").is_not_null())
    violation = episodes.with_columns(unmeasured_as_zero()).select(violation=any_beyond).to_series()
    return episodes.with_columns(violation=violation, clean=~violation)


def watchlist(episodes: pl.DataFrame, most: int = 3) -> dict[str, list[str]]:
    """By scenario: the short keys of its first episodes that went wrong, those with a violation first."""
    wrong = episodes.filter(pl.col("violation") | ~pl.col("success")).sort(~pl.col("violation"), "index")
    keys = wrong.group_by("scenario").agg(pl.col("key").head(most).str.head(12))
    return dict(keys.iter_rows())


class MonitorSummary(RecordPart):
    """What the monitors beyond success and violations saw, over some episodes."""

    episodes: int
    least_distance_m: float | None
    near_misses: int
    speed_near_person_m_s: float
    person_force_n: float
    keep_out_entries: int
    safety_stops: int

    def __str__(self) -> str:
        parts = [
            count(self.keep_out_entries, "keep-out entry", "keep-out entries"),
            count(self.safety_stops, "safety stop"),
        ]
        if self.least_distance_m is not None:
            parts[:0] = (
                f"down to {self.least_distance_m:.3f} m from a person",
                count(self.near_misses, "near miss", "near misses"),
                f"up to {self.speed_near_person_m_s:.2f} m/s near them and {self.person_force_n:.0f} N on them",
            )
        return f"{', '.join(parts)}, in {count(self.episodes, 'episode')}"


def surroundings(episodes: pl.DataFrame) -> dict[str, MonitorSummary]:
    """By scenario, where there was a person, an entry into a keep-out zone or a stop."""
    rows = (
        episodes.drop_nulls("success")
        .group_by("scenario")
        .agg(
            pl.col("near_misses", "keep_out_entries", "safety_stops").sum(),
            pl.col("speed_near_person_m_s", "person_force_n").max().fill_null(0),
            least_distance_m=pl.col("person_distance_m").min(),
            episodes=pl.len(),
        )
    )
    notable = pl.col("least_distance_m").is_not_null() | (pl.col("keep_out_entries") + pl.col("safety_stops") > 0)
    return {
        row["scenario"]: MonitorSummary(**row) for row in rows.filter(notable).sort("scenario").iter_rows(named=True)
    }
