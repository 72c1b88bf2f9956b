"""Find a LeRobot policy's `pretrained_model` folder, and read its interface from its JSON files."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from simgate.errors import InputError

FOLDER_NAME = "pretrained_model"
STATE = "observation.state"
TASK = "task"
"""LeRobot's name for the instruction."""

_CONFIG = "config.json"
_PROCESSORS = ("policy_preprocessor.json", "policy_postprocessor.json")
_DEAF_TYPES = ("act", "diffusion", "vqbet", "tdmpc", "gaussian_actor")
"""These types of policy never read their `task`."""
_Model = TypeVar("_Model", bound=BaseModel)


class Feature(BaseModel):
    """An input or an output of a policy. A camera's shape is channels, height and width."""

    type: str
    shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]

    @property
    def is_camera(self) -> bool:
        return self.type == "VISUAL"


class _Outputs(BaseModel):
    action: Feature


class _Config(BaseModel):
    type: str
    input_features: Annotated[dict[str, Feature], Field(min_length=1)]
    output_features: _Outputs
    resize_shape: Any = None
    resize_imgs_with_padding: Any = None
    image_resolution: Any = None


class _StepSettings(BaseModel):
    rename_map: dict[str, str] = {}


class _Step(BaseModel):
    registry_name: str = ""
    config: _StepSettings = _StepSettings()


class _Processor(BaseModel):
    steps: list[_Step]


class _DatasetFeature(BaseModel):
    names: Any = None


class _DatasetInfo(BaseModel):
    fps: PositiveFloat
    features: dict[str, _DatasetFeature]


@dataclass(frozen=True)
class Pretrained:
    """The interface of a saved LeRobot policy."""

    type: str
    """LeRobot's name for its architecture, such as `act`."""
    inputs: dict[str, Feature]
    action_width: int
    resizes_images: bool
    dataset_names: dict[str, str]
    """By input that was renamed for training: its name in the dataset."""
    has_tokenizer: bool

    @property
    def may_read_task(self) -> bool:
        """Whether an instruction can change its actions."""
        return self.type not in _DEAF_TYPES


@dataclass(frozen=True)
class TrainingData:
    """What is known of the dataset that a policy was trained on."""

    fps: float | None = None
    state_names: tuple[str, ...] = ()
    """The name of each value of `observation.state`."""


def find_pretrained(path: Path) -> Path | None:
    """Return the policy that `path` is or contains, or None. Of a training run's checkpoints, that is the last."""
    if not path.is_dir():
        return None
    steps = path / "checkpoints" if (path / "checkpoints").is_dir() else path
    numbered = sorted((step for step in steps.iterdir() if step.name.isdecimal()), key=lambda step: -int(step.name))
    candidates = [path, *(folder / FOLDER_NAME for folder in (path, steps / "last", *numbered))]
    return next(filter(_is_pretrained, candidates), None)


def _is_pretrained(folder: Path) -> bool:
    """Return whether a folder has LeRobot's files. A damaged config counts, so that reading it names the damage."""
    config = folder / _CONFIG
    if not config.is_file():
        return False
    has_weights = any(folder.glob("*.safetensors"))
    return (has_weights and b'"input_features"' in config.read_bytes()) or (folder / _PROCESSORS[0]).is_file()


def default_name(folder: Path) -> str:
    """Name a policy after its training run and step, as `act_pusht-020000`, or else after its folder."""
    folder = folder.resolve()
    if folder.name != FOLDER_NAME:
        return folder.name
    step = folder.parent
    return f"{step.parent.parent.name}-{step.name}" if step.parent.name == "checkpoints" else step.name


def read_pretrained(folder: Path) -> Pretrained:
    """Read a policy's interface. Raise an `InputError` that names a file which is missing or damaged."""
    if not (folder / _CONFIG).is_file():
        raise InputError(f"{folder} has no {_CONFIG}, so it is not a LeRobot policy's {FOLDER_NAME} folder.")
    for name in _PROCESSORS:
        if not (folder / name).is_file():
            raise InputError(
                f"{folder} has no {name}. If an older LeRobot saved it, convert it with "
                "`python -m lerobot.processor.migrate_policy_normalization`."
            )
    config = _read(folder / _CONFIG, _Config)
    steps = _read(folder / _PROCESSORS[0], _Processor).steps
    return Pretrained(
        type=config.type,
        inputs={name: feature for name, feature in config.input_features.items() if ".empty_camera_" not in name},
        action_width=config.output_features.action.shape[0],
        resizes_images=bool(config.resize_shape or config.resize_imgs_with_padding or config.image_resolution),
        dataset_names={new: old for step in steps for old, new in step.config.rename_map.items()},
        has_tokenizer=any("tokenizer" in step.registry_name for step in steps),
    )


def read_training_data(folder: Path) -> TrainingData:
    """Describe the dataset that the policy's train_config.json names, if that is on this machine."""
    with suppress(OSError, ValueError, LookupError, TypeError, InputError):
        root = json.loads((folder / "train_config.json").read_bytes())["dataset"]["root"]
        info = _read(Path(root) / "meta/info.json", _DatasetInfo)
        names = info.features[STATE].names if STATE in info.features else None
        return TrainingData(info.fps, tuple(map(str, names)) if isinstance(names, list) else ())
    return TrainingData()


def _read(path: Path, model: type[_Model]) -> _Model:
    try:
        return model.model_validate(json.loads(path.read_bytes()))
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        keys = "".join(f"{key}: " for key in problem["loc"])
        raise InputError(f"{path}: {keys}{problem['msg']}.") from invalid
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
