"""Run the checks that a family of tasks has together, in place of those that each task would have alone."""

from collections.abc import Iterator, Mapping

import polars as pl

from simgate.gate.checks.adverse import check_twins
from simgate.gate.checks.check import Check
from simgate.gate.checks.evidence import check_family_simulator
from simgate.gate.checks.families import FamilyTrialChecks
from simgate.gate.checks.scenarios import check_overall_regression
from simgate.gate.checks.trials import check_sessions
from simgate.gate.evidence import GateEvidence
from simgate.gate.families import Family, family_series
from simgate.gate.history import History, hashes_in_trials
from simgate.gate.scenario_tests import ScenarioTests
from simgate.gate.sheets import committed_family, committed_rules
from simgate.gate.task_findings import check_basis
from simgate.gate.trial_series import usable_trials
from simgate.workspace.settings import GateSettings


def check_family(
    evidence: GateEvidence, family: Family, tests: Mapping[str, ScenarioTests], history: History, settings: GateSettings
) -> list[Check]:
    """Check the candidate on one family. `tests` has the tests on each task's scenarios."""
    validity = evidence.validity.of_family(family.name)
    all_trials = usable_trials(evidence.trials, *family.tasks)
    candidate_trials = all_trials.filter(checkpoint_sha256=evidence.lineups.candidate.sha256)
    series = family_series(candidate_trials, family, evidence.suite, evidence.today, settings.trials)
    least_means = {measure: least_mean for measure, (least_mean, _) in family.thresholds(settings.trials).items()}

    shared_checks = [
        check_basis(family, validity.level),
        check_family_simulator(validity, family.settings),
        *_check_regression(evidence, family, tests),
        *check_twins(evidence.adverse, all_trials, least_means, evidence.waivers),
        *check_sessions(candidate_trials, settings.trials),
    ]
    return [
        *_trial_checks(evidence, family, candidate_trials, history, settings).checks(series),
        *(check.for_family(family.name, family.tasks) for check in shared_checks),
        *_check_twins_on_each_task(evidence, family, all_trials, settings),
    ]


def _trial_checks(
    evidence: GateEvidence, family: Family, candidate_trials: pl.DataFrame, history: History, settings: GateSettings
) -> FamilyTrialChecks:
    """Set up the checks on the family's trials, with any design under which they were begun or first judged."""
    candidate = evidence.lineups.candidate
    validity = evidence.validity.of_family(family.name)
    candidate_hashes = hashes_in_trials(candidate.sha256, candidate_trials)
    return FamilyTrialChecks(
        settings=settings,
        trusted=validity.level == "gate",
        earlier_designs=history.family_designs_not_passed(candidate_hashes, family.tasks, validity.synthetic),
        task_count=len(candidate.tasks),
        synthetic=validity.synthetic,
        committed_settings=committed_rules(candidate_trials, settings.trials),
        family=family,
        committed_family=committed_family(candidate_trials, family),
    )


def _check_regression(evidence: GateEvidence, family: Family, tests: Mapping[str, ScenarioTests]) -> Iterator[Check]:
    """Check the regression over all scenarios of the family's tasks that have a baseline."""
    baselines = {task: evidence.baselines[task].name for task in family.tasks if tests[task].has_baseline}
    names = ", ".join(dict.fromkeys(baselines.values()))
    yield from check_overall_regression([tests[task] for task in baselines], names)


def _check_twins_on_each_task(
    evidence: GateEvidence, family: Family, trials: pl.DataFrame, settings: GateSettings
) -> Iterator[Check]:
    """Block for a twin whose trials of a task were under the floor."""
    floors = {measure: floor for measure, (_, floor) in family.thresholds(settings.trials).items()}
    for task in family.tasks:
        for check in check_twins(evidence.adverse, trials.filter(task=task), floors, evidence.waivers):
            yield check.for_task(task, show_task=len(evidence.lineups.tasks) > 1)
