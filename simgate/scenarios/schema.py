"""A scenario as its YAML file gives it."""

import operator
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_serializer, field_validator, model_validator

from simgate.documents import Document, KeyProblem, Keys, Name, as_list, is_stored
from simgate.errors import suggest
from simgate.faults.base import ONSET, TIMING, FaultKey, label_of
from simgate.faults.content import SHAPES, PartShape
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.faults.sensing import AXIS, SensorBias
from simgate.hashing import hash_value
from simgate.scenarios import shapes
from simgate.scenarios.values import Choice, Identified, Value, parse_value
from simgate.settings import Count, Share
from simgate.tasks.registry import Specs, zoo_specs
from simgate.tasks.spec import TaskSpec
from simgate.text import slug, some

PARAMETERS = "parameters"
MOST_REPEATS = 9
"""Of one fault on one target."""


@dataclass(frozen=True)
class FaultSpec:
    name: str
    target: str
    values: Mapping[str, Value]
    after: str = ""
    options: tuple[str, ...] = ()
    """The shapes that it chooses among."""
    nth: int = 1
    """Counts from 1, where a scenario gives the same fault to one target several times."""

    @property
    def label(self) -> str:
        return label_of(self.target, self.nth)

    @property
    def key(self) -> FaultKey:
        return self.name, self.label

    def written(self) -> dict[str, object]:
        values = {key: value.written() for key, value in self.values.items()}
        options = shapes.written_shapes(self.options) if self.options else {}
        return {"target": self.target, **values, **options} | ({"after": self.after} if self.after else {})

    def __str__(self) -> str:
        values = [
            f"{name} {' to '.join(f'{end:.4g}' for end in dict.fromkeys(value.bounds))}"
            for name, value in self.values.items()
        ]
        if self.name == PARAMETER:
            return values[0].replace(VALUE, self.target, 1)
        values += [shapes.describe_shapes(self.options)] if self.options else []
        values += [f"after the {self.after}"] if self.after else []
        return f"{self.name}{f' on {self.label}' * (self.label != self.name)}: {', '.join(values)}"


def write_faults(specs: Iterable[FaultSpec]) -> dict[str, object]:
    """Write them as `parse_faults` reads them. The task's parameters among them go under the key PARAMETERS."""
    by_name: dict[str, list[object]] = {}
    parameters = {}
    for spec in specs:
        if spec.name == PARAMETER:
            parameters[spec.target] = spec.values[VALUE].written()
        else:
            by_name.setdefault(spec.name, []).append(spec.written())
    faults = {name: entries if len(entries) > 1 else entries[0] for name, entries in by_name.items()}
    return faults | ({PARAMETERS: parameters} if parameters else {})


class MetricAccept(Document):
    """Thresholds on a metric's mean over the episodes, in the metric's unit."""

    at_most: float | None = None
    at_least: float | None = None
    worse_by_at_most: float | None = Field(default=None, gt=0)
    """Against the baseline."""

    @model_validator(mode="after")
    def _can_be_met(self) -> "MetricAccept":
        if not self.model_dump(exclude_none=True):
            raise ValueError("give it `at_most`, `at_least` or `worse_by_at_most`.")
        if self.at_most is not None and self.at_least is not None and self.at_least >= self.at_most:
            raise ValueError("no mean lies between `at_least` and `at_most`.")
        return self


class Accept(Document):
    """Thresholds. One that is left out comes from params.yaml."""

    success_at_least: Share | None = None
    violations_at_most: Share | None = None
    metrics: dict[str, MetricAccept] = Field(default={}, exclude_if=operator.not_)


class Reproduction(Document):
    """How often the checkpoint that failed in the field failed in the same way here, on fresh seeds."""

    checkpoint: str
    cause: str
    episodes: Count
    reproduced: int = Field(ge=0)
    nominal: int = Field(ge=0)
    """The same count with no fault."""


