"""`simgate serve`: run the nightly gate and the incident flow unattended."""

import pkgutil
from collections.abc import Callable
from typing import Annotated, Any

from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.workspace.folder import WorkspaceFolder


def serve(
    workspace: WorkspaceFolder,
    *,
    port: Annotated[int, Range(1, 65535)] = 4200,
    on_ready: Callable[[CommandOutput], None] = lambda output: None,
) -> None:
    """Run unattended until stopped: gate every night, and turn the incidents that reach the inbox into scenarios.

    Args:
        port: The loopback port of the Prefect server that it starts.
        on_ready: Called once it is serving. The argument's `document` is what `simgate serve --json` prints, and its
            `lines` are the text.
    """
    from simgate.evidence.notices import WEBHOOK_VARIABLE, webhook_url
    from simgate.evidence.signing import signing_key

    settings = workspace.settings.serve
    has_webhook = bool(webhook_url())
    signing_key(workspace.root)  # Refuse an unusable key at the start, and not at the first decision.
    if workspace.is_locked("serve"):
        raise InputError(f"Another `simgate serve` is already running in {workspace.root}.")

    def report_ready(server: dict[str, Any]) -> None:
        notices = ", ".join(settings.notify) or "none"
        if not has_webhook:
            notices = f"none, since {WEBHOOK_VARIABLE} is not set"
        lines = [
            f"Prefect: {server['api'].removesuffix('/api')}",
            f"Nightly: {settings.cron} ({settings.timezone}), as {server['deployments'][0]}",
            f"Inbox:   {workspace.inbox}, by the event {server['event']} on {server['resource']}",
            f"Notices: {notices}",
        ]
        document = server | {"cron": settings.cron, "timezone": settings.timezone, "notices": has_webhook}
        on_ready(CommandOutput(document, lines))

    serve_flows = pkgutil.resolve_name("simgate.flows.serving:serve")
    serve_flows(workspace, port, report_ready)
