"""A task's binding: the YAML file that tells simgate how to run a workspace task. Each `kind` has one class.

docs/tasks.md explains the keys.
"""

# pydantic copies a field's default, so a mutable one is safe.
# ruff: noqa: RUF012

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from simgate.tasks.binding_keys import (
    ActionKeys,
    Conditions,
    Entry,
    FailureModeKeys,
    Identifier,
    ImageSize,
    Instruction,
    InstructionSignalKeys,
    IsaacParameterKeys,
    MeshKeys,
    MetricKeys,
    MetricName,
    Names,
    ObservationTerms,
    ParameterKeys,
    PartMeshKeys,
    People,
    Seconds,
    ServoKeys,
    Stages,
    UprightKeys,
    WallKeys,
)
from simgate.tasks.spec import TaskSpec
from simgate.workspace.documents import Document, KeyProblem, as_list


class Binding(Document):
    """The keys of every task's file."""

    format: Literal[1] = 1
    kind: str
    description: str = ""


class RunnableBinding(Binding):
    """The keys of every task that simgate runs."""

    files: Names = ()
    """The files and folders elsewhere that the task depends on, besides its modules and its model."""
    python: str | None = Field(default=None, min_length=1)
    """The interpreter that it runs in. With `requirements`, the one that its environment is made from."""
    requirements: Names = ()
    """The packages from which simgate builds its environment, and files that list them."""
    instruction: Instruction = None
    """The task in words: a text, a list of wordings, or `{signal: NAME}` for a text that the environment gives."""


class BatchedBinding(RunnableBinding):
    """The file of a batched task, whose class declares all the rest."""

    entry: Entry

    @model_validator(mode="after")
    def _instruction_is_written_out(self) -> "BatchedBinding":
        if isinstance(self.instruction, InstructionSignalKeys):
            raise KeyProblem(["instruction"], "a batched task observes only arrays, so give a text or a list of them.")
        return self


class DeclaredBinding(RunnableBinding):
    """The keys of every task whose spec comes from its file, because its code cannot declare one."""

    observations: ObservationTerms = {}
    last_action: str = ""
    """The observation that echoes the policy's last action."""
    action: ActionKeys = ActionKeys()
    time_limit_s: Seconds | None = None
    success_for_s: float | None = Field(default=None, ge=0)
    """How long success must last to end the episode. Without this, success is judged at the end."""
    penetration_m: float = Field(default=TaskSpec.penetration_m, gt=0)
    top_speed_m_s: float = Field(default=TaskSpec.top_speed_m_s, gt=0)
    metrics: dict[MetricName, MetricKeys] = {}
    failure_modes: dict[str, FailureModeKeys] = {}
    expert: Entry | None = None


class ModelKeys(Document):
    """The keys that name parts of a MuJoCo model, for faults to act on and monitors to watch."""

    objects: dict[str, str] = {}
    """The bodies or geoms that faults act on, by the names that scenarios use."""
    actuators: dict[str, Names] = {}
    """The groups of actuators, each as patterns of names."""
    tool: str = ""
    avoid: Names = ()
    """The geoms or bodies that the robot must not touch."""
    cameras: dict[str, ImageSize] = {}
    force: bool = False
    """Whether to watch the peak force between the robot and any other body."""
    part: str = ""
    """The one of `objects` that the robot carries, and must not drop."""
    upright: UprightKeys | None = None
    parameters: dict[Identifier, ParameterKeys] = {}


class RuledBinding(DeclaredBinding):
    """The keys of a registered environment, whose success and violations are stated as conditions on signals."""

    id: str
    modules: Names = Field(default=(), validation_alias="import", serialization_alias="modules")
    """The modules that register `id`."""
    success: Annotated[Conditions, Field(min_length=1)]
    """All of these must be true."""
    violation: Conditions
    """Any of these is a violation."""
    stages: Stages = {}
    """The stages in order, each with the conditions that complete it."""

    @model_validator(mode="before")
    @classmethod
    def _says_what_a_violation_is(cls, data: Any) -> Any:
        if isinstance(data, dict) and not data.get("violation"):
            raise KeyProblem(["violation"], "say what a violation is, or write `violation: none`.")
        return data


