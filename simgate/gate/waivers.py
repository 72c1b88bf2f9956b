"""A weakening holds the gate until a person has accepted it, in git."""

from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import StringConstraints

from simgate.documents import Document
from simgate.gate.checks import Check
from simgate.gate.standard import Shipped, Standard
from simgate.gate.weakening import weakened
from simgate.scenarios.changes.change import Change
from simgate.storage import Record

FILE = "waivers.yaml"
Said = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Waiver(Document):
    change: Annotated[str, StringConstraints(pattern=r"^chg-[0-9a-f]{12}$")]
    accepted_by: Said
    reason: Said


class WaiverFile(Document):
    format: Literal[1] = 1
    waivers: tuple[Waiver, ...] = ()


class Waivers(Record):
    committed: tuple[Waiver, ...] = ()
    """Those that stand alike in the working tree and in git's HEAD."""
    uncommitted: tuple[Waiver, ...] = ()


def template(changes: Sequence[Change]) -> Iterator[str]:
    """Lines for the waivers' file. It is refused until the blanks are filled in."""
    yield "waivers:"
    for change in changes:
        yield from (f"  - change: {change.id}  # {' '.join(change.text.split())}", "    accepted_by:", "    reason:")


def check_weakening(shipped: Shipped, now: Standard, waivers: Waivers, settled: Collection[str]) -> Iterator[Check]:
    changes = {change.id: change for old in shipped.standards for change in weakened(old, now, settled)}
    accepted = {waiver.change: waiver for waiver in waivers.committed}
    for change in changes.values():
        name, finding = f"weakened/{change.id}", f"Since the last `ship`, {change.text}"
        if waiver := accepted.get(change.id):
            reason = f"{finding}. {waiver.accepted_by} accepted that: {waiver.reason.removesuffix('.')}."
            yield Check(name=name, status="warn", reason=reason)
        elif any(waiver.change == change.id for waiver in waivers.uncommitted):
            yield Check(name=name, status="hold", reason=f"{finding}. Its waiver counts once {FILE} is committed.")
        else:
            yield Check(name=name, status="hold", reason=f"{finding}. Undo that, or waive {change.id} in {FILE}.")
