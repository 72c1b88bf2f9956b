"""Run episodes in a `BatchedEnv`, where a finished episode's slot goes to the next episode at once."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import ticks_between_calls
from simgate.rollout.loop.episodes import NO_POLICY, EpisodeResult, QueuedEpisode, RunningEpisodes
from simgate.rollout.loop.monitored_env import select_rows
from simgate.tasks.batched_env import BatchedEnv


def run_in_turn(
    env: BatchedEnv,
    episodes: RunningEpisodes,
    queue: Sequence[QueuedEpisode],
    on_start: Callable[[Sequence[QueuedEpisode]], None],
    on_tick: Callable[[], None],
) -> Iterator[EpisodeResult]:
    """Run the waiting episodes, and yield each one's id and result as it ends."""
    waiting = deque(queue)
    loop = _Loop(env, episodes)
    while True:
        loop.fill_free_slots(waiting, on_start)
        if loop.is_done:
            return
        yield from loop.tick()
        on_tick()


class _Loop:
    """Steps only the slots in which an episode is running."""

    def __init__(self, env: BatchedEnv, episodes: RunningEpisodes) -> None:
        self._env = env
        self._episodes = episodes
        self._monitored = episodes.monitored
        self._caller = episodes.caller
        self._recorder = episodes.recorder
        self._running = np.zeros(env.size, dtype=bool)
        self._policy_indices = np.zeros(env.size, dtype=np.intp)
        self._new_results: list[EpisodeResult] = []
        self._costly_slots = episodes.costly_slots
        self._ticks_between_starts = max(map(ticks_between_calls, episodes.policies), default=1)
        self._ticks_since_start = 0

    @property
    def is_done(self) -> bool:
        """Whether no episode is running and every result has been handed over."""
        return not self._new_results and not self._running.any()

    def fill_free_slots(
        self, waiting: deque[QueuedEpisode], on_start: Callable[[Sequence[QueuedEpisode]], None]
    ) -> None:
        """Start as many of the waiting episodes as there are free slots."""
        if self._env.spec.in_waves and self._running.any():
            return  # A reset would disturb the running episodes, so wait until they have all finished.
        if self._ticks_since_start % self._ticks_between_starts and self._running.any():
            return  # Episodes whose chunks of actions end on the same tick share a call of the model.
        self._ticks_since_start = 0
        if not waiting:
            return
        usable_count = self._costly_slots.slots_worth_filling(len(waiting)) if self._costly_slots else self._env.size
        if self._running[:usable_count].all():
            return
        free_slots = np.flatnonzero(~self._running[:usable_count])
        starting = [waiting.popleft() for _ in free_slots[: len(waiting)]]
        on_start(starting)
        self._episodes.check_structure(starting)

        slots = free_slots[: len(starting)]
        self._monitored.start(slots, [episode.draw for episode in starting])
        self._running[slots] = True
        for slot, episode in zip(slots.tolist(), starting, strict=True):
            self._episodes.by_slot[slot] = episode
            self._reset_policy(slot, episode)
        self._end_failed_episodes()

    def tick(self) -> list[EpisodeResult]:
        """Advance all running episodes by one control tick, and return the results of those that have ended."""
        slots, observations, truth = self._end_finished_episodes(np.flatnonzero(self._running))
        if len(slots):
            self._sense_act_and_step(slots, observations, truth)
        self._ticks_since_start += 1
        results = self._new_results
        self._new_results = []
        return results

    def _reset_policy(self, slot: int, episode: QueuedEpisode) -> None:
        self._policy_indices[slot] = episode.acting_policy
        if episode.acting_policy == NO_POLICY:
            return
        for policy in (self._episodes.policies[episode.policy], self._episodes.expert):
            if policy:
                self._caller.reset(policy, slot, episode.draw.seed)

    def _end_finished_episodes(self, slots: Ints) -> tuple[Ints, Observations, Observations]:
        """End the episodes that are over, and return the other slots with their observations and their ground truth.

        The ground truth is empty unless an expert or a privileged policy needs it.
        """
        if not len(slots):
            return slots, {}, {}
        now, over = self._monitored.judge(slots)
        if self._recorder:
            self._recorder.record_truth(slots, now, over)
        truth: Observations = {}
        if self._episodes.needs_truth:
            truth = now.truth or now.observations
        if not over.any():
            return slots, now.observations, truth

        self._running[slots[over]] = False
        endings = self._monitored.endings(slots[over], np.flatnonzero(over), now)
        self._new_results += self._episodes.results(endings, failures={})
        rows = np.flatnonzero(~over)
        return slots[rows], select_rows(now.observations, rows), select_rows(truth, rows)

    def _sense_act_and_step(self, slots: Ints, observations: Observations, truth: Observations) -> None:
        monitored = self._monitored
        expert = self._episodes.expert
        for_policies, for_expert = self._episodes.sense(slots, observations, truth)
        actions = self._policy_actions(slots, for_policies)
        labels = actions
        if expert:
            labels = self._caller.act(expert, slots, for_expert, "expert")
            self._caller.check(slots, labels, "expert")

        self._end_failed_episodes()
        survivors = self._running[slots]
        slots = slots[survivors]
        if not len(slots):
            return

        actions = monitored.clip_actions(actions[survivors])
        ticks = monitored.ticks[slots]  # Copied first, since `command` advances them.
        applied = monitored.command(slots, actions)
        if self._recorder:
            labels = monitored.clip_actions(labels[survivors]) if expert else actions
            self._recorder.record_actions(slots, ticks, actions, applied, labels)
        self._env.step(slots, applied)

    def _policy_actions(self, slots: Ints, observations: Observations) -> Floats:
        """Return (slots, action size) actions, from one call to each policy for all the slots that it controls."""
        action_spec = self._env.spec.actions
        actions = np.zeros((len(slots), action_spec.size))
        policy_indices = self._policy_indices[slots]
        for index in set(policy_indices.tolist()):
            rows = np.flatnonzero(policy_indices == index)
            if index == NO_POLICY:
                actions[rows] = action_spec.rest
                continue
            inputs = observations if len(rows) == len(slots) else select_rows(observations, rows)
            actions[rows] = self._caller.act(self._episodes.policies[index], slots[rows], inputs, "policy")
        self._caller.check(slots, actions, "policy")
        return actions

    def _end_failed_episodes(self) -> None:
        """End each episode whose policy has just raised, or returned an unusable action."""
        failures = self._caller.take_failures()
        if not failures:
            return
        slots = np.array(list(failures))
        self._running[slots] = False
        endings = self._monitored.endings(slots, np.arange(len(slots)), self._env.read(slots))
        self._new_results += self._episodes.results(endings, failures)
