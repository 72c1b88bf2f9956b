"""Choose faults among those that a task offers, over ranges in which a sound policy should still succeed.

The ranges are our own estimates. They follow the task's control rate, masses, friction and units. Those of
`search/default_causes.py` are far wider, since a search is meant to make the policy fail.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from simgate.errors import InputError
from simgate.faults.base import DURATION, ONSET
from simgate.faults.instruction import LISTENING_PROBES
from simgate.faults.parameters import PARAMETER
from simgate.scenarios.fault_specs import FaultSpec, parse_faults
from simgate.scenarios.usual_causes import UsualCauses
from simgate.scenarios.values import Choice, Distribution, Uniform
from simgate.tasks.registry import Task, tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import ExpandSettings

_Ranges = Mapping[str, tuple[float, float]]
"""The lowest and the highest value of each of a fault's quantities."""

_MILD_SHARE = 0.25
"""How much of a declared range a provisional scenario takes, from its mild end."""
_FIXED_RANGES: Mapping[str, _Ranges] = {
    "obstacle": {"height_m": (0.02, 0.06)},
    "clutter": {"gap_m": (0.03, 0.06), "count": (1, 2)},
    "person": {"x_m": (0.45, 0.6)},
    "walker": {"speed_m_s": (0.8, 1.5)},
    "part_pose": {"x_m": (-0.02, 0.02), "y_m": (-0.02, 0.02)},
    "rough_ground": {"height_m": (0.005, 0.015)},
    "centre_of_mass": {"share": (0.05, 0.2)},
    "actuator_saturation": {"effort_share": (0.7, 0.9)},
    "weak_gain": {"share": (0.8, 0.95)},
    "camera_pose": {"turn_rad": (0.005, 0.03), "shift_m": (0.0, 0.005)},
    "dim_light": {"light_share": (0.5, 0.8)},
    "pixel_noise": {"std": (0.01, 0.05)},
}
_SENSOR_ERROR_BY_UNIT = {"m": 0.01, "rad": 0.02, "m/s": 0.1, "rad/s": 0.2, "N": 2.0}
_SENSOR_ERROR_OF_UNKNOWN_UNIT = 0.01
_PUSH_M_S2 = (2.0, 6.0)
"""The force of a push, for each kilogram of the body that it acts on."""
_VISIT_S = (0.6, 1.2)
"""How long a person reaches in. A robot that rightly waits for one who stays could never finish."""
_ON_THE_MAIN_BODY = ("added_mass", "push", "centre_of_mass")


@dataclass(frozen=True)
class DeclaredCauses:
    """The faults that people have called plausible on a task, over the ranges that `simgate expand` searches."""

    in_settings: tuple[FaultSpec, ...] = ()
    """Those of `expand.plausible`."""
    by_task: tuple[FaultSpec, ...] = ()
    """Those of the task's own `causes`."""


DeclaredCausesOf = Callable[[str], DeclaredCauses]
"""Returns the declared causes of the task with this name."""


def read_declared_causes(workspace: WorkspaceFolder, task_name: str) -> DeclaredCauses:
    """Return what a workspace's settings, and the task itself, declare of a task's causes."""
    task = tasks_of(workspace)[task_name]
    by_task = [spec for written in task.causes.plausible for spec in parse_faults(written, task.spec)]
    return DeclaredCauses(parse_plausible_setting(task, workspace.settings.expand), tuple(by_task))


def parse_plausible_setting(task: Task, settings: ExpandSettings) -> tuple[FaultSpec, ...]:
    """Read a task's entry in `expand.plausible`, and check it against the task."""
    task_spec = task.spec
    setting = f"expand.plausible.{task.name}"
    try:
        specs = parse_faults(settings.plausible.get(task.name) or {}, task_spec)
    except ValueError as error:
        keys = [str(key) for key in getattr(error, "keys", ())]
        location = ".".join([setting, *keys])
        raise InputError(f"params.yaml: {location}: {error}") from error
    for spec in specs:
        if spec.options or spec.has_identified_value or spec.name in LISTENING_PROBES:
            raise InputError(f"params.yaml: {setting}.{spec.name}: it takes ranges of numbers.")
    return specs


