"""Make provisional scenarios, which guard against an incident until `simgate expand` has reproduced it.

Incidents of one failure mode whose measured cause lies in one octave, such as payloads of 0.5 to 1 kg, share one
scenario over that octave. Without a measurement, the scenario covers the usual causes of the mode. Neither depends on
how many incidents there are, so a scenario keeps its id, its seeds and its finished episodes as more arrive.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from simgate.scenarios.schema import Scenario
from simgate.system.text import count
from simgate.tasks.causes import Faults, between
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.storage import RecordPart
from simgate.workspace.versions import Version

VERSION = Version(
    2,
    {2: "Triage now knows wrong_object, wrong_task and stall. Only a motor's or joint's stall is saturation."},
)
"""The version of which scenario an incident gets. That also depends on triage, and on each zoo task's `causes`."""
MOVING_RAD_S = 0.02
"""The least joint speed at which an arm counts as moving."""
_MAX_ID_LENGTH = 100
_FAULTS_OF_ANY_TASK = {"command_latency", "sensor_dropout"}
"""The usual causes that make sense whether or not the robot grips a part."""

_Incident = dict[str, Any]
"""A row of the incidents table."""


@dataclass(frozen=True)
class MeasuredQuantity:
    """The fault and quantity that apply an incident's measurement in simulation."""

    fault: str
    quantity: str
    other_values: Mapping[str, object] = field(default_factory=dict)
    """Values for the fault's other quantities, which were not measured."""


@dataclass(frozen=True)
class _Recipe:
    """How to choose the faults for an incident of one failure mode."""

    measures: tuple[str, ...]
    """The measurements that can explain the mode. The first that an incident has is used."""
    usual: Faults
    """The usual causes, for an incident with no such measurement."""
    at_rest: Faults | None = None
    """The usual causes where the arm was standing still."""


