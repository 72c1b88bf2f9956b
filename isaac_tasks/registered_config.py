"""A team's task's configuration, with all randomness switched off that could not follow an episode's seed."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import torch

from simgate.engines.task_code import blame
from simgate.errors import InputError, suggest
from simgate.tasks.source import TaskSource


def load_config(source: TaskSource, size: int) -> tuple[Any, list[str]]:
    """And what was switched off."""
    from isaaclab_tasks.utils import parse_env_cfg

    binding, device = source.binding, "cuda:0" if torch.cuda.is_available() else "cpu"
    if binding["id"] not in gymnasium.registry:
        hint = suggest(binding["id"], gymnasium.registry)
        hint = hint if len(hint) < 200 else "Name the module that registers it, under `import`."
        raise InputError(f"id: no task '{binding['id']}' is registered. {hint}")
    presets = {"overrides": [f"presets={','.join(binding['presets'])}"]} if binding["presets"] else {}
    try:
        config = parse_env_cfg(binding["id"], device=device, num_envs=size, **presets)
    except Exception as error:
        raise InputError(f"id: the configuration of {binding['id']} does not load: {blame(error)}") from error
    for path, value in binding["set"].items():
        set_value(config, path, value.replace("{folder}", source.folder) if isinstance(value, str) else value)
    if binding["time_limit_s"]:
        config.episode_length_s = binding["time_limit_s"]
    config.seed = 0
    off = [*_without_noise(config), *_without_events(config, binding)]
    return config, [f"simgate switched off {', '.join(off)}"] if off else []


def terms_of(manager: Any) -> dict[str, Any]:
    terms = manager if isinstance(manager, dict) else vars(manager) if manager else {}
    return {name: term for name, term in terms.items() if term is not None}


def assets_of(config: Any) -> list[str]:
    """The local files that its scene is made from, with all that those refer to."""
    files = [Path(path) for path in _asset_paths(config.to_dict()) if Path(path).is_file()]
    return sorted({str(layer) for file in files for layer in _layers(file)})


def _asset_paths(value: object, key: object = "") -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for name, inner in value.items() if isinstance(value, dict) else ((key, one) for one in value):
            yield from _asset_paths(inner, name)
    elif isinstance(value, str) and key in ("usd_path", "asset_path"):
        yield str(value)


def _layers(file: Path) -> list[Path]:
    if not file.suffix.startswith(".usd"):
        return [file]
    from pxr import UsdUtils

    layers, assets, _ = UsdUtils.ComputeAllDependencies(str(file))
    return [file, *(Path(layer.realPath) for layer in layers), *map(Path, assets)]


def set_value(config: Any, path: str, value: object) -> None:
    """Set a value by its dotted path. One number stands for both ends of a range."""

    def below(holder: Any, key: str) -> Any:
        known = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
        if key not in known:
            raise InputError(f"set: {path}: there is no '{key}'. {suggest(key, known)}")
        return known[key]

    *parents, last = path.split(".")
    holder = functools.reduce(below, parents, config)
    old = below(holder, last)
    if isinstance(old, tuple) and isinstance(value, list | float):
        value = tuple(value) if isinstance(value, list) else (value,) * len(old)
    (holder if isinstance(holder, dict) else vars(holder))[last] = value


def _without_noise(config: Any) -> Iterator[str]:
    """All environments draw it from one stream, so an episode would depend on its neighbours."""
    for name in ("observation_noise_model", "action_noise_model", "curriculum"):
        if getattr(config, name, None):
            yield from [f"its {name.replace('_', ' ')}"] if name != "curriculum" or terms_of(config.curriculum) else []
            setattr(config, name, None)
    for name, group in terms_of(getattr(config, "observations", None)).items():
        if group.enable_corruption and any(getattr(term, "noise", None) for term in terms_of(group).values()):
            yield f"the noise on its observations '{name}'"
        group.enable_corruption = False
    for command in terms_of(getattr(config, "commands", None)).values():
        command.debug_vis = False  # Its markers come from a remote bucket.


def _without_events(config: Any, binding: Mapping[str, Any]) -> Iterator[str]:
    """What is drawn at a reset follows the seed. What is drawn once for each slot, or by the clock, cannot."""
    events = terms_of(config.events)
    for name in (*binding["keep_events"], *binding["drop_events"]):
        if name not in events:
            raise InputError(f"the task has no event '{name}'. {suggest(name, events)}")
    for name, term in events.items():
        draws = "random" in str(getattr(term.func, "__name__", term.func)).rpartition(":")[2].lower()
        once_or_by_clock = term.mode == "interval" or (term.mode != "reset" and draws)
        term.min_step_count_between_reset = 0
        if name in binding["drop_events"] or (once_or_by_clock and name not in binding["keep_events"]):
            (config.events if isinstance(config.events, dict) else vars(config.events))[name] = None
            yield f"its event {name}"
