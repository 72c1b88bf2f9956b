"""Step a user's MJCF or URDF model, whose Python class says what one episode is."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.global_generators import seeded_globals
from simgate.engines.instruction_signal import InstructionSignal, named_texts
from simgate.engines.latest_readings import LatestReadings
from simgate.engines.layout import SignalLayout, declared_actions, declared_parameters
from simgate.engines.mujoco import prop_model
from simgate.engines.mujoco.cameras import Cameras, top_level_bodies
from simgate.engines.mujoco.contacts import normal_force_n
from simgate.engines.mujoco.data_views import DataViews
from simgate.engines.mujoco.encoders import GEAR_FAULT_NEEDS, GEAR_FAULTS, DrivenHinges, Encoders
from simgate.engines.mujoco.faults import MujocoFaultWriter
from simgate.engines.mujoco.instruments import ModelMetrics, read_instruments
from simgate.engines.mujoco.measurements import ModelMeasurer, MonitoredParts
from simgate.engines.mujoco.model_file import load_model
from simgate.engines.mujoco.profiler import disable_profiler_and_log
from simgate.engines.mujoco.props import Props
from simgate.engines.mujoco.simulation import DIVERGED_ABOVE, Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.engines.mujoco.task_class import TaskClass, call_for_scalar, call_metrics, call_observe, metric_value
from simgate.engines.mujoco.terrain import Terrain
from simgate.engines.mujoco.viewer import following_camera
from simgate.engines.probing import ProbeExtremes, vary_mujoco
from simgate.engines.slot_errors import SlotErrors
from simgate.errors import InputError
from simgate.faults.base import CAMERA, Draw, Structure
from simgate.faults.parameters import parameter_values_of
from simgate.faults.plugins import load_catalogue
from simgate.faults.terrain import TERRAIN_FAULTS
from simgate.faults.variants import VARIANT
from simgate.metrics.from_mujoco import Instrument
from simgate.system.hashing import random_stream
from simgate.tasks.batched_env import Physics, Tick
from simgate.tasks.source import TaskSource
from simgate.tasks.spec import TaskSpec

_MAX_MODEL_BYTES = 512 * 2**20
"""Each slot has a copy of the model, and all the copies may take this much. A large model gets fewer slots."""
_NO_CONTEXT = nullcontext()
_IS_SERIOUS_WARNING = np.arange(int(mujoco.mjtWarning.mjNWARNING)) != int(mujoco.mjtWarning.mjWARN_INERTIA)

_Hook = Callable[[], object]


@dataclass
class ClassEpisode:
    """All that one slot has for its running episode."""

    simulation: Simulation
    task: Any
    """The instance of the user's class."""
    props: Props
    measurer: ModelMeasurer
    encoders: Encoders | None
    """None unless the episode has an encoder's offset, backlash or a deadband."""
    arrays: DataViews
    instruments: dict[str, Instrument] = field(default_factory=dict)

    def act(self, action: Floats) -> None:
        with self.encoders.showing_readings() if self.encoders else _NO_CONTEXT:
            self.task.act(action)

    def write_faults(self, draw: Draw) -> None:
        setup = self.simulation.setup_of(draw)
        self.simulation.write_faults(setup, draw)
        self.props.direct_people(draw)
        if self.encoders:
            self.encoders.change(setup)


