"""What stands in the way of `ship` until a person has accepted it, in git."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import StringConstraints

from simgate.gate.checks.check import Check, Status
from simgate.scenarios.changes.change import Change
from simgate.system.hashing import hash_value
from simgate.workspace.documents import Document
from simgate.workspace.storage import Record

FILE = "waivers.yaml"
ID_PATTERN = r"chg-[0-9a-f]{12}"
Said = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Waiver(Document):
    change: Annotated[str, StringConstraints(pattern=f"^{ID_PATTERN}$")]
    accepted_by: Said
    reason: Said


class WaiverFile(Document):
    format: Literal[1] = 1
    waivers: tuple[Waiver, ...] = ()


class Waivers(Record):
    committed: tuple[Waiver, ...] = ()
    """Those that stand alike in the working tree and in git's HEAD."""
    uncommitted: tuple[Waiver, ...] = ()

    def of(self, change: str) -> Waiver | None:
        return next((waiver for waiver in reversed(self.committed) if waiver.change == change), None)

    def check(self, name: str, change: str, status: Status, finding: str, remedy: str) -> Check:
        """Make a check that has `status` until `change` is waived, and then warns.

        `finding` is in whole sentences. `remedy` says what else can be done, and has no full stop.
        """
        waiver = self.of(change)
        if waiver:
            reason = f"{finding} {waiver.accepted_by} accepted that: {waiver.reason.removesuffix('.')}."
        elif any(waiver.change == change for waiver in self.uncommitted):
            reason = f"{finding} Its waiver counts once {FILE} is committed."
        else:
            reason = f"{finding} {remedy}, or sign for it with `simgate waive {change}`."
        return Check(name=name, status="warn" if waiver else status, reason=reason, waiver=change)


def waiver_id(kind: str, subject: str, *spelling: object) -> str:
    """All of its arguments are stored spellings, which never change."""
    return f"chg-{hash_value([kind, subject, *spelling])[:12]}"


def template(changes: Sequence[Change]) -> Iterator[str]:
    """Yield lines for the waivers' file. It is refused until the blanks are filled in."""
    yield "waivers:"
    for change in changes:
        yield from (f"  - change: {change.id}  # {' '.join(change.text.split())}", "    accepted_by:", "    reason:")
