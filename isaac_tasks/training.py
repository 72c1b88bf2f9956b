"""The configurations of simgate's training tasks: under the faults in SIMGATE_RANDOMISATION, and with a reward."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium
from isaaclab.envs import ManagerBasedRLEnvCfg
from isaaclab.managers import EventTermCfg, ObservationGroupCfg, ObservationTermCfg, RewardTermCfg, TerminationTermCfg
from isaaclab_tasks.utils import load_cfg_from_registry

from simgate.engines.task_code import import_modules
from simgate.errors import InputError
from simgate.faults.base import Structure
from simgate.faults.catalogue import structure_of
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.plugins import load_catalogue
from simgate.rollout.randomisation import Randomisation

from . import RANDOMISED_ID
from .batched.config import configure
from .batched.training_episodes import (
    FaultyControllerCfg,
    StartEpisodes,
    load_randomisation,
    observation_term,
    reward_term,
    termination_term,
)
from .scenarios import add_scenarios

ENV_VARIABLE = "SIMGATE_RANDOMISATION"
"""The environment variable with the path that `simgate dataset randomise` wrote."""
_RSL_RL_KEY = "rsl_rl_cfg_entry_point"
_REWARD_WEIGHTS = {"progress": 1.0, "success": 1.0, "violations": -1.0}


def pick_place() -> ManagerBasedRLEnvCfg:
    """Configure `ur3-pick-place` for a learner."""
    return _training_config("ur3-pick-place")


def peg_insertion() -> ManagerBasedRLEnvCfg:
    """Configure `peg-insertion` for a learner."""
    return _training_config("peg-insertion")


def aisle_crossing() -> ManagerBasedRLEnvCfg:
    """Configure `aisle-crossing` for a learner."""
    return _training_config("aisle-crossing")


def as_randomised() -> Any:
    """Configure whichever task the randomisation is for. A team's Isaac Lab task gets its own configuration."""
    task_id = _find_registered_task()
    if not task_id:
        return _training_config(task_name="")
    if "--frontend warp" in " ".join(sys.orig_argv).replace("=", " "):
        raise InputError("--frontend warp builds an environment that would get no scenario. Use the torch frontend.")
    # Isaac Lab looks for an agent's configuration next, under the id that it was given.
    for key, entry_point in gymnasium.spec(task_id).kwargs.items():
        if key.endswith("_cfg_entry_point"):
            gymnasium.spec(RANDOMISED_ID).kwargs.setdefault(key, entry_point)
    return load_cfg_from_registry(task_id, "env_cfg_entry_point")


def rsl_rl_config() -> Any:
    """Return the configuration of rsl_rl that the randomisation's task has registered, or else simgate's own."""
    task_id = _find_registered_task()
    if task_id and _RSL_RL_KEY in gymnasium.spec(task_id).kwargs:
        return load_cfg_from_registry(task_id, _RSL_RL_KEY)
    from .agents import RunnerCfg  # It imports rsl_rl, which a team with another learner may lack.

    return RunnerCfg()


def make_randomised(cfg: Any, **options: Any) -> Any:
    """Build the environment of whichever task the randomisation is for."""
    options = {key: value for key, value in options.items() if not key.endswith("_cfg_entry_point")}
    task_id = _find_registered_task()
    if not task_id:
        from isaaclab.envs import ManagerBasedRLEnv  # It may be imported only once the simulation is launched.

        return ManagerBasedRLEnv(cfg, **options)
    with ExitStack() as stack:
        env = gymnasium.make(task_id, cfg=cfg, **options)
        stack.callback(env.close)
        add_scenarios(env, os.environ[ENV_VARIABLE])
        stack.pop_all()  # Nothing was refused, so it stays open.
    return env


def _find_registered_task() -> str:
    """Import the team's Isaac Lab task that the randomisation is for, and return its id. Any other task has none."""
    if not os.environ.get(ENV_VARIABLE):
        raise InputError(f"Set {ENV_VARIABLE} to what `simgate dataset randomise` wrote.")
    source = Randomisation.read(Path(os.environ[ENV_VARIABLE])).task
    if source.kind != "isaaclab":
        return ""
    import_modules(source)
    task_id: str = source.binding["id"]
    if task_id not in gymnasium.registry:
        raise InputError(
            f"{ENV_VARIABLE}: its task {task_id} is not registered. Run `simgate dataset randomise` again."
        )
    return task_id


def _training_config(task_name: str) -> ManagerBasedRLEnvCfg:
    """Return the evaluation's configuration, with terms that do the episode loop's work. An empty name is any task."""
    path = os.environ.get(ENV_VARIABLE, "")
    if path:
        path = str(Path(path).absolute())
    randomisation = load_randomisation(task_name, path)
    _check_randomisation(randomisation, task_name, path)
    structure = _combined_structure(randomisation)

    config = configure(randomisation.task, structure)
    task_json = config.actions.controller.task
    config.actions.controller = FaultyControllerCfg(task=task_json, structure=structure, randomisation=path)
    config.events["draws"] = EventTermCfg(func=StartEpisodes, mode="reset")

    policy_group = ObservationGroupCfg()
    for name in randomisation.observations:
        setattr(policy_group, name, ObservationTermCfg(func=observation_term, params={"name": name}))
    config.observations = {"policy": policy_group}
    config.rewards = {
        name: RewardTermCfg(func=reward_term, weight=weight, params={"name": name})
        for name, weight in _REWARD_WEIGHTS.items()
    }
    # Only success terminates an episode. The other two truncate it, which Isaac Lab calls a time-out.
    config.terminations = {
        name: TerminationTermCfg(func=termination_term, params={"name": name}, time_out=name != "success")
        for name in ("success", "time_out", "error")
    }
    return config


def _check_randomisation(randomisation: Randomisation, task_name: str, path: str) -> None:
    """Refuse a randomisation that is for another task, or that a learner on Isaac Lab cannot be given."""
    task = randomisation.task
    if not task.is_batched:
        raise InputError(f"{ENV_VARIABLE}: the task {task.name} is not batched, so it does not run on Isaac Lab.")
    catalogue = load_catalogue(task.plugins)
    fault_names = {fault.name for _, draw in randomisation.draws for fault in draw.faults}
    for name in fault_names:
        if issubclass(catalogue[name], MujocoFault):
            raise InputError(f"{ENV_VARIABLE}: the fault {name} runs only on MuJoCo.")
    if task_name and task.name != task_name:
        raise InputError(f"{ENV_VARIABLE}: {path} is for the task {task.name}, and this is {task_name}.")
    if randomisation.uses_images:
        raise InputError(f"{ENV_VARIABLE}: a learner on Isaac Lab gets no image. Leave them out of --observations.")


def _combined_structure(randomisation: Randomisation) -> Structure:
    """Return one scene's structure with all that any draw needs.

    A person or clutter that an episode lacks waits out of reach.
    """
    structures = {structure_of(draw, False) for _, draw in randomisation.draws}
    part_shapes = {dict(structure).get("part_shape") for structure in structures}
    if len(part_shapes) > 1:
        raise InputError(f"{ENV_VARIABLE}: its parts have several shapes, and an Isaac Lab scene has one. Choose one.")
    return tuple(sorted({entry for structure in structures for entry in structure}))
