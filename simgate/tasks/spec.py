"""What a task offers to policies and scenarios."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from simgate.faults.base import CAMERA, DEPTH, RGB, PhysicalFault, Quantity, SignalFault, Structure
from simgate.faults.catalogue import Catalogue
from simgate.faults.images import ImageFault
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.parameters import PARAMETER, Parameter
from simgate.faults.sensing import AXIS
from simgate.metrics.declared import PROGRESS, TIME_TO_SUCCESS, Metric

ACTION, GRIPPER = "action", "gripper"
ActionMode = Literal["absolute", "delta", "velocity", "effort"]


@dataclass(frozen=True)
class Actions:
    rest: Sequence[float]
    """The action that does nothing."""
    low: Sequence[float] | float = -1.0
    high: Sequence[float] | float = 1.0
    mode: ActionMode | None = None
    scale: Sequence[float] | None = None
    """What the task multiplies each value by. This and the mode are None where the task does not say."""
    discrete: bool = False
    """Whether each value is a whole number that names a choice."""
    gripper: Sequence[int] = ()
    """The places that work the gripper."""
    moves: Sequence[int] = ()
    """The places that set the tool's velocity."""
    top_speed_m_s: float = 0.0
    """The tool's speed where those have a length of 1."""
    stop: Literal["rest", "hold"] | None = None
    """How the safety layer stops the robot: by the action `rest`, or by repeating the last. `moves` implies `rest`."""

    @property
    def choices(self) -> list[int]:
        """Return the numbers that it chooses among, where the action is one choice."""
        if not (self.discrete and self.size == 1):
            return []
        low, high = (ends if isinstance(ends, int | float) else ends[0] for ends in (self.low, self.high))
        return list(range(int(low), int(high) + 1))

    @property
    def can_stop(self) -> bool:
        return bool(self.moves or self.stop)

    @property
    def size(self) -> int:
        return len(self.rest)


FAILURE_MEASURES = (
    *("progress", "duration_s", "drops", "falls", "contacts", "peak_force_n", "task_violations"),
    *("keep_out_entries", "safety_stops", "near_misses", "person_force_n", "speed_near_person_m_s"),
)
"""What a failure mode can be told by, beside the task's metrics."""


@dataclass(frozen=True)
class FailureMode:
    """How to tell one of the fleet's failure modes in an episode: a monitor's column or a metric passes a limit."""

    measure: str
    above: float | None = None
    below: float | None = None


