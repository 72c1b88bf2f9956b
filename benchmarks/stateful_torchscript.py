"""Measure the memory and CPU time of a stateful TorchScript module on the host, against a copy for each episode.

Usage: SIMGATE_PUBLIC_DATA=... .venv-isaac/bin/python benchmarks/stateful_torchscript.py

It runs each Go2 checkpoint for 256 episodes, as a worker does on MuJoCo. Each way has a process of its own, so that
neither reuses the other's memory. The exit status is 1 if any action differs.
"""

import copy
import multiprocessing
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from simgate.arrays import Floats
from simgate.policies.base import PolicySpec
from simgate.policies.kinds import load_policy
from simgate.policies.torch_inputs import call_module

EPISODES = 256
TICKS = 20
WIDTH = 45
ACTIONS = 12

Act = Callable[[Floats], Floats]
Start = Callable[[], Act]


@dataclass(frozen=True)
class Measurement:
    """What one way costs for each episode, and the actions that it gave."""

    memory_kb: float
    start_ms: float
    tick_ms: float
    actions: Floats


def through_simgate(path: Path) -> Start:
    """Load the module as a worker does, and return a function that starts the episodes."""
    policy = load_policy(PolicySpec("torchscript", str(path.parent), path.name, {"all": WIDTH}, ACTIONS))

    def start() -> Act:
        for slot in range(EPISODES):
            policy.reset(slot, slot)
        return lambda vectors: policy.act(np.arange(EPISODES), {"all": vectors})

    return start


def plain_copies(path: Path) -> Start:
    """Load the module, and return a function that copies all of it for each episode."""
    module: Any = torch.jit.load(path).eval()
    call_module(copy.deepcopy(module), [torch.zeros(1, WIDTH)])

    def start() -> Act:
        copies = [copy.deepcopy(module) for _ in range(EPISODES)]

        def act(vectors: Floats) -> Floats:
            rows = torch.as_tensor(vectors, dtype=torch.float32).split(1)
            return np.concatenate([call_module(own, [row]).numpy() for own, row in zip(copies, rows, strict=True)])

        return act

    return start


def measure(load: Callable[[Path], Start], path: Path) -> Measurement:
    """Start the episodes, and run them on random observations."""
    torch.set_num_threads(1)
    start = load(path)
    ticks = np.random.default_rng(0).normal(size=(TICKS, EPISODES, WIDTH))
    bytes_before = psutil.Process().memory_info().rss
    began = time.process_time()
    act = start()
    started = time.process_time()
    actions = np.stack([act(vectors) for vectors in ticks])
    return Measurement(
        memory_kb=(psutil.Process().memory_info().rss - bytes_before) / 1e3 / EPISODES,
        start_ms=1e3 * (started - began) / EPISODES,
        tick_ms=1e3 * (time.process_time() - started) / EPISODES / TICKS,
        actions=actions,
    )


def main() -> None:
    """Print both ways' costs for each checkpoint."""
    for path in sorted(Path(os.environ["SIMGATE_PUBLIC_DATA"]).glob("policies/go2/*.pt")):
        with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
            shared, copied = pool.starmap(measure, [(through_simgate, path), (plain_copies, path)], chunksize=1)
        print(path.stem)
        for name, cost in (("simgate", shared), ("plain copies", copied)):
            print(
                f"  {name:<13}{cost.memory_kb:6.0f} kB, {cost.start_ms:5.2f} ms to start, {cost.tick_ms:5.3f} ms a tick"
            )
        if not np.array_equal(shared.actions, copied.actions):
            raise SystemExit("The actions differ.")


if __name__ == "__main__":
    main()
