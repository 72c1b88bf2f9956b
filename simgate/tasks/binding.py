"""The YAML file by which a team's own task is bound to simgate."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS, Better, Reduction
from simgate.tasks.spec import ActionMode, TaskSpec
from simgate.workspace import documents
from simgate.workspace.documents import Document, KeyProblem, as_list

Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(as_list)]
Seconds = Annotated[float, Field(gt=0, le=3600)]
Entry = Annotated[str, Field(pattern=r"^[^:]+\.py:\w+$")]
_COLUMNS = ("task", "scenario", "checkpoint", "seed", "key", "success", "violation", "faults", "error", "crash")
ImageSize = tuple[Annotated[int, Field(ge=8, le=2048)], Annotated[int, Field(ge=8, le=2048)]]


class Condition(Document):
    """A signal that is true, or lies where all of its limits say."""

    signal: str
    above: float | None = None
    below: float | None = None
    within: float | None = Field(default=None, ge=0)
    beyond: float | None = Field(default=None, ge=0)
    """These two limit its length."""
    absent: float | None = None
    """The value of an `info` key that an episode never gives."""

    @model_validator(mode="after")
    def _can_hold(self) -> "Condition":
        for low, high in ((self.above, self.below), (self.beyond, self.within)):
            if low is not None and high is not None and low >= high:
                raise ValueError("no value lies within these limits. For 'one or the other', list two conditions.")
        return self


def _conditions(found: object) -> object:
    listed: Any = () if found == "none" else as_list(found)
    return [{"signal": one} if isinstance(one, str) else one for one in listed]


Conditions = Annotated[tuple[Condition, ...], BeforeValidator(_conditions)]


class ObservationTerm(Document):
    width: int | None = Field(default=None, ge=1)
    unit: str = ""


def _terms(found: object) -> object:
    """A list of names, or by name a width, a unit or both."""
    if not isinstance(found, dict):
        listed: Any = as_list(found)
        return {str(name): {} for name in listed}
    short = {int: "width", str: "unit"}
    found = {name: int(term) if isinstance(term, str) and term.isdecimal() else term for name, term in found.items()}
    return {name: {short[type(term)]: term} if type(term) in short else term or {} for name, term in found.items()}


class ActionKeys(Document):
    size: int | None = Field(default=None, ge=1, le=4096)
    mode: ActionMode | None = None
    scale: Numbers = ()
    low: Numbers = ()
    high: Numbers = ()
    rest: Numbers = ()
    gripper: Annotated[tuple[int, ...], BeforeValidator(as_list)] = ()
    moves: Annotated[tuple[int, ...], BeforeValidator(as_list)] = ()
    top_speed_m_s: float | None = Field(default=None, gt=0)
    stop: Literal["rest", "hold"] | None = None

    @model_validator(mode="after")
    def _speed_is_known(self) -> "ActionKeys":
        if bool(self.moves) != bool(self.top_speed_m_s):
            raise ValueError("give `moves` and `top_speed_m_s` together.")
        if self.moves and self.stop == "hold":
            raise KeyProblem(["stop"], "to repeat a velocity does not stop a robot. Leave this out.")
        return self


def _check_identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(f"'{name}' is no valid name: begin with a letter, and use up to 64 letters, digits and '_'.")
    return name


def _check_range(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] >= ends[1]:
        raise ValueError(f"found [{ends[0]:g}, {ends[1]:g}], and it takes [low, high].")
    return ends


def _check_metric_name(name: str) -> str:
    if name in (PROGRESS, TIME_TO_SUCCESS):
        raise ValueError(f"every task has {name} already. Leave it out, or give yours another name.")
    if name in _COLUMNS:
        raise ValueError(f"a table of episodes has a column '{name}' already. Give the metric another name.")
    return _check_identifier(name)


Range = Annotated[tuple[float, float], AfterValidator(_check_range)]


class ParameterKeys(Document):
    default: float
    range: Range
    unit: str = ""
    harder: Literal["higher", "lower", "farther"] | None = None

    @model_validator(mode="after")
    def _default_is_in_range(self) -> "ParameterKeys":
        if not self.range[0] <= self.default <= self.range[1]:
            raise KeyProblem(["default"], f"{self.default:g} is outside {self.range[0]:g} to {self.range[1]:g}.")
        return self


class IsaacParameterKeys(ParameterKeys):
    set: Names = ()
    """The places in the task's configuration that get its value."""


class FailureModeKeys(Document):
    measure: str
    above: float | None = None
    below: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        """A name alone means that it is above zero."""
        return {"measure": data, "above": 0} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _has_one_limit(self) -> "FailureModeKeys":
        if (self.above is None) == (self.below is None):
            raise ValueError("give it `above` or `below`.")
        return self


class MetricKeys(Document):
    range: Range
    better: Better | None = None
    reduce: Reduction | None = None
    unit: str = ""
    signal: str = ""
    """In an Isaac Lab or Gymnasium task: what it is read from, as a condition names a signal."""
    use: str = ""
    """A ready-made metric. The keys below are for those."""
    actual: str = ""
    target: str = ""
    feet: Names = ()


Identifier = Annotated[str, AfterValidator(_check_identifier)]
Parameters = dict[Identifier, ParameterKeys]


class Binding(Document):
    format: Literal[1] = 1
    kind: str
    description: str = ""


class RunnableBinding(Binding):
    """A task that simgate runs."""

    files: Names = ()
    """Files and folders outside its own on which it depends, beside its modules and its model."""


