"""Define a scenario's YAML file, and check it against its task.

A stored scenario was checked when it was written, so the validators do not check it against today's tasks.
"""

import operator
from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_serializer, field_validator, model_validator

from simgate.errors import suggest
from simgate.faults.instruction import LISTENING_PROBES
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.fault_specs import (
    PARAMETERS,
    FaultSpec,
    parse_faults,
    parse_parameters,
    parse_stored_faults,
    write_faults,
)
from simgate.scenarios.values import parse_value
from simgate.system.hashing import hash_value
from simgate.system.text import slug
from simgate.tasks.registry import Specs, zoo_specs
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import Document, KeyProblem, Name, as_list, is_stored
from simgate.workspace.settings import Count, Share


class MetricAccept(Document):
    """Thresholds on a metric's mean over the episodes, in the metric's unit."""

    at_most: float | None = None
    at_least: float | None = None
    worse_by_at_most: float | None = Field(default=None, gt=0)
    """How much worse than the baseline's mean it may be."""

    @model_validator(mode="after")
    def _can_be_met(self) -> "MetricAccept":
        if not self.model_dump(exclude_none=True):
            raise ValueError("give it `at_most`, `at_least` or `worse_by_at_most`.")
        if self.at_most is not None and self.at_least is not None and self.at_least >= self.at_most:
            raise ValueError("no mean lies between `at_least` and `at_most`.")
        return self


class Accept(Document):
    """The thresholds that a checkpoint must meet. One that is left out comes from params.yaml."""

    success_at_least: Share | None = None
    violations_at_most: Share | None = None
    metrics: dict[str, MetricAccept] = Field(default={}, exclude_if=operator.not_)


class Reproduction(Document):
    """How often the checkpoint that failed in the field failed in the same way here, on fresh seeds."""

    checkpoint: str
    cause: str
    episodes: Count
    reproduced: int = Field(ge=0)
    """How many of the episodes failed in that way."""
    nominal: int = Field(ge=0)
    """How many did so with no fault."""


def id_for_task(shared_id: str, task: str) -> str:
    """Return the id that a scenario of many tasks has for one of them. A task's name never has a dot."""
    return f"{shared_id}.{task}"


def specs_in(info: ValidationInfo) -> Specs:
    """Return the tasks that a document is checked against. With no workspace, those are the zoo's."""
    context = info.context or {}
    specs: Specs = context.get("specs") or zoo_specs()
    return specs


def _task_in(info: ValidationInfo) -> TaskSpec:
    """Return the task of the scenario that is being validated."""
    return specs_in(info)[info.data["task"]]


def _can_check_against_task(info: ValidationInfo) -> bool:
    """Return False for a stored scenario, and for one whose `task` has already been refused."""
    return "task" in info.data and not is_stored(info)


