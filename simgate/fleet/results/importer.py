"""Add a file's episodes to the workspace, each once. Rows that are marked as real are ingested as trials."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet.dismissing import dismiss
from simgate.fleet.ingest import IngestResult, ingest_files
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.results.counts import ResultRow
from simgate.fleet.results.declarations import declared_counts, declared_shards, with_repetitions
from simgate.fleet.results.episodes import expand_to_episodes
from simgate.fleet.results.merging import merge_episodes
from simgate.fleet.results.reading import read_results
from simgate.fleet.results.reasons import Ending
from simgate.fleet.results.targets import ImportTargets, find_targets
from simgate.fleet.store import FleetStore
from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.imported import READER, ImportReceipt, ImportStore
from simgate.system.hashing import hash_file
from simgate.system.text import short_list
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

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


@dataclass(frozen=True)
class ImportResult:
    """What one import read and changed."""

    episodes: int
    new: int
    """How many of the episodes were new or changed."""
    errors: int
    """How many of the episodes ended in an error."""
    reasons: dict[Ending, dict[str, int]]
    """How many episodes gave each reason, among the errors and among the failures."""
    incomplete: list[str]
    """What has still to be imported before the file's checkpoints can ship."""
    notes: list[str]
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
            sha256 = hash_file(path)
            results = read_results(path, mapping, store.was_read_by_first_reader(sha256))
            real_rows = [row for row in results.rows if row["origin"] == "real"]
            simulated_rows = [row for row in results.rows if row["origin"] != "real"]
            targets = find_targets(workspace, results.rows, simulator, _real_strata(workspace, real_rows))
            episodes = expand_to_episodes(simulated_rows, targets, store.results)
            merged = merge_episodes(episodes, store.results, store.keys_from(sha256))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error

        for file, text in targets.new_files.items():
            write_atomic(file, text.encode())
        counts = declared_counts(simulated_rows, targets)
        shards = with_repetitions(declared_shards(simulated_rows, targets, results.harness), episodes, store)
        receipt = ImportReceipt(
            source=workspace.label(path.absolute()),
            sha256=sha256,
            taken_at=datetime.now(UTC),
            episodes=len(merged.to_store),
            reader=READER,
            counts=tuple(count for count in counts if count not in store.declared_counts),
            shards=tuple(shard for shard in shards if shard not in store.declared_shards),
        )
        if receipt.episodes or receipt.counts or receipt.shards:
            store.add(merged.to_store, receipt)
        incomplete = _describe_gaps(ImportStore(workspace.imported), simulated_rows, targets)

    notes = merged.notes
    if any(shard.shards is None for shard in shards):
        notes = [
            *notes,
            "It does not say how many shards there are, so a missing last one goes unseen. Use --set shards=N.",
        ]
    _dismiss_earlier_refusal(workspace, sha256)
    trials = _ingest_trials(workspace, real_rows, targets, sha256) if real_rows else None
    return ImportResult(
        episodes=len(episodes),
        new=merged.new,
        errors=episodes["error"].count(),
        reasons=_count_reasons(simulated_rows),
        incomplete=incomplete,
        notes=notes,
        unread_columns=results.unread_columns,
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


def _count_reasons(rows: Sequence[ResultRow]) -> dict[Ending, dict[str, int]]:
    """Count the episodes that give each reason, by what it was taken to mean. The commonest comes first."""
    reasons: dict[Ending, Counter[str]] = {"error": Counter(), "failure": Counter()}
    for row in rows:
        if row["reason"]:
            reasons["error" if row["errors"] else "failure"][row["reason"]] += 1
    return {ending: dict(counter.most_common()) for ending, counter in reasons.items()}


def _describe_gaps(store: ImportStore, rows: Sequence[ResultRow], targets: ImportTargets) -> list[str]:
    """Say what is still missing for the checkpoints of these rows, with one sentence for tasks that lack the same."""
    names = {checkpoint.sha256: checkpoint.name for checkpoint in map(targets.checkpoint_of, rows)}
    tasks_by_gap = defaultdict(set)
    for gap in store.gaps:
        is_in_use = targets.simulators.get(gap.scenario.task) == gap.scenario.simulator
        if gap.checkpoint_sha256 in names and is_in_use:
            tasks_by_gap[names[gap.checkpoint_sha256], gap.missing].add(gap.scenario.task)
    return [f"{name} on {short_list(sorted(tasks), 2)}: {missing}." for (name, missing), tasks in tasks_by_gap.items()]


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
