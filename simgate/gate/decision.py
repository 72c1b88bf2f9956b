"""From the evidence to a decision."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import polars as pl

from simgate.fleet.identify.pins import Fits, Pins
from simgate.fleet.summary import Intake
from simgate.gate.checks import Check, Verdict, gravest, verdict_of
from simgate.gate.evidence_checks import check_coverage, check_errors, check_intake, check_reach, check_simulator
from simgate.gate.fleet_checks import check_fleet
from simgate.gate.rates import with_violations
from simgate.gate.scenario_checks import ScenarioChecks
from simgate.gate.standard import Shipped, Standard
from simgate.gate.task_checks import check_identity, check_task
from simgate.gate.trial_checks import check_trials, usable_trials
from simgate.gate.validity import Validity
from simgate.gate.waivers import Waivers, check_weakening
from simgate.hashing import hash_value
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.rollout.episodes import digest
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.settings import GateSettings
from simgate.storage import Record

EXIT_STATUSES = {"ship": 0, "hold": 10, "insufficient": 11}
DEMONSTRATION_EXIT_STATUS = 12


class Today(Record):
    """The date is an input of the gate, so that a cached verdict does not outlive its evidence."""

    date: date


@dataclass(frozen=True)
class Evidence:
    lineups: Lineups
    suite: Suite
    runtimes: Mapping[str, Runtime]
    episodes: pl.DataFrame
    trials: pl.DataFrame
    intake: Intake
    fits: Fits
    pins: Pins
    standard: Standard
    shipped: Shipped
    waivers: Waivers
    validity: Validity
    today: date
    sha256: dict[str, str]
    """Of each file that the above came from, by its path in the workspace."""


class Decision(Record):
    id: str
    """The date, then a hash of all else."""
    date: date
    verdict: Verdict
    demonstration: bool
    """Whether it rests on synthetic trials."""
    candidate: Checkpoint
    baselines: dict[str, Checkpoint]
    """By task, where it has one."""
    checks: tuple[Check, ...]
    """The gravest first."""
    earned: tuple[str, ...]
    """The conditions of the watched scenarios that gain thresholds from this decision."""
    settings: GateSettings
    runtimes: dict[str, Runtime]
    """By task."""
    digest: str
    inputs: dict[str, str]

    @property
    def exit_status(self) -> int:
        return (
            DEMONSTRATION_EXIT_STATUS if self.demonstration and self.verdict == "ship" else EXIT_STATUSES[self.verdict]
        )

    @property
    def against(self) -> str:
        return ", ".join(dict.fromkeys(baseline.name for baseline in self.baselines.values()))

    @property
    def engines(self) -> str:
        return ", ".join(dict.fromkeys(runtime.engine for runtime in self.runtimes.values()))

    @property
    def label(self) -> str:
        """The verdict as it is shown anywhere."""
        return f"{self.verdict} (demonstration)" if self.demonstration else self.verdict


def decide(evidence: Evidence, settings: GateSettings) -> Decision:
    """`ship` takes every check of every task, so several tasks need no correction for it."""
    lineups, candidate, earned = evidence.lineups.tasks, evidence.lineups.candidate, list[str]()
    checks = [
        *check_weakening(evidence.shipped, evidence.standard, evidence.waivers, evidence.intake.settled),
        *check_identity(evidence.lineups),
    ]
    for lineup in lineups:
        task, runtime = lineup.task, evidence.runtimes[lineup.task]
        validity, entries = evidence.validity.of_task(task), evidence.suite.of_task(task)
        trusted, mirrored = validity.level == "gate", {e.scenario.mirrors for e in entries if e.scenario.mirrors}
        trials = usable_trials(evidence.trials, task).filter(checkpoint_sha256=candidate.sha256)
        episodes = with_violations(evidence.episodes.filter(task=task), settings)
        in_simulation = ScenarioChecks(evidence.suite, episodes, lineup, settings, trusted)
        of_task = (
            *in_simulation,
            *check_reach(entries, lineup.candidate, episodes),
            *check_trials(trials, mirrored, evidence.today, settings, trusted),
            check_simulator(validity, settings.trials),
            *check_task(lineup, runtime, entries),
            *check_fleet(evidence.fits, evidence.pins, entries, task),
            *check_errors(episodes),
        )
        checks += (check.on(task, named=len(lineups) > 1) for check in of_task)
        earned += in_simulation.earned()
    checks += (*check_coverage(evidence.suite), *check_intake(evidence.intake, candidate))
    verdict, demonstration = verdict_of(checks), any(evidence.validity.of_task(one.task).synthetic for one in lineups)
    decision = Decision(
        id="",
        date=evidence.today,
        verdict=verdict,
        demonstration=demonstration,
        candidate=candidate,
        baselines={lineup.task: lineup.baseline for lineup in lineups if lineup.baseline},
        checks=tuple(sorted(checks, key=lambda check: gravest(check.status))),
        earned=tuple(earned) if verdict == "ship" and not demonstration else (),
        settings=settings,
        runtimes=dict(evidence.runtimes),
        digest=digest(evidence.episodes),
        inputs=evidence.sha256,
    )
    return decision.model_copy(update={"id": f"{evidence.today}-{hash_value(decision.model_dump(mode='json'))[:12]}"})
