"""Hashes of simgate's own code. The version number alone would miss an edit."""

import importlib.util
import pkgutil
from collections.abc import Iterable
from pathlib import Path

from simgate.hashing import files_in, hash_file, hash_value


def hash_episode_code() -> str:
    """Of what runs an episode, the built-in tasks and their models included."""
    return _hash_code(("faults", "hashing", "isaac_tasks", "policies", "rollout", "tasks"))


def hash_all_code() -> str:
    package = Path(__file__).parents[1]
    ours = {module.name for module in pkgutil.iter_modules([str(package)])} - {"template"}
    return _hash_code(sorted(ours | {"isaac_tasks", "stages", "flows"}))


def _hash_code(parts: Iterable[str]) -> str:
    """Modules and packages of simgate, without importing them."""
    hashes = {}
    for part in parts:
        found = importlib.util.find_spec(f"simgate.{part}")
        assert found and found.origin
        source = Path(found.origin)
        for file in files_in(source.parent) if found.submodule_search_locations else [source]:
            hashes[f"{part}/{file.relative_to(source.parent).as_posix()}"] = hash_file(file)
    return hash_value(hashes)
