"""A file or a folder on this machine."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.sources.base import SourceFile, StillWriting
from simgate.system.hashing import files_in

QUIET_S = 1.0
"""A file in a folder is read once it has stood unchanged for this long."""


class FolderSource:
    def __init__(self, path: Path, root: Path | None = None) -> None:
        """Names are relative to `root`, where they lie inside it."""
        self._path, self._root = Path(os.path.normpath(path.absolute())), root

    def items(self) -> list[SourceFile]:
        if not self._path.is_dir():
            return [self._item(self._path, named=True)]
        return [self._item(file, named=False) for file in files_in(self._path)]

    @contextmanager
    def fetch(self, item: SourceFile) -> Iterator[Path]:
        path = self._file(item.name)
        before = path.stat()
        if not stat.S_ISREG(before.st_mode):
            raise InputError("it is not a regular file. Save it to disk first.")
        limits.check(before.st_size, limits.FILE_BYTES, "bytes")
        if not item.named:
            time.sleep(min(max(before.st_mtime + QUIET_S - time.time(), 0), QUIET_S) * (before.st_mtime < time.time()))
            if _open_for_writing(path):
                raise StillWriting("a program has it open for writing")
        try:
            yield path
        finally:  # What went wrong in reading a file that was changing says nothing about it.
            if _stamp(path.stat()) != _stamp(before):
                raise StillWriting("it changed while it was being read")

    def companion(self, name: str) -> bytes | None:
        if not (path := self._file(name)).is_file():
            return None
        limits.check(path.stat().st_size, limits.COMPANION_BYTES, f"bytes in {path.name}", "Is that the right file?")
        return path.read_bytes()

    def _file(self, name: str) -> Path:
        return self._root / name if self._root else Path(name)

    def _item(self, path: Path, named: bool) -> SourceFile:
        name = path.as_posix().removeprefix(f"{self._root}/") if self._root else path.as_posix()
        try:
            found = path.stat()
        except OSError:
            return SourceFile(name, "", named)  # Fetching it will say what is wrong.
        # A file system's clock is coarse, so a file that has just changed could change again and keep its times.
        return SourceFile(name, _stamp(found) if time.time() - found.st_ctime > 2 else "", named)


def _stamp(found: os.stat_result) -> str:
    return f"{found.st_size}/{found.st_mtime_ns}/{found.st_ctime_ns}/{found.st_ino}"


def _open_for_writing(path: Path) -> bool:
    """Linux refuses a read lease on such a file. Where it gives no leases, nothing is known."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    with path.open("rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The default signal of a broken lease would end us.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return _is_local(path)
        except OSError:
            return False
    return False


def _is_local(path: Path) -> bool:
    """NFS and SMB refuse a lease in the same way, merely because their server gave them none."""
    device = path.stat().st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    kinds = [row[row.index("-") + 1] for row in mounts if row[2] == f"{os.major(device)}:{os.minor(device)}"]
    return not any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)
