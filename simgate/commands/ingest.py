"""What `simgate ingest` does."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import who
from simgate.errors import InputError
from simgate.system.terminal import progress_bar
from simgate.system.text import count, printable, some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.fleet.attribution import UnattributedTrials, UnmatchedTrials
    from simgate.fleet.ingest import IngestResult
    from simgate.fleet.mapping import SourceMapping
    from simgate.fleet.records import Dismissal
    from simgate.fleet.summary import QuarantinedRow
    from simgate.fleet.unread import UnreadFile
    from simgate.policies.checkpoints import Checkpoint

SHOWN = 10
"""The most files, quarantined rows and unmatched checkpoints that the text lists."""


def choose_mappings(
    workspace: WorkspaceFolder | None, source: str | None, kind: str | None, assignments: Sequence[str]
) -> "Callable[[str], SourceMapping]":
    """Each file's mapping, by its name."""
    from simgate.fleet.mapping import NO_MAPPING, SHIPPED, MappingRules, find_mapping

    folder = workspace.mappings if workspace else SHIPPED
    rules, named = MappingRules(folder), find_mapping(source, folder) if source else None
    plain = (named or NO_MAPPING).overridden(kind, assignments)  # A wrong flag is refused once, not for each file.

    def mapping_for(name: str) -> "SourceMapping":
        claimed = NO_MAPPING if named else rules.for_file(name)
        return plain if claimed is NO_MAPPING else claimed.overridden(kind, assignments)

    return mapping_for


def ingest(
    workspace: WorkspaceFolder,
    paths: list[str],
    *,
    kind: str | None = None,
    source: str | None = None,
    assignments: list[str] | None = None,
    dismiss: str | None = None,
) -> CommandOutput:
    """Take in incidents, trials and logs."""
    from simgate.fleet import judge

    judge.start()  # It needs a few seconds, which the imports below then share.
    from simgate.evidence.batches import restore_batches
    from simgate.fleet.attribution import unmatched
    from simgate.fleet.ingest import take_in
    from simgate.fleet.store import FleetStore
    from simgate.fleet.summary import doubtful_trials, quarantined_rows
    from simgate.fleet.triage.view import count_types
    from simgate.policies.checkpoints import read_checkpoints

    if dismiss is not None and not dismiss.strip():
        raise InputError("--dismiss takes a reason.")
    mapping_for = choose_mappings(workspace, source, kind, assignments or [])
    checkpoints = read_checkpoints(workspace)
    restored = restore_batches(workspace)
    with progress_bar("files", after_s=2.0) as on_progress:
        taken = take_in(workspace, paths, mapping_for, checkpoints, retry=True, on_progress=on_progress)
    dismissals = _dismiss(workspace, paths, taken, checkpoints, dismiss) if dismiss else []
    store = FleetStore(workspace.fleet) if dismissals else taken.store
    unread = store.still_unread()
    doubtful, harms = doubtful_trials(workspace, store, checkpoints)
    by_type, trials, rows = count_types(workspace, taken.store), taken.store.trials(), quarantined_rows(taken)
    incidents, loose = sum(by_type.values()), unmatched(trials, checkpoints)
    scores = dict(trials["scores"].explode().struct.field("name").drop_nulls().value_counts().sort("name").iter_rows())
    document = {
        "scores": scores,
        "incidents": {"new": taken.new_incidents, "total": incidents, "by_type": by_type},
        "trials": {"new": taken.new_trials, "total": len(trials), "successes": int(trials["success"].sum())},
        "rows": {
            name: sum(getattr(receipt, name) for receipt in taken.receipts)
            for name in ("rows", "taken", "duplicates", "skipped", "quarantined")
        },
        "quarantined": sum(receipt.quarantined for receipt in taken.receipts),
        "quarantine": [row.model_dump() for row in rows],
        "files": [receipt.model_dump(mode="json", exclude={"expectations", "stamp"}) for receipt in taken.receipts],
        "read": len(taken.read),
        "refused": [refusal.model_dump() for refusal in taken.refused],
        "waiting": [waiting.model_dump(exclude={"is_log"}) for waiting in taken.waiting],
        "ignored": taken.ignored,
        "unmatched": [entry.model_dump() for entry in loose],
        "unread": [item.model_dump(include={"source", "sheet", "reason"}) for item in unread],
        "dismissed": [dismissal.subject for dismissal in dismissals],
        "restored": restored,
    }
    types = f" ({', '.join(f'{number:,} {name}' for name, number in by_type.items())})" if by_type else ""
    judged, successes = trials["success"].count(), count(int(trials["success"].sum()), "success", "successes")
    scored = [f"{number:,} with a score of {name}" for name, number in scores.items()]
    sources = {receipt.source for receipt in taken.read}
    totals = [
        *(f"Harm: {harm.source}, {harm.first}." for harm in harms[:SHOWN] if harm.source in sources),
        *([f"Dismissed {some([dismissal.subject for dismissal in dismissals]) or 'nothing'}."] if dismiss else []),
        *_open_points(unread, doubtful),
        f"Incidents: {taken.new_incidents:,} new, {incidents:,} in all{types}",
        f"Trials: {taken.new_trials:,} new, {len(trials):,} in all "
        f"({', '.join([successes] * bool(judged or not scored) + scored)})",
    ]
    errors = [f"{refusal.source}: {refusal.reason}" for refusal in taken.refused]
    hopeless = [r for r in taken.receipts if r.quarantined and not r.taken + r.duplicates and not dismiss]
    errors += (f"{receipt.source}: none of its rows could be taken." for receipt in hopeless)
    lines = map(printable, [*_details(taken, rows, loose), *totals])
    return CommandOutput(document, lines, InputError.exit_status if errors else 0, errors)


