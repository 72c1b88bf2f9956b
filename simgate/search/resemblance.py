"""Test whether a log lies among the simulated episodes of a cause, where it cannot be replayed.

A forest names the cause that a log is most like, even when it is like none. This is the test that can fail: a signal
that goes where the cause never takes it, or is far staler or noisier than the cause makes it, contradicts the cause.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.rollout.loop.traces import SENT
from simgate.search.contradictions import longest_stall_ticks, noise_level
from simgate.search.signature import AttemptSignals, Signals, comparison_window
from simgate.tasks.registry import Task

MAX_EXCESS = 1.0
"""A log contradicts a cause if it lies further outside the episodes' range than that range is wide."""
_MODEL_ERROR = 0.05
"""A range is widened by this share of all that its signal covers, since no model is exact."""
_NOISE_WIDTHS = 4
_STALL_TICKS = 3
"""A stall this short may be no more than a gap in the log."""
_LEVELS: Mapping[str, Callable[[Floats], Floats]] = {
    "starts at": lambda values: values[0],
    "is typically": lambda values: np.median(values, axis=0),
    "ends at": lambda values: values[-5:].mean(axis=0),
}


@dataclass(frozen=True)
class Discrepancy:
    """How far one logged value lies outside what the simulated episodes show."""

    signal: str
    column: int
    excess: float
    """The distance from their range, as a multiple of its width."""
    description: str
    """The comparison, as a clause."""


def find_discrepancies(attempt: AttemptSignals, episodes: Sequence[Signals], task: Task) -> list[Discrepancy]:
    """Return the worst discrepancy of each of the log's observations, the greatest first.

    Each episode ends at its failure, as the log does.
    """
    period_s = task.spec.period_s
    logged = comparison_window(attempt.signals, attempt.form, period_s)
    simulated = [comparison_window(episode, attempt.form, period_s) for episode in episodes]
    discrepancies = []
    for name in logged:
        if name not in (SENT, task.spec.echo):
            of_episodes = [episode[name] for episode in simulated]
            candidates = [
                *_level_discrepancies(name, logged[name], of_episodes),
                _stall_discrepancy(name, logged[name], of_episodes, period_s),
                _noise_discrepancy(name, logged[name], of_episodes),
            ]
            discrepancies.append(max(candidates, key=lambda discrepancy: discrepancy.excess))
    return sorted(discrepancies, key=lambda discrepancy: -discrepancy.excess)


def _level_discrepancies(name: str, logged: Floats, episodes: Sequence[Floats]) -> Iterator[Discrepancy]:
    coverage = np.ptp(np.concatenate([logged, *episodes]), axis=0).max()
    allowance = _MODEL_ERROR * coverage + _NOISE_WIDTHS * noise_level(logged) + 1e-9
    for phrase, level_of in _LEVELS.items():
        level = level_of(logged)
        levels = np.array([level_of(episode) for episode in episodes])
        low = levels.min(axis=0)
        high = levels.max(axis=0)
        excess = np.maximum(low - level, level - high) / (high - low + allowance)
        column = int(excess.argmax())
        simulated = " to ".join(dict.fromkeys(f"{end[column]:.3g}" for end in (low, high)))
        description = f"{name}[{column}] {phrase} {level[column]:.3g} in the log, and {simulated} in simulation"
        yield Discrepancy(name, column, float(excess[column]), description)


def _stall_discrepancy(name: str, logged: Floats, episodes: Sequence[Floats], period_s: float) -> Discrepancy:
    stall_ticks = longest_stall_ticks(logged)
    longest_ticks = max(longest_stall_ticks(episode) for episode in episodes)
    description = (
        f"{name} keeps one reading for {stall_ticks * period_s:.3g} s in the log, "
        f"and for at most {longest_ticks * period_s:.3g} s in simulation"
    )
    column = int(np.ptp(np.concatenate(episodes), axis=0).argmax())
    return Discrepancy(name, column, (stall_ticks - longest_ticks) / (longest_ticks + _STALL_TICKS), description)


def _noise_discrepancy(name: str, logged: Floats, episodes: Sequence[Floats]) -> Discrepancy:
    """Compare the noise, of which any real sensor has a little that the simulator lacks."""
    noise = noise_level(logged)
    highest = np.max([noise_level(episode) for episode in episodes], axis=0)
    allowance = _MODEL_ERROR * np.abs(np.concatenate([logged, *episodes])).max() + 1e-9
    excess = (noise - highest) / (highest + allowance)
    column = int(excess.argmax())
    description = (
        f"{name}[{column}] has a noise of {noise[column]:.2g} in the log, "
        f"and of at most {highest[column]:.2g} in simulation"
    )
    return Discrepancy(name, column, float(excess[column]), description)
