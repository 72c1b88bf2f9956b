"""Check that the ledger is undamaged, and warn where a person has overruled one of its decisions.

The gate relies on earlier decisions for the criteria that last shipped and for the trials that were already judged. So
a missing or altered record rules out `ship` until it is restored or waived.
"""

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
    """The id by which a waiver names it, if it can be waived."""


def _with_waiver_ids(stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate format 1, in which a problem's id was a hash of its stored text."""
    problems = []
    for problem in stored["problems"]:
        change_id = waiver_id(problem["kind"], problem["subject"], problem["text"])
        problems.append(problem | {"waiver": change_id})
    return stored | {"problems": problems}


class LedgerIntegrity(Record):
    """The problems that were found in the ledger before the gate ran."""

    format: int = 2
    migrations: ClassVar = {1: _with_waiver_ids}

    problems: tuple[LedgerProblem, ...] = ()


def check_ledger_integrity(integrity: LedgerIntegrity, waivers: Waivers) -> Iterator[Check]:
    """Yield a check for each problem in the ledger. It is `insufficient` until the problem is waived."""
    for problem in integrity.problems:
        yield waivers.check(
            f"ledger/{problem.waiver}",
            problem.waiver or "",
            status="insufficient",
            finding=problem.text,
            remedy="`simgate audit verify` tells more. Put that right",
        )


def check_overrides(lineups: Lineups) -> Iterator[Check]:
    """Warn where production has a checkpoint that did not ship, or where the candidate's approval was revoked."""
    for lineup in lineups.tasks:
        if lineup.override:
            yield Check(name=f"override/{lineup.task}", status="warn", reason=lineup.override)
        if lineup.revoked:
            yield Check(name=f"revoked/{lineup.task}", status="warn", reason=lineup.revoked)
