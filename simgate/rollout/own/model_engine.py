"""A team's MJCF or URDF model, with a Python class that says what an episode is."""

import copy
import difflib
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.images import Pixels
from simgate.faults.parameters import values_in
from simgate.faults.variants import VARIANT
from simgate.hashing import stream
from simgate.metrics.declared import declared_metrics
from simgate.metrics.from_mujoco import Instrument
from simgate.rollout.global_generators import seeded_globals
from simgate.rollout.mujoco_profiler import switch_off_profiler
from simgate.rollout.mujoco_view import Viewer
from simgate.rollout.own.code import import_modules, load_entry
from simgate.rollout.own.ground import TERRAIN, Ground
from simgate.rollout.own.layout import Layout, Raw, actions_of, parameters_of
from simgate.rollout.own.model_contacts import RobotContacts
from simgate.rollout.own.model_faults import ModelFaults, find_geoms
from simgate.rollout.own.model_file import load_model
from simgate.rollout.own.model_metrics import ModelMetrics
from simgate.rollout.own.one_by_one import OneByOne
from simgate.rollout.probing import vary_mujoco
from simgate.tasks.seam import Frame, Measurements, Physics
from simgate.tasks.source import Source

_MODELS_BYTES = 512 << 20
_HARMLESS = (int(mujoco.mjtWarning.mjWARN_INERTIA),)
_RULES = {"goal": "success", "forbidden": "violation", "ended": "over", "progress": "progress"}


@dataclass
class _Episode:
    model: mujoco.MjModel
    data: mujoco.MjData
    task: Any
    before: Mapping[str, Any]
    ground: Ground | None
    force_n: float = 0.0
    instruments: dict[str, Instrument] = field(default_factory=dict)
    viewers: dict[str, Viewer] = field(default_factory=dict)
    """Its own, where its ground is a height field that the shared ones do not know."""

    def close(self) -> None:
        while self.viewers:
            self.viewers.popitem()[1].close()


