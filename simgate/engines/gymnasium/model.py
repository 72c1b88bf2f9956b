"""Reach through a Gymnasium environment to its MuJoCo model, for physical faults, forces, metrics and cameras."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np

from simgate.engines.mujoco.cameras import Cameras, things_in
from simgate.engines.mujoco.encoders import ON_GEARS
from simgate.engines.mujoco.faults import MujocoFaultWriter
from simgate.engines.mujoco.instruments import ModelMetrics, read_instruments
from simgate.engines.mujoco.measurements import ModelMeasurer, MonitoredParts
from simgate.engines.mujoco.simulation import PLACEMENTS, Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.errors import InputError
from simgate.faults.base import Draw, PhysicalFault
from simgate.faults.catalogue import Catalogue
from simgate.faults.terrain import TERRAIN
from simgate.tasks.source import TaskSource

_NEEDS = {
    **dict.fromkeys((*TERRAIN, *PLACEMENTS, "part_size", "part_shape"), "a scene that simgate builds (kind: mujoco)"),
    **dict.fromkeys(ON_GEARS, "a class that observes and judges in separate methods (kind: mujoco)"),
}
"""The environment builds its scene, places its objects, and judges success by the same readings that it shows."""
_CHANGED_BY_FAULTS = (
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
"""How the arrays of a model begin that a fault writes, or that MuJoCo then computes again."""


def model_of(env: Any) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    """Return the model and the data of an environment that keeps them as `model` and `data`, as Gymnasium's own do."""
    model = getattr(env.unwrapped, "model", None)
    data = getattr(env.unwrapped, "data", None)
    return (model, data) if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData) else None


class GymModel:
    """What all the environments of a batch share."""

    def __init__(self, model: mujoco.MjModel, source: TaskSource, catalogue: Catalogue) -> None:
        binding = source.binding
        free_bodies = (model.body(body).name for body in model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE])
        objects = binding.get("objects") or {name: name for name in free_bodies if name}
        self._targets = FaultTargets(model, objects, binding.get("actuators", {}), binding.get("cameras", {}))
        self.catalogue = catalogue
        self.writer = MujocoFaultWriter(self._targets)
        self.cameras = Cameras(self._targets, binding.get("cameras", {}))
        self.metrics = ModelMetrics(model, source)
        # A force above the gate's limit is a violation, so a task has to ask for it.
        self.watched = MonitoredParts(
            self._targets, binding, any(binding.get(key) for key in ("objects", "avoid", "force"))
        )

    @property
    def offers(self) -> dict[str, Any]:
        """Return the keys of the task's spec that come from the model."""
        things = list(things_in(self._targets.model)) if self.cameras.sizes else []
        offered = self._targets.offers({fault: [] for fault in _NEEDS}, _NEEDS)
        return offered | {"events": self.watched.events, "things": things}


class ModelEpisode:
    """One episode's faults and measurements. Make it after the environment's reset, and `undo` it before the next."""

    def __init__(self, shared: GymModel, env: Any, draw: Draw, period_s: float) -> None:
        simulation = model_of(env)
        assert simulation
        self.model, self.data = simulation
        self.instruments = shared.metrics.instruments(self.model, period_s)
        self.watch = ModelMeasurer(shared.watched, self.model, self.data)
        self.world = Simulation(shared.writer, shared.catalogue, self.model, self.data, draw)
        self._as_it_was: dict[str, Any] = {}
        self._mean_inertia = self.model.stat.meaninertia
        if any(issubclass(shared.catalogue[fault.name], PhysicalFault) for fault in (*draw.faults, *draw.waiting)):
            names = (name for name in dir(self.model) if name.startswith(_CHANGED_BY_FAULTS))
            arrays = {name: getattr(self.model, name) for name in names}
            self._as_it_was = {name: array.copy() for name, array in arrays.items() if isinstance(array, np.ndarray)}
            self.write(draw)
            mujoco.mj_forward(self.model, self.data)

    def metrics(self) -> dict[str, float]:
        return read_instruments(self.instruments, self.data)

    def write(self, draw: Draw) -> None:
        constraints = self.model.eq_data.copy()  # The environment may have set them, and MuJoCo would work them out.
        self.world.write(self.world.setup_of(draw), draw)
        self.model.eq_data[:] = constraints

    def undo(self) -> None:
        """Leave no trace of the faults in the environment, which goes on to other episodes."""
        self.world.end_direct_faults()
        for name, values in self._as_it_was.items():
            if not np.array_equal(getattr(self.model, name), values):
                getattr(self.model, name)[:] = values
        if self._as_it_was:
            self.model.stat.meaninertia = self._mean_inertia
            self.data.xfrc_applied[:] = 0.0

    @contextmanager
    def watching_steps(self) -> Iterator[None]:
        """Measure and fault each physics step that the environment takes. One call to MuJoCo usually takes many."""
        if not (self.watch.needs_each_step or self.instruments or self.world.has_direct_faults):
            yield
            return
        take_steps = mujoco.mj_step
        started_s = self.data.time
        steps = 0

        def step_and_measure(model: mujoco.MjModel, data: mujoco.MjData, nstep: int = 1) -> None:
            nonlocal steps
            if data is not self.data:
                take_steps(model, data, nstep)
                return
            for _ in range(nstep):
                self.world.step(1, take_steps)
                self._measure()
            steps += nstep

        mujoco.mj_step = step_and_measure
        try:
            yield
        finally:
            mujoco.mj_step = take_steps
        if steps < round((self.data.time - started_s) / self.model.opt.timestep):
            raise InputError("it steps its physics by another way than mujoco.mj_step, so a peak force would go unseen")

    def _measure(self) -> None:
        self.watch.after_step()
        for instrument in self.instruments.values():
            instrument.after_step(self.data, self.model.opt.timestep)
