"""The suite: every scenario of a run, with the part that it plays in the gate."""

import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal

import polars as pl
from pydantic import Field

from simgate.errors import InputError
from simgate.metrics.declared import Better
from simgate.scenarios.expansions import Expansion, ExpansionRecord
from simgate.scenarios.growth import UncoveredIncidents, grow
from simgate.scenarios.hazards import Hazard
from simgate.scenarios.identified import Measured, as_identified
from simgate.scenarios.schema import Accept, MetricAccept, Scenario
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.formats import unchanged
from simgate.workspace.settings import SuiteSettings, Zone
from simgate.workspace.storage import Record, RecordPart

Role = Literal["thresholds", "watch", "inform"]
"""A watched scenario has no thresholds yet, and holds a candidate that is shown to be worse than the baseline."""
Origin = Literal["library", "proposal", "provisional"]


class MetricCriterion(RecordPart):
    """A metric of a scenario's task, with what the scenario asks of its mean."""

    name: str
    unit: str
    better: Better
    low: float
    high: float
    accept: MetricAccept | None = None

    @property
    def usual_margin(self) -> float:
        """How much worse than the baseline it may be by default: a tenth of its range, as for success."""
        return (self.high - self.low) / 10

    @property
    def margin(self) -> float:
        return (self.accept and self.accept.worse_by_at_most) or self.usual_margin


class SuiteEntry(RecordPart):
    scenario: Scenario
    origin: Origin
    role: Role
    why: str
    must_fix: bool
    episodes: int
    time_limit_s: float
    success_at_least: float
    violations_at_most: float
    incidents: tuple[str, ...]
    """The ids of the incidents on record that it was made for."""
    confirmed: tuple[str, ...] = ()
    """Those of them that it was shown to reproduce."""
    judged_at_end: bool = False
    has_violations: bool = True
    """Whether its task says what one is."""
    metrics: tuple[MetricCriterion, ...] = Field(default=(), exclude_if=operator.not_)
    """Those that its task declares, and any other that it has thresholds on."""

    @property
    def imported(self) -> bool:
        return self.scenario.condition is not None

    @property
    def stands_for(self) -> tuple[str, ...]:
        """Only a scenario that can hold a checkpoint stands for an incident, and a milder neighbour does not."""
        return () if self.role == "inform" or self.scenario.neighbour_of else self.incidents