class GymnasiumBinding(RuledBinding, ModelKeys):
    """The file of a Gymnasium environment."""

    arguments: dict[str, Any] = {}
    """The keyword arguments of `gymnasium.make`."""
    without_images: dict[str, Any] = {}
    """Further arguments, which spare the environment its drawing where nothing takes its images."""
    period_s: Seconds | None = None
    reuse: bool = True
    """Whether one environment may run episode after episode."""
    force: bool | Literal["never"] = False  # type: ignore[assignment]
    """With `never`, naming `objects` or `avoid` does not switch on the watch of the peak force."""


class IsaacLabBinding(RuledBinding):
    """The file of a registered Isaac Lab task."""

    robot: str = "robot"
    objects: dict[str, str] = {}
    actuators: dict[str, Names] = {}
    """Further groups of joints for faults to act on, each as regular expressions."""
    tool: str = ""
    """This and the four keys below are monitors. They mean what they do in `ModelKeys`."""
    avoid: Names = ()
    force: bool = False
    part: str = ""
    upright: UprightKeys | None = None
    groups: Names = ("policy",)
    """The observation groups that a policy may take."""
    presets: Names = ()
    set: dict[str, Any] = {}
    """Changes to the task's configuration, by dotted path."""
    play: bool = True
    """Whether to apply the task's play mode."""
    keep_events: Names = ()
    drop_events: Names = ()
    keep_curriculum: Names = ()
    """The curriculum's terms that run as they do in training, and the paths of adaptive settings that stay on."""
    drop_curriculum: Names = ()
    """The curriculum's terms that are switched off, with what they change left as it is configured."""
    training_step: int | None = Field(default=None, ge=0, le=10**8)
    """The value of `env.common_step_counter` at the start of each episode, for a task whose own code reads it."""
    parameters: dict[Identifier, IsaacParameterKeys] = {}

    @model_validator(mode="after")
    def _keeps_or_drops(self) -> "IsaacLabBinding":
        for name in self.drop_curriculum:
            if name in self.keep_curriculum:
                raise KeyProblem(["drop_curriculum"], f"'{name}' is also under keep_curriculum. Remove it from one.")
        return self


class MujocoBinding(DeclaredBinding, ModelKeys):
    """The file of an MJCF or URDF model, with a class that runs one episode on it."""

    model: str
    entry: Entry
    period_s: Seconds
    time_limit_s: Seconds
    timestep_s: Seconds | None = None
    violation: Literal["none"] | None = None
    floating: bool = False
    """Whether to give the robot a free base, which a URDF cannot say."""
    floor: bool = False
    """Whether to add a ground plane."""
    servos: ServoKeys | None = None
    pd_stiffness: float | None = Field(default=None, gt=0)
    """The stiffness in N·m/rad of the loop by which the class drives its motors."""
    people: People = None
    """The model's bodies that are people. `true` is for a cell whose only people are those that a fault brings."""
    obstacle: WallKeys | None = None
    stages: Annotated[tuple[Identifier, ...], BeforeValidator(as_list)] = ()
    scenery: dict[str, MeshKeys] = {}
    parts: dict[str, PartMeshKeys] = {}

    @model_validator(mode="after")
    def _has_no_conditions(self) -> "MujocoBinding":
        for name, mode in self.failure_modes.items():
            if mode.when:
                raise KeyProblem(["failure_modes", name], "a class has no signals. Name one of its metrics instead.")
        return self

    @model_validator(mode="after")
    def _knows_its_speed_near_people(self) -> "MujocoBinding":
        if self.people is not None and not self.tool:
            raise KeyProblem(["people"], "name the `tool` too, whose speed near a person is watched.")
        return self


class ImportedBinding(Binding):
    """The file of a task whose results come from a simulator that simgate does not run."""

    simulator: str = ""
    violation: Literal["none"] | None = None


KINDS: dict[str, type[Binding]] = {
    "isaaclab": IsaacLabBinding,
    "mujoco": MujocoBinding,
    "batched": BatchedBinding,
    "gymnasium": GymnasiumBinding,
    "imported": ImportedBinding,
}
"""The class of a task's file, by its `kind`."""


class KindKey(Document):
    """A task's file, of which only `kind` is read."""

    model_config = ConfigDict(extra="ignore")
    kind: Literal["isaaclab", "mujoco", "batched", "gymnasium", "imported"]

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any, info: ValidationInfo) -> Any:
        """Replace the check of `Document`, which would refuse all the other keys."""
        return data