def _dismiss(
    workspace: WorkspaceFolder, paths: list[str], taken: "IngestResult", checkpoints: "list[Checkpoint]", reason: str
) -> "list[Dismissal]":
    from simgate.fleet.dismissing import dismiss

    files = {key for receipt in taken.receipts for key in (receipt.source, receipt.sha256)}
    files |= {*taken.ignored, *(refusal.source for refusal in taken.refused), *paths}
    dismissals = dismiss(workspace, files, checkpoints, who(None), reason)
    dismissed = {dismissal.source for dismissal in dismissals}
    taken.refused = [refusal for refusal in taken.refused if refusal.source not in dismissed]
    return dismissals


def _open_points(unread: "list[UnreadFile]", loose: "list[UnattributedTrials]") -> Iterator[str]:
    """Say what keeps the gate from `ship`, of these files or of earlier ones."""
    places = list(dict.fromkeys([*(item.place for item in unread), *(trials.source for trials in loose)]))
    if places:
        yield (
            f"No verdict is `ship` until these are read in full, or dismissed with `simgate ingest FILE --dismiss "
            f"REASON`: {some(places)}"
        )


def _details(taken: "IngestResult", rows: "list[QuarantinedRow]", loose: "list[UnmatchedTrials]") -> Iterator[str]:
    from simgate.fleet.receipts import account

    listed, said = taken.receipts if len(taken.receipts) <= SHOWN else taken.read, set[str]()
    for receipt in sorted(listed, key=lambda one: not any(n.startswith("Damaged") for n in one.notes))[:SHOWN]:
        yield f"{receipt.source}: {receipt.account}"
        yield from (f"  {remark}" for remark in receipt.notes if remark not in said)
        said.update(receipt.notes)
    if len(taken.receipts) > 1:
        yield f"{count(len(taken.receipts), 'file')}, {len(taken.read):,} new or changed: {account(taken.receipts)}"
    if len(listed) > SHOWN:
        yield "--json lists every file."
    if not (taken.receipts or taken.ignored or taken.refused or taken.waiting):
        yield "There is no file there."
    if taken.ignored:
        yield f"Left alone, as no kind of file that simgate reads: {some(taken.ignored)}"
    yield from (f"Left for next time: {waiting.source}: {waiting.reason}." for waiting in taken.waiting[:SHOWN])
    by_reason: dict[str, list[QuarantinedRow]] = {}
    for row in rows:
        by_reason.setdefault(row.reason, []).append(row)
    shown = list(by_reason.values())[:SHOWN]
    for first, *alike in shown:
        others, stop = f" and {len(alike):,} more" if alike else "", "" if first.reason.endswith("?") else "."
        yield f"Quarantined: {first.place}{others}: {first.reason}{stop}"
    if rows and (more := sum(receipt.quarantined for receipt in taken.receipts) - sum(map(len, shown))) > 0:
        yield f"and {count(more, 'more row')}, in fleet/*/quarantine.parquet"
    yield from (f"Unmatched: {count(one.trials, 'trial')} of {one.checkpoint}: {one.reason}." for one in loose[:SHOWN])
