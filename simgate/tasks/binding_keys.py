"""The parts of a task's YAML file: conditions, observations, the action, parameters, metrics and parts of a scene."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS, Better, Reduction
from simgate.tasks.spec import ActionMode
from simgate.workspace.documents import Document, KeyProblem, as_list

_EPISODE_COLUMNS = ("task", "scenario", "checkpoint", "seed", "key", "success", "violation", "faults", "error", "crash")
"""The columns of a table of episodes whose names a metric may not take."""


def _check_identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise ValueError(f"'{name}' is no valid name: begin with a letter, and use up to 64 letters, digits and '_'.")
    return name


def _check_metric_name(name: str) -> str:
    if name in (PROGRESS, TIME_TO_SUCCESS):
        raise ValueError(f"every task has {name} already. Leave it out, or give yours another name.")
    if name in _EPISODE_COLUMNS:
        raise ValueError(f"a table of episodes has a column '{name}' already. Give the metric another name.")
    return _check_identifier(name)


def _check_range(ends: tuple[float, float]) -> tuple[float, float]:
    low, high = ends
    if low >= high:
        raise ValueError(f"found [{low:g}, {high:g}], and it takes [low, high].")
    return ends


# A file may give a single value in place of a list of these three.
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(as_list)]
Indices = Annotated[tuple[int, ...], BeforeValidator(as_list)]

Identifier = Annotated[str, AfterValidator(_check_identifier)]
MetricName = Annotated[str, AfterValidator(_check_metric_name)]
Range = Annotated[tuple[float, float], AfterValidator(_check_range)]
Seconds = Annotated[float, Field(gt=0, le=3600)]
Entry = Annotated[str, Field(pattern=r"^[^:]+\.py:\w+$")]
"""A class or a function in a file beside the task's, as FILE.py:NAME."""
_ImageSide = Annotated[int, Field(ge=8, le=2048)]
ImageSize = tuple[_ImageSide, _ImageSide]
"""The height and the width, in pixels."""


class Condition(Document):
    """A condition on a signal. The signal must lie within all limits that are given, or be true if there are none."""

    signal: str
    above: float | None = None
    below: float | None = None
    within: float | None = Field(default=None, ge=0)
    """The upper limit of the signal's length."""
    beyond: float | None = Field(default=None, ge=0)
    """The lower limit of the signal's length."""
    absent: float | None = None
    """The value to assume for an `info` key that an episode never gives."""

    @model_validator(mode="after")
    def _can_be_true(self) -> "Condition":
        for low, high in ((self.above, self.below), (self.beyond, self.within)):
            if low is not None and high is not None and low >= high:
                raise ValueError("no value lies within these limits. For 'one or the other', list two conditions.")
        return self


def _expand_conditions(written: object) -> object:
    """Accept `none`, one condition or a list. A condition may be a signal's name alone."""
    if written == "none":
        return []
    conditions: Any = as_list(written)
    return [{"signal": condition} if isinstance(condition, str) else condition for condition in conditions]


Conditions = Annotated[tuple[Condition, ...], BeforeValidator(_expand_conditions)]


class InstructionSignalKeys(Document):
    """The key `instruction`, where the environment gives the text."""

    signal: str = Field(min_length=1)
    """A text observation, `info.KEY`, or a function as FILE.py:NAME."""


def _read_instruction(written: object) -> object:
    """Accept a text, a list of wordings, or a mapping that names a signal."""
    if written is None or isinstance(written, InstructionSignalKeys):
        return written
    if isinstance(written, dict):
        signal = written.get("signal")
        if list(written) != ["signal"] or not isinstance(signal, str) or not signal:
            raise ValueError("write {signal: NAME} for the environment's text. Quote a text that contains a colon.")
        return InstructionSignalKeys(signal=signal)
    wordings: Any = as_list(written)
    if not wordings:
        raise ValueError("list at least one wording.")
    for wording in wordings:
        if not isinstance(wording, str) or not wording.strip():
            raise ValueError(f"found {wording!r:.60}, and each wording is a text that is not blank. Put it in quotes.")
    return tuple(wordings)


Instruction = Annotated[tuple[str, ...] | InstructionSignalKeys | None, BeforeValidator(_read_instruction)]


def _expand_stages(written: object) -> object:
    """Read a stage with no condition as one that only success completes. That can only be the last."""
    if not isinstance(written, dict):
        raise ValueError("give each stage, in order, the condition that completes it, as in {reach: info.near_object}.")
    for name in list(written)[:-1]:
        if not written[name] or written[name] == "none":
            raise KeyProblem([name], "give it the condition that completes it. Only the last stage may have none.")
    return {name: conditions or "none" for name, conditions in written.items()}


Stages = Annotated[dict[Identifier, Conditions], BeforeValidator(_expand_stages)]


class ObservationTerm(Document):
    """One entry under `observations`. Widths cut a flat vector into terms."""

    width: int | None = Field(default=None, ge=1)
    unit: str = ""


def _expand_observations(written: object) -> object:
    """Accept a list of names, or a mapping that gives each name a width, a unit or both."""
    if isinstance(written, dict):
        return {name: _expand_term(term) for name, term in written.items()}
    names: Any = as_list(written)
    return {str(name): {} for name in names}


