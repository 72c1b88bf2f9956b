"""The temporary folder in which an actor on a Ray node keeps the files that it is sent, and its logs."""

import fcntl
import os
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from simgate.system.code_hash import hash_all_code

_FOLDER_PREFIX = "simgate-node-"


class NodeFolder:
    """The base of simgate's actors. A node has none of the workspace's files, so an actor is sent those it needs."""

    def __init__(self) -> None:
        _remove_abandoned_folders()
        self._folder = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX))
        self._folder_lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._folder_lock, fcntl.LOCK_EX)
        self._logs = self._folder / "logs"
        self._logs.mkdir()

    def identify(self) -> tuple[str, str]:
        """Return the node's name, and the hash of its simgate."""
        return socket.gethostname(), hash_all_code()

    def receive(self, path: str, offset: int, data: bytes, is_executable: bool) -> None:
        """Write one chunk of the sender's file at `path`. The chunks must arrive in order."""
        local_path = Path(self._local_path(path))
        local_path.parent.mkdir(parents=True, exist_ok=True)
        with local_path.open("ab" if offset else "wb") as file:
            file.write(data)
        if is_executable:
            local_path.chmod(0o700)

    def _local_path(self, path: str) -> str:
        """Return where a path of the sender's is on this node. The whole tree is mirrored, so relative paths work."""
        if not path:
            return path
        return str(self._folder / "files" / os.path.normpath(path).lstrip("/"))

    def _remove_folder(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _remove_abandoned_folders() -> None:
    """Delete the folders of actors that were killed. A live actor locks its folder before it makes `logs` there."""
    for logs in Path(tempfile.gettempdir()).glob(f"{_FOLDER_PREFIX}*/logs"):
        with suppress(OSError):
            descriptor = os.open(logs.parent, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(logs.parent)
            finally:
                os.close(descriptor)
