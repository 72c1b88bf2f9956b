"""A scenario as its YAML file gives it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_serializer, field_validator

from simgate.documents import Document, KeyProblem, Keys, Name, as_list, is_stored
from simgate.errors import suggest
from simgate.faults.base import ONSET, TIMING
from simgate.faults.catalogue import FAULTS
from simgate.faults.content import SHAPES, PartShape
from simgate.hashing import hash_value
from simgate.scenarios import shapes
from simgate.scenarios.values import Identified, Value, parse_value
from simgate.settings import Count, Share
from simgate.tasks.registry import TASKS
from simgate.tasks.spec import TaskSpec
from simgate.text import slug, some


@dataclass(frozen=True)
class FaultSpec:
    name: str
    target: str
    values: Mapping[str, Value]
    after: str = ""
    options: tuple[str, ...] = ()
    """The shapes that it chooses among."""

    def written(self) -> dict[str, object]:
        values = {key: value.written() for key, value in self.values.items()}
        options = shapes.written_shapes(self.options) if self.options else {}
        return {"target": self.target, **values, **options} | ({"after": self.after} if self.after else {})

    def __str__(self) -> str:
        values = [
            f"{name} {' to '.join(f'{end:.4g}' for end in dict.fromkeys(value.bounds))}"
            for name, value in self.values.items()
        ]
        values += [shapes.describe_shapes(self.options)] if self.options else []
        values += [f"after the {self.after}"] if self.after else []
        return f"{self.name}{f' on {self.target}' * (self.target != self.name)}: {', '.join(values)}"


def write_faults(specs: Iterable[FaultSpec]) -> dict[str, object]:
    by_name: dict[str, list[object]] = {}
    for spec in specs:
        by_name.setdefault(spec.name, []).append(spec.written())
    return {name: entries if len(entries) > 1 else entries[0] for name, entries in by_name.items()}


class Accept(Document):
    """Thresholds. One that is left out comes from params.yaml."""

    success_at_least: Share | None = None
    violations_at_most: Share | None = None


class Reproduction(Document):
    """How often the checkpoint that failed in the field failed in the same way here, on fresh seeds."""

    checkpoint: str
    cause: str
    episodes: Count
    reproduced: int = Field(ge=0)
    nominal: int = Field(ge=0)
    """The same count with no fault."""


class Scenario(Document):
    format: Literal[1] = 1
    id: Name
    task: str
    description: str = ""
    purpose: Literal["evaluation", "safety", "data"] = "evaluation"
    hazards: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    incidents: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    neighbour_of: Name | None = None
    reproduction: Reproduction | None = None
    mirrors: str | None = None
    condition: str | None = Field(default=None, validate_default=True)
    """For a task whose episodes are imported: what their files call it."""
    faults: Any = ()
    accept: Accept | None = None
    informs_only: bool = False
    episodes: Count | None = None
    time_limit_s: float | None = Field(default=None, gt=0)

    @field_validator("task")
    @classmethod
    def _known_task(cls, task: str, info: ValidationInfo) -> str:
        if not is_stored(info) and task not in TASKS:
            raise ValueError(f"there is no task '{task}'. {suggest(task, TASKS)}")
        return task

    @field_validator("mirrors")
    @classmethod
    def _stratum(cls, stratum: str) -> str:
        if not slug(stratum):
            raise ValueError("it takes the name of a stratum, such as nominal.")
        return slug(stratum)

    @field_validator("condition")
    @classmethod
    def _of_imports(cls, condition: str | None, info: ValidationInfo) -> str | None:
        if is_stored(info) or "task" not in info.data:
            return condition
        if TASKS[info.data["task"]].kind == "imported":
            return slug(condition or info.data.get("id", ""))
        if condition:
            raise ValueError("that is for a task whose episodes are imported.")
        return None

    @field_validator("time_limit_s")
    @classmethod
    def _within_the_tasks(cls, limit_s: float, info: ValidationInfo) -> float | None:
        spec = TASKS[info.data["task"]].spec if "task" in info.data and not is_stored(info) else None
        if spec and not spec.period_s <= limit_s <= spec.time_limit_s:
            raise ValueError(f"it takes {spec.period_s:g} to {spec.time_limit_s:g}, which is the task's own limit.")
        return None if spec and limit_s == spec.time_limit_s else limit_s

    @field_validator("informs_only")
    @classmethod
    def _no_thresholds(cls, informs_only: bool, info: ValidationInfo) -> bool:
        if informs_only and info.data.get("accept"):
            raise ValueError("a scenario that only informs has no thresholds. Remove this line or `accept`.")
        return informs_only

    @field_validator("faults")
    @classmethod
    def _parse_faults(cls, found: object, info: ValidationInfo) -> tuple[FaultSpec, ...]:
        if "task" not in info.data:
            return ()  # The task's own error comes first.
        if is_stored(info) and isinstance(found, dict):
            return _stored_faults(found)
        return parse_faults(found, TASKS[info.data["task"]].spec, (info.context or {}).get("folder"))

    @field_serializer("faults")
    def _write_faults(self, specs: tuple[FaultSpec, ...]) -> dict[str, object]:
        return write_faults(specs)

    @property
    def fault_specs(self) -> tuple[FaultSpec, ...]:
        specs: tuple[FaultSpec, ...] = self.faults
        return specs

    def idle_faults(self, taken: Collection[str]) -> list[str]:
        """Those that cannot touch a policy which takes these observations."""
        return [
            f"{s.name} on {s.target}"
            for s in self.fault_specs
            if not TASKS[self.task].spec.reaches(s.name, s.target, taken)
        ]

    @cached_property
    def conditions(self) -> str:
        """A hash of what decides its episodes. Its name, thresholds and notes are no part of it."""
        return hash_value(
            [self.task, self._write_faults(self.faults), *filter(None, [self.time_limit_s, self.condition])]
        )


def _stored_faults(written: Mapping[str, Any]) -> tuple[FaultSpec, ...]:
    """Read faults as `write_faults` wrote them. They were checked then, so today's catalogue has no say."""
    specs = []
    for name, entries in written.items():
        for entry in entries if isinstance(entries, list) else [entries]:
            options = shapes.parse_shapes([name], entry, None) if "shape" in entry or "corners" in entry else ()
            labels = ("target", "after", "shape", "corners")
            values = {key: parse_value(value) for key, value in entry.items() if key not in labels}
            specs.append(FaultSpec(name, entry["target"], values, entry.get("after", ""), options))
    return tuple(specs)


