"""How far a replay is pulled toward the log at each tick.

This is a Kalman filter's gain. Its covariance follows a crude model, in which each speed drifts at random, since only
the balance between the sensors depends on it. The prediction itself is the task's own physics.
"""

from collections.abc import Callable

import mujoco
import numpy as np

from simgate.arrays import Floats

_DRIFT_PER_ROOT_S = {"joint": 2.0, "linear": 0.1, "angular": 0.6}
"""How fast the error in each kind of speed is taken to grow, in rad/s or m/s."""
_POSITION_SHARE = 0.5
"""The error in a position that is unrelated to its speed's, as a share of what that error moves it in a tick."""
_SPEED_MEMORY = 0.8
_POSITION_MEMORY = 0.95
"""The share of an error that outlasts a tick. Below 1, it keeps what no sensor sees, such as the heading, at rest."""
_START_ERROR = 0.3
"""How far the first state may be from the task's own start, in any unit."""
UNTRUSTED = 1e6
"""The noise of a reading that must not steer the replay."""


class Observer:
    """The gain at each tick, for readings with a certain noise."""

    def __init__(
        self, model: mujoco.MjModel, period_s: float, noise: Floats, jacobian_at: Callable[[int], Floats]
    ) -> None:
        """Prepare the filter. `noise` is (ticks, channels), and `jacobian_at(tick)` is (channels, 2 * dofs)."""
        self._noise = noise
        self._jacobian_at = jacobian_at
        self._gains: list[Floats] = []

        drift = np.diag(_speed_drifts(model) ** 2 * period_s)
        identity = np.eye(model.nv)
        self._transition = np.kron([[_POSITION_MEMORY, period_s], [0, _SPEED_MEMORY]], identity)
        position_drift = drift * period_s**2 * (1 / 4 + _POSITION_SHARE**2)
        self._process_noise = np.block([[position_drift, drift * period_s / 2], [drift * period_s / 2, drift]])
        self._covariance = self._process_noise

    def gain(self, tick: int) -> Floats:
        """Return the matrix that turns the error of each channel into a nudge, (2 * dofs, channels)."""
        while len(self._gains) <= tick:
            self._advance()
        return self._gains[tick]

    def start_gain(self) -> Floats:
        """Return the gain that moves the task's own start, which may be far off, to the log's first readings."""
        return self._gain_for(_START_ERROR**2 * np.eye(len(self._covariance)), 0)

    def _gain_for(self, covariance: Floats, tick: int) -> Floats:
        jacobian = self._jacobian_at(tick)
        seen = jacobian @ covariance
        error_covariance = seen @ jacobian.T + np.diag(self._noise[tick] ** 2)
        return np.asarray(np.linalg.solve(error_covariance, seen).T, np.float64)

    def _advance(self) -> None:
        tick = len(self._gains)
        gain = self._gain_for(self._covariance, tick)
        self._gains.append(gain)
        corrected = self._covariance - gain @ self._jacobian_at(tick) @ self._covariance
        corrected = (corrected + corrected.T) / 2
        self._covariance = self._transition @ corrected @ self._transition.T + self._process_noise


def _speed_drifts(model: mujoco.MjModel) -> Floats:
    drifts = np.full(model.nv, _DRIFT_PER_ROOT_S["joint"])
    for kind, first_dof in zip(model.jnt_type, model.jnt_dofadr, strict=True):
        if kind == mujoco.mjtJoint.mjJNT_SLIDE:
            drifts[first_dof] = _DRIFT_PER_ROOT_S["linear"]
        if kind == mujoco.mjtJoint.mjJNT_FREE:
            drifts[first_dof : first_dof + 3] = _DRIFT_PER_ROOT_S["linear"]
            drifts[first_dof + 3 : first_dof + 6] = _DRIFT_PER_ROOT_S["angular"]
    return drifts
