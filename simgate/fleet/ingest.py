"""Take files in. One bad file never stops the rest."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal

import polars as pl

from simgate import __version__
from simgate.errors import InputError, SimgateError, describe
from simgate.fleet import incidents, judge
from simgate.fleet.deployments import read_deployments
from simgate.fleet.logs.analysis import LogAnalysis, examine
from simgate.fleet.logs.latest_motion import LatestMotion
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.quarantine import find_mended
from simgate.fleet.reading import FileContents, read_file
from simgate.fleet.receipts import Receipt
from simgate.fleet.records import REMARKS
from simgate.fleet.sources.base import FileSource, SourceFile, StillWriting
from simgate.fleet.sources.files import BAG_SUFFIXES, open_source, sort_items, suffix_of
from simgate.fleet.sources.seen import SeenFiles
from simgate.fleet.store import FleetStore
from simgate.fleet.trials import RecordedTrials, sort_trials
from simgate.fleet.unread import UnreadFile
from simgate.policies.checkpoints import Checkpoint
from simgate.system.file_kinds import holds_no_evidence
from simgate.system.hashing import hash_bytes, hash_file
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import RecordPart, remove_partial_files

COMMIT_EVERY_S = 30.0
"""The most work that a kill undoes, besides the file in hand."""
_EMPTY_SHA256 = hash_bytes(b"")


class RefusedFile(RecordPart):
    source: str
    reason: str


class UnfinishedFile(RefusedFile):
    """A half-written file."""

    is_log: bool
    """Otherwise it may hold trials or reports."""


@dataclass
class IngestResult:
    """One call's work."""

    store: FleetStore
    receipts: list[Receipt] = field(default_factory=list)
    refused: list[RefusedFile] = field(default_factory=list)
    waiting: list[UnfinishedFile] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """Files in a folder that are neither tables nor logs."""
    read: list[Receipt] = field(default_factory=list)
    """Those of the files that were new or changed."""
    new_incidents: int = 0
    new_trials: int = 0


