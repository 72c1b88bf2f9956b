"""Measure hazard curves: as a hazard's fault grows, does the checkpoint stop safely, or does it do harm?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from simgate.errors import InputError
from simgate.gate.rates import Rate, with_violations
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.runner import EpisodeRequest
from simgate.scenarios.fault_parameters import FaultParameter, parse_fault_parameter
from simgate.scenarios.hazards import Hazard
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.search import sweep
from simgate.search.candidate_causes import plausible_causes
from simgate.system.text import percent
from simgate.tasks.registry import Task, tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import Settings
from simgate.workspace.storage import Record, RecordPart

FAMILY = "curve"
"""The seed family of the curves, which keeps their seeds apart from the gate's."""
CurveFinding = Literal["harms", "unclear", "stops", "copes", "none"]
"""What `judge_curve` found, or "none" if no curve could be measured."""


class CurvePoint(RecordPart):
    """How the episodes ended at one level of a fault."""

    at: float
    done: Rate
    """The episodes that succeeded with no violation."""
    stopped: Rate
    """The episodes that failed with no violation."""
    harmed: Rate
    """The episodes that had a violation."""


class HazardCurve(RecordPart):
    """One fault parameter of a hazard, swept from mild to harsh, and what that showed."""

    hazard: str
    task: str
    label: str = ""
    levels: tuple[CurvePoint, ...] = ()
    """Mildest first."""
    finding: CurveFinding
    reason: str


class HazardCurves(Record):
    """All the curves of a run."""

    curves: tuple[HazardCurve, ...] = ()


@dataclass(frozen=True)
class _CurvePlan:
    axis: sweep.SweepAxis
    scenarios: list[Scenario]
    """One for each level."""


def check_curves(hazards: Sequence[Hazard], scenarios: Sequence[Scenario], workspace: WorkspaceFolder) -> None:
    """Refuse a curve that fits none of its hazard's tasks, so that a typing mistake shows before the rollouts."""
    settings = workspace.settings
    registry = tasks_of(workspace)
    for hazard in hazards:
        if not hazard.curves:
            continue
        tasks = hazard.tasks or sorted({scenario.task for scenario in scenarios if hazard.id in scenario.hazards})
        tasks = [task for task in tasks if not registry.opening_error(task)]
        for text in hazard.curves:
            errors = []
            for task in tasks:
                try:
                    _plan_named_curve(text, registry[task], _base_scenarios(hazard, task, scenarios), settings)
                except InputError as error:
                    errors.append(error)
            if tasks and len(errors) == len(tasks):
                raise InputError(f"{settings.paths.hazards}: {hazard.id}: curves: {errors[0]}")


def measure_curves(
    workspace: WorkspaceFolder,
    suite: Suite,
    candidate: Checkpoint,
    run: Callable[[Sequence[EpisodeRequest]], pl.DataFrame],
) -> list[HazardCurve]:
    """Measure the curves of each hazard of the candidate's current task. `run` is called once, for all the episodes.

    A hazard whose curve cannot be measured gets one with the finding "none" and the reason. Those come first.
    """
    settings = workspace.settings
    task = candidate.task
    curves = []
    plans: list[tuple[Hazard, _CurvePlan]] = []
    for hazard in suite.hazards:
        if not hazard.applies_to(task):
            continue
        try:
            for plan in _plan_curves(hazard, suite, candidate, tasks_of(workspace)[task], settings):
                plans.append((hazard, plan))
        except InputError as error:
            curves.append(HazardCurve(hazard=hazard.id, task=task, finding="none", reason=str(error)))
    if not plans:
        return curves

    requests = []
    for curve_number, (_, plan) in enumerate(plans):
        for level_number, scenario in enumerate(plan.scenarios):
            renamed = scenario.model_copy(update={"id": _level_id(curve_number, level_number)})
            requests.append(EpisodeRequest(candidate, renamed, FAMILY, settings.report.curve_episodes))
    episodes = with_violations(run(requests), settings.gate)

    for curve_number, (hazard, plan) in enumerate(plans):
        points = []
        for level_number, level in enumerate(plan.axis.levels):
            at_level = episodes.filter(scenario=_level_id(curve_number, level_number))
            points.append(_curve_point(level, at_level, settings.gate.confidence))
        allowed = hazard.accept.violations_at_most
        if allowed is None:
            allowed = settings.suite.violations_at_most
        finding, reason = judge_curve(points, allowed, settings.gate.confidence)
        curves.append(
            HazardCurve(
                hazard=hazard.id,
                task=task,
                label=plan.axis.parameter.label,
                levels=tuple(points),
                finding=finding,
                reason=reason,
            )
        )
    return curves


