"""A scenario as its YAML file gives it."""

import operator
from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_serializer, field_validator, model_validator

from simgate.errors import suggest
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.scenarios.fault_specs import (
    PARAMETERS,
    FaultSpec,
    parse_faults,
    parse_parameters,
    stored_faults,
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
            return stored_faults(found)
        return parse_faults(found, specs_in(info)[info.data["task"]], (info.context or {}).get("folder"))

    @field_validator("parameters")
    @classmethod
    def _parse_parameters(cls, found: object, info: ValidationInfo) -> tuple[FaultSpec, ...]:
        if "task" not in info.data:
            return ()
        if is_stored(info) and isinstance(found, dict):
            return tuple(FaultSpec(PARAMETER, name, {VALUE: parse_value(value)}) for name, value in found.items())
        return parse_parameters([], found, specs_in(info)[info.data["task"]])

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
