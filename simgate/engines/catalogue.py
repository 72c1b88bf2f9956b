"""The table of engines, and how a task is opened on one. An engine is imported only in the worker that runs it."""

import functools
import importlib.metadata
import importlib.util
import json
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
from simgate.system.cores import usable_cores
from simgate.tasks.source import TaskSource
from simgate.workspace.versions import Version

_OPTIONAL_PACKAGES = ("onnxruntime", "onnxruntime-gpu", "onnx", "torch", "isaacsim")
"""Their versions can change an episode too, and are recorded where they are installed."""
_LEROBOT_PACKAGES = ("lerobot", "torchvision", "transformers", "tokenizers", "diffusers", "peft")
"""These run a LeRobot policy. They are recorded only where the first is installed."""


@dataclass(frozen=True)
class Engine:
    """What simgate knows of a simulator without importing it."""

    name: str
    version: Version
    """The version of simgate's own code for this engine: how it builds, faults, steps and reads a task."""
    opener: str
    """The function or class that opens a task as a `BatchedEnv` or a `WaveEnv`, as MODULE:NAME."""
    runs_batched: bool
    """Whether it can run a batched task."""
    packages: tuple[str, ...]
    """The packages whose versions can change an episode. A task that is not batched needs only the first."""
    install_advice: str
    """The advice to a user who lacks one of those."""
    tested_versions: tuple[str, ...]
    """The prefixes of the first package's versions that simgate has been run with."""
    cpu_batch: int
    """The default number of slots on a CPU."""
    gpu_batch: int | None = None
    """The default number of slots on a GPU. It is None where the engine runs on the CPU alone."""
    variants: tuple[str, ...] = ()
    """How a probe can vary the physics of a task whose scene simgate does not build."""
    free_slots: int = 0
    """How many slots a scene may as well have, because a slot costs nothing until an episode runs in it."""

    @property
    def slow_start(self) -> bool:
        """Whether it takes long to open a task, as engines for a GPU do."""
        return self.gpu_batch is not None

    def versions(self, batched: bool) -> dict[str, str]:
        """Return the platform and each package's version in this interpreter. A missing required one is an error."""
        engine_packages = self.packages if batched else self.packages[:1]
        required = ("numpy", *engine_packages)
        versions = {"platform": f"{platform.system()} {platform.machine()}"}
        lerobot_packages = _LEROBOT_PACKAGES if importlib.util.find_spec("lerobot") else ()
        for name in ("numpy", *self.packages, *_OPTIONAL_PACKAGES, *lerobot_packages):
            with suppress(importlib.metadata.PackageNotFoundError):
                versions[name] = importlib.metadata.version(name)
            if name in required and name not in versions:
                raise InputError(
                    f"The engine {self.name} needs the package {name} in {sys.executable}. {self.install_advice}"
                )
        return versions

    def probe(self, batched: bool) -> dict[str, Any]:
        """Return the engine's `versions`, its `device` and the `processor`, in this interpreter.

        In an environment that simgate has built, the versions are those of all its packages.
        """
        from simgate.system.environments import built_versions

        versions = self.versions(batched) | built_versions()
        machine = {"versions": versions, "device": "cpu", "processor": _processor()}
        if self.gpu_batch is not None:
            import torch

            if torch.cuda.is_available():
                machine["device"] = f"cuda ({torch.cuda.get_device_name(0)})"
        return machine

    def default_workers(self) -> int:
        """Return one worker for an engine that can use a GPU, and otherwise one for each usable core."""
        if self.gpu_batch is not None:
            return 1
        return usable_cores()

    def default_batch(self, device: str) -> int:
        """Return how many slots a worker runs on the device."""
        if device == "cpu" or self.gpu_batch is None:
            return self.cpu_batch
        return self.gpu_batch


def _processor() -> str:
    """Name the CPU's vector instructions. Libraries choose their code by those, and so round differently."""
    config: Any = np.show_config(mode="dicts")
    return " ".join(config.get("SIMD Extensions", {}).get("found", ()))


ENGINES = {
    engine.name: engine
    for engine in (
        Engine(
            name="mujoco",
            version=Version(1),
            opener="simgate.engines.mujoco.engine:MujocoBatchedEnv.open",
            runs_batched=True,
            packages=("mujoco",),
            install_advice="Install it there with pip.",
            tested_versions=("3.12.", "4.2."),
            cpu_batch=256,
            variants=(TIMESTEP, SOLVER),
        ),
        Engine(
            name="isaaclab",
            version=Version(
                2,
                {
                    2: "A team's Isaac Lab task now runs in its play mode, at the end of its curriculum, and with its "
                    "start-up events. Its terrain, its assets and its draws follow each episode's seed."
                },
            ),
            opener="simgate.isaac_tasks.engine:open_task",
            runs_batched=True,
            packages=("isaaclab", "newton", "mujoco-warp", "warp-lang", "mujoco-usd-converter", "mujoco", "torch"),
            install_advice="Install simgate with its `isaac` extra on Python "
            "3.12, or name your Isaac Lab's interpreter "
            "in rollout.python.",
            tested_versions=("3.0.0",),
            cpu_batch=64,
            gpu_batch=2048,
            variants=(TIMESTEP,),
        ),
        Engine(
            name="gymnasium",
            version=Version(
                2,
                {
                    2: "A Gymnasium environment's step is now measured on MuJoCo's clock, or taken from its control "
                    "rate, before its `dt`. Its own random generators are seeded for each episode, and one whose reset "
                    "leaves traces is made anew for each."
                },
            ),
            opener="simgate.engines.gymnasium.engine:GymnasiumBatchedEnv",
            runs_batched=False,
            packages=("gymnasium",),
            install_advice="Install it there with pip.",
            tested_versions=("1.4.",),
            cpu_batch=16,
            free_slots=16,
        ),
    )
}


def find_engine(name: str) -> Engine:
    """Return the engine of that name, or raise an error that suggests the valid names."""
    if name not in ENGINES:
        raise InputError(f"There is no engine '{name}'. {suggest(name, ENGINES)}")
    return ENGINES[name]


def open_env(source: TaskSource, engine: str, size: int, structure: Structure = ()) -> Any:
    """Open a task as a `BatchedEnv` of up to `size` slots, or as a `WaveEnv`, which may need a few more.

    `engine` counts only for a batched task. Any other task is written for one engine, and runs on that.
    """
    chosen = ENGINES[engine if source.is_batched else source.kind]
    if not source.is_batched:
        _check_installed(chosen.name)
    opener = pkgutil.resolve_name(chosen.opener)
    with seeded_globals(BUILD_SEED):
        return opener(source, size, structure)


@functools.cache
def _check_installed(engine: str) -> None:
    ENGINES[engine].versions(batched=False)  # It raises a clear error if the engine is not installed.


def serve(question: bytes, answers: IO[str]) -> None:
    """Run `Engine.probe` for a caller in another interpreter."""
    name, batched = json.loads(question)
    try:
        answer = ENGINES[name].probe(batched)
    except InputError as error:
        answer = {"error": str(error)}
    answers.write(json.dumps(answer) + "\n")
