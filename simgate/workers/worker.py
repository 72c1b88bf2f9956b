"""A rollout worker: a process that reads shards on stdin, and runs their episodes.

It writes four kinds of line: an episode's id when the episode starts, its result as JSON when it ends, a remark for
the user, and an empty line from time to time to show that it is alive.

It runs on Python 3.11, and imports only numpy, the engine and the policy's runtime.
"""

import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from simgate.engines.catalogue import ENGINES, open_env
from simgate.engines.global_generators import BUILD_SEED, scramble_globals, seeded_globals
from simgate.errors import describe_error
from simgate.faults.base import CAMERA, Structure
from simgate.policies.base import Policy
from simgate.policies.content import hash_content
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode, captures_images
from simgate.rollout.loop.monitors import EpisodeError
from simgate.system.remarks import relayed_remarks
from simgate.tasks.batched_env import BatchedEnv
from simgate.tasks.wave_env import WaveEnv
from simgate.workers.shard import Shard, ShardPolicy, encode_result

_HEARTBEAT_EVERY_S = 0.5

_MAX_CAMERA_BATCH = 32
"""On a CPU, more slots render no faster. On any device, a recording keeps every frame of each slot."""

_MAX_WAVES = 4
"""A scene that is slow to build is reused even if it is this many times smaller than a new one would be."""


def serve(question: bytes, answers: IO[str]) -> None:
    """Run one encoded shard, and write each episode's result as it ends."""
    shard = Shard.decode(question)
    with relayed_remarks(answers):
        for episode_id, result in _run_shard(shard, _StatusWriter(answers)):
            answers.write(encode_result(episode_id, result))


def close() -> None:
    """Close the open scene. This is called when there are no more shards to read."""
    _CACHE.close_env()


def _run_shard(shard: Shard, status: "_StatusWriter") -> Iterator[EpisodeResult]:
    policies, load_errors = _CACHE.load_policies(shard)
    expert = None
    expert_error = None
    if shard.expert is not None:
        expert = policies.get(shard.expert)
        expert_error = load_errors.get(shard.expert)

    # The loop gets only the policies that loaded, so the episodes are renumbered to match.
    positions = {index: position for position, index in enumerate(policies)}
    by_structure: dict[Structure, list[QueuedEpisode]] = defaultdict(list)
    for episode in shard.episodes:
        error = load_errors.get(episode.policy) or expert_error
        if error:
            yield episode.id, error
        else:
            takes_instruction = shard.policies[episode.policy].spec.takes_instruction
            renumbered = QueuedEpisode(episode.id, positions[episode.policy], episode.draw, takes_instruction)
            by_structure[shard.structure(episode)].append(renumbered)

    def on_tick() -> None:
        status.heartbeat()
        if shard.reseed_globals:
            scramble_globals()

    # The structure whose scene is already open goes first.
    for structure in sorted(by_structure, key=lambda structure: structure != _CACHE.structure):
        episodes = by_structure[structure]
        env = _CACHE.open_env(shard, structure, len(episodes))
        yield from run_episodes(
            env, list(policies.values()), episodes, shard.cell, shard.recording, on_tick, expert, status.announce_starts
        )


class _StatusWriter:
    """Tells the pool which episodes have started, and that the worker is alive."""

    def __init__(self, answers: IO[str]) -> None:
        self._answers = answers
        self._last_heartbeat = time.monotonic()

    def announce_starts(self, episodes: Sequence[QueuedEpisode]) -> None:
        self._answers.write("".join(f"{episode.id}\n" for episode in episodes))

    def heartbeat(self) -> None:
        now = time.monotonic()
        if now - self._last_heartbeat > _HEARTBEAT_EVERY_S:
            self._answers.write("\n")
            self._last_heartbeat = now


class _Cache:
    """The policies and the scene that the last shard left open, which the next shard is likely to need."""

    def __init__(self) -> None:
        self._policies: dict[str, Policy] = {}
        self._env: BatchedEnv | WaveEnv | None = None
        self._size = 0
        self.structure: Structure | None = None

    def load_policies(self, shard: Shard) -> tuple[dict[int, Policy], dict[int, EpisodeError]]:
        """Return the shard's policies that loaded, and an error for each that did not. Both are by index."""
        # An expert may be the very checkpoint that it labels, and must not share that policy's memory.
        keys = {index: repr((shard.policies[index], index == shard.expert)) for index in shard.needed_policies}
        self._policies = {key: policy for key, policy in self._policies.items() if key in keys.values()}

        policies = {}
        errors = {}
        for index, key in keys.items():
            try:
                policies[index] = self._load_policy(key, shard.policies[index])
            except Exception as error:
                traceback.print_exc()
                errors[index] = EpisodeError(f"the policy did not load: {describe_error(error)}")
        return policies, errors

    def _load_policy(self, key: str, source: ShardPolicy) -> Policy:
        spec = source.spec
        with seeded_globals(BUILD_SEED):
            policy = self._policies.get(key) or load_policy(spec)
        if not spec.server and hash_content(Path(spec.folder)) != source.content_sha256:
            raise RuntimeError(f"the files in {spec.folder} changed after they were hashed")
        self._policies[key] = policy
        return policy

    def open_env(self, shard: Shard, structure: Structure, episode_count: int) -> BatchedEnv | WaveEnv:
        """Return an environment for the episodes, which is the open one if its structure and size will do."""
        engine = ENGINES[shard.engine]
        max_size = shard.batch_size
        records_images = shard.recording == "all" or captures_images(shard.recording)
        if CAMERA in dict(structure) and (records_images or not engine.slow_start):
            max_size = min(max_size, _MAX_CAMERA_BATCH)
        size = min(max_size, episode_count)
        min_size = size / _MAX_WAVES if engine.slow_start else size
        if self._env and self.structure == structure and min_size <= self._size <= max_size:
            return self._env

        self.close_env()
        env: BatchedEnv | WaveEnv = open_env(shard.task, shard.engine, size, structure)
        self._env = env
        self._size = size if engine.slow_start else env.size  # A scene with many variants may have more slots.
        self.structure = structure
        print(f"simgate: built a scene for {size} environments", flush=True)
        return env

    def close_env(self) -> None:
        env = self._env
        self._env = None
        self.structure = None
        if env:
            env.close()


_CACHE = _Cache()
