"""Run the cases on one kind of task and one engine, and say which faults do not have their effect."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from simgate.conformance.bench import BENCH, bench_checkpoint, bench_workspace, resting_checkpoint
from simgate.conformance.bench_parts import PERIOD_S
from simgate.conformance.cases import CASES
from simgate.conformance.cases.case import Case
from simgate.conformance.cases.cell import TIME_LIMITS_S
from simgate.conformance.expectations import Mismatch
from simgate.faults.catalogue import FAULTS
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.traces import TracedOutcome
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.schema import Scenario
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import shared_workers

PLAIN = "no fault"
PLAIN_WITH_CAMERA = "no fault, with the camera"

_SEED = 1
_CAMERA_EPISODE_S = 3 * PERIOD_S


@dataclass(frozen=True)
class BenchKind:
    """A way to write the bench as a task, and the engine that runs it."""

    name: str
    """Its name among the checks of `simgate doctor --engine`."""
    title: str
    kind: str
    engine: str
    keys: Mapping[str, Any] = field(default_factory=dict)
    """The keys that override those of the kind's task.yaml."""


BENCH_KINDS = (
    BenchKind("mujoco", "MuJoCo class", "mujoco", "mujoco"),
    BenchKind("batched", "Batched on MuJoCo", "batched", "mujoco"),
    BenchKind("batched", "Batched on Isaac Lab", "batched", "isaaclab"),
    BenchKind("newton", "Isaac Lab task", "isaaclab", "isaaclab"),
    BenchKind("gymnasium", "Gymnasium on MuJoCo", "gymnasium", "gymnasium"),
)
"""These are the columns of the manual's table of faults by engine. Those of Isaac Lab run on Newton."""

_PHYSX_KEYS = {
    "id": "ConformanceBench-PhysX-v0",
    "import": "bench_physx",
    "objects": {"crate": "crate", "ball": "ball", "part": "part"},
    "part": None,
}
ON_PHYSX = BenchKind("physx", "Isaac Lab task on PhysX", "isaaclab", "isaaclab", _PHYSX_KEYS)
"""It needs Isaac Sim, and so the project's tests run its scene only on Newton."""


class Rig:
    """The bench as one kind of task, in a workspace of its own. Its episodes all run when the first is needed."""

    def __init__(self, root: Path, bench: BenchKind, python: str | None = None, can_render: bool = True) -> None:
        """Write the workspace into `root`. Unless it `can_render`, the faults of a camera are left out."""
        self.workspace = bench_workspace(root, bench.kind, python, **bench.keys)
        self._engine = bench.engine
        self._can_render = can_render
        tasks = tasks_of(self.workspace)
        names = list(tasks) if bench.kind == "batched" else [BENCH]
        self._specs = {name: tasks[name].spec for name in names}

    @cached_property
    def offered_faults(self) -> list[str]:
        """The faults that any of its tasks can apply."""
        left_out = set() if self._can_render else {case.name for case in CASES if case.uses_camera}
        offered = [fault for fault in FAULTS if any(spec.targets(fault) for spec in self._specs.values())]
        return [fault for fault in offered if fault not in left_out]

    @cached_property
    def cases(self) -> dict[str, Case]:
        """By fault: its first case whose task can apply all that the case needs."""
        cases: dict[str, Case] = {}
        for case in CASES:
            spec = self._specs.get(case.task)
            if spec and all(spec.targets(_catalogue_name(name)) for name in case.faults):
                cases.setdefault(_catalogue_name(case.name), case)
        return {fault: case for fault, case in cases.items() if fault in self.offered_faults}

    @cached_property
    def results(self) -> dict[str, Outcome | EpisodeError]:
        """The result of each case by its fault, and of the plain episodes that the cases are compared with."""
        # Each task and camera has its own checkpoint. Its episodes run together, since a scene is slow to build.
        batches: dict[tuple[str, bool], dict[str, Mapping[str, Any]]] = defaultdict(dict)
        batches[BENCH, False][PLAIN] = {}
        if any(case.uses_camera for case in self.cases.values()):
            batches[BENCH, True][PLAIN_WITH_CAMERA] = {}
        for fault, case in self.cases.items():
            batches[case.task, case.uses_camera][fault] = case.faults

        results = {}
        with shared_workers():
            for (task, uses_camera), faults_by_name in batches.items():
                results.update(self._run(task, uses_camera, faults_by_name))
        return results

    def problem_with(self, fault: str) -> str | None:
        """Return what is wrong with a fault's effect, or None if it is as expected."""
        if fault not in self.cases:
            return "no case checks it."
        case = self.cases[fault]
        episode = self.results[fault]
        plain = self.results[PLAIN_WITH_CAMERA if case.uses_camera else PLAIN]
        for result in (episode, plain):
            if isinstance(result, EpisodeError):
                return f"an episode ended in an error: {result.error.rstrip('.')}."
        assert isinstance(episode, TracedOutcome) and isinstance(plain, TracedOutcome)
        try:
            case.check(episode, plain)
        except Mismatch as mismatch:
            return str(mismatch)
        except KeyError as missing:
            return f"expected the signal {missing}, which the episode did not record."
        except IndexError:
            return f"expected a whole episode, and measured one of {episode.duration_s:g} s."
        return None

    def _run(
        self, task: str, uses_camera: bool, faults_by_name: Mapping[str, Mapping[str, Any]]
    ) -> dict[str, Outcome | EpisodeError]:
        checkpoint = self._checkpoint(task, uses_camera)
        time_limit_s = _CAMERA_EPISODE_S if uses_camera else TIME_LIMITS_S.get(task)
        episodes = []
        for faults in faults_by_name.values():
            scenario = Scenario.of(self._specs[task], id="conformance", faults=dict(faults))
            episodes.append(Episode(checkpoint, draw_episode(scenario.fault_specs, _SEED, time_limit_s)))

        workspace = self.workspace
        runtime = find_runtime(workspace, task, self._engine)
        names = list(faults_by_name)
        results = dispatch_episodes(episodes, runtime, workspace.settings.rollout, workspace, recording="all")
        return {names[index]: result for index, result in results}

    def _checkpoint(self, task: str, uses_camera: bool) -> Checkpoint:
        if task != BENCH:
            return resting_checkpoint(self.workspace, task, self.workspace.checkpoints)
        return bench_checkpoint(self.workspace, list(self._specs[task].images) if uses_camera else [])


def _catalogue_name(scenario_key: str) -> str:
    """Return a fault's name in the catalogue. A scenario's `parameters` are each a fault named `parameter`."""
    return "parameter" if scenario_key == "parameters" else scenario_key
