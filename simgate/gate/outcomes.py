"""The episodes as arrays of what went well, and counts from those."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simgate.gate.rates import Rate

Marks = NDArray[np.int8]
"""(2, episodes) by index: whether each succeeded, and whether it had no violation. Each is 1, 0 or UNKNOWN."""
OutcomeArrays = dict[tuple[str, str, str], Marks]
"""By use, checkpoint hash and scenario."""
SUCCEEDED, CLEAN, UNKNOWN = 0, 1, -1
NO_MARKS: Marks = np.zeros((2, 0), np.int8)


def outcomes_of(episodes: pl.DataFrame) -> OutcomeArrays:
    """From a table that has its violations."""
    found, known = {}, pl.col("success", "clean").cast(pl.Int8).fill_null(UNKNOWN)
    table = episodes.select("use", "checkpoint_sha256", "scenario", "index", known)
    for (use, sha256, scenario), rows in table.group_by("use", "checkpoint_sha256", "scenario"):
        indices = rows["index"].to_numpy()
        found[use, sha256, scenario] = marks = np.full((2, indices.max() + 1), UNKNOWN, np.int8)
        marks[:, indices] = rows["success"].to_numpy(), rows["clean"].to_numpy()
    return found


def gate_rates(episodes: pl.DataFrame, confidence: float) -> dict[str, tuple[Rate, Rate]]:
    """By scenario, of one checkpoint at fixed counts."""
    return {name: OutcomeCounts.of(marks).rates(confidence) for (_, _, name), marks in outcomes_of(episodes).items()}


def first(marks: Marks, count: int) -> Marks:
    """An episode that was ordered and is absent is an error."""
    lacks = count - marks.shape[1]
    return marks[:, :count] if lacks <= 0 else np.pad(marks, ((0, 0), (0, lacks)), constant_values=UNKNOWN)


@dataclass(frozen=True)
class OutcomeCounts:
    ordered: int
    finished: int
    successes: int
    judged: int
    """Finished episodes of which it is known whether they had a violation. Only an imported one may not say."""
    violations: int

    @classmethod
    def of(cls, marks: Marks) -> "OutcomeCounts":
        _, failures, successes = np.bincount(marks[SUCCEEDED] + 1, minlength=3).tolist()
        _, violations, clean = np.bincount(marks[CLEAN] + 1, minlength=3).tolist()
        return cls(marks.shape[1], failures + successes, successes, violations + clean, violations)

    def rates(self, confidence: float, anytime: bool = False) -> tuple[Rate, Rate]:
        """Success and violations."""
        return (
            Rate.of(self.successes, self.finished, confidence, self.ordered - self.finished, anytime),
            Rate.of(self.violations, self.judged, confidence, self.ordered - self.judged, anytime),
        )


@dataclass(frozen=True)
class PairedCounts:
    """Episodes that two sides ran on the same seeds. A loss is one that went well only for the other side."""

    count: int
    losses: int
    gains: int
    """Both over the pairs in which neither had an error."""
    worst_losses: int
    best_gains: int
    """With every error set against our side, and for it."""

    @property
    def numbers(self) -> dict[str, float]:
        """The counts, by the keys that a check stores them under."""
        return {
            "count": self.count,
            "losses": self.losses,
            "gains": self.gains,
            "worst_losses": self.worst_losses,
            "best_gains": self.best_gains,
        }

    @classmethod
    def of(cls, ours: Marks, theirs: Marks) -> "PairedCounts":
        """Each is one row of marks."""
        counts = np.bincount(3 * ours + theirs + 4, minlength=9).tolist()
        (both_unknown, only_they_fail, only_they_win), (only_we_fail, _, losses), (only_we_win, gains, _) = (
            counts[start : start + 3] for start in (0, 3, 6)
        )
        worst, best = losses + only_we_fail + only_they_win, gains + only_we_win + only_they_fail
        return cls(len(ours), losses, gains, worst + both_unknown, best + both_unknown)

    @property
    def errors(self) -> bool:
        return (self.worst_losses, self.best_gains) != (self.losses, self.gains)