def specs_in(info: ValidationInfo) -> Specs:
    """Return the tasks that a document is checked against. With no workspace, those are the zoo's."""
    specs: Specs = (info.context or {}).get("specs") or zoo_specs()
    return specs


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
    parameters: Any = Field(default=(), exclude_if=operator.not_)
    faults: Any = ()
    accept: Accept | None = None
    informs_only: bool = False
    episodes: Count | None = None
    time_limit_s: float | None = Field(default=None, gt=0)

    @classmethod
    def of(cls, spec: TaskSpec, /, **keys: Any) -> "Scenario":
        """Make one for a task, from the keys that its file would have."""
        return cls.model_validate(keys | {"task": spec.name}, context={"specs": {spec.name: spec}})

    @model_validator(mode="before")
    @classmethod
    def _with_parameters_apart(cls, data: Any) -> Any:
        """Take them out of what `write_faults` wrote."""
        if not (isinstance(data, dict) and isinstance(data.get("faults"), dict) and PARAMETERS in data["faults"]):
            return data
        if data.get(PARAMETERS):
            raise KeyProblem(["faults", PARAMETERS], "the scenario has `parameters` twice. Join them.")
        faults = dict(data["faults"])
        return data | {PARAMETERS: faults.pop(PARAMETERS), "faults": faults}

    @field_validator("task")
    @classmethod
    def _known_task(cls, task: str, info: ValidationInfo) -> str:
        if not is_stored(info) and task not in specs_in(info):
            raise ValueError(f"there is no task '{task}'. {suggest(task, specs_in(info))}")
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
        if specs_in(info)[info.data["task"]].imported:
            return slug(condition or info.data.get("id", ""))
        if condition:
            raise ValueError("that is for a task whose episodes are imported.")
        return None

    @field_validator("time_limit_s")
    @classmethod
    def _within_the_tasks(cls, limit_s: float, info: ValidationInfo) -> float | None:
        spec = specs_in(info)[info.data["task"]] if "task" in info.data and not is_stored(info) else None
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
        return parse_faults(found, specs_in(info)[info.data["task"]], (info.context or {}).get("folder"))

    @field_validator("parameters")
    @classmethod
    def _parse_parameters(cls, found: object, info: ValidationInfo) -> tuple[FaultSpec, ...]:
        if "task" not in info.data:
            return ()
        if is_stored(info) and isinstance(found, dict):
            return tuple(FaultSpec(PARAMETER, name, {VALUE: parse_value(value)}) for name, value in found.items())
        return _parse_parameters([], found, specs_in(info)[info.data["task"]])

    @field_validator("accept")
    @classmethod
    def _known_metrics(cls, accept: Accept | None, info: ValidationInfo) -> Accept | None:
        if accept and accept.metrics and "task" in info.data and not is_stored(info):
            task = specs_in(info)[info.data["task"]]
            if task.imported:
                raise KeyProblem(["metrics"], "imported episodes have no metrics.")
            for name, thresholds in accept.metrics.items():
                _check_thresholds(name, thresholds, task)
        return accept

    @field_serializer("parameters")
    def _write_parameters(self, specs: tuple[FaultSpec, ...]) -> object:
        return write_faults(specs).get(PARAMETERS, {})

    @field_serializer("faults")
    def _write_faults(self, specs: tuple[FaultSpec, ...]) -> dict[str, object]:
        return write_faults(specs)

    @property
    def fault_specs(self) -> tuple[FaultSpec, ...]:
        """Its faults, and then its parameters."""
        return (*self.faults, *self.parameters)

    def lighter_bodies(self, task: TaskSpec) -> list[str]:
        """Describe each payload that can make a body lighter than it is, where more mass may have been meant."""
        described = []
        for spec in self.faults:
            usual_kg = task.nominal.get((spec.name, spec.target, "mass_kg"))
            if spec.name == "payload" and usual_kg and spec.values["mass_kg"].bounds[0] < usual_kg[0]:
                described.append(
                    f"In {self.id}, payload sets the whole mass of {spec.target}, and takes it from {usual_kg[0]:.3g} "
                    f"down to {spec.values['mass_kg'].bounds[0]:.3g} kg. To put a load on it, use added_mass."
                )
        return described

    def idle_faults(self, task: TaskSpec, taken: Collection[str]) -> list[str]:
        """Those that cannot touch a policy which takes these observations."""
        idle = (spec for spec in self.fault_specs if not task.reaches(spec.name, spec.target, taken))
        return [f"{spec.name} on {spec.label}" for spec in idle]

    @cached_property
    def conditions(self) -> str:
        """A hash of what decides its episodes. Its name, thresholds and notes are no part of it."""
        return hash_value(
            [self.task, write_faults(self.fault_specs), *filter(None, [self.time_limit_s, self.condition])]
        )


def _check_thresholds(name: str, thresholds: MetricAccept, task: TaskSpec) -> None:
    metrics = task.all_metrics
    if name not in metrics:
        raise KeyProblem(["metrics", name], f"the task {task.name} has no such metric. {suggest(name, metrics)}")
    metric = metrics[name]
    for key, threshold in (("at_most", thresholds.at_most), ("at_least", thresholds.at_least)):
        if threshold is not None and not metric.low < threshold < metric.high:
            raise KeyProblem(
                ["metrics", name, key],
                f"{threshold:g} is not inside the metric's range of {metric.low:g} to {metric.high:g}, so it tests "
                "nothing or can never be shown.",
            )


def _parse_parameters(keys: Keys, found: object, task: TaskSpec) -> tuple[FaultSpec, ...]:
    if not isinstance(found, dict):
        raise KeyProblem(keys, "it takes one line for each parameter, such as `speed_m_s: {uniform: [0.3, 1.0]}`.")
    specs = []
    for name, written in found.items():
        if name not in task.parameters:
            hint = suggest(str(name), task.parameters) if task.parameters else "Declare it in the task's file."
            raise KeyProblem([*keys, name], f"the task {task.name} has no such parameter. {hint}")
        try:
            value = parse_value(written)
        except ValueError as error:
            raise KeyProblem([*keys, name], str(error)) from error
        if isinstance(value, Identified):
            raise KeyProblem([*keys, name], "`simgate identify` does not measure this. Give a range.")
        parameter = task.parameters[name]
        for bound in value.bounds:
            if not parameter.low <= bound <= parameter.high:
                raise KeyProblem([*keys, name], f"{bound:g} is outside {parameter.low:g} to {parameter.high:g}.")
        specs.append(FaultSpec(PARAMETER, name, {VALUE: value}))
    return tuple(sorted(specs, key=lambda spec: spec.target))


