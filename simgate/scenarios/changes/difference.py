"""One way in which a workspace tests less than it did, as facts with no wording."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Difference:
    """One way in which the new acceptance criteria ask less than the old.

    A waiver's id is a hash of the kind, the code and the facts, so none of their spellings may change.
    """

    kind: str
    code: str
    subject: str
    """A scenario, a hazard, a setting, a task or a file of trials."""
    facts: Mapping[str, Any]
    """Names and numbers, in types that JSON has."""
