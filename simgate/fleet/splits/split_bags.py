"""Read the split bags of one ingest, and give each of their files its own account and its own incidents."""

import bisect
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from simgate.errors import InputError
from simgate.fleet.contents import FileContents
from simgate.fleet.logs.analysis import LogAnalysis, analyse_log
from simgate.fleet.logs.sqlite_bag import read_part_names
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.receipts import Receipt
from simgate.fleet.records import REPORTED
from simgate.fleet.sources.base import FileSource, SourceFile, StillWriting
from simgate.fleet.sources.files import BAG_SUFFIXES, ROSBAG2_INFO, suffix_of
from simgate.fleet.splits.continued import Incident, OpenBorder, Recognised, recognise
from simgate.fleet.splits.parts import Part, PartPlan, border_key, stretches_to_read
from simgate.fleet.splits.series import Series, find_series, is_numbered, plain_name
from simgate.fleet.store import FleetStore
from simgate.system.text import short_list

if TYPE_CHECKING:
    from simgate.fleet.splits.joining import JoinedBag, ReadPart

PlanPart = Callable[[FileSource, SourceFile], PartPlan | None]
"""Returns None for a file that is not to be read with others."""


@dataclass(frozen=True)
class PartReading:
    """What one file of a split bag adds to the store. An incident belongs to the file in which it starts."""

    part: Part
    sha256: str
    contents: FileContents
    analysis: LogAnalysis


