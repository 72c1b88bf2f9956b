"""Read files as an ingest would, and keep nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from simgate.errors import InputError
from simgate.fleet.attribution import match_checkpoint
from simgate.fleet.column_readings import ColumnReading
from simgate.fleet.contents import FileContents
from simgate.fleet.logs.analysis import analyse_log
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.new_rows import NewRows, new_incident_rows, new_trial_rows
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.records import QUARANTINE, REPORTED, TRIALS
from simgate.fleet.sources.base import FileSource, SourceFile, StillWriting
from simgate.fleet.sources.files import classify_files, open_source
from simgate.fleet.splits.parts import PartPlan
from simgate.fleet.splits.split_bags import PartReading, SplitBags
from simgate.fleet.store import FleetStore
from simgate.fleet.suites import load_suites
from simgate.fleet.triage.view import triaged_by_words
from simgate.fleet.triage.vocabulary import load_vocabulary
from simgate.policies.checkpoints import Checkpoint
from simgate.system.hashing import hash_file
from simgate.workspace.folder import WorkspaceFolder

FIRST_ROWS = 5


@dataclass(frozen=True)
class FilePreview:
    """What an ingest would make of one file, if it came alone or with the other parts of its split bag."""

    source: str
    refusal: str | None = None
    """Why it would not be read. All else is then empty."""
    kind: str | None = None
    unit: str = "row"
    rows: int = 0
    new: int = 0
    """How many trials or incidents it would add."""
    columns: Sequence[ColumnReading] = ()
    notes: Sequence[str] = ()
    first_records: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The first of the new trials or incidents, as they would be stored. Incidents are triaged by their words."""
    quarantine: pl.DataFrame = field(default_factory=QUARANTINE.of)


class Previewer:
    """Previews files against the workspace's store."""

    def __init__(
        self, workspace: WorkspaceFolder, mapping_for: Callable[[str], SourceMapping], checkpoints: Sequence[Checkpoint]
    ) -> None:
        self._root = workspace.root
        self._mapping_for = mapping_for
        self._checkpoints = checkpoints
        self._store = FleetStore(workspace.fleet)
        self._plugins = workspace.remembered(FleetPlugins)
        self._suites = load_suites(workspace)
        self._vocabulary = load_vocabulary(workspace.vocabulary)
        self._split_bags = SplitBags([], self._store, self._plugins, self._plan_part)
        self._part_previews: dict[str, FilePreview] = {}

    def files_at(self, addresses: Sequence[str]) -> list[tuple[FileSource, SourceFile]]:
        """Return the tables and logs among these files, folders and S3 prefixes, and note the split bags among them."""
        files = []
        for address in addresses:
            source = open_source(address, self._root)
            for file, role in classify_files(source.list_files(), self._plugins.readers):
                if role == "read" or (role == "other" and self._mapping_for(file.name).files):
                    files.append((source, file))
        self._split_bags = SplitBags(files, self._store, self._plugins, self._plan_part)
        return files

    def preview(self, source: FileSource, file: SourceFile) -> FilePreview:
        """Return what one file would add, or why it would be refused."""
        for reading in self._split_bags.read_up_to(file):
            self._part_previews[reading.part.file.name] = self._preview_part(reading)
        if file.name in self._part_previews:
            return self._part_previews.pop(file.name)
        try:
            mapping = self._mapping_for(file.name).with_path_constants(file.name)
            with (
                source.fetch(file) as path,
                read_file(
                    path,
                    file.name,
                    source,
                    mapping,
                    self._plugins,
                    suites=self._suites,
                    vocabulary=self._vocabulary,
                    is_checkpoint=lambda name: bool(match_checkpoint(name, self._checkpoints)),
                ) as contents,
            ):
                new = self._new_rows(contents, mapping, hash_file(path), file.name)
        except (InputError, StillWriting) as error:
            return FilePreview(file.name, refusal=str(error))
        except OSError as error:
            return FilePreview(file.name, refusal=f"it cannot be read: {error.strerror}.")
        return self._describe(file, contents, new)

    def _plan_part(self, _source: FileSource, file: SourceFile) -> PartPlan | None:
        try:
            mapping = self._mapping_for(file.name).with_path_constants(file.name)
        except InputError:
            return None
        return PartPlan(mapping, known_sha256=None) if mapping.kind in (None, "log") else None

    def _preview_part(self, reading: PartReading) -> FilePreview:
        detected = reading.analysis.incidents
        deployments = reading.part.mapping.deployments
        new = new_incident_rows(
            reading.contents, detected, self._store, reading.sha256, deployments, was_read_before=False
        )
        return self._describe(reading.part.file, reading.contents, new)

    def _describe(self, file: SourceFile, contents: FileContents, new: NewRows) -> FilePreview:
        return FilePreview(
            source=file.name,
            kind=contents.kind,
            unit=contents.unit,
            rows=contents.total_rows,
            new=len(new.records),
            columns=contents.columns,
            notes=contents.notes,
            first_records=self._first_records(new),
            quarantine=new.quarantine,
        )

    def _first_records(self, new: NewRows) -> pl.DataFrame:
        records = new.records[:FIRST_ROWS]
        if new.table == "trials":
            return TRIALS.of(records)
        return triaged_by_words(REPORTED.of(records), self._vocabulary)

    def _new_rows(self, contents: FileContents, mapping: SourceMapping, sha256: str, name: str) -> NewRows:
        if contents.good_rows and contents.kind == "trials":
            return new_trial_rows(contents, self._store, self._checkpoints, sha256, name)
        detected = analyse_log(contents.log, mapping, plugins=self._plugins).incidents
        return new_incident_rows(contents, detected, self._store, sha256, mapping.deployments, was_read_before=False)
