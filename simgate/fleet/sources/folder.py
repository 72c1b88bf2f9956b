"""Ingest from a local file or folder."""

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
_CLOCK_RESOLUTION_S = 2
"""A file system's clock is coarse, so a file that changed this recently could change again and keep its times."""
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb")


class FolderSource:
    """A local file or folder, as a FileSource. Files inside `root` get names relative to it."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self._path = Path(os.path.normpath(path.absolute()))
        self._root = root

    def list_files(self) -> list[SourceFile]:
        """List the file itself, or every file below the folder."""
        if not self._path.is_dir():
            return [self._describe(self._path, named=True)]
        return [self._describe(path, named=False) for path in files_in(self._path)]

    @contextmanager
    def fetch(self, file: SourceFile) -> Iterator[Path]:
        """Yield the file's path. Raise StillWriting if it is open for writing, or changes while it is in use."""
        path = self._path_of(file.name)
        before = path.stat()
        if not stat.S_ISREG(before.st_mode):
            raise InputError("it is not a regular file. Save it to disk first.")
        limits.check(before.st_size, limits.FILE_BYTES, "bytes")
        if not file.is_named_directly:
            age_s = time.time() - before.st_mtime
            if 0 < age_s < QUIET_S:
                time.sleep(QUIET_S - age_s)
            if _is_open_for_writing(path):
                raise StillWriting("a program has it open for writing")
        try:
            yield path
        finally:  # An error in reading a file that was changing says nothing about the file, so this replaces it.
            if _stamp(path.stat()) != _stamp(before):
                raise StillWriting("it changed while it was being read")

    def companion(self, name: str) -> bytes | None:
        """Return the content of a small file, or None if it does not exist."""
        path = self._path_of(name)
        if not path.is_file():
            return None
        limits.check(path.stat().st_size, limits.COMPANION_BYTES, f"bytes in {path.name}", "Is that the right file?")
        return path.read_bytes()

    def _path_of(self, name: str) -> Path:
        return self._root / name if self._root else Path(name)

    def _describe(self, path: Path, named: bool) -> SourceFile:
        name = path.as_posix()
        if self._root:
            name = name.removeprefix(f"{self._root}/")
        try:
            status = path.stat()
        except OSError:
            return SourceFile(name, stamp="", is_named_directly=named)  # Fetching it will say what is wrong.
        has_reliable_times = time.time() - status.st_ctime > _CLOCK_RESOLUTION_S
        return SourceFile(name, stamp=_stamp(status) if has_reliable_times else "", is_named_directly=named)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size}/{status.st_mtime_ns}/{status.st_ctime_ns}/{status.st_ino}"


def _is_open_for_writing(path: Path) -> bool:
    """Ask for a read lease, which Linux refuses on such a file. Where there are no leases, return False."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    with path.open("rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # The default signal of a broken lease would end us.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            # NFS and SMB refuse a lease in the same way, merely because their server gave them none.
            return not _is_on_network(path)
        except OSError:
            return False
    return False


def _is_on_network(path: Path) -> bool:
    device = path.stat().st_dev
    device_number = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split()
        if fields[2] == device_number:
            file_system = fields[fields.index("-") + 1]
            if file_system.startswith(_NETWORK_FILE_SYSTEMS):
                return True
    return False
