"""A rollout worker: a process that reads shards on stdin, and writes one JSON line for each episode that ends.

It writes an episode's id when that starts, and an empty line now and then to show that it is alive.
It runs on Python 3.11, and imports only numpy, the engine and the policy's runtime.
"""

import base64
import json
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from simgate.engines.catalogue import ENGINES, open_envs
from simgate.engines.global_generators import BUILD_SEED, seeded_globals, stir_globals
from simgate.errors import describe
from simgate.faults.base import CAMERA, Draw, FaultDraw, Structure
from simgate.faults.catalogue import structure_of
from simgate.policies.base import Policy, PolicySpec
from simgate.policies.content import hash_content
from simgate.policies.kinds import load_policy
from simgate.rollout.loop import traces
from simgate.rollout.loop.capture import CaptureOptions
from simgate.rollout.loop.episode_loop import EpisodeResult, QueuedEpisode, RecordingOptions, run_episodes
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.safety import CellRules
from simgate.tasks.batched_env import BatchedEnv
from simgate.tasks.source import TaskSource

_ALIVE_EVERY_S = 0.5
_CAMERA_BATCH = 32
"""On a CPU, more slots draw no faster, and each may keep its frames."""

_WAVES = 4
"""A scene that is slow to build is kept, though it holds only this fraction of the episodes that could run at once."""


@dataclass(frozen=True)
class Shard:
    task: TaskSource
    builds: Sequence[str]
    """As the task's spec has them."""
    engine: str
    batch: int
    policies: list[tuple[PolicySpec, str]]
    """Each with the hash that its files must have."""
    jobs: list[QueuedEpisode]
    cell: CellRules
    detail: RecordingOptions = ""
    expert: int | None = None
    """The one of the policies that labels each state, for a capture."""
    stir: bool = False
    """Whether the global random generators get an unpredictable seed at each tick."""

    @property
    def used(self) -> list[int]:
        """Which of the policies it needs."""
        return sorted({job.policy for job in self.jobs} | ({self.expert} if self.expert is not None else set()))

    def structure(self, job: QueuedEpisode) -> Structure:
        looks = [self.policies[index][0].images for index in (job.policy, self.expert) if index is not None]
        filmed = isinstance(self.detail, CaptureOptions) and self.detail.images
        return structure_of(job.draw, bool(filmed or any(looks)), self.builds)

    def encode(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Shard":
        found = json.loads(data)
        found["policies"] = [(PolicySpec(**spec), content) for spec, content in found["policies"]]
        found["jobs"] = [
            QueuedEpisode(
                job["id"],
                job["policy"],
                Draw(**job["draw"] | {"faults": tuple(FaultDraw(**f) for f in job["draw"]["faults"])}),
            )
            for job in found["jobs"]
        ]
        if not isinstance(detail := found["detail"], str):
            found["detail"] = (CaptureOptions if "privileged" in detail else traces.TraceRetention)(**detail)
        return cls(**found | {"cell": CellRules(**found["cell"]), "task": TaskSource(**found["task"])})


def _encode_result(job: int, result: Outcome | EpisodeError) -> str:
    """A trace follows the JSON after a tab, which spares both sides a pass over it."""
    fields = dict(vars(result))
    trace = f"\t{base64.b64encode(traces.pack(fields.pop('trace'))).decode()}" if "trace" in fields else ""
    return f"{json.dumps([job, fields])}{trace}\n"


def decode_result(line: bytes, shard: Shard) -> EpisodeResult:
    text, _, trace = line.partition(b"\t")
    job, fields = json.loads(text)
    if not trace:
        return job, EpisodeError(**fields) if "error" in fields else Outcome(**fields)
    if isinstance(shard.detail, traces.TraceRetention):
        return job, traces.PackedOutcome(**fields, packed=base64.b64decode(trace))
    return job, traces.TracedOutcome(**fields, trace=traces.unpack(base64.b64decode(trace)))


class _Signs:
    def __init__(self, answers: IO[str]) -> None:
        self._answers, self._at = answers, time.monotonic()

    def starting(self, jobs: list[QueuedEpisode]) -> Iterator[QueuedEpisode]:
        for job in jobs:
            self._answers.write(f"{job.id}\n")
            yield job

    def alive(self) -> None:
        if (now := time.monotonic()) - self._at > _ALIVE_EVERY_S:
            self._answers.write("\n")
            self._at = now


class _Open:
    """What the last shard left open, which the next one is likely to need."""

    def __init__(self) -> None:
        self._policies: dict[str, Policy] = {}
        self._envs: BatchedEnv | None = None
        self.structure: Structure | None = None

    def policies(self, shard: Shard) -> dict[int, Policy | EpisodeError]:
        found: dict[int, Policy | EpisodeError] = {}
        # An expert may be the very checkpoint that it labels, and must not share its memory.
        names = {index: repr((shard.policies[index], index == shard.expert)) for index in shard.used}
        self._policies = {name: one for name, one in self._policies.items() if name in names.values()}
        for index, name in names.items():
            spec, content = shard.policies[index]
            try:
                with seeded_globals(BUILD_SEED):
                    policy = self._policies.get(name) or load_policy(spec)
                if not spec.server and hash_content(Path(spec.folder)) != content:
                    raise RuntimeError(f"the files in {spec.folder} changed after they were hashed")
            except Exception as error:
                traceback.print_exc()
                found[index] = EpisodeError(f"the policy did not load: {describe(error)}")
            else:
                found[index] = self._policies[name] = policy
        return found

    def envs(self, shard: Shard, structure: Structure, episodes: int) -> BatchedEnv:
        engine = ENGINES[shard.engine]
        most = min(shard.batch, _CAMERA_BATCH if CAMERA in dict(structure) and not engine.slow_start else shard.batch)
        size = min(most, episodes)
        least = size / _WAVES if engine.slow_start else size
        if not (self._envs and self.structure == structure and least <= self._envs.size <= most):
            self.close()
            self._envs, self.structure = open_envs(shard.task, shard.engine, size, structure), structure
            print(f"simgate: built a scene for {size} environments", flush=True)
        return self._envs

    def close(self) -> None:
        envs, self._envs, self.structure = self._envs, None, None
        if envs:
            envs.close()


_OPEN = _Open()
close = _OPEN.close


def _run_shard(shard: Shard, signs: _Signs) -> Iterator[EpisodeResult]:
    loaded = _OPEN.policies(shard)
    policies = {index: one for index, one in loaded.items() if not isinstance(one, EpisodeError)}
    expert = None if shard.expert is None else loaded[shard.expert]
    places, groups = {index: place for place, index in enumerate(policies)}, defaultdict(list)
    for job in shard.jobs:
        if failures := [one for one in (loaded[job.policy], expert) if isinstance(one, EpisodeError)]:
            yield job.id, failures[0]
        else:
            groups[shard.structure(job)].append(QueuedEpisode(job.id, places[job.policy], job.draw))

    def on_tick() -> None:
        signs.alive()
        if shard.stir:
            stir_globals()

    for structure in sorted(groups, key=lambda one: one != _OPEN.structure):
        envs, jobs = _OPEN.envs(shard, structure, len(groups[structure])), signs.starting(groups[structure])
        assert not isinstance(expert, EpisodeError)
        yield from run_episodes(envs, list(policies.values()), jobs, shard.cell, shard.detail, on_tick, expert)


def serve(question: bytes, answers: IO[str]) -> None:
    for job, result in _run_shard(Shard.decode(question), _Signs(answers)):
        answers.write(_encode_result(job, result))
