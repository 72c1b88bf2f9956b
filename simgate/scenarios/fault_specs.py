"""Read, check and write the faults and parameters of a scenario."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simgate.arrays import INSTRUCTION
from simgate.errors import suggest
from simgate.faults.base import ONSET, TIMING_QUANTITIES, Fault, FaultKey, Quantity, fault_label
from simgate.faults.content import SHAPES, PartShape
from simgate.faults.images import ImageFault
from simgate.faults.instruction import WITH_WORDINGS, InstructionFault
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.faults.sensing import AXIS, SensorBias
from simgate.scenarios import shapes, wordings
from simgate.scenarios.values import Choice, Distribution, Identified, parse_value
from simgate.system.text import short_list
from simgate.tasks.registry import Specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import KeyProblem, Keys

PARAMETERS = "parameters"
"""The key under which a scenario gives values to the task's parameters."""
MAX_REPEATS = 9
"""How many times one target can have the same fault."""

_NON_NUMERIC_KEYS = ("target", "after", "shape", "corners", wordings.WORDINGS)


@dataclass(frozen=True)
class FaultSpec:
    """One fault of a scenario, with the distribution from which each of its quantities is drawn.

    A task's parameter is written as the fault PARAMETER, with the parameter's name as its target.
    """

    name: str
    target: str
    values: Mapping[str, Distribution]
    after: str = ""
    """The event from which its onset is counted. If empty, that is the start of the episode."""
    options: tuple[str, ...] = ()
    """The shapes or the wordings that it chooses among."""
    nth: int = 1
    """Which use it is, counting from 1, where a scenario gives the same fault to one target several times."""

    @property
    def label(self) -> str:
        """The target, numbered if this is a repeat."""
        return fault_label(self.target, self.nth)

    @property
    def key(self) -> FaultKey:
        """The name and label, which identify the fault within a scenario."""
        return self.name, self.label

    @property
    def has_identified_value(self) -> bool:
        """Whether any of its values is left to the fleet's pinned fits."""
        return any(isinstance(value, Identified) for value in self.values.values())

    def with_value(self, key: str, value: Distribution) -> "FaultSpec":
        """Return a copy in which one quantity has another distribution."""
        return replace(self, values={**self.values, key: value})

    def written(self) -> dict[str, object]:
        """Return the fault's entry as a scenario's file gives it."""
        entry: dict[str, object] = {"target": self.target}
        for key, value in self.values.items():
            entry[key] = value.written()
        if self.name in WITH_WORDINGS:
            entry[wordings.WORDINGS] = list(self.options)
        elif self.options:
            entry.update(shapes.write_shapes(self.options))
        if self.after:
            entry["after"] = self.after
        return entry

    def __str__(self) -> str:
        details = [f"{key} {_describe_bounds(value)}" for key, value in self.values.items()]
        if self.name == PARAMETER:
            return details[0].replace(VALUE, self.target, 1)
        if self.name in WITH_WORDINGS:
            details.append(wordings.describe_wordings(self.options))
        elif self.options:
            details.append(shapes.describe_shapes(self.options))
        if self.after:
            details.append(f"after the {self.after}")
        is_only_target = self.label == self.name or (self.label == INSTRUCTION and INSTRUCTION in self.name)
        title = self.name if is_only_target else f"{self.name} on {self.label}"
        return f"{title}: {', '.join(details)}" if details else title


def _describe_bounds(value: Distribution) -> str:
    low, high = value.bounds
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"


def write_faults(specs: Iterable[FaultSpec]) -> dict[str, object]:
    """Write faults as `parse_faults` reads them. The task's parameters among them go under the key PARAMETERS."""
    entries_by_name: dict[str, list[object]] = {}
    parameters = {}
    for spec in specs:
        if spec.name == PARAMETER:
            parameters[spec.target] = spec.values[VALUE].written()
        else:
            entries_by_name.setdefault(spec.name, []).append(spec.written())
    faults: dict[str, object] = {}
    for name, entries in entries_by_name.items():
        faults[name] = entries if len(entries) > 1 else entries[0]
    if parameters:
        faults[PARAMETERS] = parameters
    return faults


def parse_stored_faults(written: Mapping[str, Any]) -> tuple[FaultSpec, ...]:
    """Read faults that `write_faults` stored. They were checked then, so today's catalogue is not consulted."""
    specs = []
    for name, entry_or_list in written.items():
        entries = entry_or_list if isinstance(entry_or_list, list) else [entry_or_list]
        for entry in entries:
            has_shapes = "shape" in entry or "corners" in entry
            options = shapes.parse_shapes([name], entry, folder=None) if has_shapes else ()
            options += tuple(entry.get(wordings.WORDINGS, ()))
            values = {key: parse_value(value) for key, value in entry.items() if key not in _NON_NUMERIC_KEYS}
            specs.append(FaultSpec(name, entry["target"], values, after=entry.get("after", ""), options=options))
    return tuple(_number_repeats(specs))