class ModelEnvs(OneByOne):
    def __init__(self, source: Source, size: int, structure: Structure) -> None:
        import_modules(source)
        mujoco.set_mju_user_warning(lambda message: None)  # Or MuJoCo writes a log file. `_take` sees every warning.
        binding, self._class = source.binding, load_entry(source, source.binding["entry"])
        _check_class(self._class, binding)
        self._parameters = parameters_of(source)
        self._takes_parameters = _takes_parameters(self._class)
        self._time_limit_s = binding["time_limit_s"]
        self._variant = dict(structure).get(VARIANT)
        self._model_spec, self.model, self.files = load_model(source, getattr(self._class, "edit", None))
        model, self.notes, steps = self.model, [], binding["period_s"] / self.model.opt.timestep
        if abs(steps - round(steps)) > 1e-3 * steps:
            raise InputError(f"period_s: it must be a whole number of the model's steps of {model.opt.timestep:g} s.")
        self._steps = round(steps)
        self._viewers: dict[str, Viewer] = {}
        objects = binding["objects"] | {name: name for name in (*binding["parts"], *binding["scenery"])}
        self._faults = ModelFaults(model, objects, binding["actuators"], binding["cameras"])
        self._unvaried = copy.copy(model) if self._variant else model
        self._finer = vary_mujoco(model, self._variant)
        self._tool = find_geoms(model, binding["tool"], "tool")[0] if binding["tool"] else None
        self._contacts = RobotContacts(model, binding["avoid"])
        self._cameras = binding["cameras"] if (CAMERA, "") in structure else {}
        task = self.begin(Draw(0)).task
        self._set_up_metrics(binding, task)
        sample = _observed(task)
        sample |= {name: np.zeros((1, *shape, 3), np.uint8) for name, shape in binding["cameras"].items()}
        size = min(size, max(_MODELS_BYTES // model.nbuffer, 2))
        super().__init__(layout := Layout(source, sample), sample, size, bool(self._cameras))
        names = [model.body(body).name or f"body_{body}" for body in range(model.nbody)]
        self._roots = {names[body]: body for body in range(1, model.nbody) if not model.body_parentid[body]}
        monitors = {"rule": hasattr(self._class, "violation"), "contact": binding["avoid"], "tool": binding["tool"]}
        self.spec = layout.spec(
            binding["period_s"],
            None,
            actions_of(source, binding["action"]["size"] or model.nu),
            physical_faults=self._faults.targets,
            nominal=self._faults.nominal,
            single_joints=self._faults.single_joints,
            lacks=self._faults.lacks,
            metrics=self._metrics,
            monitors=[name for name, has in monitors.items() if has],
            bodies=names[1:],
            contacts=names[1:],
            things=list(self._roots) if binding["cameras"] else (),
            structure=structure,
        )
        self._episodes: dict[int, _Episode] = {}
        self._states, self._measured = np.zeros((size, model.nq + model.nv)), vars(Measurements.of(size))
        self._measured = {name: values.copy() for name, values in self._measured.items()}
        self._rewards = np.zeros(size) if hasattr(self._class, "reward") else None
        self._metric_values = {name: np.zeros(size) for name in (*self._own_metrics, *self._ready_made.names)}
        self._torques = np.zeros((size, model.nu))
        self._wrenches = np.zeros((size, model.nbody - 1, 3))

    def _set_up_metrics(self, binding: Mapping[str, Any], task: Any) -> None:
        provided = _own_metrics(task) if hasattr(task, "metrics") else {}
        self._metrics = declared_metrics(binding, provided)
        self._own_metrics = [name for name, metric in self._metrics.items() if not metric.ready_made]
        for name in self._own_metrics:
            if name not in provided or binding["metrics"][name]["signal"]:
                raise InputError(f"metrics.{name}: the class's metrics() must return it. It takes no `signal`.")
        self._ready_made = ModelMetrics(self.model, binding, self._metrics)

    def begin(self, draw: Draw) -> _Episode:
        """On a copy of the model, so that nothing which an episode changes outlives it."""
        ground = None
        if any(fault.name in TERRAIN for fault in draw.faults):
            ground = Ground(self._model_spec, self._unvaried, self._faults.floors, draw, self._time_limit_s)
            vary_mujoco(ground.model, self._variant)
        model = ground.model if ground else copy.copy(self.model)
        data = mujoco.MjData(model)
        switch_off_profiler()
        mujoco.mj_forward(model, data)
        arguments = {"parameters": values_in(draw, self._parameters)} if self._takes_parameters else {}
        with seeded_globals(draw.seed):  # For a class that draws its start from the global streams.
            task = self._class(model, data, stream(draw.seed, "start"), **arguments)
        episode = _Episode(model, data, task, self._faults.before(model), ground)
        self._faults.place(data, draw)
        if ground:
            ground.place(data)
        self._write_faults(episode, draw)
        _forward(episode)
        return episode

    def _write_faults(self, episode: _Episode, draw: Draw) -> None:
        ground = episode.ground
        self._faults.write(episode.model, episode.data, draw, episode.before, ground.stands_for if ground else None)
        if ground:
            ground.note_frictions()

    def _start(self, slot: int, draw: Draw) -> None:
        if slot in self._episodes:
            self._episodes[slot].close()
        episode = self._episodes[slot] = self.begin(draw)
        episode.instruments = self._ready_made.instruments(episode.model, self.spec.period_s)
        self._take(slot)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._write_faults(self._episodes[slot], draw)

    def _advance(self, slot: int, action: Floats) -> None:
        episode = self._episodes[slot]
        model = episode.model
        data = episode.data
        ground = episode.ground
        episode.force_n = 0.0
        episode.task.act(action)
        if ground:
            ground.before_tick(data)
        control = getattr(episode.task, "control", None)
        instruments = [instrument for instrument in episode.instruments.values() if instrument.watches_steps]
        watches_force = self._contacts.avoids
        is_probed = slot in self.extremes
        for steps in [1] * self._steps if control or instruments or watches_force or is_probed else [self._steps]:
            if control:
                control()
            mujoco.mj_step(model, data, steps * self._finer)
            if ground and ground.has_stairs:
                ground.report_steps_as_floor(data)
            for instrument in instruments:
                instrument.after_step(data, self.spec.period_s / self._steps)
            if is_probed:
                self.extremes.note_mujoco(slot, model, data)
            if watches_force:
                episode.force_n = max(episode.force_n, self._contacts.unwanted_n(model, data))
        _forward(episode)  # Sensors and poses are otherwise a step behind.
        self._take(slot)

    def _take(self, slot: int) -> None:
        episode, measured = self._episodes[slot], self._measured
        state = self._states[slot] = np.concatenate([episode.data.qpos, episode.data.qvel])
        warned = np.delete(episode.data.warning.number, _HARMLESS).any()
        measured["diverged"][slot] = warned or not (np.abs(state) < 1e6).all()
        if measured["diverged"][slot]:
            return
        seen = self._keep(
            slot, _observed(episode.task) | {name: self._picture(episode, name)[None] for name in self._cameras}
        )
        if odd := [name for name, values in seen.items() if np.isnan(values).any()]:
            raise InputError(f"its observation {odd[0]} is NaN")
        for name, method in _RULES.items():
            if hasattr(episode.task, method):
                measured[name][slot] = _answer(episode.task, method)
        if self._rewards is not None:
            self._rewards[slot] = _answer(episode.task, "reward")
        measured["unwanted_force_n"][slot] = measured["force_n"][slot] = episode.force_n
        if self._tool is not None:
            measured["tool_pos"][slot] = episode.data.xpos[self._tool]
        self._take_metrics(slot)
        self._take_loads(slot)

    def _take_loads(self, slot: int) -> None:
        """Note each actuator's force, and the net force of the contacts on each body."""
        episode = self._episodes[slot]
        data = episode.data
        bodies = slice(1, self.model.nbody)
        # The task's own code must find these as MuJoCo left them.
        as_left = data.cfrc_ext.copy(), data.cfrc_int.copy(), data.cacc.copy()
        mujoco.mj_rnePostConstraint(episode.model, data)
        self._wrenches[slot] = data.cfrc_ext[bodies, 3:] - data.xfrc_applied[bodies, :3]
        data.cfrc_ext, data.cfrc_int, data.cacc = as_left
        self._torques[slot] = data.actuator_force

    def _take_metrics(self, slot: int) -> None:
        episode = self._episodes[slot]
        values = _own_metrics(episode.task) if self._own_metrics else {}
        for name in self._own_metrics:
            if name not in values:
                raise InputError(f"metrics() did not return {name}")
            self._metric_values[name][slot] = _one_number(values[name], f"metrics() returned for {name}")
        for name, instrument in episode.instruments.items():
            self._metric_values[name][slot] = instrument.at_tick(episode.data)

    def _viewer(self, episode: _Episode, camera: str) -> Viewer:
        is_rough = episode.ground and episode.ground.is_rough
        viewers = episode.viewers if is_rough else self._viewers
        if camera not in viewers:
            height, width = self._cameras[camera]
            viewers[camera] = Viewer(copy.copy(episode.model if is_rough else self.model), width, height)
        return viewers[camera]

    def _picture(self, episode: _Episode, camera: str) -> Any:
        viewer = self._viewer(episode, camera)
        viewer.show_through(episode.model, episode.data, episode.model.camera(camera).id)
        return viewer.pixels()[0]

    def survey(self, slot: int, view: str) -> tuple[Pixels, Mapping[str, Bools]]:
        episode = self._episodes[slot]
        viewer = self._viewer(episode, view)
        viewer.show_through(episode.model, episode.data, episode.model.camera(view).id)
        depth, masks = viewer.survey(episode.model, self._roots)
        far_m = self.model.stat.extent * self.model.vis.map.zfar
        return np.where(depth < 0.99 * far_m, depth, 0), masks

    def read(self, slots: Ints) -> Frame:
        return Frame(
            self._observations(slots)[0],
            Measurements(**{name: values[slots] for name, values in self._measured.items()}),
            self._states[slots],
            self._errors,
            extremes=self.extremes,
            rewards=None if self._rewards is None else self._rewards[slots],
            metrics={name: values[slots] for name, values in self._metric_values.items()},
            loads={"torques": self._torques[slots], "contacts_n": np.linalg.norm(self._wrenches[slots], axis=2)},
            physics=lambda: self._physics(slots),
        )

    def _physics(self, slots: Ints) -> Physics:
        """A body's force is the sum of its contacts' normal forces, at the tick."""
        poses, forces_n = np.zeros((self.model.nbody, len(slots), 7)), np.zeros((self.model.nbody, len(slots)))
        force = np.zeros(6)
        for row, episode in enumerate(map(self._episodes.get, slots.tolist())):
            if episode:
                poses[:, row] = np.hstack([episode.data.xpos, episode.data.xquat])[: self.model.nbody]
                for index, geoms in enumerate(episode.data.contact.geom):
                    mujoco.mj_contactForce(episode.model, episode.data, index, force)
                    forces_n[self.model.geom_bodyid[geoms[geoms >= 0]], row] += abs(force[0])
        names = self.spec.bodies
        return dict(zip(names, poses[1:], strict=True)), dict(zip(names, forces_n[1:], strict=True))

    def close(self) -> None:
        for episode in self._episodes.values():
            episode.close()
        while self._viewers:
            self._viewers.popitem()[1].close()


def _forward(episode: _Episode) -> None:
    mujoco.mj_forward(episode.model, episode.data)
    if episode.ground and episode.ground.has_stairs:
        episode.ground.report_steps_as_floor(episode.data)


def _takes_parameters(task_class: Any) -> bool:
    return "parameters" in inspect.signature(task_class).parameters


def _own_metrics(task: Any) -> Mapping[str, Any]:
    values = task.metrics()
    if not isinstance(values, Mapping):
        raise InputError(f"metrics() returned {values!r:.60}, and must return a dict of numbers by name")
    return values


def _one_number(value: Any, source: str) -> float:
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
        raise InputError(f"{source} {value!r:.60}, and must return one finite number")
    return float(number.item())


def _answer(task: Any, method: str) -> Any:
    answer = getattr(task, method)()
    if np.ndim(answer) or np.asarray(answer).dtype.kind not in "biuf" or answer != answer:
        raise InputError(f"{method}() returned {answer!r:.60}, and must return one value")
    return answer


def _check_class(found: Any, binding: Mapping[str, Any]) -> None:
    for method in (name for name in (*_RULES.values(), "control") if not hasattr(found, name)):
        if near := difflib.get_close_matches(method, vars(found), 1, 0.88):
            raise InputError(f"entry: {binding['entry']} has `{near[0]}`, and simgate calls only `{method}`.")
    if lacks := [name for name in ("observe", "act", "success") if not hasattr(found, name)]:
        raise InputError(f"entry: {binding['entry']} has no method `{lacks[0]}`.")
    if binding.get("parameters") and not _takes_parameters(found):
        raise InputError(f"parameters: the constructor of {binding['entry']} must take the keyword `parameters`.")
    if (hasattr(found, "violation") or bool(binding["avoid"])) == bool(binding["violation"]):
        raise InputError(
            "violation: give the class a method `violation` or the file an `avoid`, or else write `violation: none`."
        )


def _observed(task: Any) -> dict[str, Any]:
    seen = task.observe()
    named: Raw = seen if isinstance(seen, Mapping) else {"observation": seen}
    return {name: np.asarray(values)[None] for name, values in named.items()}
