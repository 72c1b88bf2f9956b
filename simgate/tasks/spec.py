"""What a task offers to policies and scenarios."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from simgate.faults.base import CAMERA, DEPTH, RGB, Quantity, SignalFault, Structure
from simgate.faults.catalogue import FAULTS
from simgate.faults.images import ImageFault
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

    @property
    def size(self) -> int:
        return len(self.rest)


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
    """What it measures, of `drop`, `contact`, `person`, `tool`, `rule` for a rule of its own, and `force` for the peak
    force where no contact is unwanted."""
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
    surfaces: Sequence[str] = ()
    """The props whose look a fault can change."""
    bodies: Sequence[str] = ()
    contacts: Sequence[str] = ()
    """A dataset has the pose of each of the first, and the force of each of the second."""
    things: Sequence[str] = ()
    """What a segmentation tells apart. A built-in task has these three once it is built."""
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
    """By physical fault that it cannot apply: what it would need."""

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
        found = FAULTS[name].all_quantities()[key]
        if key == AXIS and target in self.observations:
            return replace(found, high=self.observations[target] - 1)
        low, high = self.ranges.get((name, key), (found.low, found.high))
        return replace(found, low=low, high=high, harsher="either" if name in self.either else found.harsher)

    def reaches(self, name: str, target: str, taken: Collection[str]) -> bool:
        """Whether a fault can make any difference to a policy that takes these observations."""
        fault = FAULTS[name]
        on_signal = issubclass(fault, SignalFault) and fault.acts_on == "observation"
        on_view = target in self.views and (issubclass(fault, ImageFault) or bool(fault.reaches))
        through = (target,) if on_signal or on_view else fault.reaches
        return not through or any(observation in taken for observation in through)

    def targets(self, name: str) -> tuple[str, ...]:
        """What the fault can act on here, the default first. Empty where the task does not support it."""
        fault = FAULTS[name]
        if name == PARAMETER:
            return tuple(self.parameters)
        if issubclass(fault, SignalFault):
            return {
                "observation": (*self.observations, *(self.images if fault.ages else ())),
                "action": (ACTION,) if self.actions.size else (),
                "gripper": (GRIPPER,) if self.actions.gripper else (),
            }[fault.acts_on]
        if issubclass(fault, ImageFault) and self.image_px:
            return tuple(self.surfaces) if fault.on_prop else (CAMERA,)
        if issubclass(fault, ImageFault):
            return tuple(self.colour_views) if fault.flat else ()
        return tuple(self.physical_faults.get(name, ())) if fault.after in ("", *self.events) else ()
