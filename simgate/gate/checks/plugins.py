"""A team's own checks. One can only add a reason not to ship."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import polars as pl

from simgate.errors import InputError, describe, exits_as_errors
from simgate.gate.checks.check import Check, gravest
from simgate.workspace.registration import Plugin, find_plugins

KIND = "plugin"
_STATUSES = ("hold", "insufficient", "warn")


@dataclass(frozen=True)
class TaskEvidence:
    """What a check is shown, for one of the candidate's tasks."""

    task: str
    candidate: str
    """Its name."""
    episodes: pl.DataFrame
    """The candidate's episodes that the gate judges, with the columns of `simgate rollout --out`."""
    baseline_episodes: pl.DataFrame
    """The baseline's on the same seeds. It is empty where there is no baseline."""
    trials: pl.DataFrame
    """The candidate's held-out trials."""


@dataclass(frozen=True)
class Objection:
    status: Literal["hold", "insufficient", "warn"]
    reason: str


class GateCheck(ABC):
    name: ClassVar[str]

    @abstractmethod
    def judge(self, evidence: TaskEvidence) -> Iterable[Objection]:
        """Yield each objection. With none, the check passes."""


def find_check_plugins(folder: Path) -> dict[str, Plugin]:
    plugins = find_plugins(folder, "check")
    for plugin in plugins.values():
        if not issubclass(plugin.registered, GateCheck) or plugin.registered.__abstractmethods__:
            raise InputError(f"{plugin.origin}: {plugin.name} must derive from GateCheck, and have a method `judge`.")
    return plugins


def check_with_plugins(
    recorded: Mapping[str, str], plugins: Mapping[str, Plugin], show: Callable[[], TaskEvidence]
) -> Iterator[Check]:
    """Run the checks that the decision's standard names. `recorded` is the standard's `plugins`."""
    for label, sha256 in recorded.items():
        kind, _, name = label.partition("/")
        if kind != "check":
            continue
        if name not in plugins or not plugins[name].sha256.startswith(sha256):
            objections = [Objection("insufficient", "Its code is missing, or is no longer what this run began with.")]
        else:
            objections = _objections(plugins[name].registered, show())
        if objections:
            reasons = " ".join(objection.reason for objection in objections)
            status = min((objection.status for objection in objections), key=gravest)
            yield Check(name=f"{KIND}/{name}", status=status, reason=f"The team's check {name} says: {reasons}"[:2000])
        else:
            yield Check(name=f"{KIND}/{name}", status="pass", reason=f"The team's check {name} has no objection.")


def _yielded_and_returned(check: Any, evidence: TaskEvidence) -> Iterator[object]:
    """An objection counts however `judge` hands it over."""
    with exits_as_errors():
        judged = check().judge(evidence)
        if judged is None:
            raise InputError("`judge` returned None. Have it `yield` each Objection, or return a list of them")
        returned = judged if isinstance(judged, Objection) else (yield from judged)
    if returned is not None:
        yield from returned if isinstance(returned, list | tuple) else [returned]


def _objections(check: Any, evidence: TaskEvidence) -> list[Objection]:
    """A check that fails has not shown that all is well. What it objected to before that still counts."""
    objections = []
    try:
        for objection in _yielded_and_returned(check, evidence):
            if not isinstance(objection, Objection) or objection.status not in _STATUSES:
                raise InputError(f"it gave {objection!r:.60}, which is no Objection with one of {', '.join(_STATUSES)}")
            objections.append(Objection(objection.status, str(objection.reason)))
    except Exception as error:
        objections.append(Objection("insufficient", f"It failed: {describe(error)}."))
    return objections
