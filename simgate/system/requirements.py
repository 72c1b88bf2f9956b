"""Read requirements in pip's format, which may name other files of them, wheels and folders."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from simgate.errors import InputError
from simgate.system.hashing import hash_file
from simgate.system.text import decode

_FILE_SUFFIXES = (".txt", ".in")
_ARCHIVE_SUFFIXES = (".whl", ".tar.gz", ".zip")
_SHORT_OPTIONS = {"--requirement": "-r", "--constraint": "-c", "--editable": "-e", "--find-links": "-f"}
_LINE = re.compile(
    r"(?:(?P<option>-[rcef]|--requirement|--constraint|--editable|--find-links)[\s=]*)?"
    r"(?P<target>[^\s;\[]+)(?P<rest>.*)"
)


@dataclass(frozen=True)
class Requirement:
    """One line of requirements."""

    text: str
    """The line as the installer gets it, with any path made absolute."""
    identity: str
    """The same, with a file's hash in place of its path."""


@dataclass(frozen=True)
class Requirements:
    """Lines of requirements, with the files that they name read in."""

    lines: tuple[Requirement, ...]
    files: tuple[Path, ...]
    """The local files that they come from or install."""

    @classmethod
    def read(cls, entries: Iterable[str], folder: Path) -> "Requirements":
        """Read entries whose paths start at `folder`. One that ends in .txt or .in is a file of requirements."""
        files: list[Path] = []
        lines = tuple(_read_lines(entries, folder, files, including=()))
        return cls(lines, tuple(dict.fromkeys(files)))

    def __add__(self, other: "Requirements") -> "Requirements":
        return Requirements(self.lines + other.lines, self.files + other.files)


def _read_lines(
    lines: Iterable[str], folder: Path, files: list[Path], including: tuple[Path, ...]
) -> Iterator[Requirement]:
    """Yield the requirements, and add each local file to `files`. `including` are the files that led to these lines."""
    for written in lines:
        line = " ".join(re.sub(r"(^|\s)#.*", "", written).split())
        if not line:
            continue
        match = _LINE.fullmatch(line)
        if not match or not _is_local(match):
            yield Requirement(line, line)
            continue

        option = _SHORT_OPTIONS.get(match["option"], match["option"] or "")
        path = (folder / match["target"]).resolve()
        if not path.exists():
            raise InputError(f"requirements: there is no '{match['target']}' in {folder}.")
        text = f"{option} {path.as_uri()}{match['rest']}".strip()
        if path.is_dir():
            if option not in ("-e", "-f"):
                raise InputError(f"requirements: a copy of a folder would go stale. Write `-e {match['target']}`.")
            yield Requirement(text, text)
            continue

        files.append(path)
        if option == "-r" or (not option and path.suffix in _FILE_SUFFIXES):
            if path in including:
                raise InputError(f"requirements: {path} includes itself.")
            file_lines = re.sub(r"\\\r?\n", " ", decode(path.read_bytes())).splitlines()
            yield from _read_lines(file_lines, path.parent, files, (*including, path))
        else:
            yield Requirement(text, f"{option} {hash_file(path)}{match['rest']}")


def _is_local(line: re.Match[str]) -> bool:
    target = line["target"]
    if ":" in target or target.startswith("-"):
        return False
    return bool(line["option"]) or target.startswith((".", "/")) or target.endswith(_FILE_SUFFIXES + _ARCHIVE_SUFFIXES)
