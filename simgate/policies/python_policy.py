"""Run a function or a class from one of the checkpoint's Python files as a policy."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simgate.arrays import INSTRUCTION, Floats, Ints, Observations
from simgate.policies.base import BLOCK_SIZE, PolicySpec, act_in_blocks
from simgate.system.hashing import hash_value, random_stream


class EpisodePolicy:
    """An entry that is called with one episode's observations. A class gets a new instance for each episode."""

    stateful = True
    gains_from_batches = False

    def __init__(self, entry: Any, spec: PolicySpec) -> None:
        self._entry = entry
        self._spec = spec
        self._is_class = inspect.isclass(entry)
        self._takes_rng = self._is_class and "rng" in inspect.signature(entry).parameters
        self._callables_by_slot: dict[int, Callable[[Observations], object]] = {}

    def reset(self, slot: int, seed: int) -> None:
        """Give the slot the function, or a new instance of the class."""
        if self._takes_rng:
            self._callables_by_slot[slot] = self._entry(rng=random_stream(seed, "policy"))
        elif self._is_class:
            self._callables_by_slot[slot] = self._entry()
        else:
            self._callables_by_slot[slot] = self._entry

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Call the entry once for each slot, with a copy of that slot's observations."""
        names = self._spec.names

        def act_for_slot(row: int, slot: int) -> object:
            return self._callables_by_slot[slot]({name: _copy_of(observations[name][row]) for name in names})

        return self._spec.each_alone(slots, act_for_slot)


class BatchedPolicy:
    """An entry that is called with many episodes' observations at once. It may keep no state."""

    stateful = False

    def __init__(self, entry: Any, spec: PolicySpec) -> None:
        self._callable: Any = entry() if inspect.isclass(entry) else entry
        self._spec = spec

    def reset(self, slot: int, seed: int) -> None:
        """Do nothing, since there is no state."""

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Call the entry with `BLOCK_SIZE` rows at a time."""
        names = self._spec.names

        def act_for_rows(rows: Ints) -> object:
            inputs: dict[str, Any] = {name: observations[name][rows] for name in names}
            if self._spec.takes_instruction:
                inputs[INSTRUCTION] = inputs[INSTRUCTION].tolist()  # Tokenisers take a list, and no array.
            return self._callable(inputs)

        return act_in_blocks(act_for_rows, len(slots), BLOCK_SIZE, self._spec)


def _copy_of(observation: Any) -> Any:
    return observation if isinstance(observation, str) else observation.copy()


def load_python(spec: PolicySpec) -> EpisodePolicy | BatchedPolicy:
    """Import the checkpoint's entry, and return it as a policy."""
    return wrap_as_policy(_import_entry(spec), spec)


def wrap_as_policy(entry: Any, spec: PolicySpec) -> EpisodePolicy | BatchedPolicy:
    """Wrap a function or a class as a policy."""
    if spec.batched:
        return BatchedPolicy(entry, spec)
    return EpisodePolicy(entry, spec)


def _import_entry(spec: PolicySpec) -> Any:
    """Import the function or class that `spec.entry` names.

    The modules that it imports from its folder are then taken out of `sys.modules`, because another checkpoint may have
    files of the same names.
    """
    file, name = spec.entry.rsplit(":", 1)
    path = Path(spec.folder) / file
    module_name = "checkpoint_" + hash_value(str(path))[:12]
    module_spec = importlib.util.spec_from_file_location(module_name, path)
    if module_spec is None or module_spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[module_name] = module

    modules_before = set(sys.modules)
    bytecode_setting = sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # Cached bytecode is not hashed, and can outlive an edit made within a second.
    try:
        module_spec.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = bytecode_setting
        new_modules = set(sys.modules) - modules_before
        # List them all before deleting any: a namespace package looks up its parent to give its path.
        siblings = [key for key in new_modules if _is_in_folder(sys.modules[key], spec.folder)]
        for key in siblings:
            del sys.modules[key]
        sys.path.remove(str(path.parent))
    return getattr(module, name)


def _is_in_folder(module: object, folder: str) -> bool:
    attributes = getattr(module, "__dict__", {})
    if attributes.get("__file__"):
        return Path(attributes["__file__"]).is_relative_to(folder)
    return any(Path(path).is_relative_to(folder) for path in attributes.get("__path__", []))
