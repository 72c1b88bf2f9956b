"""The registered tasks as a learner gets them: under the faults in SIMGATE_RANDOMISATION, and with a reward."""

import os
from pathlib import Path

from isaaclab.envs import ManagerBasedRLEnvCfg
from isaaclab.managers import EventTermCfg, ObservationGroupCfg, ObservationTermCfg, RewardTermCfg, TerminationTermCfg

from simgate.errors import InputError
from simgate.faults.catalogue import structure_of
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.plugins import load_catalogue

from . import training_episodes as course
from .config import configure

VARIABLE = "SIMGATE_RANDOMISATION"


def pick_place() -> ManagerBasedRLEnvCfg:
    return _for_a_learner("ur3-pick-place")


def peg_insertion() -> ManagerBasedRLEnvCfg:
    return _for_a_learner("peg-insertion")


def aisle_crossing() -> ManagerBasedRLEnvCfg:
    return _for_a_learner("aisle-crossing")


def as_randomised() -> ManagerBasedRLEnvCfg:
    """Whichever batched task the randomisation is for."""
    if not os.environ.get(VARIABLE):
        raise InputError(f"Set {VARIABLE} to what `simgate dataset randomise` wrote.")
    return _for_a_learner("")


def _for_a_learner(name: str) -> ManagerBasedRLEnvCfg:
    """One scene has all that any of the draws needs. A person or clutter that an episode lacks waits out of reach."""
    path = str(Path(given).absolute()) if (given := os.environ.get(VARIABLE)) else ""
    told = course.randomisation_of(name, path)
    if not told.task.is_batched:
        raise InputError(f"{VARIABLE}: the task {told.task.name} is not batched, so it does not run on Isaac Lab.")
    catalogue = load_catalogue(told.task.plugins)
    for fault in {fault.name for _, draw in told.draws for fault in draw.faults}:
        if issubclass(catalogue[fault], MujocoFault):
            raise InputError(f"{VARIABLE}: the fault {fault} runs only on MuJoCo.")
    if name and told.task.name != name:
        raise InputError(f"{VARIABLE}: {path} is for the task {told.task.name}, and this is {name}.")
    if told.looks:
        raise InputError(f"{VARIABLE}: a learner on Isaac Lab gets no image. Leave them out of --observations.")
    structures = {structure_of(draw, False) for _, draw in told.draws}
    if len({dict(structure).get("part_shape") for structure in structures}) > 1:
        raise InputError(f"{VARIABLE}: its parts have several shapes, and an Isaac Lab scene has one. Choose one.")
    structure = tuple(sorted({one for structure in structures for one in structure}))
    config = configure(told.task, structure)
    policy = ObservationGroupCfg()
    task = config.actions.controller.task
    config.actions.controller = course.FaultyControllerCfg(task=task, structure=structure, randomisation=path)
    config.events["draws"] = EventTermCfg(func=course.StartEpisodes, mode="reset")
    for channel in told.observations:
        setattr(policy, channel, ObservationTermCfg(func=course.observation, params={"name": channel}))
    config.observations = {"policy": policy}
    config.rewards = {
        term: RewardTermCfg(func=course.earned, weight=weight, params={"name": term})
        for term, weight in (("progress", 1.0), ("success", 1.0), ("violations", -1.0))
    }
    config.terminations = {
        term: TerminationTermCfg(func=course.ended, params={"name": term}, time_out=term != "success")
        for term in ("success", "time_out", "error")
    }
    return config
