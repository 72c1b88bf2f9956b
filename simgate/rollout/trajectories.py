"""The stored trajectories: those of the episodes that went wrong, and of a sample of the rest."""

import os
from contextlib import suppress
from pathlib import Path

from simgate.rollout.loop.buffers import Trace
from simgate.rollout.loop.traces import unpack

_SUFFIX = ".1.npy"
"""The 1 is the file's format."""


class TrajectoryStore:
    """A file for each retained trace.

    No decision rests on a trajectory, so one that cannot be written or read is simply absent.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, key: str, final_state: str) -> Path:
        """Return a trajectory's file. The final state tells apart two runs of an episode that did not repeat."""
        return self._folder / key[:2] / f"{key}-{final_state[:8]}{_SUFFIX}"

    def add(self, key: str, final_state: str, packed: bytes) -> None:
        """Store a trace that `traces.pack` has serialised."""
        path = self.path(key, final_state)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(packed)

    def get(self, key: str, final_state: str) -> Trace | None:
        """Return the episode's trace, or None if it is absent or damaged."""
        try:
            return unpack(self.path(key, final_state).read_bytes())
        except (OSError, ValueError, EOFError):
            return None

    def trim(self, max_bytes: float) -> None:
        """Delete the oldest trajectories until the rest fit in `max_bytes`."""
        files = []
        for folder in self._folder.glob("*/"):
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                files += [(entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in entries]
        spare_bytes = max_bytes
        for _, size_bytes, path in sorted(files, reverse=True):
            spare_bytes -= size_bytes
            if spare_bytes < 0:
                Path(path).unlink(missing_ok=True)
