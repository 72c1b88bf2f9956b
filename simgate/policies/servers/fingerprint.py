"""A served model's fingerprint: its answers to fixed requests on one task."""

import base64
import zlib

import numpy as np

from simgate.arrays import Floats
from simgate.policies.servers.fixed_requests import REPEATS, SCALES, FixedRequests, ReplicaAnswers
from simgate.stats.answers import answers_differ, tells_requests_apart
from simgate.system.hashing import hash_value
from simgate.workspace.storage import Record


class ModelFingerprint(Record):
    """The answers that a checkpoint's server first gave. Its episodes run only on a server that answers alike."""

    shapes: dict[str, tuple[int, ...]]
    wordings: tuple[str, ...]
    """These two make the requests, which so stay the same when the task is edited."""
    answers: str
    """The summaries of the chunks, as float32, compressed and in base64."""
    waiver: str = ""
    """The waiver that gave up the checkpoint's previous fingerprint, if it had one."""

    @classmethod
    def of(cls, requests: FixedRequests, replica: ReplicaAnswers, waiver: str = "") -> "ModelFingerprint":
        """Return the fingerprint of a replica that has answered."""
        assert replica.answers is not None
        packed = base64.b64encode(zlib.compress(replica.answers.astype("<f4").tobytes())).decode()
        return cls.model_validate(vars(requests) | {"answers": packed, "waiver": waiver})

    @property
    def id(self) -> str:
        """A hash of the answers, which is part of the key of each of the model's episodes."""
        return hash_value([self._data.hex(), self.waiver])[:12]

    @property
    def requests(self) -> FixedRequests:
        """The requests that these are the answers to."""
        return FixedRequests(self.shapes, self.wordings)

    @property
    def is_telling(self) -> bool:
        """Whether the answers are distinct enough, for their noise, that another model would be noticed."""
        return tells_requests_apart(self._array)

    @property
    def is_refusal(self) -> bool:
        """Whether the server refused every request."""
        return not self._array.any()

    def matches(self, answers: Floats) -> bool:
        """Return whether new answers to the requests may come from the same model."""
        return not answers_differ(self._array, answers)

    @property
    def _data(self) -> bytes:
        return zlib.decompress(base64.b64decode(self.answers))

    @property
    def _array(self) -> Floats:
        return np.frombuffer(self._data, "<f4").reshape(len(SCALES), REPEATS, -1).astype(np.float64)
