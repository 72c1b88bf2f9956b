"""Stream the lines of a text file, in whichever encoding it was saved."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.system.encoding import detect_encoding

_HEAD_CHARACTERS = 4096
_CONTROL_CHARACTER = r"(?s)[\x01-\x08\x0e-\x19\x1c-\x1f]|\x1a."
"""A character that text does not contain. Ctrl-Z may end a file."""
_ENCODING_ADVICE = "Save it as UTF-8, or set `encoding` in a mapping, as with --set encoding=cp1251."


@dataclass(frozen=True)
class TextFile:
    """A text file whose encoding is settled, so that every pass over it reads the same text."""

    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None = None) -> "TextFile":
        """Return the file at `path`, and detect its encoding unless it is given. A binary file is refused."""
        if encoding is None:
            with path.open("rb") as file:
                encoding = detect_encoding(file)
        if encoding is None:
            raise InputError(
                f"it is neither text in one known encoding nor a format that simgate reads. {_ENCODING_ADVICE}"
            )
        text_file = cls(path, encoding)
        head = text_file.head()
        if "\0" in head and re.search(_CONTROL_CHARACTER, head):
            raise InputError("it is neither text nor a format that simgate reads.")
        return text_file

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the file. A byte that does not decode refuses it, wherever the byte lies."""
        try:
            with self.path.open(encoding=self.encoding) as text:
                yield text
        except UnicodeError as error:
            raise InputError(f"it is not valid {self.encoding}{_where(error)}. {_ENCODING_ADVICE}") from error

    def head(self) -> str:
        """Return the first few thousand characters."""
        with self.open() as text:
            return text.read(_HEAD_CHARACTERS).removeprefix("\ufeff")

    def lines(self, longest: int = limits.LINE_BYTES) -> Iterator[str]:
        """Yield the file's lines as `lines_of` does."""
        with self.open() as text:
            yield from lines_of(text, longest)


def lines_of(text: TextIO, longest: int = limits.LINE_BYTES) -> Iterator[str]:
    """Yield each line with its ending, which is always a line feed.

    Byte order marks go, as does the padding after the last line. The fence of a Markdown code block is a blank line.
    """
    while line := text.readline(longest + 1):
        if len(line) > longest:
            limits.check(len(line), longest, "characters in one line")
        if line[-1] != "\n":
            line = line.rstrip("\x1a\0")
        line = line.lstrip("\ufeff")
        is_fence = line.startswith("```") and re.fullmatch(r"```\w*\s*", line)
        yield "\n" if is_fence else line


def _where(error: UnicodeError) -> str:
    """Quote the bytes that end with the bad one. The file is decoded in blocks, so its line is not known."""
    if not isinstance(error, UnicodeDecodeError):
        return ""
    excerpt = error.object[max(0, error.start - 40) : error.end]
    return " at " + repr(excerpt).removeprefix("b")
