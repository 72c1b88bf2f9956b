"""The suite: every scenario of a run, with the part that it plays in the gate."""

import operator
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import polars as pl
from pydantic import Field

from simgate.errors import InputError
from simgate.metrics.declared import Better
from simgate.scenarios.expansions import Acceptance, Expansion, ExpansionRecord
from simgate.scenarios.hazards import Hazard
from simgate.scenarios.identified import MeasuredRange, resolve_identified
from simgate.scenarios.mild_faults import DeclaredCausesOf
from simgate.scenarios.provisional import UncoveredIncidents, make_provisional_scenarios
from simgate.scenarios.schema import Accept, MetricAccept, Scenario
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.formats import unchanged
from simgate.workspace.settings import SuiteSettings, Zone
from simgate.workspace.storage import Record, RecordPart

Role = Literal["thresholds", "watch", "inform"]
"""A scenario's part in the gate, strictest first.

A watched scenario has no thresholds yet, and holds a candidate only if that is shown to be worse than the baseline.
"""
Origin = Literal["library", "proposal", "provisional"]
"""Where a scenario comes from: the team's folder, `simgate expand`, or an incident that has neither yet."""


class MetricCriterion(RecordPart):
    """A metric of a scenario's task, with what the scenario asks of its mean."""

    name: str
    unit: str
    better: Better
    low: float
    high: float
    accept: MetricAccept | None = None

    @property
    def default_margin(self) -> float:
        """How much worse than the baseline it may be by default: a tenth of its range, as for success."""
        return (self.high - self.low) / 10

    @property
    def margin(self) -> float:
        """How much worse than the baseline it may be in this scenario."""
        if self.accept and self.accept.worse_by_at_most:
            return self.accept.worse_by_at_most
        return self.default_margin


class SuiteEntry(RecordPart):
    """A scenario with its role and thresholds, once the settings, hazards and incidents have been applied to it."""

    scenario: Scenario
    origin: Origin
    role: Role
    why: str
    """Why it has this role, as a sentence."""
    must_fix: bool
    """Whether it was made for an open incident that must be fixed."""
    episodes: int
    time_limit_s: float
    success_at_least: float
    violations_at_most: float
    incidents: tuple[str, ...]
    """The ids of the incidents on record that it was made for."""
    confirmed: tuple[str, ...] = ()
    """The ids of those incidents that it was shown to reproduce."""
    identified: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """The ids of the confirmed incidents whose logs identify its faults as their cause."""
    accepted_by: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    """By each other confirmed incident for which a person has accepted it by name: that person."""
    judged_at_end: bool = False
    """Whether its task judges success only when the time is up."""
    has_violations: bool = True
    """Whether its task can detect any violation."""
    metrics: tuple[MetricCriterion, ...] = Field(default=(), exclude_if=operator.not_)
    """The metrics that its task declares, and any other on which it has thresholds."""

    @property
    def imported(self) -> bool:
        """Whether its episodes are imported from files, and not run by simgate."""
        return self.scenario.condition is not None

    @property
    def covered_incidents(self) -> tuple[str, ...]:
        """The incidents that it covers. A scenario that cannot hold a checkpoint covers none, nor does a neighbour."""
        if self.role == "inform" or self.scenario.neighbour_of:
            return ()
        return self.incidents

    @property
    def awaiting_acceptance(self) -> tuple[str, ...]:
        """The incidents that it reproduces, whose cause is not identified, and for which nobody has accepted it."""
        settled = {*self.identified, *self.accepted_by}
        return tuple(incident for incident in self.confirmed if incident not in settled)


