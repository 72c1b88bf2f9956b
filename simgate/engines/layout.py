"""From what an environment gives and takes, and what its file says, to a task's spec."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Observations
from simgate.errors import InputError, suggest
from simgate.faults.parameters import Parameter
from simgate.metrics.declared import Metric
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import ACTION, Actions, FailureMode, TaskSpec

MOST_TICKS = 1_000_000
Raw = Mapping[str, NDArray[Any]]
"""By the environment's own names, each (slots, ...)."""


def _is_image(values: NDArray[Any]) -> bool:
    return values.ndim == 4 or (values.ndim == 3 and values.dtype == np.uint8)


def _renamed(raw: Raw) -> Raw:
    """In logs and traces, `action` is what the policy sent."""
    return (
        {f"seen_{name}" if name == ACTION else name: values for name, values in raw.items()} if ACTION in raw else raw
    )


def _widths_of_terms(own_widths: dict[str, int], named: Mapping[str, Any], offered: Raw) -> dict[str, int]:
    """Check the terms that a task's file names against the environment's own vectors, and return each one's width."""
    has_one_vector = len(own_widths) == 1
    has_new_names = bool(named.keys() - own_widths.keys())
    widths = own_widths
    if has_one_vector and has_new_names and all(term["width"] for term in named.values()):
        widths = {name: term["width"] for name, term in named.items()}
        stated = sum(widths.values())
        [given] = own_widths.values()
        if stated != given:
            raise InputError(f"observations: the widths add up to {stated}, and the task gives {given} values.")
    for name, term in named.items():
        if name not in widths:
            hint = " To cut its one vector into terms, give each a width." if has_one_vector else ""
            raise InputError(f"observations: the task has no '{name}'. {suggest(name, offered)}{hint}")
        if term["width"] not in (None, widths[name]):
            raise InputError(f"observations: {name} has {widths[name]} values, and not {term['width']}.")
    return widths


class SignalLayout:
    """An environment with one flat vector may have it cut into named terms."""

    def __init__(self, source: TaskSource, sample: Raw) -> None:
        self.vector_sizes = {name: values[0].size for name, values in sample.items() if not _is_image(values)}
        """By the environment's own names."""
        self._source = source
        terms = source.binding["observations"]
        sample = _renamed(sample)
        self.views = {name: values.shape[1:] for name, values in sample.items() if _is_image(values)}
        self._colour = [
            name for name, shape in self.views.items() if shape[2:] == (3,) and sample[name].dtype == np.uint8
        ]
        own_widths = {name: values[0].size for name, values in sample.items() if name not in self.views}
        named = {name: term for name, term in terms.items() if name not in self.views}
        self.widths = _widths_of_terms(own_widths, named, offered=sample)
        ends = accumulate(self.widths.values())
        self.columns = {name: slice(end - self.widths[name], end) for name, end in zip(self.widths, ends, strict=True)}
        """Where each term lies among the environment's vectors, once those are put side by side."""

    def split(self, raw: Raw, images: bool) -> Observations:
        vectors = [raw[name].reshape(len(raw[name]), -1) for name in self.vector_sizes]
        whole = np.hstack(vectors, dtype=np.float64) if vectors else np.zeros((0, 0))
        terms = {name: whole[:, columns] for name, columns in self.columns.items()}
        return terms | {name: _renamed(raw)[name] for name in self.views if images}

    def spec(self, period_s: float, limit_s: float | None, actions: Actions, echo: str = "", **more: Any) -> TaskSpec:
        binding = self._source.binding
        if not (limit_s := binding["time_limit_s"] or limit_s):
            raise InputError("time_limit_s: the environment has no limit of its own, so give one.")
        if not 1 <= round(limit_s / period_s) <= MOST_TICKS:
            raise InputError(f"time_limit_s: an episode takes 1 to {MOST_TICKS:,} steps of {period_s:g} s.")
        if (echo := binding["last_action"] or echo) and self.widths.get(echo) != actions.size:
            raise InputError(f"last_action: the task has no observation '{echo}' of {actions.size} values.")
        self._check_metrics(more["metrics"])
        return TaskSpec(
            name=self._source.name,
            period_s=period_s,
            time_limit_s=limit_s,
            settle_s=binding["success_for_s"],
            observations=self.widths,
            actions=actions,
            units={name: term["unit"] for name, term in binding["observations"].items() if term["unit"]},
            ordered=True,
            penetration_m=binding["penetration_m"],
            top_speed_m_s=binding["top_speed_m_s"],
            echo=echo,
            views=self.views,
            colour_views=self._colour,
            parameters=parameters_of(self._source),
            failure_modes={mode: FailureMode(**keys) for mode, keys in binding.get("failure_modes", {}).items()},
            expert=binding.get("expert") or "",
            **more,
        )

    def _check_metrics(self, metrics: Mapping[str, Metric]) -> None:
        for name, metric in metrics.items():
            compared = list(filter(None, (metric.actual, metric.target)))
            for observation in compared:
                if observation not in self.widths:
                    hint = suggest(observation, self.widths)
                    raise InputError(f"metrics.{name}: the task has no observation '{observation}'. {hint}")
            if len({self.widths[observation] for observation in compared}) > 1:
                raise InputError(f"metrics.{name}: {metric.actual} and {metric.target} differ in their widths.")


def parameters_of(source: TaskSource) -> dict[str, Parameter]:
    return {
        name: Parameter(keys["default"], keys["range"][0], keys["range"][1], keys["unit"], keys["harder"] or "either")
        for name, keys in source.binding.get("parameters", {}).items()
    }


def actions_of(source: TaskSource, size: int, discrete: bool = False, **known: Any) -> Actions:
    """`known` is what the environment says of `low`, `high`, `mode` and `scale`. Its file may not say otherwise."""
    stated = source.binding["action"]
    if stated["size"] not in (None, size):
        raise InputError(f"action.size: the task takes {size} values, and not {stated['size']}.")

    def each(key: str, default: Sequence[float] | float | None) -> Any:
        if len(stated[key]) not in (0, 1, size):
            raise InputError(f"action.{key}: give one number, or one for each of the {size} values.")
        given = stated[key] or known.get(key, default)
        return None if given is None else np.broadcast_to(np.asarray(given, dtype=np.float64), size).tolist()

    low, high, scale, mode = (
        each("low", -np.inf),
        each("high", np.inf),
        each("scale", None),
        stated["mode"] or known.get("mode"),
    )
    if np.any(np.greater(low, high)):
        raise InputError("action.low: it lies above action.high.")
    if known.get("mode") not in (None, mode) or (
        known.get("scale") is not None and not np.allclose(scale, known["scale"])
    ):
        raise InputError(f"action: the task's own mode is {known.get('mode')}, and its scale {known.get('scale')}.")
    for key in ("gripper", "moves"):
        if not all(0 <= place < size for place in stated.get(key, ())):
            raise InputError(f"action.{key}: the places run from 0 to {size - 1}.")
    rest = np.clip(each("rest", 0.0), low, high).tolist()
    safety = {key: stated[key] for key in ("moves", "top_speed_m_s", "stop") if stated.get(key)}
    return Actions(rest, low, high, mode, scale, discrete, stated["gripper"], **safety)
