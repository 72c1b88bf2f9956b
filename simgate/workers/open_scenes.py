"""The scenes that a worker keeps open between shards, since opening a task can cost as much as many episodes."""

import resource
import sys
from dataclasses import dataclass

from simgate.engines.catalogue import ENGINES, open_env
from simgate.faults.base import CAMERA, Structure
from simgate.rollout.loop.episodes import captures_images
from simgate.tasks.batched_env import BatchedEnv
from simgate.tasks.source import TaskSource
from simgate.tasks.wave_env import WaveEnv
from simgate.workers.shard import Shard

MAX_TASKS = 64
MAX_GROWTH_BYTES = 1 << 30
"""A worker keeps no further task open once its memory has grown by this much since it opened its first."""

_MAX_CAMERA_BATCH = 32
"""On a CPU, more slots render no faster. On any device, a recording keeps every frame of each slot."""

_MAX_WAVES = 4
"""A scene that is slow to build is reused even if it is this many times smaller than a new one would be."""


@dataclass(frozen=True)
class _Scene:
    env: BatchedEnv | WaveEnv
    task: TaskSource
    structure: Structure
    size: int
    can_wait: bool
    """Whether it may stay open while another task runs. One that has a GPU or an OpenGL context may not."""


class OpenScenes:
    """The last scene of each task, for as many tasks as fit."""

    def __init__(self) -> None:
        self._scenes: dict[str, _Scene] = {}
        """By task, with the one that was used most recently last."""
        self._capacity = MAX_TASKS
        self._peak_limit_bytes: int | None = None

    def structure_of(self, task: TaskSource) -> Structure | None:
        """Return the structure of the task's open scene, if it has one."""
        scene = self._scenes.get(task.name)
        return scene.structure if scene else None

    def env_for(self, shard: Shard, structure: Structure, episode_count: int) -> BatchedEnv | WaveEnv:
        """Return an environment for the episodes, which is the task's open one if its structure and size will do."""
        engine = ENGINES[shard.engine]
        has_camera = CAMERA in dict(structure)
        max_size = shard.batch_size
        records_images = shard.recording == "all" or captures_images(shard.recording)
        if has_camera and (records_images or not engine.slow_start):
            max_size = min(max_size, _MAX_CAMERA_BATCH)
        size = min(max_size, max(episode_count, engine.free_slots))
        min_size = size / _MAX_WAVES if engine.slow_start else size

        scene = self._scenes.pop(shard.task.name, None)
        is_alike = scene and scene.task == shard.task and scene.structure == structure
        if scene and not (is_alike and min_size <= scene.size <= max_size):
            scene.env.close()
            scene = None
        self._make_room()
        if scene is None:
            env: BatchedEnv | WaveEnv = open_env(shard.task, shard.engine, size, structure)
            print(f"simgate: built a scene for {size} environments", flush=True)
            size = size if engine.slow_start else env.size  # A scene with many variants may have more slots.
            scene = _Scene(env, shard.task, structure, size, can_wait=not (has_camera or engine.slow_start))
        self._scenes[shard.task.name] = scene
        return scene.env

    def _make_room(self) -> None:
        """Close other tasks' scenes. The tasks come round in turn, so the one that ran last will be needed latest."""
        for name in [name for name, scene in self._scenes.items() if not scene.can_wait]:
            self._scenes.pop(name).env.close()
        if not self._scenes:
            return
        peak_bytes = _peak_memory_bytes()
        if self._peak_limit_bytes is None:
            self._peak_limit_bytes = peak_bytes + MAX_GROWTH_BYTES
        elif peak_bytes > self._peak_limit_bytes:
            # A peak never falls, so only a further rise shows that the scenes which are left have grown.
            self._peak_limit_bytes = peak_bytes + MAX_GROWTH_BYTES // 16
            self._capacity = max(min(self._capacity - 1, len(self._scenes)), 1)
        while len(self._scenes) >= self._capacity:
            _, scene = self._scenes.popitem()
            scene.env.close()

    def close(self) -> None:
        """Close every scene."""
        while self._scenes:
            _, scene = self._scenes.popitem()
            scene.env.close()


def _peak_memory_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak << 10