def choose_mild_faults(
    task: TaskSpec, causes: UsualCauses, declared: DeclaredCauses, category: str | None = None
) -> list[FaultSpec]:
    """Return one mild fault for each of the usual causes that the task can apply, a declared one if there is any.

    With a `category`, one more fault of that category is taken from `expand.plausible`. That may be a plug-in.
    """
    chosen = []
    for names in causes.choices:
        spec = next(_offered_faults(task, names, declared), None)
        if spec and spec.name == "person" and DURATION not in spec.values:
            spec = spec.with_value(DURATION, Uniform(_VISIT_S))
        if spec:
            chosen.append(spec)

    chosen_names = {spec.name for spec in chosen}
    for spec in declared.in_settings:
        if spec.name not in {PARAMETER, *chosen_names} and task.faults[spec.name].category == category:
            return [*chosen, _mild_end(spec, task)]
    return chosen


def ground_of(task: TaskSpec) -> str | None:
    """Return the object on which the robot stands, if the task can change it."""
    return next(iter(task.targets("slope")), None)


def main_body(task: TaskSpec, fault: str) -> str | None:
    """Return the heaviest of a fault's targets that moves freely, or else the heaviest: a trunk, or a handled part."""
    targets = task.targets(fault)
    free_bodies = [target for target in targets if ("part_size", target, "scale") in task.nominal]
    return max(free_bodies or targets, key=lambda target: _mass_kg(task, target) or 0.0, default=None)


def _offered_faults(task: TaskSpec, names: Sequence[str], declared: DeclaredCauses) -> Iterator[FaultSpec]:
    """Yield the faults of these names: those of the settings, those of the task, and then our own."""
    for specs in (declared.in_settings, declared.by_task):
        for name in names:
            yield from (_mild_end(spec, task) for spec in specs if spec.name == name)
    for name in names:
        target = _default_target(task, name)
        ranges = _default_ranges(task, name, target) if target else None
        if target and ranges:
            yield from _within_task_limits(task, name, target, ranges)


def _mild_end(spec: FaultSpec, task: TaskSpec) -> FaultSpec:
    """Cut each range that says how strong a fault is down to its mildest part."""
    values = dict(spec.values)
    for key, value in spec.values.items():
        harsher = task.quantity(spec.name, key, spec.target).harsher
        nominal = task.nominal.get((spec.name, spec.target, key))
        if isinstance(value, Choice) or key == ONSET:
            continue
        if harsher == "higher":
            values[key] = _rounded([value.bounds[0], value.quantile(_MILD_SHARE)], value.bounds)
        elif harsher == "lower":
            values[key] = _rounded([value.quantile(1 - _MILD_SHARE), value.bounds[1]], value.bounds)
        elif harsher == "farther" or nominal:
            low, high = value.bounds
            neutral = sum(nominal) / 2 if nominal else 0.0
            mildest = min(max(neutral, low), high)
            values[key] = _rounded([mildest + _MILD_SHARE * (end - mildest) for end in (low, high)], value.bounds)
    return replace(spec, values=values)


def _rounded(ends: Iterable[float], limits: tuple[float, float]) -> Distribution:
    """Return the uniform range between two ends, rounded to three figures and kept within the limits."""
    low, high = (min(max(float(f"{end:.3g}"), limits[0]), limits[1]) for end in ends)
    return Uniform((low, high)) if low < high else Choice((low,))