class ClassStepper:
    """A `MujocoStepper` that gives each episode its own model, its own data and an instance of the user's class."""

    def __init__(self, source: TaskSource, size: int, structure: Structure) -> None:
        binding = source.binding
        self._binding = binding
        disable_profiler_and_log()
        self._task_class = TaskClass(source)
        self._parameters = declared_parameters(source)
        self._catalogue = load_catalogue(source.plugins)
        self._variant = dict(structure).get(VARIANT)
        self._load_model(source, structure)
        model = self._model

        self._targets = FaultTargets(model, prop_model.objects_in(binding), binding["actuators"], binding["cameras"])
        self.object_bodies = list(self._targets.bodies.values())
        """The ids of the bodies that the task names."""
        self._writer = MujocoFaultWriter(self._targets)
        self._hinges = DrivenHinges(self._targets, binding.get("pd_stiffness"))
        self._monitored = MonitoredParts(self._targets, binding, measures_force=binding.get("force", False))
        self.cameras = Cameras(self._targets, binding["cameras"])
        self._drawn_cameras = list(binding["cameras"]) if (CAMERA, "") in structure else []
        self.size = min(size, max(_MAX_MODEL_BYTES // model.nbuffer, 2))
        self.simulations: dict[int, Simulation] = {}
        self._episodes: dict[int, ClassEpisode] = {}

        # A throwaway episode shows what the class observes and measures.
        task = self.begin_episode(Draw(0)).task
        self._set_up_metrics(source, task)
        observed = call_observe(task)
        self._instructions = InstructionSignal(source, self.size, named_texts(observed))
        sample = {name: np.array(values)[None] for name, values in observed.items() if not isinstance(values, str)}
        for name, shape in binding["cameras"].items():
            sample[name] = np.zeros((1, *shape, 3), np.uint8)
        layout = SignalLayout(source, sample)
        self.vector_names = list(layout.vector_sizes)
        """The class's own names for the observations that are vectors, in the order of the spec's."""
        metrics = self._class_metrics + self._metrics.names
        self._flagged_modes = list(dict.fromkeys([*self._task_class.flagged_modes, *self._monitored.flagged_modes]))
        self._latest = LatestReadings(
            layout, sample, self.size, bool(self._drawn_cameras), metrics, self._flagged_modes
        )
        self.spec = self._make_spec(source, layout, structure)

        people = model.geom_bodyid[prop_model.prop_geoms(model, "person", "walker")]
        self._people_mocaps = model.body_mocapid[people]
        self._states = np.zeros((self.size, model.nq + model.nv + 3 * len(people)))
        """By slot: `qpos`, `qvel`, and the position of each person."""
        self._warnings = np.zeros((self.size, len(_IS_SERIOUS_WARNING)), dtype=np.intp)
        self._rewards = np.zeros(self.size) if self._task_class.has("reward") else None

    def _load_model(self, source: TaskSource, structure: Structure) -> None:
        """Compile the model that each episode copies, with the structure's props and a probe's variant."""
        self._model_spec, plain, self.files = load_model(source, self._task_class.edit)
        self._body_names = [plain.body(body).name or f"body_{body}" for body in range(1, plain.nbody)]
        self._top_level_names = list(top_level_bodies(plain))
        steps = self._binding["period_s"] / plain.opt.timestep
        if abs(steps - round(steps)) > 1e-3 * steps:
            raise InputError(f"period_s: it must be a whole number of the model's steps of {plain.opt.timestep:g} s.")
        self.steps_per_tick = round(steps)
        self._rebuilding_faults = prop_model.faults_needing_another_model(self._binding, plain)
        self._model = prop_model.compile_with_props(self._model_spec, plain, self._binding, structure)
        self._unvaried_model = copy.copy(self._model) if self._variant else self._model
        self._substeps_per_step = vary_mujoco(self._model, self._variant)

    def _set_up_metrics(self, source: TaskSource, task: Any) -> None:
        provided = call_metrics(task) if self._task_class.has("metrics") else {}
        self._metrics = ModelMetrics(self._model, source, provided)
        self.files += self._metrics.files
        self._class_metrics = [name for name, metric in self._metrics.declared.items() if not metric.ready_made]
        for name in self._class_metrics:
            if name not in provided or self._binding["metrics"][name]["signal"]:
                raise InputError(f"metrics.{name}: the class's metrics() must return it. It takes no `signal`.")

    def _make_spec(self, source: TaskSource, layout: SignalLayout, structure: Structure) -> TaskSpec:
        binding = self._binding
        monitors = list(self._monitored.monitors)
        if self._task_class.has("violation") or "fall" in monitors:
            monitors.insert(0, "rule")
        fault_targets = self._hinges.fault_targets() | prop_model.prop_fault_targets(binding, self._targets)
        fault_needs = GEAR_FAULT_NEEDS | prop_model.PROP_FAULT_NEEDS
        return layout.make_spec(
            period_s=binding["period_s"],
            limit_s=None,
            actions=declared_actions(source, binding["action"]["size"] or self._model.nu),
            **self._targets.spec_fields(fault_targets, fault_needs),
            metrics=self._metrics.declared,
            monitors=monitors,
            events=self._monitored.events,
            flagged_modes=self._flagged_modes,
            bodies=self._body_names,
            contacts=self._body_names,
            things=self._top_level_names if binding["cameras"] else (),
            builds=self._rebuilding_faults,
            structure=structure,
            instruction_signal=self._instructions.name,
            faults=self._catalogue,
        )

    def start(self, slot: int, draw: Draw) -> None:
        episode = self.begin_episode(draw)
        self._episodes[slot] = episode
        self._instructions.reset(np.array([slot]))
        self.simulations[slot] = episode.simulation
        episode.instruments = self._metrics.instruments(episode.simulation.model, self.spec.period_s)
        self._store_state(slot)

    def begin_episode(self, draw: Draw) -> ClassEpisode:
        """Start on a copy of the model, so that nothing which an episode changes outlives it."""
        terrain = self._build_terrain(draw)
        model = terrain.model if terrain else copy.copy(self._model)
        data = mujoco.MjData(model)
        disable_profiler_and_log()
        props = Props(self._targets, self._binding, model, data)
        mujoco.mj_forward(model, data)
        with seeded_globals(draw.seed):  # For a class that draws its start from the global generators.
            task = self._task_class.begin(
                model, data, random_stream(draw.seed, "start"), parameter_values_of(draw, self._parameters)
            )
        simulation = Simulation(self._writer, self._catalogue, model, data, draw, terrain)
        props.move_objects(draw)
        if terrain:
            terrain.place(data)
        has_gear_fault = any(fault.name in GEAR_FAULTS for fault in (*draw.faults, *draw.waiting))
        episode = ClassEpisode(
            simulation=simulation,
            task=task,
            props=props,
            encoders=Encoders(self._hinges, model, data) if has_gear_fault else None,
            measurer=ModelMeasurer(self._monitored, model, data),
            arrays=DataViews(data),
        )
        episode.write_faults(draw)
        props.place(draw)
        simulation.forward()
        return episode

    def _build_terrain(self, draw: Draw) -> Terrain | None:
        if not any(fault.name in TERRAIN_FAULTS for fault in draw.faults):
            return None
        time_limit_s = self._binding["time_limit_s"]
        terrain = Terrain(self._model_spec, self._unvaried_model, self._targets.floors, draw, time_limit_s)
        vary_mujoco(terrain.model, self._variant)
        return terrain

    def change(self, slot: int, draw: Draw) -> None:
        self._episodes[slot].write_faults(draw)

    def step(self, slots: Ints, actions: Floats, errors: SlotErrors, extremes: ProbeExtremes) -> None:
        """Take all slots through one phase at a time. To alternate Python with physics evicts both from the cache."""
        errors.call_for_each(self._act, slots, actions.copy())
        errors.call_for_each(partial(self._simulate_tick, extremes), errors.without_error(slots))
        self.prepare_read(slots, errors)

    def _act(self, slot: int, action: Floats) -> None:
        self._episodes[slot].act(action)

    def _simulate_tick(self, extremes: ProbeExtremes, slot: int) -> None:
        simulation = self.simulations[slot]
        if simulation.terrain:
            simulation.terrain.before_tick(simulation.data)
        before_step, after_step = self._prepare_hooks(slot, extremes)
        if before_step or after_step:
            for _ in range(self.steps_per_tick):
                for hook in before_step:
                    hook()
                simulation.step(self._substeps_per_step)
                for hook in after_step:
                    hook()
        else:
            simulation.step(self.steps_per_tick * self._substeps_per_step)
        simulation.forward()  # Sensors and poses are otherwise a step behind.
        self._store_state(slot)

    def _prepare_hooks(self, slot: int, extremes: ProbeExtremes) -> tuple[list[_Hook], list[_Hook]]:
        """Return what has to be called before each physics step of a tick, and what after it.

        A class with no `control` has set its controls for the whole tick, so those pass through the gears here, once.
        """
        episode = self._episodes[slot]
        simulation = episode.simulation
        step_s = self.spec.period_s / self.steps_per_tick

        before_step: list[_Hook] = []
        if episode.props.has_people:
            before_step.append(partial(episode.props.move_people, step_s))
        control = getattr(episode.task, "control", None)
        if control and episode.encoders:
            before_step.append(partial(episode.encoders.run_control, control))
        elif control:
            before_step.append(control)
        elif episode.encoders:
            episode.encoders.drive()

        after_step: list[_Hook] = []
        for instrument in episode.instruments.values():
            if instrument.watches_steps:
                after_step.append(partial(instrument.after_step, simulation.data, step_s))
        if slot in extremes:
            after_step.append(partial(extremes.record_mujoco, slot, simulation.model, simulation.data))
        if episode.measurer.needs_each_step:
            after_step.append(episode.measurer.after_step)
        terrain = simulation.terrain
        if terrain and terrain.has_stairs and (before_step or after_step):
            after_step.insert(0, partial(terrain.report_stairs_as_floor, simulation.data))
        return before_step, after_step

    def _store_state(self, slot: int) -> None:
        arrays = self._episodes[slot].arrays
        people = [arrays.mocap_pos[self._people_mocaps]] if len(self._people_mocaps) else []
        np.concatenate([arrays.qpos, arrays.qvel, *people], axis=None, out=self._states[slot])
        self._warnings[slot] = arrays.warnings

    def prepare_read(self, slots: Ints, errors: SlotErrors) -> None:
        """Observe and judge the slots that have started or stepped. Those that have diverged are only marked."""
        slots = errors.without_error(slots)
        is_sound = (np.abs(self._states[slots]) < DIVERGED_ABOVE).all(axis=1)
        is_sound &= ~self._warnings[slots][:, _IS_SERIOUS_WARNING].any(axis=1)
        self._latest.store_measurements(slots, {"diverged": ~is_sound})
        sound_slots = slots[is_sound]
        errors.call_for_each(self._observe, sound_slots)
        for slot, name in self._latest.nan_observations(errors.without_error(sound_slots)).items():
            errors[slot] = f"the task failed: its observation {name} is NaN"
        errors.call_for_each(self._judge, errors.without_error(sound_slots))

    def _observe(self, slot: int) -> None:
        episode = self._episodes[slot]
        if episode.encoders:
            with episode.encoders.showing_readings():
                # Copy them, since they may be views of the readings, which are about to be taken back.
                raw: Any = {name: _copy_of(values) for name, values in call_observe(episode.task).items()}
        else:
            raw = call_observe(episode.task)
        if self._drawn_cameras:
            simulation = episode.simulation
            images = {name: self.cameras.picture(simulation, simulation.data, name) for name in self._drawn_cameras}
            raw = {**raw, **images}
        self._latest.store_observations(slot, raw)
        self._instructions.update(slice(slot, slot + 1), episode.task, raw, info={})

    def _judge(self, slot: int) -> None:
        episode = self._episodes[slot]
        task = episode.task
        judged = self._task_class.judge(task)
        measured = episode.measurer.at_tick(self._task_class.may_release(task))
        self._latest.store_measurements(slot, judged | measured)
        self._latest.store_flags(slot, episode.measurer.flags() | self._task_class.flags(task))
        if self._rewards is not None:
            self._rewards[slot] = call_for_scalar(task, "reward")
        provided = call_metrics(task) if self._class_metrics else {}
        metrics = {name: metric_value(provided, name) for name in self._class_metrics}
        self._latest.store_metrics(slot, metrics | read_instruments(episode.instruments, episode.simulation.data))

    def read(self, slots: Ints, errors: SlotErrors, extremes: ProbeExtremes) -> Tick:
        return Tick(
            observations=self._latest.observations(slots),
            measurements=self._latest.measurements(slots),
            state=self._states[slots],
            errors=errors,
            extremes=extremes,
            rewards=None if self._rewards is None else self._rewards[slots],
            metrics=self._latest.metrics(slots),
            instructions=self._instructions.latest(slots),
            flagged_modes=self._latest.flags(slots),
            loads=lambda: self._loads(slots),
            physics=lambda: self._physics(slots),
        )

    def _started(self, slots: Ints) -> list[tuple[int, ClassEpisode]]:
        """Return each row of `slots` that has begun an episode, with that episode."""
        return [(row, self._episodes[slot]) for row, slot in enumerate(slots.tolist()) if slot in self._episodes]

    def _loads(self, slots: Ints) -> dict[str, Floats]:
        """Return each actuator's force, and the net force of the contacts on each body."""
        bodies = slice(1, 1 + len(self._body_names))  # Props and terrain come after the model's own bodies.
        torques = np.zeros((len(slots), self._model.nu))
        external = np.zeros((len(slots), len(self._body_names), 6))  # Torque, then force.
        applied = np.zeros((len(slots), len(self._body_names), 6))  # Force, then torque.
        for row, episode in self._started(slots):
            arrays = episode.arrays
            # The task's own code must find these as MuJoCo left them.
            cfrc_ext = arrays.cfrc_ext.copy()
            cfrc_int = arrays.cfrc_int.copy()
            cacc = arrays.cacc.copy()
            mujoco.mj_rnePostConstraint(episode.simulation.model, episode.simulation.data)
            external[row] = arrays.cfrc_ext[bodies]
            applied[row] = arrays.xfrc_applied[bodies]
            torques[row] = arrays.actuator_force
            arrays.cfrc_ext[:] = cfrc_ext
            arrays.cfrc_int[:] = cfrc_int
            arrays.cacc[:] = cacc
        forces_n = external[..., 3:] - applied[..., :3]
        return {"torques": torques, "contacts_n": np.sqrt(np.einsum("sbi,sbi->sb", forces_n, forces_n))}

    def _physics(self, slots: Ints) -> Physics:
        """Return each body's pose, and the sum of the normal forces of its contacts at the tick."""
        body_count = self._model.nbody
        poses = np.zeros((body_count, len(slots), 7))
        forces_n = np.zeros((body_count, len(slots)))
        for row, episode in self._started(slots):
            data = episode.simulation.data
            poses[:, row] = np.hstack([data.xpos, data.xquat])[:body_count]
            for contact, geoms in enumerate(data.contact.geom):
                bodies = self._model.geom_bodyid[geoms[geoms >= 0]]  # A flex has no geom, and shows as -1.
                forces_n[bodies, row] += normal_force_n(episode.simulation.model, data, contact)
        # Leave out the world, which comes first, and the props, which come last.
        poses_by_body = dict(zip(self._body_names, poses[1:], strict=False))
        forces_by_body = dict(zip(self._body_names, forces_n[1:], strict=False))
        return poses_by_body, forces_by_body

    def posed_data(self, slot: int, state: Floats | None = None) -> mujoco.MjData:
        model = self.simulations[slot].model
        data = self.simulations[slot].data
        if state is not None:
            data.qpos = state[: model.nq]
            data.mocap_pos[self._people_mocaps] = state[model.nq + model.nv :].reshape(-1, 3)
            mujoco.mj_fwdPosition(model, data)
        return data

    def video_camera(self, slot: int) -> mujoco.MjvCamera:
        return following_camera(self.simulations[slot].model, self.simulations[slot].data)


def _copy_of(observation: object) -> object:
    return observation if isinstance(observation, str) else np.array(observation)
