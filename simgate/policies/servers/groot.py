"""GR00T's protocol: msgpack over ZeroMQ's request and reply, with several episodes in a request."""

from collections.abc import Mapping
from typing import Any

import zmq

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.servers import codecs
from simgate.policies.servers.chunks import ChunkedPolicy, filled, side_by_side
from simgate.policies.servers.links import Replicas, ServerSpec


class GrootLink:
    def __init__(self, address: str, timeout_s: float, token: str, arrays: str | None) -> None:
        self._timeout_s, self._token, self._arrays = timeout_s, token, arrays or "msgpack-numpy"
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.REQ)
        timeouts = dict.fromkeys((zmq.RCVTIMEO, zmq.SNDTIMEO), max(round(1000 * timeout_s), 1))
        for option, value in (timeouts | {zmq.LINGER: 0, zmq.MAXMSGSIZE: codecs.MOST_BYTES}).items():
            self._socket.setsockopt(option, value)
        try:
            self._socket.connect(address)
            # ZeroMQ connects to nothing without complaint, so only an answer shows a server. How that marks its
            # classes tells the releases apart.
            if b"__ModalityConfig_class__" in self._exchange({"endpoint": "get_modality_config"}) and not arrays:
                self._arrays = "npy"
        except Exception:
            self.close()
            raise

    def ask(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        request = {"endpoint": "get_action", "data": {"observation": message, "options": None}}
        if (reply := self._exchange(request)) == b"ERROR":
            raise PolicyError("the server reports an error, and does not say which")
        answer = codecs.unpack(reply)
        if isinstance(answer, dict) and "error" in answer:
            raise PolicyError(f"the server reports: {answer['error']}")
        if not (isinstance(answer, list) and len(answer) == 2 and isinstance(answer[0], dict)):
            raise PolicyError("the server's answer is not [action, info]")
        return answer[0]

    def _exchange(self, request: dict[str, Any]) -> bytes:
        try:
            self._socket.send(codecs.pack(request | ({"api_token": self._token} if self._token else {}), self._arrays))
            return bytes(self._socket.recv_multipart()[0])
        except zmq.Again:
            raise TimeoutError(f"no answer within {self._timeout_s:g} s") from None

    def close(self) -> None:
        self._socket.close()


def load_groot(spec: PolicySpec) -> ChunkedPolicy:
    server = ServerSpec(**spec.server)
    replicas = Replicas(server, lambda address: GrootLink(address, server.timeout_s, server.token, server.arrays))

    def ask(seen: Observations, rows: Ints) -> Floats:
        def prompts(nested: bool) -> object:
            return [[server.prompt] if nested else server.prompt] * len(rows)

        message = filled(server.request, seen, rows, lambda values: values[:, None], prompts)
        if len(chunks := side_by_side(replicas.ask(message), server.reply, 3)) != len(rows):
            raise PolicyError(f"the server was asked for {len(rows)} episodes, and answered for {len(chunks)}")
        return chunks

    return ChunkedPolicy(spec, server, ask)
