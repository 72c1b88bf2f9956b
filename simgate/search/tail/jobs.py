"""Run many lines of inquiry at once, so that they share each batch of episodes, and keep them within a budget.

A job is a generator. It yields the attempts that it wants run, is sent their results, and returns what it learnt.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from simgate.search.tail.space import Case

_EPISODES_FOR_A_JOB = 15
"""About what a job takes if it finds a failure. No more jobs are under way than the budget could see to their end."""


@dataclass(frozen=True)
class Attempt:
    """One episode that a search asks for."""

    case: Case
    seed: int
    on_baseline: bool = False


@dataclass(frozen=True)
class AttemptResult:
    """How an episode ended."""

    nearness: float = 0.0
    """How near it came to failing, from 0 to 1."""
    mode: str | None = None
    """How it failed, or None if it did not."""
    error: str | None = None
    """Why it has no outcome. That says nothing about the checkpoint."""

    @property
    def failed(self) -> bool:
        return self.mode is not None

    @property
    def passed(self) -> bool:
        return self.mode is None and self.error is None


_Learnt = TypeVar("_Learnt")
Job = Generator[list[Attempt], list[AttemptResult], _Learnt]
OnResult = Callable[[Attempt, AttemptResult], None]
RunAttempts = Callable[[Sequence[Attempt]], list[AttemptResult]]


class Scheduler:
    """Runs jobs in rounds. No attempt runs twice, and the episodes never exceed the budget."""

    def __init__(self, run: RunAttempts, budget: int, most_jobs: int) -> None:
        self._run = run
        self._budget = budget
        self.most_jobs = most_jobs
        self.results: dict[Attempt, AttemptResult] = {}
        self.reserved = 0
        """Episodes that are put by for later, and that no job gets now."""

    @property
    def episodes(self) -> int:
        """How many episodes have run."""
        return len(self.results)

    @property
    def available(self) -> int:
        return self._budget - self.reserved - self.episodes

    def work(
        self,
        next_job: Callable[[], Job[None] | None],
        on_result: OnResult,
        episodes_for_a_job: int = _EPISODES_FOR_A_JOB,
    ) -> None:
        """Run jobs until there is no more to do or to spend. `next_job` returns None if it has none for now."""
        waiting: dict[Job[None], list[Attempt]] = {}
        while True:
            room = min(self.most_jobs, max(self.available // episodes_for_a_job, 1))
            while len(waiting) < room and self.available > 0:
                job = next_job()
                if job is None:
                    break
                self._advance(job, None, waiting)
            if not waiting:
                return

            batch = self._affordable_batch(waiting)
            for attempt, result in zip(batch, self._run(batch) if batch else [], strict=True):
                self.results[attempt] = result
                on_result(attempt, result)
            for job in list(waiting):
                self._advance(job, [self.results[attempt] for attempt in waiting[job]], waiting)
            if not batch and not waiting:
                return

    def work_through(self, jobs: Iterable[Job[None]], on_result: OnResult, episodes_for_a_job: int = 1) -> None:
        """Run jobs that are known beforehand, in their order, as far as the budget goes."""
        remaining = iter(jobs)
        self.work(lambda: next(remaining, None), on_result, episodes_for_a_job)

    def _advance(
        self, job: Job[None], results: list[AttemptResult] | None, waiting: dict[Job[None], list[Attempt]]
    ) -> None:
        """Let a job go on until it ends, or asks for an attempt that has not run yet."""
        try:
            attempts = next(job) if results is None else job.send(results)
            while all(attempt in self.results for attempt in attempts):
                attempts = job.send([self.results[attempt] for attempt in attempts])
        except StopIteration:
            waiting.pop(job, None)
        else:
            waiting[job] = attempts

    def _affordable_batch(self, waiting: dict[Job[None], list[Attempt]]) -> list[Attempt]:
        """Return the new attempts of the waiting jobs, the oldest job's first. End each job that does not fit."""
        batch: dict[Attempt, None] = {}
        for job, attempts in list(waiting.items()):
            with_job = batch | dict.fromkeys(attempt for attempt in attempts if attempt not in self.results)
            if len(with_job) <= self.available:
                batch = with_job
            else:
                job.close()
                del waiting[job]
        return list(batch)
