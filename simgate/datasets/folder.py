"""A dataset's folder, which holds its own card."""

from pathlib import Path

import polars as pl

from simgate.evidence.cards import DatasetCard
from simgate.system.hashing import files_in, hash_files

CARD, PAGE = "meta/simgate.json", "README.md"


def hash_dataset(folder: Path) -> str:
    return hash_files(folder, (path for path in files_in(folder) if path not in (folder / CARD, folder / PAGE)))


def whole_card(folder: Path) -> DatasetCard | None:
    """Where simgate made the folder, and nothing in it has changed since."""
    card = DatasetCard.read(folder / CARD) if (folder / CARD).is_file() else None
    return card if card and card.sha256 == hash_dataset(folder) else None


def own_marks(folder: Path) -> pl.Series:
    files = sorted(folder.glob("meta/episodes/*/*.parquet"))
    each = (pl.read_parquet(path, columns=["marks"], glob=False)["marks"].explode() for path in files)
    return pl.concat([pl.Series("marks", [], pl.String), *each])
