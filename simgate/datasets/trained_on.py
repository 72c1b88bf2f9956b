"""Record the data that a checkpoint is said to be trained on: a dataset of simgate's, or any other files.

The data gets a card and a list of fingerprints, which the gate compares with its evidence.
"""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from simgate.datasets.fingerprints import KIND_BY_HEADER, check_seeds_not_rounded, fingerprints_of_cell
from simgate.datasets.folder import CARD, read_card_if_intact, read_fingerprints
from simgate.datasets.held_out import trainable_episodes
from simgate.datasets.recorded import RecordedDataset, enclosing_dataset
from simgate.errors import InputError, suggest
from simgate.evidence.cards import (
    DatasetCard,
    card_id,
    card_ids,
    hash_fingerprints,
    read_card,
    save_card,
    training_datasets_of,
)
from simgate.evidence.model_versions import ModelVersions
from simgate.evidence.tracking import MlflowTracking
from simgate.fleet.logs.lerobot import INFO_PATH
from simgate.fleet.sources.files import suffix_of
from simgate.fleet.tables.base import FLAW, ROW, Sheet
from simgate.fleet.tables.formats import SUFFIXES, open_table
from simgate.gate.checks.leaks import EPISODE, EVALUATION, FILE
from simgate.policies.checkpoints import Checkpoint
from simgate.system.hashing import files_in, hash_file, hash_value
from simgate.system.text import short_list, slug
from simgate.workspace.folder import WorkspaceFolder

_NAME_OR_ID = r"[\w.-]+(@[0-9a-f]{12})?"
_TRAJECTORY_FILE = r"([0-9a-f]{32})-[0-9a-f]+\.\d+\.npy"
"""The name of a trajectory that a rollout saved. It begins with the episode's key."""


def record_training_data(workspace: WorkspaceFolder, name_or_path: str) -> str:
    """Make sure that the data has a card on file, and return the card's id.

    `name_or_path` is a dataset's name or id, or the path of any file or folder.
    """
    path = Path(name_or_path)
    versions = []
    if re.fullmatch(_NAME_OR_ID, name_or_path, re.ASCII):
        versions = card_ids(workspace, name_or_path)
        if (workspace.datasets / name_or_path / CARD).is_file():
            path = workspace.datasets / name_or_path
    if not path.exists():
        return _only_version(workspace, name_or_path, versions)
    if read_card_if_intact(path):
        return save_card(workspace, path / CARD, read_fingerprints(path))
    if (path / CARD).is_file() and path.resolve().parent == workspace.datasets.resolve():
        raise InputError(
            f"--trained-on: {path} has been changed since it was made. If the checkpoint learned from it as it was, "
            f"name that version: {card_id(path / CARD)}. Otherwise move it out of datasets/, and give its path."
        )
    return _record_outside_data(workspace, path)


