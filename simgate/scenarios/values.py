"""The ways in which a scenario gives a fault's value."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

from simgate.errors import suggest


class Value(Protocol):
    def quantile(self, share: float) -> float:
        """The value below which `share` of the draws fall, for a share in [0, 1)."""

    @property
    def bounds(self) -> tuple[float, float]: ...

    def written(self) -> object:
        """As a file gives it, in one spelling."""


@dataclass(frozen=True)
class Choice:
    """One of some numbers, each as likely. A constant is a choice of one."""

    options: tuple[float, ...]

    def quantile(self, share: float) -> float:
        return self.options[int(share * len(self.options))]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.options[0], self.options[-1]

    def written(self) -> object:
        return {"choice": list(self.options)} if len(self.options) > 1 else self.options[0]


@dataclass(frozen=True)
class Uniform:
    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        low, high = self.bounds
        return low + share * (high - low)

    def written(self) -> object:
        return {"uniform": list(self.bounds)}


def _number(found: object) -> float:
    try:
        number = math.nan if isinstance(found, bool) else float(found)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"found {found!r:.60}, and it takes a number such as 0.25, with no unit.")
    return number + 0.0  # No negative zero.


def _uniform(found: object) -> Value:
    if not isinstance(found, list) or len(found) != 2:
        raise ValueError(f"found {found!r:.60}, and `uniform` takes [low, high].")
    low, high = map(_number, found)
    if low > high:
        raise ValueError(f"the range [{low:g}, {high:g}] runs backwards. Write [low, high].")
    return Uniform((low, high))


def _choice(found: object) -> Value:
    if not isinstance(found, list) or not found:
        raise ValueError(f"found {found!r:.60}, and `choice` takes a list of numbers.")
    return Choice(tuple(sorted(map(_number, found))))


_FORMS = {"uniform": _uniform, "choice": _choice}


def parse_value(found: object) -> Value:
    if isinstance(found, list) or (isinstance(found, dict) and len(found) != 1):
        raise ValueError(f"found {found!r:.60}. Write a number, {{uniform: [low, high]}} or {{choice: [a, b]}}.")
    if not isinstance(found, dict):
        return Choice((_number(found),))
    [(form, arguments)] = found.items()
    if form not in _FORMS:
        raise ValueError(f"unknown distribution '{form}'. {suggest(str(form), _FORMS)}")
    return _FORMS[form](arguments)


def value_schema(low: float, high: float) -> dict[str, Any]:
    number = {"type": "number", "minimum": low, "maximum": high}
    lengths = {"uniform": {"minItems": 2, "maxItems": 2}, "choice": {"minItems": 1}}
    forms = {form: {"type": "array", "items": number, **length} for form, length in lengths.items()}
    one_form = {"minProperties": 1, "maxProperties": 1, "additionalProperties": False}
    return {"anyOf": [number, {"type": "object", "properties": forms, **one_form}]}
