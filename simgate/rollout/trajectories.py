"""The trajectories that are kept: those of the failures, and of a sample of the rest."""

import io
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from simgate.rollout.traces import Trace

_SUFFIX = ".1.npy"
"""With the format's version. A file holds one structured value, with a field of (ticks, ...) for each signal."""


class Trajectories:
    """No decision rests on one, so one that cannot be written or read is only absent."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, key: str, final_state: str) -> Path:
        return self._folder / key[:2] / f"{key}-{final_state[:8]}{_SUFFIX}"

    def add(self, key: str, final_state: str, trace: Trace) -> None:
        kind = [(name, values.dtype, values.shape) for name, values in trace.items()]
        path, data = self.path(key, final_state), io.BytesIO()
        np.save(data, np.array(tuple(trace.values()), kind), allow_pickle=False)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.getbuffer())

    def get(self, key: str, final_state: str) -> Trace | None:
        try:
            found = np.load(self.path(key, final_state), allow_pickle=False, max_header_size=1 << 20)
        except (OSError, ValueError, EOFError):
            return None
        return {name: found[name] for name in found.dtype.names}

    def trim(self, most_bytes: float) -> None:
        """The oldest go first."""
        files = []
        for folder in self._folder.glob("*/"):
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                files += [(entry.stat().st_mtime, entry.stat().st_size, entry.path) for entry in entries]
        for _, size, path in sorted(files, reverse=True):
            if (most_bytes := most_bytes - size) < 0:
                Path(path).unlink(missing_ok=True)
