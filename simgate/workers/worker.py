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

from simgate.engines.global_generators import BUILD_SEED, scramble_globals, seeded_globals
from simgate.errors import describe_error
from simgate.faults.base import Structure
from simgate.policies.base import Policy
from simgate.policies.content import hash_content
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.system.remarks import relayed_remarks
from simgate.workers.open_scenes import OpenScenes
from simgate.workers.shard import Shard, ShardPolicy, encode_result

_HEARTBEAT_EVERY_S = 0.5


def serve(question: bytes, answers: IO[str]) -> None:
    """Run one encoded shard, and write each episode's result as it ends."""
    shard = Shard.decode(question)
    with relayed_remarks(answers):
        for episode_id, result in _run_shard(shard, _StatusWriter(answers)):
            answers.write(encode_result(episode_id, result))


def close() -> None:
    """Close the open scenes. This is called when there are no more shards to read."""
    _SCENES.close()


def _run_shard(shard: Shard, status: "_StatusWriter") -> Iterator[EpisodeResult]:
    policies, load_errors = _POLICIES.load(shard)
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
    open_structure = _SCENES.structure_of(shard.task)
    for structure in sorted(by_structure, key=lambda structure: structure != open_structure):
        episodes = by_structure[structure]
        env = _SCENES.env_for(shard, structure, len(episodes))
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


class _LoadedPolicies:
    """The policies that the last shards loaded, which the next are likely to need."""

    def __init__(self) -> None:
        self._policies: dict[str, Policy] = {}
        """With the one that was used most recently last."""
        self._capacity = 0
        """The most that one shard has needed at once, which is known to fit in memory."""

    def load(self, shard: Shard) -> tuple[dict[int, Policy], dict[int, EpisodeError]]:
        """Return the shard's policies that loaded, and an error for each that did not. Both are by index."""
        # An expert may be the very checkpoint that it labels, and must not share that policy's memory.
        keys = {index: repr((shard.policies[index], index == shard.expert)) for index in shard.needed_policies}
        self._capacity = max(self._capacity, len(keys))
        unneeded = [key for key in reversed(self._policies) if key not in keys.values()]
        for key in unneeded[self._capacity - len(keys) :]:
            del self._policies[key]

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
            policy = self._policies.pop(key, None) or load_policy(spec)
        if not spec.server and hash_content(Path(spec.folder)) != source.content_sha256:
            raise RuntimeError(f"the files in {spec.folder} changed after they were hashed")
        self._policies[key] = policy
        return policy


_POLICIES = _LoadedPolicies()
_SCENES = OpenScenes()
