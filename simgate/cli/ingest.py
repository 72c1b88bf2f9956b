"""simgate ingest"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simgate.cli.output import AsJson, answer
from simgate.errors import InputError
from simgate.terminal import note
from simgate.text import count, printable, some

if TYPE_CHECKING:
    from simgate.fleet.intake import Taken
    from simgate.fleet.mapping import SourceMapping
    from simgate.fleet.summary import QuarantinedRow, Unmatched

SHOWN = 10
"""The most files, quarantined rows and unmatched checkpoints that the text lists."""


def ingest(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    kind: Annotated[
        str | None, typer.Option("--as", metavar="incidents|trials|log", help="What the files hold.")
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="MAPPING", help="A mapping, by its name or its file.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Supply what the files lack, as in checkpoint=v2."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take in incidents, trials and logs."""
    from simgate.fleet.intake import take_in
    from simgate.fleet.mapping import MappingRules, SourceMapping, find_mapping
    from simgate.fleet.summary import quarantined_rows, unmatched
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    rules = MappingRules(workspace.mappings)
    named = find_mapping(source, workspace.mappings) if source else None
    (named or SourceMapping()).overridden(kind, assignments or [])  # A wrong flag is refused once, not for each file.

    def mapping_for(name: str) -> "SourceMapping":
        return (named or rules.for_file(name)).overridden(kind, assignments or [])

    checkpoints = read_checkpoints(workspace.checkpoints, workspace.root)
    taken = take_in(workspace, paths, mapping_for, checkpoints, retry=True)
    incidents, trials, rows = taken.store.incidents(), taken.store.trials(), quarantined_rows(taken)
    by_type, loose = dict(incidents.group_by("type").len().sort("type").iter_rows()), unmatched(trials, checkpoints)
    document = {
        "incidents": {"new": taken.new_incidents, "total": len(incidents), "by_type": by_type},
        "trials": {"new": taken.new_trials, "total": len(trials), "successes": int(trials["success"].sum())},
        "quarantined": sum(receipt.quarantined for receipt in taken.receipts),
        "quarantine": [row.model_dump() for row in rows],
        "files": [receipt.model_dump(mode="json", exclude={"expectations"}) for receipt in taken.receipts],
        "refused": [refusal.model_dump() for refusal in taken.refused],
        "ignored": taken.ignored,
        "unmatched": [entry.model_dump() for entry in loose],
    }
    types = f" ({', '.join(f'{number:,} {name}' for name, number in by_type.items())})" if by_type else ""
    totals = [
        f"Incidents: {taken.new_incidents:,} new, {len(incidents):,} in all{types}",
        f"Trials: {taken.new_trials:,} new, {len(trials):,} in all "
        f"({count(int(trials['success'].sum()), 'success', 'successes')})",
    ]
    answer(as_json, document, map(printable, [*_details(taken, rows, loose), *totals]))
    for refusal in taken.refused:
        note(f"error: {refusal.source}: {refusal.reason}")
    hopeless = [receipt for receipt in taken.receipts if receipt.quarantined and not receipt.taken + receipt.duplicates]
    for receipt in hopeless:
        note(f"error: {receipt.source}: none of its rows could be taken.")
    if taken.refused or hopeless:
        raise typer.Exit(InputError.exit_status)


def _details(taken: "Taken", rows: "list[QuarantinedRow]", loose: "list[Unmatched]") -> Iterator[str]:
    for receipt in taken.receipts[:SHOWN]:
        yield f"{receipt.source}: {receipt.account}"
        yield from (f"  {remark}" for remark in receipt.notes)
    if len(taken.receipts) > SHOWN:
        yield f"and {count(len(taken.receipts) - SHOWN, 'more file')}"
    if taken.ignored:
        yield f"Left alone, as no kind of file that simgate reads: {some(taken.ignored)}"
    yield from (f"Quarantined: {row.place}: {row.reason}." for row in rows[:SHOWN])
    if (more := sum(receipt.quarantined for receipt in taken.receipts) - SHOWN) > 0:
        yield f"and {count(more, 'more row')}, in fleet/*/quarantine.parquet"
    yield from (f"Unmatched: {count(one.trials, 'trial')} of {one.checkpoint}: {one.reason}." for one in loose[:SHOWN])
