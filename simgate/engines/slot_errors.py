"""An exception in the user's code for one episode ends that episode as an error, and leaves the others running."""

from collections.abc import Callable, Iterable
from typing import Any

from simgate.arrays import Ints
from simgate.engines.task_code import describe_user_error


class SlotErrors(dict[int, str]):
    """The error message of each slot that has one, as `Tick.errors` has them."""

    def forget(self, slots: Ints) -> None:
        """Clear the errors of slots that begin a new episode."""
        if not self:
            return
        for slot in slots.tolist():
            self.pop(slot, None)

    def without_error(self, slots: Ints) -> Ints:
        """Return those of the slots that have no error."""
        if not self:
            return slots
        return slots[[slot not in self for slot in slots.tolist()]]

    def call_for_each(self, call: Callable[..., None], slots: Ints, *arguments: Iterable[Any]) -> None:
        """Call `call` with each slot and its item of each argument, and record what it raises as that slot's error."""
        for slot, *slot_arguments in zip(slots.tolist(), *arguments, strict=True):
            try:
                call(slot, *slot_arguments)
            except Exception as error:
                self[slot] = f"the task failed: {describe_user_error(error)}"
