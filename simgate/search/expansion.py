"""Turn a group of incidents into a confirmed scenario, or into the finding that nothing plausible reproduces them.

The steps are to search for the cause, reduce its faults to those that matter, and confirm them on fresh seeds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from simgate.gate.rates import Rate
from simgate.scenarios.expansions import Expansion, ExpansionOutcome
from simgate.scenarios.fault_specs import FaultSpec, write_faults
from simgate.scenarios.schema import Reproduction, Scenario
from simgate.scenarios.suite import SuiteEntry
from simgate.search.candidate_causes import CandidateCause, causes_of_group, fault_name, merge_faults, rounded_range
from simgate.search.cause_search import CauseSearch, LeadingCause, everyday_faults
from simgate.search.groups import IncidentGroup, SearchIncident
from simgate.search.reduction import CONFIDENCE, MIN_REPRODUCTION_RATE, PairedFailures, Reduction, reduce_faults
from simgate.search.runner import Faults, Outcomes, SearchRunner
from simgate.system.hashing import hash_value
from simgate.system.text import count, short_list
from simgate.tasks.spec import TaskSpec

_MIN_COVERING_RATE = 0.25
"""An existing scenario covers incidents only where it fails so often that the gate would hold the checkpoint for it."""
_MAX_EXISTING_SCENARIOS = 3
"""How many existing scenarios are tried before a new one is made."""
_MIN_FAILURES_OF_MODE = 2
"""How many episodes must fail in a mode before it counts as reproduced."""
_MAX_MEDIAN_STRANGENESS = 2.0
"""Logs are unlike a search's episodes if they lie this many times further from them than those lie from each other."""
_MAX_STRANGENESS = 3 * _MAX_MEDIAN_STRANGENESS
_MIN_SUPPORT = 0.15
_MAX_CAUSES = 3
"""The most causes that one group is split into."""
_MIN_NEIGHBOUR_FACTOR = 1.25
_MAX_NEIGHBOUR_FACTOR = 2.0


@dataclass(frozen=True)
class ExpansionResult:
    """What was found for some of a group's incidents, and the scenarios to propose for them."""

    expansion: Expansion
    scenarios: tuple[Scenario, ...] = ()
    """The new scenario, if there is one, and then its neighbours."""


@dataclass(frozen=True)
class _Confirmation:
    """How one set of faults did on fresh seeds."""

    incidents: list[SearchIncident]
    """The incidents that it reproduces."""
    reproduction: Reproduction
    summary: str
    """The rates, in words."""


