"""Have DVC bring the stages of dvc.yaml up to date, one at a time.

This module uses DVC's internals, which is why pyproject.toml puts a ceiling on DVC's version.
"""

import json
import logging
import os
import re
import sysconfig
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from simgate.errors import InputError, SimgateError, describe_error
from simgate.system.invocation import Invocation
from simgate.system.terminal import note, underway
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.pipeline.stages import run_stage

_INTERRUPTED = ("exited with 130", "exited with -2")
_STAGE_COMMAND = re.compile(r"simgate stage ([\w-]+)")


class Pipeline:
    """The graph in a workspace's dvc.yaml, which is read once.

    With `in_process`, a stage whose command is a plain `simgate stage NAME` runs in this process, so that each import
    is paid for once. Any other command, such as one that the team has added or edited, runs in DVC's shell.
    """

    def __init__(self, workspace: WorkspaceFolder, invocation: Invocation, in_process: bool = True) -> None:
        self._workspace = workspace
        self._in_process = in_process
        self._error_file = workspace.state / "stage-error.json"
        self._notes_file = workspace.log("stage")
        self._invocation = replace(invocation, error_file=str(self._error_file), notes_file=str(self._notes_file))

    def __enter__(self) -> Self:
        from dvc.repo import Repo

        logging.getLogger("dvc").setLevel(logging.CRITICAL)  # That hides its progress bars too.
        _put_simgate_on_path()
        with self._plain_errors():
            self._repo = Repo(str(self._workspace.root))
        return self

    def __exit__(self, *_: object) -> None:
        self._repo.close()

    def stages(self) -> list[str]:
        """Return the names of the stages, in an order in which each comes after its inputs."""
        return list(self._stages)

    def reproduce(self, name: str) -> bool:
        """Bring one stage up to date, and say whether it had to run or be restored from the cache."""
        from dvc.repo import lock_repo
        from dvc.stage.serialize import to_single_stage_lockfile

        stage = self._stages[name]
        self._error_file.unlink(missing_ok=True)
        self._notes_file.write_bytes(b"")
        with (
            chdir(self._workspace.root),  # DVC's cache of runs fails from a folder outside the repository.
            self._plain_errors(),
            self._invocation.applied(),
            self._commands_in_process(name),
            lock_repo(self._repo),
            self._repo.scm_context(),
        ):
            locked = to_single_stage_lockfile(stage)
            if not stage.reproduce():
                return False
            # Writing dvc.lock takes longer than a small stage, and most nights change little in it.
            if stage.cmd_changed or to_single_stage_lockfile(stage) != locked:
                stage.dump(update_pipeline=False)
        return True

    def notes(self) -> list[str]:
        """Return the lines that the last stage printed."""
        return self._notes_file.read_text(encoding="utf-8", errors="replace").splitlines()

    @cached_property
    def _stages(self) -> dict[str, Any]:
        from dvc.exceptions import DvcException

        with self._plain_errors():
            self._drop_torn_rwlock()
            try:
                index = self._repo.index
            except DvcException:
                self._drop_torn_lockfile()
                index = self._repo.index
            stages = [stage for stage in index.stages if Path(stage.path) == self._workspace.root / "dvc.yaml"]
            for stage in stages:
                _check_params(stage)
            return {stage.name: stage for stage in _in_running_order(stages, index.graph)}

    def _drop_torn_rwlock(self) -> None:
        """Remove DVC's list of the files in use if it is torn. DVC writes it in place, so a kill can do that."""
        from dvc.lock import make_lock
        from dvc.rwlock import RWLOCK_FILE, RWLOCK_LOCK

        in_use = Path(self._repo.tmp_dir) / RWLOCK_FILE
        hardlink = self._repo.config["core"].get("hardlink_lock", False)
        with make_lock(str(in_use.with_name(RWLOCK_LOCK)), tmp_dir=self._repo.tmp_dir, hardlink_lock=hardlink):
            try:
                json.loads(in_use.read_bytes())
            except (FileNotFoundError, ValueError):
                in_use.unlink(missing_ok=True)

    def _drop_torn_lockfile(self) -> None:
        """Remove dvc.lock if it cannot be read. The stages then only run again."""
        from dvc.dvcfile import Lockfile
        from dvc.exceptions import DvcException

        path = self._workspace.root / "dvc.lock"
        try:
            Lockfile(self._repo, str(path)).load()
        except DvcException:
            note("dvc.lock cannot be read, and is written anew.")
            path.unlink()

    @contextmanager
    def _commands_in_process(self, label: str) -> Iterator[None]:
        """Replace the one function by which DVC starts a shell. DVC still decides what runs, and caches it."""
        from dvc.stage import run as dvc_run

        run_in_shell = dvc_run._run

        def run(executable: str, command: str, **options: Any) -> None:
            match = _STAGE_COMMAND.fullmatch(command.strip())
            if match and self._in_process and Path(options["cwd"]) == self._workspace.root:
                with underway(label):
                    run_stage(WorkspaceFolder(self._workspace.root), match[1])
            else:
                run_in_shell(executable, command, **options)

        dvc_run._run = run
        try:
            yield
        finally:
            dvc_run._run = run_in_shell

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turn DVC's exceptions into simgate's, with the message of the stage that failed."""
        from dvc.exceptions import DvcException, NotDvcRepoError
        from dvc.stage.exceptions import StageCmdFailedError

        try:
            yield
        except NotDvcRepoError as error:
            raise InputError(f"{self._workspace.root} is no DVC repository. Run `dvc init` there.") from error
        except StageCmdFailedError as error:
            if str(error).endswith(_INTERRUPTED):  # DVC itself ignores Ctrl-C while a shell runs.
                raise KeyboardInterrupt from None
            if not self._error_file.is_file():
                raise SimgateError(f"A stage failed: {error}") from error
            failure = json.loads(self._error_file.read_text())
            kind = InputError if failure["exit_status"] == InputError.exit_status else SimgateError
            raise kind(failure["error"]) from None
        except DvcException as error:
            cause = f" {describe_error(error.__cause__)}" if error.__cause__ else ""
            raise InputError(f"DVC cannot run the pipeline: {error}{cause}") from error


def _in_running_order(stages: list[Any], graph: Any) -> list[Any]:
    """Keep the order of dvc.yaml, but put each stage after those that it depends on. DVC has refused any cycle."""
    waiting = list(stages)
    ordered = []
    while waiting:
        ready = next(stage for stage in waiting if set(graph.successors(stage)).isdisjoint(waiting))
        waiting.remove(ready)
        ordered.append(ready)
    return ordered


def _check_params(stage: Any) -> None:
    for tracked in stage.params:
        if not tracked.params:
            continue
        for key in set(tracked.params) - set(tracked.read_params()):
            raise InputError(f"{tracked} lacks `{key}`, which dvc.yaml tracks. A bare `{key}:` keeps its defaults.")


def _put_simgate_on_path() -> None:
    """Have a stage in a shell run this very simgate, even if its environment is not activated."""
    scripts = sysconfig.get_path("scripts")
    path = os.environ.get("PATH", os.defpath)
    if path.split(os.pathsep)[0] != scripts:
        os.environ["PATH"] = scripts + os.pathsep + path
