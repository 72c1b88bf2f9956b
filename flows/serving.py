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
from .server import own_server

_GATHER = timedelta(seconds=5)
"""Events within this time start one run, which waits for the last of them."""
_AT_ONCE = 2
"""Runs. They queue for the workspace, and with two an incident gets its turn between the checkpoints of a night."""


def serve(workspace: WorkspaceFolder, port: int, on_ready: Callable[[dict[str, Any]], None]) -> None:
    sweep_at_exit()
    with workspace.lock("serve"), nullcontext() if os.environ.get("PREFECT_API_URL") else own_server(workspace, port):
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

    name, settings = served_name(workspace), workspace.settings.serve
    resource, runner = f"simgate.workspace.{name}", Runner(query_seconds=1, limit=_AT_ONCE)
    shared: dict[str, Any] = {
        "parameters": {"root": str(workspace.root)},
        "entrypoint_type": EntrypointType.MODULE_PATH,
    }
    trigger = DeploymentEventTrigger(
        expect={EVENT}, match={"prefect.resource.id": resource}, within=_GATHER, schedule_after=_GATHER
    )
    deployments: list[Any] = [
        nightly.to_deployment(name, schedule=Cron(settings.cron, timezone=settings.timezone), paused=False, **shared),
        inbox.to_deployment(name, triggers=[trigger], paused=False, **shared),
    ]
    ids: list[Any] = [runner.add_deployment(one) for one in deployments]
    watching = InboxAnnouncer(workspace, ids[-1], resource)
    on_ready(
        {
            "api": re.sub(r"://[^/@]*@", "://", os.environ["PREFECT_API_URL"]),
            "deployments": [f"{one.flow_name}/{name}" for one in deployments],
            "event": EVENT,
            "resource": resource,
        }
    )
    watching.start()
    try:
        asyncio.run(runner.start())
    finally:
        watching.over.set()
