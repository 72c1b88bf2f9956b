"""A team's MJCF or URDF model, with a Python class that says what an episode is."""

import copy
import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.images import Pixels
from simgate.faults.variants import VARIANT
from simgate.hashing import stream
from simgate.rollout.global_generators import seeded_globals
from simgate.rollout.monitors import CONTACT_N
from simgate.rollout.mujoco_profiler import switch_off_profiler
from simgate.rollout.mujoco_view import Viewer
from simgate.rollout.own.code import import_modules, load_entry
from simgate.rollout.own.layout import Layout, Raw, actions_of
from simgate.rollout.own.model_faults import ModelFaults, colliding, find_geoms
from simgate.rollout.own.model_file import load_model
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
    force_n: float = 0.0


class ModelEnvs(OneByOne):
    def __init__(self, source: Source, size: int, structure: Structure) -> None:
        import_modules(source)
        mujoco.set_mju_user_warning(lambda message: None)  # Or MuJoCo writes a log file. `_take` sees every warning.
        binding, self._class = source.binding, load_entry(source, source.binding["entry"])
        _check_class(self._class, binding)
        self.model, self.files = load_model(source, getattr(self._class, "edit", None))
        model, self.notes, steps = self.model, [], binding["period_s"] / self.model.opt.timestep
        if abs(steps - round(steps)) > 1e-3 * steps:
            raise InputError(f"period_s: it must be a whole number of the model's steps of {model.opt.timestep:g} s.")
        self._steps, self._faults, self._viewers = round(steps), ModelFaults(model, binding), dict[str, Viewer]()
        self._finer = vary_mujoco(model, dict(structure).get(VARIANT))
        self._tool = find_geoms(model, binding["tool"], "tool")[0] if binding["tool"] else None
        self._avoided = np.zeros(model.ngeom, dtype=bool)
        for name in binding["avoid"]:
            self._avoided[_to_avoid(model, name)] = True
        # What is loose may rest on what the robot must not touch.
        driven = model.body_rootid[model.jnt_bodyid[model.jnt_type != mujoco.mjtJoint.mjJNT_FREE]]
        self._robot = np.isin(model.body_rootid[model.geom_bodyid], driven) if len(driven) else ~self._avoided
        if absent := [
            name for name in binding["cameras"] if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, name) < 0
        ]:
            raise InputError(f"cameras: the model has no camera '{absent[0]}'.")
        self._cameras = binding["cameras"] if (CAMERA, "") in structure else {}
        sample = _observed(self.begin(Draw(0)).task)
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

    def begin(self, draw: Draw) -> _Episode:
        """On a copy of the model, so that nothing which an episode changes outlives it."""
        model = copy.copy(self.model)
        data = mujoco.MjData(model)
        switch_off_profiler()
        mujoco.mj_forward(model, data)
        with seeded_globals(draw.seed):  # For a class that draws its start from the global streams.
            task = self._class(model, data, stream(draw.seed, "start"))
        episode = _Episode(model, data, task, self._faults.before(model))
        self._faults.place(data, draw)
        self._faults.write(model, data, draw, episode.before)
        mujoco.mj_forward(model, data)
        return episode

    def _start(self, slot: int, draw: Draw) -> None:
        self._episodes[slot] = self.begin(draw)
        self._take(slot)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            episode = self._episodes[slot]
            self._faults.write(episode.model, episode.data, draw, episode.before)

    def _advance(self, slot: int, action: Floats) -> None:
        episode = self._episodes[slot]
        model, data, control, episode.force_n = episode.model, episode.data, getattr(episode.task, "control", None), 0.0
        episode.task.act(action)
        watches = self._avoided.any()
        for steps in [1] * self._steps if control or watches or slot in self.extremes else [self._steps]:
            if control:
                control()
            mujoco.mj_step(model, data, steps * self._finer)
            if slot in self.extremes:
                self.extremes.note_mujoco(slot, model, data)
            if watches:
                episode.force_n = max(episode.force_n, self._unwanted_n(model, data))
        mujoco.mj_forward(model, data)  # Sensors and poses are otherwise a step behind.
        self._take(slot)

    def _unwanted_n(self, model: mujoco.MjModel, data: mujoco.MjData) -> float:
        pairs, force, total_n = data.contact.geom, np.zeros(6), 0.0
        for index in np.flatnonzero((self._avoided[pairs] & self._robot[pairs[:, ::-1]]).any(axis=1)):
            mujoco.mj_contactForce(model, data, index, force)
            total_n += abs(force[0])
        return total_n if total_n > CONTACT_N else 0.0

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

    def _picture(self, episode: _Episode, camera: str) -> Any:
        if camera not in self._viewers:
            self._viewers[camera] = Viewer(copy.copy(self.model), *self._cameras[camera][::-1])
        self._viewers[camera].show_through(episode.model, episode.data, episode.model.camera(camera).id)
        return self._viewers[camera].pixels()[0]

    def survey(self, slot: int, view: str) -> tuple[Pixels, Mapping[str, Bools]]:
        episode, viewer = self._episodes[slot], self._viewers[view]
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
            physics=lambda: self._physics(slots),
        )

    def _physics(self, slots: Ints) -> Physics:
        """A body's force is the sum of its contacts' normal forces, at the tick."""
        poses, forces_n = np.zeros((self.model.nbody, len(slots), 7)), np.zeros((self.model.nbody, len(slots)))
        force = np.zeros(6)
        for row, episode in enumerate(map(self._episodes.get, slots.tolist())):
            if episode:
                poses[:, row] = np.hstack([episode.data.xpos, episode.data.xquat])
                for index, geoms in enumerate(episode.data.contact.geom):
                    mujoco.mj_contactForce(episode.model, episode.data, index, force)
                    forces_n[self.model.geom_bodyid[geoms[geoms >= 0]], row] += abs(force[0])
        names = self.spec.bodies
        return dict(zip(names, poses[1:], strict=True)), dict(zip(names, forces_n[1:], strict=True))

    def close(self) -> None:
        while self._viewers:
            self._viewers.popitem()[1].close()


