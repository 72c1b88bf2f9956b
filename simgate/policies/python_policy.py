"""A function or class in a Python file of the checkpoint."""

import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simgate.arrays import Floats, Ints, Observations
from simgate.policies.base import BLOCK, PolicySpec, in_blocks
from simgate.system.hashing import hash_value, stream


def _load(spec: PolicySpec) -> Any:
    """Import the entry. Its sibling modules stay its own, though another checkpoint has files of the same names."""
    file, name = spec.entry.rsplit(":", 1)
    path = Path(spec.folder) / file
    found = importlib.util.spec_from_file_location(f"checkpoint_{hash_value(str(path))[:12]}", path)
    if found is None or found.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = importlib.util.module_from_spec(found)
    sys.modules[found.name] = module
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(path.parent))
    sys.dont_write_bytecode = True  # Cached bytecode is not hashed, and can outlive an edit made within a second.
    try:
        found.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        for added in [key for key in set(sys.modules) - before if _lies_in(sys.modules[key], spec.folder)]:
            del sys.modules[added]
        sys.path.remove(str(path.parent))
    return getattr(module, name)


def _lies_in(module: object, folder: str) -> bool:
    attributes = getattr(module, "__dict__", {})
    places = [attributes["__file__"]] if attributes.get("__file__") else list(attributes.get("__path__", []))
    return any(Path(place).is_relative_to(folder) for place in places)


class EpisodePolicy:
    """Called with one episode's observations. A class gets a new instance for each episode."""

    stateful = True

    def __init__(self, entry: Any, spec: PolicySpec) -> None:
        self._entry, self._spec, self._is_class = entry, spec, inspect.isclass(entry)
        self._takes_rng = self._is_class and "rng" in inspect.signature(entry).parameters
        self._callables: dict[int, Callable[[Observations], object]] = {}

    def reset(self, slot: int, seed: int) -> None:
        if self._takes_rng:
            self._callables[slot] = self._entry(rng=stream(seed, "policy"))
        else:
            self._callables[slot] = self._entry() if self._is_class else self._entry

    def act(self, slots: Ints, seen: Observations) -> Floats:
        names = self._spec.names
        return self._spec.each_alone(
            slots, lambda row, slot: self._callables[slot]({name: seen[name][row].copy() for name in names})
        )


class BatchedPolicy:
    """Called with many episodes' observations at once. It keeps no state."""

    stateful = False

    def __init__(self, entry: Any, spec: PolicySpec) -> None:
        self._call: Any = entry() if inspect.isclass(entry) else entry
        self._spec = spec

    def reset(self, slot: int, seed: int) -> None:
        pass

    def act(self, slots: Ints, seen: Observations) -> Floats:
        names = self._spec.names
        return in_blocks(
            lambda rows: self._call({name: seen[name][rows] for name in names}), len(slots), BLOCK, self._spec
        )


def load_python(spec: PolicySpec) -> EpisodePolicy | BatchedPolicy:
    return policy_from(_load(spec), spec)


def policy_from(entry: Any, spec: PolicySpec) -> EpisodePolicy | BatchedPolicy:
    return (BatchedPolicy if spec.batched else EpisodePolicy)(entry, spec)
