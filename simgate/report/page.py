"""Render the report and the safety case as HTML, from the Jinja files in templates/."""

import base64
import hashlib
import importlib.resources
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
import polars as pl

from simgate.gate.checks.check import Check, Status, checks_by_scenario, status_rank
from simgate.gate.decision import Decision
from simgate.gate.interim_analyses import InterimAnalyses, fixed_design_count
from simgate.gate.outcomes import outcomes_of
from simgate.gate.rates import MonitorSummary, Rate, episodes_to_replay, summarise_monitors, with_violations
from simgate.gate.validity.records import FamilyValidity, TaskValidity
from simgate.identification.pins import latest_fits
from simgate.identification.records import QUANTITIES, FitWithTraces
from simgate.policies.lineup import Lineup
from simgate.report.changes import DecisionChanges, TrendPoint, TrendRow, success_trends
from simgate.report.contents import GRAVE_STATUSES, ReportContents
from simgate.report.envelope import SearchPart
from simgate.report.safety_case import SafetyCase
from simgate.report.scatter import ScatterLabel, place_labels
from simgate.rollout.breakdown import FailureBreakdown, break_down_failures
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import SuiteEntry
from simgate.stats.design import clean_count
from simgate.system.text import count, percent, probability_text, short_list
from simgate.tasks.config_changes import ChangeRow, rows_by_reason

_MAX_INCIDENTS = 200
"""The most incidents that are listed for each scenario. suite.json names them all."""
_MAX_VALIDITY_TREND = 60
"""The most decisions in the plot of how well the simulator has predicted the trials."""
_MAX_FIT_PLOTS = 8
"""The most robots whose fit is drawn. Each adds some 150 kB."""


@dataclass(frozen=True)
class ScenarioRow:
    """One row in a task's table of scenarios."""

    entry: SuiteEntry
    status: Status
    """The gravest status among the scenario's checks."""
    candidate: tuple[Rate, Rate]
    """The candidate's rates of success and of violations."""
    baseline: tuple[Rate, Rate] | None
    """The same for the baseline, unless there is none or it is the candidate itself."""
    mirrored: list[Rate]
    """Each checkpoint's success on the correlation's seeds. It is empty if the scenario mirrors no stratum."""
    trend: list[TrendPoint]


@dataclass(frozen=True)
class EpisodeCost:
    """The candidate's episodes in the scenarios with thresholds, and what one fixed count for each would take."""

    actual: int
    fixed_design: int


@dataclass(frozen=True)
class TaskPart:
    """What the page shows of one task."""

    name: str
    anchor: str
    """The suffix of its sections' HTML ids. The first task's is empty."""
    lineup: Lineup
    runtime: Runtime
    rows: list[ScenarioRow]
    """The gravest comes first."""
    to_replay: dict[str, list[str]]
    """By scenario: the episodes in which to watch the candidate go wrong."""
    monitor_summaries: dict[str, MonitorSummary]
    """By scenario: what the monitors measured in the candidate's episodes."""
    failures: dict[str, FailureBreakdown]
    """By scenario: the stages and modes in which the candidate failed."""
    validity: TaskValidity
    scatter_labels: list[ScatterLabel]
    monitors: Sequence[str]
    validity_plot: str
    """The calibration and its trend, as a PNG file in base64. It is empty if nothing is compared."""
    episode_cost: EpisodeCost | None

    @property
    def imported(self) -> bool:
        """Whether the task's episodes came from a simulator that simgate does not run."""
        return self.runtime.engine == IMPORTED

    @property
    def config_rows(self) -> dict[str, list[ChangeRow]]:
        """How the task's configuration differs from the trained one, by the reason."""
        return rows_by_reason(self.runtime.config_changes)


@dataclass(frozen=True)
class FamilyPart:
    """What the page shows of the simulator's level for one family."""

    validity: FamilyValidity
    scatter_labels: list[ScatterLabel]
    validity_plot: str
    """The calibration and its trend, as a PNG file in base64. It is empty if nothing is compared."""


