"""Set up the ready-made metrics, and those from plug-ins, that a task declares on its MuJoCo model."""

from collections.abc import Collection, Mapping
from typing import Any

import mujoco

from simgate.arrays import Ints
from simgate.engines.mujoco.names import colliding, find_geoms
from simgate.engines.mujoco.task_class import finite_number
from simgate.errors import InputError
from simgate.metrics.catalogue import declared_metrics, instruments_for
from simgate.metrics.from_mujoco import Instrument
from simgate.tasks.source import TaskSource


class ModelMetrics:
    def __init__(self, model: mujoco.MjModel, source: TaskSource, provided: Collection[str] = ()) -> None:
        """`provided` are the metrics that the task's own code returns."""
        known, self.files = instruments_for(source.binding, source.plugins)
        self.declared = declared_metrics(source.binding, known, provided)
        self._kinds = {name: known[it.ready_made] for name, it in self.declared.items() if it.ready_made in known}
        self._feet = {name: _feet(model, name, source.binding["metrics"][name]) for name in self._kinds}
        self.names = list(self._kinds)

    def instruments(self, model: mujoco.MjModel, period_s: float) -> dict[str, Instrument]:
        """Return new instruments for one episode, by metric."""
        return {name: kind(model, period_s, self._feet[name]) for name, kind in self._kinds.items()}


def read_instruments(instruments: Mapping[str, Instrument], data: mujoco.MjData) -> dict[str, float]:
    """Return each one's value for the tick that has just ended."""
    return {name: finite_number(name, instrument.at_tick(data)) for name, instrument in instruments.items()}


def _feet(model: mujoco.MjModel, metric: str, keys: Mapping[str, Any]) -> dict[str, Ints]:
    feet = {name: find_geoms(model, name, f"metrics.{metric}.feet")[1] for name in keys["feet"]}
    for name, geoms in feet.items():
        if not colliding(model)[geoms].any():
            raise InputError(f"metrics.{metric}.feet: '{name}' has no geom that collides.")
    return feet
