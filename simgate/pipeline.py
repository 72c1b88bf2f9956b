"""The workspace's DVC pipeline, one stage at a time."""

import json
import logging
import os
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from simgate.errors import InputError, SimgateError, describe
from simgate.invocation import Invocation
from simgate.terminal import note
from simgate.workspace import Workspace

_INTERRUPTED = ("exited with 130", "exited with -2")


class Pipeline:
    def __init__(self, workspace: Workspace, invocation: Invocation) -> None:
        self._workspace, self._error_file = workspace, workspace.state / "stage-error.json"
        self._notes_file = workspace.log("stage")
        self._invocation = replace(invocation, error_file=str(self._error_file), notes_file=str(self._notes_file))

    def stages(self) -> list[str]:
        """In an order in which each comes after its inputs."""
        import networkx

        self._drop_torn_locks()
        with self._repo() as repo:
            ours = [stage for stage in repo.index.stages if Path(stage.path) == self._workspace.root / "dvc.yaml"]
            for tracked in (params for stage in ours for params in stage.params if params.params):
                for key in set(tracked.params) - set(tracked.read_params()):
                    raise InputError(
                        f"{tracked} lacks `{key}`, which dvc.yaml tracks. A bare `{key}:` keeps its defaults."
                    )
            order = networkx.lexicographical_topological_sort(repo.index.graph.subgraph(ours).reverse(), key=ours.index)
            return [stage.name for stage in order]

    def reproduce(self, stage: str) -> bool:
        """Bring one stage up to date, and say whether that took anything."""
        self._error_file.unlink(missing_ok=True)
        self._notes_file.write_bytes(b"")
        with self._repo() as repo, self._invocation.applied():
            return bool(repo.reproduce(f"{self._workspace.root / 'dvc.yaml'}:{stage}", single_item=True))

    def notes(self) -> list[str]:
        """What the last stage said."""
        return self._notes_file.read_text(encoding="utf-8", errors="replace").splitlines()

    def _drop_torn_locks(self) -> None:
        """DVC writes dvc.lock and its list of files in use in place, so a kill or a full disk can tear them.

        Without the first, the stages only run again.
        """
        from dvc.dvcfile import Lockfile
        from dvc.exceptions import DvcException
        from dvc.lock import make_lock
        from dvc.rwlock import RWLOCK_FILE, RWLOCK_LOCK

        with self._repo() as repo:
            in_use, hardlink = Path(repo.tmp_dir) / RWLOCK_FILE, repo.config["core"].get("hardlink_lock", False)
            with make_lock(str(in_use.with_name(RWLOCK_LOCK)), tmp_dir=repo.tmp_dir, hardlink_lock=hardlink):
                try:
                    json.loads(in_use.read_bytes())
                except (FileNotFoundError, ValueError):
                    in_use.unlink(missing_ok=True)
            try:
                Lockfile(repo, str(path := self._workspace.root / "dvc.lock")).load()
            except DvcException:
                note("dvc.lock cannot be read, and is written anew.")
                path.unlink()

    @contextmanager
    def _repo(self) -> Iterator[Any]:
        from dvc.exceptions import DvcException, NotDvcRepoError
        from dvc.repo import Repo
        from dvc.stage.exceptions import StageCmdFailedError

        logging.getLogger("dvc").setLevel(logging.CRITICAL)  # That hides its progress bars too.
        _put_simgate_on_path()
        try:
            with Repo(str(self._workspace.root)) as repo:
                yield repo
        except NotDvcRepoError as error:
            raise InputError(f"{self._workspace.root} is no DVC repository. Run `dvc init` there.") from error
        except DvcException as error:
            if not isinstance(error.__cause__, StageCmdFailedError):
                cause = f" {describe(error.__cause__)}" if error.__cause__ else ""
                raise InputError(f"DVC cannot run the pipeline: {error}{cause}") from error
            if str(error.__cause__).endswith(_INTERRUPTED):  # DVC itself ignores Ctrl-C while a stage runs.
                raise KeyboardInterrupt from None
            if not self._error_file.is_file():
                raise SimgateError(f"A stage failed: {error.__cause__}") from error
            left = json.loads(self._error_file.read_text())
            raise (InputError if left["exit_status"] == InputError.exit_status else SimgateError)(
                left["error"]
            ) from None


def _put_simgate_on_path() -> None:
    """A stage must run this very simgate, though its environment is not activated."""
    scripts, path = sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)
    if path.split(os.pathsep)[0] != scripts:
        os.environ["PATH"] = scripts + os.pathsep + path
