"""The episode loop, written once for every task, engine and policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import SimgateError, describe
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.faults.variants import IDLE
from simgate.policies.base import Policy, ServerLost, SomeFailed
from simgate.rollout.loop.capture import CaptureOptions, FrameRecorder
from simgate.rollout.loop.monitored_env import MonitoredEnv, error_of, rows_of
from simgate.rollout.loop.monitors import EpisodeError, Outcome
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.loop.traces import Detail, TraceRecorder, TraceRetention
from simgate.tasks.batched_env import BatchedEnv
from simgate.workspace.versions import Version

VERSION = Version(1)
"""Of all that every episode shares but the monitors: seeds and draws, the order and timing of faults, the safety layer,
the probes' variants, and how each kind of policy is run."""
_NOBODY = -1
"""Stands in place of a policy for a slot that does nothing."""
_NOT_THE_POLICYS = (ServerLost, OSError, MemoryError, ImportError)
"""What a policy raises of these is the fault of the machine that it runs on."""


@dataclass(frozen=True)
class QueuedEpisode:
    """One episode to run."""

    id: int
    policy: int
    """An index into the policies."""
    draw: Draw


EpisodeResult = tuple[int, Outcome | EpisodeError]
RecordingOptions = Detail | TraceRetention | CaptureOptions
"""What to note of each tick."""


def run_episodes(
    envs: BatchedEnv,
    policies: Sequence[Policy],
    jobs: Iterable[QueuedEpisode],
    cell: CellRules | None = None,
    detail: RecordingOptions = "",
    on_tick: Callable[[], None] = lambda: None,
    expert: Policy | None = None,
) -> Iterator[EpisodeResult]:
    """Yield each job's id and result as it ends. A finished episode's slot goes to the next job.

    `expert` labels each state for a capture, and moves nothing.
    """
    loop, waiting = _Loop(envs, policies, cell or CellRules(), detail, expert), iter(jobs)
    while loop.fill(waiting):
        yield from loop.tick()
        on_tick()


