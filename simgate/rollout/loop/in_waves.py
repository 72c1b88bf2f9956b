"""Run episodes in a `WaveEnv`, with every tick's work on the engine's device.

All slots are stepped until the wave's last episode has ended, since picking out the running ones costs more than
stepping them all. In a tick the host learns only flags and counts. It gets the outcomes when the wave is over.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from simgate.arrays import Bools, Ints, Observations
from simgate.policies.base import BatchablePolicy, Policy, PolicyBatch, takes_camera_frames
from simgate.rollout.loop.acting import PolicyCaller, PolicyFailure
from simgate.rollout.loop.episodes import NO_POLICY, EpisodeResult, QueuedEpisode, RunningEpisodes
from simgate.rollout.loop.monitored_env import Endings
from simgate.system.devices import ALL_SLOTS, Array, device_of, to_host
from simgate.tasks.batched_env import Tick
from simgate.tasks.preparation import as_frames, as_prepared
from simgate.tasks.wave_env import WaveEnv, resting_actions
from simgate.tasks.waves import plan_waves


def run_in_waves(
    env: WaveEnv,
    episodes: RunningEpisodes,
    waiting: Sequence[QueuedEpisode],
    on_start: Callable[[Sequence[QueuedEpisode]], None],
    on_tick: Callable[[], None],
) -> Iterator[EpisodeResult]:
    """Run the waiting episodes, and yield each one's id and result at the end of its wave."""
    for planned in plan_waves(env, [episode.draw.seed for episode in waiting]):
        starting = [waiting[position] for position in planned.episodes]
        on_start(starting)
        env.lay_out(planned.layout_slots, planned.layout_seeds)
        wave = _Wave(env, episodes, planned.slots, starting)
        while wave.tick():
            on_tick()
        yield from wave.results()


class _Wave:
    """The episodes between two resets."""

    def __init__(self, env: WaveEnv, episodes: RunningEpisodes, slots: Ints, starting: list[QueuedEpisode]) -> None:
        """Start the episodes in these slots."""
        device = env.device
        self._env = env
        self._device = device
        self._episodes = episodes
        self._monitored = episodes.monitored
        self._rest = resting_actions(env)
        self._endings: list[Endings] = []
        self._failures: dict[int, PolicyFailure] = {}

        has_episode = np.zeros(env.size, dtype=bool)
        has_episode[slots] = True
        self._running = device.from_host(has_episode)
        self._running_count = len(slots)

        episodes.check_structure(starting)
        episodes.by_slot = dict(zip(slots.tolist(), starting, strict=True))
        self._monitored.start_wave(slots, [episode.draw for episode in starting])
        if episodes.recorder:
            episodes.recorder.start_wave()

        policy_indices = np.array([episode.acting_policy for episode in starting])
        acting_indices = sorted(set(policy_indices.tolist()) - {NO_POLICY})
        self._actors = [
            self._start_actor(episodes.policies[index], slots[policy_indices == index], "policy")
            for index in acting_indices
        ]
        self._expert = self._start_actor(episodes.expert, slots, "expert") if episodes.expert else None
        self._end_failed_episodes()

    def _start_actor(self, policy: Policy, slots: Ints, role: str) -> "_Actor":
        actor = _Actor(self._env, policy, np.sort(slots), role, self._episodes.caller)
        actor.start(self._episodes.by_slot)
        return actor

    def tick(self) -> bool:
        """Advance by one control tick. Return whether any episode is still running."""
        monitored = self._monitored
        recorder = self._episodes.recorder
        now, over = monitored.judge(ALL_SLOTS)
        if recorder:
            recorder.record_truth(ALL_SLOTS, now, over)
        self._end(self._device.indices(over & self._running), now)
        if not self._running_count:
            return False

        truth = (now.truth or now.observations) if self._episodes.needs_truth else {}
        for_policies, for_expert = self._episodes.sense(ALL_SLOTS, now.observations, truth)
        actions = self._actions(self._actors, for_policies, "policy")
        labels = self._actions([self._expert], for_expert, "expert") if self._expert else actions
        self._end_failed_episodes()

        actions = monitored.clip_actions(actions)
        applied = monitored.command(ALL_SLOTS, actions)
        if recorder:
            labels = monitored.clip_actions(labels) if self._expert else actions
            recorder.record_actions(ALL_SLOTS, monitored.ticks, actions, applied, labels)
        self._env.step(actions, applied)
        return True

    def results(self) -> list[EpisodeResult]:
        """Return the id and the result of each episode, once all have ended."""
        return self._episodes.results(Endings.joined(self._endings), self._failures)

    def _actions(self, actors: Sequence["_Actor"], observations: Observations, role: str) -> Array:
        """Return an action for every slot. A slot rests if it has no policy, or if its action is unusable."""
        xp = self._device.xp
        actions = self._device.copy(self._rest)
        for actor in actors:
            actor.write_actions(actions, observations, self._running)
        # The sum is finite only if every value is, so most ticks need no closer look.
        is_discrete = self._env.spec.actions.discrete
        if not is_discrete and math.isfinite(actions.sum()):
            return actions

        actions = xp.where(self._running[:, None], actions, self._rest)
        if is_discrete or not math.isfinite(actions.sum()):
            self._episodes.caller.check(np.arange(self._env.size), to_host(actions), role)
            actions = xp.where(xp.isfinite(actions), actions, self._rest)
        return actions

    def _end_failed_episodes(self) -> None:
        """End each episode whose policy has just raised, or returned an unusable action."""
        failures = self._episodes.caller.take_failures()
        if failures:
            self._failures.update(failures)
            self._end(self._device.from_host(np.array(list(failures))), self._env.read(ALL_SLOTS))

    def _end(self, slots: Array, now: Tick) -> None:
        """Keep what the outcomes of these slots need, since their monitors go on running."""
        if not len(slots):
            return
        self._endings.append(self._monitored.endings(slots, slots, now))
        self._running[slots] = False
        self._running_count -= len(slots)
        self._monitored.stop(slots)
        self._env.stop(slots)


