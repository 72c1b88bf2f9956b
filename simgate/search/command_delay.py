"""Measure from a log how late the robot responded to its commands, with no model of the robot.

Simulated episodes with known delays teach a linear model how the observations answer the action that arrives. A log's
delay is the one at which its own actions predict it best. Measuring each of those episodes in turn, with a model that
has not seen it, shows how far the method can be trusted on this task.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Floats
from simgate.rollout.loop.traces import APPLIED, SENT
from simgate.search.signature import Signals

_STEP_TICKS = 0.5
"""The resolution of a measurement."""
_RIDGE = 1e-3
_MIN_TICKS = 10
_ENDINGS = (0.5, 0.25)
"""A delay may begin in mid-episode, so it is also measured over these last shares of a log."""


@dataclass(frozen=True)
class DelayedEpisode:
    """A simulated episode whose commands were late."""

    signals: Signals
    """Its observations, the action that was sent, and the action that was applied."""
    delay_ticks: float


@dataclass(frozen=True)
class DelayBounds:
    """The least and the most that a log's commands can have been late, in ticks."""

    low: float
    high: float


@dataclass(frozen=True)
class _ResponseModel:
    """Predicts each observation's next change from the observations and the action that arrives."""

    state_weights: Floats
    action_weights: Floats
    offset: Floats
    typical_error: Floats


class DelayMeter:
    """Measures the delay in logs that have the action and the named observations."""

    def __init__(self, episodes: Sequence[DelayedEpisode], observations: Sequence[str], longest_ticks: float) -> None:
        self._observations = observations
        self._delays_ticks = np.arange(0, longest_ticks + _STEP_TICKS, _STEP_TICKS)
        self._model = self._fit(episodes)
        overestimates = [0.0]
        underestimates = [0.0]
        for held_out in episodes:
            model = self._fit([episode for episode in episodes if episode is not held_out])
            estimate = self._estimate(held_out.signals, model)
            overestimates.append(estimate.low - held_out.delay_ticks)
            underestimates.append(held_out.delay_ticks - estimate.high)
        self._margin_below = max(overestimates) + _STEP_TICKS
        self._margin_above = max(underestimates) + _STEP_TICKS

    def measure(self, signals: Signals) -> DelayBounds:
        """Return bounds that allow for the worst error on the simulated episodes."""
        estimate = self._estimate(signals, self._model)
        return DelayBounds(max(estimate.low - self._margin_below, 0.0), estimate.high + self._margin_above)

    def _states(self, signals: Signals) -> Floats:
        """Return the observations side by side, for the ticks that have an action."""
        return np.column_stack([signals[name][: len(signals[SENT])] for name in self._observations])

    def _fit(self, episodes: Sequence[DelayedEpisode]) -> _ResponseModel:
        """Fit the model by ridge regression, on inputs that are scaled alike."""
        inputs = []
        changes = []
        for episode in episodes:
            states = self._states(episode.signals)
            inputs.append(np.column_stack([states[:-1], episode.signals[APPLIED][: len(states) - 1]]))
            changes.append(np.diff(states, axis=0))
        all_inputs = np.concatenate(inputs)
        all_changes = np.concatenate(changes)

        centre = all_inputs.mean(axis=0)
        scale = all_inputs.std(axis=0) + 1e-9
        scaled = (all_inputs - centre) / scale
        gram = scaled.T @ scaled + _RIDGE * len(scaled) * np.eye(len(centre))
        weights = np.linalg.solve(gram, scaled.T @ all_changes) / scale[:, None]
        offset = all_changes.mean(axis=0) - centre @ weights
        errors = all_changes - all_inputs @ weights - offset
        width = all_changes.shape[1]
        return _ResponseModel(weights[:width], weights[width:], offset, errors.std(axis=0) + 1e-9)

    def _estimate(self, signals: Signals, model: _ResponseModel) -> DelayBounds:
        """Return the least and the greatest of the best delays, over the whole log and over its endings."""
        states = self._states(signals)
        unexplained = np.diff(states, axis=0) - states[:-1] @ model.state_weights - model.offset
        ticks = np.arange(len(unexplained))
        responses = signals[SENT] @ model.action_weights

        costs = []  # By delay, and then by tick.
        for delay in self._delays_ticks:
            sent_at = np.maximum(ticks - delay, 0)
            delayed = (responses[np.floor(sent_at).astype(int)] + responses[np.ceil(sent_at).astype(int)]) / 2
            errors = (unexplained - delayed) / model.typical_error
            costs.append(np.log1p(errors**2).sum(axis=1))  # An impact, which no linear model predicts, counts little.
        lengths = [len(ticks), *(max(round(share * len(ticks)), _MIN_TICKS) for share in _ENDINGS)]
        best_delays = [self._delays_ticks[np.array(costs)[:, -length:].sum(axis=1).argmin()] for length in lengths]
        return DelayBounds(float(min(best_delays)), float(max(best_delays)))
