"""From a group of incidents to a confirmed scenario, or to the finding that nothing plausible reproduces them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from simgate.gate.rates import Rate
from simgate.rollout.loop.monitors import Outcome
from simgate.scenarios.expansions import Expansion
from simgate.scenarios.fault_specs import FaultSpec, write_faults
from simgate.scenarios.schema import Reproduction, Scenario
from simgate.scenarios.suite import SuiteEntry
from simgate.search.candidate_causes import CandidateCause, joined, name_of, spread, suspects_of
from simgate.search.cause_search import CauseSearch, LeadingCause, everyday
from simgate.search.groups import IncidentGroup, SearchIncident
from simgate.search.runner import Faults, SearchRunner
from simgate.stats.binomial import sign_test
from simgate.system.hashing import hash_value
from simgate.system.text import count, some
from simgate.tasks.spec import TaskSpec

CONFIDENCE = 0.95
LEAST_RATE = 0.1
COVERING_RATE = 0.25
"""An existing scenario covers incidents only where it fails so often that the gate would hold the checkpoint for it."""
STRANGE = 2.0
"""A log lies this many times further from the search's episodes than those lie from each other."""
_LEAST_SUPPORT = 0.15
_SEARCHES = 3
"""The most causes that one group is split into."""


@dataclass(frozen=True)
class ExpansionResult:
    expansion: Expansion
    scenarios: tuple[Scenario, ...] = ()
    """A new one, and then its neighbours."""


