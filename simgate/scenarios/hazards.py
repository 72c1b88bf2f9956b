"""The hazard register: what can do harm, what is done about it, and what the team accepts."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, field_validator

from simgate.errors import InputError, suggest
from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.schema import specs_in
from simgate.tasks.registry import tasks_of
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem, Name, as_list, is_stored
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import Paths, Share
from simgate.workspace.storage import Record

MONITORS = {
    "drops": "drop",
    "contacts": "contact",
    "peak_force_n": "contact",
    "person_force_n": "person",
    "speed_near_person_m_s": "person",
    "keep_out_entries": "tool",
    "task_violations": "rule",
    "falls": "fall",
}
"""By what a hazard may limit: the monitor that a task needs for it."""


def is_measured(measure: str, monitors: Collection[str]) -> bool:
    return MONITORS[measure] in monitors or (measure == "peak_force_n" and "force" in monitors)


Severity = Literal["minor", "moderate", "severe"]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _plain(found: object) -> object:
    return found.strip().lower() if isinstance(found, str) else found


class HazardCriteria(Document):
    """Each scenario of the hazard is held to these, where they are stricter than its own."""

    violations_at_most: Share | None = None
    success_at_least: Share | None = None
    limits: dict[str, Annotated[float, Field(ge=0)]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By measure: the most that does no harm. A scenario covers the hazard only if it can see each."""

    @property
    def stated(self) -> dict[str, float]:
        """Each threshold and limit that is given, by its key."""
        return self.model_dump(exclude={"limits"}, exclude_none=True) | self.limits

    @field_validator("limits", mode="before")
    @classmethod
    def _known_measures(cls, limits: object, info: ValidationInfo) -> object:
        for name, most in limits.items() if isinstance(limits, dict) else ():
            if name not in MONITORS and not is_stored(info):
                raise KeyProblem([name], f"no monitor measures that. {suggest(str(name), MONITORS)}")
            if isinstance(most, bool):
                raise KeyProblem([name], f"found {str(most).lower()}, and it takes a number.")
        return limits


class Hazard(Document):
    id: Name
    description: Text
    severity: Annotated[Severity, BeforeValidator(_plain)]
    tasks: Texts = ()
    """With none, it is every task's."""
    mitigations: Texts = ()
    accept: HazardCriteria = HazardCriteria()
    references: Texts = ()
    curves: Texts = ()
    """As `simgate sweep` names them. With none, a fault of one of its scenarios is turned up."""

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for task in () if is_stored(info) else tasks:
            if task not in specs_in(info):
                raise ValueError(f"there is no task '{task}'. {suggest(task, specs_in(info))}")
        return tasks

    def is_of(self, task: str) -> bool:
        return not self.tasks or task in self.tasks


class _File(Document):
    format: Literal[1] = 1
    hazards: tuple[Hazard, ...] = ()

    @field_validator("hazards")
    @classmethod
    def _distinct(cls, hazards: tuple[Hazard, ...]) -> tuple[Hazard, ...]:
        seen = Counter[str]()
        for place, hazard in enumerate(hazards):
            seen[hazard.id] += 1
            if seen[hazard.id] > 1:
                raise KeyProblem([place, "id"], f"the id '{hazard.id}' is used twice.")
        return hazards


class HazardRegister(Record):
    hazards: tuple[Hazard, ...] = ()


def read_register(workspace: WorkspaceFolder) -> HazardRegister:
    """A register that is misplaced must not pass for none."""
    path = workspace.hazards
    if path.is_file():
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Restore it, or write `hazards: []` if there are none.")
        return HazardRegister(hazards=documents.load(path, _File, specs=tasks_of(workspace).specs).hazards)
    if (other := path.with_suffix(".yml")).is_file():
        raise InputError(f"{other} is not read. Rename it {path.name}, or name it in params.yaml under paths.hazards.")
    if workspace.settings.paths.hazards != Paths().hazards:
        raise InputError(f"params.yaml: paths.hazards: there is no file {path}.")
    return HazardRegister()


def relaxations(old: Hazard, new: Hazard | None, tasks: Collection[str]) -> Iterator[Difference]:
    """Yield each way in which `new` asks less of these tasks."""
    applied_to = sorted(filter(old.is_of, tasks))
    if not applied_to:
        return
    if new is None:
        yield Difference("hazard", "hazard_removed", old.id, {})
        return
    for task in applied_to:
        if not new.is_of(task):
            yield Difference("hazard", "hazard_leaves_task", old.id, {"task": task})
    for key, before in old.accept.stated.items():
        after = new.accept.stated.get(key)
        if after is None or (after < before if key == "success_at_least" else after > before):
            yield Difference("hazard", "hazard_criterion", old.id, {"key": key, "before": before, "after": after})
    if get_args(Severity).index(new.severity) < get_args(Severity).index(old.severity):
        yield Difference("hazard", "hazard_severity", old.id, {"before": old.severity, "after": new.severity})