class BatchedBinding(RunnableBinding):
    """Its class declares all the rest."""

    entry: Entry


class DeclaredBinding(RunnableBinding):
    """A task whose file says what its code cannot."""

    observations: Annotated[dict[str, ObservationTerm], BeforeValidator(_terms)] = {}  # noqa: RUF012 (pydantic copies defaults)
    last_action: str = ""
    action: ActionKeys = ActionKeys()
    time_limit_s: Seconds | None = None
    success_for_s: float | None = Field(default=None, ge=0)
    penetration_m: float = Field(default=TaskSpec.penetration_m, gt=0)
    top_speed_m_s: float = Field(default=TaskSpec.top_speed_m_s, gt=0)
    metrics: dict[Annotated[str, AfterValidator(_check_metric_name)], MetricKeys] = {}  # noqa: RUF012
    failure_modes: dict[str, FailureModeKeys] = {}  # noqa: RUF012
    expert: Entry | None = None


class UprightKeys(Document):
    body: str
    tilt_rad: float = Field(default=1.0, gt=0, lt=3.1)

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        return {"body": data} if isinstance(data, str) else data


class ModelKeys(Document):
    """The keys that name parts of a MuJoCo model."""

    objects: dict[str, str] = {}  # noqa: RUF012
    actuators: dict[str, Names] = {}  # noqa: RUF012
    tool: str = ""
    avoid: Names = ()
    cameras: dict[str, ImageSize] = {}  # noqa: RUF012
    force: bool = False
    part: str = ""
    upright: UprightKeys | None = None
    parameters: Parameters = {}  # noqa: RUF012


class RuledBinding(DeclaredBinding):
    id: str
    modules: Names = Field(default=(), validation_alias="import", serialization_alias="modules")
    success: Annotated[Conditions, Field(min_length=1)]
    violation: Conditions

    @model_validator(mode="before")
    @classmethod
    def _says_what_a_violation_is(cls, data: Any) -> Any:
        if isinstance(data, dict) and not data.get("violation"):
            raise KeyProblem(["violation"], "say what a violation is, or write `violation: none`.")
        return data


class GymnasiumBinding(RuledBinding, ModelKeys):
    arguments: dict[str, Any] = {}  # noqa: RUF012
    period_s: Seconds | None = None


class IsaacLabBinding(RuledBinding):
    robot: str = "robot"
    objects: dict[str, str] = {}  # noqa: RUF012
    groups: Names = ("policy",)
    presets: Names = ()
    set: dict[str, Any] = {}  # noqa: RUF012
    keep_events: Names = ()
    drop_events: Names = ()
    parameters: dict[Identifier, IsaacParameterKeys] = {}  # noqa: RUF012


class MeshKeys(Document):
    mesh: str
    scale: float = Field(default=1.0, gt=0)
    up: Literal["z", "y"] = "z"
    position_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    yaw_rad: float = 0.0
    collide: Literal["boxes", "hull"] = "boxes"
    resolution_m: float = Field(default=0.02, gt=0)


class SceneMeshKeys(MeshKeys):
    mass_kg: float = Field(gt=0)
    collide: Literal["boxes", "hull"] = "hull"
    resolution_m: float = Field(default=0.005, gt=0)


class ServoKeys(Document):
    stiffness: float = Field(gt=0)
    damping: float = Field(ge=0)


class WallKeys(Document):
    """Where the fault `obstacle` puts one. It runs along its own x."""

    position_m: tuple[float, float, float]
    yaw_rad: float = 0.0
    length_m: float = Field(default=0.2, gt=0)
    thickness_m: float = Field(default=0.03, gt=0)


def _people(found: object) -> object:
    return () if found is True else None if found is False else as_list(found)


class MujocoBinding(DeclaredBinding, ModelKeys):
    model: str
    entry: Entry
    period_s: Seconds
    time_limit_s: Seconds
    timestep_s: Seconds | None = None
    violation: Literal["none"] | None = None
    floating: bool = False
    floor: bool = False
    servos: ServoKeys | None = None
    pd_stiffness: float | None = Field(default=None, gt=0)
    """In N·m/rad, of the loop by which the class drives its motors."""
    people: Annotated[tuple[str, ...] | None, BeforeValidator(_people)] = None
    """The model's own. `true` is for a cell that has only those whom a fault brings."""
    obstacle: WallKeys | None = None
    stages: Annotated[tuple[Identifier, ...], BeforeValidator(as_list)] = ()
    scenery: dict[str, MeshKeys] = {}  # noqa: RUF012
    parts: dict[str, SceneMeshKeys] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _knows_its_speed_near_people(self) -> "MujocoBinding":
        if self.people is not None and not self.tool:
            raise KeyProblem(["people"], "name the `tool` too, whose speed near a person is watched.")
        return self


class ImportedBinding(Binding):
    simulator: str = ""
    violation: Literal["none"] | None = None


KINDS: dict[str, type[Binding]] = {
    "isaaclab": IsaacLabBinding,
    "mujoco": MujocoBinding,
    "batched": BatchedBinding,
    "gymnasium": GymnasiumBinding,
    "imported": ImportedBinding,
}


class _Kind(Document):
    model_config = ConfigDict(extra="ignore")
    kind: Literal["isaaclab", "mujoco", "batched", "gymnasium", "imported"]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        return data


def read_binding(path: Path) -> Binding:
    return documents.load(path, KINDS[documents.load(path, _Kind).kind])
