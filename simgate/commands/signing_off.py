"""The name and the reason that a person signs a record with."""

import getpass
import subprocess

from simgate.errors import InputError

_MAX_CHARACTERS = 2000


def signer_name(by: str | None) -> str:
    """Return the name that was given, or else git's `user.name`, or else the login name."""
    if by:
        return by
    git = subprocess.run(["git", "config", "user.name"], capture_output=True, text=True, check=False)
    return git.stdout.strip() or getpass.getuser()


def clean_text(text: str | None, flag: str) -> str | None:
    """Return the text as one line of valid UTF-8, or None if it is blank. `flag` names the option in an error."""
    text = text or ""
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{flag} takes {_MAX_CHARACTERS:,} characters at most.")
    words = text.encode(errors="replace").decode().split()
    return " ".join(words) or None


def clean_signer(by: str | None) -> str:
    """Return the value of `--by` on one line, or the default name if it is blank."""
    return clean_text(by, "--by") or signer_name(None)


def refuse_blank_name(by: str | None) -> None:
    """Raise if `--by` was given with no name in it."""
    if by is not None and not by.strip():
        raise InputError("--by takes a name. Leave it out to sign as git's user.")
