"""A check is one finding about a candidate. This module defines it, and combines checks into a verdict."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

from pydantic import Field

from simgate.gate.rates import Mean, Rate
from simgate.workspace.settings import Bounds
from simgate.workspace.storage import RecordPart
from simgate.workspace.versions import Version

VERSION = Version(
    5,
    {
        2: "What has counted against a candidate now counts until it is waived. Evidence that was not read blocks a "
        "`ship`, and so do episodes that do not repeat or that measure nothing.",
        3: "Quarantined trials of a twin of the candidate block a `ship`, as the candidate's own do.",
        4: "Trials must pass under the count and the bounds of their first planned sheet, even once a decision has "
        "judged them under others. What counted against a checkpoint on a task still counts once the task is renamed.",
        5: "A scenario covers a must-fix incident whose cause is not identified only once a person has accepted it by "
        "name. An estimate by `simgate risk` that is shown to miss a scenario's threshold holds the checkpoint. "
        "Imported results that lack a shard or a declared episode block a `ship`.",
    },
)
"""The version of the rules that turn evidence into a verdict.

`audit reproduce` must judge a decision by the version stored in its acceptance criteria, so a new rule applies only
from its own version on.
"""

Status = Literal["hold", "insufficient", "warn", "pass", "info", "not_applicable"]
"""The result of one check. The order matters: the most severe comes first."""
Verdict = Literal["ship", "hold", "insufficient"]

METRIC_KINDS = {"at_most": "metric", "at_least": "metric-floor", "worse_by_at_most": "metric-regression"}
"""The kind of check for each type of threshold on a metric. The subject of such a check is SCENARIO/METRIC."""
METRIC_CHECK_KINDS = tuple(METRIC_KINDS.values())
_SCENARIO_KINDS = (
    "success",
    "violations",
    "regression",
    "incident",
    "inform",
    "imported",
    "reach",
    "listening",
    "misinstructed",
    "risk",
    *METRIC_CHECK_KINDS,
)


class TrialDesign(RecordPart):
    """How trials are judged: with which bounds, how many of them, and in which strata."""

    bounds: Bounds
    needed: int
    """The number of trials in each stratum."""
    strata: tuple[str, ...]
    pool: int = 0
    """The number of further episodes in each stratum that assist the trials, under sim-assisted bounds."""
    synthetic: bool = False
    second_needed: int = 0
    """The number of trials in each stratum at the second stage, or 0 if there is no second stage."""
    session_correlation: float = 0.0


class TrialQuestion(RecordPart):
    """What a check asks of the trials. It identifies an earlier analysis of them, whatever that check was called."""

    measure: str
    """`success`, or the name of a score."""
    stratum: str | None = None
    """None means all strata together."""


class Check(RecordPart):
    """One finding about a candidate, with its status and the figures behind it."""

    name: str
    """KIND, or KIND/SUBJECT for a scenario or a stratum. If the candidate has several tasks, @TASK follows.

    The name of a check on a whole family ends in @FAMILY.
    """
    task: str | None = None
    family: str | None = Field(default=None, exclude_if=operator.not_)
    """Set, in place of `task`, for a check on a whole family."""
    members: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """The tasks of that family."""
    status: Status
    reason: str
    """The finding in words. Put it in the first sentence, which later decisions quote, and any remedy after that."""
    rate: Rate | None = None
    score: Mean | None = None
    threshold: float | None = None
    design: TrialDesign | None = None
    """Set if the trials had reached their count, and so were judged."""
    question: TrialQuestion | None = None
    """Set for a check on trials."""
    waiver: str | None = None
    """The id by which a waiver names this check, if it can be waived."""
    numbers: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)

    @property
    def scope(self) -> str | None:
        """The name of the task or the family that it is about. It is None for a check on the whole decision."""
        return self.task or self.family

    @property
    def tasks(self) -> tuple[str, ...]:
        """The tasks that it is about. It is empty for a check on the whole decision."""
        return (self.task,) if self.task else self.members

    @property
    def kind(self) -> str:
        """The part of the name before the first slash, such as `success`."""
        return self.name.removesuffix(f"@{self.scope}").partition("/")[0]

    @property
    def subject(self) -> str:
        """The part of the name after the first slash, or an empty string."""
        return self.name.removesuffix(f"@{self.scope}").partition("/")[2]

    @property
    def scenario(self) -> str:
        """The scenario's id, for a check on a scenario or on one of its metrics."""
        return self.subject.partition("/")[0]

    def for_task(self, task: str, show_task: bool) -> "Check":
        """Return a copy that belongs to `task`. Optionally, the task also shows in its name and its reason."""
        update = {"task": task}
        if show_task:
            update["name"] = f"{self.name}@{task}"
            update["reason"] = f"{task}: {self.reason}"
        return self.model_copy(update=update)

    def for_family(self, family: str, members: Sequence[str]) -> "Check":
        """Return a copy that belongs to a family of tasks, which shows in its name and its reason."""
        update = {
            "name": f"{self.name}@{family}",
            "family": family,
            "members": tuple(members),
            "reason": f"{family}: {self.reason}",
        }
        return self.model_copy(update=update)


def verdict_of(checks: Iterable[Check]) -> Verdict:
    """Combine checks into a verdict. `ship` needs at least one pass, and no check that is `hold` or `insufficient`."""
    statuses = {check.status for check in checks}
    if "hold" in statuses:
        return "hold"
    if "pass" in statuses and "insufficient" not in statuses:
        return "ship"
    return "insufficient"


def status_rank(status: Status) -> int:
    """Return a sort key that puts the most severe status first: `hold` is 0."""
    return get_args(Status).index(status)


def judge_at_least(rate: Rate, strict: Rate, threshold: float) -> Status:
    """Judge a rate that must reach `threshold`. `strict` has the wider bounds that a hold needs."""
    if rate.lower >= threshold:
        return "pass"
    if strict.upper < threshold:
        return "hold"
    return "insufficient"


def judge_at_most(rate: Rate, strict: Rate, threshold: float) -> Status:
    """Judge a rate that must not exceed `threshold`. `strict` has the wider bounds that a hold needs."""
    if rate.upper <= threshold:
        return "pass"
    if strict.lower > threshold:
        return "hold"
    return "insufficient"


def checks_by_scenario(checks: Iterable[Check], task: str) -> dict[str, list[Check]]:
    """Group a task's checks on scenarios by the scenario's id."""
    groups: dict[str, list[Check]] = {}
    for check in checks:
        if check.task == task and check.subject and check.kind in _SCENARIO_KINDS:
            groups.setdefault(check.scenario, []).append(check)
    return groups


def add_trial_questions(record: dict[str, Any]) -> dict[str, Any]:
    """Migrate a record's checks from format 1, where only a check's name said what it asked of the trials."""
    checks = []
    for check in record["checks"]:
        kind, *rest = check["name"].removesuffix(f"@{check['task']}").split("/")
        if kind in ("trials", "score"):
            measure = "success" if kind == "trials" else rest.pop(0)
            stratum = "/".join(rest) or None
            check = check | {"question": {"measure": measure, "stratum": stratum}}
        checks.append(check)
    return record | {"checks": checks}
