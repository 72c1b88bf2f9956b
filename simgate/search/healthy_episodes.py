"""Run a few episodes of a healthy robot, by which to scale sensors' errors and beside which to draw a log."""

import numpy as np

from simgate.rollout.loop.traces import TracedOutcome
from simgate.scenarios.draws import draw_episode
from simgate.search.default_causes import largest_sensor_errors
from simgate.search.runner import Faults, SearchRunner
from simgate.search.signature import Signals
from simgate.system.hashing import derive_seed
from simgate.tasks.registry import Task

_EPISODES = 4


def healthy_signals(runner: SearchRunner, task: Task, circumstances: Faults = ()) -> list[Signals]:
    """Return what the policy saw and did in episodes with no fault but the `circumstances`."""
    draws = [draw_episode(circumstances, derive_seed("expand", "healthy", index)) for index in range(_EPISODES)]
    traces = [outcome.trace for outcome in runner.run(draws, "signals") if isinstance(outcome, TracedOutcome)]
    return [trace for trace in traces if trace.keys() >= task.spec.observations.keys()]


def sensor_error_scales(runner: SearchRunner, task: Task) -> dict[str, float]:
    """Return the largest plausible error of each observation. A task that declares its causes needs none."""
    episodes = [] if task.causes.plausible else healthy_signals(runner, task)
    if not episodes:
        return {}
    readings = {}
    for name in task.spec.observations:
        newest_columns = slice(-task.spec.reading_width(name), None)
        readings[name] = np.concatenate([episode[name][:, newest_columns] for episode in episodes])
    return largest_sensor_errors(readings)
