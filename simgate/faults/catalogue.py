"""Every fault by name. Faults on one signal, one image or one value apply in this order."""

from collections.abc import Collection

from simgate.faults import actuation, appearance, camera, content, parameters, physical, sensing, terrain, timing
from simgate.faults.base import CAMERA, Draw, Fault, PhysicalFault, Setup, Structure
from simgate.faults.variants import SOLVER, TIMESTEP, VARIANT
from simgate.hashing import stream

FAULTS: dict[str, type[Fault]] = {
    fault.name: fault
    for fault in (
        physical.Friction,
        physical.Slip,
        physical.ContactStiffness,
        physical.Restitution,
        physical.Push,
        physical.Payload,
        physical.AddedMass,
        physical.PartSize,
        physical.CentreOfMass,
        physical.JointOffset,
        content.PartShape,
        content.PartPose,
        content.Obstacle,
        content.Clutter,
        content.Person,
        content.Walker,
        terrain.Slope,
        terrain.Stairs,
        terrain.RoughGround,
        terrain.FrictionPatch,
        actuation.ActuatorSaturation,
        actuation.ThermalFade,
        actuation.WeakGain,
        actuation.Backlash,
        actuation.Deadband,
        actuation.JointFriction,
        camera.CameraPose,
        appearance.Colour,
        appearance.Texture,
        appearance.Shadow,
        appearance.DimLight,
        camera.MotionBlur,
        camera.RollingShutter,
        camera.CameraIntrinsics,
        camera.LensDistortion,
        appearance.Glare,
        appearance.Occlusion,
        camera.PixelNoise,
        camera.DepthNoise,
        camera.DepthHoles,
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
        parameters.ParameterValue,
    )
}
NAMED = {name: fault for name, fault in FAULTS.items() if name != parameters.PARAMETER}
"""Those that people write under `faults`."""
PLACES = {name: place for place, name in enumerate(FAULTS)}


def apply_physical(setup: Setup, draw: Draw) -> Setup:
    for drawn in sorted((*draw.faults, *draw.waiting), key=lambda drawn: PLACES[drawn.name]):
        if not issubclass(fault := FAULTS[drawn.name], PhysicalFault):
            continue
        if drawn in draw.waiting:
            fault.wait(setup, drawn.target, fault.filled(drawn.values))
        else:
            fault.apply(
                setup, drawn.target, fault.filled(drawn.values), stream(draw.seed, f"scene/{drawn.name}/{drawn.target}")
            )
    return setup


def structure_of(draw: Draw, looks: bool, builds: Collection[str] = ()) -> Structure:
    """`looks` says that the policy takes an image, and `builds` is as a task's spec has it."""
    built = {(drawn.name, drawn.option) for drawn in draw.faults if FAULTS[drawn.name].builds}
    built |= {(drawn.name, drawn.target) for drawn in draw.faults if drawn.name in builds}
    built |= {(VARIANT, draw.variant)} if draw.variant in (TIMESTEP, SOLVER) else set()
    return tuple(sorted(built | {(CAMERA, "")} if looks else built))
