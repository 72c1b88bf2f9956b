"""A client for GR00T's protocol: msgpack over ZeroMQ's request and reply, with several episodes in a request."""

from collections.abc import Mapping
from typing import Any

import zmq
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.servers import codecs
from simgate.policies.servers.chunks import ChunkedPolicy
from simgate.policies.servers.links import Replicas, ServerSpec
from simgate.policies.servers.messages import build_message, read_actions


class GrootLink:
    """One connection to a GR00T server. If `array_layout` is None, the layout is detected."""

    def __init__(self, address: str, timeout_s: float, token: str, array_layout: str | None) -> None:
        self._timeout_s = timeout_s
        self._token = token
        self._array_layout = array_layout or "msgpack-numpy"

        timeout_ms = max(round(1000 * timeout_s), 1)
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        self._socket.setsockopt(zmq.RCVTIMEO, timeout_ms)
        self._socket.setsockopt(zmq.SNDTIMEO, timeout_ms)
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.MAXMSGSIZE, codecs.MAX_REPLY_BYTES)
        try:
            self._socket.connect(address)
            # ZeroMQ connects to nothing without complaint, so only an answer shows that a server is there.
            modality_config = self._exchange({"endpoint": "get_modality_config"})
        except Exception:
            self.close()
            raise
        # The releases that encode arrays as npy are those that mark their classes in this way.
        if not array_layout and b"__ModalityConfig_class__" in modality_config:
            self._array_layout = "npy"

    def ask(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        """Send observations to `get_action`, and return the map of actions."""
        reply = self._exchange({"endpoint": "get_action", "data": {"observation": message, "options": None}})
        if reply == b"ERROR":
            raise PolicyError("the server reports an error, and does not say which")
        answer = codecs.unpack(reply)
        if isinstance(answer, dict) and "error" in answer:
            raise PolicyError(f"the server reports: {answer['error']}")
        if not (isinstance(answer, list) and len(answer) == 2 and isinstance(answer[0], dict)):
            raise PolicyError("the server's answer is not [action, info]")
        return answer[0]

    def _exchange(self, request: dict[str, Any]) -> bytes:
        if self._token:
            request = request | {"api_token": self._token}
        try:
            self._socket.send(codecs.pack(request, self._array_layout))
            return bytes(self._socket.recv_multipart()[0])
        except zmq.Again:
            raise TimeoutError(f"no answer within {self._timeout_s:g} s") from None

    def close(self) -> None:
        """Close the socket, and drop anything unsent."""
        self._socket.close()


def load_groot(spec: PolicySpec) -> ChunkedPolicy:
    """Return a policy that gets its actions from GR00T servers. It connects at the first request."""
    server = ServerSpec(**spec.server)
    replicas = Replicas(server, lambda address: GrootLink(address, server.timeout_s, server.token, server.arrays))

    def add_time_axis(values: NDArray[Any]) -> object:
        return values[:, None]

    def format_texts(texts: list[str], nested: bool) -> object:
        return [[text] for text in texts] if nested else texts

    def request_chunks(observations: Observations, rows: Ints) -> Floats:
        message = build_message(server.request, observations, rows, add_time_axis, format_texts, server.prompt)
        chunks = read_actions(replicas.ask(message), server.reply, ndim=3)
        if len(chunks) != len(rows):
            raise PolicyError(f"the server was asked for {len(rows)} episodes, and answered for {len(chunks)}")
        return chunks

    return ChunkedPolicy(spec, server, request_chunks)