class Suite(Record):
    """All the scenarios of a run, and the incidents that they leave open."""

    format: int = 2
    migrations: ClassVar = {1: unchanged}

    entries: tuple[SuiteEntry, ...]
    uncovered: tuple[UncoveredIncidents, ...]
    unaccepted: tuple[str, ...] = ()
    """The open must-fix incidents that no scenario of the library covers."""
    spoiled: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """For each unaccepted incident that a scenario of the library names, why that scenario does not count."""
    unconfirmed: tuple[str, ...] | None = None
    """The must-fix incidents that the library names but was not shown to reproduce. It is None in format 1."""
    acceptances: tuple[Acceptance, ...] = Field(default=(), exclude_if=operator.not_)
    """The acceptances on which must-fix incidents rest, with just those incidents and the scenario's current id."""
    findings: tuple[Expansion, ...] = ()
    """The expansions in which `simgate expand` found nothing that reproduces an open incident."""
    correlation_episodes: int
    stop_early: bool
    episode_budget: int | None = Field(default=None, exclude_if=operator.not_)
    """The episodes that the scenarios with thresholds share, if they do."""
    hazards: tuple[Hazard, ...] = ()

    def of_hazard(self, hazard: Hazard, task: str) -> list[SuiteEntry]:
        """Return the entries of a task whose scenarios name this hazard."""
        return [entry for entry in self.of_task(task) if hazard.id in entry.scenario.hazards]

    def of_task(self, task: str) -> list[SuiteEntry]:
        """Return the entries of one task."""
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
    measured: MeasuredRange,
    expansions: ExpansionRecord | None = None,
    hazards: Sequence[Hazard] = (),
    zones: Collection[Zone] = (),
    declared_causes: DeclaredCausesOf | None = None,
) -> Suite:
    """Join the library, the proposals, and provisional scenarios for the open incidents that those do not cover.

    `tasks` are the tasks being gated, and only they get provisional scenarios. `earned` are the conditions of the
    watched scenarios whose thresholds a shipped checkpoint has met.
    """
    record = expansions or ExpansionRecord()
    latest_expansions = record.latest_by_incident()
    acceptances = record.acceptances_in_force()
    open_incidents = incidents.filter(pl.col("closed").is_null())
    must_fix = set(open_incidents.filter("must_fix")["id"])
    builder = _EntryBuilder(
        specs=specs,
        settings=settings,
        measured=measured,
        hazards=hazards,
        zones=zones,
        earned=earned,
        must_fix=must_fix,
        incidents_by_name=_incidents_by_name(incidents),
        incidents_by_conditions=_incidents_by_conditions(record.expansions),
        latest_expansions=latest_expansions,
        acceptances=acceptances,
    )

    # Only a scenario of the library can cover a must-fix incident.
    entries = [builder.build(scenario, "library") for scenario in library if scenario.purpose != "data"]
    valid_claims = []
    flaws: dict[str, str] = {}
    for entry, incident in _must_fix_claims(entries, must_fix, open_incidents, specs):
        flaw = _why_not_covering(entry, incident, latest_expansions.get(incident), settings)
        if flaw:
            flaws[incident] = flaw
        else:
            valid_claims.append((entry, incident))
    accepted = {incident for _, incident in valid_claims}
    confirmed = {incident for entry, incident in valid_claims if incident in entry.confirmed}

    entries += [builder.build(scenario, "proposal") for scenario in record.proposals if scenario.purpose != "data"]
    covered = {incident for entry in entries for incident in entry.covered_incidents}

    provisional, uncovered = make_provisional_scenarios(
        open_incidents.filter(~pl.col("id").is_in(covered)), tasks, specs, declared_causes
    )
    # A provisional scenario that a shipped checkpoint has met stays, even once its incidents have a better one.
    superseded, _ = make_provisional_scenarios(
        open_incidents.filter(pl.col("id").is_in(covered & latest_expansions.keys())), tasks, specs, declared_causes
    )
    provisional_ids = {scenario.id for scenario in provisional}
    for scenario in superseded:
        if scenario.conditions in earned and scenario.id not in provisional_ids:
            provisional.append(scenario)
    taken_ids = {entry.scenario.id for entry in entries}
    entries += [builder.build(_with_free_id(scenario, taken_ids), "provisional") for scenario in provisional]
    _check_ids_are_unique(entries)

    of_other_tasks = _incidents_of_other_tasks(entries, open_incidents, tasks, specs)
    return Suite(
        entries=tuple(entries),
        uncovered=tuple(uncovered),
        unaccepted=tuple(sorted(must_fix - accepted - of_other_tasks)),
        unconfirmed=tuple(sorted(accepted - confirmed - of_other_tasks)),
        acceptances=_needed_acceptances(valid_claims, acceptances, of_other_tasks),
        spoiled={incident: flaw for incident, flaw in sorted(flaws.items()) if incident not in accepted},
        findings=_failed_expansions(latest_expansions, set(open_incidents["id"]) - covered),
        correlation_episodes=settings.correlation_episodes,
        stop_early=settings.stop_early,
        episode_budget=settings.episode_budget,
        hazards=tuple(hazards),
    )


def _incidents_by_name(incidents: pl.DataFrame) -> dict[str, list[str]]:
    """Return the incidents' ids by each name that a scenario may use: simgate's id, or the team's own."""
    ids_by_name = defaultdict(list)
    for incident, reference in incidents.select("id", "ref").iter_rows():
        for name in {incident, reference}:
            if name:
                ids_by_name[name].append(incident)
    return ids_by_name


def _incidents_by_conditions(expansions: Sequence[Expansion]) -> dict[str | None, list[str]]:
    """Return the incidents that `simgate expand` has tied to each scenario, by the scenario's hash."""
    ids_by_conditions: dict[str | None, list[str]] = defaultdict(list)
    for expansion in expansions:
        ids_by_conditions[expansion.conditions].extend(expansion.incidents)
    return ids_by_conditions


