"""SHA-256 of values, files and folders, and the random streams that derive from it."""

import ast
import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

_LITTER = {"__pycache__", ".DS_Store", "Thumbs.db", ".git", ".gitignore", ".ipynb_checkpoints"}


def hash_value(value: object) -> str:
    """Hash anything that JSON can hold. The order of a mapping's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_stream(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while piece := file.read(1 << 20):
        digest.update(piece)
    return digest.hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hash_stream(file)


def hash_if_there(path: Path) -> str | None:
    return hash_file(path) if path.is_file() else None


def hash_files(root: Path, files: Iterable[Path]) -> str:
    """Hash files by their contents and their paths below `root`."""
    return hash_value({file.relative_to(root).as_posix(): hash_file(file) for file in files})


def outline_of(path: Path) -> str:
    """A hash of a file. Of Python, it leaves out comments, docstrings and layout."""
    try:
        return hash_value(_outline(ast.parse(path.read_bytes()))) if path.suffix == ".py" else hash_file(path)
    except (SyntaxError, ValueError):
        return hash_file(path)


def _outline(node: object) -> object:
    """A syntax tree as lists. Unlike `ast.dump`, it leaves out the empty fields that each Python adds."""
    if isinstance(node, list):
        return [
            _outline(part) for part in node if not (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant))
        ]
    if isinstance(node, ast.AST):
        fields = ((name, _outline(value)) for name, value in ast.iter_fields(node) if value not in (None, []))
        return [type(node).__name__, *fields]
    return repr(node)


def files_in(folder: Path) -> list[Path]:
    """Every file below `folder`, through links too, less what interpreters and file browsers leave about."""
    found: list[Path] = []
    with os.scandir(folder) as entries:
        listed = sorted((entry.name, entry.is_dir()) for entry in entries if entry.name not in _LITTER)
    for path, is_folder in ((folder / name, is_folder) for name, is_folder in listed):
        if not is_folder:
            found.append(path)
        elif not folder.resolve().is_relative_to(path.resolve()):  # A link to a parent would never end.
            found += files_in(path)
    return found


def derive_seed(*parts: str | int) -> int:
    """A 63-bit seed that depends on every part."""
    return int.from_bytes(hashlib.sha256("\x1f".join(map(str, parts)).encode()).digest()[:8], "big") >> 1


def stream(seed: int, purpose: str) -> np.random.Generator:
    """An episode's random stream for one purpose. What one purpose draws never moves another's."""
    return np.random.Generator(np.random.PCG64(derive_seed(seed, purpose)))