class SplitBags:
    """Reads each series among the files of an ingest, when the first of its files comes up."""

    def __init__(
        self, files: Iterable[tuple[FileSource, SourceFile]], store: FleetStore, plugins: FleetPlugins, plan: PlanPart
    ) -> None:
        self._store = store
        self._plugins = plugins
        self._plan = plan
        self._history = _LogReceipts(store)
        self._unopened: dict[str, dict[str, tuple[FileSource, SourceFile]]] = defaultdict(dict)
        """The bags of each folder that has not come up yet, by their plain names."""
        self._recordings: dict[str, Iterator[list[PartReading]]] = {}
        """For each file that is still to be read, the recordings of its series."""
        for source, file in files:
            suffix = suffix_of(file.name)
            if suffix in BAG_SUFFIXES and suffix not in plugins.readers:
                self._unopened[posixpath.dirname(file.name)].setdefault(plain_name(file.name), (source, file))

    def read_up_to(self, file: SourceFile) -> Iterator[PartReading]:
        """Yield the readings of the file's series, up to the end of the file's own recording.

        The caller adds each to the store before it asks for the next. The file itself is not among them if it is in no
        series, needs no reading, or cannot be read.
        """
        folder = posixpath.dirname(file.name)
        if folder in self._unopened:
            self._open_folder(folder, self._unopened.pop(folder))
        for readings in self._recordings.pop(file.name, ()):
            for reading in readings:
                self._recordings.pop(reading.part.file.name, None)
                yield reading
            if any(reading.part.file == file for reading in readings):
                return

    def _open_folder(self, folder: str, bags: dict[str, tuple[FileSource, SourceFile]]) -> None:
        """Find a folder's series, and which of their files have to be read."""
        self._history.catch_up()
        if len(bags) == 1:  # Most folders have one bag, whose metadata.yaml need not be fetched at each ingest.
            [(name, (source, file))] = bags.items()
            plan = self._plan(source, file) if is_numbered(name) else None
            if not plan or plan.known_sha256:
                return
        listed: list[str] = []
        source, _ = next(iter(bags.values()))
        with suppress(InputError, OSError, StillWriting):  # Reading any of the bags reports this.
            info = source.companion(posixpath.join(folder, ROSBAG2_INFO))
            listed = [posixpath.join(folder, name) for name in read_part_names(info)]
        for series in find_series([*bags, *self._history.names_in[folder]], listed):
            parts = []
            for position, name in enumerate(series.names):
                plan = self._plan(*bags[name]) if name in bags else None
                if plan:
                    parts.append(Part(*bags[name], plan.mapping, position, name in series.listed, plan.known_sha256))
            stretches = stretches_to_read(parts, self._history.borders)
            recordings = self._read_stretches(stretches, series, {part.position for part in parts})
            self._recordings |= {part.file.name: recordings for stretch in stretches for part in stretch}

    def _read_stretches(
        self, stretches: Sequence[Sequence[Part]], series: Series, positions_here: set[int]
    ) -> Iterator[list[PartReading]]:
        from simgate.fleet.splits.joining import FILE_ERRORS, join_parts  # The ROS types take a while to import.

        for stretch in stretches:
            previous_sha256 = None
            for joined in join_parts(stretch):
                try:
                    readings = self._examine(joined, series, positions_here, {part.position for part in stretch})
                except FILE_ERRORS:
                    continue
                for reading in readings:
                    if previous_sha256:
                        reading.contents.follows = border_key(previous_sha256, reading.part.is_listed)
                    previous_sha256 = reading.sha256
                yield readings

    def _examine(
        self, joined: "JoinedBag", series: Series, positions_here: set[int], positions_read: set[int]
    ) -> list[PartReading]:
        """Find the incidents of a recording, and share them out among its parts."""
        self._history.catch_up()
        all_contents = [joined.contents_of(read) for read in joined.parts]
        analysis = analyse_log(joined.log, joined.mapping, plugins=self._plugins)
        earlier = self._history.of_recording(joined)
        recognised = self._recognise(analysis.incidents, joined, earlier, series, positions_read)
        recording = next((receipt.recording for receipt in earlier if receipt.recording), joined.parts[0].sha256)

        rows_before = [read.rows_before for read in joined.parts]

        def part_of(incident: Incident) -> int:
            return max(bisect.bisect_left(rows_before, incident["row"] or 0) - 1, 0)

        incidents: list[list[Incident]] = [[] for _ in joined.parts]
        for incident in recognised.incidents:
            index = part_of(incident)
            incidents[index].append(incident | {"row": incident["row"] and incident["row"] - rows_before[index]})
        for incident, other_id in recognised.counted_twice:
            all_contents[part_of(incident)].notes.append(
                f"{other_id} is the rest of {incident['id']}, and was stored before their files were read as one "
                "recording. Both count until you close one."
            )

        readings = []
        for index, (read, contents) in enumerate(zip(joined.parts, all_contents, strict=True)):
            contents.recording = recording
            contents.notes += self._notes_on_neighbours(joined, index, series, positions_here)
            part_analysis = replace(analysis, incidents=REPORTED.of(incidents[index]), excerpts=[], policy_excerpts=[])
            readings.append(PartReading(read.part, read.sha256, contents, part_analysis))
        new_readings = [reading for reading in readings if not reading.part.known_sha256]
        if new_readings:
            new_readings[-1].analysis.excerpts = analysis.excerpts
            new_readings[-1].analysis.policy_excerpts = analysis.policy_excerpts
        return readings

    def _recognise(
        self,
        detected: pl.DataFrame,
        joined: "JoinedBag",
        earlier: Sequence[Receipt],
        series: Series,
        positions_read: set[int],
    ) -> Recognised:
        """Compare what was detected with the incidents of the recording's earlier readings, and of absent parts."""
        if detected.is_empty():
            return Recognised()
        borders = []
        is_dated = joined.log.recording_of(None).dated
        for read in joined.parts:
            for position, time_ns in _borders_of(read, series):
                is_listed = read.part.is_listed and series.names[position] in series.listed
                if position not in positions_read and (is_listed or is_dated):
                    beyond = self._incidents_of(self._history.by_name[series.names[position]])
                    borders.append(OpenBorder(time_ns / 1e9, position < read.part.position, is_listed, beyond))
        known_spans_s = [
            (read.first_ns / 1e9, read.account.last_ns / 1e9) for read in joined.parts if read.part.known_sha256
        ]
        return recognise(detected.to_dicts(), self._incidents_of(earlier), borders, known_spans_s)

    def _incidents_of(self, receipts: Sequence[Receipt]) -> list[Incident]:
        if not receipts:
            return []
        is_from_files = pl.col("source_sha256").is_in([receipt.sha256 for receipt in receipts])
        has_time = pl.col("time").is_not_null() | pl.col("clock_s").is_not_null()
        return self._store.incidents().filter(is_from_files, has_time).to_dicts()

    def _notes_on_neighbours(
        self, joined: "JoinedBag", index: int, series: Series, positions_here: set[int]
    ) -> Iterator[str]:
        """Yield notes on the part that this one continues, and on the listed parts beside it that are not here."""
        part = joined.parts[index].part
        if index:
            yield f"It continues {posixpath.basename(joined.parts[index - 1].part.file.name)}, as one recording."
        if not part.is_listed:
            return
        later = min((position for position in positions_here if position > part.position), default=len(series.names))
        is_first_here = part.position == min(positions_here)
        absent = [*series.names[: part.position if is_first_here else 0], *series.names[part.position + 1 : later]]
        missing = [name for name in absent if name in series.listed and not self._history.by_name[name]]
        if missing:
            names = short_list([posixpath.basename(name) for name in missing])
            yield f"Incomplete: {ROSBAG2_INFO} also lists {names}, which had not been ingested."
        neighbours = [series.names[position] for position, _ in _borders_of(joined.parts[index], series)]
        for name in neighbours:
            if name in absent and self._history.by_name[name] and not part.known_sha256:
                yield f"{posixpath.basename(name)} is not here, so a dropout at that split would be missed."


