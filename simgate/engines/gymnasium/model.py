"""Reach through a Gymnasium environment to its MuJoCo model, for physical faults, forces, metrics and cameras."""

import functools
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from simgate.engines.gymnasium.physics import find_physics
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
_FAULTED_ATTRIBUTES = [name for name in dir(mujoco.MjModel) if name.startswith(_FAULTED_ARRAY_PREFIXES)]


class GymModel:
    """What all the environments of a batch share about their MuJoCo model."""

    def __init__(self, model: mujoco.MjModel, source: TaskSource, catalogue: Catalogue) -> None:
        binding = source.binding
        objects = binding.get("objects") or _named_free_bodies(model)
        cameras = binding.get("cameras", {})
        self._targets = FaultTargets(model, objects, binding.get("actuators", {}), cameras)
        self.size_bytes: int = model.nbuffer
        self.catalogue = catalogue
        self.writer = MujocoFaultWriter(self._targets)
        self.cameras = Cameras(self._targets, cameras)
        self.metrics = ModelMetrics(model, source)
        # A force above the gate's limit is a violation, so a task has to ask for its forces to be measured.
        asks_for_force = any(binding.get(key) for key in ("objects", "avoid", "force"))
        self.monitored = MonitoredParts(self._targets, binding, asks_for_force and binding["force"] != "never")
        self.watches_parts = bool(self.monitored.monitors or self.metrics.names)

    def describes(self, model: mujoco.MjModel) -> bool:
        """Return whether a model has the same parts, in the same order, as the one in which they were looked up."""
        first = self._targets.model
        return model is first or (model.names == first.names and model.ngeom == first.ngeom)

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
        physics = find_physics(env)
        assert physics
        self.model = physics.model
        self.data = physics.data
        faults = (*draw.faults, *draw.waiting)
        has_physical_faults = any(issubclass(shared.catalogue[fault.name], PhysicalFault) for fault in faults)
        if (has_physical_faults or shared.watches_parts) and not shared.describes(self.model):
            raise InputError("its reset built a model with other parts, which faults and monitors cannot follow")
        self.instruments = shared.metrics.instruments(self.model, period_s)
        self.measurer = ModelMeasurer(shared.monitored, self.model, self.data)
        self.simulation = Simulation(shared.writer, shared.catalogue, self.model, self.data, draw)
        self._intercepted_steps = 0
        self._original_arrays: dict[str, Any] = {}
        self._original_mean_inertia = self.model.stat.meaninertia
        if has_physical_faults:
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
            getattr(self.model, name)[:] = values
        if self._original_arrays:
            self.model.stat.meaninertia = self._original_mean_inertia
            self.data.xfrc_applied[:] = 0.0

    def step(self, env: Any, action: Any) -> Any:
        """Step the environment, and measure and fault each physics step that it takes."""
        if not (self.measurer.needs_each_step or self.instruments or self.simulation.has_direct_faults):
            return env.step(action)
        started_s = self.data.time
        self._intercepted_steps = 0
        whole_step = mujoco.mj_step
        second_half = mujoco.mj_step2  # robosuite and dm_control step in halves. Forces act in the second.
        mujoco.mj_step = functools.partial(self._step_singly, whole_step)
        mujoco.mj_step2 = functools.partial(self._step_singly, lambda model, data, nstep: second_half(model, data))
        try:
            answer = env.step(action)
        finally:
            mujoco.mj_step = whole_step
            mujoco.mj_step2 = second_half
        elapsed_steps = round((self.data.time - started_s) / self.model.opt.timestep)
        if self._intercepted_steps < elapsed_steps:
            raise InputError("it steps its physics without calling mujoco.mj_step, so a peak force would go unseen")
        return answer

    def _step_singly(
        self, take_steps: Callable[..., None], model: mujoco.MjModel, data: mujoco.MjData, nstep: int = 1
    ) -> None:
        """Stand in for one of MuJoCo's functions, with which an environment usually takes many steps in one call."""
        if data is not self.data:
            take_steps(model, data, nstep)
            return
        for _ in range(nstep):
            self.simulation.step(1, take_steps)
            self._measure_step()
        self._intercepted_steps += nstep

    def _measure_step(self) -> None:
        self.measurer.after_step()
        for instrument in self.instruments.values():
            instrument.after_step(self.data, self.model.opt.timestep)


def _copy_faulted_arrays(model: mujoco.MjModel) -> dict[str, Any]:
    attributes = {name: getattr(model, name) for name in _FAULTED_ATTRIBUTES}
    return {name: array.copy() for name, array in attributes.items() if isinstance(array, np.ndarray)}
