"""Prefect's log, and whether its server answers."""

import logging
import os
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from simgate.errors import SimgateError, describe_error

SERVER_START_S = 180


def prefect_home(state: Path) -> Path:
    """Return the folder of Prefect's database, which is in the workspace's own state unless the user names another."""
    return Path(os.environ.get("PREFECT_HOME") or state / "prefect")


def log_to_file(path: Path) -> None:
    """Send Prefect's log to a file, in place of the terminal."""
    import prefect.main  # noqa: F401 (sets up the logging that is changed below)

    log = logging.FileHandler(path, mode="w", encoding="utf-8")
    log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    root = logging.getLogger()
    for logger in (root, *map(logging.getLogger, root.manager.loggerDict)):
        for handler in list(logger.handlers):
            if handler.name == "console":
                logger.removeHandler(handler)
    root.addHandler(log)


def check_server() -> None:
    """Raise an error if the server that Prefect's client is set to use does not answer."""
    from prefect import get_client

    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
    if error:
        raise SimgateError(f"The Prefect server does not answer: {describe_error(error)}")


def server_is_up(address: str, timeout_s: float = 10) -> bool:
    """Say whether a server that simgate started is up. It is on loopback, so this goes past any proxy."""
    url = urlsplit(address)
    with suppress(OSError, HTTPException), closing(HTTPConnection(url.netloc, timeout=timeout_s)) as connection:
        connection.request("GET", f"{url.path}/health")
        return connection.getresponse().status == HTTPStatus.OK
    return False
