"""The episode loop, written once for every task, engine and policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import SimgateError, describe
from simgate.faults.base import Draw
from simgate.faults.catalogue import structure_of
from simgate.policies.base import Policy, SomeFailed
from simgate.rollout import traces
from simgate.rollout.image_path import ImagePath, ViewPath
from simgate.rollout.monitors import Failure, Monitors, Outcome
from simgate.rollout.probing import Dither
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
    envs: Envs,
    policies: Sequence[Policy],
    jobs: Iterable[Job],
    cell: Cell | None = None,
    detail: traces.Detail | traces.Keep = "",
    on_tick: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Yield each job's id and result as it ends. A finished episode's slot goes to the next job."""
    batch, waiting = _Batch(envs, policies, cell or Cell(), detail), iter(jobs)
    while batch.fill(waiting):
        yield from batch.tick()
        on_tick()


class _Batch:
    def __init__(self, envs: Envs, policies: Sequence[Policy], cell: Cell, detail: traces.Detail | traces.Keep) -> None:
        self._envs, self._policies = envs, policies
        self._monitors, self._schedule = Monitors(envs.spec, envs.size, cell), Schedule(envs.spec, envs.size)
        self._signals = SignalPath(envs.spec, envs.size, self._schedule)
        self._images = (ViewPath if envs.spec.views else ImagePath)(envs, self._schedule) if envs.spec.renders else None
        self._sent = np.zeros((envs.size, envs.spec.actions.size))
        self._low, self._high = np.array(envs.spec.actions.low), np.array(envs.spec.actions.high)
        self._safety, self._dither = SafetyLayer(envs.spec, envs.size, cell), Dither(envs.spec)
        self._recorder = traces.Recorder(envs.size, envs.spec.ticks, detail) if detail else None
        self._job, self._policy, self._ticks, self._limits = np.zeros((4, envs.size), dtype=np.intp)
        self._busy = np.zeros(envs.size, dtype=bool)
        self._ended: list[Result] = []
        self._seeds: dict[int, int] = {}

    def fill(self, waiting: Iterator[Job]) -> bool:
        """Start jobs in the free slots, and say whether there is anything left to do."""
        free, spec = np.flatnonzero(~self._busy), self._envs.spec
        if jobs := list(islice(waiting, 0 if spec.in_waves and self._busy.any() else len(free))):
            slots = free[: len(jobs)]
            if any(structure_of(job.draw, spec.renders, spec.builds) != spec.structure for job in jobs):
                raise ValueError("an episode needs a scene of another structure")
            starts = [self._schedule.reset(slot, job.draw) for slot, job in zip(slots.tolist(), jobs, strict=True)]
            self._envs.reset(slots, starts)
            self._monitors.reset(slots)
            self._safety.reset(slots)
            self._ticks[slots], self._busy[slots], self._sent[slots] = 0, True, 0.0
            for slot, job in zip(slots.tolist(), jobs, strict=True):
                self._job[slot], self._policy[slot], self._seeds[slot] = job.id, job.policy, job.draw.seed
                self._limits[slot] = round((job.draw.time_limit_s or spec.time_limit_s) / spec.period_s)
                self._signals.reset(slot, job.draw)
                self._dither.reset(slot, job.draw)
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
            slots, actions = slots[alive], np.minimum(np.maximum(actions[alive], self._low), self._high)
            self._sent[slots] = actions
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
        spec, views = self._envs.spec, {name: truth[name] for name in self._envs.spec.views if name in truth}
        values = {name: truth[name] for name in spec.observations} if views else truth
        seen, stamps = self._signals.sense(
            slots, ticks, values | {spec.echo: self._sent[slots]} if spec.echo else values
        )
        seen = self._dither.apply(slots, seen)
        self._safety.notice(slots, ticks, stamps)
        if self._images:
            seen |= self._images.sense(slots, ticks, stamps, views)
        if self._recorder:
            self._recorder.note(slots, ticks, seen)
        return seen

    def _record(self, recorder: traces.Recorder, slots: Ints, now: Frame) -> None:
        signals = {traces.EVENT_COUNTS: self._monitors.events(slots)}
        if recorder.detail != "signals":
            signals |= {
                traces.TRUE + name: (now.truth or now.observations)[name] for name in self._envs.spec.observations
            }
            signals |= {traces.MEASURED + name: values for name, values in vars(now.measurements).items()}
            signals[traces.STATE] = now.state
        recorder.note(slots, self._ticks[slots], signals)

    def _outcome(self, slot: int, state: Floats, extremes: tuple[float, float] | None) -> Outcome:
        ticks = int(self._ticks[slot])
        outcome = self._monitors.outcome(
            slot, ticks, state, int(self._safety.stops[slot]), self._schedule.unreached(slot, ticks), extremes
        )
        return self._recorder.attach(slot, self._seeds[slot], outcome) if self._recorder else outcome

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
        over = (
            settled | now.measurements.diverged | now.measurements.ended | (self._ticks[slots] >= self._limits[slots])
        )
        if now.errors:
            over |= np.isin(slots, list(now.errors))
        if not over.any():
            return slots, now.observations
        for row in np.flatnonzero(over):
            slot = slots[row]
            if slot in now.errors:
                self._end(slot, Failure(now.errors[slot]))
            elif now.measurements.diverged[row]:
                self._end(slot, Failure("the physics diverged"))
            elif slot in now.doubts:
                self._end(slot, Failure(now.doubts[slot]))
            else:
                self._end(slot, self._outcome(int(slot), now.state[row], now.extremes.get(slot)))
        return slots[~over], _rows(now.observations, np.flatnonzero(~over))

    def _act(self, slots: Ints, seen: Observations) -> Floats:
        actions = np.zeros((len(slots), self._envs.spec.actions.size))
        owners = self._policy[slots]
        for owner in set(owners.tolist()):
            rows = np.flatnonzero(owners == owner)
            actions[rows] = self._ask(
                self._policies[owner], slots[rows], seen if len(rows) == len(slots) else _rows(seen, rows)
            )
        usable = np.isfinite(actions)
        if discrete := self._envs.spec.actions.discrete:
            usable &= (actions == np.rint(actions)) & (self._low <= actions) & (actions <= self._high)
        for row in np.flatnonzero(~usable.all(axis=1) & self._busy[slots]):
            place = int(usable[row].argmin())
            flaw = "none of the task's choices" if discrete else "NaN" if np.isnan(actions[row, place]) else "infinite"
            self._end(slots[row], Failure(f"the policy returned an action whose value {place} is {flaw}"))
        return actions

    def _ask(self, policy: Policy, slots: Ints, seen: Observations) -> Floats:
        """An episode for which the policy raises is ended."""
        try:
            return policy.act(slots, seen)
        except SomeFailed as failed:
            actions, errors = failed.actions, failed.errors
        except Exception as error:
            if len(slots) > 1 and not policy.stateful:  # Ask for each alone, so that only those that raise are lost.
                alone = np.arange(len(slots))[:, None]
                return np.concatenate([self._ask(policy, slots[row], _rows(seen, row)) for row in alone])
            actions, errors = np.zeros_like(self._sent[slots]), dict.fromkeys(range(len(slots)), error)
        for row, cause in errors.items():
            self._end(
                slots[row],
                Failure(f"the policy {'failed:' if isinstance(cause, SimgateError) else 'raised'} {describe(cause)}"),
            )
        return actions

    def _end(self, slot: int, result: Outcome | Failure) -> None:
        self._busy[slot] = False
        self._ended.append((int(self._job[slot]), result))


def _rows(observations: Observations, rows: Ints) -> Observations:
    return {name: values[rows] for name, values in observations.items()}