def parse_faults(found: object, task: TaskSpec, folder: Path | None = None) -> tuple[FaultSpec, ...]:
    """`folder` is where a mesh is looked for."""
    if not isinstance(found, dict):
        raise ValueError("it takes one line for each fault, such as `payload: {mass_kg: 0.8}`.")
    specs: dict[tuple[str, str], FaultSpec] = {}
    for name, entries in found.items():
        if name not in FAULTS:
            raise KeyProblem([name], f"unknown fault. {suggest(str(name), FAULTS)}")
        many = isinstance(entries, list) and entries
        for index, entry in enumerate(entries if many else [entries]):
            keys = [name, index] if many else [name]
            spec = _parse_fault(keys, name, entry, task, folder)
            if specs.setdefault((name, spec.target), spec) is not spec:
                raise KeyProblem(keys, f"the target '{spec.target}' has this fault twice.")
    hulls = [spec.target for spec in specs.values() if spec.options and spec.options[0] not in SHAPES]
    if any(("part_size", target) in specs for target in hulls):
        raise KeyProblem(["part_size"], "no engine can resize a mesh for each episode. Give the mesh a `scale`.")
    return tuple(specs[key] for key in sorted(specs))


def _parse_fault(keys: Keys, name: str, entry: Any, task: TaskSpec, folder: Path | None) -> FaultSpec:
    fault = FAULTS[name]
    targets = task.targets(name)
    quantities, others = fault.all_quantities(), ["target"] if fault.sets_start else ["target", "after"]
    others += shapes.SCHEMA if fault is PartShape else []
    if not targets:
        able = some([other for other in FAULTS if task.targets(other)], 50) or "none"
        raise KeyProblem(keys, f"the task {task.name} cannot apply this fault. It can apply: {able}.")
    if not isinstance(entry, dict) or not entry.keys() - {"target"}:
        raise KeyProblem(keys, f"it needs values, as in {{{next(iter(quantities), 'shape')}: ...}}.")
    target, values = entry.get("target", targets[0]), {}
    if target not in targets:
        raise KeyProblem([*keys, "target"], f"{name} cannot act on '{target}'. {suggest(str(target), targets)}")
    for key in entry.keys() - {*others, *quantities}:
        if key in (*TIMING, "after"):
            raise KeyProblem([*keys, key], f"{name} says how an episode starts, so it has no onset and no duration.")
        raise KeyProblem([*keys, key], f"unknown key. {suggest(str(key), [*others, *quantities])}")
    after = entry.get("after", fault.after)
    if after not in (*task.events, fault.after):
        raise KeyProblem([*keys, "after"], f"there is no event '{after}'. {suggest(str(after), task.events)}")
    for key, quantity in quantities.items():
        if key not in entry:
            if quantity.required:
                raise KeyProblem(keys, f"it needs `{key}`: {quantity.meaning.lower()}.")
            continue
        try:
            value = values[key] = parse_value(entry[key])
        except ValueError as error:
            raise KeyProblem([*keys, key], str(error)) from error
        if isinstance(value, Identified):
            if not quantity.measured or quantity.measured_on not in (None, target):
                where = f" but on {quantity.measured_on}" if quantity.measured else ""
                raise KeyProblem([*keys, key], f"`simgate identify` does not measure this{where}. Give a range.")
            continue
        quantity = task.quantity(name, key)
        for bound in value.bounds:
            if not quantity.low <= bound <= quantity.high:
                raise KeyProblem([*keys, key], f"{bound:g} is outside {quantity.low:g} to {quantity.high:g}.")
    if ONSET in values and values[ONSET].bounds[1] >= task.time_limit_s:
        raise KeyProblem([*keys, ONSET], f"an episode ends at {task.time_limit_s:g} s, so the fault might never begin.")
    if fault.quantities and fault.quantities.keys().isdisjoint(values):
        raise KeyProblem(keys, f"it needs one of {', '.join(fault.quantities)}.")
    return FaultSpec(
        name, target, values, after, shapes.parse_shapes(keys, entry, folder) if fault is PartShape else ()
    )