class Expander:
    """Expands one group of incidents. Iterating over it runs the searches."""

    def __init__(self, runner: SearchRunner, group: IncidentGroup, entries: Sequence[SuiteEntry]) -> None:
        self._runner = runner
        self._group = group
        self._settings = runner.workspace.settings
        self._used_ids = {entry.scenario.id for entry in entries}
        self._existing = [entry.scenario for entry in entries if _may_cover(entry, group.checkpoint.task)]
        self._episodes_recorded = runner.episodes

    def __iter__(self) -> Iterator[ExpansionResult]:
        """Yield a result for some of the incidents, and search again for those that it does not explain."""
        for _ in range(_MAX_CAUSES):
            result = self._explain()
            yield result
            self._existing += result.scenarios[:1]
            unexplained = [
                incident for incident in self._group.incidents if incident.id not in result.expansion.incidents
            ]
            if not unexplained:
                return
            self._group = replace(self._group, incidents=tuple(unexplained))
        yield self._not_reproduced(f"They fit none of the {_MAX_CAUSES} causes that were found for their group.")

    def _explain(self) -> ExpansionResult:
        """Find one cause for as many of the remaining incidents as it explains."""
        group = self._group
        causes, measured = causes_of_group(group, self._settings.expand)
        run_reduction = partial(self._run_paired, purpose="reduce")

        # With no logs to compare, what was measured is taken as the cause if it is enough to provoke the failure.
        if measured and not group.has_logs:
            measured_cause = next((cause for cause in causes if cause.spec in measured), None)
            if measured_cause and self._run_paired(measured, (), purpose="measured").faults_provoke_failure():
                return self._confirm(group.incidents, measured_cause, reduce_faults(measured, run_reduction), rivals=())

        lead = CauseSearch(self._runner, group, causes, measured).run() if causes else None
        if lead is None:
            searched = f"{count(len(causes), 'fault')} within the plausible ranges"
            failed = " or ".join(test.phrase for test in group.mode_tests)
            return self._not_reproduced(f"Under {searched}, {group.checkpoint.name} hardly ever {failed}.")
        incidents = self._incidents_explained_by(lead)
        if not incidents:
            return self._not_reproduced(
                f"The logs are unlike any simulated failure. The nearest are those under {lead.cause.name}."
            )
        faults = merge_faults(measured, [lead.region])
        reduction = reduce_faults(faults, run_reduction, everyday=everyday_faults(group.task), measured=measured)
        return self._confirm(incidents, lead.cause, reduction, lead.rivals)

    def _incidents_explained_by(self, lead: LeadingCause) -> tuple[SearchIncident, ...]:
        """Return the incidents whose logs fit the cause, and any that have no log.

        Among logs that the cause explains well, one odd attempt is only bad luck, so a single log has a wider limit.
        """
        is_supported = lead.support >= _MIN_SUPPORT
        most_are_typical = is_supported.any() and np.median(lead.strangeness[is_supported]) <= _MAX_MEDIAN_STRANGENESS
        log_fits = is_supported & (lead.strangeness <= _MAX_STRANGENESS) & most_are_typical
        pairs = zip(self._group.incidents, log_fits, strict=True)
        return tuple(incident for incident, fits in pairs if fits or not incident.attempt)

    def _failed_alike(self, outcomes: Outcomes, incidents: Sequence[SearchIncident]) -> list[bool]:
        """Return, for each episode, whether it failed in the mode of any of these incidents."""
        tests = {incident.mode_test for incident in incidents}
        gate = self._settings.gate
        return [outcome is not None and any(test.test(outcome, gate) for test in tests) for outcome in outcomes]

    def _count_alike(self, outcomes: Outcomes, incidents: Sequence[SearchIncident]) -> int:
        return sum(self._failed_alike(outcomes, incidents))

    def _run_paired(self, faults: Faults, fewer_faults: Faults, purpose: str) -> PairedFailures:
        """Run both sets of faults on the same seeds, with a third of the episodes that a confirmation takes."""
        episodes = self._settings.expand.confirm_episodes // 3
        with_faults, without_faults = self._runner.compare([faults, fewer_faults], purpose, episodes)
        incidents = self._group.incidents
        return PairedFailures(self._failed_alike(with_faults, incidents), self._failed_alike(without_faults, incidents))

    def _confirm(
        self, incidents: Sequence[SearchIncident], cause: CandidateCause, reduction: Reduction, rivals: tuple[str, ...]
    ) -> ExpansionResult:
        """Confirm the faults on fresh seeds: by an existing scenario if one will do, or else by a new one."""
        faults = reduction.faults
        episodes = self._settings.expand.confirm_episodes
        leading_fault = next((spec for spec in faults if fault_name(spec) == cause.name), None)
        if leading_fault:
            cause_name = cause.name
            neighbour_faults = _neighbour_faults(self._group.task.spec, cause, leading_fault, faults)
        else:  # The reduction switched the leading cause off.
            cause_name = " and ".join(map(fault_name, faults)) or "no fault"
            neighbour_faults = {}
            rivals = ()
        record = partial(self._record, rivals=rivals, switched_off=reduction.switched_off)

        existing = [scenario for scenario in self._existing if _has_faults(scenario, faults)][:_MAX_EXISTING_SCENARIOS]
        fault_sets = [(), *(scenario.fault_specs for scenario in existing), faults]
        purpose = f"confirm {hash_value(write_faults(faults))}"
        nominal, *existing_outcomes, new_outcomes = self._runner.compare(fault_sets, purpose, episodes)

        for scenario, outcomes in zip(existing, existing_outcomes, strict=True):
            confirmation = self._assess(incidents, cause_name, outcomes, nominal)
            if confirmation.incidents and confirmation.reproduction.reproduced >= _MIN_COVERING_RATE * episodes:
                reason = f"{scenario.id} covers that already: there {confirmation.summary}."
                return record("covered", reason, confirmation.incidents, scenario, confirmation.reproduction)

        confirmation = self._assess(incidents, cause_name, new_outcomes, nominal)
        if not self._is_reproduced(confirmation.incidents, faults, new_outcomes, nominal):
            reason = f"The likeliest cause was {cause.name}, but on fresh seeds {confirmation.summary}."
            return record("not_reproduced", reason, incidents, reproduction=confirmation.reproduction)

        scenario = self._new_scenario(faults, confirmation)
        described_faults = short_list([str(spec) for spec in faults]) or "no fault"
        reason = f"Under {described_faults}, {confirmation.summary}."
        result = record("reproduced", reason, confirmation.incidents, scenario, confirmation.reproduction)

        neighbours = []
        neighbour_outcomes = self._runner.compare(list(neighbour_faults.values()), purpose, episodes // 3)
        for (side, moved_faults), outcomes in zip(neighbour_faults.items(), neighbour_outcomes, strict=True):
            reproduction = confirmation.reproduction.model_dump()
            reproduction["episodes"] = len(outcomes)
            reproduction["reproduced"] = self._count_alike(outcomes, confirmation.incidents)
            reproduction["nominal"] = self._count_alike(nominal[: len(outcomes)], confirmation.incidents)
            neighbours.append(self._new_neighbour(scenario, side, moved_faults, reproduction))
        return replace(result, scenarios=(scenario, *neighbours))

    def _assess(
        self, incidents: Sequence[SearchIncident], cause_name: str, outcomes: Outcomes, nominal: Outcomes
    ) -> _Confirmation:
        """Work out which incidents these outcomes reproduce, and how often. `nominal` ran with no fault."""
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

        checkpoint = self._group.checkpoint.name
        episodes = self._settings.expand.confirm_episodes
        failures = self._count_alike(outcomes, reproduced or incidents)
        nominal_failures = self._count_alike(nominal, reproduced or incidents)
        described = [incident for incident in incidents if incident.mode_test in shown_modes] or incidents
        failed = " or ".join(dict.fromkeys(incident.mode_test.phrase for incident in described))
        rate = Rate.of(failures, episodes, CONFIDENCE)
        return _Confirmation(
            incidents=reproduced,
            reproduction=Reproduction(
                checkpoint=checkpoint,
                cause=cause_name,
                episodes=episodes,
                reproduced=failures,
                nominal=nominal_failures,
            ),
            summary=f"{checkpoint} {failed} in {rate}, and in {nominal_failures:,} with no fault",
        )

    def _is_reproduced(
        self, incidents: Sequence[SearchIncident], faults: Faults, outcomes: Outcomes, nominal: Outcomes
    ) -> bool:
        failures = PairedFailures(self._failed_alike(outcomes, incidents), self._failed_alike(nominal, incidents))
        if faults:
            return failures.faults_provoke_failure()
        # It fails with no fault at all, so there is nothing to compare with.
        return sum(failures.with_faults) >= MIN_REPRODUCTION_RATE * self._settings.expand.confirm_episodes

    def _new_scenario(self, faults: Faults, confirmation: _Confirmation) -> Scenario:
        modes = replace(self._group, incidents=tuple(confirmation.incidents)).modes
        incident_ids = [incident.id for incident in confirmation.incidents]
        cause_name = confirmation.reproduction.cause
        written_faults = write_faults(faults)

        first_fault = cause_name.partition(" on ")[0]
        stem = f"{modes[0]}-{first_fault}".replace("_", "-").replace(" ", "-")
        digest = hash_value([written_faults, incident_ids])
        ids_shortest_first = (f"{stem}-{digest[:length]}" for length in range(6, 64))
        scenario_id = next(name for name in ids_shortest_first if name not in self._used_ids)
        self._used_ids.add(scenario_id)

        return Scenario.of(
            self._group.task.spec,
            id=scenario_id,
            description=f"Reproduces {count(len(incident_ids), 'incident')} ({', '.join(modes)}) with {cause_name}.",
            incidents=tuple(incident_ids),
            reproduction=confirmation.reproduction,
            faults=written_faults,
        )

    def _new_neighbour(self, parent: Scenario, side: str, faults: Faults, reproduction: dict[str, object]) -> Scenario:
        keys = parent.model_dump(exclude={"parameters"})  # `write_faults` writes the parameters too.
        keys.update(
            id=f"{parent.id}-{side}",
            description=f"A {side} neighbour.",
            incidents=(),
            neighbour_of=parent.id,
            informs_only=side == "harsher",
            reproduction=reproduction,
            faults=write_faults(faults),
        )
        return Scenario.of(self._group.task.spec, **keys)

    def _not_reproduced(self, reason: str) -> ExpansionResult:
        return self._record("not_reproduced", reason, self._group.incidents)

    def _record(
        self,
        outcome: ExpansionOutcome,
        reason: str,
        incidents: Sequence[SearchIncident],
        scenario: Scenario | None = None,
        reproduction: Reproduction | None = None,
        rivals: tuple[str, ...] = (),
        switched_off: tuple[str, ...] = (),
    ) -> ExpansionResult:
        """Make the result for these incidents. It counts the episodes that have run since the last result."""
        group = replace(self._group, incidents=tuple(incidents) or self._group.incidents)
        episodes = self._runner.episodes - self._episodes_recorded
        self._episodes_recorded = self._runner.episodes
        expansion = Expansion(
            at=datetime.now(UTC),
            incidents=tuple(incident.id for incident in group.incidents),
            modes=group.modes,
            checkpoint_sha256=group.checkpoint.sha256,
            outcome=outcome,
            reason=reason,
            scenario=scenario.id if scenario else None,
            conditions=scenario.conditions if scenario else None,
            reproduction=reproduction,
            rivals=rivals,
            switched_off=switched_off,
            episodes=episodes,
        )
        return ExpansionResult(expansion)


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


def _neighbour_faults(
    task: TaskSpec, cause: CandidateCause, leading_fault: FaultSpec, faults: Faults
) -> dict[str, Faults]:
    """Return the faults of the "milder" and the "harsher" neighbour, where there is room for one.

    The range of the leading fault's strength is scaled by the ratio of its ends, so that it moves by its own width.
    That factor is limited to between 1.25 and 2, and the range to what the fault can apply.
    """
    key = cause.strength_key
    valid = task.quantity(leading_fault.name, key, leading_fault.target)
    low, high = leading_fault.values[key].bounds
    if low < 0 < high:
        return {}
    near_end, far_end = sorted((abs(low), abs(high)))
    ratio = far_end / max(near_end, 1e-9)
    factor = min(max(ratio, _MIN_NEIGHBOUR_FACTOR), _MAX_NEIGHBOUR_FACTOR)

    neighbours = {}
    for side, moves_up in (("milder", not cause.higher_is_harsher), ("harsher", cause.higher_is_harsher)):
        moves_away_from_zero = moves_up == (high > 0)
        scale = factor if moves_away_from_zero else factor**-1
        moved_low, moved_high = (min(max(end * scale, valid.low), valid.high) for end in (low, high))
        moved = rounded_range(moved_low, moved_high)
        if moved.bounds != (low, high):
            neighbours[side] = merge_faults(faults, [leading_fault.with_value(key, moved)])
    return neighbours
