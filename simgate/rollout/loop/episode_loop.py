"""The episode loop, written once for every task, engine and policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import SimgateError, describe_error
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.faults.variants import IDLE
from simgate.policies.base import Policy, ServerLost, SomeFailed
from simgate.rollout.loop.capture import CaptureOptions, FrameRecorder
from simgate.rollout.loop.monitored_env import MonitoredEnv, error_message, select_rows
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.loop.traces import TraceLevel, TraceRecorder, TraceRetention
from simgate.tasks.batched_env import BatchedEnv, Tick
from simgate.workspace.versions import Version

VERSION = Version(1)
"""The version of all that every episode shares, apart from the monitors: seeds and draws, the order and timing of
faults, the safety layer, the probes' variants, and how each kind of policy is run."""

_NO_POLICY = -1
"""The policy index of an idle episode, in which the robot is only ever commanded to rest."""

_MACHINE_ERRORS = (ServerLost, OSError, MemoryError, ImportError)
"""When a policy raises one of these, the machine that it runs on is to blame, and not the policy."""


@dataclass(frozen=True)
class QueuedEpisode:
    """An episode as the loop takes it, with an index in place of its checkpoint."""

    id: int
    """The caller's number for the episode, which comes back with its result."""
    policy: int
    """An index into the list of policies."""
    draw: Draw


EpisodeResult = tuple[int, Outcome | EpisodeError]
"""An episode's id, and how it ended."""

RecordingOptions = TraceLevel | TraceRetention | CaptureOptions
"""What to record at each tick. The empty string records nothing."""


def captures_images(recording: RecordingOptions) -> bool:
    """Return whether the recording needs the scene to be rendered, even for a policy that uses no images."""
    return isinstance(recording, CaptureOptions) and bool(recording.images)


def run_episodes(
    env: BatchedEnv,
    policies: Sequence[Policy],
    episodes: Iterable[QueuedEpisode],
    cell: CellRules | None = None,
    recording: RecordingOptions = "",
    on_tick: Callable[[], None] = lambda: None,
    expert: Policy | None = None,
) -> Iterator[EpisodeResult]:
    """Run the episodes, and yield each one's id and result as it ends.

    A finished episode's slot goes to the next episode. `expert` labels each state with the action that it would take,
    for a capture. Its actions never move the robot.
    """
    loop = _EpisodeLoop(env, policies, cell or CellRules(), recording, expert)
    waiting = iter(episodes)
    while True:
        loop.fill_free_slots(waiting)
        if loop.is_done:
            return
        yield from loop.tick()
        on_tick()


