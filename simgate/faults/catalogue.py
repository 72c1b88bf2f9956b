"""Every fault by name. Faults on one signal apply in this order."""

from simgate.faults import physical, signals
from simgate.faults.base import Draw, Fault, PhysicalFault, Setup

FAULTS: dict[str, type[Fault]] = {
    fault.name: fault
    for fault in (
        physical.Friction,
        physical.Payload,
        physical.PartPose,
        physical.Obstacle,
        physical.ActuatorSaturation,
        signals.SensorNoise,
        signals.SensorDropout,
        signals.CommandLatency,
    )
}


def apply_physical(setup: Setup, draw: Draw) -> Setup:
    for drawn in draw.faults:
        fault = FAULTS[drawn.name]
        if issubclass(fault, PhysicalFault):
            fault.apply(setup, drawn.target, drawn.values)
    return setup
