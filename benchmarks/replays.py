"""Record the episodes of a rollout stage, so that bare MuJoCo can take the very same physics steps again."""

import copy
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import mujoco
import mujoco.rollout
import numpy as np
import polars as pl

from simgate.arrays import Floats, Ints
from simgate.engines.batched_task import load_batched
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.engine import MujocoBatchedEnv
from simgate.engines.mujoco.profiler import quieten
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import QueuedEpisode, run_episodes
from simgate.rollout.replay import recorded
from simgate.rollout.table import EPISODES
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

_WHOLE_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_SERVOS = int(mujoco.mjtState.mjSTATE_CTRL)
_PUSHES = int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)
_AT_ONCE = 256
"""Episodes whose inputs are in memory together. Making those is not timed."""


@dataclass
class Recording:
    model: mujoco.MjModel
    start: Floats
    controls: list[Floats] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    """For how many physics steps each of the controls held."""
    pushes: dict[int, Floats] = field(default_factory=dict)
    """By the place of a control that came with an outside force."""

    def inputs(self) -> Floats:
        """Return what `mujoco.rollout` takes as the control at each step."""
        rows = np.array(self.controls)
        if self.pushes:
            pushes = np.zeros((len(rows), 6 * self.model.nbody))
            pushes[list(self.pushes)] = list(self.pushes.values())
            rows = np.column_stack([rows, pushes])
        return np.repeat(rows, self.steps, axis=0)[None]


class _BatchedRecorder(BatchedStepper):
    recordings: list[Recording]
    _current: dict[int, Recording]

    def start(self, slot: int, draw: Draw) -> None:
        super().start(slot, draw)
        self._current[slot] = Recording(copy.copy(self.worlds[slot].model), self.states[slot].copy())
        self.recordings.append(self._current[slot])

    def _step_together(self, slots: Ints, before: Floats, targets: Floats) -> tuple[Floats, Floats]:
        for slot, target in zip(slots.tolist(), targets, strict=True):
            self._current[slot].controls.append(target)
            self._current[slot].steps.append(self._substeps)
        return super()._step_together(slots, before, targets)


class _ClassRecorder(ClassStepper):
    recordings: list[Recording]

    def start(self, slot: int, draw: Draw) -> None:
        super().start(slot, draw)
        world = self.worlds[slot]
        recording = Recording(world.model, np.zeros(mujoco.mj_stateSize(world.model, _WHOLE_STATE)))
        mujoco.mj_getState(world.model, world.data, recording.start, _WHOLE_STATE)
        self.recordings.append(recording)
        world.step = partial(world.step, take_steps=partial(_record_and_step, recording))  # type: ignore[method-assign]


def _record_and_step(recording: Recording, model: mujoco.MjModel, data: mujoco.MjData, steps: int) -> None:
    if data.xfrc_applied.any():
        recording.pushes[len(recording.controls)] = data.xfrc_applied.flatten()
    recording.controls.append(data.ctrl.copy())
    recording.steps.append(steps)
    mujoco.mj_step(model, data, steps)


def record(workspace: WorkspaceFolder) -> list[Recording]:
    """Run again each episode that the stage has run."""
    episodes = pl.concat(EPISODES.read(path) for path in (workspace.results.episodes, workspace.results.idle))
    [task] = (tasks_of(workspace)[name] for name in episodes["task"].unique())
    groups = defaultdict(list)
    for episode in map(recorded, episodes.unique("key", maintain_order=True).iter_rows(named=True)):
        groups[episode.checkpoint, structure_of(episode.draw, False, task.spec.builds)].append(episode.draw)
    recordings: list[Recording] = []
    for (name, structure), draws in groups.items():
        stepper: _BatchedRecorder | _ClassRecorder
        if task.source.is_batched:
            stepper = _BatchedRecorder(load_batched(task.source, structure), 128)
            stepper._current = {}
        else:
            stepper = _ClassRecorder(task.source, 64, structure)
        stepper.recordings = recordings
        policy = load_policy(read_checkpoint(workspace.checkpoints / name, workspace).policy_spec(workspace))
        list(
            run_episodes(
                MujocoBatchedEnv(stepper), [policy], [QueuedEpisode(index, 0, draw) for index, draw in enumerate(draws)]
            )
        )
    return recordings


def replay_s(recordings: list[Recording], cores: int) -> float:
    """Return the time that one C call for each episode takes, on one thread a core."""
    of_thread = threading.local()

    def replay(episode: tuple[Recording, Floats]) -> None:
        recording, inputs = episode
        model = recording.model
        if getattr(of_thread, "sizes", None) != (model.nbody, model.ngeom):
            of_thread.sizes = model.nbody, model.ngeom
            of_thread.data = mujoco.MjData(model)
            of_thread.runner = mujoco.rollout.Rollout(nthread=0)
            quieten()  # As the engine does.
        of_thread.runner.rollout(
            [model],
            [of_thread.data],
            recording.start[None],
            inputs,
            control_spec=_SERVOS | (_PUSHES if recording.pushes else 0),
            skip_checks=True,
            nstep=inputs.shape[1],
        )

    total_s = 0.0
    with ThreadPoolExecutor(cores) as pool:
        for first in range(0, len(recordings), _AT_ONCE):
            episodes = [(recording, recording.inputs()) for recording in recordings[first : first + _AT_ONCE]]
            started = time.perf_counter()
            list(pool.map(replay, episodes))
            total_s += time.perf_counter() - started
    return total_s
