"""Decide how long one step of a Gymnasium environment is. Every time in a scenario is converted to steps by it."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from simgate.engines.gymnasium.physics import layers_of
from simgate.errors import InputError

_CONTROL_RATES = ("control_hz", "control_freq")
_STEP_LENGTHS = ("dt", "tau")
"""These are the control step in some environments, and the physics' substep in others."""
_TOLERANCE = 0.02
"""`render_fps` is usually rounded to a whole number."""
_ADVICE = "Give the length of one step in seconds."


def find_period_s(env: Any, declared_s: float | None, measured_s: Sequence[float]) -> tuple[float, list[str]]:
    """Return the length of a step, and any notes for the user.

    `declared_s` is the binding's `period_s`, and `measured_s` how far some steps advanced the simulator's clock. They
    count in that order, and before anything that the environment states.
    """
    has_clock = any(measured_s)
    is_steady = has_clock and all(_agree(duration_s, measured_s[0]) for duration_s in measured_s)
    if declared_s:
        if is_steady and not _agree(declared_s, measured_s[0]):
            return declared_s, [f"its period_s is {declared_s:g}, but a step advances MuJoCo by {measured_s[0]:g} s"]
        return declared_s, []
    if is_steady:
        return float(measured_s[0]), []
    period_s, doubts = _stated_period_s(env)
    if has_clock:
        doubts.append(f"its steps took from {min(measured_s):g} to {max(measured_s):g} s")
    if not doubts:
        return period_s, []
    doubt = f"the length of a step is in doubt: {', and '.join(doubts)}"
    if not _positive_attributes(env, _STEP_LENGTHS):
        raise InputError(f"period_s: {doubt}. {_ADVICE}")
    # A binding of such an environment has always opened without `period_s`, so it must go on doing so.
    return period_s, [f"{doubt}, so {period_s:g} s is assumed until the binding gives period_s"]


def _stated_period_s(env: Any) -> tuple[float, list[str]]:
    """Weigh what the environment says of its step. Return the likeliest length, and any doubt about it."""
    control_s = {name: 1 / rate for name, rate in _positive_attributes(env, _CONTROL_RATES).items()}
    lengths_s = _positive_attributes(env, _STEP_LENGTHS)
    frame_rate = env.metadata.get("render_fps")
    frames_s = {"render_fps": 1 / frame_rate} if _is_positive(frame_rate) else {}
    stated_s = control_s | lengths_s | frames_s

    if control_s:
        period_s = next(iter(control_s.values()))
        has_whole_substeps = all(_divides(length_s, period_s) for length_s in lengths_s.values())
        is_settled = has_whole_substeps and _all_agree(control_s)
    elif lengths_s:
        period_s = next(iter(lengths_s.values()))
        # Gymnasium's own environments mean the whole step by `dt`, and some play their videos at another speed.
        is_gymnasiums_own = type(env.unwrapped).__module__.startswith("gymnasium.envs.")
        is_settled = is_gymnasiums_own or all(_agree(frame_s, period_s) for frame_s in frames_s.values())
    else:
        hint = f" Its render_fps suggests {frames_s['render_fps']:g}." if frames_s else ""
        raise InputError(f"period_s: the environment does not say how long a step is, so give it.{hint}")

    if is_settled:
        return period_s, []
    statements = ", ".join(f"{length_s:g} s by its {name}" for name, length_s in stated_s.items())
    return period_s, [f"it is {statements}"]


def _positive_attributes(env: Any, names: Sequence[str]) -> dict[str, float]:
    """Return those of the attributes that the environment, or one that it adapts, has as a positive number."""
    values = {}
    for name in names:
        candidates = (getattr(layer, name, None) for layer in layers_of(env.unwrapped))
        value = next(filter(_is_positive, candidates), None)
        if value:
            values[name] = float(value)
    return values


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def _agree(first_s: float, second_s: float) -> bool:
    return math.isclose(first_s, second_s, rel_tol=_TOLERANCE)


def _all_agree(lengths_s: Mapping[str, float]) -> bool:
    return _agree(min(lengths_s.values()), max(lengths_s.values()))


def _divides(substep_s: float, step_s: float) -> bool:
    return _agree(round(step_s / substep_s) * substep_s, step_s)
