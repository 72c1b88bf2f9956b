"""Make provisional scenarios, which guard against an incident until `simgate expand` has reproduced it.

Incidents of one failure mode whose measured cause lies in one octave, such as payloads of 0.5 to 1 kg, share one
scenario over that octave. Without a measurement, the scenario covers the usual causes of the mode. Neither depends on
how many incidents there are, so a scenario keeps its id, its seeds and its finished episodes as more arrive.

The first release's recipes have fixed ranges, and still come first wherever they apply, so that their scenarios keep
their ids and seeds. Any other incident gets mild faults among those that its task offers.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from simgate.scenarios.fault_specs import write_faults
from simgate.scenarios.mild_faults import DeclaredCauses, DeclaredCausesOf, choose_mild_faults, ground_of, main_body
from simgate.scenarios.schema import Scenario
from simgate.scenarios.usual_causes import CAUSES_BY_CATEGORY, CAUSES_BY_MODE, MODES_WITHOUT_CAUSES, UsualCauses
from simgate.system.hashing import hash_value
from simgate.system.text import count, slug
from simgate.tasks.causes import Faults, between
from simgate.tasks.registry import Specs
from simgate.tasks.spec import BEHAVIOUR_MODES, TaskSpec
from simgate.workspace.storage import RecordPart
from simgate.workspace.versions import Version

VERSION = Version(
    3,
    {
        2: "Triage now knows wrong_object, wrong_task and stall. Only a motor's or joint's stall is saturation.",
        3: "Triage knows camera_moved, and more wordings. Incidents that had no scenario now get one on any task.",
    },
)
"""The version of which scenario an incident gets. That also depends on triage, and on each zoo task's `causes`."""
MOVING_RAD_S = 0.02
"""The least joint speed at which an arm counts as moving."""
_MAX_ID_LENGTH = 100
_MAX_MODE_LENGTH = 40
_FAULTS_OF_ANY_TASK = {"command_latency", "sensor_dropout"}
"""The usual causes that make sense whether or not the robot grips a part."""
_SHORTEST_SUITED_PERIOD_S = 0.04
"""Those two have ranges in seconds, which a task with a shorter control tick may not survive."""
_WRITE_A_SCENARIO = "a scenario of your own that names the incident under `incidents`"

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
    """The first release's faults for an incident of one failure mode."""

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
    incidents: pl.DataFrame, tasks: Sequence[str], specs: Specs, declared_causes: DeclaredCausesOf | None = None
) -> tuple[list[Scenario], list[UncoveredIncidents]]:
    """Return provisional scenarios for the incidents, and the incidents that get none.

    An incident that names no task belongs to the first of `tasks`. Those of the workspace's other tasks are skipped.
    """
    known_tasks = set(specs)
    declared_causes = functools.cache(declared_causes or (lambda task: DeclaredCauses()))
    plans: dict[str, _Plan] = {}
    incidents_by_plan: dict[str, list[_Incident]] = defaultdict(list)
    uncovered: dict[tuple[str, str], list[_Incident]] = defaultdict(list)
    for incident in incidents.iter_rows(named=True):
        task = incident["task"] or tasks[0]
        if task not in known_tasks:
            uncovered[incident["mode"], _explain_unknown_task(task, known_tasks)].append(incident)
            continue
        if task not in tasks:
            continue
        plans_or_reason = _plan_scenarios(incident, specs[task], declared_causes)
        if isinstance(plans_or_reason, str):
            uncovered[incident["mode"], plans_or_reason].append(incident)
            continue
        for plan in plans_or_reason:
            scenario_id = f"{plan.id}-{task}" if len(tasks) > 1 else plan.id
            scenario_id = scenario_id[:_MAX_ID_LENGTH]
            plans[scenario_id] = replace(plan, id=scenario_id)
            incidents_by_plan[scenario_id].append(incident)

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


def _explain_unknown_task(task: str, known_tasks: set[str]) -> str:
    similar = sorted(name for name in known_tasks if name.endswith(f"-{task}"))
    hint = f" (the nearest is {similar[0]})" if similar else ""
    return (
        f"the workspace has no task '{task}'{hint}. Bind it under tasks/, or correct the name in the report and "
        "ingest that again"
    )


def _plan_scenarios(incident: _Incident, task: TaskSpec, declared_causes: DeclaredCausesOf) -> list[_Plan] | str:
    """Return the plans of an incident's scenarios, or the reason why it gets none."""
    if task.imported:
        return (
            f"the episodes of {task.name} are imported, so simgate can apply no fault. Run such episodes in your "
            "simulator, import them under a condition, and name the incident under `incidents` in that scenario"
        )
    first_plan = _plan_as_first_released(incident, task)
    if first_plan is None:
        plan = _plan_from_offered_faults(incident, task, declared_causes(task.name))
        return plan if isinstance(plan, str) else [plan]

    has_fixed_delays = (
        first_plan.faults is _RECIPES[incident["mode"]].usual and first_plan.faults.keys() <= _FAULTS_OF_ANY_TASK
    )
    if has_fixed_delays and task.period_s < _SHORTEST_SUITED_PERIOD_S:
        # Where every checkpoint fails the first scenario, only a milder one can show that a candidate is worse.
        plan = _plan_from_offered_faults(incident, task, declared_causes(task.name))
        if not isinstance(plan, str):
            return [first_plan, replace(plan, id=f"{plan.id}-mild")]
    return [first_plan]


