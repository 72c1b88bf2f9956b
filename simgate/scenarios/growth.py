"""Provisional scenarios, which guard against an incident until `simgate expand` has reproduced it.

Incidents of one failure mode whose measured cause lies in one octave make one scenario over that octave. Without a
measure, the scenario covers the usual causes of the mode. Neither depends on how many incidents there are, so a
scenario keeps its id, its seeds and its finished episodes as more arrive.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from simgate.faults.catalogue import FAULTS
from simgate.scenarios.schema import Scenario
from simgate.storage import Part
from simgate.tasks.causes import Faults, between
from simgate.tasks.registry import TASKS
from simgate.text import count

MOVING_RAD_S = 0.02
"""The least joint speed at which an arm counts as moving."""


@dataclass(frozen=True)
class Measure:
    """The fault's quantity that a measure stands for."""

    fault: str
    quantity: str
    others: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class _Recipe:
    measures: tuple[str, ...]
    """Those that can explain the mode. The first that an incident has is used."""
    usual: Faults
    at_rest: Faults | None = None
    """The usual causes where the arm was standing still."""


MEASURED = {
    "payload_kg": Measure("payload", "mass_kg"),
    "friction": Measure("friction", "coefficient"),
    "latency_s": Measure("command_latency", "seconds"),
    "dropout_s": Measure("sensor_dropout", "seconds", {"share": between(0.1, 0.4)}),
    "noise_m": Measure("sensor_noise", "std"),
    "obstacle_height_m": Measure("obstacle", "height_m"),
}
_OBSTACLE = {"obstacle": {"height_m": between(0.06, 0.14), "x_m": between(-0.03, 0.03)}}
_OVERLOAD = {"actuator_saturation": {"effort_share": between(0.1, 0.3)}, "payload": {"mass_kg": between(0.3, 0.8)}}
_RECIPES = {
    "grip_loss": _Recipe(
        ("friction", "payload_kg"),
        {"payload": {"mass_kg": between(0.5, 1.2)}, "friction": {"coefficient": between(0.25, 0.6)}},
        {"actuator_saturation": {"target": "gripper", "effort_share": between(0.08, 0.3)}},
    ),
    "protective_stop": _Recipe(("obstacle_height_m", "payload_kg", "latency_s"), _OBSTACLE, _OVERLOAD),
    "collision": _Recipe(("obstacle_height_m", "latency_s"), _OBSTACLE),
    "missed_grasp": _Recipe(
        ("noise_m", "dropout_s", "latency_s"),
        {"part_pose": {"x_m": between(-0.08, 0.08), "y_m": between(-0.08, 0.08), "yaw_rad": between(-0.7, 0.7)}},
    ),
    "sensor_dropout": _Recipe(
        ("dropout_s",), {"sensor_dropout": {"share": between(0.1, 0.4), "seconds": between(0.1, 0.5)}}
    ),
    "sensor_noise": _Recipe(("noise_m",), {"sensor_noise": {"std": between(0.002, 0.006)}}),
    "latency": _Recipe(("latency_s",), {"command_latency": {"seconds": between(0.05, 0.15)}}),
    "saturation": _Recipe(("payload_kg",), _OVERLOAD),
}
_RECIPES |= {
    mode: _RECIPES[like]
    for mode, like in {
        "force_spike": "collision",
        "sensor_frozen": "sensor_dropout",
        "timing_gap": "sensor_dropout",
        "tracking_error": "saturation",
    }.items()
}


class Uncovered(Part):
    """Incidents that no scenario stands for."""

    type: str
    reason: str
    incidents: tuple[str, ...]
    must_fix: tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    id: str
    basis: str
    faults: Faults


def grow(incidents: pl.DataFrame, task: str) -> tuple[list[Scenario], list[Uncovered]]:
    """Scenarios of `task` for the incidents, and the incidents that get none. An incident with no task is of `task`."""
    plans: dict[str, _Plan] = {}
    members: dict[str, list[dict[str, Any]]] = defaultdict(list)
    left: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for incident in incidents.iter_rows(named=True):
        if incident["task"] in TASKS and incident["task"] != task:
            continue
        plan = _plan(incident, task)
        if isinstance(plan, str):
            left[incident["mode"], plan].append(incident)
        else:
            plans[plan.id] = plan
            members[plan.id].append(incident)
    scenarios = [_scenario(plans[name], members[name], task) for name in sorted(plans)]
    return scenarios, [
        Uncovered(
            type=kind,
            reason=reason,
            incidents=tuple(row["id"] for row in rows),
            must_fix=tuple(row["id"] for row in rows if row["must_fix"]),
        )
        for (kind, reason), rows in sorted(left.items())
    ]


def _plan(incident: dict[str, Any], task: str) -> _Plan | str:
    """The incident's scenario, or why it has none."""
    if incident["task"] not in (None, task):
        return f"the workspace has no task '{incident['task']}'"
    recipe, name = _RECIPES.get(incident["mode"]), f"incident-{incident['mode'].replace('_', '-')}"
    if recipe is None:
        return "no fault stands for this failure mode"
    for measure in recipe.measures:
        if value := incident[measure]:
            return _measured_plan(name, measure, value)
    speed = incident["speed_rad_s"]
    if recipe.at_rest and speed is not None and speed < MOVING_RAD_S:
        return _Plan(
            f"{name}-at-rest", "the arm at rest and no measured cause, so over the usual causes", recipe.at_rest
        )
    return _Plan(name, "no measured cause, so over the usual causes", recipe.usual)


def _measured_plan(name: str, measure: str, value: float) -> _Plan | str:
    cause = MEASURED[measure]
    valid = FAULTS[cause.fault].quantities[cause.quantity]
    if not valid.low <= value <= valid.high:
        return f"its {measure} lies outside {valid.low:g} to {valid.high:g}, which is all that the simulator can apply"
    top = 2.0 ** math.ceil(math.log2(value))
    low, high = max(top / 2, valid.low), min(top, valid.high)
    faults = {cause.fault: {cause.quantity: between(low, high), **cause.others}}
    label = f"{measure.rpartition('_')[0] or measure}-{high:.3g}".replace("_", "-").replace("+", "")
    return _Plan(f"{name}-{label}", f"a measured {measure} between {low:.3g} and {high:.3g}", faults)


def _scenario(plan: _Plan, members: list[dict[str, Any]], task: str) -> Scenario:
    return Scenario(
        id=plan.id,
        task=task,
        description=f"Made from {count(len(members), members[0]['mode'] + ' incident')} with {plan.basis}.",
        incidents=tuple(row["id"] for row in members),
        faults=dict(plan.faults),
    )
