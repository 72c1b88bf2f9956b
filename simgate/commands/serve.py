"""What `simgate serve` does."""

import pkgutil
from collections.abc import Callable
from typing import Annotated, Any

from annotated_types import Interval

from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.workspace.folder import WorkspaceFolder


def serve(
    workspace: WorkspaceFolder,
    *,
    port: Annotated[int, Interval(ge=1, le=65535)] = 4200,
    on_ready: Callable[[CommandOutput], None] = lambda answer: None,
) -> None:
    """Run unattended: gate every night, and turn what reaches the inbox into scenarios. It runs until it is stopped."""
    from simgate.evidence.notices import VARIABLE, webhook
    from simgate.evidence.signing import signing_key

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
        on_ready(
            CommandOutput(found | {"cron": settings.cron, "timezone": settings.timezone, "notices": notices}, lines)
        )

    pkgutil.resolve_name("simgate.flows.serving:serve")(workspace, port, ready)
