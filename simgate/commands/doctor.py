"""What `simgate doctor` does."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from simgate.commands.layout import hanging
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder

_COLOURS = {"ok": "pass", "warn": "warn", "fail": "hold"}


def doctor(workspace: WorkspaceFolder | None, *, on_line: Callable[[str], None] | None = None) -> CommandOutput:
    """Check the engines, rendering, the stores, and each task, checkpoint and policy server.

    The checks take a while. With `on_line`, each line is handed over as it comes, and left out of the answer.
    """
    from simgate.commands.setup_checks import examine

    findings = []
    lines: list[str] = []
    with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
        for found in examine(workspace, Path(scratch)):
            findings.append(found)
            first, *more = found.detail.splitlines()
            for label, line in ((found.status, f"{found.name}: {first}"), *(("", line) for line in more)):
                (on_line or lines.append)(hanging(label, line, 6, _COLOURS[found.status]))
    failed = sum(found.status == "fail" for found in findings)
    lines.append(f"{count(failed, 'check')} failed." if failed else "No check failed.")
    document = {"ok": not failed, "checks": [vars(found) for found in findings]}
    return CommandOutput(document, lines, InputError.exit_status if failed else 0)