@dataclass(frozen=True)
class TaskSpec:
    name: str
    period_s: float
    time_limit_s: float
    settle_s: float | None
    """How long the goal must hold to end the episode as a success. With None, it must hold when the episode ends."""
    observations: Mapping[str, int]
    """The width of each."""
    actions: Actions
    physical_faults: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The targets of each supported fault, the default first."""
    monitors: Sequence[str] = ()
    """What it measures, of `drop`, `contact`, `person`, `tool`, `fall`, `rule` for a rule of its own, and `force` for
    the peak force where no contact is unwanted."""
    events: Sequence[str] = ()
    """What a fault may begin after."""
    units: Mapping[str, str] = field(default_factory=dict)
    ordered: bool = False
    """Whether a policy that was trained on it takes the observations in this order."""
    echo: str = ""
    """The observation that is the policy's own last action, whether or not that reached the robot."""
    joints: Sequence[str] = ()
    nominal: Mapping[tuple[str, str, str], tuple[float, float]] = field(default_factory=dict)
    """By fault, target and quantity: its range with no fault, where a fault could also make the task easier."""
    ranges: Mapping[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """By fault and quantity: what this task can take, where that is less than the catalogue allows."""
    either: Sequence[str] = ()
    """Faults whose harsh direction is not the catalogue's here, or is not known."""
    image_px: int = 0
    """The side of the images of a camera whose depth and masks the engine gives, or 0 where there is none."""
    views: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The images that come among the observations, with their shapes."""
    colour_views: Sequence[str] = ()
    """Those of them that are RGB bytes."""
    surveyed_views: Sequence[str] = ()
    """Those of them whose depth and masks the engine knows."""
    surfaces: Sequence[str] = ()
    """The props whose look a fault can change."""
    bodies: Sequence[str] = ()
    contacts: Sequence[str] = ()
    """A dataset has the pose of each of the first, and the force of each of the second."""
    things: Sequence[str] = ()
    """What a segmentation tells apart. A batched task has these three once it is built."""
    builds: Sequence[str] = ()
    """Faults for which this task alone needs another scene."""
    in_waves: bool = False
    """Whether a reset disturbs the other slots, so that all episodes of a batch must start together."""
    penetration_m: float = 0.03
    top_speed_m_s: float = 15.0
    """A success with a deeper overlap, or with anything faster, could not happen on hardware."""
    structure: Structure = ()
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    """Those that it declares. `all_metrics` has the others too."""
    single_joints: Sequence[str] = ()
    """The targets that are one actuator of a group."""
    lacks: Mapping[str, str] = field(default_factory=dict)
    """By physical fault that it cannot apply: what it would need. `needs` answers for every fault."""
    imported: bool = False
    """Whether its episodes come from a simulator that simgate does not run."""
    on_mujoco: bool = False
    """Whether a fault can reach its MuJoCo model."""
    stages: Sequence[str] = ()
    """What an episode goes through, in order. Each is an equal share of its progress."""
    failure_modes: Mapping[str, FailureMode] = field(default_factory=dict)
    expert: str = ""
    """FILE.py:NAME, beside the task: a policy that labels datasets."""
    servo_time_s: float | None = None
    """The time constant of its slowest servo, where simgate knows the servos."""
    faults: Catalogue = field(default_factory=Catalogue, compare=False, repr=False)
    """All that its workspace has, whether or not it can apply them."""

    @property
    def all_metrics(self) -> dict[str, Metric]:
        """Return its own metrics, and those that follow from any outcome."""
        metrics = {**self.metrics, PROGRESS: Metric("", "higher", "max", 0.0, 1.0)}
        if self.settle_s is not None:  # Otherwise every success lasts to the time limit.
            metrics[TIME_TO_SUCCESS] = Metric("s", "lower", "last", 0.0, self.time_limit_s)
        return metrics

    @property
    def images(self) -> dict[str, tuple[int, ...]]:
        """The observations that are images, with their shapes."""
        side, views = self.image_px, {name: tuple(shape) for name, shape in self.views.items()}
        return {RGB: (side, side, 3), DEPTH: (side, side)} if side else views

    @property
    def renders(self) -> bool:
        return (CAMERA, "") in self.structure

    @property
    def ticks(self) -> int:
        return round(self.time_limit_s / self.period_s)

    def quantity(self, name: str, key: str, target: str = "") -> Quantity:
        """Return a fault's quantity with the range that this task can take. Only some ranges depend on `target`."""
        if name == PARAMETER and target in self.parameters:
            return self.parameters[target].quantity
        found = self.faults[name].all_quantities()[key]
        if key == AXIS and target in self.observations:
            return replace(found, high=self.observations[target] - 1)
        low, high = self.ranges.get((name, key), (found.low, found.high))
        return replace(found, low=low, high=high, harsher="either" if name in self.either else found.harsher)

    def reaches(self, name: str, target: str, taken: Collection[str]) -> bool:
        """Whether a fault can make any difference to a policy that takes these observations."""
        fault = self.faults[name]
        if issubclass(fault, ImageFault) and fault.on_prop and self.surveyed_views:
            return any(view in taken for view in self.surveyed_views)
        on_signal = issubclass(fault, SignalFault) and fault.acts_on == "observation"
        on_view = target in self.views and (issubclass(fault, ImageFault) or bool(fault.reaches))
        through = (target,) if on_signal or on_view else fault.reaches
        return not through or any(observation in taken for observation in through)

    def targets(self, name: str) -> tuple[str, ...]:
        """Return what the fault can act on here, the default first. It is empty where the task cannot apply it."""
        fault = self.faults[name]
        if name == PARAMETER:
            return tuple(self.parameters)
        if issubclass(fault, SignalFault):
            return {
                "observation": (*self.observations, *(self.images if fault.ages else ())),
                "action": (ACTION,) if self.actions.size else (),
                "gripper": (GRIPPER,) if self.actions.gripper else (),
            }[fault.acts_on]
        if issubclass(fault, ImageFault):
            return self._image_targets(fault)
        assert issubclass(fault, PhysicalFault)
        if fault.after not in ("", *self.events) or (issubclass(fault, MujocoFault) and not self.on_mujoco):
            return ()
        return tuple(self.physical_faults.get(fault.targets_as or name, ()))

    def _image_targets(self, fault: type[ImageFault]) -> tuple[str, ...]:
        if fault.on_prop:
            return tuple(self.surfaces) if self.image_px or self.surveyed_views else ()
        if self.image_px:
            return (CAMERA,)
        if fault.flat:
            return tuple(self.colour_views)
        return tuple(self.surveyed_views) if RGB in fault.reaches else ()

    def needs(self, name: str) -> str:
        """Say what the task would need for a fault that has no target here."""
        fault = self.faults[name]
        if issubclass(fault, SignalFault):
            return {
                "observation": "an observation that is a vector",
                "action": "an action",
                "gripper": "the places of the action that work a gripper, under `action.gripper`",
            }[fault.acts_on]
        if issubclass(fault, ImageFault):
            if RGB not in fault.reaches:
                return "a depth image, which the camera of a batched task gives"
            if fault.flat:
                return "a colour image among its observations"
            return "a camera of a MuJoCo model under `cameras`" + ", and a name under `objects`" * fault.on_prop
        assert issubclass(fault, PhysicalFault)
        if issubclass(fault, MujocoFault) and not self.on_mujoco:
            return "a MuJoCo model"
        if self.physical_faults.get(fault.targets_as or name):
            return f"the event `{fault.after}`, which `part` brings"
        return self.lacks.get(fault.targets_as or name, "a simulator whose scene simgate can reach")
