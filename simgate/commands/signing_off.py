"""Who signs for something, and why."""

import getpass
import subprocess

from simgate.errors import InputError

_MOST_SAID = 2000


def who(by: str | None) -> str:
    """Return the name that was given, or else git's for this user, or else the login."""
    if by:
        return by
    git = subprocess.run(["git", "config", "user.name"], capture_output=True, text=True, check=False)
    return git.stdout.strip() or getpass.getuser()


def said(text: str | None, flag: str) -> str | None:
    """Return a person's words on one line, as a record takes them."""
    if len(text or "") > _MOST_SAID:
        raise InputError(f"{flag} takes {_MOST_SAID:,} characters at most.")
    return " ".join((text or "").encode(errors="replace").decode().split()) or None