def _borders_of(read: "ReadPart", series: Series) -> Iterator[tuple[int, int]]:
    """Yield the position of each neighbour in the series, with the time in ns of the part's message nearest to it."""
    if read.part.position > 0:
        yield read.part.position - 1, read.first_ns
    if read.part.position + 1 < len(series.names):
        yield read.part.position + 1, read.account.last_ns


class _LogReceipts:
    """The store's receipts of bags, indexed."""

    def __init__(self, store: FleetStore) -> None:
        self.by_name: dict[str, list[Receipt]] = defaultdict(list)
        self.names_in: dict[str, set[str]] = defaultdict(set)
        """The plain names in each folder."""
        self.borders: set[tuple[str, str]] = set()
        self._by_sha256: dict[str, list[Receipt]] = defaultdict(list)
        self._by_recording: dict[str, list[Receipt]] = defaultdict(list)
        self._store = store
        self._indexed = 0

    def catch_up(self) -> None:
        """Index the receipts that the store has gained."""
        for receipt in self._store.receipts[self._indexed :]:
            if receipt.unit == "message":
                name = plain_name(receipt.source)
                self.by_name[name].append(receipt)
                self.names_in[posixpath.dirname(name)].add(name)
                self._by_sha256[receipt.sha256].append(receipt)
                if receipt.recording:
                    self._by_recording[receipt.recording].append(receipt)
                if receipt.follows:
                    self.borders.add((receipt.sha256, receipt.follows))
        self._indexed = len(self._store.receipts)

    def of_recording(self, joined: "JoinedBag") -> list[Receipt]:
        """Return the receipts of these parts, and of all parts that were ever read as one recording with them.

        An earlier file of the same name counts too if the times are dates, which keep two recordings apart.
        """
        receipts = []
        for read in joined.parts:
            receipts += self._by_sha256[read.sha256]
            if joined.log.recording_of(None).dated:
                receipts += self.by_name[plain_name(read.part.file.name)]
        for recording in dict.fromkeys(receipt.recording for receipt in receipts):
            receipts += self._by_recording[recording or ""]
        return receipts
