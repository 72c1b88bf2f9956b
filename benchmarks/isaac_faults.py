"""Time how long a team's Isaac Lab task takes to get a physical fault in each of 4,096 environments.

Usage: .venv-isaac/bin/python benchmarks/isaac_faults.py [ENVIRONMENTS]

The task is that of `isaac.py`. The time leaves out what the solver does with the new values at its next step.
"""

import sys
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import scratch_workspace
from isaac import Stopwatch, bare_reset_s, open_task

from simgate.scenarios.draws import draw_episodes
from simgate.scenarios.schema import Scenario

REPEATS = 5
HEAVY = {"added_mass": {"mass_kg": {"uniform": [0.1, 1.0]}}}
CASES: dict[str, dict[str, Any]] = {
    "an added mass": HEAVY,
    "an added mass, a push, a weak gain and less effort": {
        **HEAVY,
        "push": {"force_n": {"uniform": [1.0, 5.0]}},
        "weak_gain": {"share": {"uniform": [0.5, 0.9]}},
        "actuator_saturation": {"effort_share": {"uniform": [0.5, 0.9]}},
    },
}


def time_faults(wave_env: Any, faults: dict[str, Any]) -> dict[str, float]:
    """Return the median time in s to start the faults in every slot, to change them, and to undo them."""
    slots = np.arange(wave_env.size)
    scenario = Scenario.of(wave_env.spec, id="timed", faults=faults)
    writer = wave_env._faults
    steps = {
        "start": partial(writer.start, slots, draw_episodes(scenario, "start", wave_env.size)),
        "change": partial(writer.change, slots, draw_episodes(scenario, "change", wave_env.size)),
        "undo": writer.undo,
    }
    stopwatch = Stopwatch(wave_env.device.synchronise)
    times_s: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(REPEATS):
        for name, step in steps.items():
            started_s = stopwatch.now_s()
            step()
            times_s[name].append(stopwatch.now_s() - started_s)
    return {name: float(np.median(values)) for name, values in times_s.items()}


def main(size: int) -> None:
    """Print each time, also as a multiple of Isaac Lab's own reset."""
    torch.set_num_threads(1)  # A worker has one thread too.
    with scratch_workspace(empty=True) as workspace, closing(open_task(workspace, size)) as wave_env:
        bare_s = bare_reset_s(wave_env)
        times_s = {name: time_faults(wave_env, faults) for name, faults in CASES.items()}
    print(f"\n{size:,} environments on {wave_env.device.name}. A bare reset takes {1e3 * bare_s:.1f} ms.")
    for name, by_step in times_s.items():
        figures = [f"{step} {1e3 * time_s:.0f} ms ({time_s / bare_s:.1f} resets)" for step, time_s in by_step.items()]
        print(f"With {name}: {', '.join(figures)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4096)
