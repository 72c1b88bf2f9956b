"""Run a search's episodes, and keep only how each ended and how near it came to failing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.failure_modes import find_failure_mode_test
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_specs import FaultSpec
from simgate.search.nearness import EVERY_TRACE, NearnessMeter
from simgate.search.tail.jobs import Attempt, AttemptResult
from simgate.search.tail.space import FaultSpace
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import GateSettings

CRASH = "crash"
UNFINISHED = "unfinished"
_MODES_BY_MONITOR = {
    "person_force_n": "person_contact",
    "speed_near_person_m_s": "speed_near_person",
    "drops": "grip_loss",
    "contacts": "collision",
    "peak_force_n": "force_spike",
    "keep_out_entries": "keep_out",
    "task_violations": "violation",
}
"""The name of a failure in which a monitor passed its limit. Of several, the first counts."""


class SearchEpisodes:
    """Runs attempts on the candidate or the baseline. Nothing is read from the episode store, or written to it."""

    def __init__(
        self,
        workspace: WorkspaceFolder,
        runtime: Runtime,
        task: TaskSpec,
        candidate: Checkpoint,
        baseline: Checkpoint | None,
        on_episode: Callable[[], None],
    ) -> None:
        self._workspace = workspace
        self._runtime = runtime
        self._task = task
        self._candidate = candidate
        self._baseline = baseline
        self._on_episode = on_episode
        self._gate = workspace.settings.gate
        self._meter = NearnessMeter(task, self._gate.violation_limits, usual=[])

    def calibrate(self, seeds: Sequence[int]) -> tuple[list[AttemptResult], list[Outcome]]:
        """Run the candidate with no fault, which sets the zero of nearness. Also return the good, traced outcomes."""
        endings = dict(self._dispatch([self._episode((), seed, on_baseline=False) for seed in seeds]))
        limits = self._gate.violation_limits
        outcomes = [endings[index] for index in range(len(seeds))]
        good = [outcome for outcome in outcomes if isinstance(outcome, Outcome) and outcome.is_good(limits)]
        self._meter = NearnessMeter(self._task, limits, good)
        return [self._result(outcome) for outcome in outcomes], good

    def run(self, space: FaultSpace, attempts: Sequence[Attempt]) -> list[AttemptResult]:
        """Return the result of each attempt."""
        episodes = [
            self._episode(space.faults(attempt.case), attempt.seed, attempt.on_baseline) for attempt in attempts
        ]
        results = {index: self._result(ending) for index, ending in self._dispatch(episodes)}
        return [results[index] for index in range(len(attempts))]

    def _episode(self, faults: Sequence[FaultSpec], seed: int, on_baseline: bool) -> Episode:
        checkpoint = self._baseline if on_baseline else self._candidate
        assert checkpoint
        return Episode(checkpoint, draw_episode(faults, seed))

    def _dispatch(self, episodes: Sequence[Episode]) -> Iterator[tuple[int, Outcome | EpisodeError]]:
        workspace = self._workspace
        endings = dispatch_episodes(episodes, self._runtime, workspace.settings.rollout, workspace, EVERY_TRACE)
        with closing(endings):
            for index, ending in endings:
                self._on_episode()
                yield index, ending

    def _result(self, ending: Outcome | EpisodeError) -> AttemptResult:
        if isinstance(ending, EpisodeError):
            return (
                AttemptResult(nearness=1.0, mode=CRASH) if ending.crash_outcome else AttemptResult(error=ending.error)
            )
        return AttemptResult(self._meter.nearness(ending), failure_mode(ending, self._task, self._gate))


def failure_mode(outcome: Outcome, task: TaskSpec, gate: GateSettings) -> str | None:
    """Name how an episode failed, or return None if it succeeded with no violation. The task's own modes come first."""
    limits = gate.violation_limits
    if outcome.is_good(limits):
        return None
    for mode in task.failure_modes:
        mode_test = find_failure_mode_test(mode, task)
        if mode_test and mode_test.test(outcome, gate):
            return mode
    if outcome.falls:
        return "fall"
    measured = outcome.stored()
    for monitor, mode in _MODES_BY_MONITOR.items():
        if measured[monitor] > limits[monitor]:
            return mode
    return outcome.seen_modes[0] if outcome.seen_modes else UNFINISHED
