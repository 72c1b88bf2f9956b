"""`simgate ingest`: ingest files, and say what became of each row."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import signer_name
from simgate.errors import InputError
from simgate.system.terminal import progress_bar
from simgate.system.text import count, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    import polars as pl

    from simgate.fleet.attribution import UnattributedTrials
    from simgate.fleet.ingest import IngestResult, RefusedFile
    from simgate.fleet.mapping import SourceMapping
    from simgate.fleet.records import Dismissal
    from simgate.fleet.summary import QuarantinedRow
    from simgate.fleet.unread import UnreadFile
    from simgate.policies.checkpoints import Checkpoint

MAX_SHOWN = 10
"""The most files, quarantined rows and unmatched checkpoints that the text lists."""
_INTERNAL_RECEIPT_KEYS = {"expectations", "follows", "stamp", "suites_sha256"}


def choose_mappings(
    workspace: WorkspaceFolder | None, source: str | None, kind: str | None, assignments: Sequence[str]
) -> "Callable[[str], SourceMapping]":
    """Return a function that gives each file's mapping by the file's name.

    `source` names one mapping for all files. `kind` and `assignments` (--as and --set) override any mapping.
    """
    from simgate.fleet.mapping import NO_MAPPING, SHIPPED_MAPPINGS, MappingRules, find_mapping

    folder = workspace.mappings if workspace else SHIPPED_MAPPINGS
    rules = MappingRules(folder)
    named = find_mapping(source, folder) if source else None
    default = (named or NO_MAPPING).with_overrides(
        kind, assignments
    )  # A wrong flag is refused once, not for each file.

    def mapping_for(name: str) -> "SourceMapping":
        claimed = NO_MAPPING if named else rules.for_file(name)
        return default if claimed is NO_MAPPING else claimed.with_overrides(kind, assignments)

    return mapping_for


def ingest(
    workspace: WorkspaceFolder,
    paths: list[str],
    *,
    kind: str | None = None,
    source: str | None = None,
    assignments: list[str] | None = None,
    dismiss: str | None = None,
    preview: bool = False,
) -> CommandOutput:
    """Ingest incidents, trials and logs. A row that cannot be read goes to quarantine.

    Args:
        paths: Files, folders or `s3://` prefixes.
        kind: What the tables contain, where their headers leave that open: `incidents`, `trials` or `log`.
        source: The mapping to read them with, by name or as a path.
        assignments: Changes to the mapping, each as `NAME=VALUE`.
        dismiss: A reason to give up on all in these files that cannot be read or attributed. Decisions show it.
        preview: Show how each column would be read, and the first rows as they would be stored. Change nothing.
    """
    from simgate.fleet import gx_process

    gx_process.start()  # It needs a few seconds, during which the imports below run.
    from simgate.evidence.batches import restore_batches
    from simgate.fleet.attribution import find_unmatched
    from simgate.fleet.ingest import ingest_files
    from simgate.fleet.receipts import row_totals
    from simgate.fleet.store import FleetStore
    from simgate.fleet.summary import find_doubtful_trials, quarantined_rows
    from simgate.fleet.triage.view import count_types
    from simgate.policies.checkpoints import read_checkpoints

    if dismiss is not None and not dismiss.strip():
        raise InputError("--dismiss takes a reason.")
    mapping_for = choose_mappings(workspace, source, kind, assignments or [])
    if preview:
        from simgate.commands.ingest_preview import preview_files

        if dismiss:
            raise InputError("--preview changes nothing, so it cannot go with --dismiss.")
        return preview_files(workspace, paths, mapping_for)
    checkpoints = read_checkpoints(workspace)
    restored = restore_batches(workspace)
    with progress_bar("files", after_s=2.0) as on_progress:
        result = ingest_files(workspace, paths, mapping_for, checkpoints, retry=True, on_progress=on_progress)
    dismissals = _dismiss(workspace, paths, result, checkpoints, dismiss) if dismiss else []

    store = FleetStore(workspace.fleet) if dismissals else result.store
    unread = store.still_unread()
    unattributed, harms = find_doubtful_trials(workspace, store, checkpoints)
    incidents_by_type = count_types(workspace, result.store)
    trials = result.store.trials()
    quarantined = quarantined_rows(result)
    unmatched = find_unmatched(trials, checkpoints)
    trials_by_score = _count_scores(trials)
    totals = row_totals(result.receipts)
    dismissed = [dismissal.subject for dismissal in dismissals]
    drafts = _write_drafts(workspace, result)
    document = {
        "scores": trials_by_score,
        "incidents": {
            "new": result.new_incidents,
            "total": sum(incidents_by_type.values()),
            "by_type": incidents_by_type,
        },
        "trials": {"new": result.new_trials, "total": len(trials), "successes": int(trials["success"].sum())},
        "rows": totals,
        "quarantined": totals["quarantined"],
        "quarantine": [row.model_dump() for row in quarantined],
        "data_docs": {name: str(path) for name, path in result.data_docs.items()},
        "files": [receipt.model_dump(mode="json", exclude=_INTERNAL_RECEIPT_KEYS) for receipt in result.receipts],
        "read": len(result.read),
        "refused": [file.model_dump() for file in result.refused],
        "waiting": [file.model_dump(exclude={"is_log"}) for file in result.waiting],
        "ignored": result.ignored,
        "unmatched": [entry.model_dump() for entry in unmatched],
        "unread": [file.model_dump(include={"source", "sheet", "reason"}) for file in unread],
        "dismissed": dismissed,
        "restored": restored,
        "drafts": drafts,
    }

    lines = [*_file_lines(result), *_quarantine_lines(quarantined, totals["quarantined"])]
    for name, path in list(result.data_docs.items())[:MAX_SHOWN]:
        lines.append(f"Data Docs for {name}: {path}")
    for entry in unmatched[:MAX_SHOWN]:
        has_several_tasks = sum(other.checkpoint == entry.checkpoint for other in unmatched) > 1
        subject = f"{entry.checkpoint} on {entry.task}" if entry.task and has_several_tasks else entry.checkpoint
        lines.append(f"Unmatched: {count(entry.trials, 'trial')} of {subject}: {entry.reason}.")
    files_read = {receipt.source for receipt in result.read}
    lines += [f"Harm: {harm.source}, {harm.first}." for harm in harms[:MAX_SHOWN] if harm.source in files_read]
    if dismiss:
        lines.append(f"Dismissed {short_list(dismissed)}." if dismissed else "Dismissed nothing.")
    lines += _blocking_lines(unread, unattributed)
    lines.append(_incidents_line(result.new_incidents, incidents_by_type))
    lines.append(_trials_line(result.new_trials, trials, trials_by_score))

    errors = [_refusal_text(file, drafts.get(file.source)) for file in result.refused]
    for receipt in result.receipts:
        if receipt.quarantined and not receipt.taken and not receipt.duplicates and not dismiss:
            errors.append(f"{receipt.source}: none of its rows could be taken.")
    exit_status = InputError.exit_status if errors else 0
    return CommandOutput(document, map(printable, lines), exit_status, errors)


def _dismiss(
    workspace: WorkspaceFolder, paths: list[str], result: "IngestResult", checkpoints: "list[Checkpoint]", reason: str
) -> "list[Dismissal]":
    """Dismiss what is open in the files of this ingest, and remove the dismissed files from its refusals."""
    from simgate.fleet.dismissing import dismiss

    files = {*paths, *result.ignored}
    files.update(file.source for file in result.refused)
    for receipt in result.receipts:
        files.update((receipt.source, receipt.sha256))
    dismissals = dismiss(workspace, files, checkpoints, signer_name(None), reason)
    dismissed = {dismissal.source for dismissal in dismissals}
    result.refused = [file for file in result.refused if file.source not in dismissed]
    return dismissals


def _write_drafts(workspace: WorkspaceFolder, result: "IngestResult") -> dict[str, str]:
    """Write a mapping to edit for each of the first ambiguous files, and return its path by the file's name."""
    from simgate.fleet.starter_mappings import write_draft

    paths = {
        file.source: write_draft(workspace.mappings, file.source, file.reason) for file in result.refused[:MAX_SHOWN]
    }
    return {source: workspace.label(path) for source, path in paths.items() if path}


