"""Make a task's spec from what its environment observes and accepts, and from what its task.yaml says."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Observations
from simgate.errors import InputError, suggest
from simgate.faults.parameters import Parameter
from simgate.metrics.declared import Metric
from simgate.system.devices import Array
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import ACTION, Actions, FailureMode, TaskSpec

MAX_TICKS = 1_000_000
RawObservations = Mapping[str, NDArray[Any]]
"""Observations by the environment's own names, each (slots, ...)."""


class SignalLayout:
    """How an environment's observations map to the named terms that a policy takes.

    Usually each vector is one term. An environment with one flat vector may have it cut into terms by its task.yaml.
    """

    def __init__(self, source: TaskSource, sample: RawObservations) -> None:
        self._source = source
        self.vector_sizes = {name: values[0].size for name, values in sample.items() if not is_image(values)}
        """The size of each observation that is not an image, by the environment's own name for it."""
        sample = _rename_action(sample)
        self.views = {name: values.shape[1:] for name, values in sample.items() if is_image(values)}
        """The shape of each image."""
        self._colour_views = [name for name in self.views if is_rgb(sample[name])]

        env_widths = {name: values[0].size for name, values in sample.items() if name not in self.views}
        declared = {name: term for name, term in source.binding["observations"].items() if name not in self.views}
        self.widths = _widths_of_terms(env_widths, declared, offered=sample)
        self.columns: dict[str, slice] = {}
        """Where each term lies among the environment's vectors, once those are put side by side."""
        start = 0
        for name, width in self.widths.items():
            self.columns[name] = slice(start, start + width)
            start += width

    def split(self, raw: RawObservations, images: bool) -> Observations:
        """Return the environment's observations as named terms. Its views are among them only with `images`."""
        vectors = [raw[name].reshape(len(raw[name]), -1) for name in self.vector_sizes]
        side_by_side = np.hstack(vectors, dtype=np.float64) if vectors else np.zeros((0, 0))
        observations = {name: side_by_side[:, columns] for name, columns in self.columns.items()}
        if images:
            for name in self.views:
                observations[name] = _rename_action(raw)[name]
        return observations

    def split_in_place(self, raw: Mapping[str, Array]) -> dict[str, Array]:
        """Return the vectors of `split` as views of the environment's own arrays, on any device and of any type."""
        arrays = [raw[name] for name in self.vector_sizes]
        vectors = [values if values.ndim == 2 else values.reshape(len(values), -1) for values in arrays]
        if len(vectors) == 1:
            return {name: vectors[0][:, columns] for name, columns in self.columns.items()}
        return dict(zip(self.columns, vectors, strict=True))

    def make_spec(
        self, period_s: float, limit_s: float | None, actions: Actions, echo: str = "", **more: Any
    ) -> TaskSpec:
        """Return the task's spec. `more` has its further fields, and must include `metrics`.

        `limit_s` is the environment's own time limit, and `echo` its observation of the last action. What task.yaml
        says goes before either.
        """
        binding = self._source.binding
        limit_s = binding["time_limit_s"] or limit_s
        if not limit_s:
            raise InputError("time_limit_s: the environment has no limit of its own, so give one.")
        if not 1 <= round(limit_s / period_s) <= MAX_TICKS:
            raise InputError(f"time_limit_s: an episode takes 1 to {MAX_TICKS:,} steps of {period_s:g} s.")
        echo = binding["last_action"] or echo
        if echo and self.widths.get(echo) != actions.size:
            raise InputError(f"last_action: the task has no observation '{echo}' of {actions.size} values.")
        self._check_metrics(more["metrics"])
        instruction = binding.get("instruction")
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
            colour_views=self._colour_views,
            parameters=declared_parameters(self._source),
            failure_modes={
                mode: FailureMode(keys["measure"], keys["above"], keys["below"])
                for mode, keys in binding.get("failure_modes", {}).items()
                if keys["measure"]
            },
            stages=list(binding.get("stages", ())),
            expert=binding.get("expert") or "",
            instruction=instruction if isinstance(instruction, list) else (),
            **more,
        )

    def _check_metrics(self, metrics: Mapping[str, Metric]) -> None:
        """Check that the observations which a metric compares exist, and have the same width."""
        for name, metric in metrics.items():
            compared = [observation for observation in (metric.actual, metric.target) if observation]
            for observation in compared:
                if observation not in self.widths:
                    hint = suggest(observation, self.widths)
                    raise InputError(f"metrics.{name}: the task has no observation '{observation}'. {hint}")
            if len({self.widths[observation] for observation in compared}) > 1:
                raise InputError(f"metrics.{name}: {metric.actual} and {metric.target} differ in their widths.")


