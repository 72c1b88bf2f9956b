"""Run every check of a decision. The checks themselves are in the `checks` package.

The order here matters: a decision lists the checks of equal status in this order, and its id is a hash of that list.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from simgate.gate.checks.adverse import (
    check_earlier_results,
    check_lost_failures,
    check_stray_scenarios,
    check_twins,
    check_weakening,
)
from simgate.gate.checks.budget import check_budget
from simgate.gate.checks.check import Check
from simgate.gate.checks.evidence import (
    check_acceptances,
    check_coverage,
    check_errors,
    check_simulator,
    check_unconfirmed,
)
from simgate.gate.checks.failures import with_failure_breakdowns
from simgate.gate.checks.fleet import check_fleet
from simgate.gate.checks.hazards import HazardCoverage
from simgate.gate.checks.idle import check_idle
from simgate.gate.checks.ingest import check_harm, check_ingest, check_unread
from simgate.gate.checks.leaks import check_training
from simgate.gate.checks.listening import check_listening
from simgate.gate.checks.measurement import (
    check_crashes,
    check_identical,
    check_lighter_bodies,
    check_limits,
    check_reach,
)
from simgate.gate.checks.plugins import TaskEvidence, check_with_plugins
from simgate.gate.checks.probes import check_probes, probe_requests
from simgate.gate.checks.repeats import check_repeats
from simgate.gate.checks.risks import RiskChecks, check_damaged_estimates
from simgate.gate.checks.scenarios import ScenarioChecks
from simgate.gate.checks.served import check_served_models
from simgate.gate.checks.tasks import check_identity, check_import_gaps, check_task
from simgate.gate.checks.trials import TrialChecks, check_sessions
from simgate.gate.circumstances import Circumstances
from simgate.gate.evidence import GateEvidence
from simgate.gate.families import families_of
from simgate.gate.family_checklist import check_family
from simgate.gate.history import History, hashes_in_trials
from simgate.gate.integrity import check_ledger_integrity, check_overrides
from simgate.gate.metric_tests import metric_values
from simgate.gate.outcomes import outcomes_of
from simgate.gate.rates import with_violations
from simgate.gate.sheets import check_grouping, check_sheets, committed_rules
from simgate.gate.trial_series import series_of, usable_trials
from simgate.gate.upgrades import check_upgrades
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.rollout.flat_table import flat_table
from simgate.workspace.settings import GateSettings


@dataclass(frozen=True)
class CheckResults:
    """The checks of a decision."""

    checks: list[Check]
    earned: list[str]
    """The conditions of the watched scenarios whose thresholds the candidate meets. A `ship` gives them thresholds."""


def run_checks(evidence: GateEvidence, history: History, settings: GateSettings) -> CheckResults:
    """Run all checks on all of the candidate's tasks. `history` has the decisions before this one."""
    lineups = evidence.lineups.tasks
    checks = list(_check_records(evidence))
    earned = []
    tests = {}
    for lineup in lineups:
        episodes = with_violations(evidence.episodes.filter(task=lineup.task), settings)
        scenario_checks = _scenario_checks(evidence, lineup, episodes, settings)
        task_checks = _check_one_task(evidence, lineup, episodes, scenario_checks, history, settings)
        checks += [check.for_task(lineup.task, show_task=len(lineups) > 1) for check in task_checks]
        earned += scenario_checks.conditions_to_promote()
        tests[lineup.task] = scenario_checks.tests
    for family in families_of(tests, settings):
        checks += check_family(evidence, family, tests, history, settings)
    checks += check_grouping(evidence.trials, evidence.lineups.candidate, settings, evidence.waivers)
    checks += check_budget(evidence.suite, list(tests.values()))
    checks += check_coverage(evidence.suite)
    checks += check_unconfirmed(evidence.suite, evidence.waivers)
    checks += check_acceptances(evidence.suite)
    twins = evidence.adverse.twins if evidence.gate_version >= 3 else ()
    checks += check_ingest(evidence.ingest_summary, evidence.lineups.candidate, twins)
    if evidence.gate_version >= 2:
        checks += _check_adverse_evidence(evidence, checks)
    return CheckResults(checks, earned)


