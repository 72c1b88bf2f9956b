"""The lines of a text file, in whichever encoding it was saved."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.system.text import marked_encoding

# Bytes that are not UTF-8 are read as cp1252, so a file that two programs appended to still reads.
_FALL_BACK = "simgate-cp1252"


def _as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error(_FALL_BACK, _as_cp1252)


def open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        head = file.read(4096)
    encoding = marked_encoding(head) or "utf-8"
    if encoding == "utf-8" and b"\0" in head and re.search(rb"(?s)[\x01-\x08\x0e-\x19\x1c-\x1f]|\x1a.", head):
        raise InputError("it is neither text nor a format that simgate reads.")
    return path.open(encoding=encoding, errors=_FALL_BACK if encoding.startswith("utf-8") else "replace")


def read_lines(path: Path, longest: int = limits.LINE_BYTES) -> Iterator[str]:
    with open_text(path) as text:
        yield from lines_of(text, longest)


def lines_of(text: TextIO, longest: int = limits.LINE_BYTES) -> Iterator[str]:
    """Each line with its ending, which is always a line feed. The fence of a Markdown code block is a blank line."""
    while line := text.readline(longest + 1):
        if len(line) > longest:
            limits.check(len(line), longest, "characters in one line")
        line = line.lstrip("\ufeff") if line[-1] == "\n" else line.lstrip("\ufeff").rstrip("\x1a\0")
        yield "\n" if line.startswith("```") and re.fullmatch(r"```\w*\s*", line) else line
