"""Prefect's settings, which it reads when it is first imported."""

import logging
import os
import urllib.request
from contextlib import suppress
from http.client import HTTPException

from simgate.errors import SimgateError, describe
from simgate.workspace import Workspace


def configure_prefect(workspace: Workspace, log_name: str = "prefect") -> None:
    """Its home is in the workspace, and its log goes to a file."""
    os.environ.setdefault("PREFECT_HOME", str(workspace.state / "prefect"))
    import prefect.main  # noqa: F401 (sets up the logging that is changed below)

    log = logging.FileHandler(workspace.log(log_name), mode="w", encoding="utf-8")
    log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    root = logging.getLogger()
    for logger in (root, *map(logging.getLogger, root.manager.loggerDict)):
        for handler in [handler for handler in logger.handlers if handler.name == "console"]:
            logger.removeHandler(handler)
    root.addHandler(log)


def check_server() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise SimgateError(f"The Prefect server does not answer: {describe(error)}")


def answers(address: str) -> bool:
    """For a server on loopback, so past any proxy."""
    with suppress(OSError, ValueError, HTTPException):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/health", timeout=10).close()
        return True
    return False


def served_address(workspace: Workspace) -> str | None:
    """That of the server which `simgate serve` has started here, while it runs."""
    with suppress(FileNotFoundError):
        if workspace.is_locked("serve") and answers(address := workspace.served_at.read_text()):
            return address
    return None
