"""The ways in which a scenario gives a fault's value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

from simgate.errors import suggest


class Distribution(Protocol):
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


@dataclass(frozen=True)
class LogUniform:
    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        low, high = self.bounds
        return min(low * math.pow(high / low, share), high)

    def written(self) -> object:
        return {"log_uniform": list(self.bounds)}


@dataclass(frozen=True)
class Normal:
    """Truncated to its bounds."""

    mean: float
    std: float
    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        whole = NormalDist(self.mean, self.std)
        low, high = map(whole.cdf, self.bounds)
        value = whole.inv_cdf(min(max(low + share * (high - low), 1e-300), 1 - 1e-16))
        return min(max(value, self.bounds[0]), self.bounds[1])

    def written(self) -> object:
        return {"normal": {"mean": self.mean, "std": self.std, "low": self.bounds[0], "high": self.bounds[1]}}


@dataclass(frozen=True)
class Identified:
    """What the pinned fits measured, with their spread times a factor. The suite turns it into a distribution."""

    spread: float

    def quantile(self, share: float) -> float:
        raise NotImplementedError("only a suite's scenarios are drawn from")

    @property
    def bounds(self) -> tuple[float, float]:
        raise NotImplementedError("only a suite's scenarios have bounds")

    def written(self) -> object:
        return {"identified": {"spread": self.spread}}


def parse_number(found: object) -> float:
    try:
        number = math.nan if isinstance(found, bool) else float(found)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"found {found!r:.60}, and it takes a number such as 0.25, with no unit.")
    return number + 0.0  # No negative zero.


def _uniform(found: object, form: str = "uniform") -> Distribution:
    if not isinstance(found, list) or len(found) != 2:
        raise ValueError(f"found {found!r:.60}, and `{form}` takes [low, high].")
    low, high = map(parse_number, found)
    if low > high:
        raise ValueError(f"the range [{low:g}, {high:g}] runs backwards. Write [low, high].")
    return Uniform((low, high))


def _log_uniform(found: object) -> Distribution:
    if (bounds := _uniform(found, "log_uniform").bounds)[0] <= 0:
        raise ValueError("`log_uniform` takes a range above 0.")
    return LogUniform(bounds)


def _choice(found: object) -> Distribution:
    if not isinstance(found, list) or not found:
        raise ValueError(f"found {found!r:.60}, and `choice` takes a list of numbers.")
    return Choice(tuple(sorted(map(parse_number, found))))


def _normal(found: object) -> Distribution:
    if not isinstance(found, dict) or found.keys() != set(NORMAL_KEYS):
        raise ValueError(f"found {found!r:.60}, and `normal` takes {{mean: M, std: S, low: A, high: B}}.")
    mean, std, low, high = (parse_number(found[key]) for key in NORMAL_KEYS)
    if std <= 0 or not low <= mean <= high:
        raise ValueError("`normal` takes a std above 0, and a mean between low and high.")
    return Normal(mean, std, (low, high))


def _identified(found: object) -> Distribution:
    if not isinstance(found, dict) or found.keys() != {"spread"} or parse_number(found["spread"]) <= 0:
        raise ValueError(f"found {found!r:.60}. Write `identified`, or {{identified: {{spread: 2}}}} to widen it.")
    return Identified(parse_number(found["spread"]))


NORMAL_KEYS = ("mean", "std", "low", "high")
_FORMS: dict[str, Callable[[object], Distribution]] = {
    "uniform": _uniform,
    "log_uniform": _log_uniform,
    "choice": _choice,
    "normal": _normal,
    "identified": _identified,
}


def parse_value(found: object) -> Distribution:
    if isinstance(found, list) or (isinstance(found, dict) and len(found) != 1):
        raise ValueError(f"found {found!r:.60}. Write a number, {{uniform: [low, high]}} or {{choice: [a, b]}}.")
    if found == "identified":
        return Identified(1.0)
    if not isinstance(found, dict):
        return Choice((parse_number(found),))
    [(form, arguments)] = found.items()
    if form not in _FORMS:
        raise ValueError(f"unknown distribution '{form}'. {suggest(str(form), _FORMS)}")
    return _FORMS[form](arguments)
