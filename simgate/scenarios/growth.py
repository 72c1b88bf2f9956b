"""Provisional scenarios, which guard against an incident until `simgate expand` has reproduced it.

Incidents of one failure mode whose measured cause lies in one octave make one scenario over that octave. Without a
measure, the scenario covers the usual causes of the mode. Neither depends on how many incidents there are, so a
scenario keeps its id, its seeds and its finished episodes as more arrive.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from simgate.scenarios.schema import Scenario
from simgate.system.text import count
from simgate.tasks.causes import Faults, between
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import RecordPart
from simgate.workspace.versions import Version

VERSION = Version(1)
"""Of the scenario that a given incident gets, which also rests on triage and on each zoo task's `causes`."""
MOVING_RAD_S = 0.02
"""The least joint speed at which an arm counts as moving."""


@dataclass(frozen=True)
class MeasuredQuantity:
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
    "payload_kg": MeasuredQuantity("payload", "mass_kg"),
    "friction": MeasuredQuantity("friction", "coefficient"),
    "latency_s": MeasuredQuantity("command_latency", "seconds"),
    "dropout_s": MeasuredQuantity("sensor_dropout", "seconds", {"share": between(0.1, 0.4)}),
    "noise_m": MeasuredQuantity("sensor_noise", "std"),
    "obstacle_height_m": MeasuredQuantity("obstacle", "height_m"),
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


class UncoveredIncidents(RecordPart):
    """Incidents that no scenario stands for."""

    type: str
    reason: str
    incidents: tuple[str, ...]
    must_fix: tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    id: str
    task: str
    basis: str
    faults: Faults


def grow(
    incidents: pl.DataFrame, tasks: Sequence[str], specs: Specs
) -> tuple[list[Scenario], list[UncoveredIncidents]]:
    """Scenarios of these tasks for the incidents, and the incidents that get none. One with no task is of the first."""
    known = set(specs)
    plans: dict[str, _Plan] = {}
    members: dict[str, list[dict[str, Any]]] = defaultdict(list)
    left: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for incident in incidents.iter_rows(named=True):
        if (task := incident["task"] or tasks[0]) in known and task not in tasks:
            continue
        plan = _plan(incident, specs[task], len(tasks) > 1) if task in known else f"the workspace has no task '{task}'"
        if isinstance(plan, str):
            left[incident["mode"], plan].append(incident)
        else:
            plans[plan.id] = plan
            members[plan.id].append(incident)
    scenarios = [_scenario(plans[name], specs[plans[name].task], members[name]) for name in sorted(plans)]
    return scenarios, [
        UncoveredIncidents(
            type=kind,
            reason=reason,
            incidents=tuple(row["id"] for row in rows),
            must_fix=tuple(row["id"] for row in rows if row["must_fix"]),
        )
        for (kind, reason), rows in sorted(left.items())
    ]


def _plan(incident: dict[str, Any], task: TaskSpec, named: bool) -> _Plan | str:
    """The incident's scenario, or why it has none. `named` puts the task into its id."""
    recipe, name = _RECIPES.get(incident["mode"]), f"incident-{incident['mode'].replace('_', '-')}"
    if recipe is None:
        return "no fault stands for this failure mode"
    speed, faults, basis = incident["speed_rad_s"], recipe.usual, "no measured cause, so over the usual causes"
    if measure := next((measure for measure in recipe.measures if incident[measure]), None):
        cause, value = MEASURED[measure], incident[measure]
        if reason := beyond(task, measure, value):
            return reason
        valid, top = task.quantity(cause.fault, cause.quantity), 2.0 ** math.ceil(math.log2(value))
        low, high = max(top / 2, valid.low), min(top, valid.high)
        faults = {cause.fault: {cause.quantity: between(low, high), **cause.others}}
        name += f"-{measure.rpartition('_')[0] or measure}-{high:.3g}".replace("_", "-").replace("+", "")
        basis = f"a measured {measure} between {low:.3g} and {high:.3g}"
    elif recipe.at_rest and speed is not None and speed < MOVING_RAD_S:
        name, faults, basis = f"{name}-at-rest", recipe.at_rest, f"the arm at rest and {basis}"
    # The usual causes of a dropped part are those of an arm that grips one.
    fits = measure or "grasp" in task.events or faults.keys() <= {"command_latency", "sensor_dropout"}
    if not fits or not all(map(task.targets, faults)):
        return f"nothing is known of its usual causes on the task {task.name}"
    return _Plan(f"{name}-{task.name}"[:100] if named else name, task.name, basis, faults)


def beyond(task: TaskSpec, measure: str, value: float) -> str | None:
    """Why the simulator cannot apply what was measured."""
    cause = MEASURED[measure]
    if not task.targets(cause.fault):
        return f"its {measure} was measured, and the task {task.name} cannot apply {cause.fault}"
    if not (valid := task.quantity(cause.fault, cause.quantity)).low <= value <= valid.high:
        return f"its {measure} lies outside {valid.low:g} to {valid.high:g}, which is all that the simulator can apply"
    return None


def _scenario(plan: _Plan, task: TaskSpec, members: list[dict[str, Any]]) -> Scenario:
    return Scenario.of(
        task,
        id=plan.id,
        description=f"Made from {count(len(members), members[0]['mode'] + ' incident')} with {plan.basis}.",
        incidents=tuple(row["id"] for row in members),
        faults=dict(plan.faults),
    )
