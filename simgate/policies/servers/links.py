"""Connections to a server's replicas. Each carries one request at a time, and is thrown away after any failure.

So a reply that comes late has nowhere to arrive, and is never taken for the next request's.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from simgate.errors import describe
from simgate.policies.base import PolicyError, ServerLost

_LOST_AFTER = 3
"""Requests in a row that got no answer."""
_RESTS_S = 30.0


@dataclass(frozen=True)
class ServerSpec:
    addresses: Sequence[str]
    request: Mapping[str, Any]
    """The message, with the names of observations, or PROMPT, for its values."""
    reply: Sequence[str]
    """The keys of the answer whose arrays, side by side, are the actions."""
    prompt: str
    run: int | None
    """How many actions of a chunk are run, or None for all."""
    delay_ticks: int
    keeps_moving: bool
    """Whether the robot goes on with the old chunk during the delay."""
    rest: Sequence[float]
    kept: Sequence[int]
    """The places of an action that stay as they were while the robot waits."""
    timeout_s: float
    in_flight: int
    batch: int
    token_env: str | None
    arrays: str | None

    @property
    def token(self) -> str:
        if self.token_env and not os.environ.get(self.token_env):
            raise PolicyError(f"the environment variable {self.token_env}, which holds its token, is not set")
        return os.environ[self.token_env].strip() if self.token_env else ""


def without_token(text: str, token: str) -> str:
    return text.replace(token, "[token]").replace(repr(token)[1:-1], "[token]") if token else text


class Link(Protocol):
    def ask(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        """Raises PolicyError where the server answered, and anything else where it did not."""

    def close(self) -> None: ...


@dataclass
class _Replica:
    address: str
    idle: list[Link]
    busy: int = 0
    misses: int = 0
    rests_until: float = 0.0


class Replicas:
    """One that cannot be reached is left alone for a while, so a lost server does not cost each episode a timeout."""

    def __init__(self, spec: ServerSpec, connect: Callable[[str], Link]) -> None:
        self._replicas, self._connect, self._token = [_Replica(one, []) for one in spec.addresses], connect, spec.token
        self._lock, self._last_miss = threading.Lock(), ""
        self._has_worked = False

    def ask(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        while True:
            replica, link = self._pick()
            reached = link is not None
            try:
                link = link or self._connect(replica.address)
                reached = True
                answer = link.ask(message)
            except Exception as error:
                if link:
                    link.close()
                # The token goes before the text is cut short, or a piece of it could stay.
                said = PolicyError(without_token(str(error) or type(error).__name__, self._token))
                text = f"{replica.address}: {describe(said)}"
                with self._lock:
                    replica.busy -= 1
                    replica.misses = 0 if reached and isinstance(error, PolicyError) else replica.misses + 1
                    if not reached or replica.misses >= _LOST_AFTER:
                        replica.rests_until, self._last_miss = time.monotonic() + _RESTS_S, text
                if reached:
                    # A server that refuses every request is more likely set up wrongly than its policy is at fault.
                    is_policy = isinstance(error, PolicyError) and self._has_worked
                    raise (PolicyError if is_policy else ServerLost)(text) from None
            else:
                with self._lock:
                    replica.busy, replica.misses = replica.busy - 1, 0
                    replica.idle.append(link)
                    self._has_worked = True
                return answer

    def _pick(self) -> tuple[_Replica, Link | None]:
        with self._lock:
            if not (awake := [one for one in self._replicas if one.rests_until <= time.monotonic()]):
                raise ServerLost(f"no server answers: {self._last_miss}")
            replica = min(awake, key=lambda one: one.busy)
            replica.busy += 1
            self._replicas.remove(replica)  # The next tie goes to another.
            self._replicas.append(replica)
            return replica, replica.idle.pop() if replica.idle else None