class Suite(Record):
    format: int = 2
    migrations: ClassVar = {1: unchanged}

    entries: tuple[SuiteEntry, ...]
    uncovered: tuple[UncoveredIncidents, ...]
    unaccepted: tuple[str, ...] = ()
    """The open must-fix incidents that no scenario of the library stands for."""
    spoiled: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For those of them that a scenario of the library names: why it does not count."""
    unconfirmed: tuple[str, ...] | None = None
    """The must-fix incidents that the library names, and no scenario of it was shown to provoke. Format 1 had none."""
    findings: tuple[Expansion, ...] = ()
    """Where `simgate expand` found nothing that reproduces an open incident."""
    correlation_episodes: int
    stop_early: bool
    hazards: tuple[Hazard, ...] = ()

    def of_hazard(self, hazard: Hazard, task: str) -> list[SuiteEntry]:
        return [entry for entry in self.of_task(task) if hazard.id in entry.scenario.hazards]

    def of_task(self, task: str) -> list[SuiteEntry]:
        return [entry for entry in self.entries if entry.scenario.task == task]


class PromotedScenarios(Record):
    """The conditions of the watched scenarios whose thresholds a shipped checkpoint has met."""

    conditions: tuple[str, ...] = ()


def build_suite(
    specs: Specs,
    library: Sequence[Scenario],
    incidents: pl.DataFrame,
    tasks: Sequence[str],
    earned: Collection[str],
    settings: SuiteSettings,
    measured: Measured,
    growth: ExpansionRecord | None = None,
    hazards: Sequence[Hazard] = (),
    zones: Collection[Zone] = (),
) -> Suite:
    """Join the library, the proposals, and provisional scenarios of `tasks` for the incidents that those leave."""
    growth, known, linked = growth or ExpansionRecord(), defaultdict(list), defaultdict[str | None, list[str]](list)
    for incident, ref in incidents.select("id", "ref").iter_rows():
        for name in filter(None, {incident, ref}):
            known[name].append(incident)
    latest, is_open = growth.latest(), incidents.filter(pl.col("closed").is_null())
    for expansion in growth.expansions:
        linked[expansion.conditions] += expansion.incidents
    must_fix = set(is_open.filter("must_fix")["id"])

    def enter(scenario: Scenario, origin: Origin) -> SuiteEntry:
        scenario = as_identified(scenario, specs[scenario.task], measured)
        tied = () if origin == "provisional" else linked[scenario.conditions]
        named = tuple(dict.fromkeys(incident for name in (*scenario.incidents, *tied) for incident in known[name]))
        pressing = not scenario.neighbour_of and not must_fix.isdisjoint(named)
        role, why = _role(scenario, pressing, scenario.conditions in earned)
        limits = settings.model_dump() | (scenario.accept or Accept()).model_dump(exclude_none=True)
        spec = specs[scenario.task]
        criteria = [one.accept for one in hazards if one.id in scenario.hazards and one.is_of(scenario.task)]
        return SuiteEntry(
            scenario=scenario,
            origin=origin,
            role=role,
            why=why,
            must_fix=pressing,
            episodes=scenario.episodes or (settings.episodes if role == "thresholds" else settings.watch_episodes),
            time_limit_s=scenario.time_limit_s or spec.time_limit_s,
            judged_at_end=spec.settle_s is None,
            has_violations=_sees_violations(spec, zones),
            success_at_least=max([limits["success_at_least"], *(one.success_at_least or 0.0 for one in criteria)]),
            violations_at_most=min(
                [
                    limits["violations_at_most"],
                    *(one.violations_at_most for one in criteria if one.violations_at_most is not None),
                ]
            ),
            metrics=_metric_criteria(scenario, spec),
            incidents=named,
            confirmed=tuple(incident for incident in named if incident in tied),
        )

    entries = [enter(scenario, "library") for scenario in library if scenario.purpose != "data"]
    accepted, spoiled, task_of = set[str](), dict[str, str](), dict(is_open.select("id", "task").iter_rows())
    for entry in entries:
        for incident in must_fix.intersection(entry.stands_for):
            if task_of[incident] not in (None, entry.scenario.task) and task_of[incident] in specs:
                continue
            if flaw := _flaw(entry, incident, latest.get(incident), settings):
                spoiled[incident] = flaw
            else:
                accepted.add(incident)
    confirmed = {incident for entry in entries if entry.stands_for for incident in entry.confirmed}
    entries += [enter(scenario, "proposal") for scenario in growth.proposals if scenario.purpose != "data"]
    covered = {incident for entry in entries for incident in entry.stands_for}
    scenarios, uncovered = grow(is_open.filter(~pl.col("id").is_in(covered)), tasks, specs)
    # A provisional scenario that a shipped checkpoint has met stays, though its incidents now have a better one.
    replaced = grow(is_open.filter(pl.col("id").is_in(covered & latest.keys())), tasks, specs)[0]
    scenarios += [one for one in replaced if one.conditions in earned and one.id not in {s.id for s in scenarios}]
    entries += [enter(scenario, "provisional") for scenario in scenarios]
    for name, times in Counter(entry.scenario.id for entry in entries).items():
        if times > 1:
            raise InputError(
                f"A proposal, or a scenario that simgate makes from incidents, has the id '{name}'. Rename yours."
            )
    left = set(is_open["id"]) - covered
    others = {incident for entry in entries if entry.scenario.task not in tasks for incident in entry.incidents}
    # An incident that names one of these tasks is not settled by another task's scenario.
    others -= set(is_open.filter(pl.col("task").is_in(list(tasks)))["id"])
    others |= set(is_open.filter(pl.col("task").is_in(set(specs) - set(tasks)))["id"])
    return Suite(
        entries=tuple(entries),
        uncovered=tuple(uncovered),
        unaccepted=tuple(sorted(must_fix - accepted - others)),
        unconfirmed=tuple(sorted(accepted - confirmed - others)),
        spoiled={incident: flaw for incident, flaw in sorted(spoiled.items()) if incident not in accepted},
        findings=tuple({id(one): one for name, one in latest.items() if name in left and not one.scenario}.values()),
        correlation_episodes=settings.correlation_episodes,
        stop_early=settings.stop_early,
        hazards=tuple(hazards),
    )


def _metric_criteria(scenario: Scenario, task: TaskSpec) -> tuple[MetricCriterion, ...]:
    thresholds = scenario.accept.metrics if scenario.accept else {}
    return tuple(
        MetricCriterion(
            name=name,
            unit=metric.unit,
            better=metric.better,
            low=metric.low,
            high=metric.high,
            accept=thresholds.get(name),
        )
        for name, metric in task.all_metrics.items()
        if name in task.metrics or name in thresholds
    )


def _sees_violations(task: TaskSpec, zones: Collection[Zone]) -> bool:
    """Knowing where the tool is shows no violation, unless there is a zone that it must keep out of."""
    has_zone = any(zone.task in (None, task.name) for zone in zones)
    return any(monitor != "tool" or has_zone for monitor in task.monitors)


def _flaw(entry: SuiteEntry, incident: str, found: Expansion | None, settings: SuiteSettings) -> str | None:
    """Why a scenario that names a must-fix incident does not stand for it."""
    name = entry.scenario.id
    if entry.success_at_least < settings.success_at_least or entry.violations_at_most > settings.violations_at_most:
        return f"{name} has laxer thresholds than params.yaml, so raise them, or close the incident with a reason"
    if found and found.scenario and incident not in entry.confirmed:
        return (
            f"{name} does not have the faults that reproduced it, so restore them, or run `simgate expand {incident}`"
        )
    return None


def _role(scenario: Scenario, must_fix: bool, earned: bool) -> tuple[Role, str]:
    if scenario.informs_only:
        return "inform", "It only informs."
    if scenario.accept:
        return "thresholds", "It states its thresholds."
    if not scenario.incidents and not scenario.neighbour_of:
        return "thresholds", "It takes the thresholds in params.yaml."
    if must_fix:
        return "thresholds", "It stands for an incident that must be fixed."
    if earned:
        return "thresholds", "A shipped checkpoint has met its thresholds."
    return "watch", "It comes from incidents, and has no thresholds until a shipped checkpoint meets them."