class Scenario(Document):
    """A task, the faults under which its episodes run, and the thresholds that a checkpoint must meet there."""

    format: Literal[1] = 1
    id: Name
    task: str
    description: str = ""
    purpose: Literal["evaluation", "safety", "data"] = "evaluation"
    hazards: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    incidents: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    neighbour_of: Name | None = None
    """The scenario of which `simgate expand` made this a milder or harsher copy."""
    reproduction: Reproduction | None = None
    mirrors: str | None = None
    """The stratum of real trials that it simulates."""
    condition: str | None = Field(default=None, validate_default=True)
    """For a task whose episodes are imported, the name that their files give this scenario."""
    parameters: Any = Field(default=(), exclude_if=operator.not_)
    """A mapping in the file, and a tuple of FaultSpec once it is parsed."""
    faults: Any = ()
    """A mapping in the file, and a tuple of FaultSpec once it is parsed."""
    accept: Accept | None = None
    informs_only: bool = False
    episodes: Count | None = None
    time_limit_s: float | None = Field(default=None, gt=0)

    @classmethod
    def of(cls, spec: TaskSpec, /, **keys: Any) -> "Scenario":
        """Make a scenario of a task, from the keys that its file would have."""
        return cls.model_validate(keys | {"task": spec.name}, context={"specs": {spec.name: spec}})

    @model_validator(mode="before")
    @classmethod
    def _with_parameters_apart(cls, data: Any) -> Any:
        """Move the parameters that `write_faults` put among the faults to their own key."""
        if not isinstance(data, dict) or not isinstance(data.get("faults"), dict):
            return data
        if PARAMETERS not in data["faults"]:
            return data
        if data.get(PARAMETERS):
            raise KeyProblem(["faults", PARAMETERS], "the scenario has `parameters` twice. Join them.")
        faults = dict(data["faults"])
        parameters = faults.pop(PARAMETERS)
        return data | {PARAMETERS: parameters, "faults": faults}

    @field_validator("task")
    @classmethod
    def _known_task(cls, task: str, info: ValidationInfo) -> str:
        if not is_stored(info) and task not in specs_in(info):
            raise ValueError(f"there is no task '{task}'. {suggest(task, specs_in(info))}")
        return task

    @field_validator("mirrors")
    @classmethod
    def _stratum_name(cls, stratum: str) -> str:
        if not slug(stratum):
            raise ValueError("it takes the name of a stratum, such as nominal.")
        return slug(stratum)

    @field_validator("condition")
    @classmethod
    def _imported_condition(cls, condition: str | None, info: ValidationInfo) -> str | None:
        if not _can_check_against_task(info):
            return condition
        if _task_in(info).imported:
            return slug(condition or info.data.get("id", ""))
        if condition:
            raise ValueError("that is for a task whose episodes are imported.")
        return None

    @field_validator("time_limit_s")
    @classmethod
    def _within_task_limit(cls, limit_s: float, info: ValidationInfo) -> float | None:
        if not _can_check_against_task(info):
            return limit_s
        task = _task_in(info)
        if not task.period_s <= limit_s <= task.time_limit_s:
            raise ValueError(f"it takes {task.period_s:g} to {task.time_limit_s:g}, which is the task's own limit.")
        if limit_s == task.time_limit_s:
            return None  # Stating the task's own limit must not change the scenario's hash.
        return limit_s

    @field_validator("informs_only")
    @classmethod
    def _no_thresholds(cls, informs_only: bool, info: ValidationInfo) -> bool:
        if informs_only and info.data.get("accept"):
            raise ValueError("a scenario that only informs has no thresholds. Remove this line or `accept`.")
        return informs_only

    @field_validator("faults")
    @classmethod
    def _parse_faults(cls, written: object, info: ValidationInfo) -> tuple[FaultSpec, ...]:
        if "task" not in info.data:
            return ()  # The task's own error comes first.
        if is_stored(info) and isinstance(written, dict):
            return parse_stored_faults(written)
        context = info.context or {}
        return parse_faults(written, _task_in(info), context.get("folder"), specs_in(info))

    @field_validator("parameters")
    @classmethod
    def _parse_parameters(cls, written: object, info: ValidationInfo) -> tuple[FaultSpec, ...]:
        if "task" not in info.data:
            return ()
        if is_stored(info) and isinstance(written, dict):
            return tuple(FaultSpec(PARAMETER, name, {VALUE: parse_value(value)}) for name, value in written.items())
        return parse_parameters([], written, _task_in(info))

    @field_validator("accept")
    @classmethod
    def _known_metrics(cls, accept: Accept | None, info: ValidationInfo) -> Accept | None:
        if accept and accept.metrics and _can_check_against_task(info):
            task = _task_in(info)
            if task.imported:
                raise KeyProblem(["metrics"], "imported episodes have no metrics.")
            for name, thresholds in accept.metrics.items():
                _check_thresholds(name, thresholds, task)
        return accept

    @model_validator(mode="after")
    def _probe_decides_nothing(self) -> "Scenario":
        if not self.probes_listening:
            return self
        probe = "an empty or swapped instruction is a probe, which a good policy fails"
        for key in ("accept", "mirrors", "hazards", "incidents"):
            if getattr(self, key):
                raise KeyProblem([key], f"{probe}, so its scenario takes no `{key}`. Move that fault to its own.")
        if self.purpose == "data":
            raise KeyProblem(["purpose"], f"{probe}. As training data, it would teach a policy not to listen.")
        return self

    @field_serializer("parameters")
    def _write_parameters(self, specs: tuple[FaultSpec, ...]) -> object:
        return write_faults(specs).get(PARAMETERS, {})

    @field_serializer("faults")
    def _write_faults(self, specs: tuple[FaultSpec, ...]) -> dict[str, object]:
        return write_faults(specs)

    @property
    def shared_id(self) -> str:
        """The id under which it is written for many tasks, or else its own."""
        return self.id.removesuffix(id_for_task("", self.task))

    @property
    def fault_specs(self) -> tuple[FaultSpec, ...]:
        """Its faults, and then its parameters."""
        return (*self.faults, *self.parameters)

    @property
    def probes_listening(self) -> bool:
        """Whether it takes the policy's instruction away or swaps it. Such a scenario only informs."""
        return any(fault.name in LISTENING_PROBES for fault in self.faults)

    def light_payload_warnings(self, task: TaskSpec) -> list[str]:
        """Describe each payload that can make a body lighter than it is, where more mass may have been meant."""
        warnings = []
        for spec in self.faults:
            nominal_range_kg = task.nominal.get((spec.name, spec.target, "mass_kg"))
            if spec.name != "payload" or not nominal_range_kg:
                continue
            nominal_kg = nominal_range_kg[0]
            lightest_kg = spec.values["mass_kg"].bounds[0]
            if lightest_kg < nominal_kg:
                warnings.append(
                    f"In {self.id}, payload sets the whole mass of {spec.target}, and takes it from {nominal_kg:.3g} "
                    f"down to {lightest_kg:.3g} kg. To put a load on it, use added_mass."
                )
        return warnings

    def idle_faults(self, task: TaskSpec, observations: Collection[str]) -> list[str]:
        """Name the faults that cannot affect a policy which takes only these observations."""
        idle = (spec for spec in self.fault_specs if not task.reaches(spec.name, spec.target, observations))
        return [f"{spec.name} on {spec.label}" for spec in idle]

    @cached_property
    def conditions(self) -> str:
        """A hash of what decides its episodes. Its id, thresholds and notes are no part of it."""
        parts: list[object] = [self.task, write_faults(self.fault_specs)]
        if self.time_limit_s:
            parts.append(self.time_limit_s)
        if self.condition:
            parts.append(self.condition)
        return hash_value(parts)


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
