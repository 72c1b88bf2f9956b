"""Bring a stored file of an older format up to today's. This happens in memory, and the file is never rewritten."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from simgate.errors import InputError

Content = TypeVar("Content")
Migrations = Mapping[int, Callable[[Content], Content]]
"""By format: the function that turns content of that format into content of the next."""


def unchanged(content: Content) -> Content:
    """The migration to a format that only adds keys with defaults, which an older release must not pass over."""
    return content


def migrated(content: Content, found: object, current: int, migrations: Migrations[Content], name: object) -> Content:
    """Return `content`, which has the format `found`, in the `current` format. `name` is the file's, for an error."""
    if type(found) is not int or found < 1:
        raise InputError(f"{name} states no format that simgate has written, so simgate did not write it. Restore it.")
    if found > current:
        raise InputError(f"{name} has format {found}, and this simgate reads up to format {current}. Upgrade simgate.")
    for step in range(found, current):
        content = migrations[step](content)
    return content
