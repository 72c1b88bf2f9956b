"""From a decision and its evidence to the report, and the safety case's page."""

import base64
import hashlib
import importlib.resources
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
import polars as pl

from simgate.gate.checks.check import Status, by_scenario, gravest
from simgate.gate.decision import Decision
from simgate.gate.interim_analyses import InterimAnalyses, fixed_design
from simgate.gate.outcomes import outcomes_of
from simgate.gate.rates import MonitorSummary, Rate, surroundings, watchlist, with_violations
from simgate.gate.validity.records import TaskValidity
from simgate.identification.records import QUANTITIES, FitWithTraces
from simgate.policies.lineup import Lineup
from simgate.report.case import SafetyCase
from simgate.report.changes import DecisionChanges, TrendRow, success_trends
from simgate.report.contents import ReportContents
from simgate.report.scatter import ScatterLabel, marks
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import SuiteEntry
from simgate.stats.design import clean_count
from simgate.system.text import count, percent

INCIDENTS_SHOWN = 200
"""For each scenario. The suite's file names them all."""
TREND_SHOWN = 60
PLOTS_SHOWN = 8
"""Robots whose fit is drawn. Each adds some 150 kB."""


@dataclass(frozen=True)
class ScenarioRow:
    entry: SuiteEntry
    status: Status
    candidate: tuple[Rate, Rate]
    baseline: tuple[Rate, Rate] | None
    """Each is success, then violations."""
    mirrored: list[Rate]
    """Success of each checkpoint on the correlation's seeds. Empty where the scenario mirrors nothing."""
    trend: list[tuple[int, Decision, Rate]]


@dataclass(frozen=True)
class TaskPart:
    """What the page shows of one task."""

    name: str
    anchor: str
    """Ends the ids of its sections. The first task's is empty."""
    lineup: Lineup
    runtime: Runtime
    rows: list[ScenarioRow]
    to_replay: dict[str, list[str]]
    surroundings: dict[str, MonitorSummary]
    validity: TaskValidity
    marks: list[ScatterLabel]
    monitors: Sequence[str]
    plot: str
    """The calibration and the trend, as a PNG in base64. Empty where nothing is compared."""
    spent: tuple[int, int] | None
    """The candidate's episodes in the scenarios with thresholds, and the fixed design's."""

    @property
    def imported(self) -> bool:
        return self.runtime.engine == IMPORTED


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("simgate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "counted": count, "fault": str}
    environment.filters["estimate_of"] = lambda quantity, joint: joint.estimate(quantity)
    return environment


def render_case(case: SafetyCase) -> str:
    return _templates().get_template("case.html").render(case=case)


def render(contents: ReportContents, case: SafetyCase, changes: DecisionChanges | None) -> str:
    script = (importlib.resources.files("simgate.report") / "templates" / "table.js").read_text(encoding="utf-8")
    proposals = sorted(contents.fits.proposals, key=lambda proposal: (not proposal.drift, proposal.same))
    decision, tasks = contents.decision, [_task_part(contents, lineup) for lineup in contents.lineups.tasks]
    return (
        _templates()
        .get_template("report.html")
        .render(
            script=script,
            script_sha256=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            case=case,
            changes=changes,
            nights=[TrendRow.of(one) for one in _recent(contents)],
            replays=contents.replays,
            decision=decision,
            reasons=[check for check in decision.checks if check.status in ("hold", "insufficient", "warn")],
            tasks=tasks,
            rows=[row for task in tasks for row in task.rows],
            suite=contents.suite,
            incidents={row["id"]: row for row in contents.incidents.iter_rows(named=True)},
            incidents_shown=INCIDENTS_SHOWN,
            closed=contents.incidents.filter(pl.col("closed").is_not_null())["id"].to_list(),
            intake=contents.intake,
            proposals=proposals,
            plots={proposal.fitted.fit.robot: _plot(proposal.fitted) for proposal in proposals[:PLOTS_SHOWN]},
            pins=contents.pins.fits,
            quantities=QUANTITIES,
            rate_of=Rate.of,
            clean_count=clean_count,
            pooled=contents.validity.pooled,
            episodes=contents.episodes["key"].n_unique(),
        )
    )


def _recent(contents: ReportContents) -> list[Decision]:
    return [*(contents.before.decisions if contents.before else ()), contents.decision]


def _plot(fitted: FitWithTraces) -> str:
    from simgate.report.fit_plot import draw_fit  # Matplotlib takes a while to import.

    return base64.b64encode(draw_fit(fitted, "png")).decode()


def _task_part(contents: ReportContents, lineup: Lineup) -> TaskPart:
    decision, task = contents.decision, lineup.task
    episodes = with_violations(contents.episodes.filter(task=task), decision.settings)
    own, runtime = episodes.filter(use="gate", checkpoint_sha256=lineup.candidate.sha256), decision.runtimes[task]
    validity, looks = (
        contents.validity.of_task(task),
        InterimAnalyses(contents.suite, outcomes_of(episodes), decision.settings.confidence),
    )
    checks, trends = by_scenario(decision.checks, task), success_trends(_recent(contents), task)
    rows = [
        ScenarioRow(
            entry,
            min((check.status for check in checks[entry.scenario.id]), key=gravest),
            looks.rates(lineup.candidate.sha256, entry),
            looks.rates(lineup.rival.sha256, entry) if lineup.rival else None,
            [looks.mirrored(checkpoint.sha256, entry) for checkpoint in lineup.distinct() if entry.scenario.mirrors],
            trends.get(entry.scenario.id, []),
        )
        for entry in contents.suite.of_task(task)
    ]
    judged = [row.entry for row in rows if row.entry.role == "thresholds" and not row.entry.imported]
    fixed = [fixed_design(entry, decision.settings.confidence) for entry in judged]
    return TaskPart(
        name=task,
        anchor="" if lineup is contents.lineups.tasks[0] else f"-{task}",
        lineup=lineup,
        runtime=runtime,
        rows=sorted(rows, key=lambda row: gravest(row.status)),
        to_replay={} if runtime.engine == IMPORTED else watchlist(own),
        surroundings=surroundings(own),
        validity=validity,
        marks=marks(validity.points, lineup.candidate.name),
        monitors=runtime.facts_of(task).monitors,
        plot=_validity_plot(contents, validity) if validity.compared else "",
        spent=(sum(map(looks.ordered, judged)), sum(filter(None, fixed))) if fixed and None not in fixed else None,
    )


def _validity_plot(contents: ReportContents, validity: TaskValidity) -> str:
    from simgate.report.validity_plot import draw_validity

    decision = contents.decision
    earlier = contents.history.before(decision.evidence, [validity.task]).decisions
    trend = [
        (one.date, check.numbers)
        for one in (*earlier, decision.as_earlier())
        for check in one.checks
        if (check.kind, check.task, one.demonstration) == ("simulator", validity.task, decision.demonstration)
    ]
    return base64.b64encode(draw_validity([validity], trend[-TREND_SHOWN:], "png")).decode()
