"""A weakening or a strengthening, as `scenarios diff` and the gate show it."""

from dataclasses import replace

from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.changes.ids import change_id
from simgate.scenarios.changes.wording import wording
from simgate.workspace.storage import RecordPart


class Change(RecordPart):
    id: str
    """A hash of all that changed, by which a waiver names this change and no other."""
    kind: str
    subject: str
    text: str


def as_weakening(difference: Difference) -> Change:
    text = wording(difference).weaker
    return Change(id=change_id(difference), kind=difference.kind, subject=difference.subject, text=text)


def as_strengthening(difference: Difference) -> Change:
    """`difference` is what would be a weakening if the change were undone."""
    undone = replace(difference, code=f"undone/{difference.code}")
    text = wording(difference).stronger
    return Change(id=change_id(undone), kind=difference.kind, subject=difference.subject, text=text)
