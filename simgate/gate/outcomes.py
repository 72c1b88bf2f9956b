"""Turn the episodes table into arrays of what went well, and count those."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from simgate.gate.rates import Rate

OutcomeFlags = NDArray[np.int8]
"""Shape (2, episodes), by episode index: whether each succeeded, and whether it had no violation. 1, 0 or UNKNOWN."""
OutcomeArrays = dict[tuple[str, str, str], OutcomeFlags]
"""The flags of each (use, checkpoint hash, scenario)."""

SUCCESS_ROW = 0
"""The row of the flags that says whether an episode succeeded."""
CLEAN_ROW = 1
"""The row of the flags that says whether an episode had no violation."""
UNKNOWN = -1
"""The flag of an episode that ended in an error, is absent, or was imported without that outcome."""
NO_FLAGS: OutcomeFlags = np.zeros((2, 0), np.int8)


def outcomes_of(episodes: pl.DataFrame) -> OutcomeArrays:
    """Return the flags of the episodes in a table that has been through `with_violations`."""
    flag_columns = pl.col("success", "clean").cast(pl.Int8).fill_null(UNKNOWN)
    table = episodes.select("use", "checkpoint_sha256", "scenario", "index", flag_columns)
    outcomes = {}
    for (use, sha256, scenario), rows in table.group_by("use", "checkpoint_sha256", "scenario"):
        indices = rows["index"].to_numpy()
        flags = np.full((2, indices.max() + 1), UNKNOWN, np.int8)
        flags[SUCCESS_ROW, indices] = rows["success"].to_numpy()
        flags[CLEAN_ROW, indices] = rows["clean"].to_numpy()
        outcomes[use, sha256, scenario] = flags
    return outcomes


def rates_by_scenario(episodes: pl.DataFrame, confidence: float) -> dict[str, tuple[Rate, Rate]]:
    """Return each scenario's success rate and violation rate, from one checkpoint's episodes at fixed counts."""
    rates = {}
    for (_, _, scenario), flags in outcomes_of(episodes).items():
        rates[scenario] = OutcomeCounts.of(flags).rates(confidence)
    return rates


def first_flags(flags: OutcomeFlags, count: int) -> OutcomeFlags:
    """Return the flags of the first `count` episodes. One that was requested and is absent counts as an error."""
    absent = count - flags.shape[1]
    if absent <= 0:
        return flags[:, :count]
    return np.pad(flags, ((0, 0), (0, absent)), constant_values=UNKNOWN)


@dataclass(frozen=True)
class OutcomeCounts:
    """How one checkpoint's episodes of one scenario ended."""

    requested: int
    finished: int
    successes: int
    judged: int
    """The finished episodes of which it is known whether they had a violation. Only an imported one may not say."""
    violations: int

    @classmethod
    def of(cls, flags: OutcomeFlags) -> "OutcomeCounts":
        """Count the flags."""
        # Adding 1 puts UNKNOWN, 0 and 1 into the bins 0, 1 and 2.
        _, failures, successes = np.bincount(flags[SUCCESS_ROW] + 1, minlength=3).tolist()
        _, violations, clean = np.bincount(flags[CLEAN_ROW] + 1, minlength=3).tolist()
        return cls(
            requested=flags.shape[1],
            finished=failures + successes,
            successes=successes,
            judged=violations + clean,
            violations=violations,
        )

    def rates(self, confidence: float, anytime: bool = False) -> tuple[Rate, Rate]:
        """Return the success rate and the violation rate. Each episode whose outcome is unknown is an error."""
        unfinished = self.requested - self.finished
        unjudged = self.requested - self.judged
        success = Rate.of(self.successes, self.finished, confidence, unfinished, anytime)
        violations = Rate.of(self.violations, self.judged, confidence, unjudged, anytime)
        return success, violations


@dataclass(frozen=True)
class PairedCounts:
    """How a side under test compares with a reference on the same seeds, as the candidate does with the baseline.

    A loss is a pair that went well only for the reference, and a gain one that went well only for the side under test.
    """

    count: int
    losses: int
    """The losses among the pairs in which neither side had an error."""
    gains: int
    """The gains among those pairs."""
    worst_losses: int
    """The losses, with every error counted against the side under test."""
    best_gains: int
    """The gains, with every error counted in its favour."""

    @classmethod
    def of(cls, tested: OutcomeFlags, reference: OutcomeFlags) -> "PairedCounts":
        """Count the pairs, from one row of flags for each side."""
        # table[i][j] counts the pairs whose flags are i - 1 for the side under test and j - 1 for the reference.
        cells = 3 * tested + reference + 4
        table = np.bincount(cells, minlength=9).reshape(3, 3).tolist()
        error, bad, good = range(3)
        losses = table[bad][good]
        gains = table[good][bad]
        return cls(
            count=len(tested),
            losses=losses,
            gains=gains,
            worst_losses=losses + table[bad][error] + table[error][good] + table[error][error],
            best_gains=gains + table[good][error] + table[error][bad] + table[error][error],
        )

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

    @property
    def has_errors(self) -> bool:
        """Whether any pair had an error."""
        return self.worst_losses != self.losses or self.best_gains != self.gains
