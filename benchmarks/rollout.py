"""The rollout stage of a night on the example against bare MuJoCo, and the time that `simgate --help` takes.

Usage: python benchmarks/rollout.py

The bare side replays the very same episodes: their models, start states and recorded servo targets, in one C call each,
on one thread a core. It has no policy, no fault, no monitor and no start-up, and it keeps the solver's warm start.
"""

import copy
import shutil
import statistics
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import mujoco
import mujoco.rollout
import numpy as np
from example import SIMGATE, run_stages, scratch_workspace, timed

from simgate.arrays import Floats, Ints
from simgate.engines.catalogue import ENGINES
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.engine import MujocoEnvs
from simgate.engines.mujoco.profiler import quieten
from simgate.experiments.replay import recorded
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.episodes import EPISODES
from simgate.rollout.loop import Job, run_episodes
from simgate.tasks.batched import build_task
from simgate.tasks.scene import BatchedTask, substeps
from simgate.tasks.zoo import zoo_task
from simgate.workspace import Workspace

Replay = tuple[mujoco.MjModel, Floats, Floats]
"""A model, its start, and its servo targets at each step."""


@dataclass
class Recording:
    model: mujoco.MjModel
    start: Floats
    targets: list[Floats] = field(default_factory=list)


class Recorder(BatchedStepper):
    def __init__(self, task: BatchedTask, size: int) -> None:
        super().__init__(task, size)
        self.recordings: list[Recording] = []
        self._current: dict[int, Recording] = {}

    def start(self, slot: int, draw: Draw) -> None:
        super().start(slot, draw)
        self._current[slot] = Recording(copy.copy(self.worlds[slot].model), self.states[slot].copy())
        self.recordings.append(self._current[slot])

    def _step_together(self, slots: Ints, before: Floats, targets: Floats) -> tuple[Floats, Floats]:
        for slot, target in zip(slots.tolist(), targets, strict=True):
            self._current[slot].targets.append(target)
        return super()._step_together(slots, before, targets)


def record(workspace: Workspace) -> list[Replay]:
    """Each episode that the stage has run."""
    groups, found = defaultdict(list), []
    for row in EPISODES.read(workspace.results.episodes).unique("key", maintain_order=True).iter_rows(named=True):
        one = recorded(row)
        groups[one.checkpoint, structure_of(one.draw, False)].append(one.draw)
    for (name, structure), drawn in groups.items():
        checkpoint = read_checkpoint(workspace.checkpoints / name, workspace)
        task = build_task(zoo_task(checkpoint.task), structure)
        envs = Recorder(task, 128)
        jobs = [Job(index, 0, one) for index, one in enumerate(drawn)]
        list(run_episodes(MujocoEnvs(envs), [load_policy(checkpoint.policy_spec(workspace))], jobs))
        found += [(r.model, r.start[None], np.repeat(r.targets, substeps(task), axis=0)[None]) for r in envs.recordings]
    return found


def bare(episodes: list[Replay], cores: int) -> float:
    own = threading.local()

    def replay(episode: Replay) -> None:
        model, start, control = episode
        if getattr(own, "bodies", None) != model.nbody:
            own.data, own.runner, own.bodies = mujoco.MjData(model), mujoco.rollout.Rollout(nthread=0), model.nbody
            quieten()  # As the engine does.
        own.runner.rollout([model], [own.data], start, control, skip_checks=True, nstep=control.shape[1])

    started = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(replay, episodes))
    return time.perf_counter() - started


def stage(workspace: Workspace) -> float:
    for folder in (workspace.episodes, workspace.trajectories):
        shutil.rmtree(folder, ignore_errors=True)
    return timed(SIMGATE, "stage", "rollout", cwd=workspace.root)[0]


def main() -> None:
    cores, episodes, ratios = ENGINES["mujoco"].default_workers(), list[Replay](), []
    with scratch_workspace() as workspace:
        run_stages(workspace, "prepare", "ingest", "identify", "scenarios")
        for _ in range(3):
            ours_s = stage(workspace)
            episodes = episodes or record(workspace)
            steps, bare_s = sum(control.shape[1] for _, _, control in episodes), bare(episodes, cores)
            ratios.append(bare_s / ours_s)
            print(
                f"{len(episodes):,} episodes, {steps:,} steps, {cores} cores: the stage {steps / ours_s:,.0f} steps/s, "
                f"bare {steps / bare_s:,.0f} steps/s: {ratios[-1]:.0%}",
                flush=True,
            )
    print(f"The rollout runs at {statistics.median(ratios):.0%} of bare MuJoCo (median of 3).")
    help_s, python_s = (
        statistics.median(timed(*command)[0] for _ in range(15))
        for command in ((SIMGATE, "--help"), (sys.executable, "-c", ""))
    )
    print(
        f"simgate --help takes {help_s:.2f} s, which is {help_s / python_s:.1f} times an empty Python (median of 15)."
    )


if __name__ == "__main__":
    main()
