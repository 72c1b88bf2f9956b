"""Ingest files into the workspace's store. One bad file never stops the rest."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

import polars as pl

from simgate import __version__
from simgate.errors import InputError, SimgateError, describe_error
from simgate.fleet import data_docs, gx_process
from simgate.fleet.attribution import match_checkpoint
from simgate.fleet.column_readings import unread_headers
from simgate.fleet.contents import FileContents
from simgate.fleet.deployments import read_deployments
from simgate.fleet.logs.analysis import LogAnalysis, analyse_log
from simgate.fleet.logs.latest_motion import LatestMotion
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.new_rows import NewRows, new_incident_rows, new_trial_rows
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.quarantine import FAILED_SUITE, find_resolved
from simgate.fleet.read_ahead import FILE_ERRORS, Fetch, FetchedFile, ReadAhead, try_fetch
from simgate.fleet.reading import read_file
from simgate.fleet.receipts import Receipt
from simgate.fleet.sources.base import FileSource, SourceFile, StillWriting
from simgate.fleet.sources.files import BAG_SUFFIXES, FileRole, classify_files, open_source, suffix_of
from simgate.fleet.sources.seen import SeenFiles
from simgate.fleet.splits.parts import PartPlan
from simgate.fleet.splits.split_bags import SplitBags
from simgate.fleet.store import FleetStore
from simgate.fleet.suite_quarantine import add_outcomes
from simgate.fleet.suites import Suites, load_suites
from simgate.fleet.tables import formats
from simgate.fleet.triage.vocabulary import load_vocabulary
from simgate.fleet.unread import UnreadFile, unread_worksheets
from simgate.policies.checkpoints import Checkpoint
from simgate.system.file_kinds import contains_no_evidence
from simgate.system.hashing import hash_bytes, hash_file
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import RecordPart, remove_partial_files

COMMIT_EVERY_S = 30.0
"""The most work that a kill undoes, besides the file that is being read."""
_EMPTY_SHA256 = hash_bytes(b"")
_PLACE_TYPES = {"sheet": pl.String, "row": pl.Int64}


class RefusedFile(RecordPart):
    """A file that could not be read, and why."""

    source: str
    reason: str


class UnfinishedFile(RefusedFile):
    """A file that is still being written, and is left for next time."""

    is_log: bool
    """If it is not a log, it may contain trials or incident reports."""


@dataclass
class IngestResult:
    """What one ingest did with each file."""

    store: FleetStore
    receipts: list[Receipt] = field(default_factory=list)
    refused: list[RefusedFile] = field(default_factory=list)
    waiting: list[UnfinishedFile] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    """The files in a folder that are neither tables nor logs."""
    read: list[Receipt] = field(default_factory=list)
    """The receipts of the files that were new or changed."""
    new_incidents: int = 0
    new_trials: int = 0
    data_docs: dict[str, Path] = field(default_factory=dict)
    """The page on each file that was read and has rows in quarantine, by the file's name."""


