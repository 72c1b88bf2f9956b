"""Serve the nightly flow and the incident flow, until a signal ends it."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from typing import Any

from simgate.evidence.notices import served_name
from simgate.system.orphans import sweep_at_exit
from simgate.workspace.folder import WorkspaceFolder

from .environment import check_server, log_to_file, prefect_home
from .server import lasting_server

_GATHER = timedelta(seconds=5)
"""Events within this time start one run, which waits for the last of them."""
_AT_ONCE = 2
"""How many runs may be under way. They queue for the workspace, so an incident gets its turn within a night."""


def serve(workspace: WorkspaceFolder, port: int, on_ready: Callable[[dict[str, Any]], None]) -> None:
    """Deploy both flows and watch the inbox. A server is started on `port`, unless PREFECT_API_URL names one."""
    sweep_at_exit()
    server = nullcontext() if os.environ.get("PREFECT_API_URL") else lasting_server(workspace, port)
    with workspace.lock("serve"), server:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")  # The runs inherit it.
        os.environ["PREFECT_HOME"] = str(prefect_home(workspace.state))
        log_to_file(workspace.log("serve"))
        check_server()
        _serve(workspace, on_ready)


def _serve(workspace: WorkspaceFolder, on_ready: Callable[[dict[str, Any]], None]) -> None:
    from prefect.events import DeploymentEventTrigger
    from prefect.runner import Runner
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from .unattended import inbox, nightly
    from .watching import EVENT, InboxAnnouncer

    name = served_name(workspace)
    settings = workspace.settings.serve
    schedule = Cron(settings.cron, timezone=settings.timezone)
    resource = f"simgate.workspace.{name}"
    trigger = DeploymentEventTrigger(
        expect={EVENT}, match={"prefect.resource.id": resource}, within=_GATHER, schedule_after=_GATHER
    )
    options: dict[str, Any] = {
        "parameters": {"root": str(workspace.root)},
        "entrypoint_type": EntrypointType.MODULE_PATH,
        "paused": False,
    }
    # Prefect's methods are typed as possibly asynchronous, which they are not here.
    nightly_deployment: Any = nightly.to_deployment(name, schedule=schedule, **options)
    inbox_deployment: Any = inbox.to_deployment(name, triggers=[trigger], **options)

    runner = Runner(query_seconds=1, limit=_AT_ONCE)
    runner.add_deployment(nightly_deployment)
    inbox_deployment_id: Any = runner.add_deployment(inbox_deployment)
    announcer = InboxAnnouncer(workspace, inbox_deployment_id, resource)
    address_without_login = re.sub(r"://[^/@]*@", "://", os.environ["PREFECT_API_URL"])
    on_ready(
        {
            "api": address_without_login,
            "deployments": [f"{nightly_deployment.flow_name}/{name}", f"{inbox_deployment.flow_name}/{name}"],
            "event": EVENT,
            "resource": resource,
        }
    )
    announcer.start()
    try:
        asyncio.run(runner.start())
    finally:
        announcer.stop()
