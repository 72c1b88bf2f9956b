"""SHA-256 of values, files and folders, and the random streams that derive from it."""

import ast
import functools
import hashlib
import json
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

_LITTER = {"__pycache__", ".DS_Store", "Thumbs.db", ".git", ".gitignore", ".ipynb_checkpoints"}
_TIMESTAMP_STEP_NS = 2 * 10**9
"""The coarsest timestamps that a file system has."""


def hash_value(value: object) -> str:
    """Hash any value that can be written as JSON. The order of a mapping's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def hash_bytes(content: bytes) -> str:
    """Return the SHA-256 of some bytes, in hex."""
    return hashlib.sha256(content).hexdigest()


def hash_stream(file: IO[bytes]) -> str:
    """Hash the rest of an open file, a megabyte at a time."""
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def hash_file(path: Path) -> str:
    """Hash a file's bytes."""
    with path.open("rb") as file:
        return hash_stream(file)


def hash_file_once(path: Path) -> str:
    """Hash a file, but read it again only if the file system says that it has changed since this process read it."""
    status = path.stat()
    if time.time_ns() - status.st_ctime_ns < _TIMESTAMP_STEP_NS:
        return hash_file(path)  # A further change might get the same timestamp.
    return _hash_version(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@functools.lru_cache(maxsize=1 << 14)
def _hash_version(path: Path, _version: tuple[int, ...]) -> str:
    return hash_file(path)


def hash_if_exists(path: Path) -> str | None:
    """Hash a file, or return None if it does not exist."""
    return hash_file(path) if path.is_file() else None


def hash_files(root: Path, files: Iterable[Path]) -> str:
    """Hash files by their contents and their paths below `root`."""
    return hash_value({file.relative_to(root).as_posix(): hash_file_once(file) for file in files})


def hash_code(path: Path) -> str:
    """Hash a file. For Python, leave out comments, docstrings and layout, which cannot change what it does."""
    return _hash_python(path.read_bytes()) if path.suffix == ".py" else hash_file_once(path)


@functools.lru_cache(maxsize=1 << 10)
def _hash_python(source: bytes) -> str:
    try:
        return hash_value(_outline(ast.parse(source)))
    except (SyntaxError, ValueError):
        return hash_bytes(source)


def _outline(node: object) -> object:
    """Return a syntax tree as lists. Unlike `ast.dump`, this leaves out the empty fields that each Python adds."""
    if isinstance(node, list):
        return [_outline(part) for part in node if not _is_docstring(part)]
    if isinstance(node, ast.AST):
        fields = ((name, _outline(value)) for name, value in ast.iter_fields(node) if value not in (None, []))
        return [type(node).__name__, *fields]
    return repr(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def files_in(folder: Path) -> list[Path]:
    """List every file below a folder, through links too. What interpreters and file browsers leave is skipped."""
    files: list[Path] = []
    with os.scandir(folder) as entries:
        listed = sorted((entry.name, entry.is_dir()) for entry in entries if entry.name not in _LITTER)
    for name, is_folder in listed:
        path = folder / name
        if not is_folder:
            files.append(path)
        elif not folder.resolve().is_relative_to(path.resolve()):  # A link to a parent would never end.
            files += files_in(path)
    return files


def derive_seed(*parts: str | int) -> int:
    """Return a 63-bit seed that depends on every part."""
    text = "\x1f".join(map(str, parts))
    digest = hashlib.sha256(text.encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1


def random_stream(seed: int, purpose: str) -> np.random.Generator:
    """Return an episode's random stream for one purpose. What one purpose draws never moves another's."""
    return np.random.Generator(np.random.PCG64(derive_seed(seed, purpose)))
