"""The whole `simgate rollout` command against bare MuJoCo, and the time that `simgate --help` takes.

Usage: python benchmarks/rollout.py [EPISODES_PER_SCENARIO]

The bare side replays the very same episodes: their models, start states and recorded servo targets, in one C call each,
on one thread a core. It has no policy, no fault, no monitor and no start-up, and it keeps the solver's warm start.
"""

import copy
import json
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import mujoco
import mujoco.rollout
import numpy as np
from example import SIMGATE, scratch_workspace, timed

from simgate.arrays import Floats, Ints
from simgate.faults.base import Draw
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.engines import ENGINES
from simgate.rollout.loop import Job, run_episodes
from simgate.rollout.mujoco_engine import MujocoEnvs
from simgate.scenarios.draws import draws
from simgate.scenarios.library import load_library
from simgate.tasks.builtin import BUILTIN
from simgate.tasks.scene import BuiltinTask, substeps
from simgate.workspace import Workspace


@dataclass
class Recording:
    model: mujoco.MjModel
    start: Floats
    targets: list[Floats] = field(default_factory=list)


class Recorder(MujocoEnvs):
    def __init__(self, task: BuiltinTask, size: int) -> None:
        super().__init__(task, size)
        self.recordings: list[Recording] = []
        self._current: dict[int, Recording] = {}

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        super().reset(slots, draws)
        for slot in slots.tolist():
            self._current[slot] = Recording(copy.copy(self.models[slot]), self.states[slot].copy())
            self.recordings.append(self._current[slot])

    def step(self, slots: Ints, actions: Floats) -> None:
        targets = self._task.control(self.states[slots, 1 : 1 + self._joints], actions)
        for slot, target in zip(slots.tolist(), targets, strict=True):
            self._current[slot].targets.append(target)
        super().step(slots, actions)


def record(workspace: Workspace, count: int) -> list[tuple[mujoco.MjModel, Floats, Floats]]:
    checkpoint = read_checkpoint(workspace.checkpoints / "robust", workspace.root)
    task, library = BUILTIN[checkpoint.task], load_library(workspace.scenarios)
    drawn = [one for scenario in library for one in draws(scenario, checkpoint.sha256, count)]
    envs, jobs = Recorder(task, 128), [Job(index, 0, one) for index, one in enumerate(drawn)]
    list(run_episodes(envs, [load_policy(checkpoint.policy_spec(workspace.root))], jobs))
    return [(r.model, r.start[None], np.repeat(r.targets, substeps(task), axis=0)[None]) for r in envs.recordings]


def bare(episodes: list[tuple[mujoco.MjModel, Floats, Floats]], cores: int) -> float:
    own = threading.local()

    def replay(episode: tuple[mujoco.MjModel, Floats, Floats]) -> None:
        model, start, control = episode
        if not hasattr(own, "data"):
            own.data, own.runner = mujoco.MjData(model), mujoco.rollout.Rollout(nthread=0)
        own.runner.rollout([model], [own.data], start, control, skip_checks=True, nstep=control.shape[1])

    started = time.perf_counter()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(replay, episodes))
    return time.perf_counter() - started


def main(count: int) -> None:
    cores = ENGINES["mujoco"].default_workers()
    with scratch_workspace() as workspace:
        episodes = record(workspace, count)
        steps = sum(control.shape[1] for _, _, control in episodes)
        print(f"{len(episodes):,} episodes, {steps:,} physics steps, {cores} cores")
        ratios = []
        for _ in range(3):
            for folder in (workspace.episodes, workspace.trajectories):
                shutil.rmtree(folder, ignore_errors=True)
            ours_s, answer = timed(SIMGATE, "rollout", "--episodes", str(count), "--json", cwd=workspace.root)
            assert (json.loads(answer)["ran"], json.loads(answer)["errors"]) == (len(episodes), 0)
            bare_s = bare(episodes, cores)
            ratios.append(bare_s / ours_s)
            print(
                f"simgate rollout {steps / ours_s:,.0f} steps/s, bare {steps / bare_s:,.0f} steps/s: {ratios[-1]:.0%}"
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
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 506)
