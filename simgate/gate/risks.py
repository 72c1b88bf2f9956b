"""Estimates of rare failures: what one records, what it is bound to, and how the workspace keeps them.

Each is a file in risks/, in a folder for its checkpoint, and is named after the hash of its bytes. Files are only
added, so asking again replaces nothing.
"""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Literal

from simgate.errors import InputError, SimgateError
from simgate.gate.rates import Rate
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.keys import context_key, episode_key
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.schema import Scenario
from simgate.system.hashing import hash_value
from simgate.system.text import count, probability_text
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, RecordPart, write_atomic

RiskEvent = Literal["failure", "violation"]
"""What is counted. A `failure` is an episode that does not succeed, or that has a violation."""
RiskMethod = Literal["importance", "plain"]

HOLD_CONFIDENCE = 0.999
"""That of the one-sided bound which holds a checkpoint. It is high, since any of many estimates can do so."""
_ID_LENGTH = 12


class RiskQuestion(RecordPart):
    """All that decides an estimate. The same question always runs the same episodes."""

    checkpoint_sha256: str
    task: str
    conditions: str
    """The scenario's conditions."""
    setup: str
    """The result of `setup_hash`."""
    event: RiskEvent
    metric: str | None
    """The metric that guides the sampling, or None if the nearness to failure does."""
    episodes: int
    seed: int
    method_version: int


class RareRate(RecordPart):
    """The estimated rate of one thing that a scenario has a threshold on."""

    probability: float | None
    """None if no episode that counts had it."""
    at_least: float
    """The lower bound at HOLD_CONFIDENCE."""


class RiskDiagnostics(RecordPart):
    """How far an estimate can be trusted. A figure is None if the episodes that measure it were not run."""

    failures_seen: int
    """In all rounds. Most were sought out, so this is no rate."""
    errors: int
    weighted_episodes: int | None
    weighted_failures: int | None
    weighted_estimate: float | None
    """What the weighted episodes gave, even if that was rejected."""
    effective_failures: float | None
    largest_weight_share: float | None
    seed_share: float | None
    """The share of the guide's variation that comes from the seed. It is also None if the guide never varied."""


class RiskEstimate(Record):
    """The probability of a rare failure of one checkpoint, over one scenario's distribution."""

    question: RiskQuestion
    checkpoint: str
    scenario: str
    date: date
    method: RiskMethod
    probability: float | None
    """None if none of the episodes that count has failed."""
    lower: float
    upper: float
    confidence: float
    """That of the interval from `lower` to `upper`, which is two-sided."""
    reason: str | None
    """Why `probability` is None."""
    fallback: str | None
    """Why the method is `plain`."""
    plain: Rate
    """The plainly sampled episodes, whose one-sided bounds are valid without assumptions."""
    violations: RareRate
    unsuccessful: RareRate
    diagnostics: RiskDiagnostics
    warnings: tuple[str, ...]
    likeliest_failure: str | None
    """The drawn values of the failure that lies nearest to the middle of the scenario's distribution."""

    def __str__(self) -> str:
        question = self.question
        level = f"{self.confidence:.0%}"
        if self.probability is None:
            finding = f"is not measured, and is at most {probability_text(self.upper)}"
        else:
            interval = f"{probability_text(self.lower)} to {probability_text(self.upper)}"
            finding = f"is {probability_text(self.probability)} ({level} interval {interval})"
        basis = f"{self.method} sampling in {count(question.episodes, 'episode')}"
        if self.method == "importance":
            basis += f" (at most {probability_text(self.plain.upper)} if that missed a way to fail)"
        return f"the probability of a {question.event} {finding}, by {basis}"


class StoredEstimate(RecordPart):
    """A file in risks/."""

    id: str
    path: str
    estimate: RiskEstimate | None
    """None if the file has been edited, or cannot be read."""


class RiskEstimates(Record):
    """The estimates of the candidate and of its twins, which is results/risks.json."""

    stored: tuple[StoredEstimate, ...] = ()


def setup_hash(runtime: Runtime, checkpoint: Checkpoint, scenario: Scenario, limits: Mapping[str, float]) -> str:
    """Hash all that the scenario's episodes depend on, and the limits that say which of them had a violation."""
    any_draw = draw_episode(scenario.fault_specs, 0, scenario.time_limit_s)
    return hash_value([episode_key(runtime, context_key(runtime, checkpoint), any_draw), dict(limits)])[:32]


def estimates_folder(workspace: WorkspaceFolder, checkpoint_sha256: str) -> Path:
    """Return the folder of a checkpoint's estimates, which need not exist."""
    return workspace.risks / checkpoint_sha256[:_ID_LENGTH]


def store_estimate(workspace: WorkspaceFolder, estimate: RiskEstimate) -> StoredEstimate:
    """Add the estimate to the workspace."""
    data = (estimate.model_dump_json(indent=1) + "\n").encode()
    estimate_id = _id_of(data)
    path = estimates_folder(workspace, estimate.question.checkpoint_sha256) / f"{estimate_id}.json"
    write_atomic(path, data)
    return StoredEstimate(id=estimate_id, path=workspace.label(path), estimate=estimate)


def read_estimates(workspace: WorkspaceFolder, checkpoint_hashes: Iterable[str]) -> RiskEstimates:
    """Read every estimate of these checkpoints. A damaged file is listed too, since it may count against one."""
    stored = []
    for sha256 in sorted(checkpoint_hashes):
        for path in sorted(estimates_folder(workspace, sha256).glob("[!.]*.json")):
            stored.append(StoredEstimate(id=path.stem, path=workspace.label(path), estimate=_read_intact(path, sha256)))
    return RiskEstimates(stored=tuple(stored))


def _id_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_ID_LENGTH]


def _read_intact(path: Path, checkpoint_sha256: str) -> RiskEstimate | None:
    try:
        if _id_of(path.read_bytes().replace(b"\r\n", b"\n")) != path.stem:  # git may have changed the line ends.
            return None
        estimate = RiskEstimate.read(path)
    except InputError:
        raise  # A later release wrote it.
    except (SimgateError, OSError):
        return None
    return estimate if estimate.question.checkpoint_sha256 == checkpoint_sha256 else None