def render_report(contents: ReportContents, case: SafetyCase, changes: DecisionChanges | None) -> str:
    """Return the text of report.html."""
    decision = contents.decision
    tasks = [_task_part(contents, lineup) for lineup in contents.lineups.tasks]

    # The page's content security policy allows this one script, by its hash.
    script = (importlib.resources.files("simgate.report") / "templates" / "table.js").read_text(encoding="utf-8")
    script_sha256 = _base64(hashlib.sha256(script.encode()).digest())

    # Robots that have drifted come first, and those whose fit is already pinned come last.
    proposals = sorted(contents.fits.proposals, key=lambda proposal: (not proposal.drift, proposal.same))
    fit_plots = {proposal.fitted.fit.robot: _fit_plot(proposal.fitted) for proposal in proposals[:_MAX_FIT_PLOTS]}

    return _template("report.html").render(
        script=script,
        script_sha256=script_sha256,
        case=case,
        changes=changes,
        nights=[TrendRow.of(recent) for recent in _recent_decisions(contents)],
        replays=contents.replays,
        searches=_search_parts(contents),
        search_problems=contents.searches.problems,
        decision=decision,
        reasons=_reasons(decision),
        tasks=tasks,
        families=[_family_part(contents, validity) for validity in contents.validity.families],
        rows=[row for task in tasks for row in task.rows],
        suite=contents.suite,
        incidents={row["id"]: row for row in contents.incidents.iter_rows(named=True)},
        incidents_shown=_MAX_INCIDENTS,
        closed=contents.incidents.filter(pl.col("closed").is_not_null())["id"].to_list(),
        not_gated=_incidents_not_gated(contents, [row.entry for task in tasks for row in task.rows]),
        intake=contents.ingest_summary,
        proposals=proposals,
        plots=fit_plots,
        pins=contents.pins.fits,
        quantities=QUANTITIES,
        rate_of=Rate.of,
        clean_count=clean_count,
        pooled=contents.validity.pooled,
        episodes=contents.episodes["key"].n_unique(),
    )


def render_case(case: SafetyCase) -> str:
    """Return the text of safety-case.html."""
    return _template("case.html").render(case=case)


def render_search(checkpoint: str, searches: Sequence[SearchPart]) -> str:
    """Return a page that has only the report's section on searches."""
    return _template("search_page.html").render(checkpoint=checkpoint, searches=searches, search_problems=())


def _incidents_not_gated(contents: ReportContents, entries: Sequence[SuiteEntry]) -> list[str]:
    """Return the open incidents that have neither a scenario nor a reason, since they are of other tasks."""
    listed = {incident for entry in entries for incident in entry.incidents}
    listed.update(incident for group in contents.suite.uncovered for incident in group.incidents)
    open_incidents = contents.incidents.filter(pl.col("closed").is_null())["id"]
    return [incident for incident in open_incidents if incident not in listed]


