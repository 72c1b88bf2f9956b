"""The public API for writing a batched task. The tasks in `simgate/zoo/` use nothing else.

docs/own-batched.md has an example.
"""

from simgate.arrays import Bools, Floats, Observations
from simgate.faults.base import CAMERA, EVENTS, Structure
from simgate.faults.content import ARM_RADIUS_M, PIECES, SHAPES, hull_of
from simgate.faults.parameters import Parameter
from simgate.faults.scene_setup import Setup
from simgate.metrics.declared import Metric
from simgate.tasks.batched_env import Measurements
from simgate.tasks.causes import Causes, Faults, between, late_commands
from simgate.tasks.optics import Camera
from simgate.tasks.scene import ROBOT, TOOL, BatchedTask, Contact, Joint, Prop, Scene, Solver, State
from simgate.tasks.spec import Actions, FailureMode, TaskSpec
from simgate.workspace.versions import Version

__all__ = [
    "ARM_RADIUS_M",
    "CAMERA",
    "EVENTS",
    "PIECES",
    "ROBOT",
    "SHAPES",
    "TOOL",
    "Actions",
    "BatchedTask",
    "Bools",
    "Camera",
    "Causes",
    "Contact",
    "FailureMode",
    "Faults",
    "Floats",
    "Joint",
    "Measurements",
    "Metric",
    "Observations",
    "Parameter",
    "Prop",
    "Scene",
    "Setup",
    "Solver",
    "State",
    "Structure",
    "TaskSpec",
    "Version",
    "between",
    "hull_of",
    "late_commands",
]
