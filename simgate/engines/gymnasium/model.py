"""Reach through a Gymnasium environment to its MuJoCo model, for physical faults, forces, metrics and cameras."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

from simgate.engines.mujoco.cameras import Cameras, top_level_bodies
from simgate.engines.mujoco.encoders import GEAR_FAULTS
from simgate.engines.mujoco.faults import MujocoFaultWriter
from simgate.engines.mujoco.instruments import ModelMetrics, read_instruments
from simgate.engines.mujoco.measurements import ModelMeasurer, MonitoredParts
from simgate.engines.mujoco.simulation import PLACEMENT_FAULTS, Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.errors import InputError
from simgate.faults.base import Draw, PhysicalFault
from simgate.faults.catalogue import Catalogue
from simgate.faults.terrain import TERRAIN_FAULTS
from simgate.tasks.source import TaskSource

_SCENE_FAULTS = (*TERRAIN_FAULTS, *PLACEMENT_FAULTS, "part_size", "part_shape")
_UNSUPPORTED_FAULTS = {
    **dict.fromkeys(_SCENE_FAULTS, "a scene that simgate builds (kind: mujoco)"),
    **dict.fromkeys(GEAR_FAULTS, "a class that observes and judges in separate methods (kind: mujoco)"),
}
"""The faults that a Gymnasium environment cannot take, each with what it would need.

The environment builds its scene, places its objects, and judges success by the same readings that it shows.
"""
_FAULTED_ARRAY_PREFIXES = (
    "body_",
    "bvh_",
    "dof_",
    "geom_",
    "site_sameframe",
    "jnt_",
    "pair_",
    "actuator_",
    "tendon_",
    "cam_",
    "light_",
    "eq_",
)
"""The prefixes of a model's arrays that a fault writes, or that MuJoCo then computes again."""


def model_and_data(env: Any) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    """Return the model and the data of an environment that keeps them as `model` and `data`, as Gymnasium's own do."""
    model = getattr(env.unwrapped, "model", None)
    data = getattr(env.unwrapped, "data", None)
    if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData):
        return model, data
    return None


class GymModel:
    """What all the environments of a batch share about their MuJoCo model."""

    def __init__(self, model: mujoco.MjModel, source: TaskSource, catalogue: Catalogue) -> None:
        binding = source.binding
        objects = binding.get("objects") or _named_free_bodies(model)
        cameras = binding.get("cameras", {})
        self._targets = FaultTargets(model, objects, binding.get("actuators", {}), cameras)
        self.catalogue = catalogue
        self.writer = MujocoFaultWriter(self._targets)
        self.cameras = Cameras(self._targets, cameras)
        self.metrics = ModelMetrics(model, source)
        # A force above the gate's limit is a violation, so a task has to ask for its forces to be measured.
        measures_force = any(binding.get(key) for key in ("objects", "avoid", "force"))
        self.monitored = MonitoredParts(self._targets, binding, measures_force)

    def spec_fields(self) -> dict[str, Any]:
        """Return the fields of the task's spec that come from the model."""
        no_targets: dict[str, list[str]] = {fault: [] for fault in _UNSUPPORTED_FAULTS}
        fields = self._targets.spec_fields(no_targets, _UNSUPPORTED_FAULTS)
        fields["events"] = self.monitored.events
        fields["things"] = list(top_level_bodies(self._targets.model)) if self.cameras.sizes else []
        return fields


def _named_free_bodies(model: mujoco.MjModel) -> dict[str, str]:
    """Return the default for `objects` in task.yaml."""
    bodies = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    names = [model.body(body).name for body in bodies]
    return {name: name for name in names if name}


class ModelEpisode:
    """One episode's faults and measurements.

    Make it after the environment's reset, and call `undo_faults` before the next.
    """

    def __init__(self, shared: GymModel, env: Any, draw: Draw, period_s: float) -> None:
        reached = model_and_data(env)
        assert reached
        self.model, self.data = reached
        self.instruments = shared.metrics.instruments(self.model, period_s)
        self.measurer = ModelMeasurer(shared.monitored, self.model, self.data)
        self.simulation = Simulation(shared.writer, shared.catalogue, self.model, self.data, draw)
        self._original_arrays: dict[str, Any] = {}
        self._original_mean_inertia = self.model.stat.meaninertia
        faults = (*draw.faults, *draw.waiting)
        if any(issubclass(shared.catalogue[fault.name], PhysicalFault) for fault in faults):
            self._original_arrays = _copy_faulted_arrays(self.model)
            self.write_faults(draw)
            mujoco.mj_forward(self.model, self.data)

    def metrics(self) -> dict[str, float]:
        """Return each instrument's value for the tick that has just ended."""
        return read_instruments(self.instruments, self.data)

    def write_faults(self, draw: Draw) -> None:
        """Give the model the physical values of a draw."""
        constraints = self.model.eq_data.copy()  # The environment may have set them, and MuJoCo would recompute them.
        self.simulation.write_faults(self.simulation.setup_of(draw), draw)
        self.model.eq_data[:] = constraints

    def undo_faults(self) -> None:
        """Leave no trace of the faults in the environment, which goes on to other episodes."""
        self.simulation.end_direct_faults()
        for name, values in self._original_arrays.items():
            if not np.array_equal(getattr(self.model, name), values):
                getattr(self.model, name)[:] = values
        if self._original_arrays:
            self.model.stat.meaninertia = self._original_mean_inertia
            self.data.xfrc_applied[:] = 0.0

    @contextmanager
    def intercepting_steps(self) -> Iterator[None]:
        """Measure and fault each physics step that the environment takes inside the block.

        An environment usually takes many in one call, so `mujoco.mj_step` is replaced by one that takes them singly.
        """
        if not (self.measurer.needs_each_step or self.instruments or self.simulation.has_direct_faults):
            yield
            return
        real_mj_step = mujoco.mj_step
        started_s = self.data.time
        intercepted_steps = 0

        def step_and_measure(model: mujoco.MjModel, data: mujoco.MjData, nstep: int = 1) -> None:
            nonlocal intercepted_steps
            if data is not self.data:
                real_mj_step(model, data, nstep)
                return
            for _ in range(nstep):
                self.simulation.step(1, real_mj_step)
                self._measure_step()
            intercepted_steps += nstep

        mujoco.mj_step = step_and_measure
        try:
            yield
        finally:
            mujoco.mj_step = real_mj_step
        elapsed_steps = round((self.data.time - started_s) / self.model.opt.timestep)
        if intercepted_steps < elapsed_steps:
            raise InputError("it steps its physics without calling mujoco.mj_step, so a peak force would go unseen")

    def _measure_step(self) -> None:
        self.measurer.after_step()
        for instrument in self.instruments.values():
            instrument.after_step(self.data, self.model.opt.timestep)


def _copy_faulted_arrays(model: mujoco.MjModel) -> dict[str, Any]:
    attributes = {name: getattr(model, name) for name in dir(model) if name.startswith(_FAULTED_ARRAY_PREFIXES)}
    return {name: array.copy() for name, array in attributes.items() if isinstance(array, np.ndarray)}