def _stored_faults(written: Mapping[str, Any]) -> tuple[FaultSpec, ...]:
    """Read faults as `write_faults` wrote them. They were checked then, so today's catalogue has no say."""
    specs = []
    for name, entries in written.items():
        for entry in entries if isinstance(entries, list) else [entries]:
            options = shapes.parse_shapes([name], entry, None) if "shape" in entry or "corners" in entry else ()
            labels = ("target", "after", "shape", "corners")
            values = {key: parse_value(value) for key, value in entry.items() if key not in labels}
            specs.append(FaultSpec(name, entry["target"], values, entry.get("after", ""), options))
    return tuple(_numbered(specs))


def _numbered(specs: Iterable[FaultSpec]) -> Iterator[FaultSpec]:
    uses: Counter[tuple[str, str]] = Counter()
    for spec in specs:
        uses[spec.name, spec.target] += 1
        yield replace(spec, nth=uses[spec.name, spec.target])


def parse_faults(found: object, task: TaskSpec, folder: Path | None = None) -> tuple[FaultSpec, ...]:
    """`folder` is where a mesh is looked for."""
    if not isinstance(found, dict):
        raise ValueError("it takes one line for each fault, such as `payload: {mass_kg: 0.8}`.")
    specs: list[FaultSpec] = []
    for name, entries in found.items():
        if name == PARAMETERS:
            specs += _parse_parameters([name], entries, task)
            continue
        if not task.faults.is_named(name):
            raise KeyProblem([name], f"unknown fault. {suggest(str(name), task.faults.named)}")
        many = isinstance(entries, list) and entries
        for index, entry in enumerate(entries if many else [entries]):
            keys = [name, index] if many else [name]
            specs.append(_parse_fault(keys, name, entry, task, folder))
            _check_repeats(keys, specs, task)
    hulls = [spec.target for spec in specs if spec.options and spec.options[0] not in SHAPES]
    if any(spec.name == "part_size" and spec.target in hulls for spec in specs):
        raise KeyProblem(["part_size"], "no engine can resize a mesh for each episode. Give the mesh a `scale`.")
    return tuple(sorted(_numbered(specs), key=lambda spec: (spec.name, spec.target, spec.nth)))


def _check_repeats(keys: Keys, specs: list[FaultSpec], task: TaskSpec) -> None:
    """Check the last of the specs against those before it."""
    last = specs[-1]
    uses = sum((spec.name, spec.target) == (last.name, last.target) for spec in specs)
    if uses > 1 and task.faults[last.name].sets_start:
        raise KeyProblem(keys, f"the target '{last.target}' has this fault twice, and an episode starts only once.")
    if uses > MOST_REPEATS:
        raise KeyProblem(keys, f"a target can have the same fault {MOST_REPEATS} times at most.")


def _check_direction(keys: Keys, values: Mapping[str, Value]) -> None:
    axis = values.get(AXIS)
    sign = values.get("sign")
    if axis and not (isinstance(axis, Choice) and all(option == int(option) for option in axis.options)):
        raise KeyProblem([*keys, AXIS], "it must be a whole number, or a choice of whole numbers.")
    if sign and not axis:
        raise KeyProblem([*keys, "sign"], f"it needs `{AXIS}` beside it.")
    if sign and not (isinstance(sign, Choice) and set(sign.options) <= {-1, 1}):
        raise KeyProblem([*keys, "sign"], "it must be 1 or -1, or a choice of the two.")


def _parse_fault(keys: Keys, name: str, entry: Any, task: TaskSpec, folder: Path | None) -> FaultSpec:
    fault = task.faults[name]
    targets = task.targets(name)
    quantities, others = fault.all_quantities(), ["target"] if fault.sets_start else ["target", "after"]
    others += shapes.SCHEMA if fault is PartShape else []
    if not targets:
        able = some([other for other in task.faults.named if task.targets(other)], 60) or "none"
        needs = "" if task.imported else f" It would need {task.needs(name)}."
        raise KeyProblem(keys, f"the task {task.name} cannot apply this fault.{needs} It can apply: {able}.")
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
        quantity = task.quantity(name, key, target)
        for bound in value.bounds:
            if not quantity.low <= bound <= quantity.high:
                raise KeyProblem([*keys, key], f"{bound:g} is outside {quantity.low:g} to {quantity.high:g}.")
    if issubclass(fault, SensorBias):
        _check_direction(keys, values)
    if ONSET in values and values[ONSET].bounds[1] >= task.time_limit_s:
        raise KeyProblem([*keys, ONSET], f"an episode ends at {task.time_limit_s:g} s, so the fault might never begin.")
    if fault.quantities and fault.quantities.keys().isdisjoint(values):
        raise KeyProblem(keys, f"it needs one of {', '.join(fault.quantities)}.")
    return FaultSpec(
        name, target, values, after, shapes.parse_shapes(keys, entry, folder) if fault is PartShape else ()
    )
