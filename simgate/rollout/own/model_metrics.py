"""Set up the ready-made metrics that a task declares on its MuJoCo model."""

from collections.abc import Mapping
from typing import Any

import mujoco

from simgate.arrays import Ints
from simgate.errors import InputError
from simgate.metrics.declared import Metric
from simgate.metrics.from_mujoco import INSTRUMENTS, Instrument
from simgate.rollout.own.model_faults import colliding, find_geoms


class ModelMetrics:
    def __init__(self, model: mujoco.MjModel, binding: Mapping[str, Any], metrics: Mapping[str, Metric]) -> None:
        self._kinds = {name: INSTRUMENTS[it.ready_made] for name, it in metrics.items() if it.ready_made in INSTRUMENTS}
        self._feet = {name: _feet(model, name, binding["metrics"][name]["feet"]) for name in self._kinds}
        self.names = list(self._kinds)

    def instruments(self, model: mujoco.MjModel, period_s: float) -> dict[str, Instrument]:
        """Return new instruments for one episode, by metric."""
        return {name: kind(model, period_s, self._feet[name]) for name, kind in self._kinds.items()}


def _feet(model: mujoco.MjModel, metric: str, names: list[str]) -> dict[str, Ints]:
    feet = {name: find_geoms(model, name, f"metrics.{metric}.feet")[1] for name in names}
    for name, geoms in feet.items():
        if not colliding(model)[geoms].any():
            raise InputError(f"metrics.{metric}.feet: '{name}' has no geom that collides.")
    return feet
