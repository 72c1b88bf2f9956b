"""A rollout worker: a process that reads a shard on stdin and writes one JSON line for each episode that ends.

It runs on Python 3.11, and imports only numpy, the engine and the policy's runtime.
"""

import json
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from simgate.errors import describe
from simgate.faults.base import CAMERA, Draw, FaultDraw, Structure
from simgate.faults.catalogue import structure_of
from simgate.policies.base import Policy, PolicySpec
from simgate.policies.content import hash_content
from simgate.policies.kinds import load_policy
from simgate.rollout import traces
from simgate.rollout.engines import ENGINES
from simgate.rollout.loop import Job, Result, run_episodes
from simgate.rollout.monitors import Failure, Outcome
from simgate.rollout.safety import Cell

_CAMERA_BATCH = 32
"""On a CPU, more slots draw no faster, and each may keep its frames."""


@dataclass(frozen=True)
class Shard:
    task: str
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
        return cls(**found | {"cell": Cell(**found["cell"])})


def decode_result(line: bytes) -> Result:
    job, fields = json.loads(line)
    if "trace" in fields:
        return job, traces.Traced(**fields | {"trace": traces.decode(fields["trace"])})
    return job, Failure(**fields) if "error" in fields else Outcome(**fields)


def run_shard(shard: Shard) -> Iterator[Result]:
    policies: list[Policy] = []
    places: dict[int, int | Failure] = {}
    for index in sorted({job.policy for job in shard.jobs}):
        spec, content = shard.policies[index]
        try:
            policy = load_policy(spec)
            if hash_content(Path(spec.folder)) != content:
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
            groups[structure_of(job.draw, looks)].append(Job(job.id, place, job.draw))
    engine = ENGINES[shard.engine]
    for structure, jobs in groups.items():
        most = _CAMERA_BATCH if CAMERA in dict(structure) and engine.gpu_batch is None else shard.batch
        envs = engine.open(shard.task, min(shard.batch, most, len(jobs)), structure)
        try:
            yield from run_episodes(envs, policies, jobs, shard.cell, shard.detail)
        finally:
            envs.close()


def main() -> None:
    with os.fdopen(os.dup(1), "w", buffering=1) as results:
        os.dup2(2, 1)  # Whatever a policy or an engine prints goes to the log.
        for job, result in run_shard(Shard.decode(sys.stdin.buffer.read())):
            trace = {"trace": traces.encode(result.trace)} if isinstance(result, traces.Traced) else {}
            results.write(json.dumps([job, vars(result) | trace]) + "\n")


if __name__ == "__main__":
    main()
