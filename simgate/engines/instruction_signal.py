"""Read a task's instruction from its environment: from a text observation, a key of the info, or a function."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from simgate.arrays import Texts
from simgate.engines.rules import INFO_PREFIX, look_up
from simgate.engines.task_code import load_entry
from simgate.errors import InputError, suggest
from simgate.system.devices import Slots
from simgate.tasks.source import TaskSource


def named_texts(observation: object, name: str = "") -> dict[str, str]:
    """Return the texts in one episode's observation. Nested keys are joined by dots."""
    if isinstance(observation, str):
        return {name or "observation": observation}
    if not isinstance(observation, Mapping | tuple):
        return {}
    parts = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
    texts: dict[str, str] = {}
    for key, part in parts:
        texts |= named_texts(part, f"{name}.{key}" if name else str(key))
    return texts


class InstructionSignal:
    """The latest instruction that the environment gave in each slot."""

    def __init__(self, source: TaskSource, size: int, text_names: Collection[str] = ()) -> None:
        """Find the signal. `text_names` are the text observations, and a single one is the default."""
        declared = source.binding.get("instruction")
        self.name = ""
        """The signal, or empty if the environment does not give the instruction."""
        if isinstance(declared, Mapping):
            self.name = declared["signal"]
        elif not declared and len(text_names) == 1:
            [self.name] = text_names
        self._texts: Texts = np.full(size, None, dtype=object)
        self._is_observed = self.name in text_names
        self._function: Callable[[Any], Any] | None = None
        if not self.name or self._is_observed:
            return
        if ".py:" in self.name:
            self._function = load_entry(source, self.name)
        elif not self.name.startswith(INFO_PREFIX) or source.kind == "mujoco":
            hint = suggest(self.name, text_names) if text_names else "It has none, so name a function, as FILE.py:NAME."
            raise InputError(f"instruction.signal: the task has no text observation '{self.name}'. {hint}")

    def reset(self, slots: Slots) -> None:
        """Forget the last episode of each slot."""
        self._texts[slots] = None

    def update(self, slots: Slots, env: Any, observation: object, info: Mapping[str, Any]) -> None:
        """Read the signal after a reset or a step. It is one text, or one for each slot. A step may leave it out."""
        if not self.name:
            return
        if self._is_observed:
            reading = named_texts(observation).get(self.name)
        elif self._function:
            reading = self._function(env)
        else:
            reading = look_up(info, self.name.removeprefix(INFO_PREFIX))
        previous = self._texts[slots]
        if reading is None and previous[0] is not None:
            return
        if reading is None:
            raise InputError(f"instruction.signal: {self.name} gave no text at the start of an episode")
        texts = [reading] * len(previous) if isinstance(reading, str) else reading
        is_sequence = isinstance(texts, list | tuple) or np.ndim(texts) == 1
        if not is_sequence or len(texts) != len(previous) or not all(isinstance(text, str) for text in texts):
            raise InputError(f"instruction.signal: {self.name} is {reading!r:.60}, and must be a text")
        self._texts[slots] = [str(text) for text in texts]

    def latest(self, slots: Slots) -> Texts | None:
        """Return the slots' instructions, or None if the environment gives none."""
        return self._texts[slots].copy() if self.name else None
