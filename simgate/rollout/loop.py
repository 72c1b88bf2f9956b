"""The episode loop, written once for every task, engine and policy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import describe
from simgate.faults.base import Draw
from simgate.policies.base import Policy
from simgate.rollout.monitors import Failure, Monitors, Outcome
from simgate.rollout.schedule import Schedule
from simgate.rollout.signal_path import SignalPath
from simgate.tasks.seam import Envs


@dataclass(frozen=True)
class Job:
    """One episode to run."""

    id: int
    policy: int
    """An index into the policies."""
    draw: Draw


Result = tuple[int, Outcome | Failure]


def run_episodes(envs: Envs, policies: Sequence[Policy], jobs: Iterable[Job]) -> Iterator[Result]:
    """Yield each job's id and result as it ends. A finished episode's slot goes to the next job."""
    batch, waiting = _Batch(envs, policies), iter(jobs)
    while batch.fill(waiting):
        yield from batch.tick()


class _Batch:
    def __init__(self, envs: Envs, policies: Sequence[Policy]) -> None:
        self._envs, self._policies = envs, policies
        self._monitors, self._schedule = Monitors(envs.spec, envs.size), Schedule(envs.spec, envs.size)
        self._signals = SignalPath(envs.spec, envs.size, self._schedule)
        self._job, self._policy, self._ticks, self._limits = np.zeros((4, envs.size), dtype=np.intp)
        self._busy = np.zeros(envs.size, dtype=bool)
        self._ended: list[Result] = []

    def fill(self, waiting: Iterator[Job]) -> bool:
        """Start jobs in the free slots, and say whether there is anything left to do."""
        free, spec = np.flatnonzero(~self._busy), self._envs.spec
        if jobs := list(islice(waiting, len(free))):
            slots = free[: len(jobs)]
            starts = [self._schedule.reset(slot, job.draw) for slot, job in zip(slots.tolist(), jobs, strict=True)]
            self._envs.reset(slots, starts)
            self._monitors.reset(slots)
            self._ticks[slots], self._busy[slots] = 0, True
            for slot, job in zip(slots.tolist(), jobs, strict=True):
                self._job[slot], self._policy[slot] = job.id, job.policy
                self._limits[slot] = round((job.draw.time_limit_s or spec.time_limit_s) / spec.period_s)
                self._signals.reset(slot, job.draw)
                try:
                    self._policies[job.policy].reset(slot, job.draw.seed)
                except Exception as error:
                    self._end(slot, Failure(f"the policy raised {describe(error)}"))
        return bool(self._ended) or bool(self._busy.any())

    def tick(self) -> list[Result]:
        slots, truth = self._judge(np.flatnonzero(self._busy))
        if len(slots):
            actions = self._act(slots, self._signals.sense(slots, self._ticks[slots], truth))
            alive = self._busy[slots]
            slots, actions = slots[alive], np.minimum(np.maximum(actions[alive], -1.0), 1.0)
        if len(slots):
            for slot, draw in self._schedule.changes(self._busy, self._ticks):
                self._envs.change(slot, draw)
            self._envs.step(slots, self._signals.command(slots, self._ticks[slots], actions))
            self._ticks[slots] += 1
        ended, self._ended = self._ended, []
        return ended

    def _judge(self, slots: Ints) -> tuple[Ints, Observations]:
        """End the episodes that are over. Returns the other slots and their observations."""
        if not len(slots):
            return slots, {}
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot holds NaN.
            now = self._envs.read(slots)
            settled = self._monitors.update(slots, now.measurements)
        self._schedule.observe(slots, self._ticks[slots], now.measurements)
        over = settled | now.measurements.diverged | (self._ticks[slots] >= self._limits[slots])
        if not over.any():
            return slots, now.observations
        for row in np.flatnonzero(over):
            slot = slots[row]
            if now.measurements.diverged[row]:
                self._end(slot, Failure("the physics diverged"))
            else:
                self._end(slot, self._monitors.outcome(slot, int(self._ticks[slot]), now.state[row]))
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
