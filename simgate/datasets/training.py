"""What a checkpoint is said to be trained on: a dataset of simgate's, or any other data."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from simgate.datasets.fingerprints import COLUMNS, check_seeds, marks_of_cell
from simgate.datasets.folder import CARD, own_marks, whole_card
from simgate.datasets.held_out import known_trials
from simgate.datasets.recorded import RecordedDataset
from simgate.errors import InputError, suggest
from simgate.evidence.cards import DatasetCard, card_id, card_ids, datasets_of, file_card, hash_marks, read_card
from simgate.evidence.model_versions import ModelVersions
from simgate.evidence.tracking import MlflowTracking
from simgate.fleet.logs.lerobot import INFO
from simgate.fleet.sources.files import suffix_of
from simgate.fleet.tables.base import FLAW, ROW
from simgate.fleet.tables.formats import SUFFIXES, open_table
from simgate.gate.checks.leaks import EPISODE, EVALUATION, FILE
from simgate.policies.checkpoints import Checkpoint
from simgate.system.hashing import files_in, hash_file, hash_value
from simgate.system.text import slug, some
from simgate.workspace.folder import WorkspaceFolder


def record_data(workspace: WorkspaceFolder, given: str) -> str:
    """From a dataset's name or id, or a path, to the id of a card that is on file."""
    is_name = re.fullmatch(r"[\w.-]+(@[0-9a-f]{12})?", given, re.ASCII)
    known = card_ids(workspace, given) if is_name else []
    path = here if is_name and ((here := workspace.datasets / given) / CARD).is_file() else Path(given)
    if known and not (path / CARD).is_file() and not path.exists():
        if len(known) > 1:
            raise InputError(f"--trained-on: {given} has several versions: {some(known)}. Name one.")
        read_card(workspace, known[0])
        return known[0]
    if not path.exists():
        names = {one.partition("@")[0] for one in card_ids(workspace, "*")}
        raise InputError(f"--trained-on: '{given}' is no dataset, file or folder. {suggest(given, names)}")
    if whole_card(path):
        return file_card(workspace, path / CARD, own_marks(path))
    if (path / CARD).is_file() and path.resolve().parent == workspace.datasets.resolve():
        raise InputError(
            f"--trained-on: {path} has been changed since it was made. If the checkpoint learned from it as it was, "
            f"name that version: {card_id(path / CARD)}. Otherwise move it out of datasets/, and give its path."
        )
    return _record_outside(workspace, path)


def _record_outside(workspace: WorkspaceFolder, path: Path) -> str:
    files = files_in(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"--trained-on: {path} is empty.")
    hashes = {file.relative_to(path if path.is_dir() else path.parent).as_posix(): hash_file(file) for file in files}
    roots = [file.parents[1] for file in files if file.as_posix().endswith(f"/{INFO}") or file.as_posix() == INFO]
    recordings, named, unread = [RecordedDataset(root) for root in roots], set[str](), []
    takes = [take for one in recordings for take in one.takes]
    for one in (one for one in recordings if one.is_evaluation):
        free = {take.index for take in one.free_of(*known_trials(workspace))}
        named |= {f"{EVALUATION}{one.name}/{take.index}" for take in one.takes if take.index not in free}
    for file, (name, sha256) in zip(files, hashes.items(), strict=True):
        if not any(file.is_relative_to(root) for root in roots):
            named |= (found := set(_marks_of(file))) | ({FILE + sha256} if suffix_of(name) in SUFFIXES else set())
            unread += [name] * (not found)
    marks = pl.Series(sorted(named.union(*(take.marks for take in takes))), dtype=pl.String)
    card = DatasetCard(
        name=re.sub(r"[^a-z0-9]+", "-", slug(path.resolve().name))[:80].strip("-") or "data",
        kind="outside",
        sha256=hash_value(hashes),
        marks_sha256=hash_marks(marks),
        episodes=len(takes),
        frames=sum(take.length for take in takes),
        source=workspace.label(path.resolve()),
        recorded=sum(take.row.get("origin") != "synthetic" for take in takes),
        unread=len(unread),
        first_unread=tuple(unread[:3]),
    )
    with tempfile.TemporaryDirectory(dir=workspace.state) as scratch:
        card.write(written := Path(scratch) / "card.json")
        return file_card(workspace, written, marks)


def _marks_of(file: Path) -> Iterator[str]:
    """From a table's columns, or the name of a trajectory that a rollout kept."""
    if trajectory := re.fullmatch(r"([0-9a-f]{32})-[0-9a-f]+\.\d+\.npy", file.name):
        yield EPISODE + trajectory[1]
    if suffix_of(file.name) not in SUFFIXES:
        return
    try:
        with open_table(file, lambda cells: sum(slug(cell) in COLUMNS for cell in cells)) as sheets:
            for sheet in sheets:
                kinds = {
                    str(place): COLUMNS[slug(one)] for place, one in enumerate(sheet.headers) if slug(one) in COLUMNS
                }
                for batch in sheet.batches() if kinds else ():
                    if len(torn := batch.drop_nulls(FLAW)):
                        raise InputError(f"row {torn[ROW][0]}: {torn[FLAW][0]}.")
                    for column, kind in kinds.items():
                        cells = batch[column].cast(pl.String).str.strip_chars().drop_nulls().unique()
                        check_seeds(marks := [mark for text in cells if text for mark in marks_of_cell(kind, text)])
                        yield from marks
    except (InputError, ValueError) as error:
        raise InputError(f"--trained-on: {file}: {str(error).removesuffix('.')}.") from error


def tie_in_mlflow(workspace: WorkspaceFolder, checkpoint: Checkpoint) -> Sequence[str]:
    """Returns its versions."""
    cards, tracking = (
        {name: read_card(workspace, name) for name in datasets_of(workspace, [checkpoint])},
        MlflowTracking(workspace),
    )

    def restore(folder: Path) -> None:
        for file in files_in(source := workspace.root / checkpoint.folder):
            (copy := folder / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    with workspace.lock("ledger"), tracking.client() as client:
        versions = ModelVersions(workspace, tracking, client)
        found = [versions.of(checkpoint.on(task), restore) for task in checkpoint.tasks]
        for name, card in cards.items():
            for version in found:
                versions.tie(version, name, card)
    return [f"models:/{one.name}/{one.version}" for one in found]
