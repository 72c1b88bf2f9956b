"""The counts of episodes at which a scenario may stop."""

import polars as pl

from simgate.gate.rates import Rate, Tally, tally
from simgate.scenarios.suite import Entry, Suite

FIRST_LOOK = 80
"""Just enough to pass a checkpoint with no failure at the default thresholds."""


def may_stop(suite: Suite, entry: Entry) -> bool:
    """A scenario without thresholds has nothing to decide early, and runs its fixed count."""
    return suite.stop_early and entry.role == "thresholds" and entry.episodes > FIRST_LOOK


def next_look(suite: Suite, entry: Entry, done: int = 0) -> int:
    return min(max(done * 3 // 2, FIRST_LOOK), entry.episodes) if may_stop(suite, entry) else entry.episodes


class Looks:
    """How far each scenario has got, and its rates under the bounds that fit how it got there."""

    def __init__(self, suite: Suite, episodes: pl.DataFrame, confidence: float) -> None:
        self._suite, self._confidence, self.tallies = suite, confidence, tally(episodes)
        self._reached = dict(
            episodes.filter(use="gate").group_by("scenario").agg(pl.col("index").max() + 1).iter_rows()
        )

    def ordered(self, entry: Entry) -> int:
        """The look that it reached. An episode before that which is absent is an error."""
        count = next_look(self._suite, entry)
        while count < min(self._reached.get(entry.scenario.id, 0), entry.episodes):
            count = next_look(self._suite, entry, count)
        return count

    def rates(self, sha256: str, entry: Entry) -> tuple[Rate, Rate]:
        counts = self.tallies.get(("gate", sha256, entry.scenario.id), Tally())
        return counts.rates(self.ordered(entry), self._confidence, may_stop(self._suite, entry))