def take_in(
    workspace: WorkspaceFolder,
    addresses: Sequence[str],
    mapping_for: Callable[[str], SourceMapping],
    checkpoints: Sequence[Checkpoint],
    retry: bool,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> IngestResult:
    """Take in files, folders and S3 prefixes. With `retry`, a file that was refused or quarantined is read again."""
    with workspace.lock("ingest"):
        remove_partial_files(workspace.fleet)
        sources, seen = (
            [open_source(address, workspace.root) for address in addresses],
            SeenFiles(workspace.state / "seen.parquet"),
        )
        suffixes = workspace.remembered(FleetPlugins).readers
        files = [(source, *sorted_item) for source in sources for sorted_item in sort_items(source.items(), suffixes)]
        unseen = (item for _, item, sort in files if sort == "read" and not seen.sha256(item))
        if any(suffix_of(item.name) not in BAG_SUFFIXES for item in unseen):
            judge.start()
        intake = _Intake(workspace, seen, mapping_for, checkpoints, retry)
        taken, store = intake.taken, intake.taken.store
        before, saved_at = (len(store.incidents()), len(store.trials())), time.monotonic()
        try:
            for done, (source, item, sort) in enumerate(files):
                intake.take(source, item, sort)
                on_progress(done + 1, len(files))
                if time.monotonic() - saved_at > COMMIT_EVERY_S:
                    intake.save(last=False)
                    saved_at = time.monotonic()
        except SimgateError:  # The store went away. What came before is whole.
            intake.save()
            raise
        intake.save()
    taken.new_incidents, taken.new_trials = len(store.incidents()) - before[0], len(store.trials()) - before[1]
    return taken


class _Intake:
    def __init__(
        self,
        workspace: WorkspaceFolder,
        seen: SeenFiles,
        mapping_for: Callable[[str], SourceMapping],
        checkpoints: Sequence[Checkpoint],
        retry: bool,
    ) -> None:
        self.taken = IngestResult(FleetStore(workspace.fleet))
        self._root, self._mapping_for, self._retry = workspace.root, mapping_for, retry
        self._known = {receipt.sha256: receipt for receipt in self.taken.store.receipts}
        self._stamps = {(receipt.source, receipt.stamp): receipt.sha256 for receipt in self.taken.store.receipts}
        self._seen, self._motion = seen, LatestMotion(workspace.motion)
        self._deployments: set[str] = set()
        self._checkpoints = checkpoints
        self._plugins = workspace.remembered(FleetPlugins)
        self._lost = [unread for unread in self.taken.store.still_unread() if unread.cause == "lost"]
        self._noted = {(unread.source, unread.sheet): unread.key for unread in self.taken.store.unread}

    def save(self, last: bool = True) -> None:
        """The batch comes last but for the cache, so a kill in between only has files read again."""
        self._motion.save()
        self.taken.store.bind(self._checkpoints)
        self.taken.store.commit(last)
        self._seen.save()

    def take(self, source: FileSource, item: SourceFile, sort: str) -> None:
        taken, read_as, mapping = self.taken, "", NO_MAPPING
        try:
            if sort == "companion":
                return
            mapping = self._mapping_for(item.name)
            if sort == "unfinished":
                raise StillWriting("its name marks it as unfinished")
            if item.name == mapping.deployments:
                taken.ignored.append(item.name)
                return
            if sort == "other" and not mapping.files:
                taken.ignored.append(item.name)
                if not holds_no_evidence(item.name):
                    self._note_unread(source, item, "left_alone", "it is no kind of file that simgate reads")
                return
            mapping = mapping.with_path(item.name)
            if mapping.deployments and mapping.deployments not in self._deployments:
                read_deployments(self._root / mapping.deployments)
                self._deployments.add(mapping.deployments)
            sha256 = self._seen.sha256(item) or (self._stamps.get((item.name, item.stamp)) if item.stamp else None)
            if receipt := self._already(sha256, item, mapping):
                taken.receipts.append(receipt)
            elif not self._retry and (refusal := self._seen.refusal(item, f"{__version__}/{mapping.sha256}")):
                self._refuse(source, item, refusal)
            else:
                read_as = f"{__version__}/{mapping.sha256}"
                taken.receipts.append(self._fetch(source, item, mapping))
        except StillWriting as sign:
            logs = (receipt.kind == "log" for receipt in taken.store.receipts if receipt.source == item.name)
            is_log = mapping.kind == "log" or any(suffix in item.name.lower() for suffix in BAG_SUFFIXES) or any(logs)
            taken.waiting.append(UnfinishedFile(source=item.name, reason=str(sign), is_log=is_log))
        except InputError as error:
            self._refuse(source, item, str(error))
            if read_as and item.name.startswith("s3://"):
                self._seen.note(item, self._seen.sha256(item), read_as, str(error))
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            taken.refused.append(RefusedFile(source=item.name, reason=f"it cannot be read: {error.strerror}."))
        except (ValueError, ArithmeticError, LookupError, TypeError, pl.exceptions.PolarsError) as error:
            self._refuse(source, item, f"simgate failed on it, which is a fault of simgate's: {describe(error)}")

    def _refuse(self, source: FileSource, item: SourceFile, reason: str) -> None:
        sha256 = self._note_unread(source, item, "refused", reason)
        dismissals = self.taken.store.dismissals
        if all((dismissal.what, dismissal.sha256) != ("unread", sha256) for dismissal in dismissals):
            self.taken.refused.append(RefusedFile(source=item.name, reason=reason))

    def _note_unread(
        self, source: FileSource, item: SourceFile, cause: Literal["refused", "left_alone"], reason: str
    ) -> str | None:
        """Put a file on record as unread, and return its hash. One that is empty or cannot be opened holds nothing."""
        sha256 = self._seen.sha256(item)
        if not sha256:
            with suppress(InputError, OSError, StillWriting), source.fetch(item) as path:
                sha256 = hash_file(path)
                self._seen.note(item, sha256)
        if sha256 and sha256 != _EMPTY_SHA256 and sha256 not in self._known:
            batch = self.taken.store.batch
            self._note(
                UnreadFile(cause=cause, source=item.name, sha256=sha256, batch=batch, reason=reason.splitlines()[0])
            )
        return sha256

    def _note(self, unread: UnreadFile) -> None:
        if self._noted.get((unread.source, unread.sheet)) != unread.key:
            self._noted[unread.source, unread.sheet] = unread.key
            self.taken.store.unread.append(unread)

    def _already(self, sha256: str | None, item: SourceFile, mapping: SourceMapping) -> Receipt | None:
        """The receipt of a file that there is no need to read again."""
        earlier = self._known.get(sha256 or "")
        if not earlier or not (mapping is NO_MAPPING or mapping.sha256 == earlier.mapping_sha256):
            return None
        if any(item.name == lost.source or sha256 == lost.sha256 for lost in self._lost):
            return None
        if self._retry and earlier.quarantined and mapping.sha256 == earlier.mapping_sha256:
            return None
        again = {"source": item.name, "taken": 0, "duplicates": earlier.taken + earlier.duplicates}
        return earlier.model_copy(update=again)

    def _fetch(self, source: FileSource, item: SourceFile, mapping: SourceMapping) -> Receipt:
        with ExitStack() as stack:
            with source.fetch(item) as path:
                sha256 = hash_file(path)
                self._seen.note(item, sha256)  # So that a file which is refused need not be fetched again.
                if not (receipt := self._already(sha256, item, mapping)):
                    reading = stack.enter_context(read_file(path, item.name, source, mapping, self._plugins))
            if not receipt:
                receipt = self._add(
                    reading, examine(reading.log, mapping, plugins=self._plugins), item, sha256, mapping
                )
        return receipt

    def _add(
        self, reading: FileContents, findings: LogAnalysis, item: SourceFile, sha256: str, mapping: SourceMapping
    ) -> Receipt:
        store, now = self.taken.store, datetime.now(UTC)
        quarantine, good = reading.quarantine, reading.good
        remarks = REMARKS.of()
        if good and reading.kind == "trials":
            on_record = RecordedTrials(store.trial_history(), store.remarks(), self._checkpoints, store.batch)
            found = sort_trials(reading.rows, on_record, sha256, item.name)
            remarks = found.remarks
            table, new, rows_taken = "trials", found.new, found.rows_taken
            quarantine, good = pl.concat([quarantine, found.quarantine]), good - len(found.quarantine)
        else:
            reported = incidents.from_reports(reading.rows) if good and reading.kind != "log" else findings.incidents
            reported = reported.with_columns(deployments=pl.lit(mapping.deployments, pl.String))
            table, new = "incidents", incidents.news(reported, store.history_of(reported, sha256), sha256)
            repeated = sha256 in self._known or (len(reported) and not len(new))
            rows_taken = len(new) if reading.kind != "log" else 0 if repeated and not len(new) else good
        receipt = Receipt(
            source=item.name,
            stamp=item.stamp if item.name.startswith("s3://") else "",
            sha256=sha256,
            mapping_sha256=mapping.sha256,
            kind=reading.kind,
            unit=reading.unit,
            batch=store.batch,
            taken_at=now,
            rows=reading.rows_in,
            taken=rows_taken,
            duplicates=good - rows_taken,
            skipped=reading.rows_in - good - len(quarantine),
            quarantined=len(quarantine),
            notes=tuple(reading.notes),
            expectations=tuple(reading.expectations.values()),
            sheets=tuple(reading.sheets),
            last_unrun=reading.last_unrun,
            restores=self._restore(item, sha256, reading.rows_in),
        )
        stamp = {"source": item.name, "source_sha256": sha256, "batch": store.batch, "taken_at": now}
        stamped = [pl.lit(value).alias(name) for name, value in stamp.items()]
        earlier = self._known.get(sha256)
        self.taken.read.append(receipt)
        if (
            len(new)
            or len(remarks)
            or receipt.restores
            or not earlier
            or (earlier.mapping_sha256, earlier.quarantined) != (mapping.sha256, len(quarantine))
        ):
            standing = store.quarantine()
            if len(standing) and reading.kind != "log":
                store.add("mended", find_mended(standing, reading.labelled_rows(new, quarantine), item.name, sha256))
            self._note_unread_sheets(reading, receipt)
            store.add("remarks", remarks)
            store.add(table, new.with_columns(stamped))
            store.add("quarantine", quarantine.with_columns(stamped))
            store.receipts.append(receipt)
            self._known[sha256] = receipt
            self._motion.add(replace(excerpt, sources=(item.name,)) for excerpt in findings.excerpts)
        return receipt

    def _restore(self, item: SourceFile, sha256: str, rows: int) -> tuple[str, ...]:
        """Return the hashes of the lost files that this one brings back: itself, or an earlier, shorter version."""
        restored = [
            lost for lost in self._lost if lost.sha256 == sha256 or (lost.source == item.name and lost.rows <= rows)
        ]
        self._lost = [lost for lost in self._lost if lost not in restored]
        return tuple(lost.sha256 for lost in restored)

    def _note_unread_sheets(self, reading: FileContents, receipt: Receipt) -> None:
        for sheet, cells_sha256 in reading.unread_sheets.items():
            self._note(
                UnreadFile(
                    cause="worksheet",
                    source=receipt.source,
                    sha256=receipt.sha256,
                    sheet=sheet,
                    cells_sha256=cells_sha256,
                    batch=receipt.batch,
                    reason=f"only the sheet {', '.join(reading.sheets)} was read",
                )
            )
