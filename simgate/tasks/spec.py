"""What a task offers to policies and scenarios."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from simgate.arrays import INSTRUCTION
from simgate.faults.base import CAMERA, DEPTH, RGB, PhysicalFault, Quantity, SignalFault, Structure
from simgate.faults.catalogue import Catalogue
from simgate.faults.images import ImageFault
from simgate.faults.instruction import InstructionFault
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.parameters import PARAMETER, Parameter
from simgate.faults.sensing import AXIS
from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS, Metric

# The targets of the faults on commands.
ACTION = "action"
GRIPPER = "gripper"

ActionMode = Literal["absolute", "delta", "velocity", "effort"]

FAILURE_MEASURES = (
    *("progress", "duration_s", "drops", "falls", "contacts", "peak_force_n", "task_violations"),
    *("keep_out_entries", "safety_stops", "near_misses", "person_force_n", "speed_near_person_m_s"),
)
"""The columns of an episode by which a failure mode can be recognised, besides the task's metrics."""

WRONG_OBJECT = "wrong_object"
WRONG_TASK = "wrong_task"
STALL = "stall"
BEHAVIOUR_MODES = (WRONG_OBJECT, WRONG_TASK, STALL)
"""The failure modes in which the policy chooses badly, though the robot may be sound."""

_SIGNAL_NEEDS = {
    "observation": "an observation that is a vector",
    "action": "an action",
    "gripper": "the places of the action that work a gripper, under `action.gripper`",
}
"""By `SignalFault.acts_on`: what a task needs for such a fault."""


@dataclass(frozen=True)
class Actions:
    """The action that a task takes from a policy at each control tick: a vector of `size` values."""

    rest: Sequence[float]
    """The action that does nothing, (size,). The robot gets it until a late command arrives."""
    low: Sequence[float] | float = -1.0
    """The lower limit, for all values or for each. Actions are clipped to it."""
    high: Sequence[float] | float = 1.0
    """The upper limit, for all values or for each. Actions are clipped to it."""
    mode: ActionMode | None = None
    """What the values command: `absolute`, `delta`, `velocity` or `effort`. None if the task does not say."""
    scale: Sequence[float] | None = None
    """What the task multiplies each value by. None if the task does not say."""
    discrete: bool = False
    """Whether each value is a whole number that names a choice."""
    gripper: Sequence[int] = ()
    """The indices of the values that work the gripper."""
    moves: Sequence[int] = ()
    """The indices of the values that set the tool's velocity, which the safety layer can then limit."""
    top_speed_m_s: float = 0.0
    """The tool's speed when the values in `moves` make a vector of length 1."""
    stop: Literal["rest", "hold"] | None = None
    """How the safety layer stops the robot: `rest` sends that action, and `hold` repeats the last one.

    A task that gives `moves` is stopped by `rest`.
    """

    @property
    def choices(self) -> list[int]:
        """The numbers that the action can be, if it is a single discrete value. Otherwise this is empty."""
        if not self.discrete or self.size != 1:
            return []
        low = self.low if isinstance(self.low, int | float) else self.low[0]
        high = self.high if isinstance(self.high, int | float) else self.high[0]
        return list(range(int(low), int(high) + 1))

    @property
    def can_stop(self) -> bool:
        """Whether the safety layer has a way to stop the robot."""
        return bool(self.moves or self.stop)

    @property
    def size(self) -> int:
        """The number of values in an action."""
        return len(self.rest)


@dataclass(frozen=True)
class FailureMode:
    """How one of the fleet's failure modes shows in a simulated episode: a measure passes a limit."""

    measure: str
    """The name of one of the task's metrics, or of a monitor's column such as `drops` or `peak_force_n`."""
    above: float | None = None
    """The episode has failed in this way if the measure is above this. Give this or `below`."""
    below: float | None = None
    """The episode has failed in this way if the measure is below this."""


