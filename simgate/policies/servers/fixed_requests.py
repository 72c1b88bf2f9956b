"""Send a server the fixed requests by whose answers its model is known.

Recorded fingerprints are compared with new answers, so the requests and the summary of a chunk are frozen.
"""

import hashlib
import math
import pkgutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.servers.links import Connect, Link, ServerSpec, describe_failure

SCALES = (0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 1.0, 1.0)
"""The size of the observations in each request. The small ones keep a stiff controller off its limits."""
REPEATS = 6
"""How often each request is sent, which shows the model's noise."""
_CHUNK_PARTS = 3
_IMAGE_BLOCKS = 8
_LINKS = {"openpi": "simgate.policies.servers.openpi:OpenpiLink", "groot": "simgate.policies.servers.groot:GrootLink"}


@dataclass(frozen=True)
class FixedRequests:
    """What the requests are made from. Their numbers come from a hash, so no library's random generator has a say."""

    shapes: Mapping[str, Sequence[int]]
    """The shape of each observation that is no text."""
    wordings: Sequence[str]
    """The instructions, which the requests take in turn."""

    def observation(self, request: int, name: str, ticks_ago: int) -> Any:
        """Return one observation of a request. A vector is uniform noise, and an image is blocks of flat colour."""
        if name not in self.shapes:
            return self.wordings[request % len(self.wordings)]
        shape = self.shapes[name]
        label = f"{request}/{name}/{ticks_ago}"
        if len(shape) == 1:
            return SCALES[request] * (_hashed_bytes(label, shape) / 127.5 - 1)
        height, width, *channels = shape
        blocks = _hashed_bytes(label, (_IMAGE_BLOCKS, _IMAGE_BLOCKS, *channels))
        image = blocks[np.arange(height) * _IMAGE_BLOCKS // height][:, np.arange(width) * _IMAGE_BLOCKS // width]
        return image if channels else 0.5 + image / 255  # An image with no channels is depth, in m.


@dataclass(frozen=True)
class ReplicaAnswers:
    """What one replica made of the requests."""

    address: str
    answers: Floats | None
    """The summary of each chunk, as (requests, REPEATS, values), or None if the replica could not be asked."""
    error: str = ""
    """Why it could not be asked, or else why it last refused a request. A refused request's summary is all zeros."""


def ask_replicas(spec: PolicySpec, requests: FixedRequests) -> list[ReplicaAnswers]:
    """Send the requests to each of a server's replicas at the same time."""
    addresses = spec.server["addresses"]
    with ThreadPoolExecutor(len(addresses)) as threads:
        return list(threads.map(lambda address: _Questioner(spec, requests, address).ask_all(), addresses))


class _Questioner:
    """Asks one replica, and connects again after each refusal."""

    def __init__(self, spec: PolicySpec, requests: FixedRequests, address: str) -> None:
        self._spec = spec
        self._server = ServerSpec(**spec.server)
        self._connect: Connect = pkgutil.resolve_name(_LINKS[spec.kind])
        self._requests = requests
        self._address = address
        self._link: Link | None = None
        self._token = ""
        self._last_refusal = ""

    def ask_all(self) -> ReplicaAnswers:
        try:
            self._token = self._server.token
            rounds = [[self._ask(request) for request in range(len(SCALES))] for _ in range(REPEATS)]
        except Exception as error:
            return ReplicaAnswers(self._address, None, describe_failure(self._address, error, self._token))
        finally:
            if self._link:
                self._link.close()
        return ReplicaAnswers(self._address, np.swapaxes(rounds, 0, 1), self._last_refusal)

    def _ask(self, request: int) -> Floats:
        """Return the summary of one answer. A model may refuse what no robot would show it, and that is an answer."""
        self._link = self._link or self._connect(self._server, self._address)
        try:
            [chunk] = self._link.ask([partial(self._requests.observation, request)])
            return _summarise(self._spec.as_actions(chunk, len(chunk)))
        except TimeoutError:
            raise
        except Exception as error:
            self._last_refusal = describe_failure(self._address, error, self._token)
            self._link.close()
            self._link = None
            return np.zeros(_CHUNK_PARTS * self._spec.actions + 1)


def _summarise(chunk: Floats) -> Floats:
    """Return the mean action of each third of a chunk, and then the chunk's length."""
    if not len(chunk) or not (np.abs(chunk) <= np.finfo(np.float32).max).all():
        raise PolicyError("its chunk is empty, or not finite")
    thirds = np.repeat(chunk, _CHUNK_PARTS, axis=0).reshape(_CHUNK_PARTS, len(chunk), -1).mean(axis=1)
    return np.append(thirds, len(chunk))


def _hashed_bytes(label: str, shape: Sequence[int]) -> NDArray[np.uint8]:
    data = hashlib.shake_128(label.encode()).digest(math.prod(shape))
    return np.frombuffer(data, np.uint8).reshape(shape)
