"""What has changed since the last decision, and the trend over the last few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from simgate.gate.checks.check import Check, Status, gravest
from simgate.gate.decision import Decision
from simgate.gate.rates import Rate
from simgate.gate.weakening import strengthened, weakened
from simgate.report.contents import ReportContents, TaskHistory
from simgate.system.text import count, some

_GRAVE = ("hold", "insufficient", "warn")


@dataclass(frozen=True)
class ChangedCheck:
    """A check whose status is not what it was."""

    check: Check
    was: Status | None


@dataclass(frozen=True)
class DecisionChanges:
    last: Decision
    facts: list[str]
    worse: list[ChangedCheck]
    better: list[ChangedCheck]

    @classmethod
    def of(cls, contents: ReportContents) -> "DecisionChanges | None":
        if not (before := contents.before):
            return None
        last, now = before.decisions[-1], contents.decision
        was = {check.name: check.status for check in last.checks}
        moved = [
            ChangedCheck(check, was.get(check.name)) for check in now.checks if check.status != was.get(check.name)
        ]
        worse = [
            one
            for one in moved
            if one.check.status in _GRAVE and gravest(one.check.status) < gravest(one.was or "pass")
        ]
        better = [one for one in moved if one.was in _GRAVE and gravest(one.check.status) > gravest(one.was)]
        names = {check.name for check in now.checks}
        gone = [check.name for check in last.checks if check.status in _GRAVE and check.name not in names]
        return cls(last, [*_facts(contents, before), *[f"No longer raised: {some(gone)}."] * bool(gone)], worse, better)


def _facts(contents: ReportContents, before: TaskHistory) -> Iterator[str]:
    last, now = before.decisions[-1], contents.decision
    if last.label != now.label:
        yield f"The verdict went from {last.label} to {now.label}."
    if last.candidate.sha256 != now.candidate.sha256:
        same = last.candidate.name == now.candidate.name
        yield (
            f"The candidate {now.candidate.name} has new content."
            if same
            else f"The candidate was {last.candidate.name}."
        )
    if {one.sha256 for one in last.baselines.values()} != {one.sha256 for one in now.baselines.values()}:
        yield f"The baseline went from {last.against or 'none'} to {now.against or 'none'}."
    old, new = ({name: v for one in side.runtimes.values() for name, v in one.versions.items()} for side in (last, now))
    if went := [f"{name} {old.get(name, 'absent')} to {v}" for name, v in new.items() if old.get(name) != v]:
        yield f"Versions went from {some(went)}."
    batch = max((receipt.batch for receipt in before.intake.receipts), default=0)
    if len(incidents := contents.incidents.filter(pl.col("batch") > batch)):
        modes = some(
            [f"{number:,} {mode}" for mode, number in incidents["mode"].value_counts().sort("mode").iter_rows()]
        )
        yield (
            f"{count(len(incidents), 'incident')} came in or changed ({modes}), with "
            f"{incidents['must_fix'].sum():,} to be fixed."
        )
    for word, changes in (
        ("Weaker", weakened(before.standard, contents.standard, contents.specs, contents.intake.settled)),
        ("Stronger", strengthened(before.standard, contents.standard, contents.specs)),
    ):
        if changes:
            more = f"; and {len(changes) - 5:,} more" * (len(changes) > 5)
            yield f"{word}: {'; '.join(change.text for change in changes[:5])}{more}."


@dataclass(frozen=True)
class TrendRow:
    """A decision as a row of the trend."""

    decision: Decision
    passed: int
    worst: list[Check | None]
    """The scenario with the least success, and the one with the most violations."""

    @classmethod
    def of(cls, decision: Decision) -> "TrendRow":
        def worst(kind: str, sign: int) -> Check | None:
            rated = [
                (sign * (c.rate.value or 0), c)
                for c in decision.checks
                if c.kind == kind and c.rate and c.rate.finished
            ]
            return min(rated, key=lambda pair: pair[0])[1] if rated else None

        passed = sum(check.status == "pass" for check in decision.checks)
        return cls(decision, passed, [worst("success", 1), worst("violations", -1)])


def success_trends(decisions: Sequence[Decision], task: str) -> dict[str, list[tuple[int, Decision, Rate]]]:
    """By scenario: each decision that ran it, with its place among them all."""
    found: dict[str, list[tuple[int, Decision, Rate]]] = {}
    for place, decision in enumerate(decisions):
        for check in decision.checks:
            if (
                check.task == task
                and check.rate
                and check.rate.finished
                and check.kind in ("success", "incident", "inform")
            ):
                found.setdefault(check.subject, []).append((place, decision, check.rate))
    return found
