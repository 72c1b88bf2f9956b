"""Every fault by name. Faults on one signal or one value apply in this order."""

from simgate.faults import physical, sensing, timing
from simgate.faults.base import Draw, Fault, PhysicalFault, Setup

FAULTS: dict[str, type[Fault]] = {
    fault.name: fault
    for fault in (
        physical.Friction,
        physical.Slip,
        physical.Payload,
        physical.PartPose,
        physical.Obstacle,
        physical.ActuatorSaturation,
        sensing.SensorBias,
        sensing.CalibrationDrift,
        sensing.SensorNoise,
        sensing.Quantisation,
        sensing.SensorFrozen,
        sensing.SensorDropout,
        timing.ObservationLatency,
        timing.LostCommands,
        timing.Jitter,
        timing.CommandLatency,
        timing.GripperDelay,
    )
}


def apply_physical(setup: Setup, draw: Draw) -> Setup:
    for drawn in sorted(draw.faults, key=lambda drawn: list(FAULTS).index(drawn.name)):
        fault = FAULTS[drawn.name]
        if issubclass(fault, PhysicalFault):
            fault.apply(setup, drawn.target, drawn.values)
    return setup
