"""What an episode depends on, apart from its draw and its checkpoint."""

import importlib.util
import pkgutil
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from simgate import __version__
from simgate.hashing import files_in, hash_file, hash_value
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.engines import find_engine
from simgate.rollout.opengl import asked_backend
from simgate.rollout.safety import Cell
from simgate.settings import CellSettings, Settings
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
    cell: CellSettings = CellSettings()
    opengl: str = ""
    retry: str = ""
    """Changes after a rollout that left errors, so that DVC does not keep them."""

    @property
    def rules(self) -> Cell:
        cell = self.cell
        zones = sorted((zone.x_m, zone.y_m, zone.z_m) for zone in cell.keep_out.values())
        return Cell(cell.near_m, cell.near_miss_m, zones, **cell.safety_layer.limits)

    def context(self, checkpoint: Checkpoint) -> str:
        machine = [self.engine, self.device, self.versions, self.code_sha256, self.opengl if checkpoint.looks else ""]
        return hash_value([*machine, vars(self.rules), checkpoint.task, checkpoint.sha256])[:32]


def find_runtime(settings: Settings, engine_name: str | None = None, retry: str = "") -> Runtime:
    engine = find_engine(engine_name or settings.rollout.engine)
    return Runtime(
        engine=engine.name,
        versions={"simgate": __version__, **engine.versions(), "platform": f"{platform.system()} {platform.machine()}"},
        device=engine.device(),
        repeats=engine.repeats,
        code_sha256=hash_code(_EPISODE_CODE),
        cell=settings.cell,
        opengl=asked_backend(),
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