def _check_records(evidence: GateEvidence) -> Iterator[Check]:
    """Check that nothing was eased, damaged, left out or leaked, whatever the candidate's results are."""
    criteria = evidence.criteria
    shipped = evidence.shipped
    ingest = evidence.ingest_summary
    waivers = evidence.waivers
    yield from check_weakening(shipped, evidence.adverse.other_holds, criteria, evidence.specs, waivers, ingest.settled)
    yield from check_upgrades([old.behaviour for old in shipped.standards], criteria.behaviour)
    yield from check_ledger_integrity(evidence.integrity, waivers)
    yield from check_overrides(evidence.lineups)
    yield from check_identity(evidence.lineups)
    yield from check_served_models(evidence.repeats.served, evidence.runtimes, waivers)
    yield from check_sheets(evidence.trials, evidence.lineups.candidate.sha256, ingest.last_unrun, waivers)
    yield from check_training(evidence.training, evidence.fingerprints, evidence.episodes, evidence.trials)
    yield from check_damaged_estimates(evidence.risks, waivers)


def _scenario_checks(
    evidence: GateEvidence, lineup: Lineup, episodes: pl.DataFrame, settings: GateSettings
) -> ScenarioChecks:
    trusts_simulator = evidence.validity.of_task(lineup.task).level == "gate"
    metrics = metric_values(episodes, evidence.suite.of_task(lineup.task))
    return ScenarioChecks(evidence.suite, outcomes_of(episodes), lineup, settings, trusts_simulator, metrics)


def _check_one_task(
    evidence: GateEvidence,
    lineup: Lineup,
    episodes: pl.DataFrame,
    scenario_checks: ScenarioChecks,
    history: History,
    settings: GateSettings,
) -> list[Check]:
    """Check the candidate's episodes on one task, and its trials too unless the task's family does that."""
    task = lineup.task
    suite = evidence.suite
    entries = suite.of_task(task)
    runtime = evidence.runtimes[task]
    is_gated_alone = not settings.family_of(task)
    all_trials = usable_trials(evidence.trials, task)
    candidate_trials = all_trials.filter(checkpoint_sha256=lineup.candidate.sha256)

    checks = list(with_failure_breakdowns(scenario_checks, evidence.specs[task], lineup.candidate, episodes))
    checks += check_reach(entries, evidence.specs[task], lineup.candidate, episodes)
    checks += check_listening(entries, lineup.candidate, episodes, settings.confidence)
    probes = probe_requests(suite, lineup, runtime, settings)
    checks += check_probes(probes, scenario_checks.outcomes, episodes, runtime, settings)
    if is_gated_alone:
        series = series_of(candidate_trials, entries, evidence.today, settings.trials, episodes)
        checks += _trial_checks(evidence, lineup, candidate_trials, history, settings).checks(series)
        checks.append(check_simulator(evidence.validity.of_task(task), settings.trials))
    checks += check_task(lineup, evidence.specs[task], runtime, entries)
    checks += check_import_gaps(lineup, runtime)
    checks += check_fleet(evidence.fits, evidence.pins, entries, task)
    checks += check_errors(episodes)
    if evidence.gate_version >= 2:
        checks += _check_measurements(evidence, lineup, episodes, settings)
    if evidence.gate_version >= 2 and is_gated_alone:
        checks += check_twins(evidence.adverse, all_trials, settings.trials.least_means, evidence.waivers)
        checks += check_sessions(candidate_trials, settings.trials)
    checks += _risk_checks(evidence, lineup, settings).checks()

    # A hazard is judged by the checks on the scenarios that cover it, so this comes after those.
    candidate_episodes = episodes.filter(use="gate", checkpoint_sha256=lineup.candidate.sha256)
    checks += HazardCoverage(suite, task, checks, candidate_episodes, runtime, settings).checks()

    build_plugin_evidence = partial(_plugin_evidence, evidence, lineup, episodes, candidate_trials)
    checks += check_with_plugins(evidence.criteria.plugins, evidence.check_plugins, build_plugin_evidence)
    return checks


