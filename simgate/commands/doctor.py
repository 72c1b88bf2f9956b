"""What `simgate doctor` does."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from simgate.commands.answer import Answer
from simgate.commands.layout import hanging
from simgate.errors import InputError
from simgate.text import count
from simgate.workspace import Workspace

_COLOURS = {"ok": "pass", "warn": "warn", "fail": "hold"}


def doctor(workspace: Workspace | None, *, on_line: Callable[[str], None] | None = None) -> Answer:
    """Check the engines, rendering, the stores, and each task, checkpoint and policy server.

    The checks take a while. With `on_line`, each line is handed over as it comes, and left out of the answer.
    """
    from simgate.doctor import examine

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
    return Answer(document, lines, InputError.exit_status if failed else 0)
