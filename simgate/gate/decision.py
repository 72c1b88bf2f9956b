"""From the evidence to a decision."""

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
from simgate.gate.trial_checks import check_trials, usable_trials
from simgate.gate.validity import Validity
from simgate.gate.waivers import Waivers, check_weakening
from simgate.hashing import hash_value
from simgate.policies.checkpoints import Checkpoint, Lineup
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
    lineup: Lineup
    suite: Suite
    runtime: Runtime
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
    baseline: Checkpoint | None
    checks: tuple[Check, ...]
    """The gravest first."""
    earned: tuple[str, ...]
    """The conditions of the watched scenarios that gain thresholds from this decision."""
    settings: GateSettings
    runtime: Runtime
    digest: str
    inputs: dict[str, str]

    @property
    def exit_status(self) -> int:
        return (
            DEMONSTRATION_EXIT_STATUS if self.demonstration and self.verdict == "ship" else EXIT_STATUSES[self.verdict]
        )

    @property
    def label(self) -> str:
        """The verdict as it is shown anywhere."""
        return f"{self.verdict} (demonstration)" if self.demonstration else self.verdict


def decide(evidence: Evidence, settings: GateSettings) -> Decision:
    lineup, candidate = evidence.lineup, evidence.lineup.candidate
    validity, entries = evidence.validity.of_task(candidate.task), evidence.suite.of_task(candidate.task)
    trusted, mirrored = validity.level == "gate", {e.scenario.mirrors for e in entries if e.scenario.mirrors}
    trials = usable_trials(evidence.trials, candidate.task).filter(checkpoint_sha256=candidate.sha256)
    episodes = with_violations(evidence.episodes.filter(task=candidate.task), settings)
    in_simulation = ScenarioChecks(evidence.suite, episodes, lineup, settings, trusted)
    checks = [
        *check_weakening(evidence.shipped, evidence.standard, evidence.waivers, evidence.intake.settled),
        *in_simulation,
        *check_reach(entries, candidate, episodes),
        *check_trials(trials, mirrored, evidence.today, settings, trusted),
        check_simulator(validity, settings.trials),
        *check_coverage(evidence.suite),
        *check_intake(evidence.intake, candidate),
        *check_fleet(evidence.fits, evidence.pins, entries, candidate.task),
        *check_errors(episodes),
    ]
    verdict, demonstration = verdict_of(checks), validity.synthetic
    decision = Decision(
        id="",
        date=evidence.today,
        verdict=verdict,
        demonstration=demonstration,
        candidate=candidate,
        baseline=lineup.baseline,
        checks=tuple(sorted(checks, key=lambda check: gravest(check.status))),
        earned=tuple(in_simulation.earned()) if verdict == "ship" and not demonstration else (),
        settings=settings,
        runtime=evidence.runtime.model_copy(update={"retry": ""}),
        digest=digest(evidence.episodes),
        inputs=evidence.sha256,
    )
    return decision.model_copy(update={"id": f"{evidence.today}-{hash_value(decision.model_dump(mode='json'))[:12]}"})
