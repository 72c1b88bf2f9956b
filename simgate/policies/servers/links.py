"""Connections to a server's replicas.

Each connection carries one request at a time, and is thrown away after any failure. So a reply that comes late has
nowhere to arrive, and is never taken for the next request's.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from simgate.arrays import Floats
from simgate.errors import describe_error
from simgate.policies.base import PolicyError, ServerLost
from simgate.policies.servers.history import LookBack

_MAX_MISSES = 3
"""After this many requests in a row that got no answer, a replica is skipped."""
_SKIP_FOR_S = 30.0


@dataclass(frozen=True)
class ServerSpec:
    """How a worker reaches a policy server and runs its chunks. The last five fields are those of `ManifestServer`."""

    addresses: Sequence[str]
    request: Mapping[str, Any]
    """The message to send, with the names of observations, or `PROMPT`, in place of its values."""
    reply: Sequence[str]
    """The keys of the answer whose arrays, concatenated, are the actions."""
    prompt: str
    run: int | None
    """How many actions of a chunk are run, or None for all."""
    delay_ticks: int
    """The inference delay."""
    keeps_moving: bool
    """Whether the robot goes on with the old chunk during the delay."""
    rest: Sequence[float]
    """The action that leaves the robot at rest."""
    kept: Sequence[int]
    """The indices of the action that repeat their last value while the robot waits. The others take `rest`."""
    timeout_s: float
    in_flight: int
    batch: int
    token_env: str | None
    arrays: str | None

    @property
    def stale_count(self) -> int:
        """How many of a chunk's first actions are skipped, since a robot that keeps moving is past them."""
        return self.delay_ticks if self.keeps_moving else 0

    @property
    def token(self) -> str:
        """The token from the environment, or an empty string if the server needs none."""
        if not self.token_env:
            return ""
        token = os.environ.get(self.token_env)
        if not token:
            raise PolicyError(f"the environment variable {self.token_env}, which holds its token, is not set")
        return token.strip()


def redact_token(text: str, token: str) -> str:
    """Replace the token in a text with `[token]`, both as it is and as `repr` escapes it."""
    if not token:
        return text
    escaped_token = repr(token)[1:-1]
    return text.replace(token, "[token]").replace(escaped_token, "[token]")


def describe_failure(address: str, error: Exception, token: str) -> str:
    """Describe what a replica's connection raised, in one line and with no token."""
    # Redact before `describe_error` cuts the text short, or a piece of the token could stay.
    redacted_error = PolicyError(redact_token(str(error) or type(error).__name__, token))
    return f"{address}: {describe_error(redacted_error)}"


class Link(Protocol):
    """One open connection to one replica."""

    history_ticks: Mapping[str, int]
    """How far back the model looks, by observation. Of any other observation it takes only the latest."""

    def ask(self, episodes: Sequence[LookBack]) -> Floats:
        """Send the episodes' observations, and return their chunks, as (episodes, steps, action width).

        Raise `PolicyError` if the server answered badly, and any other exception if it did not answer.
        """

    def close(self) -> None:
        """Close the connection."""


Connect = Callable[[ServerSpec, str], Link]
"""A function that connects to the replica at an address. It raises `PolicyError` if that cannot serve the manifest."""


@dataclass
class _Replica:
    address: str
    idle_links: list[Link] = field(default_factory=list)
    open_requests: int = 0
    misses_in_a_row: int = 0
    skipped_until: float = 0.0
    """A time on the monotonic clock."""


class Replicas:
    """Shares requests among a server's replicas, from any number of threads.

    A replica that cannot be reached is skipped for a while, so a lost server does not cost each episode a timeout.
    """

    def __init__(self, spec: ServerSpec, connect: Connect) -> None:
        self.history_ticks: Mapping[str, int] | None = None
        """The history that every replica takes. It is None until one has been reached."""
        self._spec = spec
        self._replicas = [_Replica(address) for address in spec.addresses]
        self._connect = connect
        self._token = spec.token
        self._lock = threading.Lock()
        self._last_skip_reason = ""
        self._has_answered = False

    def ask(self, episodes: Sequence[LookBack]) -> Floats:
        """Ask the least busy replica, and return the episodes' chunks.

        If a replica cannot be reached, the next is tried. A request that fails once connected is not sent again.
        """
        while True:
            replica, link = self._reserve_replica()
            try:
                link = link or self._open_link(replica.address)
            except Exception as error:
                self._record_failure(replica, error, was_reached=False)
            else:
                return self._ask_replica(replica, link, episodes)

    def _open_link(self, address: str) -> Link:
        link = self._connect(self._spec, address)
        with self._lock:
            if self.history_ticks is None:
                self.history_ticks = link.history_ticks
        if link.history_ticks != self.history_ticks:
            link.close()
            raise PolicyError("its model takes another history of observations than the one that answered first")
        return link

    def _reserve_replica(self) -> tuple[_Replica, Link | None]:
        """Count a request against the least busy replica. Return it, with an idle connection to it if there is one."""
        with self._lock:
            available = [replica for replica in self._replicas if replica.skipped_until <= time.monotonic()]
            if not available:
                raise ServerLost(self._last_skip_reason)
            chosen = min(available, key=lambda replica: replica.open_requests)
            chosen.open_requests += 1
            # Move it to the back, so that the next tie goes to another.
            self._replicas.remove(chosen)
            self._replicas.append(chosen)
            link = chosen.idle_links.pop() if chosen.idle_links else None
            return chosen, link

    def _ask_replica(self, replica: _Replica, link: Link, episodes: Sequence[LookBack]) -> Floats:
        try:
            answer = link.ask(episodes)
        except Exception as error:
            link.close()
            reason = self._record_failure(replica, error, was_reached=True)
            # If a server has refused every request, a wrong set-up is more likely than a fault of its policy.
            if isinstance(error, PolicyError) and self._has_answered:
                raise PolicyError(reason) from None
            raise ServerLost(reason) from None
        with self._lock:
            replica.open_requests -= 1
            replica.misses_in_a_row = 0
            replica.idle_links.append(link)
            self._has_answered = True
        return answer

    def _record_failure(self, replica: _Replica, error: Exception, was_reached: bool) -> str:
        """Release the replica, and skip it for a while if it seems lost. Return the failure as text, with no token."""
        reason = describe_failure(replica.address, error, self._token)
        with self._lock:
            replica.open_requests -= 1
            if was_reached and isinstance(error, PolicyError):  # A bad answer still shows that it is there.
                replica.misses_in_a_row = 0
            else:
                replica.misses_in_a_row += 1
            if not was_reached or replica.misses_in_a_row >= _MAX_MISSES:
                replica.skipped_until = time.monotonic() + _SKIP_FOR_S
                self._last_skip_reason = reason if isinstance(error, PolicyError) else f"no server answers: {reason}"
        return reason
