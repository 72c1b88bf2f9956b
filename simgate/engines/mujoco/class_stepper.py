"""Step a team's MJCF or URDF model, whose Python class says what one episode is."""

import copy
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.global_generators import seeded_globals
from simgate.engines.latest import LatestReadings
from simgate.engines.layout import SignalLayout, actions_of, parameters_of
from simgate.engines.mujoco import encoders, props
from simgate.engines.mujoco.cameras import Cameras, things_in
from simgate.engines.mujoco.contacts import normal_force_n
from simgate.engines.mujoco.data_views import DataViews
from simgate.engines.mujoco.encoders import DrivenHinges, Encoders
from simgate.engines.mujoco.faults import MujocoFaultWriter
from simgate.engines.mujoco.instruments import ModelMetrics, read_instruments
from simgate.engines.mujoco.measurements import ModelMeasurer, MonitoredParts
from simgate.engines.mujoco.model_file import load_model
from simgate.engines.mujoco.profiler import quieten
from simgate.engines.mujoco.props import Props
from simgate.engines.mujoco.simulation import Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.engines.mujoco.task_class import TaskClass, answer, observed, one_number, own_metrics
from simgate.engines.mujoco.terrain import Terrain
from simgate.engines.mujoco.viewer import following
from simgate.engines.probing import Extremes, vary_mujoco
from simgate.engines.slot_errors import SlotErrors
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.parameters import values_in
from simgate.faults.plugins import load_catalogue
from simgate.faults.terrain import TERRAIN
from simgate.faults.variants import VARIANT
from simgate.metrics.from_mujoco import Instrument
from simgate.system.hashing import stream
from simgate.tasks.batched_env import Physics, Tick
from simgate.tasks.source import TaskSource

_MODELS_BYTES = 512 << 20
_AS_IT_IS = nullcontext()
_SERIOUS_WARNINGS = np.arange(int(mujoco.mjtWarning.mjNWARNING)) != int(mujoco.mjtWarning.mjWARN_INERTIA)


@dataclass
class _Episode:
    world: Simulation
    task: Any
    props: Props
    watch: ModelMeasurer
    encoders: Encoders | None
    instruments: dict[str, Instrument]
    views: DataViews