MEASURED_QUANTITIES = {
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
_RECIPES["force_spike"] = _RECIPES["collision"]
_RECIPES["sensor_frozen"] = _RECIPES["sensor_dropout"]
_RECIPES["timing_gap"] = _RECIPES["sensor_dropout"]
_RECIPES["stall"] = _RECIPES["saturation"]
_RECIPES["tracking_error"] = _RECIPES["saturation"]


class UncoveredIncidents(RecordPart):
    """Incidents of one failure mode that no scenario covers, all for the same reason."""

    type: str
    """The failure mode."""
    reason: str
    incidents: tuple[str, ...]
    must_fix: tuple[str, ...]


@dataclass(frozen=True)
class _Plan:
    """A provisional scenario, before its incidents have been gathered."""

    id: str
    task: str
    basis: str
    """What its faults are based on, in words for its description."""
    faults: Faults


def make_provisional_scenarios(
    incidents: pl.DataFrame, tasks: Sequence[str], specs: Specs
) -> tuple[list[Scenario], list[UncoveredIncidents]]:
    """Return provisional scenarios for the incidents, and the incidents that get none.

    An incident that names no task belongs to the first of `tasks`. Those of the workspace's other tasks are skipped.
    """
    known_tasks = set(specs)
    plans: dict[str, _Plan] = {}
    incidents_by_plan: dict[str, list[_Incident]] = defaultdict(list)
    uncovered: dict[tuple[str, str], list[_Incident]] = defaultdict(list)
    for incident in incidents.iter_rows(named=True):
        task = incident["task"] or tasks[0]
        if task not in known_tasks:
            uncovered[incident["mode"], f"the workspace has no task '{task}'"].append(incident)
            continue
        if task not in tasks:
            continue
        plan = _plan_scenario(incident, specs[task], task_in_id=len(tasks) > 1)
        if isinstance(plan, str):
            uncovered[incident["mode"], plan].append(incident)
        else:
            plans[plan.id] = plan
            incidents_by_plan[plan.id].append(incident)

    scenarios = []
    for scenario_id in sorted(plans):
        plan = plans[scenario_id]
        scenarios.append(_build_scenario(plan, specs[plan.task], incidents_by_plan[scenario_id]))
    return scenarios, [_uncovered_group(mode, reason, rows) for (mode, reason), rows in sorted(uncovered.items())]


def why_not_simulated(task: TaskSpec, measure: str, value: float) -> str | None:
    """Return why the simulator cannot apply a measured value, or None if it can."""
    cause = MEASURED_QUANTITIES[measure]
    if not task.targets(cause.fault):
        return f"its {measure} was measured, and the task {task.name} cannot apply {cause.fault}"
    valid = task.quantity(cause.fault, cause.quantity)
    if not valid.low <= value <= valid.high:
        return f"its {measure} lies outside {valid.low:g} to {valid.high:g}, which is all that the simulator can apply"
    return None


def _plan_scenario(incident: _Incident, task: TaskSpec, task_in_id: bool) -> _Plan | str:
    """Return the plan of an incident's scenario, or the reason why it gets none."""
    recipe = _RECIPES.get(incident["mode"])
    id_prefix = "incident-" + incident["mode"].replace("_", "-")
    if recipe is None:
        return "no fault is known to cause this failure mode"

    measure = next((measure for measure in recipe.measures if incident[measure]), None)
    if measure:
        reason = why_not_simulated(task, measure, incident[measure])
        if reason:
            return reason
        plan = _plan_measured_cause(id_prefix, task, measure, incident[measure])
    else:
        plan = _plan_usual_causes(id_prefix, task, recipe, incident["speed_rad_s"])

    # Most of the usual causes, such as those of a dropped part, are those of an arm that grips one.
    suits_task = measure or "grasp" in task.events or plan.faults.keys() <= _FAULTS_OF_ANY_TASK
    if not suits_task or not all(task.targets(fault) for fault in plan.faults):
        return f"nothing is known of its usual causes on the task {task.name}"
    if task_in_id:
        return replace(plan, id=f"{plan.id}-{task.name}"[:_MAX_ID_LENGTH])
    return plan


def _plan_measured_cause(id_prefix: str, task: TaskSpec, measure: str, value: float) -> _Plan:
    """Plan a scenario over the octave that contains the measured value."""
    cause = MEASURED_QUANTITIES[measure]
    valid = task.quantity(cause.fault, cause.quantity)
    octave_top = 2.0 ** math.ceil(math.log2(value))
    low = max(octave_top / 2, valid.low)
    high = min(octave_top, valid.high)
    measure_without_unit = measure.rpartition("_")[0] or measure
    id_suffix = f"{measure_without_unit}-{high:.3g}".replace("_", "-").replace("+", "")
    return _Plan(
        id=f"{id_prefix}-{id_suffix}",
        task=task.name,
        basis=f"a measured {measure} between {low:.3g} and {high:.3g}",
        faults={cause.fault: {cause.quantity: between(low, high), **cause.other_values}},
    )


def _plan_usual_causes(id_prefix: str, task: TaskSpec, recipe: _Recipe, speed_rad_s: float | None) -> _Plan:
    basis = "no measured cause, so over the usual causes"
    if recipe.at_rest and speed_rad_s is not None and speed_rad_s < MOVING_RAD_S:
        basis = f"the arm at rest and {basis}"
        return _Plan(id=f"{id_prefix}-at-rest", task=task.name, basis=basis, faults=recipe.at_rest)
    return _Plan(id=id_prefix, task=task.name, basis=basis, faults=recipe.usual)


def _build_scenario(plan: _Plan, task: TaskSpec, incidents: list[_Incident]) -> Scenario:
    mode = incidents[0]["mode"]
    source = count(len(incidents), f"{mode} incident")
    return Scenario.of(
        task,
        id=plan.id,
        description=f"Made from {source} with {plan.basis}.",
        incidents=tuple(incident["id"] for incident in incidents),
        faults=dict(plan.faults),
    )


def _uncovered_group(mode: str, reason: str, incidents: list[_Incident]) -> UncoveredIncidents:
    return UncoveredIncidents(
        type=mode,
        reason=reason,
        incidents=tuple(incident["id"] for incident in incidents),
        must_fix=tuple(incident["id"] for incident in incidents if incident["must_fix"]),
    )
