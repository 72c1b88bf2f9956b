"""The file of fault values that a training environment draws from.

Reading it takes no more imports than a rollout worker has.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from simgate.errors import InputError, describe_error
from simgate.faults.base import Draw, FaultDraw
from simgate.rollout.loop.safety import CellRules
from simgate.system.hashing import derive_seed
from simgate.tasks.source import TaskSource
from simgate.workspace.formats import Migrations, migrated

RANDOMISATION_FILE = "randomisation.json"
FORMAT = 1
_MIGRATIONS: Migrations[dict[str, Any]] = {}


@dataclass(frozen=True)
class FaultUse:
    """A fault or a parameter of a scenario, without its values."""

    scenario_id: str
    name: str
    target: str
    after: str = ""
    """The event that its onset counts from, or empty for the episode's start."""


@dataclass(frozen=True)
class Randomisation:
    """A task, what a learner observes of it, and the draws that its training episodes are sampled from."""

    task: TaskSource
    builds: Sequence[str]
    observations: Sequence[str]
    """The observations that the learner takes, in order."""
    uses_images: bool
    """Whether any of those is an image."""
    cell: CellRules
    violation_limits: Mapping[str, float]
    draws: Sequence[tuple[str, Draw]]
    """Each draw with the id of its scenario. Their seeds are not used."""

    def draw_episode(self, seed: int, number: int) -> tuple[str, Draw]:
        """Return the scenario and the draw of a learner's episode with this number.

        It is one of `draws` with a new seed, and so with a start state and noise of its own. That seed has the purpose
        `data`, which no evaluation uses.
        """
        episode_seed = derive_seed("data", "training", seed, number)
        scenario, draw = self.draws[derive_seed(episode_seed, "draw") % len(self.draws)]
        return scenario, replace(draw, seed=episode_seed)

    def faults(self) -> list[FaultUse]:
        """Return each scenario's faults and parameters, once each."""
        uses = [
            FaultUse(scenario, fault.name, fault.target, fault.after)
            for scenario, draw in self.draws
            for fault in draw.faults
        ]
        return list(dict.fromkeys(uses))

    def encode(self, folder: Path) -> bytes:
        """Return the file's content. A workspace task is named by its path from the `folder` that the file goes in."""
        content = {
            "format": FORMAT,
            "task": _stored_task(self.task, folder),
            "builds": self.builds,
            "observations": self.observations,
            "looks": self.uses_images,
            "cell": self.cell.stored(),
            "violation_limits": self.violation_limits,
            "draws": [(scenario, _stored_draw(draw)) for scenario, draw in self.draws],
        }
        return json.dumps(content).encode()

    @classmethod
    def read(cls, file_or_folder: Path) -> "Randomisation":
        """Read a randomisation from its file, or from the folder that contains the file."""
        path = file_or_folder if file_or_folder.is_file() else file_or_folder / RANDOMISATION_FILE
        path = path.absolute()
        if not path.is_file():
            raise InputError(f"There is no {path}. `simgate dataset randomise` writes one, and `dvc pull` fetches it.")
        try:
            content = json.loads(path.read_bytes())
            content = migrated(content, content["format"], FORMAT, _MIGRATIONS, path)
            return cls(
                task=_read_task(content["task"], path.parent),
                builds=content["builds"],
                observations=content["observations"],
                uses_images=content["looks"],
                cell=CellRules.from_stored(content["cell"]),
                violation_limits=content["violation_limits"],
                draws=[(scenario, _read_draw(draw)) for scenario, draw in content["draws"]],
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged, or is not a randomisation: {describe_error(error)}") from error


def _stored_draw(draw: Draw) -> dict[str, object]:
    """Return a draw as format 1 has it, though only its faults and its time limit are read back."""
    faults = [fault.stored() for fault in draw.faults]
    return {"seed": draw.seed, "faults": faults, "time_limit_s": draw.time_limit_s, "waiting": [], "variant": ""}


def _read_draw(stored: Mapping[str, Any]) -> Draw:
    faults = tuple(FaultDraw.from_stored(fault) for fault in stored["faults"])
    return Draw(seed=0, faults=faults, time_limit_s=stored["time_limit_s"])


def _stored_task(task: TaskSource, folder: Path) -> dict[str, object]:
    """Return the task with its paths relative to `folder`. A built-in task's paths are empty, and stay so."""
    stored: dict[str, object] = {
        "name": task.name,
        "kind": task.kind,
        "folder": task.folder and os.path.relpath(task.folder, folder),
        "root": task.root and os.path.relpath(task.root, folder),
        "binding": task.binding,
    }
    if task.plugins:
        stored["plugins"] = os.path.relpath(task.plugins, folder)
    return stored


def _read_task(stored: Mapping[str, Any], folder: Path) -> TaskSource:
    return TaskSource(
        name=stored["name"],
        kind=stored["kind"],
        folder=stored["folder"] and os.path.normpath(folder / stored["folder"]),
        root=stored["root"] and os.path.normpath(folder / stored["root"]),
        binding=stored["binding"],
        plugins=os.path.normpath(folder / stored["plugins"]) if "plugins" in stored else "",
    )
