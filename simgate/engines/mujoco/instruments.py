"""Set up the ready-made metrics, and those from plug-ins, that a task declares on its MuJoCo model."""

from collections.abc import Collection, Mapping
from typing import Any

import mujoco

from simgate.arrays import Ints
from simgate.engines.mujoco.names import colliding, find_body_and_geoms
from simgate.engines.mujoco.task_class import finite_number
from simgate.errors import InputError
from simgate.metrics.catalogue import declared_metrics, instruments_for
from simgate.metrics.from_mujoco import Instrument
from simgate.tasks.source import TaskSource


class ModelMetrics:
    """The metrics that a task declares, and the instruments that measure some of them on its model."""

    def __init__(self, model: mujoco.MjModel, source: TaskSource, provided: Collection[str] = ()) -> None:
        """Check the declared metrics. `provided` names those that the task's own code returns."""
        instrument_classes, self.files = instruments_for(source.binding, source.plugins)
        self.declared = declared_metrics(source.binding, instrument_classes, provided)
        self._classes = {
            name: instrument_classes[metric.ready_made]
            for name, metric in self.declared.items()
            if metric.ready_made in instrument_classes
        }
        self._feet = {name: _find_feet(model, name, source.binding["metrics"][name]) for name in self._classes}
        self.names = list(self._classes)
        """The metrics that an instrument measures."""

    def instruments(self, model: mujoco.MjModel, period_s: float) -> dict[str, Instrument]:
        """Return new instruments for one episode, by metric."""
        return {name: make(model, period_s, self._feet[name]) for name, make in self._classes.items()}


def read_instruments(instruments: Mapping[str, Instrument], data: mujoco.MjData) -> dict[str, float]:
    """Return each instrument's value for the tick that has just ended."""
    return {name: finite_number(name, instrument.at_tick(data)) for name, instrument in instruments.items()}


def _find_feet(model: mujoco.MjModel, metric: str, keys: Mapping[str, Any]) -> dict[str, Ints]:
    """Return the geoms of each foot that a metric names."""
    feet = {name: find_body_and_geoms(model, name, f"metrics.{metric}.feet")[1] for name in keys["feet"]}
    for name, geoms in feet.items():
        if not colliding(model)[geoms].any():
            raise InputError(f"metrics.{metric}.feet: '{name}' has no geom that collides.")
    return feet
