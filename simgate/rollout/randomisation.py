"""The fault values that a training environment draws from. It is read with no more than a rollout worker imports."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simgate.errors import InputError, describe
from simgate.faults.base import Draw, FaultDraw
from simgate.rollout.loop.safety import CellRules
from simgate.system.hashing import derive_seed
from simgate.tasks.source import TaskSource
from simgate.workspace.formats import Migrations, migrated

FILE = "randomisation.json"
FORMAT = 1
_MIGRATIONS: Migrations[dict[str, Any]] = {}


@dataclass(frozen=True)
class Randomisation:
    task: TaskSource
    builds: Sequence[str]
    observations: Sequence[str]
    """Those that the learner takes, in order."""
    looks: bool
    cell: CellRules
    violation_limits: Mapping[str, float]
    draws: Sequence[tuple[str, Draw]]
    """Each with its scenario. Their seeds are not used."""

    def episode(self, seed: int, number: int) -> tuple[str, Draw]:
        """One of the draws with a start, and noise, of its own. No evaluation has a seed of the purpose `data`."""
        own = derive_seed("data", "training", seed, number)
        scenario, draw = self.draws[derive_seed(own, "draw") % len(self.draws)]
        return scenario, replace(draw, seed=own)

    def encode(self, folder: Path) -> bytes:
        """Return the file's content. A team's task is named by its path from the `folder` that the file goes in."""
        task = {
            "name": self.task.name,
            "kind": self.task.kind,
            "folder": self.task.folder and os.path.relpath(self.task.folder, folder),
            "root": self.task.root and os.path.relpath(self.task.root, folder),
            "binding": self.task.binding,
        } | ({"plugins": os.path.relpath(self.task.plugins, folder)} if self.task.plugins else {})
        content = {
            "format": FORMAT,
            "task": task,
            "builds": self.builds,
            "observations": self.observations,
            "looks": self.looks,
            "cell": self.cell.stored(),
            "violation_limits": self.violation_limits,
            "draws": [(scenario, _stored_draw(draw)) for scenario, draw in self.draws],
        }
        return json.dumps(content).encode()

    @classmethod
    def read(cls, given: Path) -> "Randomisation":
        path = (given if given.is_file() else given / FILE).absolute()
        if not path.is_file():
            raise InputError(f"There is no {path}. `simgate dataset randomise` writes one, and `dvc pull` fetches it.")
        try:
            content = json.loads(path.read_bytes())
            content = migrated(content, content["format"], FORMAT, _MIGRATIONS, path)
            return cls(
                task=_read_task(content["task"], path.parent),
                builds=content["builds"],
                observations=content["observations"],
                looks=content["looks"],
                cell=CellRules.from_stored(content["cell"]),
                violation_limits=content["violation_limits"],
                draws=[(scenario, _read_draw(draw)) for scenario, draw in content["draws"]],
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged, or is no randomisation: {describe(error)}") from error


def _stored_draw(draw: Draw) -> dict[str, object]:
    """Only the faults and the time limit are read. Format 1 has the other keys too."""
    faults = [fault.stored() for fault in draw.faults]
    return {"seed": draw.seed, "faults": faults, "time_limit_s": draw.time_limit_s, "waiting": [], "variant": ""}


def _read_draw(stored: Mapping[str, Any]) -> Draw:
    return Draw(0, tuple(map(FaultDraw.from_stored, stored["faults"])), stored["time_limit_s"])


def _read_task(stored: Mapping[str, Any], folder: Path) -> TaskSource:
    return TaskSource(
        name=stored["name"],
        kind=stored["kind"],
        folder=stored["folder"] and os.path.normpath(folder / stored["folder"]),
        root=stored["root"] and os.path.normpath(folder / stored["root"]),
        binding=stored["binding"],
        plugins=os.path.normpath(folder / stored["plugins"]) if "plugins" in stored else "",
    )
