"""A client for GR00T's protocol: msgpack over ZeroMQ's request and reply, with several episodes in a request.

N1.6 and N1.7 wrap the observations and answer with [action, info]. N1.5 takes flat keys with no wrapper, and answers
with the action alone. N1, and N1.5 before it moved to msgpack, speak pickle and are refused.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import zmq

from simgate.arrays import Floats
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.servers import codecs
from simgate.policies.servers.chunks import ChunkedPolicy
from simgate.policies.servers.history import LookBack
from simgate.policies.servers.links import ServerSpec
from simgate.policies.servers.messages import read_actions, request_value
from simgate.policies.servers.modalities import ACTION, ModalityConfig, modality_of, request_entries

_TORCH_SAVE_MAGIC = b"PK\x03\x04"


class GrootLink:
    """One connection to a GR00T server, whose modality configuration says how to ask it."""

    def __init__(self, server: ServerSpec, address: str) -> None:
        self._server = server
        self._token = server.token
        self._config = ModalityConfig({})

        timeout_ms = max(round(1000 * server.timeout_s), 1)
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        self._socket.setsockopt(zmq.RCVTIMEO, timeout_ms)
        self._socket.setsockopt(zmq.SNDTIMEO, timeout_ms)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.MAXMSGSIZE, codecs.MAX_REPLY_BYTES)
        try:
            self._socket.connect(address)
            # ZeroMQ connects to nothing without complaint, so only an answer shows that a server is there.
            self._config = ModalityConfig.from_answer(self._exchange({"endpoint": "get_modality_config"}))
            self._config.check_manifest(server)
        except Exception:
            self.close()
            raise
        self.history_ticks: Mapping[str, int] = self._config.history_ticks(server.request)

    def ask(self, episodes: Sequence[LookBack]) -> Floats:
        """Send the episodes' observations to `get_action`, and return their chunks."""
        actions = self._get_action_n15(episodes) if self._config.is_n15 else self._get_action(episodes)
        # Whether the keys have the prefix depends on the release and on its wrapper, so `reply` may have either.
        prefix = f"{ACTION}."
        chunks = read_actions(
            {str(key).removeprefix(prefix): values for key, values in actions.items()},
            [key.removeprefix(prefix) for key in self._server.reply],
            ndim=3,
        )
        if len(chunks) != len(episodes):
            raise PolicyError(f"the server was asked for {len(episodes)} episodes, and answered for {len(chunks)}")
        return chunks

    def _get_action(self, episodes: Sequence[LookBack]) -> dict[Any, Any]:
        observation = {
            key: self._batch(source, modality_of(key), episodes) for key, source in self._server.request.items()
        }
        answer = self._call_get_action({"observation": observation, "options": None})
        if not (isinstance(answer, list) and len(answer) == 2 and isinstance(answer[0], dict)):
            raise PolicyError("the server's answer is not [action, info]")
        return answer[0]

    def _get_action_n15(self, episodes: Sequence[LookBack]) -> dict[Any, Any]:
        entries = request_entries(self._server.request)
        observation = {entry.flat_key: self._batch(entry.source, entry.modality, episodes) for entry in entries}
        answer = self._call_get_action(observation)
        if not isinstance(answer, dict):
            raise PolicyError("the server's answer is not a map of actions, as that of N1.5 is")
        return answer

    def _batch(self, source: Any, modality: str, episodes: Sequence[LookBack], is_nested: bool = False) -> object:
        """Return a part of the request for all the episodes, as (episodes, time steps, ...).

        A text has the axis of time steps only where it is nested below another key.
        """
        if isinstance(source, Mapping):
            return {key: self._batch(inner, modality, episodes, is_nested=True) for key, inner in source.items()}
        ages = self._config.ticks_ago(modality)
        values = [[request_value(source, episode, self._server.prompt, age) for age in ages] for episode in episodes]
        if not isinstance(values[0][0], str):
            return np.array(values)
        return values if is_nested else [texts[-1] for texts in values]

    def _call_get_action(self, data: Mapping[str, object]) -> Any:
        answer = self._exchange({"endpoint": "get_action", "data": data})
        if isinstance(answer, dict) and "error" in answer:
            raise PolicyError(f"the server reports: {answer['error']}")
        return answer

    def _exchange(self, request: dict[str, Any]) -> Any:
        if self._token:
            request = request | {"api_token": self._token}
        try:
            self._socket.send(codecs.pack(request, self._server.arrays or self._config.array_layout))
            reply = bytes(self._socket.recv_multipart()[0])
        except zmq.Again:
            raise TimeoutError(f"no answer within {self._server.timeout_s:g} s") from None
        if reply.startswith(_TORCH_SAVE_MAGIC):
            raise PolicyError(
                "the server speaks pickle, as GR00T N1 and the early N1.5 do, and simgate unpickles nothing. Serve the "
                "model with an N1.5 whose gr00t/eval/service.py has MsgSerializer, or with N1.6 or N1.7"
            )
        if reply == b"ERROR":
            return {"error": "an error, and does not say which. If it is GR00T N1, it speaks pickle, which is refused"}
        return codecs.unpack(reply)

    def close(self) -> None:
        """Close the socket, and drop anything unsent."""
        self._socket.close()


def load_groot(spec: PolicySpec) -> ChunkedPolicy:
    """Return a policy that gets its actions from GR00T servers. It connects at the first request."""
    return ChunkedPolicy(spec, GrootLink)
