"""What has changed since the last decision, and the trend over the last few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from simgate.gate.checks.check import Check, Status, status_rank
from simgate.gate.decision import Decision
from simgate.gate.rates import Rate
from simgate.gate.weakening import find_strengthenings, find_weakenings
from simgate.report.contents import GRAVE_STATUSES, ReportContents, TaskHistory
from simgate.system.text import count, short_list

_CRITERIA_CHANGES_SHOWN = 5
_SUCCESS_KINDS = ("success", "incident", "inform")
"""The kinds of check whose rate is a scenario's success."""


@dataclass(frozen=True)
class ChangedCheck:
    """A check whose status differs from the last decision's."""

    check: Check
    old_status: Status | None
    """None if the check is new."""

    @property
    def got_worse(self) -> bool:
        """Whether its status is grave, and graver than before. A new check counts as one that passed."""
        status = self.check.status
        return status in GRAVE_STATUSES and status_rank(status) < status_rank(self.old_status or "pass")

    @property
    def got_better(self) -> bool:
        """Whether its status was grave, and is less so."""
        return self.old_status in GRAVE_STATUSES and status_rank(self.check.status) > status_rank(self.old_status)


@dataclass(frozen=True)
class DecisionChanges:
    """How a decision differs from the last one on the same task."""

    last: Decision
    facts: list[str]
    """A sentence for each change of the verdict, the checkpoints, the versions, the incidents or the criteria."""
    worse: list[ChangedCheck]
    better: list[ChangedCheck]

    @classmethod
    def of(cls, contents: ReportContents) -> "DecisionChanges | None":
        """Compare the report's decision with the last one. Return None if there is no earlier decision."""
        history = contents.task_history
        if not history:
            return None
        last = history.decisions[-1]
        current = contents.decision

        old_statuses = {check.name: check.status for check in last.checks}
        changed = []
        for check in current.checks:
            old_status = old_statuses.get(check.name)
            if check.status != old_status:
                changed.append(ChangedCheck(check, old_status))

        facts = [
            *_verdict_and_checkpoint_changes(last, current),
            *_version_changes(last, current),
            *_new_incidents(contents, history),
            *_criteria_changes(contents, history),
            *_checks_no_longer_raised(last, current),
        ]
        return cls(
            last=last,
            facts=facts,
            worse=[change for change in changed if change.got_worse],
            better=[change for change in changed if change.got_better],
        )


def _verdict_and_checkpoint_changes(last: Decision, current: Decision) -> Iterator[str]:
    if last.label != current.label:
        yield f"The verdict went from {last.label} to {current.label}."

    if last.candidate.sha256 != current.candidate.sha256:
        if last.candidate.name == current.candidate.name:
            yield f"The candidate {current.candidate.name} has new content."
        else:
            yield f"The candidate was {last.candidate.name}."

    old_baselines = {baseline.sha256 for baseline in last.baselines.values()}
    new_baselines = {baseline.sha256 for baseline in current.baselines.values()}
    if old_baselines != new_baselines:
        old_name = last.against or "none"
        new_name = current.against or "none"
        yield f"The baseline went from {old_name} to {new_name}."


def _version_changes(last: Decision, current: Decision) -> Iterator[str]:
    old_versions = _package_versions(last)
    changes = []
    for package, version in _package_versions(current).items():
        if old_versions.get(package) != version:
            old_version = old_versions.get(package, "absent")
            changes.append(f"{package} {old_version} to {version}")
    if changes:
        yield f"Versions went from {short_list(changes)}."


def _package_versions(decision: Decision) -> dict[str, str]:
    versions: dict[str, str] = {}
    for runtime in decision.runtimes.values():
        versions.update(runtime.versions)
    return versions


def _new_incidents(contents: ReportContents, history: TaskHistory) -> Iterator[str]:
    last_batch = max((receipt.batch for receipt in history.ingest_summary.receipts), default=0)
    incidents = contents.incidents.filter(pl.col("batch") > last_batch)
    if not len(incidents):
        return
    mode_counts = incidents["mode"].value_counts().sort("mode")
    modes = short_list([f"{number:,} {mode}" for mode, number in mode_counts.iter_rows()])
    must_fix = incidents["must_fix"].sum()
    yield f"{count(len(incidents), 'incident')} came in or changed ({modes}), with {must_fix:,} to be fixed."


def _criteria_changes(contents: ReportContents, history: TaskHistory) -> Iterator[str]:
    weaker = find_weakenings(history.criteria, contents.criteria, contents.specs, contents.ingest_summary.settled)
    stronger = find_strengthenings(history.criteria, contents.criteria, contents.specs)
    for direction, changes in (("Weaker", weaker), ("Stronger", stronger)):
        if not changes:
            continue
        texts = [change.text for change in changes[:_CRITERIA_CHANGES_SHOWN]]
        if len(changes) > _CRITERIA_CHANGES_SHOWN:
            texts.append(f"and {len(changes) - _CRITERIA_CHANGES_SHOWN:,} more")
        yield f"{direction}: {'; '.join(texts)}."


def _checks_no_longer_raised(last: Decision, current: Decision) -> Iterator[str]:
    current_names = {check.name for check in current.checks}
    gone = [check.name for check in last.checks if check.status in GRAVE_STATUSES and check.name not in current_names]
    if gone:
        yield f"No longer raised: {short_list(gone)}."


@dataclass(frozen=True)
class TrendRow:
    """One decision, as a row in the table of recent decisions."""

    decision: Decision
    passed: int
    """The number of its checks that passed."""
    worst: list[Check | None]
    """The check with the least success, and then the one with the most violations. None means not measured."""

    @classmethod
    def of(cls, decision: Decision) -> "TrendRow":
        """Summarise a decision. Of several checks with the same worst rate, the first is shown."""
        passed = sum(check.status == "pass" for check in decision.checks)
        least_success = min(_measured_checks(decision, "success"), key=_rate_value, default=None)
        most_violations = max(_measured_checks(decision, "violations"), key=_rate_value, default=None)
        return cls(decision, passed, worst=[least_success, most_violations])


def _measured_checks(decision: Decision, kind: str) -> list[Check]:
    return [check for check in decision.checks if check.kind == kind and check.rate and check.rate.finished]


def _rate_value(check: Check) -> float:
    return (check.rate.value or 0) if check.rate else 0


class TrendPoint(NamedTuple):
    """A scenario's success in one decision."""

    position: int
    """The decision's place among all those of the trend, some of which may not have run the scenario."""
    decision: Decision
    success: Rate


def success_trends(decisions: Sequence[Decision], task: str) -> dict[str, list[TrendPoint]]:
    """Return, for each of the task's scenarios, its success in each of the decisions that ran it."""
    trends: dict[str, list[TrendPoint]] = {}
    for position, decision in enumerate(decisions):
        for check in decision.checks:
            if check.task == task and check.kind in _SUCCESS_KINDS and check.rate and check.rate.finished:
                trends.setdefault(check.subject, []).append(TrendPoint(position, decision, check.rate))
    return trends