class _Actor:
    """One policy, and the slots that it controls in a wave.

    A policy that cannot run on the device, such as a server or a Python function, gets copies of its running rows.
    """

    def __init__(self, env: WaveEnv, policy: Policy, slots: Ints, role: str, caller: PolicyCaller) -> None:
        self._device = env.device
        self._policy = policy
        self._slots = slots
        self._rows = ALL_SLOTS if len(slots) == env.size else env.device.from_host(slots)
        self._role = role
        self._caller = caller
        self._batch: PolicyBatch | None = None

    def start(self, episodes_by_slot: Mapping[int, QueuedEpisode]) -> None:
        """Start the policy's episodes."""
        if isinstance(self._policy, BatchablePolicy):
            self._batch = self._policy.start_batch(len(self._slots), self._device)
        if self._batch is None:
            for slot in self._slots.tolist():
                self._caller.reset(self._policy, slot, episodes_by_slot[slot].draw.seed)

    def write_actions(self, actions: Array, observations: Observations, running: Array) -> None:
        """Write the policy's actions into its rows of `actions`."""
        observations = as_frames(observations) if takes_camera_frames(self._policy) else as_prepared(observations)
        if self._batch is None:
            self._act_on_host(actions, observations, running)
            return
        inputs = observations if isinstance(self._rows, slice) else _Rows(observations, self._rows)
        try:
            self._device.put(actions, self._rows, self._batch.act(inputs))
        except Exception as error:
            self._blame(error, actions, observations, running)

    def _blame(self, error: Exception, actions: Array, observations: Observations, running: Array) -> None:
        """Find the episodes that an error of the whole batch belongs to. A stateful policy cannot be asked again."""
        if self._policy.stateful:
            for slot in self._running_slots(running).tolist():
                self._caller.record_exception(slot, self._role, error)
        else:
            self._act_on_host(actions, observations, running)

    def _act_on_host(self, actions: Array, observations: Observations, running: Array) -> None:
        slots = self._running_slots(running)
        if not len(slots):
            return
        rows = self._device.from_host(slots)
        inputs = {
            name: values[slots] if values.dtype == object else _for_host_policy(values[rows])
            for name, values in observations.items()
        }
        host_actions = self._caller.act(self._policy, slots, inputs, self._role)
        actions[rows] = self._device.from_host(np.asarray(host_actions, np.float64))

    def _running_slots(self, running: Array) -> Ints:
        is_running: Bools = to_host(running)[self._slots]
        return self._slots[is_running]


def _for_host_policy(values: Array) -> Array:
    """Copy an observation to the host. A vector comes in double precision, as it does on every engine."""
    on_host = to_host(values)
    return on_host.astype(np.float64) if on_host.ndim == 2 else on_host


class _Rows(Mapping[str, Array]):
    """Some rows of the observations. Only those that a policy takes are gathered."""

    def __init__(self, observations: Observations, rows: Array) -> None:
        self._observations = observations
        self._rows = rows

    def __getitem__(self, name: str) -> Array:
        values = self._observations[name]
        return device_of(values).take(values, self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._observations)

    def __len__(self) -> int:
        return len(self._observations)
