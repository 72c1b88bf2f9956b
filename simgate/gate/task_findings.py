"""Say for each task what a decision has shown, and whether that rests on real trials or on simulation alone."""

from collections.abc import Sequence
from typing import Literal

from simgate.gate.checks.check import Check, Status, status_rank
from simgate.gate.families import Family
from simgate.gate.rates import Rate
from simgate.system.text import count, percent
from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import RecordPart


class TaskFinding(RecordPart):
    """What a decision has shown for one task."""

    family: str | None
    """None for a task that is gated alone."""
    status: Status
    """`hold` or `insufficient` if one of the task's own checks is, and otherwise `pass`."""
    success: Rate | None
    """The simulated success in the scenario where its lower bound is lowest."""
    violations: Rate | None
    """The simulated violations in the scenario where their upper bound is highest."""
    trials: Rate | None
    """The success in its own trials, with the bounds that those give by themselves."""
    rests_on: Literal["trials", "simulation"]
    """What has to show the task's own success rate."""
    statement: str


def find_for_task(task: str, family: str | None, checks: Sequence[Check]) -> TaskFinding:
    """Sum up the checks of one task."""
    own_checks = [check for check in checks if check.task == task]
    statuses: list[Status] = [check.status for check in own_checks if check.status in ("hold", "insufficient")]
    statuses.append("pass")
    success = min(_rates(own_checks, "success"), key=lambda rate: rate.lower, default=None)
    violations = max(_rates(own_checks, "violations"), key=lambda rate: rate.upper, default=None)
    trial_checks = [
        check
        for check in own_checks
        if check.question and check.question.measure == SUCCESS and check.question.stratum is None
    ]
    trials = trial_checks[0].rate if trial_checks else None
    return TaskFinding(
        family=family,
        status=min(statuses, key=status_rank),
        success=success,
        violations=violations,
        trials=trials,
        rests_on="simulation" if family else "trials",
        statement=f"{_describe_simulation(success, violations)} {_describe_trials(trials, family)}",
    )


def check_basis(family: Family, level: str) -> Check:
    """Say what the family's trials leave to the simulator, whose level for the family is `level`."""
    trust = "has been validated" if level == "gate" else "has not been validated"
    reason = (
        f"Trials bound only the mean of its {count(len(family.tasks), 'task')}. Each task's own rates rest on "
        f"simulation alone, and the simulator {trust} on them."
    )
    return Check(name="basis", status="info", reason=reason)


def _rates(checks: Sequence[Check], kind: str) -> list[Rate]:
    return [check.rate for check in checks if check.kind == kind and check.rate]


def _describe_simulation(success: Rate | None, violations: Rate | None) -> str:
    if not success:
        return "No scenario has thresholds."
    text = f"In each scenario with thresholds, its simulated success is at least {percent(success.lower)}"
    if violations:
        text += f" and its violations are at most {percent(violations.upper)}"
    return f"{text}."


def _describe_trials(trials: Rate | None, family: str | None) -> str:
    if trials and trials.finished:
        text = f"Its trials succeeded in {trials}, which by itself shows at least {percent(trials.lower)}."
    else:
        text = "No trial of its own has been judged on success."
    if family:
        text += f" Beyond that and the mean of {family}, its success rests on simulation alone."
    return text
