"""Load a LeRobot policy with its processors, as `lerobot-eval` does, from the checkpoint's files alone."""

import copy
import json
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies import make_policy, make_pre_post_processors
from lerobot.processor import bind_relative_anchor
from lerobot.utils.import_utils import register_third_party_plugins

from simgate.errors import InputError

_SETTINGS_FILES = ("config.json", "adapter_config.json", "policy_preprocessor.json", "policy_postprocessor.json")
_PROVENANCE_KEYS = ("pretrained_path", "repo_id")
"""These name where a policy came from, and nothing is loaded from there."""
_AT_EVALUATION = {"pretrained_backbone_weights": None, "compile_model": False}
"""The checkpoint's weights replace the backbone's, which would be downloaded. A compiled model cannot be copied."""


@dataclass(frozen=True)
class Model:
    """A LeRobot policy and its two processors, with all that they remember of an episode."""

    policy: Any
    preprocessor: Any
    postprocessor: Any

    def fresh_copy(self) -> "Model":
        """Return a copy that is ready for an episode. It shares the parameters and the tokenizers, and nothing else."""
        shared = list(self.policy.parameters())
        for part in (*self.policy.modules(), *self.preprocessor.steps, *self.postprocessor.steps):
            shared += filter(_is_tokenizer, vars(part).values())
        model = copy.deepcopy(self, {id(value): value for value in shared})
        model.policy.reset()
        model.preprocessor.reset()
        model.postprocessor.reset()
        bind_relative_anchor(model.policy, model.preprocessor)
        return model

    def inference(self) -> AbstractContextManager[Any]:
        """Return the context in which LeRobot's evaluation calls a policy."""
        config = self.policy.config
        stack = ExitStack()
        stack.enter_context(torch.inference_mode())
        if config.use_amp:
            stack.enter_context(torch.autocast(torch.device(config.device).type))
        return stack


def _is_tokenizer(value: object) -> bool:
    return type(value).__module__.startswith("transformers.") and hasattr(value, "batch_decode")


def load_model(folder: Path) -> Model:
    """Load the policy in a folder, on the device that LeRobot chooses for it."""
    folder = folder.resolve()
    register_third_party_plugins()
    with chdir(folder), _refusing_missing_weights():  # A relative path in its settings then leads into the folder.
        _check_is_self_contained(folder)
        config = PreTrainedConfig.from_pretrained(folder)
        for name, value in _AT_EVALUATION.items():
            if hasattr(config, name):
                setattr(config, name, value)
        env_config = SimpleNamespace(features=config.input_features | config.output_features, features_map={})
        policy = make_policy(config, env_cfg=env_config).eval()
        preprocessor, postprocessor = make_pre_post_processors(
            config,
            folder,
            preprocessor_overrides=_overrides(folder, config.device),
        )
    # An adapter's layers are inside the policy that it wraps.
    return Model(policy.get_base_model() if hasattr(policy, "peft_type") else policy, preprocessor, postprocessor)


def _overrides(folder: Path, device: str) -> dict[str, dict[str, Any]]:
    """Return the preprocessor's settings for this machine. The manifest's `features` have the policy's own names."""
    overrides: dict[str, dict[str, Any]] = {
        "device_processor": {"device": device},
        "rename_observations_processor": {"rename_map": {}},
    }
    steps = json.loads((folder / "policy_preprocessor.json").read_bytes())["steps"]
    step_names = {step.get("registry_name") for step in steps}
    return {name: settings for name, settings in overrides.items() if name in step_names}


def _check_is_self_contained(folder: Path) -> None:
    """Raise if the policy's settings name a file or a folder outside the checkpoint, which its hash would miss."""
    for name in _SETTINGS_FILES:
        settings = json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}
        for key, text in _texts_in(settings):
            leaves_folder = text.startswith(("/", "~/", "../")) and text.strip("/")
            if leaves_folder and key not in _PROVENANCE_KEYS and Path(text).expanduser().exists():
                raise InputError(
                    f"{name}: {key} is {text}, which the checkpoint's hash would miss. Copy that into the policy's "
                    "folder, and name it there by a relative path."
                )


def _texts_in(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text in some JSON, with its nearest key."""
    if isinstance(value, dict):
        for inner_key, item in value.items():
            yield from _texts_in(item, inner_key)
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, key)
    elif isinstance(value, str):
        yield key, value


@contextmanager
def _refusing_missing_weights() -> Iterator[None]:
    """Raise where LeRobot only warns that the file lacks some weights, which it leaves at their random values."""

    def refuse(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("Missing key(s)"):
            raise InputError(f"its weights do not fit its config.json. {record.getMessage():.200}")
        return True

    root = logging.getLogger()
    usual_level = root.level
    root.setLevel(min(usual_level, logging.WARNING))  # An engine may have raised it.
    root.addFilter(refuse)
    try:
        yield
    finally:
        root.removeFilter(refuse)
        root.setLevel(usual_level)