def _within_task_limits(task: TaskSpec, name: str, target: str, ranges: _Ranges) -> Iterator[FaultSpec]:
    """Yield the fault with its ranges cut to what the task allows, or nothing if one lies outside that."""
    values = {}
    for key, (low, high) in ranges.items():
        allowed = task.quantity(name, key, target)
        if high < allowed.low or low > allowed.high:
            return
        values[key] = _rounded([low, high], (allowed.low, allowed.high))
    yield FaultSpec(name, target, values)


def _default_target(task: TaskSpec, name: str) -> str | None:
    targets = [target for target in task.targets(name) if target != task.echo]  # That is the policy's own memory.
    if name in _ON_THE_MAIN_BODY:
        return main_body(task, name)
    if name == "friction":
        likeliest = [ground_of(task), main_body(task, "added_mass")]
        targets = [target for target in likeliest if target in targets] + targets
    return next(iter(targets), None)


def _mass_kg(task: TaskSpec, body: str) -> float | None:
    nominal = task.nominal.get(("payload", body, "mass_kg"))
    return nominal[0] if nominal else None


def _default_ranges(task: TaskSpec, name: str, target: str) -> _Ranges | None:
    """Return our own ranges for a fault, or None if the task says too little by which to scale them."""
    ranges_by_fault = {
        **_FIXED_RANGES,
        **_timing_ranges(task),
        **_sensor_ranges(task, target),
        **_body_ranges(task, target),
    }
    return ranges_by_fault.get(name)


def _timing_ranges(task: TaskSpec) -> dict[str, _Ranges]:
    """Return the ranges that follow from the length of a control tick or of an episode."""
    tick_s = task.period_s
    episode_s = task.time_limit_s
    brief_gaps = {"seconds": (tick_s, 2 * tick_s), "share": (0.03, 0.1)}
    return {
        "command_latency": {"seconds": (0.5 * tick_s, 1.5 * tick_s)},
        "gripper_delay": {"seconds": (tick_s, 4 * tick_s)},
        "lost_commands": brief_gaps,
        "sensor_dropout": brief_gaps,
        "sensor_frozen": {ONSET: (0.0, _latest_onset_s(task)), DURATION: (2 * tick_s, 5 * tick_s)},
        "thermal_fade": {"effort_share": (0.6, 0.85), "time_constant_s": (episode_s / 5, episode_s / 2)},
    }


def _latest_onset_s(task: TaskSpec) -> float:
    """Return how late a fault may begin. Where a success ends the episode, it must begin early to be met at all."""
    return task.time_limit_s / (2 if task.settle_s is None else 20)


def _sensor_ranges(task: TaskSpec, observation: str) -> dict[str, _Ranges]:
    """Return the ranges that are in an observation's own unit."""
    error = _SENSOR_ERROR_BY_UNIT.get(task.units.get(observation, ""), _SENSOR_ERROR_OF_UNKNOWN_UNIT)
    drift_per_s = 2 * error / task.time_limit_s
    return {
        "sensor_bias": {"size": (error / 5, error)},
        "sensor_noise": {"std": (error / 10, error / 2)},
        "calibration_drift": {"per_s": (drift_per_s / 5, drift_per_s)},
    }


def _body_ranges(task: TaskSpec, body: str) -> dict[str, _Ranges]:
    """Return the ranges that are in proportion to an object's own mass or friction, where the task gives those."""
    ranges: dict[str, _Ranges] = {}
    mass_kg = _mass_kg(task, body)
    if mass_kg:
        ranges["added_mass"] = {"mass_kg": (0.05 * mass_kg, 0.25 * mass_kg)}
        ranges["push"] = {
            "force_n": (_PUSH_M_S2[0] * mass_kg, _PUSH_M_S2[1] * mass_kg),
            ONSET: (0.0, _latest_onset_s(task)),
            DURATION: (0.2, 0.2),
        }
    friction = task.nominal.get(("friction", body, "coefficient"))
    if friction:
        ranges["friction"] = {"coefficient": (0.6 * friction[0], 0.9 * friction[0])}
    return ranges