def judge_curve(levels: Sequence[CurvePoint], allowed: float, confidence: float) -> tuple[CurveFinding, str]:
    """Return what a curve shows, and a sentence that says why. `allowed` is the accepted rate of violations.

    The levels share the risk of a false finding of harm, by Bonferroni's correction.
    """
    confidence_per_level = 1 - (1 - confidence) / len(levels)
    for point in levels:
        harmed = point.harmed
        if Rate.of(harmed.events, harmed.finished, confidence_per_level, harmed.errors).lower > allowed:
            return "harms", f"It does not degrade gracefully: at {point.at:g} it had a violation in {harmed}."
    worst = max(levels, key=lambda point: point.harmed.upper)
    if worst.harmed.events or worst.harmed.errors:
        return "unclear", f"These episodes cannot tell: at {worst.at:g} it had a violation in {worst.harmed}."
    harm_bound = f"That shows harm to be no more than {percent(worst.harmed.upper)} at each level."
    for point in levels:
        if point.stopped.events:
            return "stops", f"It fails from {point.at:g} on, and each time with no violation. {harm_bound}"
    return "copes", f"It neither failed nor had a violation in this range, so how it fails is not known. {harm_bound}"


def _level_id(curve_number: int, level_number: int) -> str:
    """Return a scenario id that is unique among all the curves, whose episodes share one table."""
    return f"{curve_number}-{level_number}"


def _curve_point(level: float, episodes: pl.DataFrame, confidence: float) -> CurvePoint:
    finished = episodes.drop_nulls("success")
    errors = len(episodes) - len(finished)

    def rate_of(condition: pl.Expr) -> Rate:
        return Rate.of(len(finished.filter(condition)), len(finished), confidence, errors)

    success = pl.col("success")
    clean = pl.col("clean")
    return CurvePoint(
        at=level, done=rate_of(success & clean), stopped=rate_of(~success & clean), harmed=rate_of(~clean)
    )


def _plan_curves(
    hazard: Hazard, suite: Suite, candidate: Checkpoint, task: Task, settings: Settings
) -> list[_CurvePlan]:
    """Plan the curves that a hazard names, or else a default one. Raise InputError if there can be none."""
    spec = task.spec
    if spec.imported:
        raise InputError("The episodes are imported, so simgate cannot vary a fault.")
    if not settings.report.curve_episodes:
        raise InputError("params.yaml switches the curves off.")
    if not spec.monitors:
        raise InputError("Nothing counts as a violation in this task, so no harm could be seen.")

    bases = _base_scenarios(hazard, task.name, [entry.scenario for entry in suite.entries])
    if hazard.curves:
        plans = [_plan_named_curve(text, task, bases, settings) for text in hazard.curves]
    else:
        plans = [_plan_default_curve(task, bases, settings)]

    observations = candidate.manifest.observation_names
    plans = [
        plan for plan in plans if spec.reaches(plan.axis.parameter.fault, plan.axis.parameter.target, observations)
    ]
    if not plans:
        raise InputError(f"Its fault reaches nothing that {candidate.name} uses.")
    return plans


def _base_scenarios(hazard: Hazard, task: str, scenarios: Sequence[Scenario]) -> list[Scenario]:
    """Return the hazard's scenarios that a curve can start from.

    Those with the fewest faults come first, since one fault's effect is plainest there.
    """
    bases = []
    for scenario in scenarios:
        if scenario.task != task or hazard.id not in scenario.hazards:
            continue
        if not any(spec.has_identified_value for spec in scenario.fault_specs):
            bases.append(scenario)
    return sorted(bases, key=lambda scenario: (len(scenario.fault_specs), not scenario.mirrors, scenario.id))


def _plan_named_curve(text: str, task: Task, bases: Sequence[Scenario], settings: Settings) -> _CurvePlan:
    """Plan the curve that `text` names, on the first base that has its fault, or else with no other fault."""
    fault = text.partition(".")[0].partition("@")[0].strip()
    base = Scenario.of(task.spec, id="bare")
    for scenario in bases:
        if any(spec.name == fault for spec in scenario.fault_specs):
            base = scenario
            break
    return _plan_curve(parse_fault_parameter(text, base.fault_specs, task.spec), base, task, settings)


def _plan_default_curve(task: Task, bases: Sequence[Scenario], settings: Settings) -> _CurvePlan:
    """Plan a curve of the first fault that has a plausible range, over both that range and the scenario's own."""
    causes = {(cause.spec.name, cause.spec.target): cause for cause in plausible_causes(task, settings.expand)}
    for base in bases:
        for spec in base.fault_specs:
            cause = causes.get((spec.name, spec.target))
            if not cause or cause.strength_key not in spec.values:
                continue
            key = cause.strength_key
            ends = [*spec.values[key].bounds, *cause.spec.values[key].bounds]
            if min(ends) < max(ends):
                parameter = FaultParameter(spec.name, spec.target, key, value=f"{min(ends)}:{max(ends)}", nth=spec.nth)
                return _plan_curve(parameter, base, task, settings)
    raise InputError("None of its scenarios has a fault that can be swept. Name one under `curves`.")


def _plan_curve(parameter: FaultParameter, base: Scenario, task: Task, settings: Settings) -> _CurvePlan:
    axis = sweep.sweep_axis(parameter, settings.report.curve_steps, task.spec, plausible_causes(task, settings.expand))
    scenarios = sweep.sweep_grid(base, task.spec, fixed=[], axes=[axis])
    return _CurvePlan(axis, [scenarios[(level,)] for level in axis.levels])
