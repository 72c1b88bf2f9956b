"""Take files in. One bad file never stops the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet import incidents, limits
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.reading import read_table
from simgate.fleet.store import FleetStore, Receipt
from simgate.fleet.tables.formats import SUFFIXES
from simgate.fleet.trials import sort_trials
from simgate.hashing import files_in, hash_file
from simgate.policies.checkpoints import Checkpoint
from simgate.storage import Part
from simgate.workspace import Workspace


class Refusal(Part):
    source: str
    reason: str


@dataclass
class Taken:
    """One call's work."""

    store: FleetStore
    receipts: list[Receipt] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """Files in a folder that are no tables."""
    new_incidents: int = 0
    new_trials: int = 0


def take_in(
    workspace: Workspace,
    paths: Sequence[Path],
    mapping_for: Callable[[str], SourceMapping],
    checkpoints: Sequence[Checkpoint],
    retry: bool,
) -> Taken:
    """Take in files and folders. With `retry`, a known file that has rows in quarantine is read again."""
    with workspace.lock("ingest"):
        taken = Taken(store := FleetStore(workspace.fleet))
        before = len(store.incidents()), len(store.trials())
        known = {receipt.sha256: receipt for receipt in store.receipts}
        for path in paths:
            for file in files_in(path) if path.is_dir() else [path]:
                source = workspace.label(file.absolute())
                if file != path and file.name.startswith((".", "~$")):
                    continue
                try:
                    mapping = mapping_for(source)
                    if (
                        file != path
                        and not mapping.files
                        and not file.name.lower().removesuffix(".gz").endswith(SUFFIXES)
                    ):
                        taken.ignored.append(source)
                    else:
                        taken.receipts.append(_take_file(store, file, source, mapping, known, retry))
                except InputError as error:
                    taken.refused.append(Refusal(source=source, reason=str(error)))
                except (FileNotFoundError, PermissionError) as error:
                    taken.refused.append(Refusal(source=source, reason=f"it cannot be read: {error.strerror}."))
        store.bind(checkpoints)
        store.commit()
    taken.new_incidents, taken.new_trials = len(store.incidents()) - before[0], len(store.trials()) - before[1]
    return taken


def _take_file(
    store: FleetStore, path: Path, source: str, mapping: SourceMapping, known: dict[str, Receipt], retry: bool
) -> Receipt:
    limits.check(path.stat().st_size, limits.FILE_BYTES, "bytes")
    if not path.is_file():
        raise InputError("it is not a regular file. Save it to disk first.")
    sha256 = hash_file(path)
    earlier = known.get(sha256)
    same = earlier and (mapping.sha256 == earlier.mapping_sha256 or mapping == SourceMapping())
    if earlier and same and not (retry and earlier.quarantined and mapping.sha256 == earlier.mapping_sha256):
        return earlier.model_copy(
            update={"source": source, "taken": 0, "duplicates": earlier.taken + earlier.duplicates}
        )

    reading, now = read_table(path, mapping), datetime.now(UTC)
    if hash_file(path) != sha256:
        raise InputError("it changed while it was being read. It will be read again next time.")
    stamp = {
        "source": pl.lit(source),
        "source_sha256": pl.lit(sha256),
        "batch": pl.lit(store.batch),
        "taken_at": pl.lit(now),
    }
    quarantine, good, rows_taken = reading.quarantine, len(reading.rows), 0
    if good and reading.kind == "trials":
        found = sort_trials(reading.rows, store.trial_history(), sha256)
        store.add("trials", found.new.with_columns(**stamp))
        quarantine, good, rows_taken = (
            pl.concat([quarantine, found.quarantine]),
            good - len(found.quarantine),
            found.rows_taken,
        )
    elif good:
        reported = (incidents.from_flags if reading.kind == "log" else incidents.from_reports)(reading.rows)
        new = incidents.news(reported, store.incident_history(), sha256)
        store.add("incidents", new.with_columns(**stamp))
        rows_taken = len(new) if reading.kind == "incidents" else 0 if len(reported) and not len(new) else good
    receipt = Receipt(
        source=source,
        sha256=sha256,
        mapping_sha256=mapping.sha256,
        kind=reading.kind,
        batch=store.batch,
        taken_at=now,
        rows=reading.rows_in,
        taken=rows_taken,
        duplicates=good - rows_taken,
        skipped=reading.rows_in - good - len(quarantine),
        quarantined=len(quarantine),
        notes=tuple(reading.notes),
        expectations=tuple(reading.expectations),
    )
    if not (earlier and same and not rows_taken and earlier.quarantined == receipt.quarantined):
        store.add("quarantine", quarantine.with_columns(**stamp))
        store.receipts.append(receipt)
        known[sha256] = receipt
    return receipt
