"""A server as a policy: when to ask for a chunk of actions, and which of them to run. All times are simulated."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import PROMPT, PolicyError, PolicySpec, SomeFailed
from simgate.policies.servers.links import ServerSpec

CHANNELS_FIRST = ":chw"
Ask = Callable[[Observations, Ints], Floats]
"""From the observations and some of their rows to (rows, steps, width)."""


@dataclass
class _Plan:
    last: Floats
    tick: int = 0
    asks_at: int = 0
    actions: dict[int, Floats] = field(default_factory=dict)
    """By tick."""


class ChunkedPolicy:
    stateful = True

    def __init__(self, spec: PolicySpec, server: ServerSpec, ask: Ask) -> None:
        self._spec, self._server, self._ask = spec, server, ask
        self._threads = ThreadPoolExecutor(server.in_flight * len(server.addresses))
        self._plans: dict[int, _Plan] = {}

    def reset(self, slot: int, seed: int) -> None:
        self._plans[slot] = _Plan(np.array(self._server.rest, dtype=np.float64))

    def act(self, slots: Ints, seen: Observations) -> Floats:
        plans, errors, batch = (
            [self._plans[slot] for slot in slots.tolist()],
            dict[int, Exception](),
            self._server.batch,
        )
        due = np.flatnonzero([plan.tick >= plan.asks_at for plan in plans])
        groups = [due[start : start + batch] for start in range(0, len(due), batch)]
        for rows, answer in [(rows, self._threads.submit(self._ask, seen, rows)) for rows in groups]:
            try:
                for row, chunk in zip(rows.tolist(), answer.result(), strict=True):
                    self._take(plans[row], self._spec.as_actions(chunk, len(chunk)))
            except Exception as error:
                errors |= dict.fromkeys(rows.tolist(), error)
        actions = np.stack([self._next(plan) for plan in plans])
        if errors:
            raise SomeFailed(actions, errors)
        return actions

    def _take(self, plan: _Plan, chunk: Floats) -> None:
        server = self._server
        # A robot that keeps moving is past the first actions by the time that they come.
        stale = server.delay_ticks if server.keeps_moving else 0
        run = server.run or len(chunk) - stale
        if len(chunk) < stale + max(run, 1):
            raise PolicyError(
                f"the server's chunk has {len(chunk)} actions, and the manifest needs {stale + max(run, 1)}"
            )
        plan.actions |= dict(enumerate(chunk[stale : stale + run], plan.tick + server.delay_ticks))
        plan.asks_at = plan.tick + (max(run, stale) if server.keeps_moving else run + server.delay_ticks)

    def _next(self, plan: _Plan) -> Floats:
        waiting, kept = np.array(self._server.rest, dtype=np.float64), list(self._server.kept)
        waiting[kept] = plan.last[kept]
        plan.last, plan.tick = plan.actions.pop(plan.tick, waiting), plan.tick + 1
        return plan.last


def filled(
    request: Mapping[str, Any],
    seen: Observations,
    rows: Ints,
    shaped: Callable[[NDArray[Any]], object],
    prompt: Callable[[bool], object],
    nested: bool = False,
) -> dict[str, object]:
    """The request with values for its names. `shaped` gets (rows, ...), and `prompt` whether it lies below a key."""
    message: dict[str, object] = {}
    for key, source in request.items():
        if isinstance(source, Mapping):
            message[key] = filled(source, seen, rows, shaped, prompt, True)
        elif source == PROMPT:
            message[key] = prompt(nested)
        else:
            parts = [
                seen[name.removesuffix(CHANNELS_FIRST)][rows]
                for name in ([source] if isinstance(source, str) else source)
            ]
            values = np.concatenate(parts, axis=-1)
            values = np.moveaxis(values, -1, 1) if str(source).endswith(CHANNELS_FIRST) else values
            message[key] = shaped(values if values.dtype == np.uint8 else values.astype(np.float32))
    return message


def side_by_side(answer: object, keys: Sequence[str], axes: int) -> Floats:
    """The arrays under those keys, or the only array where none is named. Each has `axes` axes, or lacks the steps."""
    if not isinstance(answer, Mapping):
        raise PolicyError(f"the server answered with a {type(answer).__name__}, and not with a map")
    if not keys and len(answer) != 1:
        raise PolicyError(
            f"the server's answer has {', '.join(map(str, answer)):.200}: list them in order, under `reply`"
        )
    parts = []
    for key in keys or answer:
        if key not in answer:
            raise PolicyError(f"the server's answer has no '{key}'. It has: {', '.join(map(str, answer)):.200}")
        values = np.asarray(answer[key])
        if values.dtype.kind not in "biuf" or values.ndim not in (axes - 1, axes):
            raise PolicyError(
                f"the server's '{key}' is {values.dtype} of shape {values.shape}, and no chunk of actions"
            )
        parts.append(values if values.ndim == axes else values[..., None, :])
    if len({part.shape[:-1] for part in parts}) > 1:
        raise PolicyError(f"the server's arrays have the shapes {[part.shape for part in parts]}, which do not line up")
    return np.concatenate(parts, axis=-1).astype(np.float64)
