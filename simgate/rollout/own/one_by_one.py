"""A batch of environments that the team's code steps one at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.rollout.own.code import blame
from simgate.rollout.own.layout import Layout, Raw
from simgate.rollout.probing import Extremes
from simgate.tasks.spec import TaskSpec


class OneByOne(ABC):
    """What that code raises ends one episode, as an error."""

    spec: TaskSpec
    notes: list[str]
    files: list[str]

    def __init__(self, layout: Layout, sample: Raw, size: int, looks: bool) -> None:
        self.size, self._layout, self._looks = size, layout, looks
        self._seen = {name: np.repeat(values, size, axis=0) for name, values in layout.split(sample, looks).items()}
        self._errors, self.extremes = dict[int, str](), Extremes()

    @abstractmethod
    def _start(self, slot: int, draw: Draw) -> None: ...

    @abstractmethod
    def _advance(self, slot: int, action: Floats) -> None: ...

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self._errors = {slot: error for slot, error in self._errors.items() if slot not in slots}
        self.extremes.reset(slots.tolist(), draws)
        self._each(self._start, slots, draws)

    def step(self, slots: Ints, actions: Floats) -> None:
        self._each(self._advance, slots, actions.copy())

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        raise NotImplementedError("its images come among its observations")

    def _each(self, call: Callable[[int, Any], None], slots: Ints, arguments: Any) -> None:
        for slot, argument in zip(slots.tolist(), arguments, strict=True):
            try:
                call(slot, argument)
            except Exception as error:
                self._errors[slot] = f"the task failed: {blame(error)}"

    def _keep(self, slot: int, raw: Raw) -> Observations:
        seen = self._layout.split(raw, self._looks)
        for name, values in seen.items():
            if values.shape[1:] != self._seen[name].shape[1:]:
                raise InputError(f"{name} had the shape {self._seen[name].shape[1:]}, and now has {values.shape[1:]}")
            self._seen[name][slot] = values[0]
        return seen

    def _observations(self, slots: Ints) -> tuple[Observations, Floats]:
        """And the values among them, side by side."""
        seen = {name: values[slots] for name, values in self._seen.items()}
        return seen, np.column_stack([np.zeros(len(slots)), *(seen[name] for name in self.spec.observations)])
