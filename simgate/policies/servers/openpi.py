"""openpi's protocol: msgpack over a websocket, one episode's observation a request."""

import inspect
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.sync.client import connect

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.servers import codecs
from simgate.policies.servers.chunks import ChunkedPolicy, filled, side_by_side
from simgate.policies.servers.links import Replicas, ServerSpec


class OpenpiLink:
    def __init__(self, address: str, timeout_s: float, token: str) -> None:
        parts, self._timeout_s, self._open = urlsplit(address), timeout_s, ExitStack()
        port = parts.port or (443 if parts.scheme == "wss" else 80)
        # With a socket of our own, no proxy and no redirect can take the token elsewhere.
        plain = socket.create_connection((parts.hostname, port), timeout_s)
        plain.settimeout(None)
        self._handle = self._open.enter_context(plain.dup())
        # Inference blocks the server, so it would miss a keep-alive ping.
        pings: dict[str, Any] = (
            {"ping_interval": None} if "ping_interval" in inspect.signature(connect).parameters else {}
        )
        try:
            with self._deadline():
                headers = {"Authorization": f"Api-Key {token}"} if token else None
                opening = connect(
                    address,
                    sock=plain,
                    additional_headers=headers,
                    compression=None,
                    max_size=codecs.MOST_BYTES,
                    open_timeout=timeout_s + 1,
                    close_timeout=0,
                    **pings,
                )
                self._socket = self._open.enter_context(opening)
                self._receive()  # Its metadata.
        except Exception:
            self.close()
            plain.close()
            raise

    def ask(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        with self._deadline():
            with suppress(TimeoutError):
                self._socket.recv(0)
                raise PolicyError("the server sent something that nothing had asked for")
            self._socket.send(codecs.pack(message, "openpi"))
            return self._receive()

    def _receive(self) -> Mapping[str, Any]:
        if isinstance(frame := self._socket.recv(), str):  # A traceback, whose last line says most.
            raise PolicyError(f"the server reports: {(frame.strip().splitlines() or [''])[-1]}")
        answer: Mapping[str, Any] = codecs.unpack(frame)
        return answer

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        """A send can block too, where the server does not read, so the socket itself is cut."""
        late = threading.Event()

        def cut() -> None:
            late.set()
            with suppress(OSError):
                self._handle.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout_s, cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if late.is_set():
                raise TimeoutError(f"no answer within {self._timeout_s:g} s")

    def close(self) -> None:
        with suppress(Exception):
            self._open.close()


def load_openpi(spec: PolicySpec) -> ChunkedPolicy:
    server = ServerSpec(**spec.server)
    replicas = Replicas(server, lambda address: OpenpiLink(address, server.timeout_s, server.token))

    def ask(seen: Observations, rows: Ints) -> Floats:
        message = filled(server.request, seen, rows, lambda values: values[0], lambda nested: server.prompt)
        return side_by_side(replicas.ask(message), server.reply or ["actions"], 2)[None]

    return ChunkedPolicy(spec, server, ask)
