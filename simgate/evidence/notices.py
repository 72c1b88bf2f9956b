"""Messages to a Slack-style webhook. Its address is a secret, so it comes from the environment and is never shown."""

import html
import json
import os
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http.client import HTTPException

from simgate.errors import InputError, SimgateError
from simgate.evidence.due import DueCheckpoint
from simgate.gate.decision import Decision
from simgate.system.terminal import note
from simgate.system.text import printable, slug
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import Notice

VARIABLE = "SIMGATE_WEBHOOK_URL"
_ATTEMPTS, _LONGEST_WAIT_S, _CHARACTERS, _REASONS = 3, 30, 3500, 3


def served_name(workspace: WorkspaceFolder) -> str:
    with suppress(SimgateError):  # A broken params.yaml is just what has to be told.
        if name := workspace.settings.serve.name:
            return name
    return slug(workspace.root.name) or "workspace"


def webhook() -> str | None:
    if (address := os.environ.get(VARIABLE, "").strip()) and not address.startswith(("https://", "http://")):
        raise InputError(f"{VARIABLE} must start with https:// or http://.")
    return address or None


def tell_verdict(workspace: WorkspaceFolder, due: DueCheckpoint, decision: Decision) -> None:
    """Production is checked every night, so only a change in its verdict is told."""
    if due.last and (due.last.decision == decision.id or (due.in_production and due.last.verdict == decision.verdict)):
        return
    failing = due.in_production and decision.verdict != "ship"
    reasons = [f"• {one.reason}" for one in decision.checks if one.status in ("hold", "insufficient")][:_REASONS]
    was = f", and was {due.last.label}" if due.last and due.last.label != decision.label else ""
    head = f"{due.name}{', which is in production,' * due.in_production} is {decision.label}{was}."
    tell(
        workspace,
        "production" if failing else "verdict",
        "\n".join([head, *reasons, f"simgate audit show {decision.id}"]),
    )


def tell(workspace: WorkspaceFolder, kind: Notice, text: str) -> None:
    """One that cannot be delivered is only remarked on."""
    with suppress(SimgateError):
        if kind not in workspace.settings.serve.notify:
            return
    if not (address := webhook()):
        return
    # Slack reads &, < and > as markup, which is how a link or a mention is written.
    said = html.escape(printable(f"{served_name(workspace)}: {text}")[:_CHARACTERS], quote=False)
    if trouble := _post(address, json.dumps({"text": said, "mrkdwn": False}).encode()):
        note(f"The webhook did not take a notice: {trouble}.")


def _post(address: str, body: bytes) -> str | None:
    for attempt in range(1, _ATTEMPTS + 1):
        wait_s = attempt
        try:
            request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
            urllib.request.urlopen(request, timeout=10).close()
            return None
        except urllib.error.HTTPError as error:
            trouble, asked = f"it answered {error.code}", error.headers.get("Retry-After", "")
            if error.code < 500 and error.code != 429:
                break
            wait_s = min(int(asked), _LONGEST_WAIT_S) if asked.isdecimal() else wait_s
        except (OSError, HTTPException, ValueError) as error:
            trouble = type(getattr(error, "reason", error)).__name__
        time.sleep(wait_s * (attempt < _ATTEMPTS))
    return trouble
