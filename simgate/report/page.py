"""From a decision and its evidence to the page."""

from dataclasses import dataclass

import jinja2
import polars as pl

from simgate.fleet.summary import Intake
from simgate.gate.checks import Check, Status, gravest
from simgate.gate.decision import Decision
from simgate.gate.rates import Rate, Tally, tally, with_violations
from simgate.gate.validity import Validity
from simgate.policies.checkpoints import Lineup
from simgate.report.scatter import marks
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.schema import FaultSpec
from simgate.scenarios.suite import Entry, Suite
from simgate.text import count, percent

INCIDENTS_SHOWN = 200
"""For each scenario. The suite's file names them all."""


@dataclass(frozen=True)
class Contents:
    decision: Decision
    lineup: Lineup
    suite: Suite
    episodes: pl.DataFrame
    incidents: pl.DataFrame
    intake: Intake
    validity: Validity


@dataclass(frozen=True)
class ScenarioRow:
    entry: Entry
    status: Status
    candidate: tuple[Rate, Rate]
    baseline: tuple[Rate, Rate] | None
    """Each is success, then violations."""
    mirrored: list[Rate]
    """Success of each checkpoint on the correlation's seeds. Empty where the scenario mirrors nothing."""


def render(contents: Contents) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("simgate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "counted": count, "fault": _describe_fault}
    decision, task = contents.decision, contents.decision.candidate.task
    validity = contents.validity.of_task(task)
    return environment.get_template("report.html").render(
        decision=decision,
        reasons=[check for check in decision.checks if check.status in ("hold", "insufficient", "warn")],
        checkpoints=[checkpoint for checkpoint in contents.lineup.distinct() if checkpoint.task == task],
        rival=contents.lineup.rival,
        rows=_scenario_rows(contents),
        suite=contents.suite,
        validity=validity,
        marks=marks(validity.points, decision.candidate.name),
        incidents={row["id"]: row for row in contents.incidents.iter_rows(named=True)},
        incidents_shown=INCIDENTS_SHOWN,
        intake=contents.intake,
        episodes=len(contents.episodes),
    )


def _scenario_rows(contents: Contents) -> list[ScenarioRow]:
    """The gravest first."""
    decision, lineup = contents.decision, contents.lineup
    tallies = tally(with_violations(contents.episodes, decision.settings.force_limit_n))
    checks: dict[str, list[Check]] = {}
    for check in decision.checks:
        if check.kind != "trials":
            checks.setdefault(check.subject, []).append(check)

    def rates(use: str, sha256: str, entry: Entry) -> tuple[Rate, Rate]:
        ordered = contents.suite.correlation_episodes if use == CORRELATION else entry.episodes
        return tallies.get((use, sha256, entry.scenario.id), Tally()).rates(ordered, decision.settings.confidence)

    everyone = [checkpoint for checkpoint in lineup.distinct() if checkpoint.task == lineup.candidate.task]
    rows = [
        ScenarioRow(
            entry,
            min((check.status for check in checks[entry.scenario.id]), key=gravest),
            rates("gate", lineup.candidate.sha256, entry),
            rates("gate", lineup.rival.sha256, entry) if lineup.rival else None,
            [rates(CORRELATION, checkpoint.sha256, entry)[0] for checkpoint in everyone if entry.scenario.mirrors],
        )
        for entry in contents.suite.of_task(lineup.candidate.task)
    ]
    return sorted(rows, key=lambda row: gravest(row.status))


def _describe_fault(fault: FaultSpec) -> str:
    values = (
        f"{name} {' to '.join(f'{end:g}' for end in dict.fromkeys(value.bounds))}"
        for name, value in fault.values.items()
    )
    return f"{fault.name} on {fault.target}: {', '.join(values)}"
