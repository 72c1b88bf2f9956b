"""What an episode depends on, apart from its draw and its checkpoint."""

import importlib.util
import pkgutil
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from simgate import __version__
from simgate.hashing import files_in, hash_file, hash_value
from simgate.rollout.engines import find_engine
from simgate.storage import Record

_EPISODE_CODE = ("faults", "hashing", "isaac_tasks", "policies", "rollout", "tasks")


class Code(Record):
    """The simgate that runs the stages. DVC does not notice an upgrade by itself."""

    version: str
    sha256: str


class Runtime(Record):
    engine: str
    device: str
    repeats: Literal["exact", "statistical"]
    versions: dict[str, str]
    code_sha256: str
    """Of the code that runs an episode, the tasks and their models included."""
    retry: str = ""
    """Changes after a rollout that left errors, so that DVC does not keep them."""

    def context(self, task: str, checkpoint_sha256: str) -> str:
        return hash_value([self.engine, self.device, self.versions, self.code_sha256, task, checkpoint_sha256])[:32]


def find_runtime(engine_name: str, retry: str = "") -> Runtime:
    engine = find_engine(engine_name)
    return Runtime(
        engine=engine.name,
        versions={"simgate": __version__, **engine.versions(), "platform": f"{platform.system()} {platform.machine()}"},
        device=engine.device(),
        repeats=engine.repeats,
        code_sha256=hash_code(_EPISODE_CODE),
        retry=retry,
    )


def hash_all_code() -> str:
    package = Path(__file__).parents[1]
    ours = {module.name for module in pkgutil.iter_modules([str(package)])} - {"template"}
    return hash_code(sorted(ours | {"isaac_tasks", "stages", "flows"}))


def hash_code(parts: Iterable[str]) -> str:
    """Hash modules and packages of simgate, without importing them. The version number alone would miss an edit."""
    hashes = {}
    for part in parts:
        found = importlib.util.find_spec(f"simgate.{part}")
        assert found and found.origin
        source = Path(found.origin)
        for file in files_in(source.parent) if found.submodule_search_locations else [source]:
            hashes[f"{part}/{file.relative_to(source.parent).as_posix()}"] = hash_file(file)
    return hash_value(hashes)
