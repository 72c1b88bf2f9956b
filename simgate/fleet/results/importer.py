"""Add a file's episodes to the workspace, each once. Rows that are marked as real go on as trials."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet.dismissing import dismiss
from simgate.fleet.ingest import IngestResult, take_in
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.results.reading import Row, read_results
from simgate.fleet.results.targets import ImportTargets, find_places
from simgate.fleet.store import FleetStore
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.imported import RESULTS, ImportReceipt, ImportStore
from simgate.system.hashing import hash_file, hash_value
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_CELL = ("task", "simulator", "checkpoint_sha256", "condition", "run")
_AS_TRIALS = (
    "task",
    "checkpoint",
    "stratum",
    "id",
    "version",
    "time",
    "robot",
    "split",
    "successes",
    "trials",
    "code",
    "notes",
    "violations",
)


@dataclass(frozen=True)
class ImportResult:
    episodes: int
    new: int
    errors: int
    unread: list[str]
    """Columns."""
    written: list[Path]
    trials: IngestResult | None


def import_results(
    workspace: WorkspaceFolder, path: Path, mapping: SourceMapping, simulator: str | None
) -> ImportResult:
    """Nothing is written unless all of the file can be taken."""
    with workspace.lock("import"):
        store = ImportStore(workspace.imported)
        try:
            (rows, unread), sha256 = read_results(path, mapping), hash_file(path)
            real = [row for row in rows if row["origin"] == "real"]
            tried = {(row["task"], row["stratum"]) for row in real}
            tried |= set(FleetStore(workspace.fleet).trials().select("task", "stratum").iter_rows())
            places = find_places(workspace, rows, simulator, tried)
            found = RESULTS.of(_episodes([row for row in rows if row["origin"] != "real"], places))
            new = _news(found, store.results)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        for file, text in places.files.items():
            write_atomic(file, text.encode())
        if len(new):
            receipt = ImportReceipt(
                source=workspace.label(path.absolute()), sha256=sha256, taken_at=datetime.now(UTC), episodes=len(new)
            )
            store.add(new, receipt)
    _settle_refusal(workspace, sha256)
    return ImportResult(
        len(found),
        len(new),
        found["error"].count(),
        unread,
        list(places.files),
        _take_trials(workspace, real, places, sha256) if real else None,
    )


def _settle_refusal(workspace: WorkspaceFolder, sha256: str) -> None:
    """If `ingest` was tried on the file first and refused it, it no longer counts as unread."""
    if any(unread.sha256 == sha256 for unread in FleetStore(workspace.fleet).still_unread()):
        dismiss(workspace, [sha256], [], "simgate", "it was imported as a simulator's results")


def _episodes(rows: Sequence[Row], places: ImportTargets) -> Iterator[Row]:
    """An episode is known by its id, or else by its outcome and how many like it came before."""
    seen = Counter[str]()
    for row in rows:
        sha256 = places.checkpoints[row["checkpoint"], row["checkpoint_sha256"]][1]
        cell = dict(
            zip(
                _CELL,
                (row["task"], places.simulators[row["task"]], sha256, row["stratum"], row["run"] or ""),
                strict=True,
            )
        )
        ref = row["id"] if row["single"] else None
        for index in range(row["trials"]):
            # Counts do not say which episodes had the violations, and no check asks.
            violation = (
                None if row["violations"] is None or row["error"] else index >= row["trials"] - row["violations"]
            )
            outcome = {"success": None if row["error"] else index < row["successes"], "violation": violation}
            seen[alike := hash_value([cell, ref or [outcome["success"]]])] += 1
            key = hash_value([alike, 1 if ref else seen[alike]])[:32]
            yield (
                cell
                | outcome
                | {
                    "key": key,
                    "ref": ref,
                    "error": row["error"],
                    "row": row["row"],
                    "scores": row["scores"] if row["single"] else None,
                }
            )


def _news(found: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """A file may repeat or extend a run. Where it tells that run another way, it is another run or a mistake."""
    advice = "If these are other episodes, name their run with --set run=NAME, or in a column `run`."
    known = {row["key"]: row for row in stored.iter_rows(named=True)}
    rows, news = defaultdict(set), dict[str, Row]()
    for row in found.iter_rows(named=True):
        rows[tuple(row[name] for name in _CELL)].add(row["key"])
        if (old := news.get(row["key"]) or known.get(row["key"])) and row["ref"]:
            told = None not in (old["violation"], row["violation"]) and old["violation"] != row["violation"]
            if old["success"] != row["success"] or told:
                raise InputError(f"row {row['row']}: the episode {row['ref']} is known with another outcome. {advice}")
        if not old or (old["violation"] is None and row["violation"] is not None):
            news[row["key"]] = row
    for cell, earlier in stored.group_by(_CELL):
        ours = found.filter(**dict(zip(_CELL, cell, strict=True))) if cell in rows else None
        if ours is not None and (earlier["ref"].has_nulls() or ours["ref"].has_nulls()):
            if not set(earlier["key"]) <= rows[cell] or ours["violation"].sum() < earlier["violation"].sum():
                raise InputError(
                    f"{cell[0]} has results in the condition {cell[3]} that this does not repeat. {advice}"
                )
            # Which episodes hold a count's violations shifts as it grows, so all are stored anew.
            if len(ours) > len(earlier) or ours["violation"].sum() > earlier["violation"].sum():
                news |= {row["key"]: row for row in ours.iter_rows(named=True)}
    return RESULTS.of(news.values())


def _take_trials(workspace: WorkspaceFolder, rows: Sequence[Row], places: ImportTargets, sha256: str) -> IngestResult:
    """By way of a sheet that is kept beside the episodes, so that each trial has a file and a row like any other."""
    named: Iterator[Row] = (
        row | {"checkpoint": places.checkpoints[row["checkpoint"], row["checkpoint_sha256"]][0]} for row in rows
    )
    cells = [
        {name: row[name] for name in _AS_TRIALS} | {f"score_{one['name']}": one["value"] for one in row["scores"] or ()}
        for row in named
    ]
    sheet = pl.DataFrame(cells, infer_schema_length=None)
    if len(sheet.columns) > len(_AS_TRIALS):  # Scores belong to single trials.
        sheet = sheet.drop("trials").rename({"successes": "success"})
    path = workspace.imported / f"trials-{sha256[:12]}.csv"
    write_atomic(path, sheet.rename({"id": "trial", "version": "revision"}).write_csv().encode())
    workspace.forget()  # The import may have written tasks.
    checkpoints = read_checkpoints(workspace)
    return take_in(workspace, [str(path)], lambda name: NO_MAPPING.overridden("trials", []), checkpoints, retry=True)
