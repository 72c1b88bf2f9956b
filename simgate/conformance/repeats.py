"""Run the same seeds twice, the second time in a fresh worker, in other slots and at another batch size."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from simgate.conformance.cases.mechanics import shove
from simgate.errors import SimgateError
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.loop.traces import SENT, TracedOutcome, TraceLevel
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.schema import Scenario
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import end_shared_workers
from simgate.workspace.folder import WorkspaceFolder

EPISODES = 16
SECOND_BATCH = 10
"""There are fewer slots than episodes, so that each slot is used again."""
TOLERANCE = 0.01
"""How far an observation or an action may differ, in its own unit, for two episodes to count as the same."""
BENCH_FAULTS = {
    "push": shove() | {"force_n": {"uniform": [6, 9]}},
    "added_mass": {"target": "crate", "mass_kg": {"uniform": [0, 0.1]}},
    "weak_gain": {"share": {"uniform": [0.3, 1]}},
    "sensor_noise": {"target": "angle", "std": 0.05},
}
"""These make each of the bench's seeds an episode of its own, in which nothing is chaotic."""

_SLOT_SHIFT = 4
"""The second run starts with so many other seeds, which moves every episode to another slot."""


@dataclass(frozen=True)
class Agreement:
    """How two runs of the same episodes compare."""

    episodes: int
    identical: int
    """How many episodes are the same in every recorded bit."""
    beyond_tolerance: int
    """How many differ by more than TOLERANCE at some tick, or in their length or their success."""
    other_starts: int
    """How many of those already differ in their first observation, where rounding cannot be the cause."""
    greatest_difference: float
    """The greatest difference of an observation or an action, over the ticks that both runs have."""

    @property
    def level(self) -> Literal["exact", "tolerance", "statistical"]:
        """How closely the runs agree. `statistical` means that at most their rates do."""
        if self.identical == self.episodes:
            return "exact"
        return "statistical" if self.beyond_tolerance else "tolerance"


def run_twice(
    workspace: WorkspaceFolder, checkpoint: Checkpoint, runtime: Runtime, faults: Mapping[str, Any]
) -> Agreement:
    """Run episodes of the checkpoint's task twice, and compare them tick by tick. Nothing is stored."""
    spec = tasks_of(workspace)[checkpoint.task].spec
    fault_specs = Scenario.of(spec, id="repeats", faults=dict(faults)).fault_specs
    episodes = [Episode(checkpoint, draw_episode(fault_specs, seed)) for seed in range(_SLOT_SHIFT + EPISODES)]
    first = _run(workspace, runtime, episodes[_SLOT_SHIFT:], batch=EPISODES)
    second = _run(workspace, runtime, episodes, batch=SECOND_BATCH)[_SLOT_SHIFT:]
    return compare_runs(first, second, list(spec.observations))


def compare_runs(
    first: Sequence[TracedOutcome], second: Sequence[TracedOutcome], observations: Sequence[str]
) -> Agreement:
    """Compare two runs of the same episodes. The tolerance applies to the named observations and to the action."""
    identical = 0
    beyond_tolerance = 0
    other_starts = 0
    greatest_difference = 0.0
    for before, after in zip(first, second, strict=True):
        difference = _greatest_difference(before, after, [*observations, SENT])
        ends_alike = before.success == after.success and before.duration_s == after.duration_s
        identical += _are_identical(before, after)
        beyond_tolerance += difference > TOLERANCE or not ends_alike
        other_starts += _greatest_difference(before, after, observations, ticks=1) > TOLERANCE
        greatest_difference = max(greatest_difference, difference)
    return Agreement(len(first), identical, beyond_tolerance, other_starts, greatest_difference)


def _run(workspace: WorkspaceFolder, runtime: Runtime, episodes: list[Episode], batch: int) -> list[TracedOutcome]:
    """Run the episodes in one new worker, and return their outcomes in order."""
    settings = workspace.settings.rollout.model_copy(update={"workers": 1, "batch": batch, "retries": 0})
    # Every frame of a long episode would fill the memory. A frame that differs shows in the action.
    recording: TraceLevel = "signals" if runtime.shows_images_to(episodes[0].checkpoint) else "all"
    end_shared_workers()
    results = dict(dispatch_episodes(episodes, runtime, settings, workspace, recording))
    outcomes = []
    for _, result in sorted(results.items()):
        if isinstance(result, EpisodeError):
            raise SimgateError(f"An episode ended in an error: {result.error.rstrip('.')}.")
        assert isinstance(result, TracedOutcome)
        outcomes.append(result)
    return outcomes


def _are_identical(before: TracedOutcome, after: TracedOutcome) -> bool:
    if before.stored() != after.stored() or before.trace.keys() != after.trace.keys():
        return False
    return all(np.array_equal(values, after.trace[name], equal_nan=True) for name, values in before.trace.items())


def _greatest_difference(
    before: TracedOutcome, after: TracedOutcome, signals: Iterable[str], ticks: int | None = None
) -> float:
    """Return the greatest difference of the signals in the first `ticks`, or in all that both episodes have."""
    greatest = 0.0
    for name in before.trace.keys() & after.trace.keys() & set(signals):
        shared_ticks = min(len(before.trace[name]), len(after.trace[name]))
        differences = np.abs(before.trace[name][:shared_ticks] - after.trace[name][:shared_ticks])
        greatest = max(greatest, float(differences[:ticks].max(initial=0.0)))
    return greatest
