"""The bench as a Gymnasium environment on MuJoCo."""

from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from bench_class import Bench

from simgate.arrays import Floats
from simgate.conformance.bench_parts import PERIOD_S

PHYSICS_STEPS_PER_TICK = 10


class BenchEnv(gymnasium.Env):  # type: ignore[misc]
    dt = PERIOD_S
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float64)
    observation_space = gymnasium.spaces.Dict()

    def __init__(self) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("bench.xml")))
        self.data = mujoco.MjData(self.model)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        mujoco.mj_resetData(self.model, self.data)
        self.bench = Bench(self.model, self.data, None, options)
        mujoco.mj_forward(self.model, self.data)
        return self.bench.observe(), self.bench.metrics()

    def step(self, action: Floats) -> tuple[Any, ...]:
        self.bench.act(action)
        mujoco.mj_step(self.model, self.data, PHYSICS_STEPS_PER_TICK)
        mujoco.mj_forward(self.model, self.data)
        return self.bench.observe(), 0.0, False, False, self.bench.metrics()


gymnasium.register("ConformanceBench-v0", BenchEnv)
