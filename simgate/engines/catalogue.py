"""Engines by name. Each is imported only in the worker that runs it."""

import importlib.metadata
import json
import os
import pkgutil
import platform
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from simgate.engines.global_generators import BUILD_SEED, seeded_globals
from simgate.errors import InputError, suggest
from simgate.faults.base import Structure
from simgate.faults.variants import SOLVER, TIMESTEP
from simgate.tasks.batched_env import BatchedEnv
from simgate.tasks.source import TaskSource
from simgate.workspace.versions import Version

_WHERE_PRESENT = ("onnxruntime", "onnx", "torch", "isaacsim")


@dataclass(frozen=True)
class Engine:
    name: str
    version: Version
    """Of simgate's own code for this engine: how it builds, faults, steps and reads a task."""
    opener: str
    """What opens a task on it."""
    runs_batched: bool
    packages: tuple[str, ...]
    """Whose versions can change an episode. A task that is not batched needs only the first."""
    install: str
    tested: tuple[str, ...]
    """How the versions of its first package begin that simgate has been run with."""
    batch: int
    gpu_batch: int | None = None
    """None where the engine runs on the CPU alone."""
    variants: tuple[str, ...] = ()
    """How a probe can vary the physics of a task whose scene simgate does not build."""

    @property
    def slow_start(self) -> bool:
        return self.gpu_batch is not None

    def versions(self, batched: bool) -> dict[str, str]:
        versions = {"platform": f"{platform.system()} {platform.machine()}"}
        for name in ("numpy", *self.packages, *_WHERE_PRESENT):
            with suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
            if name not in versions and name in ("numpy", *self.packages[: None if batched else 1]):
                raise InputError(f"The engine {self.name} needs the package {name} in {sys.executable}. {self.install}")
        return versions

    def probe(self, batched: bool) -> dict[str, Any]:
        """Return its `versions`, its `device` and the `processor`, in this interpreter."""
        found = {"versions": self.versions(batched), "device": "cpu", "processor": _processor()}
        if self.gpu_batch is not None:
            import torch

            if torch.cuda.is_available():
                found["device"] = f"cuda ({torch.cuda.get_device_name(0)})"
        return found

    def default_workers(self) -> int:
        if self.gpu_batch is not None:
            return 1
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def default_batch(self, device: str) -> int:
        return self.batch if device == "cpu" or self.gpu_batch is None else self.gpu_batch


def _processor() -> str:
    """Name the CPU's vector instructions. Libraries choose their code by those, and so round differently."""
    config: Any = np.show_config(mode="dicts")
    return " ".join(config.get("SIMD Extensions", {}).get("found", ()))


ENGINES = {
    engine.name: engine
    for engine in (
        Engine(
            "mujoco",
            Version(1),
            "simgate.engines.mujoco.engine:MujocoBatchedEnv.open",
            runs_batched=True,
            packages=("mujoco",),
            install="Install it there with pip.",
            tested=("3.12.", "4.2."),
            batch=256,
            variants=(TIMESTEP, SOLVER),
        ),
        Engine(
            "isaaclab",
            Version(1),
            "simgate.isaac_tasks.engine:IsaacBatchedEnv",
            runs_batched=True,
            packages=("isaaclab", "newton", "mujoco-warp", "warp-lang", "mujoco-usd-converter", "mujoco", "torch"),
            install="Install simgate with its `isaac` extra on Python 3.12, or name your Isaac Lab's interpreter "
            "in rollout.python.",
            tested=("3.0.0",),
            batch=64,
            gpu_batch=2048,
            variants=(TIMESTEP,),
        ),
        Engine(
            "gymnasium",
            Version(1),
            "simgate.engines.gymnasium.engine:GymnasiumBatchedEnv",
            runs_batched=False,
            packages=("gymnasium",),
            install="Install it there with pip.",
            tested=("1.4.",),
            batch=16,
        ),
    )
}


def find_engine(name: str) -> Engine:
    if name not in ENGINES:
        raise InputError(f"There is no engine '{name}'. {suggest(name, ENGINES)}")
    return ENGINES[name]


def open_envs(source: TaskSource, engine: str, size: int, structure: Structure = ()) -> BatchedEnv:
    """`engine` counts only for a batched task. Any other is written for one engine."""
    chosen = ENGINES[engine if source.is_batched else source.kind]
    if not source.is_batched:
        chosen.versions(batched=False)
    opener = pkgutil.resolve_name(chosen.opener)
    with seeded_globals(BUILD_SEED):
        envs: BatchedEnv = opener(source, size, structure)
    return envs


def serve(question: bytes, answers: IO[str]) -> None:
    """`probe`, for another interpreter."""
    name, batched = json.loads(question)
    try:
        answer = ENGINES[name].probe(batched)
    except InputError as error:
        answer = {"error": str(error)}
    answers.write(json.dumps(answer) + "\n")
