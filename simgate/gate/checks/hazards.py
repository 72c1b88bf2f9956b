"""Checks that each hazard is covered by a scenario that could hold a checkpoint for it."""

from collections.abc import Iterator, Sequence

import polars as pl

from simgate.errors import suggest
from simgate.gate.checks import risks
from simgate.gate.checks.check import Check, Status, status_rank
from simgate.rollout.runtime import Runtime
from simgate.scenarios.hazards import MONITORS, Hazard, is_measured
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.text import count, short_list
from simgate.workspace.settings import GateSettings


class HazardCoverage:
    """Which scenarios cover the hazards of one task, and whether the candidate meets the hazards' criteria."""

    def __init__(
        self,
        suite: Suite,
        task: str,
        checks: Sequence[Check],
        episodes: pl.DataFrame,
        runtime: Runtime,
        settings: GateSettings,
    ) -> None:
        """Take the task's other `checks`, and the candidate's `episodes` that the gate judges."""
        self._suite = suite
        self._task = task
        self._runtime = runtime
        self._limits = settings.violation_limits
        self._checks = {(check.kind, check.subject): check for check in checks}
        self._blocking_risks = [
            check for check in checks if check.kind == risks.KIND and check.status in ("hold", "insufficient")
        ]
        self._scenarios_with_person = set(episodes.drop_nulls("person_distance_m")["scenario"])

    def checks(self) -> Iterator[Check]:
        """Yield a check for each hazard of the task, and a warning if a scenario names an unregistered hazard."""
        for hazard in self._suite.hazards:
            if hazard.applies_to(self._task):
                yield self._check_hazard(hazard)
        yield from self._check_register()

    def why_not_covered(self, hazard: Hazard, entry: SuiteEntry) -> str | None:
        """Return why a scenario that names the hazard does not cover it, or None if it does.

        The text completes a sentence that starts with the scenario's id.
        """
        scenario_id = entry.scenario.id
        monitors = self._runtime.facts_of(self._task).monitors
        if entry.origin != "library":
            return "is not yet in the library"
        if entry.role != "thresholds":
            return "has no thresholds"
        if not entry.has_violations:
            return "is of a task in which nothing counts as a violation"
        if entry.violations_at_most >= 1:
            return "allows a violation in every episode"
        if ("reach", scenario_id) in self._checks:
            return "has a fault that tests nothing"
        idle_check = self._checks.get(("idle", scenario_id))
        if idle_check and idle_check.status != "warn":
            return "is passed by doing nothing"
        for measure, hazard_limit in hazard.accept.limits.items():
            if not is_measured(measure, monitors):
                return f"is of a task that does not measure {measure}"
            if MONITORS[measure] == "person" and scenario_id not in self._scenarios_with_person:
                return f"has no person in it, so it does not measure {measure}"
            if measure == "keep_out_entries" and not self._runtime.cell.keep_out:
                return "has no keep-out zone"
            gate_limit = self._limits[measure]
            if gate_limit > hazard_limit:
                return f"is judged by params.yaml's limit on {measure}, {gate_limit:g}, and not by {hazard_limit:g}"
        return None

    def _check_hazard(self, hazard: Hazard) -> Check:
        name = f"hazard/{hazard.id}"
        label = f"{hazard.severity} hazard {hazard.id}"
        status_if_unmet: Status = "insufficient" if hazard.severity == "severe" else "warn"

        entries = self._suite.of_hazard(hazard, self._task)
        flaws = {entry.scenario.id: self.why_not_covered(hazard, entry) for entry in entries}
        covering = [entry for entry in entries if not flaws[entry.scenario.id]]
        numbers: dict[str, float] = {"scenarios": len(covering)}
        if not covering:
            explanations = [f"{scenario_id} {flaw}" for scenario_id, flaw in flaws.items()]
            why = short_list(explanations, 3) or "name it under `hazards` in a scenario"
            reason = f"No scenario covers the {label}: {why}."
            return Check(name=name, status=status_if_unmet, reason=reason, numbers=numbers)

        not_passed = []
        for entry in covering:
            not_passed += [check for check in self._relevant_checks(hazard, entry) if check.status != "pass"]
        if not not_passed:
            reason = f"The criteria of the {label} are met in {count(len(covering), 'scenario')}."
            return Check(name=name, status="pass", reason=reason, numbers=numbers)

        # The hazard takes the status of its scenarios' checks, and so adds no risk of a false hold.
        worst = min((check.status for check in not_passed), key=status_rank)
        worst_scenarios = list(dict.fromkeys(check.scenario for check in not_passed if check.status == worst))
        result = "missed" if worst == "hold" else "not shown to be met"
        reason = f"The criteria of the {label} are {result} in {short_list(worst_scenarios)}."
        return Check(name=name, status=min(worst, status_if_unmet, key=status_rank), reason=reason, numbers=numbers)

    def _relevant_checks(self, hazard: Hazard, entry: SuiteEntry) -> list[Check]:
        """Return the scenario's checks that bear on the hazard."""
        kinds = ["violations"]
        if hazard.accept.success_at_least:
            kinds.append("success")
        keys = [(kind, entry.scenario.id) for kind in kinds]
        checks = [self._checks[key] for key in keys if key in self._checks]
        for check in self._blocking_risks:
            if check.scenario == entry.scenario.id and (check.numbers["of_violations"] or "success" in kinds):
                checks.append(check)
        return checks

    def _check_register(self) -> Iterator[Check]:
        registered = {hazard.id for hazard in self._suite.hazards}
        named_by = {}
        for entry in self._suite.of_task(self._task):
            for hazard_id in entry.scenario.hazards:
                named_by[hazard_id] = entry.scenario.id
        unknown = sorted(named_by.keys() - registered)
        if registered and unknown:
            first = unknown[0]
            suggestion = suggest(first, registered)
            reason = f"The hazard register lacks {short_list(unknown)}, which {named_by[first]} names. {suggestion}"
            yield Check(name="register", status="warn", reason=reason)
