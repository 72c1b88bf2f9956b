"""The distributions from which a scenario draws a fault's values, and how they are read from its file."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Protocol

from simgate.errors import suggest

NORMAL_KEYS = ("mean", "std", "low", "high")


class Distribution(Protocol):
    """The values that one quantity of a fault takes over a scenario's episodes."""

    def quantile(self, share: float) -> float:
        """Return the value below which `share` of the draws fall, for a share in [0, 1)."""

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value that can be drawn."""

    def written(self) -> object:
        """Return it as a file gives it. There is one spelling for each, since the scenario's hash depends on it."""


@dataclass(frozen=True)
class Choice:
    """A choice among equally likely numbers. A constant is a choice of one."""

    options: tuple[float, ...]
    """In ascending order."""

    def quantile(self, share: float) -> float:
        return self.options[int(share * len(self.options))]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.options[0], self.options[-1]

    def written(self) -> object:
        return {"choice": list(self.options)} if len(self.options) > 1 else self.options[0]


@dataclass(frozen=True)
class Uniform:
    """A range in which every value is equally likely."""

    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        low, high = self.bounds
        return low + share * (high - low)

    def written(self) -> object:
        return {"uniform": list(self.bounds)}


@dataclass(frozen=True)
class LogUniform:
    """A positive range in which every order of magnitude is equally likely."""

    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        low, high = self.bounds
        return min(low * math.pow(high / low, share), high)

    def written(self) -> object:
        return {"log_uniform": list(self.bounds)}


@dataclass(frozen=True)
class Normal:
    """A normal distribution that is truncated to its bounds."""

    mean: float
    std: float
    bounds: tuple[float, float]

    def quantile(self, share: float) -> float:
        low, high = self.bounds
        untruncated = NormalDist(self.mean, self.std)
        low_share = untruncated.cdf(low)
        high_share = untruncated.cdf(high)
        probability = low_share + share * (high_share - low_share)
        probability = min(max(probability, 1e-300), 1 - 1e-16)  # The inverse is undefined at 0 and at 1.
        return min(max(untruncated.inv_cdf(probability), low), high)

    def written(self) -> object:
        return {"normal": {"mean": self.mean, "std": self.std, "low": self.bounds[0], "high": self.bounds[1]}}


@dataclass(frozen=True)
class Identified:
    """A placeholder for what the fleet's pinned fits measured. Building the suite replaces it by a distribution."""

    spread: float
    """The factor by which the measured range is widened."""

    def quantile(self, share: float) -> float:
        raise NotImplementedError("only a suite's scenarios are drawn from")

    @property
    def bounds(self) -> tuple[float, float]:
        raise NotImplementedError("only a suite's scenarios have bounds")

    def written(self) -> object:
        return {"identified": {"spread": self.spread}}


def parse_value(written: object) -> Distribution:
    """Read a number, the word `identified`, or one distribution such as {uniform: [0.1, 0.4]}."""
    if isinstance(written, list) or (isinstance(written, dict) and len(written) != 1):
        raise ValueError(f"found {written!r:.60}. Write a number, {{uniform: [low, high]}} or {{choice: [a, b]}}.")
    if written == "identified":
        return Identified(spread=1.0)
    if not isinstance(written, dict):
        return Choice((parse_number(written),))
    [(name, arguments)] = written.items()
    if name not in _PARSERS:
        raise ValueError(f"unknown distribution '{name}'. {suggest(str(name), _PARSERS)}")
    return _PARSERS[name](arguments)


def parse_number(written: object) -> float:
    """Read a finite number, or a string that spells one. True and false are refused."""
    try:
        number = math.nan if isinstance(written, bool) else float(written)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"found {written!r:.60}, and it takes a number such as 0.25, with no unit.")
    return number + 0.0  # This turns -0.0 into 0.0, so that the two hash alike.


def _parse_bounds(written: object, distribution_name: str) -> tuple[float, float]:
    if not isinstance(written, list) or len(written) != 2:
        raise ValueError(f"found {written!r:.60}, and `{distribution_name}` takes [low, high].")
    low, high = map(parse_number, written)
    if low > high:
        raise ValueError(f"the range [{low:g}, {high:g}] runs backwards. Write [low, high].")
    return low, high


def _parse_uniform(written: object) -> Distribution:
    return Uniform(_parse_bounds(written, "uniform"))


def _parse_log_uniform(written: object) -> Distribution:
    low, high = _parse_bounds(written, "log_uniform")
    if low <= 0:
        raise ValueError("`log_uniform` takes a range above 0.")
    return LogUniform((low, high))


def _parse_choice(written: object) -> Distribution:
    if not isinstance(written, list) or not written:
        raise ValueError(f"found {written!r:.60}, and `choice` takes a list of numbers.")
    return Choice(tuple(sorted(map(parse_number, written))))


def _parse_normal(written: object) -> Distribution:
    if not isinstance(written, dict) or written.keys() != set(NORMAL_KEYS):
        raise ValueError(f"found {written!r:.60}, and `normal` takes {{mean: M, std: S, low: A, high: B}}.")
    mean, std, low, high = (parse_number(written[key]) for key in NORMAL_KEYS)
    if std <= 0 or not low <= mean <= high:
        raise ValueError("`normal` takes a std above 0, and a mean between low and high.")
    return Normal(mean, std, (low, high))


def _parse_identified(written: object) -> Distribution:
    if not isinstance(written, dict) or written.keys() != {"spread"} or parse_number(written["spread"]) <= 0:
        raise ValueError(f"found {written!r:.60}. Write `identified`, or {{identified: {{spread: 2}}}} to widen it.")
    return Identified(parse_number(written["spread"]))


_PARSERS: dict[str, Callable[[object], Distribution]] = {
    "uniform": _parse_uniform,
    "log_uniform": _parse_log_uniform,
    "choice": _parse_choice,
    "normal": _parse_normal,
    "identified": _parse_identified,
}
