"""From a recipe to a dataset's folder, which appears whole or not at all."""

import errno
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simgate.datasets.draws import RandomisationExporter
from simgate.datasets.episodes import EpisodeExporter
from simgate.datasets.folder import CARD, PAGE, hash_dataset, own_marks, whole_card
from simgate.datasets.page import page_of
from simgate.datasets.plan import DatasetPlan
from simgate.datasets.recipe import Recipe, recipe_path
from simgate.datasets.resolving import choose
from simgate.errors import InputError, SimgateError
from simgate.evidence.cards import DatasetCard, card_id, file_card, hash_marks
from simgate.system.code_hash import hash_all_code
from simgate.system.hashing import hash_value
from simgate.system.terminal import note
from simgate.workers.pool import kept_workers
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class ExportedDataset:
    plan: DatasetPlan
    id: str
    card: DatasetCard
    folder: Path
    is_new: bool


def make_dataset(
    workspace: WorkspaceFolder, name: str | None, recipe: Recipe, replace: bool, keep_recipe: bool
) -> ExportedDataset:
    """With no name, it gets one that the same request gets again."""
    chosen = choose(workspace, recipe)
    if not name:
        actor = chosen.checkpoint.name if chosen.checkpoint else chosen.task
        name = f"{actor.replace('.', '-')[:60]}-{chosen.sha256[:8]}"
    path, plan, folder = recipe_path(workspace, name), DatasetPlan(workspace, name, chosen), workspace.datasets / name
    maker = EpisodeExporter(plan) if recipe.kind == "episodes" else RandomisationExporter(plan)
    with workspace.lock(f"export of {name}"):
        key, card = maker.key, whole_card(folder)
        is_new = not card or card.made_from != key
        if is_new and folder.exists() and not (folder / CARD).is_file():
            raise InputError(f"{folder} is there, and simgate did not make it. Give the dataset another --name.")
        changes = _changes(card.recipe, chosen.recipe.written) if card else ""
        if is_new and folder.exists() and not replace:
            how = f"has another recipe ({changes})" if changes else "was made from other scenarios, checkpoints or code"
            raise InputError(f"{folder} {how if card else 'has been changed'}. Give another --name, or --replace it.")
        if changes:
            note(f"The recipe of {name} changes: {changes}.")
        try:
            if keep_recipe:
                write_atomic(path, documents.dump(chosen.recipe.written, inline=False).encode())
            card = _write(maker, key, folder) if is_new or not card else card
            return ExportedDataset(plan, file_card(workspace, folder / CARD, own_marks(folder)), card, folder, is_new)
        except KeyboardInterrupt:
            note("Stopped. The same command goes on from the last whole file.")
            raise
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise SimgateError(
                f"There is no room for {folder}: {error.strerror}. Make some, and run this again: it goes on from "
                "the last whole file."
            ) from error


def _changes(was: Mapping[str, object], now: Mapping[str, object]) -> str:
    keys = (key for key in {**was, **now} if was.get(key) != now.get(key))
    return "; ".join(f"{key} from {was.get(key, 'its default')} to {now.get(key, 'its default')}" for key in keys)


def _write(maker: EpisodeExporter | RandomisationExporter, key: str, target: Path) -> DatasetCard:
    """Beside its place, since a move between disks is not one step."""
    scratch, stamp = target.with_name(f".unfinished-{target.name}"), hash_value([key, hash_all_code()]).encode()
    folder = scratch / "dataset"
    if not ((scratch / "stamp").is_file() and (scratch / "stamp").read_bytes() == stamp):
        shutil.rmtree(scratch, ignore_errors=True)
        write_atomic(scratch / ".gitignore", b"*\n")
        write_atomic(scratch / "stamp", stamp)
    for torn in list(scratch.rglob(".partial-*")):
        torn.unlink()
    try:
        with kept_workers():
            card_of = maker.write(folder, scratch)
    except SimgateError:
        if not folder.exists():  # There is nothing to go on from.
            shutil.rmtree(scratch)
        raise
    card = card_of(made_from=key, sha256=hash_dataset(folder), marks_sha256=hash_marks(own_marks(folder)))
    card.write(folder / CARD)
    write_atomic(folder / PAGE, page_of(card_id(folder / CARD), card).encode())
    (scratch / "stamp").unlink()
    with suppress(FileNotFoundError):
        target.rename(scratch / "replaced")
    folder.rename(target)
    shutil.rmtree(scratch)
    return card