def parse_faults(
    written: object, task: TaskSpec, folder: Path | None = None, tasks: Specs | None = None
) -> tuple[FaultSpec, ...]:
    """Read a scenario's `faults` and check them against the task. Return them sorted by name and target.

    `folder` is where mesh files are looked for, and `tasks` where the instructions of other tasks are.
    """
    if not isinstance(written, dict):
        raise ValueError("it takes one line for each fault, such as `payload: {mass_kg: 0.8}`.")
    specs: list[FaultSpec] = []
    for name, entries in written.items():
        if name == PARAMETERS:
            specs += parse_parameters([name], entries, task)
            continue
        if not task.faults.is_fault_name(name):
            raise KeyProblem([name], f"unknown fault. {suggest(str(name), task.faults.fault_names)}")
        for keys, entry in _locate_entries(name, entries):
            specs.append(_parse_fault(keys, name, entry, task, folder, tasks or {task.name: task}))
            _check_repeats(keys, specs, task)
    _check_no_mesh_is_resized(specs)
    return tuple(sorted(_number_repeats(specs), key=lambda spec: (spec.name, spec.target, spec.nth)))


def parse_parameters(keys: Keys, written: object, task: TaskSpec) -> tuple[FaultSpec, ...]:
    """Read a scenario's `parameters` and check them against the task. `keys` locates them in the file, for errors."""
    if not isinstance(written, dict):
        raise KeyProblem(keys, "it takes one line for each parameter, such as `speed_m_s: {uniform: [0.3, 1.0]}`.")
    specs = []
    for name, written_value in written.items():
        location = [*keys, name]
        if name not in task.parameters:
            hint = suggest(str(name), task.parameters) if task.parameters else "Declare it in the task's file."
            raise KeyProblem(location, f"the task {task.name} has no such parameter. {hint}")
        value = _parse_value_at(location, written_value)
        if isinstance(value, Identified):
            raise KeyProblem(location, "`simgate identify` does not measure this. Give a range.")
        parameter = task.parameters[name]
        _check_bounds(location, value, parameter.low, parameter.high)
        specs.append(FaultSpec(PARAMETER, name, {VALUE: value}))
    return tuple(sorted(specs, key=lambda spec: spec.target))


def _locate_entries(name: str, entries: object) -> list[tuple[Keys, object]]:
    """Return each entry of a fault with its place in the file. A fault has one entry, or a list of them."""
    if isinstance(entries, list) and entries:
        return [([name, index], entry) for index, entry in enumerate(entries)]
    return [([name], entries)]


def _number_repeats(specs: Iterable[FaultSpec]) -> Iterator[FaultSpec]:
    uses: Counter[tuple[str, str]] = Counter()
    for spec in specs:
        uses[spec.name, spec.target] += 1
        yield replace(spec, nth=uses[spec.name, spec.target])


def _parse_fault(keys: Keys, name: str, entry: Any, task: TaskSpec, folder: Path | None, tasks: Specs) -> FaultSpec:
    fault = task.faults[name]
    targets = task.targets(name)
    quantities = fault.all_quantities()
    if not targets:
        raise KeyProblem(keys, _explain_inapplicable(name, task))
    needs_values = bool(fault.quantities) or name in WITH_WORDINGS or not issubclass(fault, InstructionFault)
    if not needs_values and not isinstance(entry, dict):
        raise KeyProblem(keys, f"it needs no values, so write `{name}: {{}}`.")
    if not isinstance(entry, dict) or (needs_values and entry.keys() <= {"target"}):
        example_key = wordings.WORDINGS if name in WITH_WORDINGS else next(iter(quantities), "shape")
        raise KeyProblem(keys, f"it needs values, as in {{{example_key}: ...}}.")

    target = entry.get("target", targets[0])
    if target not in targets:
        reason = task.colour_refusals.get(str(target)) if issubclass(fault, ImageFault) else None
        cause = f", since {reason}" if reason else ""
        raise KeyProblem([*keys, "target"], f"{name} cannot act on '{target}'{cause}. {suggest(str(target), targets)}")
    _check_keys_are_known(keys, name, entry, fault)
    after = entry.get("after", fault.after)
    if after not in (*task.events, fault.after):
        raise KeyProblem([*keys, "after"], f"there is no event '{after}'. {suggest(str(after), task.events)}")

    values = {}
    for key, quantity in quantities.items():
        if key not in entry:
            if quantity.required:
                raise KeyProblem(keys, f"it needs `{key}`: {quantity.meaning.lower()}.")
            continue
        location = [*keys, key]
        value = _parse_value_at(location, entry[key])
        if isinstance(value, Identified):
            _check_is_identifiable(location, quantity, target)
        else:
            valid = task.quantity(name, key, target)
            _check_bounds(location, value, valid.low, valid.high)
        values[key] = value
    _check_values_together(keys, values, fault, task)

    options = shapes.parse_shapes(keys, entry, folder) if fault is PartShape else ()
    if name in WITH_WORDINGS:
        options = wordings.parse_wordings(keys, name, entry, task, tasks)
    return FaultSpec(name, target, values, after=after, options=options)