@dataclass(frozen=True)
class TaskSpec:
    """What a task declares: its timing, observations and action, what it monitors, and the faults that it supports.

    A batched task writes one itself. For any other kind, simgate derives it from the task's file and its simulator.
    """

    name: str
    """The name by which scenarios and checkpoints refer to the task."""
    period_s: float
    """The length of a control tick."""
    time_limit_s: float
    """The longest that an episode lasts."""
    settle_s: float | None
    """How long the goal must stay met to end the episode as a success. With None, success is judged at the end."""
    observations: Mapping[str, int]
    """The width of each observation that is a vector, by name."""
    actions: Actions
    """The action's size, limits and meaning."""
    physical_faults: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The targets of each supported physical fault, the default first. If empty, a batched task's scene decides."""
    monitors: Sequence[str] = ()
    """What the task really measures. The gate treats all else as not measured.

    The choices are `drop`, `contact`, `person`, `tool`, `fall`, `rule` for a rule of the task's own, and `force` for
    the peak force in a task where no contact is unwanted.
    """
    events: Sequence[str] = ()
    """The events that a fault may begin after, of `grasp` and `lift`."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit of each observation that has one, by name."""
    ordered: bool = False
    """Whether a policy that was trained on the task takes the observations in the order of `observations`."""
    echo: str = ""
    """The observation that is the policy's own last action, whether or not that reached the robot."""
    joints: Sequence[str] = ()
    """The names of the robot's joints. simgate fills this in for a batched task."""
    nominal: Mapping[tuple[str, str, str], tuple[float, float]] = field(default_factory=dict)
    """By fault, target and quantity: its range with no fault, for a fault that could also make the task easier."""
    ranges: Mapping[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """By fault and quantity: the range that this task allows, if that is narrower than the fault's own."""
    either: Sequence[str] = ()
    """The faults whose harsher direction is not known in this task, or is not the one that the fault declares."""
    image_px: int = 0
    """The side of the images `rgb` and `depth` from a batched task's camera, or 0 if the policy has no camera."""
    views: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The shape of each image that the task's own observations include, by name."""
    colour_views: Sequence[str] = ()
    """Those of `views` that are RGB bytes."""
    prepared_views: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By view that the task normalises, transposes or stacks for its learner: the shape in which a model gets it."""
    view_groups: Mapping[str, str] = field(default_factory=dict)
    """By view that is alone in an observation group: that group, after which an exported model may name its input."""
    camera_features: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """By vector that the task computes from a colour image, on which a fault can act first: that image's shape."""
    colour_refusals: Mapping[str, str] = field(default_factory=dict)
    """By observation that comes from a camera, but that no fault on a colour image can reach: why not."""
    surveyed_views: Sequence[str] = ()
    """Those of `views` whose depth and masks the engine knows."""
    surfaces: Sequence[str] = ()
    """The props whose colour or texture a fault can change."""
    bodies: Sequence[str] = ()
    """The bodies whose poses a dataset records. simgate fills this in for a batched task."""
    contacts: Sequence[str] = ()
    """The contacts whose forces a dataset records. simgate fills this in for a batched task."""
    things: Sequence[str] = ()
    """The objects that a segmentation tells apart. simgate fills this in for a batched task."""
    builds: Sequence[str] = ()
    """The faults for which this task needs another scene, besides those for which every task does."""
    in_waves: bool = False
    """Whether a reset disturbs the other slots, so that all episodes of a batch must start together."""
    penetration_m: float = 0.03
    """The deepest believable overlap of two bodies. A success with a deeper one could not happen on hardware."""
    top_speed_m_s: float = 15.0
    """The highest believable speed of any body. A success with a higher one could not happen on hardware."""
    structure: Structure = ()
    """What this copy of the task was built with, beyond its plain scene. simgate fills this in."""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    """The numbers that a scenario can vary, by name."""
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """The metrics that the task declares, by name. `all_metrics` adds those that every task has."""
    single_joints: Sequence[str] = ()
    """The targets of faults that are one actuator, and not a whole group."""
    lacks: Mapping[str, str] = field(default_factory=dict)
    """By physical fault that the task cannot apply: what it would need. `needs` answers for any fault."""
    imported: bool = False
    """Whether its episodes come from a simulator that simgate does not run."""
    on_mujoco: bool = False
    """Whether it has a MuJoCo model that a `MujocoFault` can act on."""
    stages: Sequence[str] = ()
    """The stages that an episode goes through, in order. Each is an equal share of its progress."""
    failure_modes: Mapping[str, FailureMode] = field(default_factory=dict)
    """By name of a failure mode in the fleet: how it shows in an episode."""
    expert: str = ""
    """A policy that labels datasets, as FILE.py:NAME in a file beside the task."""
    flagged_modes: Sequence[str] = ()
    """The failure modes that the engine flags at each tick. simgate fills this in."""
    servo_time_s: float | None = None
    """The time constant of its slowest servo, if simgate knows the servos."""
    faults: Catalogue = field(default_factory=Catalogue, compare=False, repr=False)
    """All faults that its workspace has, whether or not the task can apply them. simgate fills this in."""
    histories: Mapping[str, int] = field(default_factory=dict)
    """By observation that has several readings side by side, the oldest first: how many. A fault acts on each once."""
    instruction: str | Sequence[str] = ()
    """The task in words, or a list of wordings of which each episode draws one."""
    instruction_signal: str = ""
    """The signal from which the environment gives the instruction, if it does. simgate fills this in."""

    @property
    def wordings(self) -> tuple[str, ...]:
        """The texts of `instruction`."""
        return tuple(filter(None, [self.instruction] if isinstance(self.instruction, str) else self.instruction))

    @property
    def has_instruction(self) -> bool:
        """Whether a policy can take the observation `instruction` as a text. An array of that name stays an array."""
        is_array = INSTRUCTION in self.observations or INSTRUCTION in self.views
        return bool(self.instruction or self.instruction_signal) and not is_array

    @property
    def observation_names(self) -> list[str]:
        """All that a policy may list among its observations."""
        texts = [INSTRUCTION] if self.has_instruction else []
        return [*self.observations, *self.images, *texts]

    @property
    def all_metrics(self) -> dict[str, Metric]:
        """The metrics that it declares, and those that follow from any outcome."""
        metrics = dict(self.metrics)
        metrics[PROGRESS] = Metric(unit="", better="higher", reduce="max", low=0.0, high=1.0)
        if self.settle_s is not None:  # Otherwise every success lasts to the time limit.
            metrics[TIME_TO_SUCCESS] = Metric(unit="s", better="lower", reduce="last", low=0.0, high=self.time_limit_s)
        return metrics

    @property
    def images(self) -> dict[str, tuple[int, ...]]:
        """The shape of each observation that is an image, by name."""
        if self.image_px:
            return {RGB: (self.image_px, self.image_px, 3), DEPTH: (self.image_px, self.image_px)}
        return {name: tuple(shape) for name, shape in self.views.items()}

    @property
    def renders(self) -> bool:
        """Whether this copy of the task was built to render images."""
        return (CAMERA, "") in self.structure

    @property
    def ticks(self) -> int:
        """The number of control ticks in an episode that lasts to the time limit."""
        return round(self.time_limit_s / self.period_s)

    def reading_width(self, observation: str) -> int:
        """Return the width of one reading of an observation, without its history. For an image, return 0."""
        return self.observations.get(observation, 0) // self.histories.get(observation, 1)

    def quantity(self, name: str, key: str, target: str = "") -> Quantity:
        """Return the quantity `key` of the fault `name`, with the range and the harsher direction of this task.

        `target` matters only for a task's parameter, and for the `axis` of an observation.
        """
        if name == PARAMETER and target in self.parameters:
            return self.parameters[target].quantity
        quantity = self.faults[name].all_quantities()[key]
        if key == AXIS and target in self.observations:
            return replace(quantity, high=self.reading_width(target) - 1)
        low, high = self.ranges.get((name, key), (quantity.low, quantity.high))
        harsher = "either" if name in self.either else quantity.harsher
        return replace(quantity, low=low, high=high, harsher=harsher)

    def reaches(self, name: str, target: str, taken: Collection[str]) -> bool:
        """Return whether the fault `name` on `target` can affect a policy that takes the observations `taken`."""
        fault = self.faults[name]
        if issubclass(fault, InstructionFault):
            return INSTRUCTION in taken
        if issubclass(fault, ImageFault) and fault.on_prop and self.surveyed_views:
            return any(view in taken for view in self.surveyed_views)
        if issubclass(fault, SignalFault) and fault.acts_on == "observation":
            return target in taken
        is_from_camera = target in self.views or target in self.camera_features
        if is_from_camera and (issubclass(fault, ImageFault) or fault.reaches):
            return target in taken
        if fault.reaches:
            return any(image in taken for image in fault.reaches)
        return True

    def targets(self, name: str) -> tuple[str, ...]:
        """Return what the fault `name` can act on, the default first. It is empty if the task cannot apply it."""
        fault = self.faults[name]
        if name == PARAMETER:
            return tuple(self.parameters)
        if issubclass(fault, SignalFault):
            return self._signal_targets(fault)
        if issubclass(fault, ImageFault):
            return self._image_targets(fault)
        if issubclass(fault, InstructionFault):
            return (INSTRUCTION,) if self.has_instruction else ()
        assert issubclass(fault, PhysicalFault)
        if fault.after not in ("", *self.events):
            return ()
        if issubclass(fault, MujocoFault) and not self.on_mujoco:
            return ()
        return tuple(self.physical_faults.get(fault.targets_as or name, ()))

    def _signal_targets(self, fault: type[SignalFault]) -> tuple[str, ...]:
        images = self.images if fault.ages else {}
        targets_by_signal = {
            "observation": (*self.observations, *images),
            "action": (ACTION,) if self.actions.size else (),
            "gripper": (GRIPPER,) if self.actions.gripper else (),
        }
        return targets_by_signal[fault.acts_on]

    def _image_targets(self, fault: type[ImageFault]) -> tuple[str, ...]:
        if fault.on_prop:
            has_masks = self.image_px or self.surveyed_views
            return tuple(self.surfaces) if has_masks else ()
        if self.image_px:
            return (CAMERA,)
        if fault.flat:
            return (*self.colour_views, *self.camera_features)
        return tuple(self.surveyed_views) if RGB in fault.reaches else ()

    def needs(self, name: str) -> str:
        """Return a phrase that says what the task would need for the fault `name`, which has no target in it."""
        fault = self.faults[name]
        if issubclass(fault, SignalFault):
            return _SIGNAL_NEEDS[fault.acts_on]
        if issubclass(fault, InstructionFault):
            return "an `instruction`"
        if issubclass(fault, ImageFault):
            reasons = list(self.colour_refusals.values()) if fault.flat else []
            return ". Its observation ".join([_image_needs(fault), *reasons])
        assert issubclass(fault, PhysicalFault)
        if issubclass(fault, MujocoFault) and not self.on_mujoco:
            return "a MuJoCo model"
        listed_as = fault.targets_as or name
        if self.physical_faults.get(listed_as):  # It has targets, so only its event is missing.
            return f"the event `{fault.after}`, which `part` brings"
        return self.lacks.get(listed_as, "a simulator whose scene simgate can reach")


def _image_needs(fault: type[ImageFault]) -> str:
    if RGB not in fault.reaches:
        return "a depth image, which the camera of a batched task gives"
    if fault.flat:
        return "a colour image among its observations"
    if fault.on_prop:
        return "a camera of a MuJoCo model under `cameras`, and a name under `objects`"
    return "a camera of a MuJoCo model under `cameras`"
