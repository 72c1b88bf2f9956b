"""Add a file's episodes to the workspace, each once. Rows that are marked as real are ingested as trials."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.fleet.dismissing import dismiss
from simgate.fleet.ingest import IngestResult, ingest_files
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.results.reading import ResultRow, read_results
from simgate.fleet.results.targets import ImportTargets, find_targets
from simgate.fleet.store import FleetStore
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.imported import RESULTS, ImportReceipt, ImportStore
from simgate.system.hashing import hash_file, hash_value
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

_Episode = dict[str, Any]
"""One row of the RESULTS table."""

_RUN_COLUMNS = ("task", "simulator", "checkpoint_sha256", "condition", "run")
"""The columns that together say which run an episode belongs to."""
_TRIAL_COLUMNS = (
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
_NAME_THE_RUN = "If these are other episodes, name their run with --set run=NAME, or in a column `run`."


@dataclass(frozen=True)
class ImportResult:
    """What one import read and changed."""

    episodes: int
    new: int
    """How many of the episodes were new or changed."""
    errors: int
    """How many of the episodes ended in an error."""
    unread_columns: list[str]
    """The headers of the columns that were not read."""
    written: list[Path]
    trials: IngestResult | None
    """The result of ingesting the real rows, if there were any."""


def import_results(
    workspace: WorkspaceFolder, path: Path, mapping: SourceMapping, simulator: str | None
) -> ImportResult:
    """Import a file of results. Nothing is written unless all of it can be imported."""
    with workspace.lock("import"):
        store = ImportStore(workspace.imported)
        try:
            rows, unread_headers = read_results(path, mapping)
            sha256 = hash_file(path)
            real_rows = [row for row in rows if row["origin"] == "real"]
            simulated_rows = [row for row in rows if row["origin"] != "real"]
            targets = find_targets(workspace, rows, simulator, _real_strata(workspace, real_rows))
            episodes = RESULTS.of(_expand_to_episodes(simulated_rows, targets))
            new_episodes = _new_or_changed(episodes, store.results)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error

        for file, text in targets.new_files.items():
            write_atomic(file, text.encode())
        if len(new_episodes):
            receipt = ImportReceipt(
                source=workspace.label(path.absolute()),
                sha256=sha256,
                taken_at=datetime.now(UTC),
                episodes=len(new_episodes),
            )
            store.add(new_episodes, receipt)

    _dismiss_earlier_refusal(workspace, sha256)
    trials = _ingest_trials(workspace, real_rows, targets, sha256) if real_rows else None
    return ImportResult(
        episodes=len(episodes),
        new=len(new_episodes),
        errors=episodes["error"].count(),
        unread_columns=unread_headers,
        written=list(targets.new_files),
        trials=trials,
    )


def _real_strata(workspace: WorkspaceFolder, real_rows: Sequence[ResultRow]) -> set[tuple[str, str]]:
    """Return each task and stratum that has real trials, in this file or on record."""
    strata = {(row["task"], row["stratum"]) for row in real_rows}
    strata.update(FleetStore(workspace.fleet).trials().select("task", "stratum").iter_rows())
    return strata


def _dismiss_earlier_refusal(workspace: WorkspaceFolder, sha256: str) -> None:
    """Stop counting the file as unread, if `ingest` was tried on it first and refused it."""
    if any(unread.sha256 == sha256 for unread in FleetStore(workspace.fleet).still_unread()):
        dismiss(workspace, [sha256], [], "simgate", "it was imported as a simulator's results")


def _expand_to_episodes(rows: Sequence[ResultRow], targets: ImportTargets) -> Iterator[_Episode]:
    """Yield each row's episodes. The key comes from the id, or else from the outcome and how many had it before."""
    occurrences = Counter[str]()
    for row in rows:
        run = {
            "task": row["task"],
            "simulator": targets.simulators[row["task"]],
            "checkpoint_sha256": targets.checkpoint_of(row).sha256,
            "condition": row["stratum"],
            "run": row["run"] or "",
        }
        ref = row["id"] if row["single"] else None
        for index in range(row["trials"]):
            success, violation = _outcome_of_episode(row, index)
            identity = hash_value([run, ref or [success]])
            occurrences[identity] += 1
            occurrence = 1 if ref else occurrences[identity]
            yield run | {
                "success": success,
                "violation": violation,
                "key": hash_value([identity, occurrence])[:32],
                "ref": ref,
                "error": row["error"],
                "row": row["row"],
                "scores": row["scores"] if row["single"] else None,
            }


