"""Choose the model by which each candidate cause is fitted."""

from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import FaultModel
from simgate.diagnosis.models.commands import ChangedActionsModel, DelayModel, JitterModel, LostCommandsModel
from simgate.diagnosis.models.physics import DrawnDirectionModel, EncoderModel, PatchModel, PhysicalModel, StairsModel
from simgate.diagnosis.models.sensors import BiasModel, ChangedReadingsModel, DriftModel, LateSensorModel, NoiseModel
from simgate.diagnosis.request import Candidate
from simgate.faults.base import PhysicalFault, SignalFault
from simgate.faults.parameters import PARAMETER

_MODELS: dict[str, type[FaultModel]] = {
    "joint_offset": EncoderModel,
    "backlash": EncoderModel,
    "centre_of_mass": DrawnDirectionModel,
    "friction_patch": PatchModel,
    "stairs": StairsModel,
    "command_latency": DelayModel,
    "lost_commands": LostCommandsModel,
    "jitter": JitterModel,
    "sensor_bias": BiasModel,
    "calibration_drift": DriftModel,
    "observation_latency": LateSensorModel,
    "sensor_noise": NoiseModel,
}
READ_DIRECTLY = ("sensor_dropout", "sensor_frozen", "quantisation")
"""These show in the logged values themselves, and need no fit."""
_NOT_REPLAYED = ("rough_ground", "part_pose", "camera_pose")
"""The bumps are random, the part's place is read from the log, and a camera moves nothing."""


def model_of(candidate: Candidate, baseline: Baseline) -> FaultModel | None:
    """Return the candidate's model, or None if a replay cannot try it."""
    replayer = baseline.replayer
    fault = replayer.spec.faults[candidate.fault]
    if candidate.fault in (*READ_DIRECTLY, *_NOT_REPLAYED, *replayer.spec.builds) or fault.builds or fault.after:
        return None
    if candidate.fault == PARAMETER:
        return None if candidate.target in replayer.parameters else PhysicalModel(candidate, baseline)
    if issubclass(fault, PhysicalFault):
        return _MODELS.get(candidate.fault, PhysicalModel)(candidate, baseline)
    if not issubclass(fault, SignalFault):
        return None
    if fault.acts_on != "observation":
        return _MODELS.get(candidate.fault, ChangedActionsModel)(candidate, baseline)
    if candidate.target not in replayer.channels.signals:
        return None
    return _MODELS.get(candidate.fault, ChangedReadingsModel)(candidate, baseline)
