"""Run points of a scenario's space as episodes, and measure how near each came to failing."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from simgate.arrays import Floats
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.gate.risks import RiskQuestion
from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.episodes import RecordingOptions
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.runner import OnProgress
from simgate.rollout.runtime import Runtime
from simgate.search.nearness import EVERY_TRACE, NearnessMeter
from simgate.search.rare.sampling import Results
from simgate.search.rare.space import ScenarioSpace
from simgate.system.hashing import derive_seed
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder

_FIRST_BATCH = 32
"""These run first. They show early if nothing runs, and are the usual episodes that nearness is measured from."""
_LARGEST_BATCH = 20_000
_EXCURSION = "excursion"


@dataclass(frozen=True, slots=True)
class JudgedEpisode:
    """What an estimate needs of one episode. One that ended in an error has neither flag set."""

    unsuccessful: bool = False
    violation: bool = False
    error: str | None = None
    guide: float = math.nan


@dataclass(frozen=True)
class FailedEpisode:
    """An episode that had the event."""

    draw: Draw
    stored_outcome: dict[str, object]
    """Its columns of the episodes table."""
    distance: float
    """How far its point is from the middle of the scenario's distribution."""


@dataclass
class RiskRunner:
    """Runs the episodes of one estimate. Their seeds follow from its question, and are used for nothing else."""

    workspace: WorkspaceFolder
    runtime: Runtime
    checkpoint: Checkpoint
    spec: TaskSpec
    space: ScenarioSpace
    question: RiskQuestion
    on_progress: OnProgress
    judged: list[JudgedEpisode] = field(default_factory=list)
    likeliest_failure: FailedEpisode | None = None
    _meter: NearnessMeter | None = None
    _has_telling_gauge: bool = False
    _finished: int = 0

    def derived_seed(self, purpose: str | int) -> int:
        """Return the seed of the episode with this number, or of another purpose."""
        question = self.question
        asked = (question.event, question.metric or "", question.episodes, question.seed)
        return derive_seed("risk", question.checkpoint_sha256, question.conditions, *asked, purpose)

    def run(self, points: Floats) -> Results:
        """Run an episode at each point, on the next seeds."""
        first = len(self.judged)
        while len(self.judged) < first + len(points):
            start = len(self.judged) - first
            self._run_batch(points[start : start + (_LARGEST_BATCH if self.judged else _FIRST_BATCH)])
        judged = self.judged[first:]
        return Results(
            failed=np.array([self._has_event(episode) for episode in judged], dtype=bool),
            errors=np.array([episode.error is not None for episode in judged], dtype=bool),
            guide=np.array([episode.guide for episode in judged]),
        )

    @property
    def _limits(self) -> dict[str, float]:
        return dict(self.workspace.settings.gate.violation_limits)

    def _has_event(self, episode: JudgedEpisode) -> bool:
        return episode.violation or (episode.unsuccessful and self.question.event == "failure")

    def _run_batch(self, points: Floats) -> None:
        first = len(self.judged)
        draws = [self.space.draw_at(point, self.derived_seed(first + row)) for row, point in enumerate(points.tolist())]
        results = self._dispatch(draws)
        if first == 0:
            first_results = dict(results)
            self._begin([first_results[row] for row in range(len(draws))])
            results = iter(first_results.items())

        judged = {}
        for row, result in results:
            judged[row] = self._judge(result)
            if self._has_event(judged[row]):
                self._note_failure(draws[row], result, float(np.linalg.norm(points[row])))
        self.judged += [judged[row] for row in range(len(draws))]

    def _dispatch(self, draws: Sequence[Draw]) -> Iterator[tuple[int, Outcome | EpisodeError]]:
        episodes = [Episode(self.checkpoint, draw) for draw in draws]
        recording: RecordingOptions = EVERY_TRACE if self._is_guided_by_nearness else ""
        settings = self.workspace.settings.rollout
        with closing(dispatch_episodes(episodes, self.runtime, settings, self.workspace, recording)) as results:
            for row, result in results:
                self._finished += 1
                self.on_progress(self._finished, self.question.episodes)
                yield row, result

    @property
    def _is_guided_by_nearness(self) -> bool:
        return self.question.metric is None and self.space.dimensions > 0

    def _begin(self, first_results: Sequence[Outcome | EpisodeError]) -> None:
        errors = [result for result in first_results if isinstance(result, EpisodeError) and not result.crash_outcome]
        if len(errors) == len(first_results):
            raise InputError(f"Every episode of {self.checkpoint.name} ended in an error: {errors[0].error}")
        if self._is_guided_by_nearness:
            usual = [result for result in first_results if isinstance(result, Outcome)]
            if self.question.event == "violation":  # Then an episode need not succeed to be a usual one.
                usual = [replace(outcome, success=True) for outcome in usual]
            self._meter = NearnessMeter(self.spec, self._limits, usual)
            gauges = [self._meter.by_gauge(outcome) for outcome in usual]
            names = {name for shares in gauges for name in shares} - {_EXCURSION, "time"}
            self._has_telling_gauge = any(len({shares.get(name) for shares in gauges}) > 1 for name in names)

    def _judge(self, result: Outcome | EpisodeError) -> JudgedEpisode:
        if isinstance(result, Outcome):
            return JudgedEpisode(not result.success, result.violates(self._limits), guide=self._guide(result))
        if result.crash_outcome:  # A crash is the policy's own result, and the gate counts it as a violation.
            return JudgedEpisode(unsuccessful=True, violation=True)
        return JudgedEpisode(error=result.error)

    def _guide(self, outcome: Outcome) -> float:
        name = self.question.metric
        if name is None:
            return self._nearness(outcome)
        time_to_success_s = outcome.duration_s if outcome.success else self.spec.time_limit_s
        values = {PROGRESS: outcome.progress, TIME_TO_SUCCESS: time_to_success_s, **outcome.metrics}
        value = values.get(name, math.nan)
        return value if self.spec.all_metrics[name].better == "lower" else -value

    def _nearness(self, outcome: Outcome) -> float:
        """Return the highest gauge. The excursion is noisy, so it serves only a task that has no other."""
        gauges = self._meter.by_gauge(outcome) if self._meter else {}
        if self.question.event == "violation":
            gauges.pop("time", None)
        if self._has_telling_gauge:
            gauges.pop(_EXCURSION, None)
        return max(gauges.values(), default=math.nan)

    def _note_failure(self, draw: Draw, result: Outcome | EpisodeError, distance: float) -> None:
        """Keep the likeliest failure. The seed breaks a tie, so that the order in which episodes end does not."""
        likeliest = self.likeliest_failure
        if likeliest and (likeliest.distance, likeliest.draw.seed) < (distance, draw.seed):
            return
        if isinstance(result, Outcome):
            self.likeliest_failure = FailedEpisode(draw, result.stored(), distance)
        else:
            self.likeliest_failure = FailedEpisode(
                draw, {**(result.crash_outcome or {}), "crash": result.error}, distance
            )
