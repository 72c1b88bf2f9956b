"""Solve the linearised fit, and say how far its answer can be trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.diagnosis.tolerance import loss_of

BLOCKS = 8
TWINS = 8
T_QUANTILE = 2.365
"""The 97.5% quantile of Student's t with 7 degrees of freedom, which is what so many blocks or twins give at least."""
_DEGREES_OF_FREEDOM = 4.0
_REWEIGHTINGS = 8
_SHIFTS = 47


@dataclass(frozen=True)
class Regression:
    """A replay's errors, and how they change with each unknown. The errors are in standard deviations."""

    errors: Floats
    """(ticks, views, channels)"""
    slopes: Floats
    """(unknowns, ticks, views, channels)"""
    is_used: Bools
    """(ticks, views, channels)"""
    spreads: Floats
    """(unknowns,): the standard deviation of each one's prior."""

    @cached_property
    def _design(self) -> Floats:
        """(used errors, unknowns), in the order of time."""
        return -self.slopes[:, self.is_used].T

    @cached_property
    def _weights(self) -> Floats:
        """The weight of each used error under Student's t, by iteratively reweighted least squares."""
        errors = self.errors[self.is_used]
        # At first, an error that lasts must not pass for an outlier, so each is judged against its channel's usual.
        usual = np.median(np.abs(self.errors), axis=0)
        left = (self.errors / np.maximum(usual, 1.0))[self.is_used]
        for _ in range(_REWEIGHTINGS):
            weights = (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + left**2)
            weighted = self._design.T * weights
            left = errors - self._design @ np.linalg.solve(weighted @ self._design + self._prior, weighted @ errors)
        return np.asarray(weights)

    @property
    def _prior(self) -> Floats:
        return np.diag(self.spreads**-2.0)

    @cached_property
    def _information(self) -> Floats:
        return np.asarray((self._design.T * self._weights) @ self._design + self._prior)

    def change_for(self, errors: Floats) -> Floats:
        """Return the change of the unknowns that best removes these errors."""
        return np.linalg.solve(self._information, self._design.T @ (self._weights * errors[self.is_used]))

    @cached_property
    def change(self) -> Floats:
        """The change of the unknowns that best removes the replay's own errors."""
        return self.change_for(self.errors)

    @cached_property
    def _errors_left(self) -> Floats:
        return np.asarray(self.errors[self.is_used] - self._design @ self.change)

    @cached_property
    def block_losses(self) -> Floats:
        """The loss that the change leaves in each block of time."""
        return np.array([block.sum() for block in np.array_split(loss_of(self._errors_left), BLOCKS)])

    @cached_property
    def misfit_variance(self) -> Floats:
        """How much each unknown varies if the errors that the fit leaves are shifted in time.

        An error of the model repeats with each stride, so no block of time reveals it. At another phase, it would have
        passed for a change in the unknowns.
        """
        left = np.zeros_like(self.errors)
        left[self.is_used] = self._weights * self._errors_left
        shifts = np.linspace(0, len(left), _SHIFTS + 2, dtype=int)[1:-1]
        scores = np.array([np.roll(left, shift, axis=0)[self.is_used] for shift in shifts]) @ self._design
        return np.asarray(np.mean(np.linalg.solve(self._information, scores.T) ** 2, axis=1))

    @cached_property
    def sampling_variance(self) -> Floats:
        """Each unknown's variance, from leaving out one block of time after another.

        It is at least what independent errors would give, which is the prior's for what the log does not show.
        """
        errors = self.errors[self.is_used]
        whole_score = self._design.T @ (self._weights * errors)
        changes = []
        for block in np.array_split(np.arange(len(errors)), BLOCKS):
            weighted = self._design[block].T * self._weights[block]
            information = self._information - weighted @ self._design[block]
            changes.append(np.linalg.solve(information, whole_score - weighted @ errors[block]))
        jackknife = (BLOCKS - 1) * np.var(changes, axis=0)
        return np.asarray(np.maximum(jackknife, np.diag(np.linalg.inv(self._information))))


def is_worse(block_losses: Floats, best_block_losses: Floats) -> bool:
    """Return whether one fit is worse than another, by a paired t-test over the blocks."""
    excess = block_losses - best_block_losses
    return bool(excess.mean() > T_QUANTILE * excess.std(ddof=1) / np.sqrt(BLOCKS))
