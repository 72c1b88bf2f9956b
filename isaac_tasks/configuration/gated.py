"""Load a registered task's configuration as a gate needs it: at its final difficulty, and with no hidden randomness."""

import copy
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError, suggest
from simgate.tasks.source import TaskSource

from ..tensors import default_device
from .adaptation import stop_adapting
from .curriculum import curriculum_terms, pin_curriculum
from .differences import ChangeLog
from .notes import notes_on
from .play_mode import enter_play_mode, keep_the_whole_task
from .tree import fields_of, set_value, terms_of, value_at, walk

_MAX_HINT_CHARACTERS = 200
"""A longer hint would be a list of every registered task."""
_ID_ENDING = re.compile(r"(-Play)?(?P<version>-v\d+)?$")
_BY_THE_BINDING = "The binding says so"


@dataclass(frozen=True)
class GatedConfig:
    """A task's configuration as simgate runs it, and how that came about."""

    config: Any
    log: ChangeLog
    """How it differs from the trained one. Make any further change within `log.because`."""
    notes: list[str]
    """What a decision should warn of."""
    undecided: list[str]
    """The curriculum's terms and the settings whose final difficulty is unknown. Any of them blocks a `ship`."""


def load_config(source: TaskSource, size: int) -> GatedConfig:
    """Return the task's configuration for `size` environments."""
    binding = source.binding
    trained, config = _parse_trained_and_play(binding, size)
    if hasattr(config, "possible_agents"):
        raise InputError(f"id: {binding['id']} has several agents, and simgate gates a task with one.")
    _check_names(binding, trained, config)
    log = ChangeLog(trained, config, source)

    notes = []
    with log.because("The task's play mode"):
        if binding.get("play", True):
            enter_play_mode(config)
            notes += keep_the_whole_task(config, trained, binding)
    with log.because(_BY_THE_BINDING):
        _apply_binding(config, source)
    with log.because("The end of the task's curriculum"):
        undecided = pin_curriculum(config, binding)
    with log.because(_BY_THE_BINDING):
        _outrank_curriculum(config, source)
        if binding["time_limit_s"]:
            config.episode_length_s = binding["time_limit_s"]
    with log.because("No episode may adapt to earlier ones"):
        undecided += stop_adapting(config, binding)
    with log.because("It would not follow the episode's seed"):
        _switch_off_noise(config)
        _switch_off_interval_events(config, binding)
    with log.because("A reset event has to run for every episode"):
        for event in terms_of(config.events).values():
            event.min_step_count_between_reset = 0
    with log.because("Every worker must build the same terrain"):
        _fix_terrain(config)

    config.seed = 0
    for command in terms_of(getattr(config, "commands", None)).values():
        command.debug_vis = False  # Its markers come from a remote bucket.
    return GatedConfig(config, log, [*notes_on(config, trained, binding), *notes], undecided)


def _parse_trained_and_play(binding: Mapping[str, Any], size: int) -> tuple[Any, Any]:
    """Return the configuration that the task trains with, and a separate one from which to make the gate's.

    Before Isaac Lab 3, a play configuration has an id of its own, such as `Walk-Play-v0` beside `Walk-v0`.
    """
    import isaaclab_tasks  # noqa: F401 (it registers the stock tasks)

    task_id = binding["id"]
    if task_id not in gymnasium.registry:
        hint = suggest(task_id, gymnasium.registry)
        if len(hint) >= _MAX_HINT_CHARACTERS:
            hint = "Name the module that registers it, under `import`."
        raise InputError(f"id: no task '{task_id}' is registered. {hint}")

    trained_id = _ID_ENDING.sub(r"\g<version>", task_id, count=1)
    play_id = _ID_ENDING.sub(r"-Play\g<version>", task_id, count=1)
    if trained_id not in gymnasium.registry:
        trained_id = task_id
    if play_id not in gymnasium.registry or not binding.get("play", True):
        play_id = task_id

    trained = _parse(trained_id, binding, size)
    play = trained if play_id == trained_id else _parse(play_id, binding, size)
    return trained, copy.deepcopy(play)  # A task may register one object, which the next load would get again.


def _parse(task_id: str, binding: Mapping[str, Any], size: int) -> Any:
    from isaaclab_tasks.utils import parse_env_cfg

    options: dict[str, Any] = {"device": default_device(), "num_envs": size}
    if binding["presets"]:
        if "overrides" not in inspect.signature(parse_env_cfg).parameters:
            raise InputError("presets: Isaac Lab has them from 3.0 on. Remove this key, and use `set`.")
        options["overrides"] = ["presets=" + ",".join(binding["presets"])]
    try:
        return parse_env_cfg(task_id, **options)
    except Exception as error:
        raise InputError(f"id: the configuration of {task_id} does not load: {describe_user_error(error)}") from error


def _check_names(binding: Mapping[str, Any], trained: Any, play: Any) -> None:
    """Refuse a binding that names an event or a part of the curriculum which the task does not have."""
    events = terms_of(trained.events) | terms_of(play.events)
    for name in (*binding["keep_events"], *binding["drop_events"]):
        if name not in events:
            raise InputError(f"the task has no event '{name}'. {suggest(name, events)}")

    terms = curriculum_terms(trained) | curriculum_terms(play)
    for name in binding.get("drop_curriculum", ()):
        if name not in terms:
            raise InputError(f"drop_curriculum: the curriculum has no term '{name}'. {suggest(name, terms)}")
    for name in binding.get("keep_curriculum", ()):
        if name not in terms and value_at(trained, name.split(".")) is None:
            raise InputError(f"keep_curriculum: '{name}' is no term of it, and no setting. {suggest(name, terms)}")


def _apply_binding(config: Any, source: TaskSource) -> None:
    binding = source.binding
    for path in binding["set"]:
        _set_from_binding(config, source, path)
    for section, names in (("events", binding["drop_events"]), ("curriculum", binding.get("drop_curriculum", ()))):
        fields_of(getattr(config, section, None)).update(dict.fromkeys(names))


def _outrank_curriculum(config: Any, source: TaskSource) -> None:
    """Set the binding's values again, since the curriculum's end may have replaced one."""
    for path in source.binding["set"]:
        *parent_keys, last_key = path.split(".")
        if last_key in fields_of(value_at(config, parent_keys)) and "curriculum" not in parent_keys:
            _set_from_binding(config, source, path)


def _set_from_binding(config: Any, source: TaskSource, path: str) -> None:
    value = copy.deepcopy(source.binding["set"][path])
    if isinstance(value, str):
        value = value.replace("{folder}", source.folder)
    set_value(config, path, value)


def _switch_off_noise(config: Any) -> None:
    """Switch off the noise. All environments draw it from one stream, so an episode would depend on its neighbours."""
    for name in ("observation_noise_model", "action_noise_model"):
        if hasattr(config, name):
            setattr(config, name, None)
    for group in terms_of(getattr(config, "observations", None)).values():
        group.enable_corruption = False


def _switch_off_interval_events(config: Any, binding: Mapping[str, Any]) -> None:
    for name, event in terms_of(config.events).items():
        if event.mode == "interval" and name not in binding["keep_events"]:
            fields_of(config.events)[name] = None


def _fix_terrain(config: Any) -> None:
    for keys, generator in walk(config):
        if keys[-1] == "terrain_generator" and generator is not None:
            generator.use_cache = False  # Another run may have left other tiles under the same key.
            if generator.seed is None:
                generator.seed = 0
