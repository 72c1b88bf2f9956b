"""The interface of a place that files are ingested from."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class StillWriting(Exception):
    """The file is not whole yet, and is left for next time. The message says how that shows."""


@dataclass(frozen=True)
class SourceFile:
    """A file that a source lists."""

    name: str
    """A path or an s3:// address, as records give it."""
    stamp: str
    """A text that changes whenever the content may have changed. It is empty if that cannot be guaranteed."""
    is_named_directly: bool = False
    """Whether a person asked for this very file, and not for the folder that contains it."""


class FileSource(Protocol):
    """A file, a folder or an S3 prefix."""

    def list_files(self) -> list[SourceFile]:
        """List the files."""

    def fetch(self, file: SourceFile) -> AbstractContextManager[Path]:
        """Yield a local path with the file's content. Raise StillWriting, on entry or on exit, if the file changes."""

    def companion(self, name: str) -> bytes | None:
        """Return a small file that describes others, such as a dataset's info.json, or None if there is none."""
