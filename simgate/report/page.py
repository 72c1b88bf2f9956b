"""From a decision and its evidence to the page."""

import base64
from dataclasses import dataclass

import jinja2
import polars as pl

from simgate.fleet.identify.pins import Fits, Pins
from simgate.fleet.identify.records import QUANTITIES, Fitted
from simgate.fleet.summary import Intake
from simgate.gate.checks import Check, Status, gravest
from simgate.gate.decision import Decision
from simgate.gate.looks import Looks
from simgate.gate.rates import Rate, Tally, surroundings, watchlist, with_violations
from simgate.gate.validity import Validity
from simgate.policies.checkpoints import Lineup
from simgate.report.scatter import marks
from simgate.scenarios.draws import CORRELATION
from simgate.scenarios.suite import Entry, Suite
from simgate.text import count, percent

INCIDENTS_SHOWN = 200
"""For each scenario. The suite's file names them all."""
PLOTS_SHOWN = 8
"""Robots whose fit is drawn. Each adds some 150 kB."""


@dataclass(frozen=True)
class Contents:
    decision: Decision
    lineup: Lineup
    suite: Suite
    episodes: pl.DataFrame
    incidents: pl.DataFrame
    intake: Intake
    fits: Fits
    pins: Pins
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
    environment.filters |= {"percent": percent, "counted": count, "fault": str}
    environment.filters["estimate_of"] = lambda quantity, joint: joint.estimate(quantity)
    proposals = sorted(contents.fits.proposals, key=lambda proposal: (not proposal.drift, proposal.same))
    decision, task = contents.decision, contents.decision.candidate.task
    validity = contents.validity.of_task(task)
    own = with_violations(
        contents.episodes.filter(use="gate", checkpoint_sha256=decision.candidate.sha256), decision.settings
    )
    return environment.get_template("report.html").render(
        decision=decision,
        reasons=[check for check in decision.checks if check.status in ("hold", "insufficient", "warn")],
        checkpoints=[checkpoint for checkpoint in contents.lineup.distinct() if checkpoint.task == task],
        rival=contents.lineup.rival,
        rows=_scenario_rows(contents),
        to_replay=watchlist(own),
        surroundings=surroundings(own),
        suite=contents.suite,
        validity=validity,
        marks=marks(validity.points, decision.candidate.name),
        incidents={row["id"]: row for row in contents.incidents.iter_rows(named=True)},
        incidents_shown=INCIDENTS_SHOWN,
        closed=contents.incidents.filter(pl.col("closed").is_not_null())["id"].to_list(),
        intake=contents.intake,
        proposals=proposals,
        plots={proposal.fitted.fit.robot: _plot(proposal.fitted) for proposal in proposals[:PLOTS_SHOWN]},
        pins=contents.pins.fits,
        quantities=QUANTITIES,
        episodes=len(contents.episodes),
    )


def _plot(fitted: Fitted) -> str:
    from simgate.report.fit_plot import draw_fit  # Matplotlib takes a while to import.

    return base64.b64encode(draw_fit(fitted, "png")).decode()


def _scenario_rows(contents: Contents) -> list[ScenarioRow]:
    """The gravest first."""
    decision, lineup = contents.decision, contents.lineup
    confidence = decision.settings.confidence
    looks = Looks(contents.suite, with_violations(contents.episodes, decision.settings), confidence)
    checks: dict[str, list[Check]] = {}
    for check in decision.checks:
        if check.kind not in ("trials", "drift", "range", "weakened"):
            checks.setdefault(check.subject, []).append(check)

    def mirrored(sha256: str, entry: Entry) -> Rate:
        counts = looks.tallies.get((CORRELATION, sha256, entry.scenario.id), Tally())
        return counts.rates(contents.suite.correlation_episodes, confidence)[0]

    everyone = [checkpoint for checkpoint in lineup.distinct() if checkpoint.task == lineup.candidate.task]
    rows = [
        ScenarioRow(
            entry,
            min((check.status for check in checks[entry.scenario.id]), key=gravest),
            looks.rates(lineup.candidate.sha256, entry),
            looks.rates(lineup.rival.sha256, entry) if lineup.rival else None,
            [mirrored(checkpoint.sha256, entry) for checkpoint in everyone if entry.scenario.mirrors],
        )
        for entry in contents.suite.of_task(lineup.candidate.task)
    ]
    return sorted(rows, key=lambda row: gravest(row.status))
