"""A check, and how checks make a verdict."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from simgate.gate.rates import Mean, Rate
from simgate.workspace.settings import Bounds
from simgate.workspace.storage import RecordPart
from simgate.workspace.versions import Version

VERSION = Version(
    2,
    {
        2: "What has counted against a candidate now counts until it is waived. Evidence that was not read blocks a "
        "`ship`, and so do episodes that do not repeat or that measure nothing."
    },
)
"""Of the rules by which evidence makes a verdict. `audit reproduce` must judge a decision by the version that its
standard holds, so a new rule applies only from its own version on."""
Status = Literal["hold", "insufficient", "warn", "pass", "info", "not_applicable"]
Verdict = Literal["ship", "hold", "insufficient"]
METRIC_KINDS = {"at_most": "metric", "at_least": "metric-floor", "worse_by_at_most": "metric-regression"}
"""By a threshold on a metric: the kind of its check, whose subject is SCENARIO/METRIC."""
JUDGE_METRICS = tuple(METRIC_KINDS.values())
_OF_SCENARIOS = ("success", "violations", "regression", "incident", "inform", "imported", "reach", *JUDGE_METRICS)


class TrialDesign(RecordPart):
    """How trials are judged."""

    bounds: Bounds
    needed: int
    """In each stratum."""
    strata: tuple[str, ...]
    pool: int = 0
    """In each stratum, the further episodes that assist them."""
    synthetic: bool = False
    second_needed: int = 0
    """In each stratum, for a second stage. With 0 there is none."""
    session_correlation: float = 0.0


class TrialQuestion(RecordPart):
    """What a check asks of the trials. An earlier look at them is found by this, whatever the check is called."""

    measure: str
    """Success, or the name of a score."""
    stratum: str | None = None
    """None stands for all strata together."""


class Check(RecordPart):
    name: str
    """KIND, or KIND/SUBJECT for a scenario or a stratum. Where the candidate has several tasks, @TASK follows."""
    task: str | None = None
    status: Status
    reason: str
    rate: Rate | None = None
    score: Mean | None = None
    threshold: float | None = None
    design: TrialDesign | None = None
    """Where trials had reached their count, and so were judged."""
    question: TrialQuestion | None = None
    """For a check on trials."""
    waiver: str | None = None
    """The id by which a waiver names it, where one can."""
    numbers: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def kind(self) -> str:
        return self.name.removesuffix(f"@{self.task}").partition("/")[0]

    @property
    def subject(self) -> str:
        return self.name.removesuffix(f"@{self.task}").partition("/")[2]

    @property
    def scenario(self) -> str:
        """Of a check on a scenario, or on one of its metrics."""
        return self.subject.partition("/")[0]

    def on(self, task: str, named: bool) -> "Check":
        said = {"name": f"{self.name}@{task}", "reason": f"{task}: {self.reason}"} if named else {}
        return self.model_copy(update={"task": task, **said})


def with_questions(record: dict[str, Any]) -> dict[str, Any]:
    """Migrate a record's checks from format 1, where only its name said what a check asked of the trials."""
    checks = []
    for check in record["checks"]:
        kind, *rest = check["name"].removesuffix(f"@{check['task']}").split("/")
        if kind in ("trials", "score"):
            measure = "success" if kind == "trials" else rest.pop(0)
            check = check | {"question": {"measure": measure, "stratum": "/".join(rest) or None}}
        checks.append(check)
    return record | {"checks": checks}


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
            found.setdefault(check.scenario, []).append(check)
    return found
