"""Load a registered task's configuration, and switch off all randomness that could not follow an episode's seed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError, suggest
from simgate.tasks.source import TaskSource

from .tensors import default_device

_MAX_HINT_CHARACTERS = 200
"""A longer hint would be a list of every registered task."""
_ASSET_KEYS = ("usd_path", "asset_path")


def load_config(source: TaskSource, size: int) -> tuple[Any, list[str]]:
    """Return the task's configuration for `size` environments, and notes that say what was switched off."""
    binding = source.binding
    config = _parse_config(binding, size)
    for path, value in binding["set"].items():
        if isinstance(value, str):
            value = value.replace("{folder}", source.folder)
        set_value(config, path, value)
    if binding["time_limit_s"]:
        config.episode_length_s = binding["time_limit_s"]
    config.seed = 0

    switched_off = _switch_off_noise(config)
    for command in _terms_of(getattr(config, "commands", None)).values():
        command.debug_vis = False  # Its markers come from a remote bucket.
    switched_off += _switch_off_events(config, binding)
    if not switched_off:
        return config, []
    return config, ["simgate switched off " + ", ".join(switched_off)]


def _parse_config(binding: Mapping[str, Any], size: int) -> Any:
    from isaaclab_tasks.utils import parse_env_cfg

    task_id = binding["id"]
    if task_id not in gymnasium.registry:
        hint = suggest(task_id, gymnasium.registry)
        if len(hint) >= _MAX_HINT_CHARACTERS:
            hint = "Name the module that registers it, under `import`."
        raise InputError(f"id: no task '{task_id}' is registered. {hint}")

    options: dict[str, Any] = {"device": default_device(), "num_envs": size}
    if binding["presets"]:
        options["overrides"] = ["presets=" + ",".join(binding["presets"])]
    try:
        return parse_env_cfg(task_id, **options)
    except Exception as error:
        raise InputError(f"id: the configuration of {task_id} does not load: {describe_user_error(error)}") from error


def set_value(config: Any, path: str, value: object) -> None:
    """Set a value of the configuration by its dotted path. A single float sets both ends of a range."""
    *parent_keys, last_key = path.split(".")
    parent = config
    for key in parent_keys:
        parent = _get_field(parent, key, path)

    old_value = _get_field(parent, last_key, path)
    if isinstance(old_value, tuple):
        if isinstance(value, list):
            value = tuple(value)
        elif isinstance(value, float):
            value = (value,) * len(old_value)
    _fields_of(parent)[last_key] = value


def _get_field(section: Any, key: str, path: str) -> Any:
    fields = _fields_of(section)
    if key not in fields:
        raise InputError(f"set: {path}: there is no '{key}'. {suggest(key, fields)}")
    return fields[key]


def _fields_of(section: Any) -> dict[str, Any]:
    """Return the fields of a part of the configuration, which may be a dict or an object. They can be written."""
    if isinstance(section, dict):
        return section
    return getattr(section, "__dict__", {})


def _terms_of(section: Any) -> dict[str, Any]:
    """Return the terms in a manager's or a group's configuration, without those that are switched off."""
    if not section:
        return {}
    terms = section if isinstance(section, dict) else vars(section)
    return {name: term for name, term in terms.items() if term is not None}


def _switch_off_noise(config: Any) -> list[str]:
    """Switch off noise and the curriculum, and return a phrase for each thing that was on.

    All environments draw these from one random stream, so an episode would depend on its neighbours.
    """
    switched_off = []
    if getattr(config, "observation_noise_model", None):
        switched_off.append("its observation noise model")
        config.observation_noise_model = None
    if getattr(config, "action_noise_model", None):
        switched_off.append("its action noise model")
        config.action_noise_model = None
    if getattr(config, "curriculum", None):
        if _terms_of(config.curriculum):
            switched_off.append("its curriculum")
        config.curriculum = None

    for name, group in _terms_of(getattr(config, "observations", None)).items():
        if group.enable_corruption and any(getattr(term, "noise", None) for term in _terms_of(group).values()):
            switched_off.append(f"the noise on its observations '{name}'")
        group.enable_corruption = False
    return switched_off


def _switch_off_events(config: Any, binding: Mapping[str, Any]) -> list[str]:
    """Switch off the events that cannot follow a seed, unless the binding overrules that. Return a phrase for each."""
    events = _terms_of(config.events)
    for name in (*binding["keep_events"], *binding["drop_events"]):
        if name not in events:
            raise InputError(f"the task has no event '{name}'. {suggest(name, events)}")

    switched_off = []
    for name, event in events.items():
        event.min_step_count_between_reset = 0  # A reset event has to run for every episode.
        dropped_by_default = not _follows_seed(event) and name not in binding["keep_events"]
        if dropped_by_default or name in binding["drop_events"]:
            _fields_of(config.events)[name] = None
            switched_off.append(f"its event {name}")
    return switched_off


def _follows_seed(event: Any) -> bool:
    """Return whether an event's effect is decided by the episode's seed.

    What is drawn at a reset follows the seed. What is drawn by the clock, or once for each slot at start-up, cannot. A
    start-up event is taken to draw if its function has `random` in its name.
    """
    if event.mode == "reset":
        return True
    if event.mode == "interval":
        return False
    name_without_module = function_name(event).rpartition(":")[2]
    return "random" not in name_without_module.lower()


def function_name(term: Any) -> str:
    """Return the name of a term's function. A function that is configured as text comes back as `MODULE:NAME`."""
    return str(getattr(term.func, "__name__", term.func))


def find_asset_files(config: Any) -> list[str]:
    """Return the local files that the scene is made from, with all the files that those refer to."""
    files: set[str] = set()
    for path in map(Path, _asset_paths(config.to_dict())):
        if path.is_file():
            files.update(str(file) for file in _with_dependencies(path))
    return sorted(files)


def _asset_paths(value: object, key: object = "") -> Iterator[str]:
    """Yield every text under one of `_ASSET_KEYS`, at any depth. `key` is the key that `value` lies under."""
    if isinstance(value, dict):
        for inner_key, inner_value in value.items():
            yield from _asset_paths(inner_value, inner_key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _asset_paths(item, key)
    elif isinstance(value, str) and key in _ASSET_KEYS:
        yield str(value)


def _with_dependencies(file: Path) -> list[Path]:
    if not file.suffix.startswith(".usd"):
        return [file]
    from pxr import UsdUtils

    layers, assets, _ = UsdUtils.ComputeAllDependencies(str(file))
    layer_files = [Path(layer.realPath) for layer in layers]
    asset_files = [Path(asset) for asset in assets]
    return [file, *layer_files, *asset_files]