def _explain_inapplicable(name: str, task: TaskSpec) -> str:
    applicable = [other for other in task.faults.fault_names if task.targets(other)]
    choices = short_list(applicable, 60) or "none"
    needs = "" if task.imported else f" It would need {task.needs(name)}."
    return f"the task {task.name} cannot apply this fault.{needs} It can apply: {choices}."


def _parse_value_at(location: Keys, written: object) -> Distribution:
    try:
        return parse_value(written)
    except ValueError as error:
        raise KeyProblem(location, str(error)) from error


def _check_keys_are_known(keys: Keys, name: str, entry: Mapping[str, object], fault: type[Fault]) -> None:
    allowed = ["target"]
    if not fault.sets_start:
        allowed.append("after")
    if fault is PartShape:
        allowed.extend(shapes.SCHEMA)
    allowed.extend(wordings.SCHEMAS.get(name, ()))
    allowed.extend(fault.all_quantities())
    for key in entry.keys() - set(allowed):
        if key in (*TIMING_QUANTITIES, "after"):
            raise KeyProblem([*keys, key], f"{name} says how an episode starts, so it has no onset and no duration.")
        raise KeyProblem([*keys, key], f"unknown key. {suggest(str(key), allowed)}")


def _check_bounds(location: Keys, value: Distribution, low: float, high: float) -> None:
    for bound in value.bounds:
        if not low <= bound <= high:
            raise KeyProblem(location, f"{bound:g} is outside {low:g} to {high:g}.")


def _check_is_identifiable(location: Keys, quantity: Quantity, target: str) -> None:
    if not quantity.measured:
        raise KeyProblem(location, "`simgate identify` does not measure this. Give a range.")
    if quantity.measured_on not in (None, target):
        raise KeyProblem(
            location, f"`simgate identify` does not measure this but on {quantity.measured_on}. Give a range."
        )


def _check_values_together(keys: Keys, values: Mapping[str, Distribution], fault: type[Fault], task: TaskSpec) -> None:
    """Check what a value's own range does not show: the direction, the onset, and that some quantity is given."""
    if issubclass(fault, SensorBias):
        _check_direction(keys, values)
    if ONSET in values and values[ONSET].bounds[1] >= task.time_limit_s:
        raise KeyProblem([*keys, ONSET], f"an episode ends at {task.time_limit_s:g} s, so the fault might never begin.")
    if fault.quantities and fault.quantities.keys().isdisjoint(values):
        raise KeyProblem(keys, f"it needs one of {', '.join(fault.quantities)}.")


def _check_direction(keys: Keys, values: Mapping[str, Distribution]) -> None:
    axis = values.get(AXIS)
    sign = values.get("sign")
    if axis and not (isinstance(axis, Choice) and all(option == int(option) for option in axis.options)):
        raise KeyProblem([*keys, AXIS], "it must be a whole number, or a choice of whole numbers.")
    if sign and not axis:
        raise KeyProblem([*keys, "sign"], f"it needs `{AXIS}` beside it.")
    if sign and not (isinstance(sign, Choice) and set(sign.options) <= {-1, 1}):
        raise KeyProblem([*keys, "sign"], "it must be 1 or -1, or a choice of the two.")


def _check_repeats(keys: Keys, specs: Sequence[FaultSpec], task: TaskSpec) -> None:
    """Check the last of the specs against those before it."""
    last = specs[-1]
    uses = sum(spec.name == last.name and spec.target == last.target for spec in specs)
    if uses > 1 and task.faults[last.name].sets_start:
        raise KeyProblem(keys, f"the target '{last.target}' has this fault twice, and an episode starts only once.")
    if uses > MAX_REPEATS:
        raise KeyProblem(keys, f"a target can have the same fault {MAX_REPEATS} times at most.")


def _check_no_mesh_is_resized(specs: Sequence[FaultSpec]) -> None:
    mesh_targets = [spec.target for spec in specs if spec.options and spec.options[0] not in SHAPES]
    if any(spec.name == "part_size" and spec.target in mesh_targets for spec in specs):
        raise KeyProblem(["part_size"], "no engine can resize a mesh for each episode. Give the mesh a `scale`.")
