"""Engines by name. Each is imported only in the worker that runs it."""

import importlib.metadata
import os
import pkgutil
from dataclasses import dataclass
from typing import Literal

from simgate.errors import InputError, suggest
from simgate.faults.base import Structure
from simgate.rollout import opengl
from simgate.tasks.registry import find_task
from simgate.tasks.seam import Envs


@dataclass(frozen=True)
class Engine:
    name: str
    factory: str
    packages: tuple[str, ...]
    """Whose versions can change an episode."""
    repeats: Literal["exact", "statistical"]
    install: str
    batch: int
    gpu_batch: int | None = None
    """None where the engine runs on the CPU alone."""

    def versions(self) -> dict[str, str]:
        try:
            return {name: importlib.metadata.version(name) for name in (*self.packages, "numpy", "onnxruntime")}
        except importlib.metadata.PackageNotFoundError as error:
            raise InputError(f"The engine {self.name} needs the package {error.name}. {self.install}") from error

    def device(self) -> str:
        if self.gpu_batch is None:
            return "cpu"
        import torch

        return f"cuda ({torch.cuda.get_device_name(0)})" if torch.cuda.is_available() else "cpu"

    def check_draws(self) -> None:
        """Say what to install, where a camera cannot be drawn. Isaac Lab traces rays, and needs nothing."""
        if self.name == "mujoco":
            opengl.backend()

    def default_workers(self) -> int:
        if self.gpu_batch is not None:
            return 1
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def default_batch(self, device: str) -> int:
        return self.batch if device == "cpu" or self.gpu_batch is None else self.gpu_batch

    def open(self, task: str, size: int, structure: Structure = ()) -> Envs:
        envs: Envs = pkgutil.resolve_name(self.factory)(find_task(task).built(structure), size)
        return envs


ENGINES = {
    engine.name: engine
    for engine in (
        Engine("mujoco", "simgate.rollout.mujoco_engine:MujocoEnvs", ("mujoco",), "exact", "Reinstall simgate.", 128),
        Engine(
            "isaaclab",
            "simgate.isaac_tasks.engine:IsaacEnvs",
            ("isaaclab", "newton", "mujoco-warp", "warp-lang", "mujoco-usd-converter", "mujoco", "torch"),
            "statistical",
            "Install simgate with its `isaac` extra on Python 3.12, as `make install-isaac` does.",
            batch=64,
            gpu_batch=2048,
        ),
    )
}


def find_engine(name: str) -> Engine:
    if name not in ENGINES:
        raise InputError(f"There is no engine '{name}'. {suggest(name, ENGINES)}")
    return ENGINES[name]