def _outcome_of_episode(row: ResultRow, index: int) -> tuple[bool | None, bool | None]:
    """Return whether one of a row's episodes succeeded, and whether it had a violation.

    Counts do not say which episodes had the violations, and no check asks. Successes go first and violations last.
    """
    if row["error"]:
        return None, None
    success = index < row["successes"]
    if row["violations"] is None:
        return success, None
    return success, index >= row["trials"] - row["violations"]


def _new_or_changed(episodes: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """Return the episodes to store.

    A file may repeat or extend a run. If it contradicts the run, it is another run or a mistake, and is refused.
    """
    stored_by_key = {episode["key"]: episode for episode in stored.iter_rows(named=True)}
    keys_by_run = defaultdict(set)
    to_store: dict[str, _Episode] = {}
    for episode in episodes.iter_rows(named=True):
        key = episode["key"]
        keys_by_run[tuple(episode[name] for name in _RUN_COLUMNS)].add(key)
        earlier = to_store.get(key) or stored_by_key.get(key)
        if earlier and episode["ref"]:
            _check_same_outcome(earlier, episode)
        if not earlier or (earlier["violation"] is None and episode["violation"] is not None):
            to_store[key] = episode

    for run, stored_run in stored.group_by(_RUN_COLUMNS):
        if run not in keys_by_run:
            continue
        labels = dict(zip(_RUN_COLUMNS, run, strict=True))
        file_run = episodes.filter(**labels)
        if not stored_run["ref"].has_nulls() and not file_run["ref"].has_nulls():
            continue  # Every episode has an id, so each was compared above.
        added_violations = int(file_run["violation"].sum()) - int(stored_run["violation"].sum())
        if not set(stored_run["key"]) <= keys_by_run[run] or added_violations < 0:
            raise InputError(
                f"{labels['task']} has results in the condition {labels['condition']} that this does not repeat. "
                f"{_NAME_THE_RUN}"
            )
        # Which episodes carry a count's violations shifts as the count grows, so all are stored anew.
        if len(file_run) > len(stored_run) or added_violations > 0:
            to_store |= {episode["key"]: episode for episode in file_run.iter_rows(named=True)}
    return RESULTS.of(to_store.values())


def _check_same_outcome(earlier: _Episode, episode: _Episode) -> None:
    both_measured = earlier["violation"] is not None and episode["violation"] is not None
    violation_differs = both_measured and earlier["violation"] != episode["violation"]
    if earlier["success"] != episode["success"] or violation_differs:
        raise InputError(
            f"row {episode['row']}: the episode {episode['ref']} is known with another outcome. {_NAME_THE_RUN}"
        )


def _ingest_trials(
    workspace: WorkspaceFolder, rows: Sequence[ResultRow], targets: ImportTargets, sha256: str
) -> IngestResult:
    """Ingest real rows from a sheet saved beside the episodes, so each trial has a file and a row like any other."""
    trials = []
    for row in rows:
        trial = {name: row[name] for name in _TRIAL_COLUMNS}
        trial["checkpoint"] = targets.checkpoint_of(row).name
        for score in row["scores"] or ():
            trial[f"score_{score['name']}"] = score["value"]
        trials.append(trial)

    sheet = pl.DataFrame(trials, infer_schema_length=None).rename({"id": "trial", "version": "revision"})
    has_scores = len(sheet.columns) > len(_TRIAL_COLUMNS)
    if has_scores:  # Scores belong to single trials, and are not read beside counts.
        sheet = sheet.drop("trials").rename({"successes": "success"})
    path = workspace.imported / f"trials-{sha256[:12]}.csv"
    write_atomic(path, sheet.write_csv().encode())

    workspace.forget()  # The import may have written tasks.
    checkpoints = read_checkpoints(workspace)
    return ingest_files(
        workspace, [str(path)], lambda name: NO_MAPPING.with_overrides("trials", []), checkpoints, retry=True
    )
