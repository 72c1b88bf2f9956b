"""Post notices to a Slack-style webhook. Its URL is a secret, so it comes from the environment and is never shown."""

import html
import json
import os
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException

from simgate.errors import InputError, SimgateError
from simgate.evidence.due import DueCheckpoint
from simgate.gate.decision import Decision
from simgate.system.terminal import note
from simgate.system.text import printable, slug
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import Notice

WEBHOOK_VARIABLE = "SIMGATE_WEBHOOK_URL"
_MAX_ATTEMPTS = 3
_TIMEOUT_S = 10
_MAX_WAIT_S = 30
_MAX_CHARACTERS = 3500
_MAX_REASONS = 3


def served_name(workspace: WorkspaceFolder) -> str:
    """Return the name under which the workspace is served: `serve.name`, or else its folder's name."""
    with suppress(SimgateError):  # A broken params.yaml may be the very thing that a notice has to report.
        name = workspace.settings.serve.name
        if name:
            return name
    return slug(workspace.root.name) or "workspace"


def webhook_url() -> str | None:
    """Return the webhook's URL from the environment, or None if it is not set."""
    url = os.environ.get(WEBHOOK_VARIABLE, "").strip()
    if not url:
        return None
    if not url.startswith(("https://", "http://")):
        raise InputError(f"{WEBHOOK_VARIABLE} must start with https:// or http://.")
    return url


def post_verdict(workspace: WorkspaceFolder, due: DueCheckpoint, decision: Decision) -> None:
    """Post the verdict of a new decision. Production is checked every night, so only changes to its verdict go out."""
    last = due.last_decision
    if last and last.decision == decision.id:
        return
    if last and due.in_production and last.verdict == decision.verdict:
        return

    subject = f"{due.name}, which is in production," if due.in_production else due.name
    change = f", and was {last.label}" if last and last.label != decision.label else ""
    reasons = [f"• {check.reason}" for check in decision.checks if check.status in ("hold", "insufficient")]
    lines = [f"{subject} is {decision.label}{change}.", *reasons[:_MAX_REASONS], f"simgate audit show {decision.id}"]
    is_failing_in_production = due.in_production and decision.verdict != "ship"
    post_notice(workspace, "production" if is_failing_in_production else "verdict", "\n".join(lines))


def post_notice(workspace: WorkspaceFolder, kind: Notice, text: str) -> None:
    """Post a notice, unless `serve.notify` leaves out its kind. A failed delivery only prints a note."""
    with suppress(SimgateError):  # If params.yaml is broken, every kind is posted.
        if kind not in workspace.settings.serve.notify:
            return
    url = webhook_url()
    if not url:
        return
    message = printable(f"{served_name(workspace)}: {text}")[:_MAX_CHARACTERS]
    # Slack reads &, < and > as markup, which is how a link or a mention is written.
    body = {"text": html.escape(message, quote=False), "mrkdwn": False}
    failure = _post(url, json.dumps(body).encode())
    if failure:
        note(f"The webhook did not take a notice: {failure}.")


def _post(url: str, body: bytes) -> str | None:
    """Post with retries. Return None on success, or else the cause of the last failure, which never has the URL."""
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        wait_s = attempt
        try:
            request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
            urllib.request.urlopen(request, timeout=_TIMEOUT_S).close()
            return None
        except urllib.error.HTTPError as error:
            failure = f"it answered {error.code}"
            is_temporary = error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code == HTTPStatus.TOO_MANY_REQUESTS
            if not is_temporary:
                break
            retry_after = error.headers.get("Retry-After", "")
            if retry_after.isdecimal():
                wait_s = min(int(retry_after), _MAX_WAIT_S)
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            failure = type(cause).__name__
        if attempt < _MAX_ATTEMPTS:
            time.sleep(wait_s)
    return failure