def _refusal_text(file: "RefusedFile", draft: str | None) -> str:
    advice = f"\nIt is saved as {draft}. Edit it, and ingest the file with --source {draft}" if draft else ""
    return f"{file.source}: {file.reason}{advice}"


def _count_scores(trials: "pl.DataFrame") -> dict[str, int]:
    """Return how many trials have each score, by the score's name."""
    names = trials["scores"].explode().struct.field("name").drop_nulls()
    return dict(names.value_counts().sort("name").iter_rows())


def _file_lines(result: "IngestResult") -> Iterator[str]:
    """Yield what became of each file. Of many files only the new ones are listed, damaged ones first."""
    from simgate.fleet.receipts import describe_totals

    receipts = result.receipts if len(result.receipts) <= MAX_SHOWN else result.read
    damaged_first = sorted(
        receipts, key=lambda receipt: not any(note.startswith(("Damaged", "Incomplete")) for note in receipt.notes)
    )
    shown_notes: set[str] = set()
    for receipt in damaged_first[:MAX_SHOWN]:
        yield f"{receipt.source}: {receipt.account}"
        yield from (f"  {note}" for note in receipt.notes if note not in shown_notes)
        shown_notes.update(receipt.notes)
    if len(result.receipts) > 1:
        files = count(len(result.receipts), "file")
        yield f"{files}, {len(result.read):,} new or changed: {describe_totals(result.receipts)}"
    if len(receipts) > MAX_SHOWN:
        unread = dict.fromkeys(name for receipt in damaged_first[MAX_SHOWN:] for name in receipt.unread_columns or ())
        if unread:
            yield f"Columns of the other files that no field reads: {short_list(list(unread), 2 * MAX_SHOWN)}."
        yield "--json lists every file."
    if not (result.receipts or result.ignored or result.refused or result.waiting):
        yield "There is no file there."
    if result.ignored:
        yield f"Left alone, as no kind of file that simgate reads: {short_list(result.ignored)}"
    for file in result.waiting[:MAX_SHOWN]:
        yield f"Left for next time: {file.source}: {file.reason}."


