"""The counts of episodes at which a scenario may stop, and each scenario's outcomes up to the count that it reached.

A scenario that may stop early is analysed after 80 episodes, and then each time that it has run half as many again.
One that shares a budget starts at 20 and takes smaller steps, so that little of the budget goes to waste. In both cases
its bounds are betting bounds, which are valid at any stopping time. Any other scenario has exact bounds.
"""

from simgate.gate.outcomes import NO_FLAGS, OutcomeArrays, OutcomeCounts, OutcomeFlags, first_flags
from simgate.gate.rates import Rate
from simgate.scenarios.draws import CORRELATION, GATE
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.stats.design import fixed_sample_size
from simgate.workspace.settings import MAX_EPISODES

FIRST_ANALYSIS_COUNT = 80
"""Just enough episodes to pass a checkpoint with no failure at the default thresholds."""
FIRST_SHARED_COUNT = 20
"""Enough episodes to hold a checkpoint that always fails, among hundreds of scenarios."""


def shares_budget(suite: Suite, entry: SuiteEntry) -> bool:
    """Return whether only the suite's budget limits the scenario. One that states its own count keeps to that."""
    has_own_count = entry.scenario.episodes is not None or entry.imported
    return bool(suite.episode_budget) and entry.role == "thresholds" and not has_own_count


def most_episodes(suite: Suite, entry: SuiteEntry) -> int:
    """Return the count of episodes beyond which the scenario never runs."""
    return MAX_EPISODES if shares_budget(suite, entry) else entry.episodes


def may_stop(suite: Suite, entry: SuiteEntry) -> bool:
    """Return whether the scenario's count of episodes is open, so that its bounds must be valid at any count.

    A scenario without thresholds has nothing to decide early, and runs its fixed count.
    """
    if entry.imported:
        return True  # More episodes can be imported at any time, so no count of those was fixed beforehand.
    if shares_budget(suite, entry):
        return True
    return suite.stop_early and entry.role == "thresholds" and entry.episodes > FIRST_ANALYSIS_COUNT


def next_analysis_count(suite: Suite, entry: SuiteEntry, done: int = 0) -> int:
    """Return the count of episodes at the scenario's next analysis, once it has run `done` of them."""
    if not may_stop(suite, entry):
        return entry.episodes
    if not shares_budget(suite, entry):
        count = max(done * 3 // 2, FIRST_ANALYSIS_COUNT)
    elif done < FIRST_ANALYSIS_COUNT:
        count = max(done * 2, FIRST_SHARED_COUNT)
    else:
        count = done * 5 // 4
    return min(count, most_episodes(suite, entry))


def fixed_design_count(entry: SuiteEntry, confidence: float) -> int | None:
    """Return the count of episodes that would serve all of the scenario's thresholds, were it fixed beforehand.

    It is a yardstick for early stopping. Return None where a threshold is too strict for any practical count.
    """
    allowed_rates = [1 - entry.success_at_least]
    if entry.has_violations:
        allowed_rates.append(entry.violations_at_most)
    counts = []
    for allowed_rate in allowed_rates:
        count = fixed_sample_size(round(allowed_rate, 9), confidence, MAX_EPISODES // 10)
        if count is None:
            return None
        counts.append(count)
    return max(counts)


class InterimAnalyses:
    """How far each scenario has run, and its rates under the bounds that fit how it got there."""

    def __init__(self, suite: Suite, outcomes: OutcomeArrays, confidence: float) -> None:
        self._suite = suite
        self._outcomes = outcomes
        self._confidence = confidence
        # For each scenario, the most episodes that any checkpoint has.
        self._longest_runs: dict[str, int] = {}
        for (use, _, scenario), flags in outcomes.items():
            if use == GATE:
                self._longest_runs[scenario] = max(self._longest_runs.get(scenario, 0), flags.shape[1])

    def requested_count(self, entry: SuiteEntry, *checkpoint_hashes: str) -> int:
        """Return how many episodes of the scenario were requested: the count at the last analysis that it reached.

        An episode below that count which is absent is an error. For an imported scenario, return as many episodes as
        every one of these checkpoints has.
        """
        if entry.imported:
            return int(min(self._all_flags(sha256, entry).shape[1] for sha256 in checkpoint_hashes))
        reached = min(self._longest_runs.get(entry.scenario.id, 0), most_episodes(self._suite, entry))
        count = next_analysis_count(self._suite, entry)
        while count < reached:
            count = next_analysis_count(self._suite, entry, count)
        return count

    def flags(self, sha256: str, entry: SuiteEntry, count: int) -> OutcomeFlags:
        """Return the outcomes of a checkpoint's first `count` episodes of the scenario."""
        return first_flags(self._all_flags(sha256, entry), count)

    def outcome_counts(self, sha256: str, entry: SuiteEntry) -> OutcomeCounts:
        """Count the outcomes of a checkpoint's requested episodes of the scenario."""
        requested = self.requested_count(entry, sha256)
        return OutcomeCounts.of(self.flags(sha256, entry, requested))

    def rates(self, sha256: str, entry: SuiteEntry) -> tuple[Rate, Rate]:
        """Return a checkpoint's success rate and its violation rate in the scenario."""
        return self.outcome_counts(sha256, entry).rates(self._confidence, anytime=may_stop(self._suite, entry))

    def correlation_rate(self, sha256: str, entry: SuiteEntry) -> Rate:
        """Return a checkpoint's success rate on the scenario's episodes for the sim-to-real correlation."""
        flags = self._all_flags(sha256, entry, CORRELATION)
        if not entry.imported:
            flags = first_flags(flags, self._suite.correlation_episodes)
        success, _ = OutcomeCounts.of(flags).rates(self._confidence)
        return success

    def _all_flags(self, sha256: str, entry: SuiteEntry, use: str = GATE) -> OutcomeFlags:
        return self._outcomes.get((use, sha256, entry.scenario.id), NO_FLAGS)
