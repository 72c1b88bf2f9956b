"""Custom checks, which a team writes as plug-ins. A custom check can only add a reason not to ship."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import polars as pl

from simgate.errors import InputError, describe_error, exits_as_errors
from simgate.gate.checks.check import Check, status_rank
from simgate.workspace.registration import Plugin, find_plugins

KIND = "plugin"
_OBJECTION_STATUSES = ("hold", "insufficient", "warn")
_MAX_REASON_LENGTH = 2000


@dataclass(frozen=True)
class TaskEvidence:
    """What a custom check is shown, for one of the candidate's tasks."""

    task: str
    candidate: str
    """The candidate's name."""
    episodes: pl.DataFrame
    """The candidate's episodes that the gate judges, with the columns of `simgate rollout --out`."""
    baseline_episodes: pl.DataFrame
    """The baseline's episodes on the same seeds. The table is empty if there is no baseline."""
    trials: pl.DataFrame
    """The candidate's held-out trials."""


@dataclass(frozen=True)
class Objection:
    """Something that a custom check has against the candidate. `hold` and `insufficient` both rule out `ship`."""

    status: Literal["hold", "insufficient", "warn"]
    reason: str


class GateCheck(ABC):
    """The base class of a custom check. The gate makes one and calls `judge` for each of the candidate's tasks."""

    name: ClassVar[str]

    @abstractmethod
    def judge(self, evidence: TaskEvidence) -> Iterable[Objection]:
        """Yield each objection. With none, the check passes."""


def find_check_plugins(folder: Path) -> dict[str, Plugin]:
    """Return the custom checks by name. Raise InputError for one that is not a complete GateCheck."""
    plugins = find_plugins(folder, "check")
    for plugin in plugins.values():
        if not issubclass(plugin.registered, GateCheck) or plugin.registered.__abstractmethods__:
            raise InputError(f"{plugin.origin}: {plugin.name} must derive from GateCheck, and have a method `judge`.")
    return plugins


def check_with_plugins(
    recorded: Mapping[str, str], plugins: Mapping[str, Plugin], build_evidence: Callable[[], TaskEvidence]
) -> Iterator[Check]:
    """Run the custom checks that the decision's acceptance criteria name.

    `recorded` is the criteria's `plugins`: the hash of each plug-in's code, by KIND/NAME. The evidence is built
    afresh for each check.
    """
    for label, sha256 in recorded.items():
        kind, _, name = label.partition("/")
        if kind != "check":
            continue
        if name not in plugins or not plugins[name].sha256.startswith(sha256):
            objections = [Objection("insufficient", "Its code is missing, or has changed since this run began.")]
        else:
            objections = _collect_objections(plugins[name].registered, build_evidence())
        if objections:
            status = min((objection.status for objection in objections), key=status_rank)
            reasons = " ".join(objection.reason for objection in objections)
            reason = f"The team's check {name} says: {reasons}"
            yield Check(name=f"{KIND}/{name}", status=status, reason=reason[:_MAX_REASON_LENGTH])
        else:
            yield Check(name=f"{KIND}/{name}", status="pass", reason=f"The team's check {name} has no objection.")


def _collect_objections(check_class: Any, evidence: TaskEvidence) -> list[Objection]:
    """Run a custom check, and return its objections.

    A check that fails has not shown that all is well, so its failure is an objection too. What it objected to before
    that still counts.
    """
    objections = []
    try:
        for objection in _run_judge(check_class, evidence):
            if not isinstance(objection, Objection) or objection.status not in _OBJECTION_STATUSES:
                statuses = ", ".join(_OBJECTION_STATUSES)
                raise InputError(f"it gave {objection!r:.60}, which is no Objection with one of {statuses}")
            objections.append(Objection(objection.status, str(objection.reason)))
    except Exception as error:
        objections.append(Objection("insufficient", f"It failed: {describe_error(error)}."))
    return objections


def _run_judge(check_class: Any, evidence: TaskEvidence) -> Iterator[object]:
    """Yield all that `judge` yields or returns, so that an objection counts however it is handed over."""
    with exits_as_errors():
        result = check_class().judge(evidence)
        if result is None:
            raise InputError("`judge` returned None. Have it `yield` each Objection, or return a list of them")
        if isinstance(result, Objection):
            returned = result
        else:
            returned = yield from result  # A generator may end with `return Objection(...)`.
    if isinstance(returned, list | tuple):
        yield from returned
    elif returned is not None:
        yield returned
