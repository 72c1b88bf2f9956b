"""A shard of episodes as it travels to a worker, and their results as they travel back.

Both are JSON that passes only between processes of one build of simgate, and is never stored.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simgate.faults.base import Draw, FaultDraw, Structure
from simgate.faults.catalogue import structure_of
from simgate.policies.base import PolicySpec
from simgate.rollout.loop import traces
from simgate.rollout.loop.capture import CaptureOptions
from simgate.rollout.loop.episodes import EpisodeResult, QueuedEpisode, RecordingOptions, captures_images
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.safety import CellRules
from simgate.tasks.source import TaskSource


@dataclass(frozen=True)
class ShardPolicy:
    """How a worker loads a checkpoint, and the hash that the checkpoint's files must have."""

    spec: PolicySpec
    content_sha256: str


@dataclass(frozen=True)
class Shard:
    """Some episodes of one task, with all that a worker needs to run them."""

    task: TaskSource
    builds: Sequence[str]
    """The `builds` of the task's spec, with which an episode's structure is known before any scene is open."""
    engine: str
    batch_size: int
    """The most episodes to run at once."""
    policies: list[ShardPolicy]
    episodes: list[QueuedEpisode]
    cell: CellRules
    recording: RecordingOptions = ""
    expert: int | None = None
    """The index of the policy that labels each state, for a capture."""
    reseed_globals: bool = False
    """Whether the global random generators get an unpredictable seed at each tick."""

    @property
    def needed_policies(self) -> list[int]:
        """The indices of the policies that a worker must load for this shard."""
        indices = {episode.policy for episode in self.episodes}
        if self.expert is not None:
            indices.add(self.expert)
        return sorted(indices)

    def structure(self, episode: QueuedEpisode) -> Structure:
        """Return the structure of the scene that the episode needs. Episodes of one structure can share a batch."""
        indices = [episode.policy] if self.expert is None else [episode.policy, self.expert]
        uses_images = any(self.policies[index].spec.images for index in indices)
        return structure_of(episode.draw, uses_images or captures_images(self.recording), self.builds)

    def encode(self) -> bytes:
        """Return the shard as JSON."""
        return json.dumps(self, default=vars).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Shard":
        """Read what `encode` returned."""
        fields = json.loads(data)
        fields["task"] = TaskSource(**fields["task"])
        fields["policies"] = [_decode_policy(policy) for policy in fields["policies"]]
        fields["episodes"] = [_decode_episode(episode) for episode in fields["episodes"]]
        fields["cell"] = CellRules(**fields["cell"])
        fields["recording"] = _decode_recording(fields["recording"])
        return cls(**fields)


def _decode_policy(fields: dict[str, Any]) -> ShardPolicy:
    return ShardPolicy(PolicySpec(**fields["spec"]), fields["content_sha256"])


def _decode_episode(fields: dict[str, Any]) -> QueuedEpisode:
    draw = fields["draw"]
    draw["faults"] = tuple(FaultDraw(**fault) for fault in draw["faults"])
    return QueuedEpisode(fields["id"], fields["policy"], Draw(**draw))


def _decode_recording(value: traces.TraceLevel | dict[str, Any]) -> RecordingOptions:
    if isinstance(value, str):
        return value
    if "privileged" in value:
        return CaptureOptions(**value)
    return traces.TraceRetention(**value)


def encode_result(episode_id: int, result: Outcome | EpisodeError) -> str:
    """Return an episode's result as one line of JSON.

    A trace follows the JSON after a tab, in base64, so that neither side's JSON code has to pass over it.
    """
    fields = dict(vars(result))
    if "trace" not in fields:
        return json.dumps([episode_id, fields]) + "\n"
    trace = base64.b64encode(traces.pack(fields.pop("trace"))).decode()
    return f"{json.dumps([episode_id, fields])}\t{trace}\n"


def decode_result(line: bytes, shard: Shard) -> EpisodeResult:
    """Read what `encode_result` returned for one of the shard's episodes. A trace for the store stays packed."""
    text, _, trace = line.partition(b"\t")
    episode_id, fields = json.loads(text)
    if "error" in fields:
        return episode_id, EpisodeError(**fields)
    fields["instructions"] = tuple(map(tuple, fields["instructions"]))
    fields["seen_modes"] = tuple(fields["seen_modes"])
    if not trace:
        return episode_id, Outcome(**fields)
    packed = base64.b64decode(trace)
    if isinstance(shard.recording, traces.TraceRetention):
        return episode_id, traces.PackedOutcome(**fields, packed=packed)
    return episode_id, traces.TracedOutcome(**fields, trace=traces.unpack(packed))
