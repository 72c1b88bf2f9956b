"""Read and verify the folder of a dataset that simgate made, which contains its own card."""

import json
from pathlib import Path

import polars as pl

from simgate.evidence.cards import DatasetCard
from simgate.system.hashing import files_in, hash_files

CARD = "meta/simgate.json"
README = "README.md"
V2_EPISODES = "meta/episodes.jsonl"
_GROOT_CACHES = ("meta/stats.json", "meta/relative_stats.json")
"""GR00T writes these into a v2.1 dataset when it trains on it. They follow from the frames."""


def hash_dataset(folder: Path) -> str:
    """Hash the dataset's files, less the card and the README, which depend on this hash."""
    excluded = [folder / CARD, folder / README]
    if (folder / V2_EPISODES).is_file():
        excluded += [folder / name for name in _GROOT_CACHES]
    return hash_files(folder, (path for path in files_in(folder) if path not in excluded))


def read_card_if_intact(folder: Path) -> DatasetCard | None:
    """Return the folder's card if simgate made the folder and nothing in it has changed since."""
    if not (folder / CARD).is_file():
        return None
    card = DatasetCard.read(folder / CARD)
    return card if card.sha256 == hash_dataset(folder) else None


def read_fingerprints(folder: Path) -> pl.Series:
    """Return the fingerprints of all the dataset's episodes. A randomisation has none."""
    parts = [pl.Series("marks", [], pl.String)]
    for path in sorted(folder.glob("meta/episodes/*/*.parquet")):
        episodes = pl.read_parquet(path, columns=["marks"], glob=False)
        parts.append(episodes["marks"].explode())
    if (folder / V2_EPISODES).is_file():
        with (folder / V2_EPISODES).open("rb") as lines:
            parts.append(pl.Series("marks", [mark for line in lines for mark in json.loads(line)["marks"]], pl.String))
    return pl.concat(parts)
