"""A check, and how checks make a verdict."""

from collections.abc import Iterable
from typing import Literal, get_args

from simgate.gate.rates import Mean, Rate
from simgate.settings import Bounds
from simgate.storage import Part

Status = Literal["hold", "insufficient", "warn", "pass", "info", "not_applicable"]
Verdict = Literal["ship", "hold", "insufficient"]
_OF_SCENARIOS = ("success", "violations", "regression", "incident", "inform", "imported", "reach")


class Design(Part):
    """How trials are judged."""

    bounds: Bounds
    needed: int
    """In each stratum."""
    strata: tuple[str, ...]
    pool: int = 0
    """In each stratum, the further episodes that assist them."""
    synthetic: bool = False


class Check(Part):
    name: str
    """KIND, or KIND/SUBJECT for a scenario or a stratum. Where the candidate has several tasks, @TASK follows."""
    task: str | None = None
    status: Status
    reason: str
    rate: Rate | None = None
    score: Mean | None = None
    threshold: float | None = None
    design: Design | None = None
    """Where trials had reached their count, and so were judged."""
    numbers: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def kind(self) -> str:
        return self.name.removesuffix(f"@{self.task}").partition("/")[0]

    @property
    def subject(self) -> str:
        return self.name.removesuffix(f"@{self.task}").partition("/")[2]

    def on(self, task: str, named: bool) -> "Check":
        said = {"name": f"{self.name}@{task}", "reason": f"{task}: {self.reason}"} if named else {}
        return self.model_copy(update={"task": task, **said})


def gravest(status: Status) -> int:
    """A sort key."""
    return get_args(Status).index(status)


def verdict_of(checks: Iterable[Check]) -> Verdict:
    statuses = {check.status for check in checks}
    if "hold" in statuses:
        return "hold"
    return "ship" if "pass" in statuses and "insufficient" not in statuses else "insufficient"


def at_least(rate: Rate, strict: Rate, threshold: float) -> Status:
    """`strict` has the wider bounds that a hold takes."""
    return "pass" if rate.lower >= threshold else "hold" if strict.upper < threshold else "insufficient"


def at_most(rate: Rate, strict: Rate, threshold: float) -> Status:
    return "pass" if rate.upper <= threshold else "hold" if strict.lower > threshold else "insufficient"


def by_scenario(checks: Iterable[Check], task: str) -> dict[str, list[Check]]:
    found: dict[str, list[Check]] = {}
    for check in checks:
        if check.task == task and check.subject and check.kind in _OF_SCENARIOS:
            found.setdefault(check.subject, []).append(check)
    return found