def _quarantine_lines(rows: "list[QuarantinedRow]", total: int) -> Iterator[str]:
    """Yield one line for each reason. `rows` are the first of the `total` that were quarantined."""
    rows_by_reason: dict[str, list[QuarantinedRow]] = {}
    for row in rows:
        rows_by_reason.setdefault(row.reason, []).append(row)
    not_shown = total
    for first, *others in list(rows_by_reason.values())[:MAX_SHOWN]:
        more = f" and {len(others):,} more" if others else ""
        full_stop = "" if first.reason.endswith("?") else "."
        yield f"Quarantined: {first.place}{more}: {first.reason}{full_stop}"
        not_shown -= 1 + len(others)
    if rows and not_shown > 0:
        yield f"and {count(not_shown, 'more row')}, in fleet/*/quarantine.parquet"


def _blocking_lines(unread: "list[UnreadFile]", unattributed: "list[UnattributedTrials]") -> Iterator[str]:
    """Yield a line on the files, of this ingest or of earlier ones, that keep the gate from `ship`."""
    places = [file.place for file in unread] + [trials.source for trials in unattributed]
    if places:
        listed = short_list(list(dict.fromkeys(places)))
        yield (
            "No verdict is `ship` until these are read in full, or dismissed with `simgate ingest FILE --dismiss "
            f"REASON`: {listed}"
        )


def _incidents_line(new: int, by_type: dict[str, int]) -> str:
    line = f"Incidents: {new:,} new, {sum(by_type.values()):,} in all"
    types = ", ".join(f"{number:,} {name}" for name, number in by_type.items())
    return f"{line} ({types})" if types else line


def _trials_line(new: int, trials: "pl.DataFrame", by_score: dict[str, int]) -> str:
    parts = []
    if trials["success"].count() or not by_score:
        parts.append(count(int(trials["success"].sum()), "success", "successes"))
    parts += [f"{number:,} with a score of {name}" for name, number in by_score.items()]
    outcomes = ", ".join(parts)
    return f"Trials: {new:,} new, {len(trials):,} in all ({outcomes})"