def _answer(task: Any, method: str) -> Any:
    answer = getattr(task, method)()
    if np.ndim(answer) or np.asarray(answer).dtype.kind not in "biuf" or answer != answer:
        raise InputError(f"{method}() returned {answer!r:.60}, and must return one value")
    return answer


def _to_avoid(model: mujoco.MjModel, name: str) -> Ints:
    """A geom, or those of a body and of all the bodies below it."""
    body, geoms = find_geoms(model, name, "avoid")
    if body and model.body(body).name == name:
        below = {body}
        below.update(child for child in range(body + 1, model.nbody) if model.body_parentid[child] in below)
        geoms = np.flatnonzero(np.isin(model.geom_bodyid, list(below)))
    if not colliding(model)[geoms].any():
        raise InputError(f"avoid: '{name}' has no geom that collides, so a touch would go unseen.")
    return geoms


def _check_class(found: Any, binding: Mapping[str, Any]) -> None:
    for method in (name for name in (*_RULES.values(), "control") if not hasattr(found, name)):
        if near := difflib.get_close_matches(method, vars(found), 1, 0.88):
            raise InputError(f"entry: {binding['entry']} has `{near[0]}`, and simgate calls only `{method}`.")
    if lacks := [name for name in ("observe", "act", "success") if not hasattr(found, name)]:
        raise InputError(f"entry: {binding['entry']} has no method `{lacks[0]}`.")
    if (hasattr(found, "violation") or bool(binding["avoid"])) == bool(binding["violation"]):
        raise InputError(
            "violation: give the class a method `violation` or the file an `avoid`, or else write `violation: none`."
        )


def _observed(task: Any) -> dict[str, Any]:
    seen = task.observe()
    named: Raw = seen if isinstance(seen, Mapping) else {"observation": seen}
    return {name: np.asarray(values)[None] for name, values in named.items()}
