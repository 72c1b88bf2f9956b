"""Call policies on the host, and find out which episodes each of their failures belongs to."""

from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import SimgateError, describe_error
from simgate.policies.base import Policy, ServerLost, SomeFailed
from simgate.rollout.loop.monitored_env import select_rows
from simgate.tasks.spec import Actions

_MACHINE_ERRORS = (ServerLost, OSError, MemoryError, ImportError)
"""When a policy raises one of these, the machine that it runs on is to blame, and not the policy."""


@dataclass(frozen=True)
class PolicyFailure:
    """Why a policy gave an episode no usable action."""

    message: str
    is_crash: bool
    """Whether it is the policy's own doing, and so the episode's result. Otherwise the episode is an error."""


class PolicyCaller:
    """Calls policies, and collects their failures by slot. Only a slot's first failure is kept.

    Each method's `role` names the policy in messages, as `policy` or `expert`.
    """

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._failures: dict[int, PolicyFailure] = {}

    def take_failures(self) -> dict[int, PolicyFailure]:
        """Return the failures since the last call, by slot."""
        failures = self._failures
        self._failures = {}
        return failures

    def reset(self, policy: Policy, slot: int, seed: int) -> None:
        """Start an episode for the policy."""
        try:
            policy.reset(slot, seed)
        except Exception as error:
            self.record_exception(slot, "policy", error)

    def act(self, policy: Policy, slots: Ints, observations: Observations, role: str) -> Floats:
        """Return the policy's actions. The row of a slot for which it raised is not to be used."""
        try:
            return policy.act(slots, observations)
        except SomeFailed as failure:
            actions = failure.actions
            errors_by_row = failure.errors
        except Exception as error:
            if len(slots) > 1 and not policy.stateful:
                return self._act_slot_by_slot(policy, slots, observations, role, error)
            actions = np.zeros((len(slots), self._actions.size))
            errors_by_row = dict.fromkeys(range(len(slots)), error)
        for row, cause in errors_by_row.items():
            self.record_exception(int(slots[row]), role, cause)
        return actions

    def _act_slot_by_slot(
        self, policy: Policy, slots: Ints, observations: Observations, role: str, batch_error: Exception
    ) -> Floats:
        """Repeat a call that raised `batch_error` for each slot alone, so that only the slots that raise are lost."""
        single_rows = np.arange(len(slots))[:, None]
        actions = np.concatenate(
            [self.act(policy, slots[row], select_rows(observations, row), role) for row in single_rows]
        )
        if self._failures.keys().isdisjoint(slots.tolist()):
            # No slot raised a second time, so the policy raises by chance. That must not go unnoticed.
            self.record_exception(int(slots[0]), role, batch_error)
        return actions

    def check(self, slots: Ints, actions: Floats, role: str) -> None:
        """Record a crash for each action that is not finite or, in a discrete task, is not one of the choices."""
        limits = self._actions
        usable: Bools = np.isfinite(actions)
        if limits.discrete:
            usable &= (actions == np.rint(actions)) & (actions >= limits.low) & (actions <= limits.high)
        if usable.all():
            return
        for row in np.flatnonzero(~usable.all(axis=1)):
            column = int(usable[row].argmin())
            if limits.discrete:
                flaw = "none of the task's choices"
            elif np.isnan(actions[row, column]):
                flaw = "NaN"
            else:
                flaw = "infinite"
            message = f"the {role} returned an action whose value {column} is {flaw}"
            self._failures.setdefault(int(slots[row]), PolicyFailure(message, is_crash=True))

    def record_exception(self, slot: int, role: str, error: Exception) -> None:
        """Record what a policy raised: as an error if the machine is to blame, and otherwise as a crash."""
        verb = "failed:" if isinstance(error, SimgateError) else "raised"
        message = f"the {role} {verb} {describe_error(error)}"
        machine_is_to_blame = isinstance(error, _MACHINE_ERRORS) or "out of memory" in str(error).lower()
        self._failures.setdefault(slot, PolicyFailure(message, is_crash=not machine_is_to_blame))
