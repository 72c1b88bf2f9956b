"""Build a decision's table of links from the results of its run. `links.py` describes the table."""

from collections.abc import Iterator

import polars as pl

from simgate.evidence.links import LINKS
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.gate.checks.check import checks_by_scenario, status_rank
from simgate.gate.checks.leaks import TrainingRecord
from simgate.gate.decision import Decision
from simgate.gate.rates import episodes_to_replay, with_violations
from simgate.gate.trial_series import usable_trials
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.workspace.folder import ResultPaths

_Row = dict[str, object]
_CONDITIONS_DIGITS = 12


def build_links(results: ResultPaths) -> pl.DataFrame:
    """Return a row for each checkpoint, scenario, hazard, incident and training dataset of a run."""
    decision = Decision.read(results.decision)
    suite = Suite.read(results.suite)
    episodes = with_violations(EPISODES.read(results.episodes), decision.settings)
    trials = TRIALS.read(results.trials)

    rows: list[_Row] = []
    for lineup in Lineups.read(results.lineup).tasks:
        task_episodes = episodes.filter(task=lineup.task)
        rows += _checkpoint_rows(lineup, task_episodes, usable_trials(trials, lineup.task))
        rows += _scenario_rows(decision, suite, lineup, task_episodes)
        rows += _uncovered_hazard_rows(suite, lineup.task)
    for dataset in TrainingRecord.read(results.training).datasets:
        rows.append({"kind": "dataset", "name": dataset.id})

    links = LINKS.of(rows)
    return pl.concat([links, _uncovered_incidents(INCIDENTS.read(results.incidents), links)])


def _episode_counts() -> list[pl.Expr]:
    return [pl.len().alias("episodes"), pl.sum("success").alias("successes"), pl.sum("violation").alias("violations")]


def _checkpoint_rows(lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame) -> Iterator[_Row]:
    for checkpoint in lineup.distinct():
        distinct_episodes = episodes.filter(checkpoint_sha256=checkpoint.sha256).unique("key")
        counts = distinct_episodes.select(_episode_counts()).row(0, named=True)
        yield {
            "kind": "checkpoint",
            "name": checkpoint.sha256,
            "label": checkpoint.name,
            "task": lineup.task,
            "role": _role_of(checkpoint, lineup),
            "trials": len(trials.filter(checkpoint_sha256=checkpoint.sha256)),
            **counts,
        }


def _role_of(checkpoint: Checkpoint, lineup: Lineup) -> str:
    if checkpoint is lineup.candidate:
        return "candidate"
    if checkpoint is lineup.baseline:
        return "baseline"
    return "compared"


def _scenario_rows(decision: Decision, suite: Suite, lineup: Lineup, episodes: pl.DataFrame) -> Iterator[_Row]:
    """Yield a row for each scenario of the task, followed by rows for the incidents and hazards that it covers."""
    task = lineup.task
    gate_episodes = episodes.filter(use="gate", checkpoint_sha256=lineup.candidate.sha256)
    count_table = gate_episodes.group_by("scenario").agg(_episode_counts())
    counts = {row["scenario"]: row for row in count_table.iter_rows(named=True)}
    checks = checks_by_scenario(decision.checks, task)
    failures = episodes_to_replay(gate_episodes)

    for entry in suite.of_task(task):
        scenario_id = entry.scenario.id
        worst_status = min((check.status for check in checks[scenario_id]), key=status_rank)
        yield {
            "kind": "scenario",
            "name": scenario_id,
            "label": entry.scenario.conditions[:_CONDITIONS_DIGITS],
            "task": task,
            "scenario": scenario_id,
            "status": worst_status,
            "role": entry.role,
            "failures": failures.get(scenario_id, []),
            **counts.get(scenario_id, {}),
        }
        for incident in entry.incidents:
            yield {"kind": "incident", "name": incident, "task": task, "scenario": scenario_id}
        for hazard in entry.scenario.hazards:
            yield {"kind": "hazard", "name": hazard, "task": task, "scenario": scenario_id}


def _uncovered_hazard_rows(suite: Suite, task: str) -> Iterator[_Row]:
    for hazard in suite.hazards:
        if hazard.applies_to(task) and not suite.of_hazard(hazard, task):
            yield {"kind": "hazard", "name": hazard.id, "task": task}


def _uncovered_incidents(incidents: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each incident that `links` does not name yet, with the status `open` or `closed`."""
    is_linked = pl.col("id").is_in(links["name"].implode())
    uncovered = incidents.filter(~is_linked)
    status = pl.when(pl.col("closed").is_null()).then(pl.lit("open")).otherwise(pl.lit("closed"))
    rows = uncovered.select(kind=pl.lit("incident"), name="id", status=status)
    return LINKS.conform(rows.head(len(uncovered)))
