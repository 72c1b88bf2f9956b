"""A hash of simgate's own source, which tells two builds of one version apart.

It names the build in a record, and tells DVC and a Ray cluster that the code has changed. No key or id of the evidence
may depend on it: those use the declared versions.
"""

import importlib.util
import pkgutil
from pathlib import Path

from simgate.system.hashing import files_in, hash_file, hash_value


def hash_all_code() -> str:
    """Hash the modules and packages of simgate, without importing them."""
    package = Path(__file__).parents[1]
    parts = {module.name for module in pkgutil.iter_modules([str(package)])} - {"template"}
    hashes = {}
    for part in sorted(parts | {"isaac_tasks", "stages", "flows"}):
        spec = importlib.util.find_spec(f"simgate.{part}")
        assert spec and spec.origin
        source = Path(spec.origin)
        folder = str(source.parent)
        is_package = bool(spec.submodule_search_locations)
        files = files_in(source.parent) if is_package else [source]
        for file in files:
            hashes[part + str(file).removeprefix(folder)] = hash_file(file)
    return hash_value(hashes)
