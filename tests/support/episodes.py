"""Build scenarios, environments and policies, and run their episodes in this process."""

import numpy as np

from simgate.engines.catalogue import open_env
from simgate.faults.catalogue import structure_of
from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode
from simgate.scenarios.draws import draw_episode, draw_episodes
from simgate.scenarios.schema import Scenario
from simgate.tasks.registry import tasks_of
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder
from simgate.zoo.ur3.expert import Expert
from simgate.zoo.ur3.pick_place import PickPlace
from tests.support.paths import PROJECT
from tests.support.workspaces import TASK, checkout

GYM_ID = "Simgate-UR3-PickPlace-v0"
"""The id under which Isaac Lab knows the pick and place."""
EXPERT = Expert()
RASH = Expert(gain=0.9)


def specs():
    """Return the specs of the built-in tasks, and of those in the workspace that is the current folder."""
    return tasks_of(WorkspaceFolder.containing() or checkout()).specs


def scenario(faults=None, name="test", task=TASK, **keys):
    """Build a scenario. `task` is a spec, or the name of one in `specs()`."""
    spec = task if isinstance(task, TaskSpec) else specs()[task]
    return Scenario.of(spec, id=name, faults=faults or {}, **keys)


def batched_envs(size, structure=()):
    """Open the pick and place on MuJoCo, with `size` slots."""
    return open_env(TaskSource(TASK), "mujoco", size, structure)


def own_envs(name, size=4, faults=None, looks=False):
    """Open a task of the workspace that is the current folder. With `looks`, it draws images."""
    task = tasks_of(WorkspaceFolder.find())[name]
    first_draw = draw_episodes(scenario(faults, task=name), "test", 1)[0]
    return open_env(task.source, "mujoco", size, structure_of(first_draw, looks, task.spec.builds))


class Scenes:
    """Opens the built-in tasks on one engine, with 8 slots.

    Isaac Lab can have only one scene open, so the last one is reused until a test needs another.
    """

    def __init__(self, engine):
        self._engine = engine
        self._envs = None

    def __call__(self, faults=None, looks=False, task=TASK):
        """Return an environment in which the faults can be applied. With `looks`, it draws images."""
        first_draw = draw_episodes(scenario(faults, task=task), "test", 1)[0]
        structure = structure_of(first_draw, looks)
        if self._envs is None or (self._envs.spec.name, self._envs.spec.structure) != (task, structure):
            self.close()
            self._envs = open_env(TaskSource(task), self._engine, 8, structure)
        return self._envs

    def close(self):
        """Close the open scene, if there is one."""
        envs = self._envs
        self._envs = None
        if envs:
            envs.close()


class Scripted:
    """A policy made of a function from a batch of observations to a batch of actions."""

    stateful = False

    def __init__(self, function):
        self._function = function

    def reset(self, slot, seed):
        pass

    def act(self, slots, observations):
        return self._function(observations)


def steady(*action):
    """Return a batched function that always gives this action."""

    def repeat(observations):
        count = len(next(iter(observations.values())))
        return np.tile(np.array(action, dtype=float), (count, 1))

    return repeat


def act(flat_observations, expert=RASH):
    """Return the expert's actions for observations of the pick and place that are joined as a learner gets them."""
    widths = PickPlace.spec.observations
    ends = np.cumsum(list(widths.values()))[:-1]
    columns = np.split(flat_observations.astype(float), ends, axis=1)
    return expert(dict(zip(widths, columns, strict=True)))


def example_policy(example, name):
    """Load a checkpoint of one of the examples."""
    workspace = WorkspaceFolder(PROJECT / "examples" / example)
    checkpoint = read_checkpoint(workspace.root / "checkpoints" / name, workspace)
    return load_policy(checkpoint.policy_spec(workspace))


def play(envs, policy, faults=None, count=8, cell=None, detail="", same_seeds=False, takes_instruction=False, **keys):
    """Run `count` episodes, and return their outcomes in order.

    `policy` may be a batched function, and `keys` are the scenario's. With `same_seeds`, the episodes start alike
    whatever the faults.
    """
    played = scenario(faults, task=envs.spec, **keys)
    if same_seeds:
        episode_draws = [draw_episode(played.fault_specs, seed, played.time_limit_s) for seed in range(count)]
    else:
        episode_draws = draw_episodes(played, "test", count)
    queue = [QueuedEpisode(index, 0, draw, takes_instruction) for index, draw in enumerate(episode_draws)]
    if callable(policy):
        policy = Scripted(policy)
    results = run_episodes(envs, [policy], queue, cell, detail)
    return [outcome for _, outcome in sorted(results, key=lambda result: result[0])]


def record(envs, policy, faults=None, seconds=1.0, **keys):
    """Return each signal, as (ticks, episodes, ...), of episodes that start alike and must run their whole time."""
    outcomes = play(envs, policy, faults, detail="all", same_seeds=True, time_limit_s=seconds, **keys)
    return {name: np.stack([outcome.trace[name] for outcome in outcomes], axis=1) for name in outcomes[0].trace}


def traced(policy, episode_draw, looks=False):
    """Run one episode of the pick and place in a scene of its own, and return its outcome with every signal."""
    envs = batched_envs(1, structure_of(episode_draw, looks))
    [(_, outcome)] = run_episodes(envs, [policy], [QueuedEpisode(0, 0, episode_draw)], recording="all")
    envs.close()
    return outcome
