"""The bench as a class on a MuJoCo model."""

from collections.abc import Mapping
from typing import Any

from simgate.arrays import Floats
from simgate.conformance.bench_parts import GEOMS


class Bench:
    def __init__(self, model: Any, data: Any, rng: object, parameters: Mapping[str, float]) -> None:
        self.data = data
        data.qpos[8] = parameters["ball_x_m"]
        data.qpos[10] = parameters["ball_z_m"]

    def observe(self) -> dict[str, Floats]:
        places = {name: self.data.body(name).xpos for name in GEOMS}
        return {"angle": self.data.qpos[:1], **places}

    def act(self, action: Floats) -> None:
        self.data.ctrl = action

    def metrics(self) -> dict[str, float]:
        return {"true_angle": self.data.qpos[0]}

    def success(self) -> bool:
        return True
