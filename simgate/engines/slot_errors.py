"""What a team's code raises for one episode ends that episode as an error, and leaves the others running."""

from collections.abc import Callable, Iterable
from typing import Any

from simgate.arrays import Ints
from simgate.engines.task_code import blame


class SlotErrors(dict[int, str]):
    """By slot: what went wrong, as a frame has it."""

    def forget(self, slots: Ints) -> None:
        for slot in slots.tolist() if self else ():
            self.pop(slot, None)

    def without_error(self, slots: Ints) -> Ints:
        return slots[[slot not in self for slot in slots.tolist()]] if self else slots

    def call_for_each(self, call: Callable[..., None], slots: Ints, *arguments: Iterable[Any]) -> None:
        for slot, *its_arguments in zip(slots.tolist(), *arguments, strict=True):
            try:
                call(slot, *its_arguments)
            except Exception as error:
                self[slot] = f"the task failed: {blame(error)}"
