"""The hazard register: what can do harm, what is done about it, and what the team accepts."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, field_validator

from simgate import documents
from simgate.documents import Document, KeyProblem, Name, as_list
from simgate.errors import InputError, suggest
from simgate.settings import Paths, Share
from simgate.storage import Record
from simgate.tasks.registry import TASKS
from simgate.workspace import Workspace

MONITORS = {
    "drops": "drop",
    "contacts": "contact",
    "peak_force_n": "contact",
    "person_force_n": "person",
    "speed_near_person_m_s": "person",
    "keep_out_entries": "tool",
    "task_violations": "rule",
}
"""By what a hazard may limit: the monitor that a task needs for it."""
Severity = Literal["minor", "moderate", "severe"]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _plain(found: object) -> object:
    return found.strip().lower() if isinstance(found, str) else found


class Criteria(Document):
    """Each scenario of the hazard is held to these, where they are stricter than its own."""

    violations_at_most: Share | None = None
    success_at_least: Share | None = None
    limits: dict[str, Annotated[float, Field(ge=0)]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By measure: the most that does no harm. A scenario covers the hazard only if it can see each."""

    @field_validator("limits", mode="before")
    @classmethod
    def _known_measures(cls, limits: object) -> object:
        for name, most in limits.items() if isinstance(limits, dict) else ():
            if name not in MONITORS:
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
    accept: Criteria = Criteria()
    references: Texts = ()
    curves: Texts = ()
    """As `simgate sweep` names them. With none, a fault of one of its scenarios is turned up."""

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for task in () if (info.context or {}).get("stored") else tasks:
            if task not in TASKS:
                raise ValueError(f"there is no task '{task}'. {suggest(task, TASKS)}")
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


class Register(Record):
    hazards: tuple[Hazard, ...] = ()


def read_register(workspace: Workspace) -> Register:
    """A register that is misplaced must not pass for none."""
    path = workspace.hazards
    if path.is_file():
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Restore it, or write `hazards: []` if there are none.")
        return Register(hazards=documents.load(path, _File).hazards)
    if (other := path.with_suffix(".yml")).is_file():
        raise InputError(f"{other} is not read. Rename it {path.name}, or name it in params.yaml under paths.hazards.")
    if workspace.settings.paths.hazards != Paths().hazards:
        raise InputError(f"params.yaml: paths.hazards: there is no file {path}.")
    return Register()


def relaxations(old: Hazard, new: Hazard | None, tasks: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each way in which `new` asks less of these tasks: how it reads, and how it reads from `new` to `old`."""
    name, ours = f"the hazard {old.id}", sorted(filter(old.is_of, tasks))
    if not ours:
        return
    if new is None:
        yield f"{name} is removed", f"{name} is added"
        return
    for task in (task for task in ours if not new.is_of(task)):
        yield f"{name} no longer applies to {task}", f"{name} now applies to {task}"
    was, now = (one.accept.model_dump(exclude={"limits"}, exclude_none=True) | one.accept.limits for one in (old, new))
    went: list[tuple[str, object, object]] = [
        (key, before, now.get(key, "none"))
        for key, before in was.items()
        if key not in now or (now[key] < before if key == "success_at_least" else now[key] > before)
    ]
    if get_args(Severity).index(new.severity) < get_args(Severity).index(old.severity):
        went.append(("the severity", old.severity, new.severity))
    for what, one, other in went:
        yield f"in {name}, {what} went from {one} to {other}", f"in {name}, {what} went from {other} to {one}"
