"""A dataset's card says what it holds and where that came from. It stays in git when the dataset itself has gone."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import polars as pl

from simgate.errors import SimgateError
from simgate.evidence.decisions import PastDecisions
from simgate.gate.checks.leaks import MARKS, TrainedOn, TrainingRecord
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.system.hashing import hash_value
from simgate.system.terminal import note
from simgate.system.text import count, some
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, RecordPart, write_atomic


class NamedCheckpoint(RecordPart):
    name: str
    sha256: str


class DatasetCounts(RecordPart):
    episodes: int = 0
    frames: int = 0
    on_edge: int = 0
    twins: int = 0
    successes: int = 0
    violations: int = 0


class ScenarioShare(RecordPart):
    """What one scenario gave."""

    id: str
    conditions: str
    faults: tuple[str, ...]
    incidents: tuple[str, ...]
    hazards: tuple[str, ...]
    edge: str
    """What the search for its edge found."""
    counts: DatasetCounts


class RealShare(RecordPart):
    """The real episodes."""

    source: NamedCheckpoint
    episodes: int
    distinct: int
    frames: int
    held_out: int
    """Those that were left out as trials."""
    unused: tuple[str, ...]
    """Its features that the dataset has no place for."""


class DatasetCard(Record):
    name: str
    kind: Literal["episodes", "randomisation", "outside"]
    sha256: str
    """Of its files, less the card."""
    marks_sha256: str
    made_from: str = ""
    """A hash of its recipe and of all that the recipe named."""
    task: str | None = None
    recipe: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    checkpoint: NamedCheckpoint | None = None
    expert: NamedCheckpoint | None = None
    scenarios: tuple[ScenarioShare, ...] = ()
    real: RealShare | None = None
    episodes: int = 0
    frames: int = 0
    left_out: dict[str, int] = {}  # noqa: RUF012
    """By reason."""
    versions: dict[str, str] = {}  # noqa: RUF012
    source: str = ""
    recorded: int = 0
    unread: int = 0
    first_unread: tuple[str, ...] = ()
    """These are for data that simgate did not make: its real episodes, and its files that name no seed or trial."""

    @property
    def used(self) -> tuple[ScenarioShare, ...]:
        """The scenarios that gave an episode."""
        return tuple(one for one in self.scenarios if one.counts.episodes)

    @property
    def incidents(self) -> tuple[str, ...]:
        return tuple(sorted({incident for one in self.used for incident in one.incidents}))

    @property
    def doubts(self) -> tuple[str, ...]:
        found = []
        if self.real or self.recorded:
            found.append("its real episodes are known only by their folder's name and their ids, which a copy may lack")
        if self.unread:
            found.append(
                f"simgate found no seed or trial in {count(self.unread, 'file')} ({some([*self.first_unread])})"
            )
        return tuple(found)


def card_id(path: Path) -> str:
    """NAME@VERSION, from the file's JSON, so that a field which a later release adds does not change it."""
    found = json.loads(path.read_bytes())
    return f"{found['name']}@{hash_value(found)[:12]}"


def hash_marks(marks: pl.Series) -> str:
    return hash_value(marks.unique().sort().str.join("\n").item())


def file_card(workspace: WorkspaceFolder, path: Path, marks: pl.Series) -> str:
    """Keep the card that is in a file. Returns its id."""
    name = card_id(path)
    table = pl.DataFrame({"mark": marks.unique().sort()}).with_columns(dataset=pl.lit(name))
    MARKS.write(table, workspace.cards / f"{name}.parquet")
    write_atomic(workspace.cards / f"{name}.json", path.read_bytes())
    return name


def card_files(workspace: WorkspaceFolder, name: str) -> list[Path]:
    """For an id, or for every version of a name."""
    return sorted(workspace.cards.glob(f"{name}.*" if "@" in name else f"{name}@*"))


def card_ids(workspace: WorkspaceFolder, name: str) -> list[str]:
    return [path.stem for path in card_files(workspace, name) if path.suffix == ".json"]


def read_card(workspace: WorkspaceFolder, name: str) -> DatasetCard:
    if not (path := workspace.cards / f"{name}.json").is_file():
        raise SimgateError(f"{workspace.label(path)} is missing. Restore it from git, or mend the name.")
    card = DatasetCard.read(path)
    if card_id(path) != name:
        raise SimgateError(f"{workspace.label(path)} has been altered. Restore it from git.")
    return card


def read_cards(workspace: WorkspaceFolder) -> dict[str, DatasetCard]:
    """By id. One that cannot be had is remarked on."""
    found = {}
    for name in card_ids(workspace, "*"):
        try:
            found[name] = read_card(workspace, name)
        except SimgateError as error:
            note(str(error))
    return found


def datasets_of(workspace: WorkspaceFolder, checkpoints: Iterable[Checkpoint]) -> Iterator[str]:
    """By id, or by name where that has no card."""
    names = {name for one in checkpoints for name in one.trained_on}
    return iter(sorted({one for name in names for one in card_ids(workspace, name) or [name]}))


def read_training(
    workspace: WorkspaceFolder, lineups: Lineups, past: PastDecisions
) -> tuple[TrainingRecord, pl.DataFrame]:
    """What a copy's manifest says counts too, and so does each dataset that an earlier decision compared."""
    candidate, datasets, problems, tables = lineups.candidate, [], {}, [MARKS.of()]

    def is_the_same(one: Checkpoint) -> bool:
        has_files = bool(candidate.manifest.entry)
        return one.sha256 == candidate.sha256 or (has_files and one.content_sha256 == candidate.content_sha256)

    earlier = (TrainingRecord.read(past.files(one.id).training) for one in past.decisions if is_the_same(one.candidate))
    told = {dataset.id for training in earlier for dataset in training.datasets}
    for name in sorted(told.union(datasets_of(workspace, filter(is_the_same, lineups.checkpoints)))):
        try:
            card, marks = read_card(workspace, name), MARKS.read(path := workspace.cards / f"{name}.parquet")
            if hash_marks(marks["mark"]) != card.marks_sha256:
                raise SimgateError(f"{workspace.label(path)} has been altered. Restore it from git.")
        except SimgateError as error:
            problems[name] = str(error).replace(f"{workspace.root}/", "")
            continue
        scenarios = tuple(one.id for one in card.used)
        datasets.append(TrainedOn(id=name, doubts=card.doubts, incidents=card.incidents, scenarios=scenarios))
        tables.append(marks.with_columns(dataset=pl.lit(name)))
    return TrainingRecord(datasets=tuple(datasets), problems=problems), pl.concat(tables)
