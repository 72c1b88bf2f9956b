"""A client for openpi's protocol: msgpack over a websocket, with one episode's observations in a request."""

import inspect
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from websockets.sync.client import connect

from simgate.arrays import Floats
from simgate.policies.base import PolicyError, PolicySpec
from simgate.policies.servers import codecs
from simgate.policies.servers.chunks import ChunkedPolicy
from simgate.policies.servers.history import LookBack
from simgate.policies.servers.links import ServerSpec
from simgate.policies.servers.messages import read_actions, request_value


class OpenpiLink:
    """One connection to an openpi server."""

    def __init__(self, server: ServerSpec, address: str) -> None:
        self.history_ticks: Mapping[str, int] = {}
        self._server = server
        self._timeout_s = server.timeout_s
        self._resources = ExitStack()
        url = urlsplit(address)
        default_port = 443 if url.scheme == "wss" else 80
        # With a socket of our own, no proxy and no redirect can take the token elsewhere.
        tcp_socket = socket.create_connection((url.hostname, url.port or default_port), server.timeout_s)
        tcp_socket.settimeout(None)
        self._socket_to_cut = self._resources.enter_context(tcp_socket.dup())
        try:
            with self._deadline():
                self._websocket = self._open_websocket(address, tcp_socket, server.token)
                self._receive()  # The server first sends its metadata.
        except Exception:
            self.close()
            tcp_socket.close()
            raise

    def _open_websocket(self, address: str, tcp_socket: socket.socket, token: str) -> Any:
        options: dict[str, Any] = {}
        # Inference blocks the server, so it would miss a keep-alive ping. Older releases of websockets send none.
        if "ping_interval" in inspect.signature(connect).parameters:
            options["ping_interval"] = None
        connection = connect(
            address,
            sock=tcp_socket,
            additional_headers={"Authorization": f"Api-Key {token}"} if token else None,
            compression=None,
            max_size=codecs.MAX_REPLY_BYTES,
            open_timeout=self._timeout_s + 1,
            close_timeout=0,
            **options,
        )
        return self._resources.enter_context(connection)

    def ask(self, episodes: Sequence[LookBack]) -> Floats:
        """Send the observations of exactly one episode, since the protocol has no batch axis, and return its chunk."""
        [episode] = episodes
        message = self._fill(self._server.request, episode)
        with self._deadline():
            self._check_nothing_is_waiting()
            self._websocket.send(codecs.pack(message, "openpi"))
            answer = self._receive()
        return read_actions(answer, self._server.reply or ["actions"], ndim=2)[None]

    def _fill(self, source: Any, episode: LookBack) -> object:
        if isinstance(source, Mapping):
            return {key: self._fill(inner, episode) for key, inner in source.items()}
        return request_value(source, episode, self._server.prompt)

    def _check_nothing_is_waiting(self) -> None:
        """Refuse a frame that has already arrived, which would be taken for the answer to the next request."""
        try:
            self._websocket.recv(timeout=0)
        except TimeoutError:
            return
        raise PolicyError("the server sent something that nothing had asked for")

    def _receive(self) -> Mapping[str, Any]:
        frame = self._websocket.recv()
        if isinstance(frame, str):  # A text frame is a traceback, whose last line says most.
            lines = frame.strip().splitlines()
            last_line = lines[-1] if lines else ""
            raise PolicyError(f"the server reports: {last_line}")
        answer: Mapping[str, Any] = codecs.unpack(frame)
        return answer

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        """Raise `TimeoutError` if the block outlasts the timeout.

        A send can block too, if the server does not read, so a timer cuts the socket itself.
        """
        timed_out = threading.Event()

        def cut_socket() -> None:
            timed_out.set()
            with suppress(OSError):
                self._socket_to_cut.shutdown(socket.SHUT_RDWR)

        timer = threading.Timer(self._timeout_s, cut_socket)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if timed_out.is_set():
                raise TimeoutError(f"no answer within {self._timeout_s:g} s")

    def close(self) -> None:
        """Close the connection, and ignore any error in doing so."""
        with suppress(Exception):
            self._resources.close()


def load_openpi(spec: PolicySpec) -> ChunkedPolicy:
    """Return a policy that gets its actions from openpi servers. It connects at the first request."""
    return ChunkedPolicy(spec, OpenpiLink)
