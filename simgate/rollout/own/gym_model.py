"""Reach through a Gymnasium environment to its MuJoCo model, for physical faults, forces, metrics and cameras."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from simgate.errors import InputError
from simgate.faults.base import Draw, PhysicalFault
from simgate.faults.catalogue import FAULTS
from simgate.metrics.declared import Metric
from simgate.rollout.mujoco_view import Viewer
from simgate.rollout.own.ground import TERRAIN
from simgate.rollout.own.model_contacts import RobotContacts
from simgate.rollout.own.model_faults import ModelFaults
from simgate.rollout.own.model_metrics import ModelMetrics

_NEEDS_THE_SCENE = (*TERRAIN, "part_pose")
"""The environment builds its scene and places its objects, so these faults cannot act on it."""
_CHANGED_BY_FAULTS = ("body_", "dof_", "geom_", "pair_", "actuator_", "tendon_", "cam_", "light_", "eq_")
"""How the arrays of a model begin that a fault writes, or that MuJoCo then computes again."""


def model_of(env: Any) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    """Return the model and the data of an environment that keeps them as `model` and `data`, as Gymnasium's own do."""
    model = getattr(env.unwrapped, "model", None)
    data = getattr(env.unwrapped, "data", None)
    return (model, data) if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData) else None


class GymModel:
    """What all the environments of a batch share."""

    def __init__(self, model: mujoco.MjModel, binding: Mapping[str, Any], metrics: Mapping[str, Metric]) -> None:
        self._model = model
        free_bodies = (model.body(body).name for body in model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE])
        objects = binding.get("objects") or {name: name for name in free_bodies if name}
        self.cameras: Mapping[str, Any] = binding.get("cameras", {})
        self.faults = ModelFaults(model, objects, binding.get("actuators", {}), self.cameras)
        self.contacts = RobotContacts(model, binding.get("avoid", ()))
        self.metrics = ModelMetrics(model, binding, metrics)
        self.measures_force = bool(binding.get("objects") or self.contacts.avoids)
        """A force above the gate's limit is a violation, so a task has to ask for it."""
        self._viewers: dict[str, Viewer] = {}

    @property
    def offers(self) -> dict[str, Any]:
        """Return the keys of the task's spec that come from the model."""
        return {
            "physical_faults": {name: it for name, it in self.faults.targets.items() if name not in _NEEDS_THE_SCENE},
            "lacks": self.faults.lacks | dict.fromkeys(_NEEDS_THE_SCENE, "a scene that simgate builds (kind: mujoco)"),
            "nominal": self.faults.nominal,
            "single_joints": self.faults.single_joints,
        }

    @property
    def monitors(self) -> list[str]:
        return ["contact"] if self.contacts.avoids else ["force"] if self.measures_force else []

    def picture(self, model: mujoco.MjModel, data: mujoco.MjData, camera: str) -> NDArray[np.uint8]:
        if camera not in self._viewers:
            height, width = self.cameras[camera]
            self._viewers[camera] = Viewer(copy.copy(self._model), width, height)
        self._viewers[camera].show_through(model, data, model.camera(camera).id)
        return self._viewers[camera].pixels()[0]

    def close(self) -> None:
        while self._viewers:
            self._viewers.popitem()[1].close()


class ModelEpisode:
    """One episode's faults and measurements. Make it after the environment's reset, and `undo` it before the next."""

    def __init__(self, shared: GymModel, env: Any, draw: Draw, period_s: float) -> None:
        self._shared = shared
        simulation = model_of(env)
        assert simulation
        self.model, self.data = simulation
        self.instruments = shared.metrics.instruments(self.model, period_s)
        self.force_n = 0.0
        self.unwanted_force_n = 0.0
        """The peaks in the last tick."""
        self._as_it_was: dict[str, Any] = {}
        self._mean_inertia = self.model.stat.meaninertia
        if any(issubclass(FAULTS[fault.name], PhysicalFault) for fault in (*draw.faults, *draw.waiting)):
            arrays = {
                name: getattr(self.model, name) for name in dir(self.model) if name.startswith(_CHANGED_BY_FAULTS)
            }
            self._as_it_was = {name: array.copy() for name, array in arrays.items() if isinstance(array, np.ndarray)}
            self._before = shared.faults.before(self.model)
            self.write(draw)
            mujoco.mj_forward(self.model, self.data)

    def write(self, draw: Draw) -> None:
        constraints = self.model.eq_data.copy()  # The environment may have set them, and MuJoCo would work them out.
        self._shared.faults.write(self.model, self.data, draw, self._before)
        self.model.eq_data[:] = constraints

    def undo(self) -> None:
        """Leave no trace of the faults in the environment, which goes on to other episodes."""
        for name, values in self._as_it_was.items():
            if not np.array_equal(getattr(self.model, name), values):
                getattr(self.model, name)[:] = values
        if self._as_it_was:
            self.model.stat.meaninertia = self._mean_inertia
            self.data.xfrc_applied[:] = 0.0

    @contextmanager
    def watching_steps(self) -> Iterator[None]:
        """Measure after each physics step that the environment takes. One call to MuJoCo usually takes many."""
        if not (self._shared.measures_force or self.instruments):
            yield
            return
        take_steps = mujoco.mj_step
        started_s = self.data.time
        steps = 0
        self.force_n = self.unwanted_force_n = 0.0

        def step_and_measure(model: mujoco.MjModel, data: mujoco.MjData, nstep: int = 1) -> None:
            nonlocal steps
            for _ in range(nstep):
                take_steps(model, data)
                if data is self.data:
                    steps += 1
                    self._measure()

        mujoco.mj_step = step_and_measure
        try:
            yield
        finally:
            mujoco.mj_step = take_steps
        if steps < round((self.data.time - started_s) / self.model.opt.timestep):
            raise InputError("it steps its physics by another way than mujoco.mj_step, so a peak force would go unseen")

    def _measure(self) -> None:
        contacts = self._shared.contacts
        if self._shared.measures_force:
            self.force_n = max(self.force_n, contacts.strongest_n(self.model, self.data))
        if contacts.avoids:
            self.unwanted_force_n = max(self.unwanted_force_n, contacts.unwanted_n(self.model, self.data))
        for instrument in self.instruments.values():
            instrument.after_step(self.data, self.model.opt.timestep)
