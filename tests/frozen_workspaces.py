"""The workspaces that released versions of simgate wrote. frozen/make_workspaces.py says what is in each."""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent / "frozen"
RELEASES = sorted(folder.name for folder in FOLDER.glob("[0-9]*/"))
GATED = ("own-task", "built-in-task")
"""Those with a ship, an approval, a waiver, a dataset, an archive and MLflow."""


@dataclass(frozen=True)
class Frozen:
    root: Path
    answers: dict
    """What the release said about it."""

    @property
    def decisions(self):
        """A ship, a hold for a weakening, a ship under a waiver, and trials that did not pass."""
        return self.answers["decisions"]

    def evidence(self):
        """Return the content of each file that is only ever added."""
        folders = ("decisions", "ledger", "fleet", "datasets")
        return {path: path.read_bytes() for name in folders for path in (self.root / name).rglob("*") if path.is_file()}


def thaw(name, folder, release=RELEASES[0]):
    with tarfile.open(FOLDER / release / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return Frozen(folder / name, json.loads((FOLDER / release / f"{name}.json").read_text()))