def _plan_as_first_released(incident: _Incident, task: TaskSpec) -> _Plan | None:
    """Return the plan that the first release's recipes give, or None if they do not suit the incident and the task."""
    recipe = _RECIPES.get(incident["mode"])
    if recipe is None:
        return None
    id_prefix = _id_prefix(incident["mode"])
    measure = _first_measure(incident, recipe.measures)
    if measure:
        if why_not_simulated(task, measure, incident[measure]):
            return None
        return _plan_measured_cause(id_prefix, task, measure, incident[measure], MEASURED_QUANTITIES[measure])

    plan = _plan_usual_causes(id_prefix, task, recipe, incident["speed_rad_s"])
    # Most of the usual causes, such as those of a dropped part, are those of an arm that grips one.
    suits_task = "grasp" in task.events or plan.faults.keys() <= _FAULTS_OF_ANY_TASK
    return plan if suits_task and all(task.targets(fault) for fault in plan.faults) else None


def _plan_from_offered_faults(incident: _Incident, task: TaskSpec, declared: DeclaredCauses) -> _Plan | str:
    """Return a plan with the measured cause or mild usual causes, or the reason why the task offers none."""
    mode = incident["mode"]
    category = incident["category"]
    id_prefix = _id_prefix(mode)
    of_mode = CAUSES_BY_MODE.get(mode)
    measure = _first_measure(incident, of_mode.measures if of_mode else tuple(MEASURED_QUANTITIES))
    if measure:
        reason = why_not_simulated(task, measure, incident[measure])
        if reason:
            return f"{reason}. Correct the value if it is wrong, or write {_WRITE_A_SCENARIO}"
        return _plan_measured_cause(id_prefix, task, measure, incident[measure], _as_applied(measure, task))

    of_category = CAUSES_BY_CATEGORY.get(category)
    says_why = of_mode is None or of_mode.category not in (None, category)
    if of_category and says_why:
        specs = choose_mild_faults(task, of_category, declared, category)
        if specs:
            basis = f"no measured cause, so over mild faults of the category {category}"
            return _Plan(f"{id_prefix}-{category}", task.name, basis, write_faults(specs))
    if of_mode is None:
        return _explain_no_fault(task, of_category) if of_category else _explain_no_cause(mode)

    specs = choose_mild_faults(task, of_mode, declared, of_mode.category)
    if specs:
        return _Plan(id_prefix, task.name, "no measured cause, so over mild usual causes", write_faults(specs))
    always_has_person = "person" in task.monitors and ("person", "walker") in of_mode.choices
    if mode in BEHAVIOUR_MODES or always_has_person:
        return _Plan(id_prefix, task.name, "no fault, since a policy can fail in this way on a sound robot", {})
    return _explain_no_fault(task, of_mode)


def _explain_no_cause(mode: str) -> str:
    problem = MODES_WITHOUT_CAUSES.get(mode, f"the mode {mode} has no category")
    return f"{problem}. Run `simgate incidents label ID` with --mode or --category"


def _explain_no_fault(task: TaskSpec, causes: UsualCauses) -> str:
    fault = causes.choices[0][0]
    if task.targets(fault):
        return (
            f"the task {task.name} says too little by which to choose a range for {fault}. Give one under "
            f"`expand.plausible` in params.yaml, or write {_WRITE_A_SCENARIO}"
        )
    return (
        f"the task {task.name} cannot apply its usual cause, the fault {fault}, which needs {task.needs(fault)}. "
        f"Add that to the task, or write {_WRITE_A_SCENARIO}"
    )


def _id_prefix(mode: str) -> str:
    """Return the start of a scenario's id. A team's own mode may have letters that an id cannot."""
    name = slug(mode)
    if not name or not name.isascii() or len(name) > _MAX_MODE_LENGTH:
        name = hash_value(mode)[:8]
    return f"incident-{name}"


def _first_measure(incident: _Incident, measures: Sequence[str]) -> str | None:
    return next((measure for measure in measures if incident[measure]), None)


def _as_applied(measure: str, task: TaskSpec) -> MeasuredQuantity:
    """Return how a task applies a measurement. For a robot on the ground, it is of the ground or of a carried load."""
    cause = MEASURED_QUANTITIES[measure]
    ground = ground_of(task)
    carrier = main_body(task, "added_mass")
    if measure == "friction" and ground in task.targets("friction"):
        return replace(cause, other_values={"target": ground})
    if measure == "payload_kg" and carrier and (ground or "fall" in task.monitors):
        return MeasuredQuantity("added_mass", "mass_kg", {"target": carrier})
    return cause


def _plan_measured_cause(id_prefix: str, task: TaskSpec, measure: str, value: float, cause: MeasuredQuantity) -> _Plan:
    """Plan a scenario over the octave that contains the measured value."""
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
    was_at_rest = speed_rad_s is not None and speed_rad_s < MOVING_RAD_S
    if was_at_rest and recipe.at_rest and all(task.targets(fault) for fault in recipe.at_rest):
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
