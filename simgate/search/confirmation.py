"""Test faults on fresh seeds, and write the scenario of those that make the incidents' failure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from simgate.gate.rates import Rate
from simgate.scenarios.expansions import ExpansionOutcome
from simgate.scenarios.fault_specs import FaultSpec, write_faults
from simgate.scenarios.schema import Reproduction, Scenario
from simgate.scenarios.suite import SuiteEntry
from simgate.search.candidate_causes import CandidateCause, fault_name, merge_faults, rounded_range
from simgate.search.groups import IncidentGroup, SearchIncident, modes_of
from simgate.search.reduction import CONFIDENCE, MIN_REPRODUCTION_RATE, PairedFailures
from simgate.search.runner import Faults, Outcomes, SearchRunner
from simgate.system.hashing import hash_value
from simgate.system.text import count, short_list
from simgate.tasks.spec import TaskSpec

MIN_COVERING_RATE = 0.25
"""An existing scenario covers incidents only where it fails so often that the gate would hold the checkpoint for it."""
_MAX_EXISTING_SCENARIOS = 3
"""How many existing scenarios are tried before a new one is made."""
_MIN_FAILURES_OF_MODE = 2
"""How many episodes must fail in a mode before it counts as reproduced."""
_MIN_NEIGHBOUR_FACTOR = 1.25
_MAX_NEIGHBOUR_FACTOR = 2.0


@dataclass(frozen=True)
class CauseToConfirm:
    """Faults that may make the failure of some incidents."""

    incidents: tuple[SearchIncident, ...]
    name: str
    """The cause in words, such as "weak_gain on left_knee"."""
    faults: Faults
    episodes: int
    """How many episodes test it."""
    purpose: str
    """The name from which the seeds of those episodes derive."""
    neighbours: Mapping[str, Faults] = field(default_factory=dict)
    """The faults of the "milder" and the "harsher" neighbour."""
    circumstances: Faults = ()
    """Those of `faults` that are no part of the cause, such as a commanded speed. Episodes with no fault keep them."""
    is_identified: bool = False
    """Whether the logs single it out."""


@dataclass(frozen=True)
class Confirmation:
    """How a hypothesis did on fresh seeds."""

    outcome: ExpansionOutcome
    incidents: tuple[SearchIncident, ...]
    """The incidents that it reproduces, or all of them if it reproduces none."""
    reason: str
    reproduction: Reproduction
    scenario: Scenario | None = None
    """The new scenario, or the existing one that covers the incidents."""
    proposals: tuple[Scenario, ...] = ()
    """The new scenario, if there is one, and then its neighbours."""


@dataclass(frozen=True)
class _Assessment:
    """How one set of faults did."""

    incidents: tuple[SearchIncident, ...]
    """The incidents that it reproduces."""
    reproduction: Reproduction
    summary: str
    """The rates, in words."""


class Confirmer:
    """Confirms hypotheses about one group, and remembers the scenarios that it has made."""

    def __init__(self, runner: SearchRunner, group: IncidentGroup, entries: Sequence[SuiteEntry]) -> None:
        self._runner = runner
        self._task = group.task.spec
        self._used_ids = {entry.scenario.id for entry in entries}
        self._existing = [entry.scenario for entry in entries if _may_cover(entry, group.checkpoint.task)]

    def failed_alike(self, outcomes: Outcomes, incidents: Sequence[SearchIncident]) -> list[bool]:
        """Return, for each episode, whether it failed in the mode of any of these incidents."""
        tests = {incident.mode_test for incident in incidents}
        gate = self._runner.workspace.settings.gate
        return [outcome is not None and any(test.test(outcome, gate) for test in tests) for outcome in outcomes]

    def confirm(self, hypothesis: CauseToConfirm) -> Confirmation:
        """Confirm the faults on fresh seeds: by an existing scenario if one will do, or else by a new one."""
        faults = hypothesis.faults
        existing = [scenario for scenario in self._existing if _has_faults(scenario, faults)][:_MAX_EXISTING_SCENARIOS]
        fault_sets = [hypothesis.circumstances, *(scenario.fault_specs for scenario in existing), faults]
        all_outcomes = self._runner.compare(fault_sets, hypothesis.purpose, hypothesis.episodes)
        nominal, *existing_outcomes, new_outcomes = all_outcomes

        for scenario, outcomes in zip(existing, existing_outcomes, strict=True):
            assessment = self._assess(hypothesis, outcomes, nominal)
            fails_often = assessment.reproduction.reproduced >= MIN_COVERING_RATE * hypothesis.episodes
            if fails_often and self._is_reproduced(assessment.incidents, hypothesis, outcomes, nominal):
                reason = f"{scenario.id} covers that already: there {assessment.summary}."
                return Confirmation("covered", assessment.incidents, reason, assessment.reproduction, scenario)

        assessment = self._assess(hypothesis, new_outcomes, nominal)
        if not self._is_reproduced(assessment.incidents, hypothesis, new_outcomes, nominal):
            reason = f"The likeliest cause was {hypothesis.name}, but on fresh seeds {assessment.summary}."
            return Confirmation("not_reproduced", hypothesis.incidents, reason, assessment.reproduction)

        scenario = self._new_scenario(hypothesis, assessment)
        self._existing.append(scenario)
        proposals = (scenario, *self._new_neighbours(scenario, hypothesis, assessment, nominal))
        described_faults = short_list([str(spec) for spec in faults]) or "no fault"
        reason = f"Under {described_faults}, {assessment.summary}."
        return Confirmation("reproduced", assessment.incidents, reason, assessment.reproduction, scenario, proposals)

    def _count_alike(self, outcomes: Outcomes, incidents: Sequence[SearchIncident]) -> int:
        return sum(self.failed_alike(outcomes, incidents))

    def _assess(self, hypothesis: CauseToConfirm, outcomes: Outcomes, nominal: Outcomes) -> _Assessment:
        """Work out which incidents these outcomes reproduce, and how often. `nominal` ran with no fault."""
        incidents = hypothesis.incidents
        shown_modes = set()
        for incident in incidents:
            if self._count_alike(outcomes, [incident]) >= _MIN_FAILURES_OF_MODE:
                shown_modes.add(incident.mode_test)
        reproduced = []
        for incident in incidents:
            # A log that points to this cause goes along, even if its failure mode is rare. A must-fix one may not.
            goes_along = shown_modes and incident.attempt and not incident.must_fix
            if incident.mode_test in shown_modes or goes_along:
                reproduced.append(incident)

        checkpoint = self._runner.checkpoint.name
        failures = self._count_alike(outcomes, reproduced or incidents)
        nominal_failures = self._count_alike(nominal, reproduced or incidents)
        described = [incident for incident in incidents if incident.mode_test in shown_modes] or incidents
        failed = " or ".join(dict.fromkeys(incident.mode_test.phrase for incident in described))
        rate = Rate.of(failures, hypothesis.episodes, CONFIDENCE)
        return _Assessment(
            incidents=tuple(reproduced),
            reproduction=Reproduction(
                checkpoint=checkpoint,
                cause=hypothesis.name,
                episodes=hypothesis.episodes,
                reproduced=failures,
                nominal=nominal_failures,
            ),
            summary=f"{checkpoint} {failed} in {rate}, and in {nominal_failures:,} with no fault",
        )

    def _is_reproduced(
        self, incidents: Sequence[SearchIncident], hypothesis: CauseToConfirm, outcomes: Outcomes, nominal: Outcomes
    ) -> bool:
        failures = PairedFailures(self.failed_alike(outcomes, incidents), self.failed_alike(nominal, incidents))
        if hypothesis.faults != hypothesis.circumstances:
            return failures.faults_provoke_failure()
        # It fails with no fault at all, so there is nothing to compare with.
        return sum(failures.with_faults) >= MIN_REPRODUCTION_RATE * hypothesis.episodes

    def _new_scenario(self, hypothesis: CauseToConfirm, assessment: _Assessment) -> Scenario:
        modes = modes_of(assessment.incidents)
        incident_ids = [incident.id for incident in assessment.incidents]
        written_faults = write_faults(hypothesis.faults)

        first_fault = hypothesis.name.partition(" on ")[0]
        stem = f"{modes[0]}-{first_fault}".replace("_", "-").replace(" ", "-")
        digest = hash_value([written_faults, incident_ids])
        ids_shortest_first = (f"{stem}-{digest[:length]}" for length in range(6, 64))
        scenario_id = next(name for name in ids_shortest_first if name not in self._used_ids)
        self._used_ids.add(scenario_id)

        incidents = f"{count(len(incident_ids), 'incident')} ({', '.join(modes)})"
        standing = "The log identifies that cause." if hypothesis.is_identified else "The cause is not identified."
        return Scenario.of(
            self._task,
            id=scenario_id,
            description=f"Reproduces {incidents} with {hypothesis.name}. {standing}",
            incidents=tuple(incident_ids),
            reproduction=assessment.reproduction,
            faults=written_faults,
        )

    def _new_neighbours(
        self, parent: Scenario, hypothesis: CauseToConfirm, assessment: _Assessment, nominal: Outcomes
    ) -> list[Scenario]:
        episodes = hypothesis.episodes // 3
        all_outcomes = self._runner.compare(list(hypothesis.neighbours.values()), hypothesis.purpose, episodes)
        neighbours = []
        for (side, faults), outcomes in zip(hypothesis.neighbours.items(), all_outcomes, strict=True):
            counts = {
                "episodes": episodes,
                "reproduced": self._count_alike(outcomes, assessment.incidents),
                "nominal": self._count_alike(nominal[:episodes], assessment.incidents),
            }
            neighbour = Scenario.of(
                self._task,
                id=f"{parent.id}-{side}",
                description=f"A {side} neighbour.",
                neighbour_of=parent.id,
                informs_only=side == "harsher",
                reproduction=assessment.reproduction.model_dump() | counts,
                faults=write_faults(faults),
            )
            neighbours.append(neighbour)
        return neighbours


def _may_cover(entry: SuiteEntry, task: str) -> bool:
    """Return whether incidents of this task can be tied to an existing scenario."""
    scenario = entry.scenario
    if entry.origin == "provisional" or entry.role == "inform" or scenario.neighbour_of:
        return False
    return scenario.task == task and not scenario.time_limit_s


def _has_faults(scenario: Scenario, faults: Faults) -> bool:
    """Return whether a scenario has just these faults, and its ranges contain the median of each of theirs."""
    scenario_faults = {fault_name(spec): spec for spec in scenario.fault_specs}
    if scenario_faults.keys() != {fault_name(spec) for spec in faults}:
        return False
    for spec in faults:
        scenario_values = scenario_faults[fault_name(spec)].values
        for key, value in spec.values.items():
            if key not in scenario_values:
                continue
            low, high = scenario_values[key].bounds
            if not low <= value.quantile(0.5) <= high:
                return False
    return True


def neighbour_faults(task: TaskSpec, causes: Sequence[CandidateCause], faults: Faults) -> dict[str, Faults]:
    """Return the faults of the "milder" and the "harsher" neighbour, where there is room for one.

    The range of each cause's strength is scaled by the ratio of its ends, so that it moves by its own width. That
    factor is limited to between 1.25 and 2.
    """
    neighbours = {}
    for side in ("milder", "harsher"):
        moved = []
        for cause in causes:
            low, high = cause.spec.values[cause.strength_key].bounds
            near_end, far_end = sorted((abs(low), abs(high)))
            factor = min(max(far_end / max(near_end, 1e-9), _MIN_NEIGHBOUR_FACTOR), _MAX_NEIGHBOUR_FACTOR)
            moved.append(made_harsher(task, cause, factor if side == "harsher" else 1 / factor))
        if moved != [cause.spec for cause in causes]:
            neighbours[side] = merge_faults(faults, moved)
    return neighbours


def made_harsher(task: TaskSpec, cause: CandidateCause, factor: float) -> FaultSpec:
    """Return the cause's fault with its strength `factor` times as harsh, as far as the fault can go.

    A range that lies on both sides of zero has no harsher side, and stays as it is.
    """
    spec = cause.spec
    valid = task.quantity(spec.name, cause.strength_key, spec.target)
    low, high = spec.values[cause.strength_key].bounds
    if low < 0 < high:
        return spec
    moves_away_from_zero = cause.higher_is_harsher == (high > 0)
    scale = factor if moves_away_from_zero else 1 / factor
    moved_low, moved_high = (min(max(end * scale, valid.low), valid.high) for end in (low, high))
    moved = rounded_range(moved_low, moved_high)
    return spec if moved.bounds == (low, high) else replace(spec, values={**spec.values, cause.strength_key: moved})