def _expand_term(term: object) -> object:
    """Read a whole number as a width, and any other text as a unit."""
    if isinstance(term, str):
        return {"width": int(term)} if term.isdecimal() else {"unit": term}
    if type(term) is int:  # A bool is not a width.
        return {"width": term}
    return term or {}


ObservationTerms = Annotated[dict[str, ObservationTerm], BeforeValidator(_expand_observations)]


class ActionKeys(Document):
    """The keys under `action`. They mean what the fields of `Actions` do."""

    size: int | None = Field(default=None, ge=1, le=4096)
    mode: ActionMode | None = None
    scale: Numbers = ()
    low: Numbers = ()
    high: Numbers = ()
    rest: Numbers = ()
    gripper: Indices = ()
    moves: Indices = ()
    top_speed_m_s: float | None = Field(default=None, gt=0)
    stop: Literal["rest", "hold"] | None = None

    @model_validator(mode="after")
    def _speed_is_known(self) -> "ActionKeys":
        if bool(self.moves) != bool(self.top_speed_m_s):
            raise ValueError("give `moves` and `top_speed_m_s` together.")
        if self.moves and self.stop == "hold":
            raise KeyProblem(["stop"], "to repeat a velocity does not stop a robot. Leave this out.")
        return self


class ParameterKeys(Document):
    """One entry under `parameters`: a number that a scenario can vary."""

    default: float
    range: Range
    unit: str = ""
    harder: Literal["higher", "lower", "farther"] | None = None

    @model_validator(mode="after")
    def _default_is_in_range(self) -> "ParameterKeys":
        low, high = self.range
        if not low <= self.default <= high:
            raise KeyProblem(["default"], f"{self.default:g} is outside {low:g} to {high:g}.")
        return self


class IsaacParameterKeys(ParameterKeys):
    """One entry under `parameters` in an Isaac Lab task."""

    set: Names = ()
    """The dotted paths in the task's configuration that get its value."""


class FailureModeKeys(Document):
    """One entry under `failure_modes`. Its keys mean what the fields of `FailureMode` do."""

    measure: str = ""
    above: float | None = None
    below: float | None = None
    when: Conditions = ()
    """In place of `measure`: the episode shows the mode if all of these are true at any one tick."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        """Read a measure's name alone to mean that it is above zero, and a signal alone as `when`."""
        if isinstance(data, str) and "." not in data:
            return {"measure": data, "above": 0}
        is_condition = isinstance(data, str | list) or (isinstance(data, dict) and "signal" in data)
        return {"when": data} if is_condition else data

    @model_validator(mode="after")
    def _has_one_limit(self) -> "FailureModeKeys":
        if bool(self.measure) == bool(self.when):
            raise ValueError("give it a `measure`, or else conditions under `when`.")
        if self.when and (self.above, self.below) != (None, None):
            raise ValueError("with `when`, put each limit into its condition.")
        if self.measure and (self.above is None) == (self.below is None):
            raise ValueError("give it `above` or `below`.")
        return self


class MetricKeys(Document):
    """One entry under `metrics`. `declared_metrics` turns it into a `Metric`."""

    range: Range
    better: Better | None = None
    reduce: Reduction | None = None
    unit: str = ""
    signal: str = ""
    """In an Isaac Lab or Gymnasium task: the signal that it is read from, named as in a condition."""
    use: str = ""
    """The ready-made metric or the plug-in that measures it. The keys below are options of those."""
    actual: str = ""
    target: str = ""
    feet: Names = ()


class UprightKeys(Document):
    """The key `upright`: the body whose tilt from its rest pose, or touch of the floor, is a fall."""

    body: str
    tilt_rad: float = Field(default=1.0, gt=0, lt=3.1)

    @model_validator(mode="before")
    @classmethod
    def _from_a_name(cls, data: Any) -> Any:
        return {"body": data} if isinstance(data, str) else data


class MeshKeys(Document):
    """One entry under `scenery`: a scanned mesh that is fixed in the scene."""

    mesh: str
    scale: float = Field(default=1.0, gt=0)
    up: Literal["z", "y"] = "z"
    position_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    yaw_rad: float = 0.0
    collide: Literal["boxes", "hull"] = "boxes"
    resolution_m: float = Field(default=0.02, gt=0)


class PartMeshKeys(MeshKeys):
    """One entry under `parts`: a scanned mesh that moves freely."""

    mass_kg: float = Field(gt=0)
    collide: Literal["boxes", "hull"] = "hull"
    resolution_m: float = Field(default=0.005, gt=0)


class ServoKeys(Document):
    """The key `servos`: the gains of a position servo for each joint that has no actuator."""

    stiffness: float = Field(gt=0)
    damping: float = Field(ge=0)


class WallKeys(Document):
    """The key `obstacle`: where the fault of that name puts its wall, which runs along its own x."""

    position_m: tuple[float, float, float]
    yaw_rad: float = 0.0
    length_m: float = Field(default=0.2, gt=0)
    thickness_m: float = Field(default=0.03, gt=0)


def _expand_people(written: object) -> object:
    """Read `true` as a cell with no people in its model, and `false` as one that is not watched for people."""
    if written is True:
        return ()
    if written is False:
        return None
    return as_list(written)


People = Annotated[tuple[str, ...] | None, BeforeValidator(_expand_people)]