def ingest_files(
    workspace: WorkspaceFolder,
    addresses: Sequence[str],
    mapping_for: Callable[[str], SourceMapping],
    checkpoints: Sequence[Checkpoint],
    retry: bool,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> IngestResult:
    """Ingest files, folders and S3 prefixes.

    `mapping_for` gives a file's mapping by its name. With `retry`, a file that was refused or has rows in quarantine is
    read again even if it has not changed. A custom suite that is not valid raises InputError before any file is read.
    """
    with workspace.lock("ingest"):
        suites = load_suites(workspace)
        remove_partial_files(workspace.fleet)
        sources = [open_source(address, workspace.root) for address in addresses]
        seen_files = SeenFiles(workspace.state / "seen.parquet")
        plugin_suffixes = workspace.remembered(FleetPlugins).readers
        files = []
        for source in sources:
            files += [(source, file, role) for file, role in classify_files(source.list_files(), plugin_suffixes)]
        new_files = (file for _, file, role in files if role == "read" and not seen_files.sha256(file))
        if any(suffix_of(file.name) not in BAG_SUFFIXES for file in new_files):
            gx_process.start()  # A table will need it, and it takes seconds to start.

        ingester = _Ingester(workspace, seen_files, mapping_for, checkpoints, suites, retry)
        result = ingester.result
        incidents_before = len(result.store.incidents())
        trials_before = len(result.store.trials())
        ingester.ingest_all(files, on_progress)
        result.data_docs = _write_data_docs(workspace, ingester.pages)
    result.new_incidents = len(result.store.incidents()) - incidents_before
    result.new_trials = len(result.store.trials()) - trials_before
    return result


def _write_data_docs(workspace: WorkspaceFolder, pages: Sequence[data_docs.PageContent]) -> dict[str, Path]:
    """Write the pages and return their paths. The ingest is saved by now, so a failure here is only reported."""
    paths = {}
    for page in pages:
        try:
            paths[page.receipt.source] = data_docs.write_page(workspace, page)
        except (SimgateError, OSError) as error:
            note(f"The ingest is saved, but its Data Docs could not be written: {describe_error(error)}")
            break
    return paths


class _Ingester:
    """Ingests one file after another, and collects the result."""

    def __init__(
        self,
        workspace: WorkspaceFolder,
        seen_files: SeenFiles,
        mapping_for: Callable[[str], SourceMapping],
        checkpoints: Sequence[Checkpoint],
        suites: Suites,
        retry: bool,
    ) -> None:
        store = FleetStore(workspace.fleet)
        self.result = IngestResult(store)
        self.pages: list[data_docs.PageContent] = []
        self._store = store
        self._suites = suites
        self._vocabulary = load_vocabulary(workspace.vocabulary)
        self._root = workspace.root
        self._seen_files = seen_files
        self._mapping_for = mapping_for
        self._checkpoints = checkpoints
        self._retry = retry
        self._motion = LatestMotion(workspace.motion)
        self._plugins = workspace.remembered(FleetPlugins)
        self._read_ahead = ReadAhead()
        self._checked_deployments: set[str] = set()
        self._part_receipts: dict[str, Receipt] = {}
        self._local_bags = {entry.source for entry in store.receipts if entry.unit == "message" and not entry.stamp}
        self._refused_sha256s = {unread.sha256 for unread in store.still_unread() if unread.cause == "refused"}
        self._receipt_by_sha256 = {receipt.sha256: receipt for receipt in store.receipts}
        self._sha256_by_stamp = {(receipt.source, receipt.stamp): receipt.sha256 for receipt in store.receipts}
        self._lost_files = [unread for unread in store.still_unread() if unread.cause == "lost"]
        self._unread_keys = {(unread.source, unread.sheet): unread.key for unread in store.unread}

    def ingest_all(
        self, files: Sequence[tuple[FileSource, SourceFile, FileRole]], on_progress: Callable[[int, int], None]
    ) -> None:
        saved_at = time.monotonic()
        readable = ((source, file) for source, file, role in files if role == "read")
        self._split_bags = SplitBags(readable, self._store, self._plugins, self._plan_part)
        try:
            for done, (source, file, role) in enumerate(files, start=1):
                if not self._read_ahead and self._fetch_for_reading_ahead(source, file, role):
                    self._read_ahead.fill(self._upcoming_tables(files, done - 1))
                if role != "companion":
                    self._ingest_or_report(source, file, role)
                self._read_ahead.discard(file)
                on_progress(done, len(files))
                if time.monotonic() - saved_at > COMMIT_EVERY_S:
                    self._save(last=False)
                    saved_at = time.monotonic()
        except SimgateError:  # The source went away. The files before this one are complete.
            self._save()
            raise
        finally:
            self._read_ahead.close()
        self._save()

    def _upcoming_tables(
        self, files: Sequence[tuple[FileSource, SourceFile, FileRole]], start: int
    ) -> Iterator[tuple[SourceFile, Fetch]]:
        for index in range(start, len(files)):
            source, file, role = files[index]
            fetch = self._fetch_for_reading_ahead(source, file, role)
            if fetch:
                yield file, fetch

    def _fetch_for_reading_ahead(self, source: FileSource, file: SourceFile, role: FileRole) -> Fetch | None:
        """Return how to fetch a file, if it is a table that will have to be read."""
        if role != "read" or suffix_of(file.name) not in formats.SUFFIXES:
            return None
        try:
            mapping = self._mapping_for(file.name)
            if file.name == mapping.deployments:
                return None
            mapping = mapping.with_path_constants(file.name)
        except InputError:
            return None  # The file is refused in its turn.
        if self._cached_receipt(file, mapping) or self._cached_refusal(file, mapping):
            return None
        return partial(self._fetch, source, file, mapping)

    def _save(self, last: bool = True) -> None:
        """Write everything out. Only the cache follows the batch, so a kill in between just has files read again."""
        self._motion.save()
        self._store.bind_trials(self._checkpoints)
        self._store.commit(last)
        self._seen_files.save()

    def _ingest_or_report(self, source: FileSource, file: SourceFile, role: FileRole) -> None:
        """Ingest one file, or else add it to the result as ignored, waiting or refused."""
        mapping = NO_MAPPING
        read_as = ""  # Once the file is fetched: the version of simgate and the mapping that read it.
        try:
            mapping = self._mapping_for(file.name)
            if role == "unfinished":
                raise StillWriting("its name marks it as unfinished")
            if file.name == mapping.deployments:
                self.result.ignored.append(file.name)
                return
            if role == "other" and not mapping.files:
                self._leave_alone(source, file)
                return
            mapping = mapping.with_path_constants(file.name)
            self._check_deployments(mapping)
            if not self._add_as_part(file) and not self._answer_from_cache(source, file, mapping):
                read_as = _reader_of(mapping)
                self.result.receipts.append(self._fetch_and_add(source, file, mapping))
        except StillWriting as error:
            is_log = self._is_log(file, mapping)
            self.result.waiting.append(UnfinishedFile(source=file.name, reason=str(error), is_log=is_log))
        except InputError as error:
            self._refuse(source, file, str(error))
            if read_as and file.name.startswith("s3://"):
                self._seen_files.remember(file, self._seen_files.sha256(file), read_as, refusal=str(error))
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            self.result.refused.append(RefusedFile(source=file.name, reason=f"it cannot be read: {error.strerror}."))
        except FILE_ERRORS as error:
            self._refuse(source, file, f"simgate failed on it, which is a fault of simgate's: {describe_error(error)}")

    def _check_deployments(self, mapping: SourceMapping) -> None:
        """Raise if the mapping names a table of deployments that cannot be read."""
        if mapping.deployments and mapping.deployments not in self._checked_deployments:
            read_deployments(self._root / mapping.deployments)
            self._checked_deployments.add(mapping.deployments)

    def _plan_part(self, source: FileSource, file: SourceFile) -> PartPlan | None:
        """Return a bag's mapping, and its hash if it is already ingested, or None if it cannot be read with others."""
        try:
            mapping = self._mapping_for(file.name).with_path_constants(file.name)
            self._check_deployments(mapping)
        except InputError:
            return None
        sha256 = self._seen_files.sha256(file)
        if not sha256 and file.stamp:
            sha256 = self._sha256_by_stamp.get((file.name, file.stamp))
        if not sha256 and file.name in self._local_bags:  # It may only have been touched, or checked out again.
            sha256 = self._fetch_hash(source, file)
        if mapping.kind not in (None, "log") or (sha256 in self._refused_sha256s and not self._retry):
            return None
        receipt = self._receipt_as_duplicate(sha256, file, mapping)
        if receipt and receipt.mapping_sha256 != mapping.sha256:
            return None  # It was ingested with a mapping that this ingest lacks.
        return PartPlan(mapping, known_sha256=sha256 if receipt else None)

    def _add_as_part(self, file: SourceFile) -> bool:
        """Ingest a part of a split bag together with its neighbours. Return whether the file was read in that way."""
        for reading in self._split_bags.read_up_to(file):
            part = reading.part
            self._seen_files.remember(part.file, reading.sha256)
            receipt = self._receipt_as_duplicate(reading.sha256, part.file, part.mapping)
            if not receipt or receipt.mapping_sha256 == part.mapping.sha256:
                receipt = self._add(reading.contents, reading.analysis, part.file, reading.sha256, part.mapping)
            self._part_receipts[part.file.name] = receipt
        if file.name not in self._part_receipts:
            return False
        self.result.receipts.append(self._part_receipts.pop(file.name))
        return True

    def _answer_from_cache(self, source: FileSource, file: SourceFile, mapping: SourceMapping) -> bool:
        """Repeat an unchanged file's receipt or refusal without fetching it. Return whether that was possible."""
        receipt = self._cached_receipt(file, mapping)
        if receipt:
            self.result.receipts.append(receipt)
            return True
        refusal = self._cached_refusal(file, mapping)
        if refusal:
            self._refuse(source, file, refusal)
        return bool(refusal)

    def _cached_receipt(self, file: SourceFile, mapping: SourceMapping) -> Receipt | None:
        sha256 = self._seen_files.sha256(file)
        if not sha256 and file.stamp:
            sha256 = self._sha256_by_stamp.get((file.name, file.stamp))
        return self._receipt_as_duplicate(sha256, file, mapping)

    def _cached_refusal(self, file: SourceFile, mapping: SourceMapping) -> str | None:
        return None if self._retry else self._seen_files.refusal(file, _reader_of(mapping))

    def _receipt_as_duplicate(self, sha256: str | None, file: SourceFile, mapping: SourceMapping) -> Receipt | None:
        """Return a receipt that counts the file's rows as duplicates, or None if the file has to be read."""
        earlier = self._receipt_by_sha256.get(sha256 or "")
        if not earlier:
            return None
        has_same_mapping = mapping.sha256 == earlier.mapping_sha256
        if not has_same_mapping and mapping is not NO_MAPPING:
            return None
        if any(file.name == lost.source or sha256 == lost.sha256 for lost in self._lost_files):
            return None
        if (earlier.may_have_lost_repeats or earlier.skipped_protobuf) and has_same_mapping:
            return None
        have_suites_changed = earlier.suites_sha256 and earlier.suites_sha256 != self._suites.sha256
        if (self._retry or have_suites_changed) and earlier.quarantined and has_same_mapping:
            return None
        duplicates = earlier.taken + earlier.duplicates
        return earlier.model_copy(update={"source": file.name, "taken": 0, "duplicates": duplicates})

    def _fetch_and_add(self, source: FileSource, file: SourceFile, mapping: SourceMapping) -> Receipt:
        fetch = partial(self._fetch, source, file, mapping)
        with closing(self._read_ahead.take(file) or try_fetch(fetch)) as fetched:
            receipt = self._receipt_as_duplicate(fetched.sha256, file, mapping)
            if receipt and not isinstance(fetched.error, StillWriting):
                return receipt
            if not fetched.contents and not fetched.error:  # It was a duplicate when it was read ahead.
                return self._fetch_and_add(source, file, mapping)
            contents = fetched.checked_contents()
            analysis = analyse_log(contents.log, mapping, plugins=self._plugins)
            return self._add(contents, analysis, file, fetched.sha256, mapping)

    def _fetch(self, source: FileSource, file: SourceFile, mapping: SourceMapping, fetched: FetchedFile) -> None:
        """Fetch a file, and read it unless it is a duplicate.

        The fetch ends before anything is added, because it raises if the file changed while it was read.
        """
        with source.fetch(file) as path:
            fetched.sha256 = hash_file(path)
            self._seen_files.remember(file, fetched.sha256)  # So that a refused file need not be fetched again.
            if self._receipt_as_duplicate(fetched.sha256, file, mapping):
                return
            reading = read_file(
                path,
                file.name,
                source,
                mapping,
                self._plugins,
                suites=self._suites,
                vocabulary=self._vocabulary,
                postpone=fetched.unchecked.append,
                is_checkpoint=lambda name: bool(match_checkpoint(name, self._checkpoints)),
            )
            fetched.contents = fetched.resources.enter_context(reading)

    def _add(
        self, contents: FileContents, analysis: LogAnalysis, file: SourceFile, sha256: str, mapping: SourceMapping
    ) -> Receipt:
        """Add what is new in a file to the store, and return the file's receipt."""
        now = datetime.now(UTC)
        earlier = self._receipt_by_sha256.get(sha256)
        if contents.good_rows and contents.kind == "trials":
            new = new_trial_rows(contents, self._store, self._checkpoints, sha256, file.name)
        else:
            new = new_incident_rows(
                contents, analysis.incidents, self._store, sha256, mapping.deployments, was_read_before=bool(earlier)
            )
        if contents.recording and self._receipt_as_duplicate(sha256, file, mapping):
            new = replace(new, rows_taken=0)  # It is a part that was read again for the sake of its neighbour.
        receipt = Receipt(
            source=file.name,
            stamp=file.stamp if file.name.startswith("s3://") else "",
            sha256=sha256,
            mapping_sha256=mapping.sha256,
            kind=contents.kind,
            unit=contents.unit,
            batch=self._store.batch,
            taken_at=now,
            rows=contents.total_rows,
            taken=new.rows_taken,
            duplicates=new.good_rows - new.rows_taken,
            skipped=contents.total_rows - new.good_rows - len(new.quarantine),
            quarantined=len(new.quarantine),
            notes=(*contents.notes, *analysis.notes),
            unread_columns=tuple(unread_headers(contents.columns)),
            expectations=tuple(contents.expectations.values()),
            sheets=tuple(contents.sheets),
            last_unrun=contents.last_unrun,
            recording=contents.recording,
            follows=contents.follows or (earlier.follows if earlier else None),
            restores=self._restore_lost_files(file, sha256, contents.total_rows),
            suites_sha256=self._suites.sha256 if contents.failed_suite else None,
        )
        self.result.read.append(receipt)
        if receipt.quarantined and len(self.pages) < data_docs.MAX_PAGES:
            self.pages.append(data_docs.page_content(receipt, contents, new.quarantine))
        if _changes_the_store(receipt, earlier, new):
            self._record(contents, new, receipt)
            self._motion.add(replace(excerpt, sources=(file.name,)) for excerpt in analysis.excerpts)
            self._motion.add_policy_excerpts(
                replace(excerpt, sources=(file.name,)) for excerpt in analysis.policy_excerpts
            )
        return receipt

    def _record(self, contents: FileContents, new: NewRows, receipt: Receipt) -> None:
        store = self._store
        if contents.kind != "log" and store.may_resolve_quarantine(receipt, _ids_in(contents, new)):
            in_quarantine = store.quarantine()
            if len(in_quarantine.filter(FAILED_SUITE)):  # Outcomes are slow to work out, and only such rows need them.
                add_outcomes(contents, new.quarantine, self._vocabulary)
            rows_read = contents.labelled_rows(pl.DataFrame(new.records, _PLACE_TYPES), new.quarantine)
            store.add("mended", find_resolved(in_quarantine, rows_read, receipt.source, receipt.sha256))
        for worksheet in unread_worksheets(receipt, contents.unread_sheets):
            self._record_unread(worksheet)

        provenance = {
            "source": receipt.source,
            "source_sha256": receipt.sha256,
            "batch": receipt.batch,
            "taken_at": receipt.taken_at,
        }
        store.add_rows("remarks", new.remarks)
        for record in new.records:
            record.update(provenance)
        store.add_rows(new.table, new.records)
        store.add_rows("quarantine", [row | provenance for row in new.quarantine.iter_rows(named=True)])
        store.add_receipt(receipt)
        self._receipt_by_sha256[receipt.sha256] = receipt

    def _restore_lost_files(self, file: SourceFile, sha256: str, rows: int) -> tuple[str, ...]:
        """Return the hashes of the lost files that this one brings back: itself, or an earlier, shorter version."""
        restored = []
        for lost in self._lost_files:
            if lost.sha256 == sha256 or (lost.source == file.name and lost.rows <= rows):
                restored.append(lost)
        self._lost_files = [lost for lost in self._lost_files if lost not in restored]
        return tuple(lost.sha256 for lost in restored)

    def _is_log(self, file: SourceFile, mapping: SourceMapping) -> bool:
        """Return whether a file is known to be a log without reading it."""
        if mapping.kind == "log" or any(suffix in file.name.lower() for suffix in BAG_SUFFIXES):
            return True
        return any(receipt.kind == "log" for receipt in self._store.receipts if receipt.source == file.name)

    def _leave_alone(self, source: FileSource, file: SourceFile) -> None:
        self.result.ignored.append(file.name)
        if not contains_no_evidence(file.name):
            self._record_unread_file(source, file, "left_alone", "it is no kind of file that simgate reads")

    def _refuse(self, source: FileSource, file: SourceFile, reason: str) -> None:
        sha256 = self._record_unread_file(source, file, "refused", reason)
        dismissed = {dismissal.sha256 for dismissal in self._store.dismissals if dismissal.what == "unread"}
        if sha256 not in dismissed:
            self.result.refused.append(RefusedFile(source=file.name, reason=reason))

    def _record_unread_file(
        self, source: FileSource, file: SourceFile, cause: Literal["refused", "left_alone"], reason: str
    ) -> str | None:
        """Record a file as unread, unless it is empty or cannot be opened, and return its hash."""
        sha256 = self._seen_files.sha256(file) or self._fetch_hash(source, file)
        if sha256 and sha256 != _EMPTY_SHA256 and sha256 not in self._receipt_by_sha256:
            first_line = reason.splitlines()[0]
            self._record_unread(
                UnreadFile(cause=cause, source=file.name, sha256=sha256, batch=self._store.batch, reason=first_line)
            )
        return sha256

    def _fetch_hash(self, source: FileSource, file: SourceFile) -> str | None:
        """Fetch a file only to hash it, and remember the hash. Return None if it cannot be fetched."""
        sha256 = None
        with suppress(InputError, OSError, StillWriting), source.fetch(file) as path:
            sha256 = hash_file(path)
            self._seen_files.remember(file, sha256)
        return sha256

    def _record_unread(self, unread: UnreadFile) -> None:
        place = (unread.source, unread.sheet)
        if self._unread_keys.get(place) != unread.key:
            self._unread_keys[place] = unread.key
            self._store.unread.append(unread)


def _ids_in(contents: FileContents, new: NewRows) -> Iterator[str | None]:
    """Yield the id that the file gives each of its rows."""
    if len(contents.rows):
        yield from contents.rows["id"]
    if len(new.quarantine):
        yield from new.quarantine["ref"]


def _reader_of(mapping: SourceMapping) -> str:
    return f"{__version__}/{mapping.sha256}"


def _changes_the_store(receipt: Receipt, earlier: Receipt | None, new: NewRows) -> bool:
    """Return whether a reading adds anything to the `earlier` reading of the same content."""
    if not earlier or len(new.records) or len(new.remarks) or receipt.restores:
        return True
    if receipt.recording and receipt.notes != earlier.notes:
        return True
    compared = (
        "mapping_sha256",
        "suites_sha256",
        "quarantined",
        "may_have_lost_repeats",
        "skipped_protobuf",
        "follows",
    )
    return any(getattr(earlier, name) != getattr(receipt, name) for name in compared)
