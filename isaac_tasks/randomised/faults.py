"""Apply a scenario's faults to a learner's episodes in a registered task, with the code that the gate uses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from simgate.arrays import Ints
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.faults.plugins import load_catalogue
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.rollout.randomisation import Randomisation
from simgate.rollout.trainable import check_trainable
from simgate.system.devices import ALL_SLOTS, Array, Slots, torch_device

from ..physical.targets import find_fault_targets
from ..physical.waves import WaveFaults
from ..registered.observations import RegisteredObservations, SentActions
from ..registered.signals import describe_actions


class ScenarioFaults:
    """The physical, sensing and timing faults of a learner's episodes, and the safety layer.

    This class is also the environment that its `MonitoredEnv` resets and changes. Nothing is judged, since the task's
    own rewards and terminations do that.
    """

    def __init__(self, env: Any, randomisation: Randomisation) -> None:
        """Find what the faults can act on in `env`, and refuse a randomisation with a fault that cannot act."""
        source = randomisation.task
        self.size = env.num_envs
        self.device = torch_device(env.device)
        sample = _sample_observations(env)
        self._observations = RegisteredObservations(env, source, sample, uses_images=False, paints_cameras=False)
        additions = {
            entry for _, draw in randomisation.draws for entry in structure_of(draw, False, randomisation.builds)
        }
        structure = tuple(sorted(additions))
        fault_writers, fault_fields = find_fault_targets(env, source.binding, structure)

        limit_s = env.max_episode_length * env.step_dt
        spec = self._observations.layout.make_spec(
            env.step_dt,
            limit_s,
            describe_actions(source, env),
            **fault_fields,
            metrics={},
            histories=self._observations.histories,
            structure=structure,
            faults=load_catalogue(source.plugins),
        )
        self.spec = replace(spec, time_limit_s=limit_s)  # The binding's own limit is for the gate.
        check_trainable(self.spec, randomisation.faults())

        self._physical = WaveFaults(fault_writers, self.spec)
        self._monitored = MonitoredEnv(self, randomisation.cell, sense_after_end=True)
        self._sent_actions = SentActions(env)
        if hasattr(env, "reward_manager"):  # A penalty on jerky actions is for what the policy did, not the fault.
            self._sent_actions.show_to(env.reward_manager)
        self._changed_observations = {use.target for use in randomisation.faults()} | {self.spec.echo}
        self._changed_observations &= self.spec.observations.keys()
        self._allocate_faults(randomisation)

    def _allocate_faults(self, randomisation: Randomisation) -> None:
        """Start an episode with each fault, and then leave every slot with none.

        A fault's tensors are made when it is first met. In a learner's step that would be in torch's inference mode,
        and no reset outside that mode could then write to them.
        """
        first_slot = np.zeros(1, np.intp)
        draws = {(fault.key, fault.timed): draw for _, draw in randomisation.draws for fault in draw.faults}
        for draw in draws.values():
            self.start(first_slot, [draw])
            self.undo(first_slot)
        self.start(np.arange(self.size), [Draw(seed=0)] * self.size)

    def undo(self, slots: Ints) -> None:
        """Take the physical faults out of these slots. Call this before the task's reset."""
        self._physical.undo(slots)

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Start an episode in each slot. Call this after the task's reset."""
        limit_s = self.spec.time_limit_s
        limited_draws = [replace(draw, time_limit_s=min(draw.time_limit_s or limit_s, limit_s)) for draw in draws]
        self._monitored.start(slots, limited_draws)
        self._sent_actions.clear_slots(self.device.from_host(slots))

    def command(self, actions: Array) -> Array:
        """Return the actions as they reach the robot, and begin or end the physical faults that are due."""
        self._sent_actions.send(actions.clone())  # The learner may write into its own tensor.
        rows = self.device.floats(actions.reshape(self.size, -1))
        applied: Array = self._monitored.command(ALL_SLOTS, rows)
        return applied.to(actions.dtype).reshape(actions.shape)

    def sense(self, by_group: Mapping[str, Any], slots: Slots) -> Mapping[str, Any]:
        """Return the task's observations with these slots' rows as the faults leave them. `by_group` is not changed."""
        if not self._changed_observations:
            return by_group
        copied_groups, terms = self._observations.copy(by_group)
        sensed: Mapping[str, Array] = self._monitored.sense(
            slots, {name: values[slots] for name, values in terms.items()}
        )
        for name in self._changed_observations:
            terms[name][slots] = sensed[name].to(terms[name].dtype)
        return copied_groups

    def timed_out(self) -> Array:
        """Return which episodes have reached their scenario's time limit, or else the task's."""
        return self._monitored.timed_out(ALL_SLOTS)

    # The rest is what `MonitoredEnv` calls.

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Write the physical faults that the episodes start with."""
        self._physical.start(slots, draws)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Change the slots' physical faults in mid-episode."""
        self._physical.change(slots, draws)


def _sample_observations(env: Any) -> Any:
    """Return observations by group, for their shapes."""
    if hasattr(env, "observation_manager"):
        return env.observation_manager.compute()  # A reset would advance the task's curriculum.
    return env.reset()[0]
