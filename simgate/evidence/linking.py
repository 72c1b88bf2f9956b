"""From a run's results to its table of links."""

from collections.abc import Iterator, Mapping

import polars as pl

from simgate.evidence.links import LINKS
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.gate.checks.check import by_scenario, gravest
from simgate.gate.checks.leaks import TrainingRecord
from simgate.gate.decision import Decision
from simgate.gate.rates import watchlist, with_violations
from simgate.gate.trial_series import usable_trials
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.workspace.folder import ResultPaths


def links_of(results: ResultPaths) -> pl.DataFrame:
    decision, suite = Decision.read(results.decision), Suite.read(results.suite)
    episodes, trials = with_violations(EPISODES.read(results.episodes), decision.settings), TRIALS.read(results.trials)
    links = LINKS.of(
        row
        for lineup in Lineups.read(results.lineup).tasks
        for row in _of_task(decision, suite, lineup, episodes, trials)
    )
    trained = ({"kind": "dataset", "name": one.id} for one in TrainingRecord.read(results.training).datasets)
    links = pl.concat([links, LINKS.of(trained)])
    loose = INCIDENTS.read(results.incidents).filter(~pl.col("id").is_in(links["name"].implode()))
    status = pl.when(pl.col("closed").is_null()).then(pl.lit("open")).otherwise(pl.lit("closed"))
    return pl.concat(
        [links, LINKS.conform(loose.select(kind=pl.lit("incident"), name="id", status=status).head(len(loose)))]
    )


def _of_task(
    decision: Decision, suite: Suite, lineup: Lineup, episodes: pl.DataFrame, trials: pl.DataFrame
) -> Iterator[Mapping[str, object]]:
    task, counts = (
        lineup.task,
        (pl.len().alias("episodes"), pl.sum("success").alias("successes"), pl.sum("violation").alias("violations")),
    )
    episodes, trials = episodes.filter(task=task), usable_trials(trials, task)
    for one in lineup.distinct():
        role = "candidate" if one is lineup.candidate else "baseline" if one is lineup.baseline else "compared"
        figures = episodes.filter(checkpoint_sha256=one.sha256).unique("key").select(counts).row(0, named=True)
        tried = len(trials.filter(checkpoint_sha256=one.sha256))
        yield {
            "kind": "checkpoint",
            "name": one.sha256,
            "label": one.name,
            "task": task,
            "role": role,
            "trials": tried,
            **figures,
        }
    own = episodes.filter(use="gate", checkpoint_sha256=lineup.candidate.sha256)
    figures = {row["scenario"]: row for row in own.group_by("scenario").agg(counts).iter_rows(named=True)}
    checks, failures = by_scenario(decision.checks, task), watchlist(own)
    for entry in suite.of_task(task):
        name = entry.scenario.id
        place = {"task": task, "scenario": name}
        status = min((check.status for check in checks[name]), key=gravest)
        found = {"status": status, "role": entry.role, "failures": failures.get(name, []), **figures.get(name, {})}
        yield {"kind": "scenario", "name": name, "label": entry.scenario.conditions[:12], **place, **found}
        yield from ({"kind": "incident", "name": incident, **place} for incident in entry.incidents)
        yield from ({"kind": "hazard", "name": hazard, **place} for hazard in entry.scenario.hazards)
    for hazard in suite.hazards:
        if hazard.is_of(task) and not suite.of_hazard(hazard, task):
            yield {"kind": "hazard", "name": hazard.id, "task": task}
