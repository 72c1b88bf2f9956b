"""A rollout worker: a process that reads a shard on stdin and writes one JSON line for each episode that ends.

It writes an episode's id when that starts, and an empty line now and then to show that it is alive.
It runs on Python 3.11, and imports only numpy, the engine and the policy's runtime.
"""

import json
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from simgate.errors import describe
from simgate.faults.base import CAMERA, Draw, FaultDraw, Structure
from simgate.faults.catalogue import structure_of
from simgate.policies.base import Policy, PolicySpec
from simgate.policies.content import hash_content
from simgate.policies.kinds import load_policy
from simgate.rollout import traces
from simgate.rollout.engines import ENGINES, open_envs
from simgate.rollout.loop import Job, Result, run_episodes
from simgate.rollout.monitors import Failure, Outcome
from simgate.rollout.safety import Cell
from simgate.tasks.source import Source

_ALIVE_EVERY_S = 0.5
_CAMERA_BATCH = 32
"""On a CPU, more slots draw no faster, and each may keep its frames."""


@dataclass(frozen=True)
class Shard:
    task: Source
    builds: Sequence[str]
    """As the task's spec has them."""
    engine: str
    batch: int
    policies: list[tuple[PolicySpec, str]]
    """Each with the hash that its files must have."""
    jobs: list[Job]
    cell: Cell
    detail: traces.Detail = ""

    def encode(self) -> bytes:
        return json.dumps(self, default=vars).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Shard":
        found = json.loads(data)
        found["policies"] = [(PolicySpec(**spec), content) for spec, content in found["policies"]]
        found["jobs"] = [
            Job(
                job["id"],
                job["policy"],
                Draw(**job["draw"] | {"faults": tuple(FaultDraw(**f) for f in job["draw"]["faults"])}),
            )
            for job in found["jobs"]
        ]
        return cls(**found | {"cell": Cell(**found["cell"]), "task": Source(**found["task"])})


def decode_result(line: bytes) -> Result:
    job, fields = json.loads(line)
    if "trace" in fields:
        return job, traces.Traced(**fields | {"trace": traces.decode(fields["trace"])})
    return job, Failure(**fields) if "error" in fields else Outcome(**fields)


class _Signs:
    def __init__(self, answers: IO[str]) -> None:
        self._answers, self._at = answers, time.monotonic()

    def starting(self, jobs: list[Job]) -> Iterator[Job]:
        for job in jobs:
            self._answers.write(f"{job.id}\n")
            yield job

    def alive(self) -> None:
        if (now := time.monotonic()) - self._at > _ALIVE_EVERY_S:
            self._answers.write("\n")
            self._at = now


def _run_shard(shard: Shard, signs: _Signs) -> Iterator[Result]:
    policies: list[Policy] = []
    places: dict[int, int | Failure] = {}
    for index in sorted({job.policy for job in shard.jobs}):
        spec, content = shard.policies[index]
        try:
            policy = load_policy(spec)
            if not spec.server and hash_content(Path(spec.folder)) != content:
                raise RuntimeError(f"the files in {spec.folder} changed after they were hashed")
        except Exception as error:
            traceback.print_exc()
            places[index] = Failure(f"the policy did not load: {describe(error)}")
        else:
            places[index] = len(policies)
            policies.append(policy)
    groups: dict[Structure, list[Job]] = defaultdict(list)
    for job in shard.jobs:
        place = places[job.policy]
        if isinstance(place, Failure):
            yield job.id, place
        else:
            looks = bool(shard.policies[job.policy][0].images)
            groups[structure_of(job.draw, looks, shard.builds)].append(Job(job.id, place, job.draw))
    engine = ENGINES[shard.engine]
    for structure, jobs in groups.items():
        most = _CAMERA_BATCH if CAMERA in dict(structure) and engine.gpu_batch is None else shard.batch
        envs = open_envs(shard.task, shard.engine, min(shard.batch, most, len(jobs)), structure)
        try:
            yield from run_episodes(envs, policies, signs.starting(jobs), shard.cell, shard.detail, signs.alive)
        finally:
            envs.close()


def serve(question: bytes, answers: IO[str]) -> None:
    for job, result in _run_shard(Shard.decode(question), _Signs(answers)):
        trace = {"trace": traces.encode(result.trace)} if isinstance(result, traces.Traced) else {}
        answers.write(json.dumps([job, vars(result) | trace]) + "\n")
