"""A place that holds files."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class StillWriting(Exception):
    """The file is not whole yet, and is left for next time. The message says how that shows."""


@dataclass(frozen=True)
class SourceFile:
    name: str
    """As records hold it: a path, or an s3:// address."""
    stamp: str
    """It changes whenever the content may have. Empty where that is not sure."""
    named: bool = False
    """Whether a person asked for this very file, and not for the folder that holds it."""


class FileSource(Protocol):
    def items(self) -> list[SourceFile]: ...

    def fetch(self, item: SourceFile) -> AbstractContextManager[Path]:
        """Raises StillWriting, on the way in or out, where the file changes."""

    def companion(self, name: str) -> bytes | None:
        """A small file that describes others, such as a dataset's info.json, if there is one."""
