"""The gate leans on earlier decisions, for its last standard and the looks that were taken, so they must be whole."""

from collections.abc import Iterator
from typing import Any, ClassVar

from simgate.gate.checks.check import Check
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.lineup import Lineups
from simgate.workspace.storage import Record, RecordPart


class LedgerProblem(RecordPart):
    """Something that is not as it was recorded."""

    kind: str
    subject: str
    text: str
    waiver: str | None = None
    """The id by which a waiver names it, where one can."""


def _with_waiver_ids(soundness: dict[str, Any]) -> dict[str, Any]:
    """In format 1, a problem's id was a hash of its stored text."""
    problems = [
        problem | {"waiver": waiver_id(problem["kind"], problem["subject"], problem["text"])}
        for problem in soundness["problems"]
    ]
    return soundness | {"problems": problems}


class LedgerIntegrity(Record):
    format: int = 2
    migrations: ClassVar = {1: _with_waiver_ids}

    problems: tuple[LedgerProblem, ...] = ()


def check_soundness(soundness: LedgerIntegrity, waivers: Waivers) -> Iterator[Check]:
    for problem in soundness.problems:
        remedy = "`simgate audit verify` tells more. Put that right"
        yield waivers.check(f"ledger/{problem.waiver}", problem.waiver or "", "insufficient", problem.text, remedy)


def check_overrides(lineups: Lineups) -> Iterator[Check]:
    for lineup in lineups.tasks:
        if lineup.override:
            yield Check(name=f"override/{lineup.task}", status="warn", reason=lineup.override)
        if lineup.revoked:
            yield Check(name=f"revoked/{lineup.task}", status="warn", reason=lineup.revoked)
