"""The faults and parameters of a scenario: how they are read, checked against the task, and written."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simgate.errors import suggest
from simgate.faults.base import ONSET, TIMING, FaultKey, label_of
from simgate.faults.content import SHAPES, PartShape
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.faults.sensing import AXIS, SensorBias
from simgate.scenarios import shapes
from simgate.scenarios.values import Choice, Distribution, Identified, parse_value
from simgate.system.text import some
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import KeyProblem, Keys

PARAMETERS = "parameters"
MOST_REPEATS = 9
"""Of one fault on one target."""


@dataclass(frozen=True)
class FaultSpec:
    name: str
    target: str
    values: Mapping[str, Distribution]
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


def parse_parameters(keys: Keys, found: object, task: TaskSpec) -> tuple[FaultSpec, ...]:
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


def stored_faults(written: Mapping[str, Any]) -> tuple[FaultSpec, ...]:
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
            specs += parse_parameters([name], entries, task)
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


def _check_direction(keys: Keys, values: Mapping[str, Distribution]) -> None:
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
