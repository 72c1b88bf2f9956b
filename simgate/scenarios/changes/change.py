"""A weakening or a strengthening, as `scenarios diff` and the gate show it."""

from dataclasses import replace

from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.changes.ids import change_id
from simgate.scenarios.changes.wording import wording
from simgate.workspace.storage import RecordPart


class Change(RecordPart):
    """One difference between two sets of acceptance criteria, with its id and its description."""

    id: str
    """A hash of all that changed, by which a waiver names this change and no other."""
    kind: str
    subject: str
    text: str


def as_weakening(difference: Difference) -> Change:
    """Describe a difference as a weakening."""
    text = wording(difference).weaker
    return Change(id=change_id(difference), kind=difference.kind, subject=difference.subject, text=text)


def as_strengthening(difference: Difference) -> Change:
    """Describe the reverse of a difference: a change that would be this weakening if it were undone."""
    undone = replace(difference, code=f"undone/{difference.code}")
    text = wording(difference).stronger
    return Change(id=change_id(undone), kind=difference.kind, subject=difference.subject, text=text)
