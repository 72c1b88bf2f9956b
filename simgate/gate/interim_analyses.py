"""The counts of episodes at which a scenario may stop."""

from simgate.gate.outcomes import NO_MARKS, Marks, OutcomeArrays, OutcomeCounts, first
from simgate.gate.rates import Rate
from simgate.scenarios.draws import CORRELATION, GATE
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.stats.design import fixed_count
from simgate.workspace.settings import MAX_EPISODES

FIRST_LOOK = 80
"""Just enough to pass a checkpoint with no failure at the default thresholds."""


def may_stop(suite: Suite, entry: SuiteEntry) -> bool:
    """A scenario without thresholds has nothing to decide early, and runs its fixed count.

    More episodes can be imported at any time, so no count of those was fixed beforehand.
    """
    return entry.imported or (suite.stop_early and entry.role == "thresholds" and entry.episodes > FIRST_LOOK)


def next_look(suite: Suite, entry: SuiteEntry, done: int = 0) -> int:
    return min(max(done * 3 // 2, FIRST_LOOK), entry.episodes) if may_stop(suite, entry) else entry.episodes


def fixed_design(entry: SuiteEntry, confidence: float) -> int | None:
    """The one count that would serve all of its checks, were it fixed beforehand."""
    allowed = (1 - entry.success_at_least, *[entry.violations_at_most] * entry.has_violations)
    counts = [fixed_count(round(share, 9), confidence, MAX_EPISODES // 10) for share in allowed]
    return None if None in counts else max(filter(None, counts))


class InterimAnalyses:
    """How far each scenario has got, and its rates under the bounds that fit how it got there."""

    def __init__(self, suite: Suite, outcomes: OutcomeArrays, confidence: float) -> None:
        self._suite, self._outcomes, self._confidence, self._reached = suite, outcomes, confidence, dict[str, int]()
        for (use, _, scenario), marks in outcomes.items():
            if use == GATE:
                self._reached[scenario] = max(self._reached.get(scenario, 0), marks.shape[1])

    def _all(self, sha256: str, entry: SuiteEntry, use: str = GATE) -> Marks:
        return self._outcomes.get((use, sha256, entry.scenario.id), NO_MARKS)

    def ordered(self, entry: SuiteEntry, *checkpoints: str) -> int:
        """The look that it reached. An episode before that which is absent is an error.

        Of imported episodes, it is as many as each of these checkpoints has.
        """
        if entry.imported:
            return int(min(self._all(sha256, entry).shape[1] for sha256 in checkpoints))
        count, reached = next_look(self._suite, entry), min(self._reached.get(entry.scenario.id, 0), entry.episodes)
        while count < reached:
            count = next_look(self._suite, entry, count)
        return count

    def marks(self, sha256: str, entry: SuiteEntry, count: int) -> Marks:
        return first(self._all(sha256, entry), count)

    def tally(self, sha256: str, entry: SuiteEntry) -> OutcomeCounts:
        return OutcomeCounts.of(self.marks(sha256, entry, self.ordered(entry, sha256)))

    def rates(self, sha256: str, entry: SuiteEntry) -> tuple[Rate, Rate]:
        return self.tally(sha256, entry).rates(self._confidence, may_stop(self._suite, entry))

    def mirrored(self, sha256: str, entry: SuiteEntry) -> Rate:
        """Success on the correlation's episodes."""
        marks = self._all(sha256, entry, CORRELATION)
        marks = marks if entry.imported else first(marks, self._suite.correlation_episodes)
        return OutcomeCounts.of(marks).rates(self._confidence)[0]
