"""Remember how one checkpoint's episodes ended, by case."""

import math
from collections import defaultdict
from collections.abc import Iterator

from simgate.search.tail.jobs import AttemptResult
from simgate.search.tail.space import Case, Stress


class History:
    """The results of every case that has been tried."""

    def __init__(self) -> None:
        self.by_case: dict[Case, list[AttemptResult]] = {}
        self._alone: defaultdict[int, dict[Stress, list[AttemptResult]]] = defaultdict(dict)

    def add(self, case: Case, result: AttemptResult) -> None:
        results = self.by_case.setdefault(case, [])
        results.append(result)
        if len(case) == 1:
            self._alone[case[0].axis][case[0]] = results

    def alone(self, axis: int) -> dict[Stress, list[AttemptResult]]:
        """Return the results of an axis with no other fault beside it."""
        return self._alone[axis]

    def failures_alone(self, axis: int) -> Iterator[Stress]:
        """Yield each stress of an axis under which, alone, any episode has failed."""
        for stress, results in self._alone[axis].items():
            if any(result.failed for result in results):
                yield stress

    def fails_alone(self, stress: Stress) -> bool:
        """Return whether this fault, or a milder level of it, has ever failed alone."""
        return any(stress.covers(failure) for failure in self.failures_alone(stress.axis))

    def nearness(self, case: Case) -> float:
        """Return how near the case came to failing, on average. It is 0 for one that has not been tried."""
        results = self.by_case.get(case)
        return math.fsum(result.nearness for result in results) / len(results) if results else 0.0
