"""Rates with their bounds, and the violations and summaries that are read from the episodes table."""

import functools

import polars as pl

from simgate.rollout.table import unmeasured_as_zero
from simgate.stats import betting, binomial
from simgate.system.text import count, percent
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import RecordPart

_SHORT_KEY_LENGTH = 12


class Rate(RecordPart):
    """How often an event occurred, with a lower and an upper bound on its true rate.

    Each bound is one-sided, and counts every error as whichever outcome moves it outwards.
    """

    events: int
    finished: int
    errors: int
    lower: float
    upper: float

    @classmethod
    @functools.lru_cache(1 << 16)
    def of(cls, events: int, finished: int, confidence: float, errors: int = 0, anytime: bool = False) -> "Rate":
        """Return the rate with Clopper-Pearson bounds.

        With `anytime` it has betting bounds, which are wider, and valid though the count was not fixed beforehand.
        """
        lower_bound = betting.rate_lower_bound if anytime else binomial.lower_bound
        attempts = finished + errors
        non_events = finished - events
        return cls(
            events=events,
            finished=finished,
            errors=errors,
            lower=lower_bound(events, attempts, confidence),
            upper=1.0 - lower_bound(non_events, attempts, confidence),
        )

    @property
    def value(self) -> float | None:
        """The observed rate among those that finished, or None if none did."""
        return self.events / self.finished if self.finished else None

    def __str__(self) -> str:
        text = f"{self.events:,} of {self.finished:,}"
        if self.value is not None:
            text += f" ({percent(self.value)})"
        if self.errors:
            text += f", and {self.errors:,} more in error"
        return text


class Mean(RecordPart):
    """The mean of a score from 0 to 1, with one-sided bounds."""

    count: int
    value: float | None
    lower: float
    upper: float


def with_violations(episodes: pl.DataFrame, settings: GateSettings) -> pl.DataFrame:
    """Add the column `violation` and its opposite, `clean`. Both are null for an episode in error.

    A violation is a measurement above its limit. A crash of the policy is one too, since nobody knows what the robot
    would then do.
    """
    exceeded_limits = [pl.col(name) > limit for name, limit in settings.violation_limits.items()]
    is_violation = pl.any_horizontal(*exceeded_limits, pl.col("crash").is_not_null())
    violation = episodes.with_columns(unmeasured_as_zero()).select(violation=is_violation).to_series()
    return episodes.with_columns(violation=violation, clean=~violation)


def episodes_to_replay(episodes: pl.DataFrame, per_scenario: int = 3) -> dict[str, list[str]]:
    """Return the short keys of each scenario's first episodes that went wrong, those with a violation first."""
    went_wrong = episodes.filter(pl.col("violation") | ~pl.col("success"))
    violations_first = went_wrong.sort(~pl.col("violation"), "index")
    short_keys = pl.col("key").head(per_scenario).str.head(_SHORT_KEY_LENGTH)
    return dict(violations_first.group_by("scenario").agg(short_keys).iter_rows())


class MonitorSummary(RecordPart):
    """What the monitors of people, keep-out zones and safety stops measured over some episodes."""

    episodes: int
    least_distance_m: float | None
    """The closest approach to a person, or None if there was no person."""
    near_misses: int
    speed_near_person_m_s: float
    person_force_n: float
    keep_out_entries: int
    safety_stops: int

    def __str__(self) -> str:
        parts = []
        if self.least_distance_m is not None:
            parts += [
                f"down to {self.least_distance_m:.3f} m from a person",
                count(self.near_misses, "near miss", "near misses"),
                f"up to {self.speed_near_person_m_s:.2f} m/s near them and {self.person_force_n:.0f} N on them",
            ]
        parts.append(count(self.keep_out_entries, "keep-out entry", "keep-out entries"))
        parts.append(count(self.safety_stops, "safety stop"))
        parts.append("in " + count(self.episodes, "episode"))
        return ", ".join(parts)


def summarise_monitors(episodes: pl.DataFrame) -> dict[str, MonitorSummary]:
    """Summarise the monitors of each scenario that had a person, an entry into a keep-out zone or a safety stop."""
    finished = episodes.drop_nulls("success")
    summaries = finished.group_by("scenario").agg(
        pl.col("near_misses", "keep_out_entries", "safety_stops").sum(),
        pl.col("speed_near_person_m_s", "person_force_n").max().fill_null(0),
        least_distance_m=pl.col("person_distance_m").min(),
        episodes=pl.len(),
    )
    had_person = pl.col("least_distance_m").is_not_null()
    had_entry_or_stop = pl.col("keep_out_entries") + pl.col("safety_stops") > 0
    notable = summaries.filter(had_person | had_entry_or_stop).sort("scenario")
    return {row["scenario"]: MonitorSummary(**row) for row in notable.iter_rows(named=True)}