def is_image(values: NDArray[Any]) -> bool:
    """Return whether an observation, (slots, ...), is an image and not a vector."""
    return values.ndim == 4 or (values.ndim == 3 and values.dtype == np.uint8)


def is_rgb(images: NDArray[Any]) -> bool:
    """Return whether an observation is colours in bytes, with its channels last."""
    return images.shape[3:] == (3,) and images.dtype == np.uint8


def _rename_action(raw: RawObservations) -> RawObservations:
    """Rename an observation that is called `action`. In logs and traces, that name is for what the policy sent."""
    if ACTION not in raw:
        return raw
    return {f"seen_{name}" if name == ACTION else name: values for name, values in raw.items()}


def _widths_of_terms(
    env_widths: dict[str, int], declared: Mapping[str, Any], offered: RawObservations
) -> dict[str, int]:
    """Check the terms that task.yaml declares against the environment's vectors, and return each term's width."""
    has_one_vector = len(env_widths) == 1
    has_new_names = bool(declared.keys() - env_widths.keys())
    widths = env_widths
    if has_one_vector and has_new_names and all(term["width"] for term in declared.values()):
        widths = {name: term["width"] for name, term in declared.items()}
        total = sum(widths.values())
        [env_width] = env_widths.values()
        if total != env_width:
            raise InputError(f"observations: the widths add up to {total}, and the task gives {env_width} values.")
    for name, term in declared.items():
        if name not in widths:
            hint = " To cut its one vector into terms, give each a width." if has_one_vector else ""
            raise InputError(f"observations: the task has no '{name}'. {suggest(name, offered)}{hint}")
        if term["width"] not in (None, widths[name]):
            raise InputError(f"observations: {name} has {widths[name]} values, and not {term['width']}.")
    return widths


def declared_parameters(source: TaskSource) -> dict[str, Parameter]:
    """Return the parameters that task.yaml declares, by name."""
    parameters = {}
    for name, keys in source.binding.get("parameters", {}).items():
        low, high = keys["range"]
        parameters[name] = Parameter(keys["default"], low, high, unit=keys["unit"], harder=keys["harder"] or "either")
    return parameters


def declared_actions(source: TaskSource, size: int, discrete: bool = False, **from_env: Any) -> Actions:
    """Return the description of a task's actions, from its task.yaml and from its environment.

    `from_env` is what the environment says of `low`, `high`, `mode` and `scale`. The file may replace the bounds, but
    may not contradict the mode or the scale.
    """
    declared = source.binding["action"]
    if declared["size"] not in (None, size):
        raise InputError(f"action.size: the task takes {size} values, and not {declared['size']}.")

    def per_value(key: str, default: Sequence[float] | float | None) -> Any:
        """Return a list with a number for each of the action's values, or None."""
        if len(declared[key]) not in (0, 1, size):
            raise InputError(f"action.{key}: give one number, or one for each of the {size} values.")
        numbers = declared[key] or from_env.get(key, default)
        if numbers is None:
            return None
        return np.broadcast_to(np.asarray(numbers, dtype=np.float64), size).tolist()

    low = per_value("low", -np.inf)
    high = per_value("high", np.inf)
    scale = per_value("scale", None)
    if np.any(np.greater(low, high)):
        raise InputError("action.low: it lies above action.high.")

    env_mode = from_env.get("mode")
    env_scale = from_env.get("scale")
    mode = declared["mode"] or env_mode
    if env_mode not in (None, mode) or (env_scale is not None and not np.allclose(scale, env_scale)):
        raise InputError(f"action: the task's own mode is {env_mode}, and its scale {env_scale}.")

    for key in ("gripper", "moves"):
        if not all(0 <= index < size for index in declared.get(key, ())):
            raise InputError(f"action.{key}: the indices run from 0 to {size - 1}.")
    rest = np.clip(per_value("rest", 0.0), low, high).tolist()
    for_safety_layer = {key: declared[key] for key in ("moves", "top_speed_m_s", "stop") if declared.get(key)}
    return Actions(
        rest=rest,
        low=low,
        high=high,
        mode=mode,
        scale=scale,
        discrete=discrete,
        gripper=declared["gripper"],
        **for_safety_layer,
    )