class _EpisodeLoop:
    """The episodes that are running in the slots of one environment."""

    def __init__(
        self,
        env: BatchedEnv,
        policies: Sequence[Policy],
        cell: CellRules,
        recording: RecordingOptions,
        expert: Policy | None,
    ) -> None:
        self._env = env
        self._policies = policies
        self._expert = expert

        self._recorder: TraceRecorder | FrameRecorder | None
        if isinstance(recording, CaptureOptions):
            self._monitored = MonitoredEnv(env, cell, labelled_objects=recording.labelled_objects)
            self._recorder = FrameRecorder(self._monitored, recording)
            self._policy_gets_truth = recording.privileged
        else:
            self._monitored = MonitoredEnv(env, cell)
            self._recorder = TraceRecorder(self._monitored, recording) if recording else None
            self._policy_gets_truth = False

        # These are indexed by slot.
        self._running = np.zeros(env.size, dtype=bool)
        self._episode_ids = np.zeros(env.size, dtype=np.intp)
        self._policy_indices = np.zeros(env.size, dtype=np.intp)
        self._seeds: dict[int, int] = {}

        self._new_results: list[EpisodeResult] = []

    @property
    def is_done(self) -> bool:
        """Whether no episode is running and every result has been handed over."""
        return not self._new_results and not self._running.any()

    def fill_free_slots(self, waiting: Iterator[QueuedEpisode]) -> None:
        """Start as many of the waiting episodes as there are free slots."""
        spec = self._env.spec
        if spec.in_waves and self._running.any():
            return  # This environment resets all its slots at once, so wait until they have all finished.
        free_slots = np.flatnonzero(~self._running)
        episodes = list(islice(waiting, len(free_slots)))
        if not episodes:
            return
        for episode in episodes:
            if structure_of(episode.draw, spec.renders, spec.builds) != spec.structure:
                raise ValueError("an episode needs a scene of another structure")

        slots = free_slots[: len(episodes)]
        self._monitored.start(slots, [episode.draw for episode in episodes])
        self._running[slots] = True
        for slot, episode in zip(slots.tolist(), episodes, strict=True):
            self._episode_ids[slot] = episode.id
            self._seeds[slot] = episode.draw.seed
            self._reset_policy(slot, episode)

    def tick(self) -> list[EpisodeResult]:
        """Advance all running episodes by one control tick, and return the results of those that have ended."""
        slots, observations, truth = self._end_finished_episodes(np.flatnonzero(self._running))
        if len(slots):
            self._sense_act_and_step(slots, observations, truth)
        results = self._new_results
        self._new_results = []
        return results

    def _reset_policy(self, slot: int, episode: QueuedEpisode) -> None:
        self._policy_indices[slot] = _NO_POLICY if episode.draw.variant == IDLE else episode.policy
        if self._policy_indices[slot] == _NO_POLICY:
            return
        try:
            for policy in (self._policies[episode.policy], self._expert):
                if policy:
                    policy.reset(slot, episode.draw.seed)
        except Exception as error:
            self._end_with_exception(slot, "policy", error)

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
        if self._expert or self._policy_gets_truth:
            truth = now.truth or now.observations
        if not over.any():
            return slots, now.observations, truth

        for row, slot in zip(np.flatnonzero(over).tolist(), slots[over].tolist(), strict=True):
            self._end(slot, self._final_result(slot, row, now))
        rows = np.flatnonzero(~over)
        return slots[rows], select_rows(now.observations, rows), select_rows(truth, rows)

    def _final_result(self, slot: int, row: int, now: Tick) -> Outcome | EpisodeError:
        message = error_message(slot, row, now)
        if message:
            return EpisodeError(message)
        outcome = self._monitored.outcome(slot, row, now)
        if self._recorder:
            return self._recorder.attach_trace(slot, self._seeds[slot], outcome)
        return outcome

    def _sense_act_and_step(self, slots: Ints, observations: Observations, truth: Observations) -> None:
        monitored = self._monitored
        sensed = monitored.sense(slots, observations)
        if self._recorder:
            self._recorder.record_observations(slots, sensed)
        privileged = sensed | monitored.with_last_action(slots, truth) if truth else sensed

        actions = self._policy_actions(slots, privileged if self._policy_gets_truth else sensed)
        labels = actions
        if self._expert:
            labels = self._call_policy(self._expert, slots, privileged, "expert")
            self._end_on_unusable_actions(slots, labels, "expert")

        # An episode has just ended if its policy raised, or returned an unusable action.
        survivors = self._running[slots]
        slots = slots[survivors]
        if not len(slots):
            return

        actions = monitored.clip_actions(actions[survivors])
        ticks = monitored.ticks[slots]  # Copied first, since `command` advances them.
        applied = monitored.command(slots, actions)
        if self._recorder:
            labels = monitored.clip_actions(labels[survivors]) if self._expert else actions
            self._recorder.record_actions(slots, ticks, actions, applied, labels)
        self._env.step(slots, applied)

    def _policy_actions(self, slots: Ints, observations: Observations) -> Floats:
        """Return (slots, action size) actions, from one call to each policy for all the slots that it controls."""
        action_spec = self._env.spec.actions
        actions = np.zeros((len(slots), action_spec.size))
        policy_indices = self._policy_indices[slots]
        for index in set(policy_indices.tolist()):
            rows = np.flatnonzero(policy_indices == index)
            if index == _NO_POLICY:
                actions[rows] = action_spec.rest
                continue
            inputs = observations if len(rows) == len(slots) else select_rows(observations, rows)
            actions[rows] = self._call_policy(self._policies[index], slots[rows], inputs, "policy")
        self._end_on_unusable_actions(slots, actions, "policy")
        return actions

    def _call_policy(self, policy: Policy, slots: Ints, observations: Observations, role: str) -> Floats:
        """Return the policy's actions, and end each episode for which it raises. `role` names it in messages."""
        try:
            return policy.act(slots, observations)
        except SomeFailed as failure:
            actions = failure.actions
            errors_by_row = failure.errors
        except Exception as error:
            if len(slots) > 1 and not policy.stateful:
                return self._call_slot_by_slot(policy, slots, observations, role, error)
            actions = np.zeros_like(self._monitored.last_actions[slots])
            errors_by_row = dict.fromkeys(range(len(slots)), error)
        for row, cause in errors_by_row.items():
            self._end_with_exception(slots[row], role, cause)
        return actions

    def _call_slot_by_slot(
        self, policy: Policy, slots: Ints, observations: Observations, role: str, batch_error: Exception
    ) -> Floats:
        """Repeat a call that raised `batch_error` for each slot alone, so that only the slots that raise are lost."""
        single_rows = np.arange(len(slots))[:, None]
        actions = np.concatenate(
            [self._call_policy(policy, slots[row], select_rows(observations, row), role) for row in single_rows]
        )
        if self._running[slots].all():
            # No slot raised a second time, so the policy raises by chance. That must not go unnoticed.
            self._end_with_exception(slots[0], role, batch_error)
        return actions

    def _end_on_unusable_actions(self, slots: Ints, actions: Floats, role: str) -> None:
        """End each episode whose action is not finite or, in a discrete task, is not one of the choices."""
        is_discrete = self._env.spec.actions.discrete
        usable: Bools = np.isfinite(actions)
        if is_discrete:
            usable &= (actions == np.rint(actions)) & (self._monitored.clip_actions(actions) == actions)
        for row in np.flatnonzero(~usable.all(axis=1)):
            column = int(usable[row].argmin())
            if is_discrete:
                flaw = "none of the task's choices"
            elif np.isnan(actions[row, column]):
                flaw = "NaN"
            else:
                flaw = "infinite"
            self._end_with_crash(slots[row], f"the {role} returned an action whose value {column} is {flaw}")

    def _end_with_exception(self, slot: int, role: str, error: Exception) -> None:
        """End an episode whose policy raised: as an error if the machine is to blame, and otherwise as a crash."""
        verb = "failed:" if isinstance(error, SimgateError) else "raised"
        message = f"the {role} {verb} {describe_error(error)}"
        if isinstance(error, _MACHINE_ERRORS) or "out of memory" in str(error).lower():
            self._end(slot, EpisodeError(message))
        else:
            self._end_with_crash(slot, message)

    def _end_with_crash(self, slot: int, message: str) -> None:
        """End an episode as the policy's own failure, with what had been measured until then."""
        if not self._running[slot]:
            return
        now = self._env.read(np.array([slot]))
        outcome = replace(self._monitored.outcome(slot, 0, now), success=False)
        self._end(slot, EpisodeError(message, crash_outcome=outcome.stored()))

    def _end(self, slot: int, result: Outcome | EpisodeError) -> None:
        """End the slot's episode. If it has already ended in this tick, keep the earlier result."""
        if self._running[slot]:
            self._running[slot] = False
            self._new_results.append((int(self._episode_ids[slot]), result))