class Expander:
    def __init__(self, bench: SearchRunner, group: IncidentGroup, entries: Sequence[SuiteEntry]) -> None:
        self._bench, self._group, self._settings = bench, group, bench.workspace.settings
        self._taken = {entry.scenario.id for entry in entries}
        self._known = [
            entry.scenario
            for entry in entries
            if entry.origin != "provisional" and entry.role != "inform" and not entry.scenario.neighbour_of
            if entry.scenario.task == group.checkpoint.task and not entry.scenario.time_limit_s
        ]
        self._counted = bench.episodes

    def __iter__(self) -> Iterator[ExpansionResult]:
        """Each finding is about some of the incidents. Those that it does not explain are searched for again."""
        for _ in range(_SEARCHES):
            finding = self._explain()
            yield finding
            self._known += finding.scenarios[:1]
            if not (cases := [case for case in self._group.cases if case.id not in finding.expansion.incidents]):
                return
            self._group = replace(self._group, cases=tuple(cases))
        yield self._record(
            "not_reproduced", f"They fit none of the {_SEARCHES} causes that were found for their group."
        )

    def _explain(self) -> ExpansionResult:
        group = self._group
        suspects, measured = suspects_of(group, self._settings.expand)
        if measured and not group.cases[0].attempt:
            lead = next((one for one in suspects if one.spec in measured), None)
            if lead and self._shown(*self._trial([measured, ()], "measured")):
                return self._conclude(group.cases, lead, *self._reduce(measured, ()), ())
        found = CauseSearch(self._bench, group, suspects, measured).run() if suspects else None
        if found is None:
            tried = f"{count(len(suspects), 'fault')} within the plausible ranges"
            return self._record("not_reproduced", f"Under {tried}, {group.checkpoint.name} hardly ever {self._did}.")
        if not (cases := self._explained(found)):
            nearest = f"The nearest are those under {found.suspect.name}"
            return self._record("not_reproduced", f"The logs are unlike any simulated failure. {nearest}.")
        faults, off = self._reduce(joined(measured, [found.region]), everyday(group.task), measured)
        return self._conclude(cases, found.suspect, faults, off, found.rivals)

    def _explained(self, lead: LeadingCause) -> tuple[SearchIncident, ...]:
        """Among logs that the lead explains well, one odd attempt is only bad luck."""
        backed = lead.support >= _LEAST_SUPPORT
        typical = backed.any() and np.median(lead.strangeness[backed]) <= STRANGE
        fits = backed & (lead.strangeness <= 3 * STRANGE) & typical
        return tuple(case for case, fit in zip(self._group.cases, fits, strict=True) if fit or not case.attempt)

    @property
    def _did(self) -> str:
        return " or ".join(way.did for way in self._group.ways)

    def _same(self, outcome: Outcome | None, cases: Sequence[SearchIncident]) -> bool:
        return outcome is not None and any(way.test(outcome, self._settings.gate) for way in {c.way for c in cases})

    def _trial(self, sets: Sequence[Faults], purpose: str) -> list[list[bool]]:
        """For each set of faults, on the same seeds: which episodes failed in the same way."""
        runs = self._bench.compare(sets, purpose, self._settings.expand.confirm_episodes // 3)
        return [[self._same(outcome, self._group.cases) for outcome in run] for run in runs]

    @staticmethod
    def _shown(under: Sequence[bool], without: Sequence[bool]) -> bool:
        """Whether it fails often enough, and more often than without, beyond chance."""
        losses = sum(one and not other for one, other in zip(under, without, strict=True))
        gains = sum(other and not one for one, other in zip(under, without, strict=True))
        return sum(under) >= LEAST_RATE * len(under) and sign_test(losses, gains) < 1 - CONFIDENCE

    def _reduce(self, faults: Faults, background: Faults, facts: Faults = ()) -> tuple[Faults, list[str]]:
        """Switch faults off one at a time on the same seeds. Returns those that matter, and the others' names.

        `facts` stay: a guess must not take the place of what was measured.
        """
        extra = [spec for spec in background if name_of(spec) not in map(name_of, faults)]
        kept, steps = joined(extra, faults), [extra] * bool(extra) + [[spec] for spec in faults]
        steps = [step for step in steps if name_of(step[0]) not in map(name_of, facts)]
        while steps:
            step = steps.pop(0)
            rest = tuple(spec for spec in kept if spec not in step)
            under, without = self._trial([kept, rest], "reduce")
            if not (self._shown(under, without) and sum(without) < 0.7 * sum(under)) and sum(without) >= sum(under) / 2:
                kept = rest
            elif len(step) > 1:
                steps[:0] = [[spec] for spec in step]
        return kept, [name_of(spec) for spec in joined(extra, faults) if spec not in kept]

    def _conclude(
        self,
        cases: Sequence[SearchIncident],
        suspect: CandidateCause,
        faults: Faults,
        off: Sequence[str],
        rivals: Sequence[str],
    ) -> ExpansionResult:
        """Confirm on fresh seeds: a scenario that is there already if one will do, and else a new one."""
        name, episodes = self._group.checkpoint.name, self._settings.expand.confirm_episodes
        lead = next((spec for spec in faults if name_of(spec) == suspect.name), None)
        cause = suspect.name if lead else " and ".join(map(name_of, faults)) or "no fault"
        holders = [one for one in self._known if _holds(one, faults)][:3]
        around = _neighbours(self._group.task.spec, suspect, lead, faults) if lead else {}
        sets = [(), *(one.fault_specs for one in holders), faults]
        purpose = f"confirm {hash_value(write_faults(faults))}"
        nominal, *runs = self._bench.compare(sets, purpose, episodes)
        common: dict[str, Any] = {"rivals": tuple(rivals) if lead else (), "switched_off": tuple(off)}

        def confirmed(run: Sequence[Outcome | None]) -> tuple[list[SearchIncident], Reproduction, str]:
            shown = {case.way for case in cases if sum(self._same(outcome, [case]) for outcome in run) >= 2}
            # A log that points to this cause goes along, though its way of failing is rare. A must-fix one may not.
            met = [case for case in cases if case.way in shown or (shown and case.attempt and not case.must_fix)]
            ours, usual = (sum(self._same(outcome, met or cases) for outcome in one) for one in (run, nominal))
            did = " or ".join(dict.fromkeys(case.way.did for case in cases if case.way in shown or not shown))
            rates = f"{name} {did} in {Rate.of(ours, episodes, CONFIDENCE)}, and in {usual:,} with no fault"
            return (
                met,
                Reproduction(checkpoint=name, cause=cause, episodes=episodes, reproduced=ours, nominal=usual),
                rates,
            )

        for scenario, run in zip(holders, runs, strict=False):
            met, figures, rates = confirmed(run)
            if met and figures.reproduced >= COVERING_RATE * episodes:
                reason = f"{scenario.id} covers that already: there {rates}."
                return self._record("covered", reason, met, scenario, reproduction=figures, **common)
        met, figures, rates = confirmed(runs[-1])
        same = [[self._same(outcome, met) for outcome in run] for run in (runs[-1], nominal)]
        if not (self._shown(*same) if faults else sum(same[0]) >= LEAST_RATE * episodes):
            reason = f"The likeliest cause was {suspect.name}, but on fresh seeds {rates}."
            return self._record("not_reproduced", reason, cases, reproduction=figures, **common)
        made = self._scenario(met, faults, figures)
        reason = f"Under {some(list(map(str, faults))) or 'no fault'}, {rates}."
        finding = self._record("reproduced", reason, met, made, reproduction=figures, **common)
        neighbours = []
        for (side, moved), run in zip(
            around.items(), self._bench.compare(list(around.values()), purpose, episodes // 3), strict=True
        ):
            ours, usual = (sum(self._same(outcome, met) for outcome in one[: len(run)]) for one in (run, nominal))
            keys = {
                "id": f"{made.id}-{side}",
                "description": f"A {side} neighbour.",
                "incidents": (),
                "neighbour_of": made.id,
                "informs_only": side == "harsher",
                "reproduction": figures.model_dump() | {"episodes": len(run), "reproduced": ours, "nominal": usual},
                "faults": write_faults(moved),
            }
            neighbours.append(Scenario.of(self._group.task.spec, **made.model_dump(exclude={"parameters"}) | keys))
        return replace(finding, scenarios=(made, *neighbours))

    def _scenario(self, cases: Sequence[SearchIncident], faults: Faults, figures: Reproduction) -> Scenario:
        modes, written = replace(self._group, cases=tuple(cases)).modes, write_faults(faults)
        mark = hash_value([written, [case.id for case in cases]])
        stem = f"{modes[0]}-{figures.cause.partition(' on ')[0]}".replace("_", "-").replace(" ", "-")
        name = next(name for size in range(6, 64) if (name := f"{stem}-{mark[:size]}") not in self._taken)
        self._taken.add(name)
        return Scenario.of(
            self._group.task.spec,
            id=name,
            description=f"Reproduces {count(len(cases), 'incident')} ({', '.join(modes)}) with {figures.cause}.",
            incidents=tuple(case.id for case in cases),
            reproduction=figures,
            faults=written,
        )

    def _record(
        self,
        outcome: Any,
        reason: str,
        cases: Sequence[SearchIncident] = (),
        scenario: Scenario | None = None,
        **more: Any,
    ) -> ExpansionResult:
        group = replace(self._group, cases=tuple(cases) or self._group.cases)
        episodes, self._counted = self._bench.episodes - self._counted, self._bench.episodes
        expansion = Expansion(
            at=datetime.now(UTC),
            incidents=tuple(case.id for case in group.cases),
            modes=group.modes,
            checkpoint_sha256=group.checkpoint.sha256,
            outcome=outcome,
            reason=reason,
            scenario=scenario.id if scenario else None,
            conditions=scenario.conditions if scenario else None,
            episodes=episodes,
            **more,
        )
        return ExpansionResult(expansion)


def _holds(scenario: Scenario, faults: Faults) -> bool:
    """Whether a scenario has just these faults, and the middle of each range lies within its own."""
    theirs = {name_of(spec): spec for spec in scenario.fault_specs}
    return theirs.keys() == set(map(name_of, faults)) and all(
        key not in (other := theirs[name_of(spec)].values)
        or other[key].bounds[0] <= value.quantile(0.5) <= other[key].bounds[1]
        for spec in faults
        for key, value in spec.values.items()
    )


def _neighbours(task: TaskSpec, suspect: CandidateCause, lead: FaultSpec, faults: Faults) -> dict[str, Faults]:
    """The leading fault's strength moved by its own width, or by a quarter, as far as the fault can go."""
    valid, (low, high) = task.quantity(lead.name, suspect.strength, lead.target), lead.values[suspect.strength].bounds
    if low < 0 < high:
        return {}
    factor, found = max(max(abs(low), abs(high)) / max(min(abs(low), abs(high)), 1e-9), 1.25), {}
    for side, rises in (("milder", not suspect.rising), ("harsher", suspect.rising)):
        scale = min(factor, 2.0) ** (1 if rises == (high > 0) else -1)
        ends = [min(max(end * scale, valid.low), valid.high) for end in (low, high)]
        if (moved := spread(*ends)).bounds != (low, high):
            found[side] = joined(faults, [replace(lead, values={**lead.values, suspect.strength: moved})])
    return found