def _search_parts(contents: ReportContents) -> list[SearchPart]:
    fits = latest_fits(contents.fits, contents.pins)
    searches = contents.searches.searches
    return [SearchPart.of(search, contents.specs[search.task], fits, contents.incidents) for search in searches]


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("simgate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    environment.filters["probability"] = probability_text
    environment.filters["counted"] = count
    environment.filters["listed"] = short_list
    environment.filters["fault"] = str
    environment.filters["estimate_of"] = lambda quantity, joint: joint.estimate(quantity)
    return environment.get_template(name)


def _reasons(decision: Decision) -> list[Check]:
    """Return the grave checks, the gravest first. Among several tasks, each kind comes once before any comes twice."""
    grave_checks = [check for check in decision.checks if check.status in GRAVE_STATUSES]
    if len(decision.candidate.tasks) == 1:
        return grave_checks
    seen: Counter[tuple[str, str]] = Counter()
    turns = []
    for check in grave_checks:
        seen[check.status, check.kind] += 1
        turns.append((status_rank(check.status), seen[check.status, check.kind]))
    return [check for _, check in sorted(zip(turns, grave_checks, strict=True), key=lambda pair: pair[0])]


def _recent_decisions(contents: ReportContents) -> list[Decision]:
    """Return the decisions of the trend, which ends with the report's own."""
    earlier = contents.task_history.decisions if contents.task_history else ()
    return [*earlier, contents.decision]


def _task_part(contents: ReportContents, lineup: Lineup) -> TaskPart:
    decision = contents.decision
    confidence = decision.settings.confidence
    task = lineup.task
    runtime = decision.runtimes[task]
    validity = contents.validity.of_task(task)
    episodes = with_violations(contents.episodes.filter(task=task), decision.settings)
    candidate_episodes = episodes.filter(use="gate", checkpoint_sha256=lineup.candidate.sha256)
    analyses = InterimAnalyses(contents.suite, outcomes_of(episodes), confidence)
    rows = _scenario_rows(contents, lineup, analyses)
    is_first_task = lineup is contents.lineups.tasks[0]
    return TaskPart(
        name=task,
        anchor="" if is_first_task else f"-{task}",
        lineup=lineup,
        runtime=runtime,
        rows=sorted(rows, key=lambda row: status_rank(row.status)),
        to_replay={} if runtime.engine == IMPORTED else episodes_to_replay(candidate_episodes),
        failures=break_down_failures(candidate_episodes, contents.specs[task]),
        monitor_summaries=summarise_monitors(candidate_episodes),
        validity=validity,
        scatter_labels=place_labels(validity.points, lineup.candidate.name),
        monitors=runtime.facts_of(task).monitors,
        validity_plot=_validity_plot(contents, validity, [task]) if validity.compared and not validity.family else "",
        episode_cost=_episode_cost(rows, analyses, confidence),
    )


def _family_part(contents: ReportContents, validity: FamilyValidity) -> FamilyPart:
    return FamilyPart(
        validity=validity,
        scatter_labels=place_labels(validity.points, contents.decision.candidate.name),
        validity_plot=_validity_plot(contents, validity, validity.tasks) if validity.points else "",
    )


def _scenario_rows(contents: ReportContents, lineup: Lineup, analyses: InterimAnalyses) -> list[ScenarioRow]:
    checks = checks_by_scenario(contents.decision.checks, lineup.task)
    trends = success_trends(_recent_decisions(contents), lineup.task)
    rows = []
    for entry in contents.suite.of_task(lineup.task):
        scenario = entry.scenario
        compared_with_trials = lineup.distinct() if scenario.mirrors else []
        row = ScenarioRow(
            entry=entry,
            status=min((check.status for check in checks[scenario.id]), key=status_rank),
            candidate=analyses.rates(lineup.candidate.sha256, entry),
            baseline=analyses.rates(lineup.distinct_baseline.sha256, entry) if lineup.distinct_baseline else None,
            mirrored=[analyses.correlation_rate(checkpoint.sha256, entry) for checkpoint in compared_with_trials],
            trend=trends.get(scenario.id, []),
        )
        rows.append(row)
    return rows


def _episode_cost(rows: list[ScenarioRow], analyses: InterimAnalyses, confidence: float) -> EpisodeCost | None:
    """Return None if no scenario with thresholds was run, or if one of them has no fixed count that would serve."""
    entries = [row.entry for row in rows if row.entry.role == "thresholds" and not row.entry.imported]
    fixed_counts = [fixed_design_count(entry, confidence) for entry in entries]
    if not fixed_counts or None in fixed_counts:
        return None
    actual = sum(analyses.requested_count(entry) for entry in entries)
    return EpisodeCost(actual=actual, fixed_design=sum(filter(None, fixed_counts)))


def _fit_plot(fitted: FitWithTraces) -> str:
    from simgate.report.fit_plot import draw_fit  # Matplotlib takes a while to import.

    return _base64(draw_fit(fitted, "png"))


def _validity_plot(contents: ReportContents, validity: TaskValidity | FamilyValidity, tasks: Sequence[str]) -> str:
    """Plot the calibration and its trend. Demonstrations and real decisions do not share a trend."""
    from simgate.report.validity_plot import draw_validity

    decision = contents.decision
    earlier = contents.history.before(decision.evidence, tasks).decisions
    trend = []
    for past in (*earlier, decision.as_earlier()):
        if past.demonstration != decision.demonstration:
            continue
        for check in past.checks:
            if check.kind == "simulator" and set(check.tasks) == set(tasks):
                trend.append((past.date, check.numbers))
    return _base64(draw_validity([validity], trend[-_MAX_VALIDITY_TREND:], "png"))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