class ClassStepper:
    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        binding = self._binding = source.binding
        quieten()
        self._class = TaskClass(source)
        self._parameters = parameters_of(source)
        self._catalogue = load_catalogue(source.plugins)
        self._variant = dict(structure).get(VARIANT)
        self._load_model(source, structure)
        model = self._model
        self._targets = FaultTargets(model, props.objects_in(binding), binding["actuators"], binding["cameras"])
        self._writer = MujocoFaultWriter(self._targets)
        self._hinges = DrivenHinges(self._targets, binding.get("pd_stiffness"))
        self._watched = MonitoredParts(self._targets, binding, binding.get("force", False))
        self.cameras = Cameras(self._targets, binding["cameras"])
        self._views = list(binding["cameras"]) if (CAMERA, "") in structure else []
        self.size = min(size, max(_MODELS_BYTES // model.nbuffer, 2))
        self.worlds: dict[int, Simulation] = {}
        self._episodes: dict[int, _Episode] = {}
        task = self._begin(Draw(0)).task
        self._set_up_metrics(source, task)
        sample = {name: np.array(values)[None] for name, values in observed(task).items()}
        sample |= {name: np.zeros((1, *shape, 3), np.uint8) for name, shape in binding["cameras"].items()}
        layout = SignalLayout(source, sample)
        self._latest = LatestReadings(
            layout, sample, self.size, bool(self._views), [*self._own_metrics, *self._metrics.names]
        )
        self.spec = self._describe(source, layout, structure)
        self._people = model.body_mocapid[model.geom_bodyid[props.geoms_of(model, "person", "walker")]]
        self._states = np.zeros((self.size, model.nq + model.nv + 3 * len(self._people)))
        self._warnings = np.zeros((self.size, len(_SERIOUS_WARNINGS)), dtype=np.intp)
        self._rewards = np.zeros(self.size) if self._class.has("reward") else None

    def _load_model(self, source: TaskSource, structure: Structure) -> None:
        self._model_spec, model, self.files = load_model(source, self._class.edit)
        self._bodies = [model.body(body).name or f"body_{body}" for body in range(1, model.nbody)]
        self._things = list(things_in(model))
        steps = self._binding["period_s"] / model.opt.timestep
        if abs(steps - round(steps)) > 1e-3 * steps:
            raise InputError(f"period_s: it must be a whole number of the model's steps of {model.opt.timestep:g} s.")
        self._steps = round(steps)
        self._builds = props.built_for(self._binding, model)
        self._model = props.with_props(self._model_spec, model, self._binding, structure)
        self._unvaried = copy.copy(self._model) if self._variant else self._model
        self._finer = vary_mujoco(self._model, self._variant)

    def _set_up_metrics(self, source: TaskSource, task: Any) -> None:
        provided = own_metrics(task) if self._class.has("metrics") else {}
        self._metrics = ModelMetrics(self._model, source, provided)
        self.files += self._metrics.files
        self._own_metrics = [name for name, metric in self._metrics.declared.items() if not metric.ready_made]
        for name in self._own_metrics:
            if name not in provided or self._binding["metrics"][name]["signal"]:
                raise InputError(f"metrics.{name}: the class's metrics() must return it. It takes no `signal`.")

    def _describe(self, source: TaskSource, layout: SignalLayout, structure: Structure) -> Any:
        binding = self._binding
        has_rule = self._class.has("violation") or "fall" in self._watched.monitors
        more_targets = self._hinges.by_fault() | props.by_fault(binding, self._targets)
        return layout.spec(
            binding["period_s"],
            None,
            actions_of(source, binding["action"]["size"] or self._model.nu),
            **self._targets.offers(more_targets, encoders.NEEDS | props.NEEDS),
            metrics=self._metrics.declared,
            monitors=["rule"] * has_rule + self._watched.monitors,
            events=self._watched.events,
            stages=binding.get("stages", ()),
            bodies=self._bodies,
            contacts=self._bodies,
            things=self._things if binding["cameras"] else (),
            builds=self._builds,
            structure=structure,
            faults=self._catalogue,
        )

    def _begin(self, draw: Draw) -> _Episode:
        """Start on a copy of the model, so that nothing which an episode changes outlives it."""
        ground = None
        if any(fault.name in TERRAIN for fault in draw.faults):
            ground = Terrain(
                self._model_spec, self._unvaried, self._targets.floors, draw, self._binding["time_limit_s"]
            )
            vary_mujoco(ground.model, self._variant)
        model = ground.model if ground else copy.copy(self._model)
        data = mujoco.MjData(model)
        quieten()
        scene = Props(self._targets, self._binding, model, data)
        mujoco.mj_forward(model, data)
        with seeded_globals(draw.seed):  # For a class that draws its start from the global streams.
            task = self._class.begin(model, data, stream(draw.seed, "start"), values_in(draw, self._parameters))
        world = Simulation(self._writer, self._catalogue, model, data, draw, ground)
        scene.move_objects(draw)
        if ground:
            ground.place(data)
        is_worn = any(fault.name in encoders.ON_GEARS for fault in (*draw.faults, *draw.waiting))
        gears = Encoders(self._hinges, model, data) if is_worn else None
        episode = _Episode(world, task, scene, ModelMeasurer(self._watched, model, data), gears, {}, DataViews(data))
        _write_faults(episode, draw)
        scene.place(draw)
        _forward(world)
        return episode

    def start(self, slot: int, draw: Draw) -> None:
        episode = self._episodes[slot] = self._begin(draw)
        self.worlds[slot] = episode.world
        episode.instruments = self._metrics.instruments(episode.world.model, self.spec.period_s)
        self._keep_state(slot)

    def change(self, slot: int, draw: Draw) -> None:
        _write_faults(self._episodes[slot], draw)

    def step(self, slots: Ints, actions: Floats, errors: SlotErrors, extremes: Extremes) -> None:
        """Take all slots through one phase at a time. To go back and forth from Python to physics evicts both."""
        errors.call_for_each(self._act, slots, actions.copy())
        errors.call_for_each(partial(self._simulate, extremes), errors.without_error(slots))
        self.take(slots, errors)

    def _act(self, slot: int, action: Floats) -> None:
        episode = self._episodes[slot]
        with episode.encoders.reading() if episode.encoders else _AS_IT_IS:
            episode.task.act(action)

    def _simulate(self, extremes: Extremes, slot: int) -> None:
        world = self.worlds[slot]
        if world.ground:
            world.ground.before_tick(world.data)
        before_step, after_step = self._hooks(slot, extremes)
        if before_step or after_step:
            for _ in range(self._steps):
                for hook in before_step:
                    hook()
                world.step(self._finer)
                for hook in after_step:
                    hook()
        else:
            world.step(self._steps * self._finer)
        _forward(world)  # Sensors and poses are otherwise a step behind.
        self._keep_state(slot)

    def _hooks(self, slot: int, extremes: Extremes) -> tuple[list[Any], list[Any]]:
        """Return what has to be called before each physics step of a tick, and what after it."""
        episode = self._episodes[slot]
        world = episode.world
        step_s = self.spec.period_s / self._steps
        before_step = [partial(episode.props.move_people, step_s)] if episode.props.has_people else []
        control = getattr(episode.task, "control", None)
        if control:
            before_step.append(partial(_control_through, episode.encoders, control) if episode.encoders else control)
        elif episode.encoders:
            episode.encoders.drive()
        after_step: list[Any] = [
            partial(instrument.after_step, world.data, step_s)
            for instrument in episode.instruments.values()
            if instrument.watches_steps
        ]
        if slot in extremes:
            after_step.append(partial(extremes.note_mujoco, slot, world.model, world.data))
        if episode.watch.needs_each_step:
            after_step.append(episode.watch.after_step)
        if world.ground and world.ground.has_stairs and (before_step or after_step):
            after_step.insert(0, partial(world.ground.report_steps_as_floor, world.data))
        return before_step, after_step

    def _keep_state(self, slot: int) -> None:
        views = self._episodes[slot].views
        people = [views.mocap_pos[self._people]] if len(self._people) else []
        np.concatenate([views.qpos, views.qvel, *people], axis=None, out=self._states[slot])
        self._warnings[slot] = views.warnings

    def take(self, slots: Ints, errors: SlotErrors) -> None:
        """Observe and judge the slots that have started or stepped."""
        slots = errors.without_error(slots)
        is_sound = (np.abs(self._states[slots]) < 1e6).all(axis=1)
        is_sound &= ~self._warnings[slots][:, _SERIOUS_WARNINGS].any(axis=1)
        self._latest.keep_measurements(slots, {"diverged": ~is_sound})
        errors.call_for_each(self._observe, slots[is_sound])
        for slot, name in self._latest.with_nan(errors.without_error(slots[is_sound])).items():
            errors[slot] = f"the task failed: its observation {name} is NaN"
        errors.call_for_each(self._judge, errors.without_error(slots[is_sound]))

    def _observe(self, slot: int) -> None:
        episode = self._episodes[slot]
        world = episode.world
        with episode.encoders.reading() if episode.encoders else _AS_IT_IS:
            raw = observed(episode.task)
            if episode.encoders:  # They may be views of the readings, which are about to be taken back.
                raw = {name: np.array(values) for name, values in raw.items()}
        if self._views:
            raw = {**raw, **{name: self.cameras.picture(world, world.data, name) for name in self._views}}
        self._latest.keep_observations(slot, raw)

    def _judge(self, slot: int) -> None:
        episode = self._episodes[slot]
        task = episode.task
        judged = self._class.judge(task)
        self._latest.keep_measurements(slot, judged | episode.watch.at_tick(self._class.may_release(task)))
        if self._rewards is not None:
            self._rewards[slot] = answer(task, "reward")
        provided: Mapping[str, Any] = own_metrics(task) if self._own_metrics else {}
        metrics = {name: one_number(provided, name) for name in self._own_metrics}
        self._latest.keep_metrics(slot, metrics | read_instruments(episode.instruments, episode.world.data))

    def read(self, slots: Ints, errors: SlotErrors, extremes: Extremes) -> Tick:
        return Tick(
            self._latest.observations(slots),
            self._latest.measurements(slots),
            self._states[slots],
            errors,
            extremes=extremes,
            rewards=None if self._rewards is None else self._rewards[slots],
            metrics=self._latest.metrics(slots),
            loads=lambda: self._loads(slots),
            physics=lambda: self._physics(slots),
        )

    def _started(self, slots: Ints) -> list[tuple[int, Simulation]]:
        """Return the rows whose episodes began without an error, each with its world."""
        return [(row, self.worlds[slot]) for row, slot in enumerate(slots.tolist()) if slot in self.worlds]

    def _loads(self, slots: Ints) -> dict[str, Floats]:
        """Return each actuator's force, and the net force of the contacts on each body."""
        torques = np.zeros((len(slots), self._model.nu))
        bodies = slice(1, 1 + len(self._bodies))  # Props and terrain come after the model's own bodies.
        outside, applied = np.zeros((2, len(slots), len(self._bodies), 6))
        for row, world in self._started(slots):
            views = self._episodes[slots[row]].views
            as_left = views.cfrc_ext.copy(), views.cfrc_int.copy(), views.cacc.copy()
            mujoco.mj_rnePostConstraint(world.model, world.data)
            outside[row] = views.cfrc_ext[bodies]
            applied[row] = views.xfrc_applied[bodies]
            torques[row] = views.actuator_force
            # The task's own code must find these as MuJoCo left them.
            views.cfrc_ext[:], views.cfrc_int[:], views.cacc[:] = as_left
        forces_n = outside[..., 3:] - applied[..., :3]
        return {"torques": torques, "contacts_n": np.sqrt(np.einsum("sbi,sbi->sb", forces_n, forces_n))}

    def _physics(self, slots: Ints) -> Physics:
        """A body's force is the sum of its contacts' normal forces, at the tick."""
        model = self._model
        poses = np.zeros((model.nbody, len(slots), 7))
        forces_n = np.zeros((model.nbody, len(slots)))
        for row, world in self._started(slots):
            poses[:, row] = np.hstack([world.data.xpos, world.data.xquat])[: model.nbody]
            for contact, geoms in enumerate(world.data.contact.geom):
                forces_n[model.geom_bodyid[geoms[geoms >= 0]], row] += normal_force_n(world.model, world.data, contact)
        return dict(zip(self._bodies, poses[1:], strict=False)), dict(zip(self._bodies, forces_n[1:], strict=False))

    def posed(self, slot: int, state: Floats | None = None) -> mujoco.MjData:
        world = self.worlds[slot]
        if state is not None:
            world.data.qpos = state[: world.model.nq]
            world.data.mocap_pos[self._people] = state[world.model.nq + world.model.nv :].reshape(-1, 3)
            mujoco.mj_fwdPosition(world.model, world.data)
        return world.data

    def audience(self, slot: int) -> mujoco.MjvCamera:
        return following(self.worlds[slot].model, self.worlds[slot].data)


def _write_faults(episode: _Episode, draw: Draw) -> None:
    setup = episode.world.setup_of(draw)
    episode.world.write(setup, draw)
    episode.props.direct_people(draw)
    if episode.encoders:
        episode.encoders.change(setup)


def _control_through(gears: Encoders, control: Any) -> None:
    with gears.reading():
        control()
    gears.drive()


def _forward(world: Simulation) -> None:
    mujoco.mj_forward(world.model, world.data)
    if world.ground and world.ground.has_stairs:
        world.ground.report_steps_as_floor(world.data)
