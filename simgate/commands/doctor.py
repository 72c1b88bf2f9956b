"""`simgate doctor`: check the set-up by using each part of it."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from simgate.commands.layout import labelled
from simgate.commands.output import CommandOutput
from simgate.commands.setup_checks import SetupCheck, run_check
from simgate.errors import InputError
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

_COLOURED_AS = {"ok": "pass", "warn": "warn", "fail": "hold"}
_LABEL_WIDTH = 6
_MIN_BATCH = 2
_MAX_BATCH = 65_536


def doctor(
    workspace: WorkspaceFolder | None,
    *,
    engine: str | None = None,
    batch: int | None = None,
    on_line: Callable[[str], None] | None = None,
) -> CommandOutput:
    """Check that this machine and workspace are ready. The exit status is 2 if a check fails.

    Tries the engines, rendering, the stores, and each task, checkpoint and policy server, and checks that episodes
    repeat.

    Args:
        engine: Check only this engine, in depth: that each fault has its predicted effect, that episodes repeat, and on
            Isaac Lab how much of the speed of bare `env.step` a rollout keeps.
        batch: The number of environments at which Isaac Lab is timed. By default it is that of a rollout.
        on_line: Called with each line as its check finishes, since the checks take a while. Those lines are then left
            out of the result's text.
    """
    if batch is not None and engine != "isaaclab":
        raise InputError("--batch is the number of environments at which Isaac Lab is timed. Add --engine isaaclab.")
    if batch is not None and not _MIN_BATCH <= batch <= _MAX_BATCH:
        raise InputError(f"--batch: found {batch}, and it takes {_MIN_BATCH} to {_MAX_BATCH:,}.")

    checks = []
    lines: list[str] = []
    emit = on_line or lines.append
    with ExitStack() as clean_up:
        scratch = Path(tempfile.mkdtemp(prefix="simgate-"))
        clean_up.callback(shutil.rmtree, scratch, ignore_errors=True)
        if engine is None:
            results = _run_checks(workspace, scratch)
        else:
            results = _run_engine_checks(workspace, engine, batch, scratch)
        for check in results:
            checks.append(check)
            first_line, *other_lines = check.detail.splitlines()
            emit(labelled(check.status, f"{check.name}: {first_line}", _LABEL_WIDTH, _COLOURED_AS[check.status]))
            for line in other_lines:
                emit(labelled("", line, _LABEL_WIDTH, _COLOURED_AS[check.status]))

        failed = sum(check.status == "fail" for check in checks)
        if failed and any(scratch.glob("*/tasks")):
            clean_up.pop_all()
            lines.append(f"The bench's workspaces are kept in {scratch}, each with its logs in .simgate/logs.")

    lines.append(f"{count(failed, 'check')} failed." if failed else "No check failed.")
    document = {"ok": not failed, "checks": [vars(check) for check in checks]}
    return CommandOutput(document, lines, InputError.exit_status if failed else 0)


def _run_engine_checks(
    workspace: WorkspaceFolder | None, engine: str, batch: int | None, scratch: Path
) -> Iterator[SetupCheck]:
    from simgate.commands.setup_engine import check_engine
    from simgate.engines.catalogue import find_engine

    return check_engine(workspace, find_engine(engine), batch, scratch)


def _run_checks(workspace: WorkspaceFolder | None, scratch: Path) -> Iterator[SetupCheck]:
    """Yield each check as it finishes. With no workspace, only the machine is checked, and logs go to `scratch`."""
    from simgate.commands.setup_contents import check_contents, check_settings
    from simgate.commands.setup_machine import check_git, check_simulators
    from simgate.commands.setup_stores import check_stores

    yield run_check("git", check_git)
    if workspace is None:
        yield from check_simulators(None, scratch / "doctor.log")
        yield SetupCheck("workspace", "warn", "This folder is not in a workspace. `simgate init DIR` makes one.")
        return

    settings_check = run_check("settings", partial(check_settings, workspace))
    yield settings_check
    if settings_check.status == "fail":
        return
    yield from check_simulators(workspace.python, workspace.log("doctor"))
    yield from check_stores(workspace)
    yield from check_contents(workspace)
