"""What a checkpoint's hash covers."""

from pathlib import Path

from simgate.hashing import files_in, hash_files

MANIFEST = "manifest.yaml"


def hash_content(folder: Path) -> str:
    """Every file of a checkpoint but its manifest, which counts by its meaning and not by its text."""
    return hash_files(folder, (file for file in files_in(folder) if file != folder / MANIFEST))
