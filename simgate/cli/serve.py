"""simgate serve"""

import pkgutil
import sys
from typing import Annotated, Any

import typer

from simgate.cli.output import AsJson, answer
from simgate.errors import InputError


def serve(
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65535, help="For its own Prefect server, on loopback.")
    ] = 4200,
    as_json: AsJson = False,
) -> None:
    """Run unattended: gate every night, and turn what reaches the inbox into scenarios."""
    from simgate.evidence.signing import signing_key
    from simgate.serving.notices import VARIABLE, webhook
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    settings, notices = workspace.settings.serve, bool(webhook())
    signing_key(workspace.root)
    if workspace.is_locked("serve"):
        raise InputError(f"Another `simgate serve` has {workspace.root}.")

    def ready(found: dict[str, Any]) -> None:
        lines = [
            f"Prefect: {found['api'].removesuffix('/api')}",
            f"Nightly: {settings.cron} ({settings.timezone}), as {found['deployments'][0]}",
            f"Inbox:   {workspace.inbox}, by the event {found['event']} on {found['resource']}",
            f"Notices: {', '.join(settings.notify) or 'none' if notices else f'none, since {VARIABLE} is not set'}",
        ]
        answer(as_json, found | {"cron": settings.cron, "timezone": settings.timezone, "notices": notices}, lines)
        sys.stdout.flush()

    pkgutil.resolve_name("simgate.flows.serving:serve")(workspace, port, ready)
