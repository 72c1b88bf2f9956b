"""Is each hazard covered by a scenario that could hold a checkpoint for it?"""

from collections.abc import Iterator, Sequence

import polars as pl

from simgate.errors import suggest
from simgate.gate.checks.check import Check, Status, gravest
from simgate.rollout.runtime import Runtime
from simgate.scenarios.hazards import MONITORS, Hazard, is_measured
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.text import count, some
from simgate.workspace.settings import GateSettings


class HazardCoverage:
    """Of one task."""

    def __init__(
        self,
        suite: Suite,
        task: str,
        checks: Sequence[Check],
        episodes: pl.DataFrame,
        runtime: Runtime,
        settings: GateSettings,
    ) -> None:
        """`checks` are the task's, and `episodes` the candidate's in the gate."""
        self._suite, self._task, self._runtime, self._limits = suite, task, runtime, settings.violation_limits
        self._checks = {(check.kind, check.subject): check for check in checks}
        self._with_person = set(episodes.drop_nulls("person_distance_m")["scenario"])

    def flaw(self, hazard: Hazard, entry: SuiteEntry) -> str | None:
        """Why a scenario that names the hazard does not cover it."""
        name = entry.scenario.id
        monitors = self._runtime.facts_of(self._task).monitors
        if entry.origin != "library":
            return "is not yet in the library"
        if entry.role != "thresholds":
            return "has no thresholds"
        if not entry.has_violations:
            return "is of a task in which nothing counts as a violation"
        if entry.violations_at_most >= 1:
            return "allows a violation in every episode"
        if ("reach", name) in self._checks:
            return "has a fault that tests nothing"
        if ("idle", name) in self._checks and self._checks["idle", name].status != "warn":
            return "is passed by doing nothing"
        for measure, most in hazard.accept.limits.items():
            if not is_measured(measure, monitors):
                return f"is of a task that does not measure {measure}"
            if MONITORS[measure] == "person" and name not in self._with_person:
                return f"has no person in it, so it does not measure {measure}"
            if measure == "keep_out_entries" and not self._runtime.cell.keep_out:
                return "has no keep-out zone"
            if self._limits[measure] > most:
                return f"is judged by params.yaml's limit on {measure}, {self._limits[measure]:g}, and not by {most:g}"
        return None

    def results(self, hazard: Hazard, entry: SuiteEntry) -> list[Check]:
        """The scenario's checks that bear on the hazard."""
        kinds = ("violations", *["success"] * bool(hazard.accept.success_at_least))
        return [check for kind in kinds if (check := self._checks.get((kind, entry.scenario.id)))]

    def checks(self) -> Iterator[Check]:
        known = {hazard.id for hazard in self._suite.hazards}
        yield from (self._check(hazard) for hazard in self._suite.hazards if hazard.is_of(self._task))
        named = {name: e.scenario.id for e in self._suite.of_task(self._task) for name in e.scenario.hazards}
        if known and (unknown := sorted(named.keys() - known)):
            first = unknown[0]
            reason = f"The register lacks {some(unknown)}, which {named[first]} names. {suggest(first, known)}"
            yield Check(name="register", status="warn", reason=reason)

    def _check(self, hazard: Hazard) -> Check:
        entries, name = self._suite.of_hazard(hazard, self._task), f"hazard/{hazard.id}"
        flaws = {entry.scenario.id: self.flaw(hazard, entry) for entry in entries}
        covering, called = [e for e in entries if not flaws[e.scenario.id]], f"{hazard.severity} hazard {hazard.id}"
        unmet: Status = "insufficient" if hazard.severity == "severe" else "warn"
        numbers: dict[str, float] = {"scenarios": len(covering)}
        if not covering:
            why = some([f"{one} {flaw}" for one, flaw in flaws.items()], 3) or "name it under `hazards` in one"
            return Check(name=name, status=unmet, reason=f"No scenario covers the {called}: {why}.", numbers=numbers)
        missed = [check for entry in covering for check in self.results(hazard, entry) if check.status != "pass"]
        if not missed:
            reason = f"The criteria of the {called} are met in {count(len(covering), 'scenario')}."
            return Check(name=name, status="pass", reason=reason, numbers=numbers)
        # It takes the status of its scenarios' checks, and so adds no risk of a false hold.
        worst = min((check.status for check in missed), key=gravest)
        where = some(list(dict.fromkeys(check.subject for check in missed if check.status == worst)))
        reason = (
            f"The criteria of the {called} are {'missed' if worst == 'hold' else 'not shown to be met'} in {where}."
        )
        return Check(name=name, status=min(worst, unmet, key=gravest), reason=reason, numbers=numbers)