def _must_fix_claims(
    entries: Sequence[SuiteEntry], must_fix: set[str], open_incidents: pl.DataFrame, specs: Specs
) -> Iterator[tuple[SuiteEntry, str]]:
    """Yield each entry with each must-fix incident that it names, unless the incident belongs to another task."""
    task_by_incident = dict(open_incidents.select("id", "task").iter_rows())
    for entry in entries:
        for incident in sorted(must_fix.intersection(entry.covered_incidents)):
            task = task_by_incident[incident]
            is_of_another_task = task not in (None, entry.scenario.task) and task in specs
            if not is_of_another_task:
                yield entry, incident


def _why_not_covering(
    entry: SuiteEntry, incident: str, expansion: Expansion | None, settings: SuiteSettings
) -> str | None:
    """Return why a scenario that names a must-fix incident does not cover it, or None if it does."""
    name = entry.scenario.id
    if entry.success_at_least < settings.success_at_least or entry.violations_at_most > settings.violations_at_most:
        return f"{name} has laxer thresholds than params.yaml, so raise them, or close the incident with a reason"
    if expansion and expansion.scenario and incident not in entry.confirmed:
        return (
            f"{name} does not have the faults that reproduced it, so restore them, or run `simgate expand {incident}`"
        )
    if incident in entry.awaiting_acceptance:
        return (
            f"{name} makes the same failure, but the cause is not identified, so review it and run "
            f"`simgate scenarios accept {name}`"
        )
    return None


def _needed_acceptances(
    valid_claims: Sequence[tuple[SuiteEntry, str]],
    acceptances: Mapping[tuple[str, str], Acceptance],
    of_other_tasks: set[str],
) -> tuple[Acceptance, ...]:
    """Return the acceptances without which must-fix incidents of the gated tasks would not be covered."""
    identified = {incident for entry, incident in valid_claims if incident in entry.identified}
    incidents_by_acceptance: dict[tuple[str, Acceptance], list[str]] = defaultdict(list)
    for entry, incident in valid_claims:
        if incident in entry.accepted_by and incident not in identified | of_other_tasks:
            acceptance = acceptances[entry.scenario.conditions, incident]
            incidents_by_acceptance[entry.scenario.id, acceptance].append(incident)
    return tuple(
        acceptance.model_copy(update={"scenario": scenario_id, "incidents": tuple(incidents)})
        for (scenario_id, acceptance), incidents in incidents_by_acceptance.items()
    )


def _with_free_id(provisional: Scenario, taken_ids: set[str]) -> Scenario:
    """Rename a provisional scenario if one of the team's has its id, as may happen after an upgrade."""
    if provisional.id not in taken_ids:
        return provisional
    return provisional.model_copy(update={"id": provisional.id.replace("incident", "guarded", 1)})


def _check_ids_are_unique(entries: Sequence[SuiteEntry]) -> None:
    for name, uses in Counter(entry.scenario.id for entry in entries).items():
        if uses > 1:
            raise InputError(
                f"A proposal, or a scenario that simgate makes from incidents, has the id '{name}'. Rename yours."
            )


def _incidents_of_other_tasks(
    entries: Sequence[SuiteEntry], open_incidents: pl.DataFrame, tasks: Sequence[str], specs: Specs
) -> set[str]:
    """Return the incidents that concern only tasks which are not being gated."""
    # A scenario of many tasks concerns the gated ones as soon as it applies to one of them.
    gated_ids = {entry.scenario.shared_id for entry in entries if entry.scenario.task in tasks}
    other_entries = [entry for entry in entries if entry.scenario.shared_id not in gated_ids]
    in_other_scenarios = {incident for entry in other_entries for incident in entry.incidents}
    naming_gated_task = set(open_incidents.filter(pl.col("task").is_in(list(tasks)))["id"])
    naming_other_task = set(open_incidents.filter(pl.col("task").is_in(set(specs) - set(tasks)))["id"])
    reproduced_on_gated_task = {
        incident for entry in entries if entry.scenario.task in tasks for incident in entry.confirmed
    }
    # An incident that names a gated task, or was reproduced on one, is not settled by another task's scenario.
    return (in_other_scenarios - naming_gated_task - reproduced_on_gated_task) | naming_other_task


def _failed_expansions(latest_expansions: Mapping[str, Expansion], uncovered: set[str]) -> tuple[Expansion, ...]:
    """Return the latest expansions of these incidents that gave no scenario. One that is shared is listed once."""
    failed = {}
    for incident, expansion in latest_expansions.items():
        if incident in uncovered and not expansion.scenario:
            failed[id(expansion)] = expansion
    return tuple(failed.values())


