"""The public API for writing a plug-in. docs/plugins.md has an example of each kind.

Each name is imported when it is first used, so a fault can be written for an interpreter that has only NumPy.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from simgate.workspace.registration import (
    register_check,
    register_detector,
    register_fault,
    register_log_reader,
    register_metric,
    register_policy_kind,
)

if TYPE_CHECKING:
    from simgate.faults.base import PhysicalFault, Quantity, SignalFault
    from simgate.faults.images import ImageFault, Shot
    from simgate.faults.instruction import InstructionFault
    from simgate.faults.on_mujoco import MujocoFault
    from simgate.faults.scene_setup import Setup
    from simgate.fleet.detectors.base import Detector, Finding
    from simgate.fleet.logs.readers import LogReader
    from simgate.gate.checks.plugins import GateCheck, Objection, TaskEvidence
    from simgate.metrics.from_mujoco import Instrument
    from simgate.policies.base import Policy, PolicySpec
    from simgate.policies.kinds import PolicyKind

__all__ = [
    "Detector",
    "Finding",
    "GateCheck",
    "ImageFault",
    "InstructionFault",
    "Instrument",
    "LogReader",
    "MujocoFault",
    "Objection",
    "PhysicalFault",
    "Policy",
    "PolicyKind",
    "PolicySpec",
    "Quantity",
    "Setup",
    "Shot",
    "SignalFault",
    "TaskEvidence",
    "register_check",
    "register_detector",
    "register_fault",
    "register_log_reader",
    "register_metric",
    "register_policy_kind",
]
_NAMES_BY_MODULE = {
    "faults.base": ("PhysicalFault", "Quantity", "SignalFault"),
    "faults.scene_setup": ("Setup",),
    "faults.images": ("ImageFault", "Shot"),
    "faults.instruction": ("InstructionFault",),
    "faults.on_mujoco": ("MujocoFault",),
    "fleet.detectors.base": ("Detector", "Finding"),
    "fleet.logs.readers": ("LogReader",),
    "gate.checks.plugins": ("GateCheck", "Objection", "TaskEvidence"),
    "metrics.from_mujoco": ("Instrument",),
    "policies.base": ("Policy", "PolicySpec"),
    "policies.kinds": ("PolicyKind",),
}


def __getattr__(name: str) -> Any:
    """Import a public name from its module."""
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return pkgutil.resolve_name(f"simgate.{module}:{name}")
    raise AttributeError(f"module 'simgate.plugins' has no attribute '{name}'")