class _Loop:
    def __init__(
        self,
        envs: BatchedEnv,
        policies: Sequence[Policy],
        cell: CellRules,
        detail: RecordingOptions,
        expert: Policy | None,
    ) -> None:
        self._envs, self._policies, self._expert = envs, policies, expert
        self._recorder: TraceRecorder | FrameRecorder | None
        if isinstance(detail, CaptureOptions):
            self._batch, self._privileged = MonitoredEnv(envs, cell, detail.things), detail.privileged
            self._recorder = FrameRecorder(self._batch, detail)
        else:
            self._batch, self._privileged = MonitoredEnv(envs, cell), False
            self._recorder = TraceRecorder(self._batch, detail) if detail else None
        self._job, self._policy = np.zeros((2, envs.size), dtype=np.intp)
        self._busy = np.zeros(envs.size, dtype=bool)
        self._ended: list[EpisodeResult] = []
        self._seeds: dict[int, int] = {}

    def fill(self, waiting: Iterator[QueuedEpisode]) -> bool:
        """Start jobs in the free slots, and say whether there is anything left to do."""
        free, spec = np.flatnonzero(~self._busy), self._envs.spec
        if jobs := list(islice(waiting, 0 if spec.in_waves and self._busy.any() else len(free))):
            slots = free[: len(jobs)]
            if any(structure_of(job.draw, spec.renders, spec.builds) != spec.structure for job in jobs):
                raise ValueError("an episode needs a scene of another structure")
            self._batch.start(slots, [job.draw for job in jobs])
            self._busy[slots] = True
            for slot, job in zip(slots.tolist(), jobs, strict=True):
                self._start_policy(slot, job)
        return bool(self._ended) or bool(self._busy.any())

    def _start_policy(self, slot: int, job: QueuedEpisode) -> None:
        self._job[slot] = job.id
        self._seeds[slot] = job.draw.seed
        self._policy[slot] = _NOBODY if job.draw.variant == IDLE else job.policy
        if self._policy[slot] == _NOBODY:
            return
        try:
            for policy in filter(None, (self._policies[job.policy], self._expert)):
                policy.reset(slot, job.draw.seed)
        except Exception as error:
            self._end_by_exception(slot, "policy", error)

    def tick(self) -> list[EpisodeResult]:
        batch, (slots, given, truth) = self._batch, self._judge(np.flatnonzero(self._busy))
        if len(slots):
            seen = batch.sense(slots, given)
            if self._recorder:
                self._recorder.sensed(slots, seen)
            truth = seen | batch.echoed(slots, truth) if truth else seen
            actions = labels = self._act(slots, truth if self._privileged else seen)
            if self._expert:
                labels = self._checked(slots, self._ask(self._expert, slots, truth, "expert"), "expert")
            alive = self._busy[slots]
            slots, actions = slots[alive], batch.bounded(actions[alive])
        if len(slots):
            ticks, applied = batch.ticks[slots], batch.command(slots, actions)
            if self._recorder:
                labels = batch.bounded(labels[alive]) if self._expert else actions
                self._recorder.acted(slots, ticks, actions, applied, labels)
            self._envs.step(slots, applied)
        ended, self._ended = self._ended, []
        return ended

    def _judge(self, slots: Ints) -> tuple[Ints, Observations, Observations]:
        """End the episodes that are over. Returns the other slots, their observations and, for an expert, the truth."""
        if not len(slots):
            return slots, {}, {}
        now, over = self._batch.judge(slots)
        if self._recorder:
            self._recorder.judged(slots, now, over)
        truth = (now.truth or now.observations) if self._expert or self._privileged else {}
        if not over.any():
            return slots, now.observations, truth
        for row, slot in zip(np.flatnonzero(over).tolist(), slots[over].tolist(), strict=True):
            if error := error_of(slot, row, now):
                self._end(slot, EpisodeError(error))
            else:
                outcome = self._batch.outcome(slot, row, now)
                self._end(slot, self._recorder.attach(slot, self._seeds[slot], outcome) if self._recorder else outcome)
        rows = np.flatnonzero(~over)
        return slots[rows], rows_of(now.observations, rows), rows_of(truth, rows)

    def _act(self, slots: Ints, seen: Observations) -> Floats:
        actions = np.zeros((len(slots), self._envs.spec.actions.size))
        owners = self._policy[slots]
        for owner in set(owners.tolist()):
            rows = np.flatnonzero(owners == owner)
            if owner == _NOBODY:
                actions[rows] = self._envs.spec.actions.rest
                continue
            own = seen if len(rows) == len(slots) else rows_of(seen, rows)
            actions[rows] = self._ask(self._policies[owner], slots[rows], own, "policy")
        return self._checked(slots, actions, "policy")

    def _checked(self, slots: Ints, actions: Floats, who: str) -> Floats:
        usable = np.isfinite(actions)
        if discrete := self._envs.spec.actions.discrete:
            usable &= (actions == np.rint(actions)) & (self._batch.bounded(actions) == actions)
        for row in np.flatnonzero(~usable.all(axis=1)):
            place = int(usable[row].argmin())
            flaw = "none of the task's choices" if discrete else "NaN" if np.isnan(actions[row, place]) else "infinite"
            self._end_by_crash(slots[row], f"the {who} returned an action whose value {place} is {flaw}")
        return actions

    def _ask(self, policy: Policy, slots: Ints, seen: Observations, who: str) -> Floats:
        """An episode for which the policy raises is ended."""
        try:
            return policy.act(slots, seen)
        except SomeFailed as failed:
            actions, errors = failed.actions, failed.errors
        except Exception as error:
            if len(slots) > 1 and not policy.stateful:  # Ask for each alone, so that only those that raise are lost.
                alone = np.arange(len(slots))[:, None]
                actions = np.concatenate([self._ask(policy, slots[row], rows_of(seen, row), who) for row in alone])
                if self._busy[slots].all():  # It raises by chance, which must not go unseen.
                    self._end_by_exception(slots[0], who, error)
                return actions
            actions, errors = np.zeros_like(self._batch.sent[slots]), dict.fromkeys(range(len(slots)), error)
        for row, cause in errors.items():
            self._end_by_exception(slots[row], who, cause)
        return actions

    def _end_by_exception(self, slot: int, who: str, error: Exception) -> None:
        text = f"the {who} {'failed:' if isinstance(error, SimgateError) else 'raised'} {describe(error)}"
        if isinstance(error, _NOT_THE_POLICYS) or "out of memory" in str(error).lower():
            self._end(slot, EpisodeError(text))
        else:
            self._end_by_crash(slot, text)

    def _end_by_crash(self, slot: int, text: str) -> None:
        """End an episode as the policy's own failure, with what had been measured until then."""
        if self._busy[slot]:
            outcome = self._batch.outcome(slot, 0, self._envs.read(np.array([slot])))
            self._end(slot, EpisodeError(text, crashed=replace(outcome, success=False).stored()))

    def _end(self, slot: int, result: Outcome | EpisodeError) -> None:
        """End the slot's episode. If it has already ended in this tick, keep the earlier result."""
        if self._busy[slot]:
            self._busy[slot] = False
            self._ended.append((int(self._job[slot]), result))
