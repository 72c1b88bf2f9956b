"""The gate leans on earlier decisions, for its last standard and the looks that were taken, so they must be whole."""

from collections.abc import Iterator

from simgate.gate.checks import Check
from simgate.gate.waivers import FILE, Waivers
from simgate.hashing import hash_value
from simgate.policies.lineup import Lineups
from simgate.storage import Part, Record


class Problem(Part):
    """Something that is not as it was recorded."""

    kind: str
    subject: str
    text: str

    @property
    def id(self) -> str:
        """By which a waiver names it."""
        return f"chg-{hash_value([self.kind, self.subject, self.text])[:12]}"


class Soundness(Record):
    problems: tuple[Problem, ...] = ()


def check_soundness(soundness: Soundness, waivers: Waivers) -> Iterator[Check]:
    accepted = {waiver.change: waiver for waiver in waivers.committed}
    for problem in soundness.problems:
        name = f"ledger/{problem.id}"
        if waiver := accepted.get(problem.id):
            reason = f"{problem.text} {waiver.accepted_by} accepted that: {waiver.reason.removesuffix('.')}."
            yield Check(name=name, status="warn", reason=reason)
        else:
            reason = (
                f"{problem.text} `simgate audit verify` tells more. Put that right, or waive {problem.id} in {FILE}."
            )
            yield Check(name=name, status="insufficient", reason=reason)


def check_overrides(lineups: Lineups) -> Iterator[Check]:
    for lineup in lineups.tasks:
        if lineup.override:
            yield Check(name=f"override/{lineup.task}", status="warn", reason=lineup.override)
        if lineup.revoked:
            yield Check(name=f"revoked/{lineup.task}", status="warn", reason=lineup.revoked)
