"""The suite: every scenario of a run, with the part that it plays in the gate."""

from collections.abc import Collection, Sequence
from typing import Literal

import polars as pl

from simgate.errors import InputError
from simgate.scenarios.growth import Uncovered, grow
from simgate.scenarios.identified import Measured, as_identified
from simgate.scenarios.schema import Accept, Scenario
from simgate.settings import SuiteSettings
from simgate.storage import Part, Record
from simgate.tasks.registry import TASKS

Role = Literal["thresholds", "watch", "inform"]
"""A watched scenario has no thresholds yet, and holds a candidate that is shown to be worse than the baseline."""


class Entry(Part):
    scenario: Scenario
    grown: bool
    """Whether simgate made it from incidents. The others come from the library."""
    role: Role
    why: str
    must_fix: bool
    episodes: int
    time_limit_s: float
    success_at_least: float
    violations_at_most: float
    incidents: tuple[str, ...]
    """The ids of the incidents on record that it stands for."""


class Suite(Record):
    entries: tuple[Entry, ...]
    uncovered: tuple[Uncovered, ...]
    correlation_episodes: int

    def of_task(self, task: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.scenario.task == task]


class Earned(Record):
    """The conditions of the watched scenarios whose thresholds a shipped checkpoint has met."""

    conditions: tuple[str, ...] = ()


def build_suite(
    library: Sequence[Scenario],
    incidents: pl.DataFrame,
    task: str,
    earned: Collection[str],
    settings: SuiteSettings,
    measured: Measured,
) -> Suite:
    """The library, and scenarios of `task` for the incidents that none of it names."""
    known: dict[str, list[str]] = {}
    library = [as_identified(scenario, measured) for scenario in library]
    for incident, ref in incidents.select("id", "ref").iter_rows():
        for name in filter(None, {incident, ref}):
            known.setdefault(name, []).append(incident)
    must_fix = set(incidents.filter("must_fix", pl.col("closed").is_null())["id"])

    def enter(scenario: Scenario, grown: bool) -> Entry:
        named = tuple(dict.fromkeys(incident for name in scenario.incidents for incident in known.get(name, [])))
        role, why = _role(scenario, not must_fix.isdisjoint(named), scenario.conditions in earned)
        limits = settings.model_dump() | (scenario.accept or Accept()).model_dump(exclude_none=True)
        return Entry(
            scenario=scenario,
            grown=grown,
            role=role,
            why=why,
            must_fix=not must_fix.isdisjoint(named),
            episodes=scenario.episodes or (settings.episodes if role == "thresholds" else settings.watch_episodes),
            time_limit_s=scenario.time_limit_s or TASKS[scenario.task].spec.time_limit_s,
            success_at_least=limits["success_at_least"],
            violations_at_most=limits["violations_at_most"],
            incidents=named,
        )

    entries = [enter(scenario, grown=False) for scenario in library if scenario.purpose != "data"]
    covered = {incident for entry in entries if entry.role != "inform" for incident in entry.incidents}
    scenarios, uncovered = grow(incidents.filter(~pl.col("id").is_in(covered), pl.col("closed").is_null()), task)
    for name in {scenario.id for scenario in scenarios} & {scenario.id for scenario in library}:
        raise InputError(f"simgate gives the id '{name}' to a scenario that it makes from incidents. Rename yours.")
    entries += [enter(scenario, grown=True) for scenario in scenarios]
    return Suite(entries=tuple(entries), uncovered=tuple(uncovered), correlation_episodes=settings.correlation_episodes)


def _role(scenario: Scenario, must_fix: bool, earned: bool) -> tuple[Role, str]:
    if scenario.informs_only:
        return "inform", "It only informs."
    if scenario.accept:
        return "thresholds", "It states its thresholds."
    if not scenario.incidents:
        return "thresholds", "It takes the thresholds in params.yaml."
    if must_fix:
        return "thresholds", "It stands for an incident that must be fixed."
    if earned:
        return "thresholds", "A shipped checkpoint has met its thresholds."
    return "watch", "It comes from incidents, and has no thresholds until a shipped checkpoint meets them."