def link_datasets_in_mlflow(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> Sequence[str]:
    """Link the checkpoint's model versions to its datasets in MLflow, and return the versions' URIs."""
    cards = {
        dataset_id: read_card(workspace, dataset_id) for dataset_id in training_datasets_of(workspace, [checkpoint])
    }
    tracking = MlflowTracking(workspace)

    def copy_checkpoint(target: Path) -> None:
        source = workspace.root / checkpoint.folder
        for file in files_in(source):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    with workspace.lock("ledger"), tracking.client() as client:
        registry = ModelVersions(workspace, tracking, client)
        models = [registry.get_or_register(checkpoint.for_task(task), copy_checkpoint) for task in checkpoint.tasks]
        for dataset_id, card in cards.items():
            for model in models:
                registry.link_dataset(model, dataset_id, card)
    return [f"models:/{model.name}/{model.version}" for model in models]


def _only_version(workspace: WorkspaceFolder, name: str, versions: list[str]) -> str:
    """Return the id of a dataset that is known only by its card."""
    if not versions:
        known_names = {dataset_id.partition("@")[0] for dataset_id in card_ids(workspace, "*")}
        raise InputError(f"--trained-on: '{name}' is no dataset, file or folder. {suggest(name, known_names)}")
    if len(versions) > 1:
        raise InputError(f"--trained-on: {name} has several versions: {short_list(versions)}. Name one.")
    read_card(workspace, versions[0])  # This raises if the card has been altered.
    return versions[0]


def _record_outside_data(workspace: WorkspaceFolder, path: Path) -> str:
    """Make a card for a file or folder that is not an intact dataset of simgate's, and return its id."""
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"--trained-on: {path} is empty.")
    base = path if path.is_dir() else path.parent
    hashes = {file.relative_to(base).as_posix(): hash_file(file) for file in files}

    # A part of a dataset counts as all of it, since a file of frames does not say that it is a trial.
    folders = dict.fromkeys(map(enclosing_dataset, files))
    datasets = [RecordedDataset(folder) for folder in folders if folder]
    whole_datasets = [file.parents[1] for file in files if file.match(INFO_PATH)]
    episodes = [episode for dataset in datasets for episode in dataset.episodes]
    fingerprints: set[str] = set()
    for episode in episodes:
        fingerprints |= episode.fingerprints
    for dataset in datasets:
        if dataset.sign_of_evaluation:
            fingerprints |= _evaluation_fingerprints(workspace, dataset)

    unread = []  # The files in which no seed or trial could be found.
    for file, (name, sha256) in zip(files, hashes.items(), strict=True):
        if any(file.is_relative_to(folder) for folder in whole_datasets):
            continue
        in_file = set(_fingerprints_of_file(file))
        fingerprints |= in_file
        if suffix_of(name) in SUFFIXES:
            fingerprints.add(FILE + sha256)
        if not in_file:
            unread.append(name)

    fingerprint_column = pl.Series(sorted(fingerprints), dtype=pl.String)
    card = DatasetCard(
        name=_card_name(path),
        kind="outside",
        sha256=hash_value(hashes),
        marks_sha256=hash_fingerprints(fingerprint_column),
        episodes=len(episodes),
        frames=sum(episode.length for episode in episodes),
        source=workspace.label(path.resolve()),
        recorded=sum(not episode.is_synthetic for episode in episodes),
        unread=len(unread),
        first_unread=tuple(unread[:3]),
    )
    with tempfile.TemporaryDirectory(dir=workspace.state) as scratch:
        card_path = Path(scratch) / "card.json"
        card.write(card_path)
        return save_card(workspace, card_path, fingerprint_column)


def _card_name(path: Path) -> str:
    ascii_name = re.sub(r"[^a-z0-9]+", "-", slug(path.resolve().name))
    return ascii_name[:80].strip("-") or "data"


def _evaluation_fingerprints(workspace: WorkspaceFolder, dataset: RecordedDataset) -> set[str]:
    """Return a fingerprint for each held-out episode of an evaluation recording. The gate counts each as a leak."""
    trainable = {episode.index for episode in trainable_episodes(workspace, dataset)}
    held_out = [episode for episode in dataset.episodes if episode.index not in trainable]
    return {f"{EVALUATION}{dataset.name}/{episode.index}" for episode in held_out}


def _fingerprints_of_file(file: Path) -> Iterator[str]:
    """Yield the fingerprints in a table's columns, or in the name of a saved trajectory."""
    trajectory = re.fullmatch(_TRAJECTORY_FILE, file.name)
    if trajectory:
        yield EPISODE + trajectory[1]
    if suffix_of(file.name) not in SUFFIXES:
        return
    try:
        with open_table(file, _count_known_headers) as sheets:
            for sheet in sheets:
                yield from _fingerprints_of_sheet(sheet)
    except (InputError, ValueError) as error:
        problem = str(error).removesuffix(".")
        raise InputError(f"--trained-on: {file}: {problem}.") from error


def _count_known_headers(cells: Sequence[str]) -> int:
    return sum(slug(cell) in KIND_BY_HEADER for cell in cells)


def _fingerprints_of_sheet(sheet: Sheet) -> Iterator[str]:
    kind_by_column = {}
    for position, header in enumerate(sheet.headers):
        if slug(header) in KIND_BY_HEADER:
            kind_by_column[str(position)] = KIND_BY_HEADER[slug(header)]
    if not kind_by_column:
        return
    for batch in sheet.batches():
        flawed_rows = batch.drop_nulls(FLAW)
        if len(flawed_rows):
            raise InputError(f"row {flawed_rows[ROW][0]}: {flawed_rows[FLAW][0]}.")
        for column, kind in kind_by_column.items():
            fingerprints: list[str] = []
            for text in batch[column].cast(pl.String).str.strip_chars().drop_nulls().unique():
                if text:
                    fingerprints.extend(fingerprints_of_cell(kind, text))
            check_seeds_not_rounded(fingerprints)
            yield from fingerprints
