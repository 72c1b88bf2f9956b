"""Unpack the workspaces that released versions of simgate wrote. tests/frozen/make_workspaces.py describes each."""

import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.paths import PROJECT

FOLDER = PROJECT / "tests" / "frozen"
RELEASES = sorted(folder.name for folder in FOLDER.glob("[0-9]*/"))
GATED = ("own-task", "built-in-task")
"""The workspaces with a ship, an approval, a waiver, a dataset, an archive and MLflow."""


@dataclass(frozen=True)
class Frozen:
    """An unpacked workspace of an earlier release."""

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
    """Unpack a frozen workspace into `folder`."""
    with tarfile.open(FOLDER / release / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return Frozen(folder / name, json.loads((FOLDER / release / f"{name}.json").read_text()))
