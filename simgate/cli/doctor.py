"""simgate doctor"""

import tempfile
from pathlib import Path

import typer

from simgate.cli.output import AsJson, answer, hanging
from simgate.errors import InputError
from simgate.text import count

_COLOURS = {"ok": "pass", "warn": "warn", "fail": "hold"}


def doctor(as_json: AsJson = False) -> None:
    """Check the engines, rendering, the stores, and each task, checkpoint and policy server."""
    from simgate.doctor import examine
    from simgate.workspace import Workspace

    findings = []
    with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
        for found in examine(Workspace.find() if Workspace.around(ours=True) else None, Path(scratch)):
            findings.append(found)
            first, *more = found.detail.splitlines()
            for label, line in ((found.status, f"{found.name}: {first}"), *(("", line) for line in more)):
                typer.echo(hanging(label, line, 6, _COLOURS[found.status]), err=as_json)
    failed = sum(found.status == "fail" for found in findings)
    document = {"ok": not failed, "checks": [vars(found) for found in findings]}
    answer(as_json, document, [f"{count(failed, 'check')} failed." if failed else "No check failed."])
    raise typer.Exit(InputError.exit_status if failed else 0)
