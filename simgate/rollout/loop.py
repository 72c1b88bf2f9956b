"""The episode loop, written once for every task, engine and policy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import describe
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.policies.base import Policy
from simgate.rollout import traces
from simgate.rollout.image_path import ImagePath
from simgate.rollout.monitors import Failure, Monitors, Outcome
from simgate.rollout.safety import Cell, SafetyLayer
from simgate.rollout.schedule import Schedule
from simgate.rollout.signal_path import SignalPath
from simgate.tasks.seam import Envs, Frame


@dataclass(frozen=True)
class Job:
    """One episode to run."""

    id: int
    policy: int
    """An index into the policies."""
    draw: Draw


Result = tuple[int, Outcome | Failure]


def run_episodes(
    envs: Envs, policies: Sequence[Policy], jobs: Iterable[Job], cell: Cell | None = None, detail: traces.Detail = ""
) -> Iterator[Result]:
    """Yield each job's id and result as it ends. A finished episode's slot goes to the next job."""
    batch, waiting = _Batch(envs, policies, cell or Cell(), detail), iter(jobs)
    while batch.fill(waiting):
        yield from batch.tick()


class _Batch:
    def __init__(self, envs: Envs, policies: Sequence[Policy], cell: Cell, detail: traces.Detail) -> None:
        self._envs, self._policies = envs, policies
        self._monitors, self._schedule = Monitors(envs.spec, envs.size, cell), Schedule(envs.spec, envs.size)
        self._signals = SignalPath(envs.spec, envs.size, self._schedule)
        self._images = ImagePath(envs, self._schedule) if envs.spec.renders else None
        self._safety = SafetyLayer(envs.spec, envs.size, cell)
        self._recorder = traces.Recorder(envs.size, envs.spec.ticks, detail) if detail else None
        self._job, self._policy, self._ticks, self._limits = np.zeros((4, envs.size), dtype=np.intp)
        self._busy = np.zeros(envs.size, dtype=bool)
        self._ended: list[Result] = []

    def fill(self, waiting: Iterator[Job]) -> bool:
        """Start jobs in the free slots, and say whether there is anything left to do."""
        free, spec = np.flatnonzero(~self._busy), self._envs.spec
        if jobs := list(islice(waiting, len(free))):
            slots = free[: len(jobs)]
            if any(structure_of(job.draw, spec.renders) != spec.structure for job in jobs):
                raise ValueError("an episode needs a scene of another structure")
            starts = [self._schedule.reset(slot, job.draw) for slot, job in zip(slots.tolist(), jobs, strict=True)]
            self._envs.reset(slots, starts)
            self._monitors.reset(slots)
            self._safety.reset(slots)
            self._ticks[slots], self._busy[slots] = 0, True
            for slot, job in zip(slots.tolist(), jobs, strict=True):
                self._job[slot], self._policy[slot] = job.id, job.policy
                self._limits[slot] = round((job.draw.time_limit_s or spec.time_limit_s) / spec.period_s)
                self._signals.reset(slot, job.draw)
                if self._images:
                    self._images.reset(slot, job.draw)
                try:
                    self._policies[job.policy].reset(slot, job.draw.seed)
                except Exception as error:
                    self._end(slot, Failure(f"the policy raised {describe(error)}"))
        return bool(self._ended) or bool(self._busy.any())

    def tick(self) -> list[Result]:
        slots, truth = self._judge(np.flatnonzero(self._busy))
        if len(slots):
            actions = self._act(slots, self._sense(slots, truth))
            alive = self._busy[slots]
            slots, actions = slots[alive], np.minimum(np.maximum(actions[alive], -1.0), 1.0)
        if len(slots):
            ticks = self._ticks[slots]
            changed, draws = self._schedule.changes(slots, ticks)
            if draws:
                self._envs.change(changed, draws)
            applied = self._safety.limit(slots, self._signals.command(slots, ticks, actions))
            if self._recorder:
                self._recorder.note(slots, ticks, {traces.SENT: actions, traces.APPLIED: applied})
            self._envs.step(slots, applied)
            self._ticks[slots] += 1
        ended, self._ended = self._ended, []
        return ended

    def _sense(self, slots: Ints, truth: Observations) -> Observations:
        ticks = self._ticks[slots]
        seen, stamps = self._signals.sense(slots, ticks, truth)
        self._safety.notice(slots, ticks, stamps)
        if self._images:
            seen |= self._images.sense(slots, ticks, stamps)
        if self._recorder:
            self._recorder.note(slots, ticks, seen)
        return seen

    def _record(self, recorder: traces.Recorder, slots: Ints, now: Frame) -> None:
        signals = {traces.EVENT_COUNTS: self._monitors.events(slots), "force_n": now.measurements.force_n}
        if recorder.detail == "all":
            truth = now.observations | vars(now.measurements)
            signals |= {traces.STATE: now.state} | {traces.TRUE + name: values for name, values in truth.items()}
        recorder.note(slots, self._ticks[slots], signals)

    def _outcome(self, slot: int, state: Floats) -> Outcome:
        ticks = int(self._ticks[slot])
        outcome = self._monitors.outcome(
            slot, ticks, state, int(self._safety.stops[slot]), self._schedule.unreached(slot, ticks)
        )
        return self._recorder.attach(slot, outcome) if self._recorder else outcome

    def _judge(self, slots: Ints) -> tuple[Ints, Observations]:
        """End the episodes that are over. Returns the other slots and their observations."""
        if not len(slots):
            return slots, {}
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot holds NaN.
            now = self._envs.read(slots)
            settled = self._monitors.update(slots, now.measurements)
        self._schedule.observe(slots, self._ticks[slots], now.measurements)
        self._safety.observe(slots, now.measurements)
        if self._recorder:
            self._record(self._recorder, slots, now)
        over = settled | now.measurements.diverged | (self._ticks[slots] >= self._limits[slots])
        if not over.any():
            return slots, now.observations
        for row in np.flatnonzero(over):
            slot = slots[row]
            if now.measurements.diverged[row]:
                self._end(slot, Failure("the physics diverged"))
            else:
                self._end(slot, self._outcome(int(slot), now.state[row]))
        return slots[~over], _rows(now.observations, np.flatnonzero(~over))

    def _act(self, slots: Ints, seen: Observations) -> Floats:
        actions = np.zeros((len(slots), len(self._envs.spec.rest_action)))
        owners = self._policy[slots]
        for owner in set(owners.tolist()):
            policy, rows = self._policies[owner], np.flatnonzero(owners == owner)
            if not policy.stateful:
                try:
                    actions[rows] = policy.act(slots[rows], seen if len(rows) == len(slots) else _rows(seen, rows))
                    continue
                except Exception:
                    pass  # Ask for each episode alone, so that only those that raise are lost.
            for row in rows[:, None]:
                try:
                    actions[row] = policy.act(slots[row], _rows(seen, row))
                except Exception as error:
                    self._end(slots[row[0]], Failure(f"the policy raised {describe(error)}"))
        for slot in slots[~np.isfinite(actions).all(axis=1)]:
            self._end(slot, Failure("the policy returned an action that is NaN or infinite"))
        return actions

    def _end(self, slot: int, result: Outcome | Failure) -> None:
        self._busy[slot] = False
        self._ended.append((int(self._job[slot]), result))


def _rows(observations: Observations, rows: Ints) -> Observations:
    return {name: values[rows] for name, values in observations.items()}
