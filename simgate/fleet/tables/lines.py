"""Stream the lines of a text file, in whichever encoding it was saved."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.system.text import DETECTED_BYTES, detect_encoding

_HEAD_CHARACTERS = 4096
_LINES_SHOWING_THEIR_ENDS = 6


@dataclass(frozen=True)
class TextFile:
    """A text file whose encoding is settled, so that every pass over it reads the same text."""

    path: Path
    encoding: str
    errors: str
    """What becomes of a byte that does not decode, as `open` takes it."""

    @classmethod
    def at(cls, path: Path, encoding: str | None = None) -> "TextFile":
        """Return the file at `path`, and detect its encoding unless one is named. A binary file is refused.

        Every byte must fit a named encoding. Under a detected one, a bad byte shows as U+FFFD, so that a log which is
        cut in the middle of a character still reads.
        """
        if encoding:
            return cls(path, encoding, errors="strict")
        with path.open("rb") as file:
            detected = detect_encoding(file.read(DETECTED_BYTES))
        if not detected:
            raise InputError("it is neither text nor a format that simgate reads.")
        return cls(path, detected, errors="replace")

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        """Open the file as text. `newline` is as the built-in `open` takes it."""
        try:
            with self.path.open(encoding=self.encoding, errors=self.errors, newline=newline) as text:
                yield text
        except UnicodeError as error:
            raise InputError(f"it is not valid {self.encoding}{_where(error)}. Correct `encoding`.") from error

    def head(self) -> str:
        """Return the first few thousand characters."""
        with self.open() as text:
            return text.read(_HEAD_CHARACTERS).removeprefix("\ufeff")

    def has_doubled_line_ends(self) -> bool:
        """Say whether lines end in CR CR LF or LF CR, which shows as an empty line after each one.

        Python's csv module writes the first on Windows, and some serial consoles write the second.
        """
        with self.open(newline="") as text:
            first_lines = "".join(text.readline(limits.LINE_BYTES) for _ in range(_LINES_SHOWING_THEIR_ENDS))
        return re.search(r"[^\r\n](\r\r+\n|\n\r(?!\n))", first_lines) is not None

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
