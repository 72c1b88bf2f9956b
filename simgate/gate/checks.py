"""A check, and how checks make a verdict."""

from collections.abc import Iterable
from typing import Literal, get_args

from simgate.gate.rates import Rate
from simgate.storage import Part

Status = Literal["hold", "insufficient", "warn", "pass", "info", "not_applicable"]
Verdict = Literal["ship", "hold", "insufficient"]


class Check(Part):
    name: str
    """KIND, or KIND/SUBJECT for a scenario or a stratum. Where the candidate has several tasks, @TASK follows."""
    task: str | None = None
    status: Status
    reason: str
    rate: Rate | None = None
    threshold: float | None = None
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


def at_least(rate: Rate, threshold: float) -> Status:
    return "pass" if rate.lower >= threshold else "hold" if rate.upper < threshold else "insufficient"


def at_most(rate: Rate, threshold: float) -> Status:
    return "pass" if rate.upper <= threshold else "hold" if rate.lower > threshold else "insufficient"