def _trial_checks(
    evidence: GateEvidence, lineup: Lineup, candidate_trials: pl.DataFrame, history: History, settings: GateSettings
) -> TrialChecks:
    """Set up the checks on one task's trials, with any design under which they were begun or first judged."""
    validity = evidence.validity.of_task(lineup.task)
    trusts_simulator = validity.level == "gate"
    candidate_hashes = hashes_in_trials(lineup.candidate.sha256, candidate_trials)
    failed_designs = history.designs_not_passed(candidate_hashes, lineup.task, validity.synthetic)
    task_count = len(lineup.candidate.tasks)
    planned_rules = committed_rules(candidate_trials, settings.trials)
    return TrialChecks(
        settings,
        trusts_simulator,
        failed_designs,
        task_count,
        validity.synthetic,
        planned_rules,
        sheet_always_binds=evidence.gate_version >= 4,
    )


def _risk_checks(evidence: GateEvidence, lineup: Lineup, settings: GateSettings) -> RiskChecks:
    """Set up the checks on one task's estimates of rare failures. A hold on one lasts, so no demonstration adds any."""
    validity = evidence.validity.of_task(lineup.task)
    is_validated = validity.level == "gate" and not validity.synthetic
    return RiskChecks(
        estimates=evidence.risks,
        candidate=lineup.candidate,
        entries=evidence.suite.of_task(lineup.task),
        runtime=evidence.runtimes[lineup.task],
        settings=settings,
        waivers=evidence.waivers,
        judges_success=is_validated or bool(settings.family_of(lineup.task)),
    )


def _check_measurements(
    evidence: GateEvidence, lineup: Lineup, episodes: pl.DataFrame, settings: GateSettings
) -> Iterator[Check]:
    """Check that one task's episodes are evidence at all."""
    task = lineup.task
    entries = evidence.suite.of_task(task)
    waivers = evidence.waivers
    yield from check_repeats(evidence.repeats, lineup)
    yield from check_crashes(lineup, episodes, waivers)
    yield from check_idle(entries, evidence.idle.filter(task=task), waivers, settings)
    yield from check_identical(entries, lineup.candidate, episodes, waivers)
    yield from check_lighter_bodies(entries, evidence.specs[task])
    yield from check_limits(task, evidence.runtimes[task], settings, waivers)


def _plugin_evidence(
    evidence: GateEvidence, lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame
) -> TaskEvidence:
    """Return what a custom check is shown of one task."""

    def gate_episodes(checkpoint: Checkpoint | None) -> pl.DataFrame:
        sha256 = checkpoint.sha256 if checkpoint else ""  # With no checkpoint, the table is empty.
        rows = episodes.filter(use="gate", checkpoint_sha256=sha256)
        return flat_table(rows, {lineup.task: evidence.specs[lineup.task]})

    return TaskEvidence(
        task=lineup.task,
        candidate=lineup.candidate.name,
        episodes=gate_episodes(lineup.candidate),
        baseline_episodes=gate_episodes(lineup.distinct_baseline),
        trials=trials.select("time", "robot", "stratum", "origin", "success", "scores", "notes"),
    )


def _check_replaced_tasks(evidence: GateEvidence) -> Iterator[Check]:
    """Block for a twin's poor trials of a task that the candidate may do under another name."""
    least_means = evidence.criteria.gate.trials.least_means
    for task in evidence.adverse.replaced_tasks:
        trials = usable_trials(evidence.trials, task)
        for check in check_twins(evidence.adverse, trials, least_means, evidence.waivers):
            yield check.for_task(task, show_task=True)


def _check_adverse_evidence(evidence: GateEvidence, other_checks: Sequence[Check]) -> list[Check]:
    """Check the evidence that may count against the candidate, and the results that already have."""
    adverse = evidence.adverse
    waivers = evidence.waivers
    ingest = evidence.ingest_summary
    sha256 = evidence.lineups.candidate.sha256
    candidate_and_twins = [sha256, *adverse.twins]
    circumstances = Circumstances(evidence.suite, evidence.criteria, evidence.baselines, evidence.runtimes)

    checks = list(check_unread(ingest, candidate_and_twins))
    checks += check_harm(ingest, candidate_and_twins, waivers)
    checks += _check_replaced_tasks(evidence)
    checks += check_stray_scenarios(adverse, waivers)
    checks += check_lost_failures(adverse, evidence.shipped, evidence.criteria, waivers)
    checks += check_earlier_results(
        adverse, other_checks, circumstances, waivers, ingest.closed, sha256, evidence.is_demonstration
    )
    return checks
