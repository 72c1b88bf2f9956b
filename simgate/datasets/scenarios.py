"""Choose the scenarios that a dataset draws its episodes from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from simgate.datasets.recipe import ALL_FAULTS
from simgate.errors import InputError, suggest
from simgate.evidence.current import current_incidents, current_suite
from simgate.faults.instruction import InstructionFault
from simgate.gate.checks.check import Check, checks_by_scenario
from simgate.gate.decision import Decision
from simgate.identification.pins import fleet_range, read_pins
from simgate.scenarios.identified import resolve_identified
from simgate.scenarios.library import load_library
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.system.terminal import note
from simgate.system.text import short_list
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder


@dataclass(frozen=True)
class DatasetScenario:
    """A scenario of a dataset, with the ids of the incidents that it covers."""

    scenario: Scenario
    incidents: tuple[str, ...]


def failed_scenarios(decision: Decision, suite: Suite) -> list[DatasetScenario]:
    """Return the scenarios that the candidate failed in a decision.

    Only simulation counts, since a held-out trial must not steer training.
    """
    checks_by_task = {task: checks_by_scenario(decision.checks, task) for task in decision.candidate.tasks}
    failed = []
    for entry in suite.entries:
        checks = checks_by_task.get(entry.scenario.task, {}).get(entry.scenario.id, ())
        if any(_shows_failure(check) for check in checks):
            failed.append(DatasetScenario(entry.scenario, entry.incidents))
    return failed


def named_scenarios(workspace: WorkspaceFolder, tasks: Sequence[str], names: Sequence[str]) -> list[DatasetScenario]:
    """Return the tasks' scenarios of these names. With no names, return each task's for `data`, or else its suite."""
    incidents = current_incidents(workspace)
    measured_range = partial(fleet_range, read_pins(workspace.robots))
    incident_ids = {}  # A scenario may name an incident by its id or by its `ref`.
    for incident_id, ref in incidents.select("id", "ref").iter_rows():
        for name in (incident_id, ref):
            if name:
                incident_ids[name] = incident_id

    for_data = []
    for scenario in load_library(workspace, tasks):
        if scenario.purpose == "data" and scenario.task in tasks:
            identified = resolve_identified(scenario, tasks_of(workspace)[scenario.task].spec, measured_range)
            covered = tuple(incident_ids[name] for name in scenario.incidents if name in incident_ids)
            for_data.append(DatasetScenario(identified, covered))
    suite = current_suite(workspace, tasks, incidents)
    in_suite = [DatasetScenario(entry.scenario, entry.incidents) for task in tasks for entry in suite.of_task(task)]

    if names:
        return _find_by_name([*in_suite, *for_data], names, tasks)
    tasks_with_data = {entry.scenario.task for entry in for_data}
    scenarios = for_data + [entry for entry in in_suite if entry.scenario.task not in tasks_with_data]
    if not scenarios:
        raise InputError(f"The task {short_list(list(tasks))} has no scenario yet. Write one in {workspace.scenarios}.")
    return scenarios


def _find_by_name(
    entries: Sequence[DatasetScenario], names: Sequence[str], tasks: Sequence[str]
) -> list[DatasetScenario]:
    """Return the scenarios of these names, each once. The id of a scenario of many tasks stands for all of them."""
    selected = {}
    for name in names:
        matches = {
            entry.scenario.id: entry for entry in entries if name in (entry.scenario.id, entry.scenario.shared_id)
        }
        if not matches:
            ids = {entry.scenario.id if "." in name else entry.scenario.shared_id for entry in entries}
            raise InputError(f"The task {short_list(list(tasks))} has no scenario '{name}'. {suggest(name, ids)}")
        selected.update(matches)
    return list(selected.values())


def scenarios_with_fault(entries: Sequence[DatasetScenario], fault: str) -> list[DatasetScenario]:
    """Return the scenarios that have the fault that twins lack. In any other, an episode would equal its twin."""
    faults_by_id = {entry.scenario.id: {spec.name for spec in entry.scenario.faults} for entry in entries}
    with_fault = []
    left_out = []
    for entry in entries:
        names = faults_by_id[entry.scenario.id]
        if fault in names or (names and fault == ALL_FAULTS):
            with_fault.append(entry)
        else:
            left_out.append(entry.scenario.id)
    if not with_fault:
        choices = {name for names in faults_by_id.values() for name in names}
        hint = suggest(fault, {*choices, ALL_FAULTS}) if choices else "They have no fault at all."
        raise InputError(f"--pairs: none of the scenarios has the fault '{fault}'. {hint}")
    if left_out:
        note(f"With no such fault to take away, these are left out: {short_list(left_out)}.")
    return with_fault


def scenarios_that_teach(workspace: WorkspaceFolder, entries: Sequence[DatasetScenario]) -> list[DatasetScenario]:
    """Return the scenarios in which the policy is told to do the task that it is judged on.

    In the others, the text would label a demonstration of something else, or a policy would act on the wrong text.
    """
    teaching = []
    left_out = []
    for entry in entries:
        catalogue = tasks_of(workspace)[entry.scenario.task].spec.faults
        faults = [catalogue[spec.name] for spec in entry.scenario.faults]
        if any(issubclass(fault, InstructionFault) and not fault.keeps_meaning for fault in faults):
            left_out.append(entry.scenario.shared_id)
        else:
            teaching.append(entry)
    if left_out:
        names = short_list(list(dict.fromkeys(left_out)))
        reason = "An empty or swapped instruction would teach a policy not to listen"
        if not teaching:
            raise InputError(f"{reason}, and every scenario has a fault that may give one: {names}.")
        note(f"{reason}, so these are left out: {names}.")
    return teaching


def _shows_failure(check: Check) -> bool:
    """Return whether the check's status is `hold`, or its rate is on the wrong side of its threshold."""
    if check.status == "hold":
        return True
    if not check.rate or check.rate.value is None or check.threshold is None:
        return False
    if check.kind == "success":
        return check.rate.value < check.threshold
    if check.kind == "violations":
        return check.rate.value > check.threshold
    return False
