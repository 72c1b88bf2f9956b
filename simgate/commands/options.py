"""Options that hold several values."""

from collections.abc import Iterable

from simgate.errors import InputError


def listed(text: str | list[str] | None) -> list[str]:
    if isinstance(text, list):
        return text
    return [item.strip() for item in text.split(",")] if text else []


def assigned(items: Iterable[str], flag: str) -> dict[str, str]:
    pairs = {item: [part.strip() for part in item.split("=", 1)] for item in items}
    for item in (item for item, parts in pairs.items() if len(parts) < 2 or not all(parts)):
        raise InputError(f"{flag} takes NAME=VALUE. Found '{item}'.")
    return {parts[0]: parts[1] for parts in pairs.values()}
