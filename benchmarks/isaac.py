"""Time what simgate adds to a team's Isaac Lab task at 4,096 environments, with the physics left out of the timing.

Usage: .venv-isaac/bin/python benchmarks/isaac.py [ENVIRONMENTS]

The task runs on real Isaac Lab, and the time inside its `step` and inside the policy is taken off each tick. The exit
status is 1 if a figure misses its target.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from exported_policies import export_actor, make_actor
from harness import scratch_workspace
from isaac_images import image_memory
from policy_batches import TERMS, best_times_ms, plain_torch, through_simgate

from simgate.engines.catalogue import open_env
from simgate.rollout.loop.episode_loop import run_episodes
from simgate.rollout.loop.episodes import QueuedEpisode, RecordingOptions
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.loop.traces import TraceRetention
from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.schema import Scenario
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import GateSettings

HERE = Path(__file__).parent
WAVES = 3
TIMED_S = 1.0
"""Only the start of each episode runs, since the physics is slow on a CPU."""
MOST_RESET_RATIO = 20.0
MOST_TICK_MS = 1.5
MOST_LSTM_RATIO = 2.0
LATE_AND_NOISY = {
    "command_latency": {"seconds": {"uniform": [0.0, 0.04]}},
    "sensor_noise": {"target": "joint_pos", "std": 0.01},
}

Figure = tuple[str, bool]
"""A line to print, and whether it meets its target. One with no target does."""


class Stopwatch:
    """Adds up the time inside the functions that it wraps."""

    def __init__(self, synchronise: Callable[[], None]) -> None:
        self.total_s = 0.0
        self._synchronise = synchronise

    def now_s(self) -> float:
        """Return the time once the device has done all that it was given."""
        self._synchronise()
        return time.perf_counter()

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any) -> Any:
            started_s = self.now_s()
            result = function(*args)
            self.total_s += self.now_s() - started_s
            return result

        return timed


class LinearPolicy:
    """One matrix product, as one batch on the device. `policy_batches.py` times the real kinds of checkpoint."""

    stateful = False

    def __init__(self, stopwatch: Stopwatch, device: str) -> None:
        weights = torch.ones(12, 12, device=device)
        self.act = stopwatch.wrap(lambda observations: observations["joint_pos"].float() @ weights)

    def reset(self, slot: int, seed: int) -> None:
        """Do nothing, since it has no memory."""

    def start_batch(self, count: int, device: object) -> "LinearPolicy":
        return self


def open_task(workspace: WorkspaceFolder, size: int) -> Any:
    """Open the task in `walker_shaped/`."""
    folder = workspace.root / "tasks" / "walker"
    shutil.copytree(HERE.parent / "examples" / "isaac" / "tasks" / "balance", folder)
    shutil.copytree(HERE / "walker_shaped", folder, dirs_exist_ok=True)
    os.environ.setdefault("ISAACSIM_ASSET_ROOT", str(workspace.state))
    return open_env(tasks_of(workspace)["walker"].source, "isaaclab", size)


def bare_reset_s(wave_env: Any) -> float:
    """Time Isaac Lab's own reset of every environment."""
    stopwatch = Stopwatch(wave_env.device.synchronise)
    times_s = []
    with wave_env.bare():
        for _ in range(9):
            started_s = stopwatch.now_s()
            wave_env.env.reset()
            times_s.append(stopwatch.now_s() - started_s)
    return statistics.median(times_s)


def time_wave(wave_env: Any, faults: Mapping[str, Any], recording: RecordingOptions, count: int) -> tuple[float, float]:
    """Run a wave for two checkpoints. Return the time of its reset, and simgate's mean time in a tick, both in s."""
    env = wave_env.env
    stopwatch = Stopwatch(wave_env.device.synchronise)
    scenario = Scenario.of(wave_env.spec, id="timed", faults=dict(faults), time_limit_s=TIMED_S)
    draws = draw_episodes(scenario, "benchmark", count // 2)
    queue = [QueuedEpisode(0, policy, draw) for policy in range(2) for draw in draws]
    policies: list[Any] = [LinearPolicy(stopwatch, env.device) for _ in range(2)]

    own_times_s = []
    """The time at the wave's start and after each tick, on a clock that stops inside the physics and the policies."""

    def note_time() -> None:
        own_times_s.append(stopwatch.now_s() - stopwatch.total_s)

    env.step = stopwatch.wrap(env.step)
    episodes = run_episodes(wave_env, policies, queue, recording=recording, on_tick=note_time)
    note_time()
    errors = {result.error for _, result in episodes if isinstance(result, EpisodeError)}
    assert not errors, errors
    del env.step

    intervals_s = np.diff(own_times_s)
    tick_s = float(intervals_s[1:].mean())
    return float(intervals_s[0]) - tick_s, tick_s


def loop_figures(wave_env: Any) -> Iterator[Figure]:
    """Yield the cost of a reset and of a tick, each the median of a few waves."""
    size = wave_env.size
    retention = TraceRetention(GateSettings().violation_limits, sample=0.02)
    cases: dict[str, tuple[Mapping[str, Any], RecordingOptions, int]] = {
        "a full wave": ({}, "", size),
        "a wave of 8 episodes": ({}, "", 8),
        "a full wave that saves trajectories": ({}, retention, size),
        "a full wave with latency and noise in every episode": (LATE_AND_NOISY, "", size),
    }
    for name, (faults, recording, count) in cases.items():
        bare_s = bare_reset_s(wave_env)
        reset_s, tick_s = np.median([time_wave(wave_env, faults, recording, count) for _ in range(WAVES)], axis=0)
        ratio = reset_s / bare_s
        has_target = not faults and not recording  # The other cases show what those add to the loop.
        reset_line = f"Reset of {name}: {1e3 * reset_s:.0f} ms, or {ratio:.1f} times the bare {1e3 * bare_s:.1f} ms"
        yield reset_line, ratio <= MOST_RESET_RATIO or not has_target
        yield f"Tick of {name}: {1e3 * tick_s:.2f} ms", 1e3 * tick_s <= MOST_TICK_MS or not has_target


def lstm_figure(device: Any) -> Figure:
    """Compare rsl_rl's TorchScript export of an LSTM, through simgate, with a batched call of its actor."""
    actor = make_actor(memory="lstm")
    with tempfile.TemporaryDirectory() as folder:
        exported = through_simgate(export_actor(actor, Path(folder), "torchscript"), TERMS, device)
        simgate_ms, plain_ms = best_times_ms([exported, plain_torch(actor, device)], device)
    ratio = simgate_ms / plain_ms
    return f"A batched LSTM: {simgate_ms:.0f} ms, or {ratio:.2f} times a plain call", ratio <= MOST_LSTM_RATIO


def image_figure(device: Any) -> Figure:
    """Count the frames that simgate keeps, over an episode in which some cameras are late, drop out and freeze."""
    kept_bytes = image_memory(device)
    first, most = (kept_bytes[key] // kept_bytes["frame"] for key in ("first_tick", "most"))
    return f"Frames in memory: {first} at an episode's first tick, and {most} at most", most == first


def main(size: int) -> None:
    """Print every figure."""
    torch.set_num_threads(1)  # A worker has one thread too.
    with scratch_workspace(empty=True) as workspace, closing(open_task(workspace, size)) as wave_env:
        figures = [*loop_figures(wave_env), lstm_figure(wave_env.device), image_figure(wave_env.device)]
    print(f"\n{size:,} environments on {wave_env.device.name}")
    for line, meets_target in figures:
        print(line if meets_target else f"{line}. That misses its target.")
    sys.exit(0 if all(meets_target for _, meets_target in figures) else 1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4096)
