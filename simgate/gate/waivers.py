"""Waivers: findings that would rule out `ship`, and that a person has accepted in a file committed to git."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import StringConstraints

from simgate.gate.checks.check import Check, Status
from simgate.scenarios.changes.change import Change
from simgate.system.hashing import hash_value
from simgate.workspace.documents import Document
from simgate.workspace.storage import Record

WAIVERS_FILE = "waivers.yaml"
WAIVER_ID_PATTERN = r"chg-[0-9a-f]{12}"
_NonBlankText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Waiver(Document):
    """One person's acceptance of one finding, which `change` names by its id."""

    change: Annotated[str, StringConstraints(pattern=f"^{WAIVER_ID_PATTERN}$")]
    accepted_by: _NonBlankText
    reason: _NonBlankText


class WaiverFile(Document):
    """The contents of waivers.yaml."""

    format: Literal[1] = 1
    waivers: tuple[Waiver, ...] = ()


class Waivers(Record):
    """A workspace's waivers. Only the committed ones count."""

    committed: tuple[Waiver, ...] = ()
    """The waivers that are the same in the working tree and in git's HEAD."""
    uncommitted: tuple[Waiver, ...] = ()

    def find(self, change: str) -> Waiver | None:
        """Return the last committed waiver with this id, or None if there is none."""
        for waiver in reversed(self.committed):
            if waiver.change == change:
                return waiver
        return None

    def check(self, name: str, change: str, status: Status, finding: str, remedy: str) -> Check:
        """Return a check that has `status` until the id `change` is waived, and then warns.

        `finding` is in whole sentences. `remedy` says what else can be done, and has no full stop.
        """
        waiver = self.find(change)
        if waiver:
            justification = waiver.reason.removesuffix(".")
            reason = f"{finding} {waiver.accepted_by} accepted that: {justification}."
            return Check(name=name, status="warn", reason=reason, waiver=change)
        if any(pending.change == change for pending in self.uncommitted):
            reason = f"{finding} Its waiver counts once {WAIVERS_FILE} is committed."
        else:
            # `simgate waive` finds the end of the finding by the words ", or sign for it".
            reason = f"{finding} {remedy}, or sign for it with `simgate waive {change}`."
        return Check(name=name, status=status, reason=reason, waiver=change)


def waiver_id(kind: str, subject: str, *facts: object) -> str:
    """Return the id by which a waiver names a finding.

    Users commit these ids, so the spelling of every argument must stay the same in all releases.
    """
    return "chg-" + hash_value([kind, subject, *facts])[:12]


def waiver_template(changes: Sequence[Change]) -> Iterator[str]:
    """Yield the lines of a waivers.yaml for these changes. That file is refused until its blanks are filled in."""
    yield "waivers:"
    for change in changes:
        description = " ".join(change.text.split())  # A YAML comment must stay on one line.
        yield f"  - change: {change.id}  # {description}"
        yield "    accepted_by:"
        yield "    reason:"