@dataclass(frozen=True)
class _EntryBuilder:
    """Applies the settings, hazards and incidents of a workspace to one scenario at a time."""

    specs: Specs
    settings: SuiteSettings
    measured: MeasuredRange
    hazards: Sequence[Hazard]
    zones: Collection[Zone]
    earned: Collection[str]
    must_fix: set[str]
    incidents_by_name: Mapping[str, list[str]]
    incidents_by_conditions: Mapping[str | None, list[str]]
    latest_expansions: Mapping[str, Expansion]
    acceptances: Mapping[tuple[str, str], Acceptance]

    def build(self, scenario: Scenario, origin: Origin) -> SuiteEntry:
        task = self.specs[scenario.task]
        scenario = resolve_identified(scenario, task, self.measured)
        reproduced = [] if origin == "provisional" else self.incidents_by_conditions.get(scenario.conditions, [])
        incidents = self._incident_ids([*scenario.incidents, *reproduced])
        must_fix = not scenario.neighbour_of and not self.must_fix.isdisjoint(incidents)
        role, why = _choose_role(scenario, must_fix, has_earned_thresholds=scenario.conditions in self.earned)
        default_episodes = self.settings.episodes if role == "thresholds" else self.settings.watch_episodes
        success_at_least, violations_at_most = self._thresholds(scenario)
        confirmed = tuple(incident for incident in incidents if incident in reproduced)
        identified = tuple(incident for incident in confirmed if self._is_identified(incident, scenario))
        return SuiteEntry(
            scenario=scenario,
            origin=origin,
            role=role,
            why=why,
            must_fix=must_fix,
            episodes=scenario.episodes or default_episodes,
            time_limit_s=scenario.time_limit_s or task.time_limit_s,
            judged_at_end=task.settle_s is None,
            has_violations=_detects_violations(task, self.zones),
            success_at_least=success_at_least,
            violations_at_most=violations_at_most,
            metrics=_metric_criteria(scenario, task),
            incidents=incidents,
            confirmed=confirmed,
            identified=identified,
            accepted_by=self._who_accepted(
                scenario, [incident for incident in confirmed if incident not in identified]
            ),
        )

    def _is_identified(self, incident: str, scenario: Scenario) -> bool:
        """Return whether the incident's latest search identified its cause, as this scenario's faults."""
        latest = self.latest_expansions[incident]
        return latest.cause == "identified" and latest.conditions == scenario.conditions

    def _who_accepted(self, scenario: Scenario, incidents: Sequence[str]) -> dict[str, str]:
        """Return, by each of these incidents for which a person has accepted the scenario, that person."""
        conditions = scenario.conditions
        accepted = [incident for incident in incidents if (conditions, incident) in self.acceptances]
        return {incident: self.acceptances[conditions, incident].by for incident in accepted}

    def _incident_ids(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the ids of the incidents on record that have these names, in order and without repeats."""
        ids = []
        for name in names:
            ids += self.incidents_by_name.get(name, [])
        return tuple(dict.fromkeys(ids))

    def _thresholds(self, scenario: Scenario) -> tuple[float, float]:
        """Return `success_at_least` and `violations_at_most`: the scenario's or the defaults, tightened by hazards."""
        accept = scenario.accept or Accept()
        limits = self.settings.model_dump() | accept.model_dump(exclude_none=True)
        success_at_least = limits["success_at_least"]
        violations_at_most = limits["violations_at_most"]
        for hazard in self.hazards:
            if hazard.id not in scenario.hazards or not hazard.applies_to(scenario.task):
                continue
            if hazard.accept.success_at_least is not None:
                success_at_least = max(success_at_least, hazard.accept.success_at_least)
            if hazard.accept.violations_at_most is not None:
                violations_at_most = min(violations_at_most, hazard.accept.violations_at_most)
        return success_at_least, violations_at_most


def _choose_role(scenario: Scenario, must_fix: bool, has_earned_thresholds: bool) -> tuple[Role, str]:
    """Return the scenario's role, and a sentence that says why."""
    if scenario.probes_listening:
        return "inform", "It probes whether the policy listens, so a good policy fails there."
    if scenario.informs_only:
        return "inform", "It only informs."
    if scenario.accept:
        return "thresholds", "It states its thresholds."
    if not scenario.incidents and not scenario.neighbour_of:
        return "thresholds", "It takes the thresholds in params.yaml."
    if must_fix:
        return "thresholds", "It is for an incident that must be fixed."
    if has_earned_thresholds:
        return "thresholds", "A shipped checkpoint has met its thresholds."
    return "watch", "It comes from incidents, and has no thresholds until a shipped checkpoint meets them."


def _detects_violations(task: TaskSpec, zones: Collection[Zone]) -> bool:
    """Return whether any monitor can show a violation. The tool's position can only if there is a keep-out zone."""
    has_zone = any(zone.task in (None, task.name) for zone in zones)
    return any(monitor != "tool" or has_zone for monitor in task.monitors)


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
