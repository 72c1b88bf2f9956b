"""The trajectories that are kept: those of the failures, and of a sample of the rest."""

import os
from contextlib import suppress
from pathlib import Path

from simgate.rollout.loop.traces import Trace, unpack

_SUFFIX = ".1.npy"
"""With the format's version."""


class TrajectoryStore:
    """No decision rests on one, so one that cannot be written or read is only absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, key: str, final_state: str) -> Path:
        return self._folder / key[:2] / f"{key}-{final_state[:8]}{_SUFFIX}"

    def add(self, key: str, final_state: str, packed: bytes) -> None:
        path = self.path(key, final_state)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(packed)

    def get(self, key: str, final_state: str) -> Trace | None:
        try:
            return unpack(self.path(key, final_state).read_bytes())
        except (OSError, ValueError, EOFError):
            return None

    def trim(self, most_bytes: float) -> None:
        """The oldest go first."""
        files = []
        for folder in self._folder.glob("*/"):
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                files += [(entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in entries]
        for _, size, path in sorted(files, reverse=True):
            if (most_bytes := most_bytes - size) < 0:
                Path(path).unlink(missing_ok=True)
