"""Choose the model by which each candidate cause is fitted."""

from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import FaultModel
from simgate.diagnosis.models.commands import (
    ChangedActionsModel,
    DelayModel,
    DrawnJitterModel,
    JitterModel,
    LostCommandsModel,
)
from simgate.diagnosis.models.physics import (
    EncoderModel,
    FadeModel,
    MassCentreModel,
    OffsetModel,
    PatchModel,
    PhysicalModel,
    StairsModel,
)
from simgate.diagnosis.models.sensors import BiasModel, ChangedReadingsModel, DriftModel, LateSensorModel, NoiseModel
from simgate.diagnosis.replay import Replayer
from simgate.diagnosis.request import Candidate
from simgate.faults.base import PhysicalFault, SignalFault
from simgate.faults.parameters import PARAMETER

_MODELS: dict[str, list[type[FaultModel]]] = {
    "joint_offset": [OffsetModel],
    "thermal_fade": [FadeModel],
    "backlash": [EncoderModel],
    "centre_of_mass": [MassCentreModel],
    "friction_patch": [PatchModel],
    "stairs": [StairsModel],
    "command_latency": [DelayModel],
    "lost_commands": [LostCommandsModel],
    "jitter": [JitterModel, DrawnJitterModel],
    "sensor_bias": [BiasModel],
    "calibration_drift": [DriftModel],
    "observation_latency": [LateSensorModel],
    "sensor_noise": [NoiseModel],
}
READ_DIRECTLY = ("sensor_dropout", "sensor_frozen", "quantisation")
"""These show in the logged values themselves, and need no fit."""
_NOT_REPLAYED = ("rough_ground", "part_pose", "camera_pose")
"""The bumps are random, the part's place is read from the log, and a camera moves nothing."""


def models_of(candidate: Candidate, baseline: Baseline) -> list[FaultModel]:
    """Return the models by which a candidate is fitted. It has none if a replay cannot try it."""
    return [model_class(candidate, baseline) for model_class in _model_classes(candidate, baseline.replayer)]


def _model_classes(candidate: Candidate, replayer: Replayer) -> list[type[FaultModel]]:
    name = candidate.fault
    fault = replayer.spec.faults[name]
    if name in (*READ_DIRECTLY, *_NOT_REPLAYED, *replayer.spec.builds) or fault.builds or fault.after:
        return []
    if name == PARAMETER:
        return [] if candidate.target in replayer.parameters else [PhysicalModel]
    if issubclass(fault, PhysicalFault):
        return _MODELS.get(name, [PhysicalModel])
    if not issubclass(fault, SignalFault):
        return []
    if fault.acts_on != "observation":
        return _MODELS.get(name, [ChangedActionsModel])
    return _MODELS.get(name, [ChangedReadingsModel]) if candidate.target in replayer.channels.signals else []
