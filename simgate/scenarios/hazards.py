"""The hazard register: what can do harm, what is done about it, and what the team accepts."""

from collections.abc import Collection, Iterator
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, StringConstraints, ValidationInfo, field_validator

from simgate.errors import InputError, as_clause, suggest
from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.ranges import is_looser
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
"""For each measure that a hazard may limit, the monitor that a task needs in order to measure it."""


def is_measured(measure: str, monitors: Collection[str]) -> bool:
    """Return whether a task with these monitors can measure this."""
    return MONITORS[measure] in monitors or (measure == "peak_force_n" and "force" in monitors)


Severity = Literal["minor", "moderate", "severe"]
_SEVERITIES_MILDEST_FIRST = get_args(Severity)
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _normalise_word(written: object) -> object:
    return written.strip().lower() if isinstance(written, str) else written


class HazardCriteria(Document):
    """The criteria that each scenario of the hazard must meet, where they are stricter than its own."""

    violations_at_most: Share | None = None
    success_at_least: Share | None = None
    limits: dict[str, Annotated[float, Field(ge=0)]] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The highest harmless value of each measure. A scenario covers the hazard only if it can measure them all."""

    @property
    def stated_limits(self) -> dict[str, float]:
        """Each threshold and limit that is given, by its key."""
        return self.model_dump(exclude={"limits"}, exclude_none=True) | self.limits

    @field_validator("limits", mode="before")
    @classmethod
    def _known_measures(cls, limits: object, info: ValidationInfo) -> object:
        if not isinstance(limits, dict):
            return limits  # pydantic reports the wrong type.
        for name, limit in limits.items():
            if name not in MONITORS and not is_stored(info):
                raise KeyProblem([name], f"no monitor measures that. {suggest(str(name), MONITORS)}")
            if isinstance(limit, bool):
                raise KeyProblem([name], f"found {str(limit).lower()}, and it takes a number.")
        return limits


class Hazard(Document):
    """One way in which the robot can do harm, with its mitigations and the risk that the team accepts."""

    id: Name
    description: Text
    severity: Annotated[Severity, BeforeValidator(_normalise_word)]
    tasks: Texts = ()
    """The tasks to which it applies. If empty, it applies to every task. A file may select them as a scenario does."""
    mitigations: Texts = ()
    accept: HazardCriteria = HazardCriteria()
    references: Texts = ()
    curves: Texts = ()
    """The fault parameters to sweep, as `simgate sweep` names them. If empty, one is chosen from its scenarios."""

    @field_validator("tasks")
    @classmethod
    def _known_tasks(cls, tasks: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if is_stored(info):
            return tasks
        if not tasks:
            return tasks
        registry = (info.context or {}).get("tasks")
        if registry is None:
            for task in tasks:
                if task not in specs_in(info):
                    raise ValueError(f"there is no task '{task}'. {suggest(task, specs_in(info))}")
            return tasks
        try:
            return tuple(registry.select(tasks))
        except InputError as error:
            raise ValueError(as_clause(error)) from error

    def applies_to(self, task: str) -> bool:
        """Return whether the hazard applies to this task."""
        return not self.tasks or task in self.tasks


class _File(Document):
    """The register as people write it."""

    format: Literal[1] = 1
    hazards: tuple[Hazard, ...] = ()

    @field_validator("hazards")
    @classmethod
    def _distinct_ids(cls, hazards: tuple[Hazard, ...]) -> tuple[Hazard, ...]:
        used_ids = set()
        for index, hazard in enumerate(hazards):
            if hazard.id in used_ids:
                raise KeyProblem([index, "id"], f"the id '{hazard.id}' is used twice.")
            used_ids.add(hazard.id)
        return hazards


class HazardRegister(Record):
    """The workspace's hazards, as the pipeline stores them."""

    hazards: tuple[Hazard, ...] = ()


def read_hazard_register(workspace: WorkspaceFolder) -> HazardRegister:
    """Read the hazard register. A workspace may have none, but an empty or misplaced file is an error."""
    path = workspace.hazards
    if path.is_file():
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Restore it, or write `hazards: []` if there are none.")
        file = documents.load(path, _File, tasks=tasks_of(workspace))
        return HazardRegister(hazards=file.hazards)
    misnamed = path.with_suffix(".yml")
    if misnamed.is_file():
        raise InputError(
            f"{misnamed} is not read. Rename it {path.name}, or name it in params.yaml under paths.hazards."
        )
    if workspace.settings.paths.hazards != Paths().hazards:
        raise InputError(f"params.yaml: paths.hazards: there is no file {path}.")
    return HazardRegister()


def relaxations(old: Hazard, new: Hazard | None, tasks: Collection[str]) -> Iterator[Difference]:
    """Yield each way in which the hazard `new` asks less of these tasks than `old`. It is None if it was removed."""
    old_tasks = sorted(task for task in tasks if old.applies_to(task))
    if not old_tasks:
        return
    if new is None:
        yield Difference("hazard", "hazard_removed", old.id, {})
        return
    for task in old_tasks:
        if not new.applies_to(task):
            yield Difference("hazard", "hazard_leaves_task", old.id, {"task": task})
    for key, before in old.accept.stated_limits.items():
        after = new.accept.stated_limits.get(key)
        if is_looser(before, after, is_minimum=key == "success_at_least"):
            yield Difference("hazard", "hazard_criterion", old.id, {"key": key, "before": before, "after": after})
    if _SEVERITIES_MILDEST_FIRST.index(new.severity) < _SEVERITIES_MILDEST_FIRST.index(old.severity):
        yield Difference("hazard", "hazard_severity", old.id, {"before": old.severity, "after": new.severity})
