"""The counts of episodes at which a scenario may stop."""

import polars as pl

from simgate.gate.rates import Rate, Tally, tally
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.suite import Entry, Suite

FIRST_LOOK = 80
"""Just enough to pass a checkpoint with no failure at the default thresholds."""


def may_stop(suite: Suite, entry: Entry) -> bool:
    """A scenario without thresholds has nothing to decide early, and runs its fixed count.

    More episodes can be imported at any time, so no count of those was fixed beforehand.
    """
    return entry.imported or (suite.stop_early and entry.role == "thresholds" and entry.episodes > FIRST_LOOK)


def next_look(suite: Suite, entry: Entry, done: int = 0) -> int:
    return min(max(done * 3 // 2, FIRST_LOOK), entry.episodes) if may_stop(suite, entry) else entry.episodes


class Looks:
    """How far each scenario has got, and its rates under the bounds that fit how it got there."""

    def __init__(self, suite: Suite, episodes: pl.DataFrame, confidence: float) -> None:
        self._suite, self._confidence, self._tallies = suite, confidence, tally(episodes)
        counts = episodes.filter(use="gate").group_by("scenario", "checkpoint_sha256").agg(pl.col("index").max() + 1)
        self._reached = dict(counts.group_by("scenario").agg(pl.col("index").max()).iter_rows())
        self._rows = {
            tuple(key): rows
            for *key, rows in episodes.group_by("use", "checkpoint_sha256", "scenario").len().iter_rows()
        }

    def ordered(self, entry: Entry, *checkpoints: str) -> int:
        """The look that it reached. An episode before that which is absent is an error.

        Of imported episodes, it is as many as each of these checkpoints has.
        """
        if entry.imported:
            return int(min(self._rows.get(("gate", sha256, entry.scenario.id), 0) for sha256 in checkpoints))
        count = next_look(self._suite, entry)
        while count < min(self._reached.get(entry.scenario.id, 0), entry.episodes):
            count = next_look(self._suite, entry, count)
        return count

    def tally(self, sha256: str, entry: Entry) -> Tally:
        return self._tallies.get(("gate", sha256, entry.scenario.id), Tally())

    def rates(self, sha256: str, entry: Entry) -> tuple[Rate, Rate]:
        return self.tally(sha256, entry).rates(
            self.ordered(entry, sha256), self._confidence, may_stop(self._suite, entry)
        )

    def mirrored(self, sha256: str, entry: Entry) -> Rate:
        """Success on the correlation's episodes."""
        key = CORRELATION, sha256, entry.scenario.id
        ordered = self._rows.get(key, 0) if entry.imported else self._suite.correlation_episodes
        return self._tallies.get(key, Tally()).rates(ordered, self._confidence)[0]
