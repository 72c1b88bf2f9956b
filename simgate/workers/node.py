"""A seat on a node of a cluster. It has none of the workspace's files, and gets those that a shard needs."""

import fcntl
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.system import interpreter
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import hash_file
from simgate.tasks.source import TaskSource
from simgate.workers.slots import LocalWorkerSlot
from simgate.workers.worker import Shard

_GATHER_S = 0.2
"""So that one reply carries many episodes."""
_TAIL_BYTES = 4000
_PREFIX = "simgate-node-"


def _remove_leftovers() -> None:
    """Of seats that were killed. A live one has locked its folder before it makes `logs` there."""
    for logs in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/logs"):
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, folder := os.open(logs.parent, os.O_RDONLY))
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(logs.parent)


class Node:
    def __init__(self, python: str | None, scenes: int, opengl: str) -> None:
        os.environ["MUJOCO_GL"] = opengl  # The episodes are recorded under the runner's.
        _remove_leftovers()
        self._python, self._folder = python, Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._in_use = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._in_use, fcntl.LOCK_EX)
        self._log = self._folder / "logs" / "rollout.log"
        self._log.parent.mkdir()
        self._seat = LocalWorkerSlot(python, self._log, scenes)

    def describe(self, engine: str, batched: bool, stamps: Mapping[str, str]) -> dict[str, Any]:
        """As an engine's `probe`, with the `host`, simgate's `code`, and those stamps that are `other` here."""
        found = {"host": socket.gethostname(), "code": hash_all_code()}
        other = [path for path, sha256 in stamps.items() if not Path(path).is_file() or hash_file(Path(path)) != sha256]
        try:
            probed = interpreter.ask(self._python, "simgate.engines.catalogue", (engine, batched), self._log)
        except InputError as error:
            probed = {"error": str(error)}
        return found | probed | {"other": other}

    def _here(self, path: str) -> str:
        """The runner's whole tree is mirrored, so that relative paths between files hold."""
        return path and str(self._folder / "files" / os.path.normpath(path).lstrip("/"))

    def _moved(self, task: TaskSource) -> TaskSource:
        return replace(
            task, folder=self._here(task.folder), root=self._here(task.root), plugins=self._here(task.plugins)
        )

    def rules(self, task: TaskSource) -> dict[str, str]:
        """Those of a team's task as it opens here, where a copy on the node may come before the one that was sent."""
        found = interpreter.ask(self._python, "simgate.engines.describe", self._moved(task), self._log)
        return dict(found["rules"])

    def receive(self, path: str, offset: int, data: bytes) -> None:
        (file := Path(self._here(path))).parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab" if offset else "wb") as written:
            written.write(data)

    def begin(self, question: bytes, scene: str) -> None:
        shard = Shard.decode(question)
        policies = [
            (replace(spec, folder=self._here(spec.folder), plugins=self._here(spec.plugins)), content)
            for spec, content in shard.policies
        ]
        self._seat.begin(replace(shard, task=self._moved(shard.task), policies=policies), scene)

    def read(self, wait_s: float) -> list[bytes] | None:
        lines, until = self._seat.read(wait_s), time.monotonic() + _GATHER_S
        while lines and (left_s := until - time.monotonic()) > 0 and (more := self._seat.read(left_s)) is not None:
            lines += more
        return lines

    def end_worker(self, grace_s: float) -> tuple[str, bytes]:
        """How it ended, and the end of its log."""
        return self._seat.end_worker(grace_s), self._log.read_bytes()[-_TAIL_BYTES:]

    def close(self, grace_s: float) -> None:
        self._seat.close(grace_s)
        shutil.rmtree(self._folder, ignore_errors=True)
