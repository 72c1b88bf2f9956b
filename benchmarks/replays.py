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
from simgate.engines.batched_task import load_batched_task
from simgate.engines.mujoco.batched_stepper import BatchedStepper
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.engine import MujocoBatchedEnv
from simgate.engines.mujoco.profiler import disable_profiler_and_log
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.rollout.replay import episode_from_row
from simgate.rollout.table import EPISODES
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

_WHOLE_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_SERVOS = int(mujoco.mjtState.mjSTATE_CTRL)
_PUSHES = int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)
_EPISODES_IN_MEMORY = 256
"""The inputs of this many episodes are built together. Building them is not timed."""
_BATCHED_SLOTS = 128
_CLASS_SLOTS = 64


@dataclass
class Recording:
    """All that MuJoCo needs to take one episode's physics steps again."""

    model: mujoco.MjModel
    start_state: Floats
    controls: list[Floats] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    """The number of physics steps for which each control was applied."""
    pushes: dict[int, Floats] = field(default_factory=dict)
    """The external forces on all bodies, by the index of the control that they came with."""

    def inputs(self) -> Floats:
        """Return the controls in the shape that `mujoco.rollout` takes, (1, physics steps, width)."""
        rows = np.array(self.controls)
        if self.pushes:
            pushes = np.zeros((len(rows), 6 * self.model.nbody))
            pushes[list(self.pushes)] = list(self.pushes.values())
            rows = np.column_stack([rows, pushes])
        return np.repeat(rows, self.steps, axis=0)[None]


class _BatchedRecorder(BatchedStepper):
    """A stepper for a batched task that adds each of its episodes to `recordings`."""

    recordings: list[Recording]
    recording_by_slot: dict[int, Recording]

    def start(self, slot: int, draw: Draw) -> None:
        super().start(slot, draw)
        recording = Recording(copy.copy(self.simulations[slot].model), self.states[slot].copy())
        self.recording_by_slot[slot] = recording
        self.recordings.append(recording)

    def _step_together(self, slots: Ints, before: Floats, targets: Floats) -> tuple[Floats, Floats]:
        for slot, target in zip(slots.tolist(), targets, strict=True):
            recording = self.recording_by_slot[slot]
            recording.controls.append(target)
            recording.steps.append(self._substeps)
        return super()._step_together(slots, before, targets)


class _ClassRecorder(ClassStepper):
    """A stepper for a task class that adds each of its episodes to `recordings`."""

    recordings: list[Recording]

    def start(self, slot: int, draw: Draw) -> None:
        super().start(slot, draw)
        simulation = self.simulations[slot]
        start_state = np.zeros(mujoco.mj_stateSize(simulation.model, _WHOLE_STATE))
        mujoco.mj_getState(simulation.model, simulation.data, start_state, _WHOLE_STATE)
        recording = Recording(simulation.model, start_state)
        self.recordings.append(recording)
        take_steps = partial(_record_and_step, recording)
        simulation.step = partial(simulation.step, take_steps=take_steps)  # type: ignore[method-assign]


def _record_and_step(recording: Recording, model: mujoco.MjModel, data: mujoco.MjData, steps: int) -> None:
    if data.xfrc_applied.any():
        recording.pushes[len(recording.controls)] = data.xfrc_applied.flatten()
    recording.controls.append(data.ctrl.copy())
    recording.steps.append(steps)
    mujoco.mj_step(model, data, steps)


def record_episodes(workspace: WorkspaceFolder) -> list[Recording]:
    """Run again each episode that the rollout stage has run, and return their recordings."""
    episodes = pl.concat(EPISODES.read(path) for path in (workspace.results.episodes, workspace.results.idle))
    [task_name] = episodes["task"].unique()
    task = tasks_of(workspace)[task_name]

    # Episodes can share a batch if they have the same checkpoint and their scenes have the same structure.
    uses_images = False
    draws_by_batch = defaultdict(list)
    for row in episodes.unique("key", maintain_order=True).iter_rows(named=True):
        episode = episode_from_row(row)
        structure = structure_of(episode.draw, uses_images, task.spec.builds)
        draws_by_batch[episode.checkpoint, structure].append(episode.draw)

    recordings: list[Recording] = []
    for (checkpoint_name, structure), draws in draws_by_batch.items():
        stepper: _BatchedRecorder | _ClassRecorder
        if task.source.is_batched:
            stepper = _BatchedRecorder(load_batched_task(task.source, structure), _BATCHED_SLOTS)
            stepper.recording_by_slot = {}
        else:
            stepper = _ClassRecorder(task.source, _CLASS_SLOTS, structure)
        stepper.recordings = recordings
        checkpoint = read_checkpoint(workspace.checkpoints / checkpoint_name, workspace)
        policy = load_policy(checkpoint.policy_spec(workspace))
        queue = [QueuedEpisode(index, 0, draw) for index, draw in enumerate(draws)]
        list(run_episodes(MujocoBatchedEnv(stepper), [policy], queue))
    return recordings


def time_replay(recordings: list[Recording], cores: int) -> float:
    """Replay each episode in one C call, on one thread a core, and return the seconds that they all take."""
    per_thread = threading.local()

    def replay(episode: tuple[Recording, Floats]) -> None:
        recording, inputs = episode
        model = recording.model
        sizes = (model.nbody, model.ngeom)
        if getattr(per_thread, "sizes", None) != sizes:  # A thread reuses its data for models of the same size.
            per_thread.sizes = sizes
            per_thread.data = mujoco.MjData(model)
            per_thread.runner = mujoco.rollout.Rollout(nthread=0)
            disable_profiler_and_log()  # As the engine does.
        per_thread.runner.rollout(
            [model],
            [per_thread.data],
            recording.start_state[None],
            inputs,
            control_spec=(_SERVOS | _PUSHES) if recording.pushes else _SERVOS,
            skip_checks=True,
            nstep=inputs.shape[1],
        )

    total_s = 0.0
    with ThreadPoolExecutor(cores) as pool:
        for first in range(0, len(recordings), _EPISODES_IN_MEMORY):
            chunk = recordings[first : first + _EPISODES_IN_MEMORY]
            episodes = [(recording, recording.inputs()) for recording in chunk]
            started = time.perf_counter()
            list(pool.map(replay, episodes))
            total_s += time.perf_counter() - started
    return total_s
