"""Pass a whole logged signal through a fault's own class."""

from typing import Any

import numpy as np

from simgate.arrays import Floats
from simgate.diagnosis.models.base import Guess
from simgate.diagnosis.request import Candidate
from simgate.tasks.spec import TaskSpec

_ONLY_SLOT = np.array([0])


def through_fault(candidate: Candidate, guess: Guess, signal: Floats, spec: TaskSpec) -> Floats:
    """Return a signal, (ticks, width), as the candidate's `SignalFault` leaves it."""
    fault_class: Any = spec.faults[candidate.fault]
    columns = list(spec.actions.gripper) if fault_class.acts_on == "gripper" else slice(None)
    is_action = fault_class.acts_on != "observation"
    rest = np.array(spec.actions.rest)[columns] if is_action else np.zeros(signal.shape[1])
    fault = fault_class(1, len(signal), spec.period_s, rest, is_action and spec.actions.discrete)
    fault.reset(0, fault_class.filled(guess.values), np.random.default_rng(guess.variant))

    changed = signal.copy()
    in_force = range(len(signal))[guess.rows]
    for tick in range(len(signal)):
        since = tick - guess.onset if tick in in_force else -1
        answer = fault.apply(_ONLY_SLOT, np.array([tick]), np.array([since]), signal[[tick]][:, columns])
        if since >= 0:
            changed[tick, columns] = answer[0]
    return changed
