"""Bring a stored file of an older format up to today's. This happens in memory, and the file is never rewritten."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from simgate.errors import InputError

Content = TypeVar("Content")
Migrations = Mapping[int, Callable[[Content], Content]]
"""By format: the function that turns content of that format into content of the next."""


def unchanged(content: Content) -> Content:
    """Migrate to a format that only adds keys with defaults. Its number stops an older release from ignoring them."""
    return content


def migrated(
    content: Content, stored_format: object, current: int, migrations: Migrations[Content], name: object
) -> Content:
    """Return the content in the `current` format. `name` is the file's, for an error."""
    if type(stored_format) is not int or stored_format < 1:
        raise InputError(f"{name} states no format that simgate has written, so simgate did not write it. Restore it.")
    if stored_format > current:
        raise InputError(
            f"{name} has format {stored_format}, and this simgate reads up to format {current}. Upgrade simgate."
        )
    for step in range(stored_format, current):
        content = migrations[step](content)
    return content
