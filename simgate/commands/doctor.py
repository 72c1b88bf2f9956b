"""`simgate doctor`: check the set-up by using each part of it."""

import tempfile
from collections.abc import Callable, Iterator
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


def doctor(workspace: WorkspaceFolder | None, *, on_line: Callable[[str], None] | None = None) -> CommandOutput:
    """Check that this machine and workspace are ready. The exit status is 2 if a check fails.

    Tries the engines, rendering, the stores, and each task, checkpoint and policy server, and checks that episodes
    repeat.

    Args:
        on_line: Called with each line as its check finishes, since the checks take a while. Those lines are then left
            out of the result's text.
    """
    checks = []
    lines: list[str] = []
    emit = on_line or lines.append
    with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
        for check in _run_checks(workspace, Path(scratch)):
            checks.append(check)
            first_line, *other_lines = check.detail.splitlines()
            emit(labelled(check.status, f"{check.name}: {first_line}", _LABEL_WIDTH, _COLOURED_AS[check.status]))
            for line in other_lines:
                emit(labelled("", line, _LABEL_WIDTH, _COLOURED_AS[check.status]))

    failed = sum(check.status == "fail" for check in checks)
    lines.append(f"{count(failed, 'check')} failed." if failed else "No check failed.")
    document = {"ok": not failed, "checks": [vars(check) for check in checks]}
    return CommandOutput(document, lines, InputError.exit_status if failed else 0)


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
