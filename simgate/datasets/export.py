"""Make a dataset from its recipe. Its folder appears whole or not at all."""

import errno
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simgate.datasets.card_text import render_readme
from simgate.datasets.episodes import EpisodeExporter
from simgate.datasets.folder import CARD, README, hash_dataset, read_card_if_intact, read_fingerprints
from simgate.datasets.labels import with_instructions
from simgate.datasets.plan import DatasetPlan
from simgate.datasets.randomisation import RandomisationExporter
from simgate.datasets.recipe import Recipe, recipe_path
from simgate.datasets.resolving import ResolvedRecipe, resolve_recipe
from simgate.errors import InputError, SimgateError
from simgate.evidence.cards import DatasetCard, card_id, hash_fingerprints, save_card
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import hash_value
from simgate.system.terminal import note
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_NO_ROOM_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STAMP = "stamp"
"""The file in a scratch folder that identifies the dataset and the code that began writing it."""


@dataclass(frozen=True)
class ExportedDataset:
    """A dataset that is whole on disk, and whose card is on file."""

    plan: DatasetPlan
    id: str
    """NAME@VERSION."""
    card: DatasetCard
    folder: Path
    is_new: bool
    """False if the folder was already up to date."""


def make_dataset(
    workspace: WorkspaceFolder, name: str | None, recipe: Recipe, replace: bool, save_recipe: bool
) -> ExportedDataset:
    """Write the dataset in datasets/NAME, unless it is up to date there, and put its card on file.

    With no `name`, it gets one that the same request gets again. `replace` allows another version to be overwritten.
    `save_recipe` writes the resolved recipe in datasets/recipes.
    """
    resolved = resolve_recipe(workspace, recipe)
    name = name or _default_name(resolved)
    recipe_file = recipe_path(workspace, name)
    if save_recipe:
        resolved = with_instructions(resolved, recipe_file)
    folder = workspace.datasets / name
    plan = DatasetPlan(workspace, name, resolved)
    exporter = EpisodeExporter(plan) if recipe.kind == "episodes" else RandomisationExporter(plan)
    with workspace.lock(f"export of {name}"):
        key = exporter.key
        card = read_card_if_intact(folder)
        is_new = card is None or card.made_from != key
        changes = _describe_changes(card.recipe, resolved.recipe.stored_keys) if card else ""
        if is_new and folder.exists():
            _check_can_replace(folder, card, changes, replace)
        if changes:
            note(f"The recipe of {name} changes: {changes}.")
        try:
            if save_recipe:
                write_atomic(recipe_file, resolved.recipe.encode())
            if card is None or is_new:
                card = _write_dataset(exporter, key, folder)
            dataset_id = save_card(workspace, folder / CARD, read_fingerprints(folder))
            return ExportedDataset(plan=plan, id=dataset_id, card=card, folder=folder, is_new=is_new)
        except KeyboardInterrupt:
            note("Stopped. The same command goes on from the last whole file.")
            raise
        except OSError as error:
            if error.errno not in _NO_ROOM_ERRNOS:
                raise
            raise SimgateError(
                f"There is no room for {folder}: {error.strerror}. Make some, and run this again: it goes on from "
                "the last whole file."
            ) from error


def _default_name(resolved: ResolvedRecipe) -> str:
    subject = resolved.checkpoint.name if resolved.checkpoint else resolved.tasks[0].name
    prefix = subject.replace(".", "-")[:60]
    return f"{prefix}-{resolved.sha256[:8]}"


def _describe_changes(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    """Return how two recipes differ, or an empty string if they do not."""
    changes = []
    for key in {**old, **new}:
        if old.get(key) != new.get(key):
            old_value = old.get(key, "its default")
            new_value = new.get(key, "its default")
            changes.append(f"{key} from {old_value} to {new_value}")
    return "; ".join(changes)


def _check_can_replace(folder: Path, intact_card: DatasetCard | None, changes: str, replace: bool) -> None:
    """Refuse to overwrite a folder that simgate did not make, and any other unless `replace` is set."""
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} is there, and simgate did not make it. Give the dataset another --name.")
    if replace:
        return
    if not intact_card:
        difference = "has been changed"
    elif changes:
        difference = f"has another recipe ({changes})"
    else:
        difference = "was made from other scenarios, checkpoints or code"
    raise InputError(f"{folder} {difference}. Give another --name, or --replace it.")


def _write_dataset(exporter: EpisodeExporter | RandomisationExporter, key: str, target: Path) -> DatasetCard:
    """Write the dataset in a scratch folder, then rename it to `target`.

    The scratch folder is beside the target, since a move between disks is not atomic.
    """
    scratch = target.with_name(f".unfinished-{target.name}")
    folder = scratch / "dataset"
    _prepare_scratch(scratch, key)
    try:
        with shared_workers():
            make_card = exporter.write(folder, scratch)
    except SimgateError:
        if not folder.exists():  # There is nothing to resume from.
            shutil.rmtree(scratch)
        raise
    card = make_card(
        made_from=key, sha256=hash_dataset(folder), marks_sha256=hash_fingerprints(read_fingerprints(folder))
    )
    card.write(folder / CARD)
    write_atomic(folder / README, render_readme(card_id(folder / CARD), card).encode())

    (scratch / _STAMP).unlink()
    with suppress(FileNotFoundError):
        target.rename(scratch / "replaced")
    folder.rename(target)
    shutil.rmtree(scratch)
    return card


def _prepare_scratch(scratch: Path, key: str) -> None:
    """Keep an earlier attempt's whole files if it had the same key and code. Otherwise start afresh."""
    stamp = hash_value([key, hash_all_code()]).encode()
    stamp_file = scratch / _STAMP
    can_resume = stamp_file.is_file() and stamp_file.read_bytes() == stamp
    if not can_resume:
        shutil.rmtree(scratch, ignore_errors=True)
        write_atomic(scratch / ".gitignore", b"*\n")
        write_atomic(stamp_file, stamp)
    for partial_file in list(scratch.rglob(".partial-*")):
        partial_file.unlink()
