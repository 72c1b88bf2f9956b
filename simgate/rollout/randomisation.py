"""The fault values that a training environment draws from. It is read with no more than a rollout worker imports."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from simgate.errors import InputError, describe
from simgate.faults.base import Draw, FaultDraw
from simgate.hashing import derive_seed
from simgate.rollout.safety import Cell
from simgate.tasks.source import Source

FILE, FORMAT = "randomisation.json", 1


@dataclass(frozen=True)
class Randomisation:
    task: Source
    builds: Sequence[str]
    observations: Sequence[str]
    """Those that the learner takes, in order."""
    looks: bool
    cell: Cell
    violation_limits: Mapping[str, float]
    draws: Sequence[tuple[str, Draw]]
    """Each with its scenario. Their seeds are not used."""

    def episode(self, seed: int, number: int) -> tuple[str, Draw]:
        """One of the draws with a start, and noise, of its own. No evaluation has a seed of the purpose `data`."""
        own = derive_seed("data", "training", seed, number)
        scenario, draw = self.draws[derive_seed(own, "draw") % len(self.draws)]
        return scenario, replace(draw, seed=own)

    def encode(self, folder: Path) -> bytes:
        """A team's task is named by its path from the `folder` that the file goes in."""
        paths = {key: os.path.relpath(path, folder) for key in ("folder", "root") if (path := getattr(self.task, key))}
        return json.dumps({"format": FORMAT, **vars(self), "task": vars(self.task) | paths}, default=vars).encode()

    @classmethod
    def read(cls, given: Path) -> "Randomisation":
        path = (given if given.is_file() else given / FILE).absolute()
        if not path.is_file():
            raise InputError(f"There is no {path}. `simgate dataset randomise` writes one, and `dvc pull` fetches it.")
        try:
            found = json.loads(path.read_bytes())
            if (stated := found.pop("format")) != FORMAT:
                raise InputError(f"{path} has format {stated}, and this simgate reads {FORMAT}. Upgrade simgate.")
            task = found["task"]
            task |= {key: os.path.normpath(path.parent / task[key]) for key in ("folder", "root") if task[key]}
            draws = [
                (name, Draw(0, tuple(FaultDraw(**fault) for fault in draw["faults"]), draw["time_limit_s"]))
                for name, draw in found["draws"]
            ]
            return cls(**found | {"task": Source(**task), "cell": Cell(**found["cell"]), "draws": draws})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged, or is no randomisation: {describe(error)}") from error
