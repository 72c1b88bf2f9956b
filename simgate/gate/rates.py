"""Counts from the table of episodes, and rates with their bounds."""

from dataclasses import dataclass

import polars as pl

from simgate.settings import GateSettings
from simgate.stats import betting
from simgate.stats.binomial import lower_bound
from simgate.storage import Part
from simgate.text import count, percent


class Rate(Part):
    """Each bound is one-sided, and takes every error for whichever outcome moves it outwards."""

    events: int
    finished: int
    errors: int
    lower: float
    upper: float

    @classmethod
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


@dataclass(frozen=True)
class Tally:
    finished: int = 0
    successes: int = 0
    violations: int = 0
    unjudged: int = 0
    """Finished episodes of which nothing says whether they had a violation. Only imported ones can be."""

    def rates(self, ordered: int, confidence: float, anytime: bool = False) -> tuple[Rate, Rate]:
        """Success and violations. An episode that was ordered and has no outcome is an error."""
        errors = max(ordered - self.finished, 0)
        return (
            Rate.of(self.successes, self.finished, confidence, errors, anytime),
            Rate.of(self.violations, self.finished - self.unjudged, confidence, errors + self.unjudged, anytime),
        )


@dataclass(frozen=True)
class Pairs:
    """Episodes that the candidate and the baseline ran on the same seeds. A loss is one that only the baseline won."""

    count: int
    losses: int
    gains: int
    """Both over the pairs in which neither had an error."""
    worst_losses: int
    best_gains: int
    """With every error set against the candidate, and for it."""

    @property
    def errors(self) -> bool:
        return (self.worst_losses, self.best_gains) != (self.losses, self.gains)


def violation_limits(settings: GateSettings) -> dict[str, float]:
    """By monitor: the most that is no violation."""
    return {
        "drops": 0,
        "contacts": 0,
        "peak_force_n": settings.force_limit_n,
        "person_force_n": settings.person_force_limit_n,
        "speed_near_person_m_s": settings.speed_near_person_m_s,
        "keep_out_entries": 0,
        "task_violations": 0,
    }


def with_violations(episodes: pl.DataFrame, settings: GateSettings) -> pl.DataFrame:
    """`violation` is null for an episode in error."""
    violation = pl.any_horizontal(pl.col(name) > most for name, most in violation_limits(settings).items())
    return episodes.with_columns(violation=violation, clean=~violation)


def tally(episodes: pl.DataFrame) -> dict[tuple[str, str, str], Tally]:
    """By use, checkpoint hash and scenario."""
    counts = episodes.group_by("use", "checkpoint_sha256", "scenario").agg(
        finished=pl.col("success").count(),
        successes=pl.col("success").sum(),
        violations=pl.col("violation").sum(),
        unjudged=pl.col("success").count() - pl.col("violation").count(),
    )
    return {(use, sha256, scenario): Tally(*rest) for use, sha256, scenario, *rest in counts.iter_rows()}


def pair_up(episodes: pl.DataFrame, candidate_sha256: str, baseline_sha256: str) -> pl.DataFrame:
    """The gate's episodes, a row for each seed of each scenario. The baseline's columns end in `_baseline`."""
    rows = episodes.filter(use="gate").select("checkpoint_sha256", "scenario", "index", "seed", "success", "clean")
    ours, theirs = (rows.filter(checkpoint_sha256=sha256) for sha256 in (candidate_sha256, baseline_sha256))
    return ours.join(theirs, on=["scenario", "index", "seed"], how="full", coalesce=True, suffix="_baseline")


def count_pairs(paired: pl.DataFrame, column: str, ordered: int) -> Pairs:
    """`column` is true where the episode went well. A pair that was ordered and is absent is an error."""
    ours, theirs, absent = pl.col(column), pl.col(f"{column}_baseline"), max(ordered - len(paired), 0)
    losses, gains, worst, best = paired.select(
        losses=(~ours & theirs).sum(),
        gains=(ours & ~theirs).sum(),
        worst=(~ours & theirs).fill_null(True).sum(),
        best=(ours & ~theirs).fill_null(True).sum(),
    ).row(0)
    return Pairs(len(paired) + absent, losses, gains, worst + absent, best + absent)


def watchlist(episodes: pl.DataFrame, most: int = 3) -> dict[str, list[str]]:
    """By scenario: the short keys of its first episodes that went wrong, those with a violation first."""
    wrong = episodes.filter(pl.col("violation") | ~pl.col("success")).sort(~pl.col("violation"), "index")
    keys = wrong.group_by("scenario").agg(pl.col("key").head(most).str.head(12))
    return dict(keys.iter_rows())


class Surroundings(Part):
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


def surroundings(episodes: pl.DataFrame) -> dict[str, Surroundings]:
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
    return {row["scenario"]: Surroundings(**row) for row in rows.filter(notable).sort("scenario").iter_rows(named=True)}
