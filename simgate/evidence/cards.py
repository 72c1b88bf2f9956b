"""Dataset cards, which say what a dataset contains and where it came from.

A card stays in git after the dataset itself has gone. Its id is NAME@VERSION. It is saved as ID.json, beside an
ID.parquet with the fingerprints that the leak check compares with the gate's evidence.
"""

import json
import operator
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import Field

from simgate.errors import SimgateError
from simgate.evidence.decisions import PastDecisions
from simgate.gate.checks.leaks import FINGERPRINTS, TrainedOn, TrainingRecord
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.system.hashing import hash_value
from simgate.system.terminal import note
from simgate.system.text import count, short_list
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, RecordPart, write_atomic

_VERSION_DIGITS = 12


class NamedCheckpoint(RecordPart):
    """The name and the hash of a checkpoint, or of a source of real episodes."""

    name: str
    sha256: str


class DatasetCounts(RecordPart):
    """Counts of the episodes that one scenario contributed to a dataset."""

    episodes: int = 0
    frames: int = 0
    on_edge: int = 0
    """The episodes that were drawn at the failure boundary."""
    twins: int = 0
    """The counterfactual episodes."""
    successes: int = 0
    violations: int = 0


class ScenarioShare(RecordPart):
    """One scenario's contribution to a dataset."""

    id: str
    task: str = Field(default="", exclude_if=operator.not_)
    """Its task, in a dataset of several."""
    conditions: str
    faults: tuple[str, ...]
    incidents: tuple[str, ...]
    hazards: tuple[str, ...]
    edge: str
    """The result of the search for the scenario's failure boundary."""
    counts: DatasetCounts


class RealShare(RecordPart):
    """The real episodes that were mixed into a dataset."""

    source: NamedCheckpoint
    episodes: int
    distinct: int
    frames: int
    held_out: int
    """The episodes that were left out because they are held-out trials."""
    unused: tuple[str, ...]
    """The source's features that the dataset has no place for."""


class DatasetCard(Record):
    """What a dataset contains and where it came from."""

    name: str
    kind: Literal["episodes", "randomisation", "outside"]
    sha256: str
    """The hash of the dataset's files, without the card."""
    marks_sha256: str
    """The hash of its fingerprints."""
    made_from: str = ""
    """A hash of its recipe and of everything that the recipe named."""
    task: str | None = None
    """The task, unless there are several."""
    recipe: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    checkpoint: NamedCheckpoint | None = None
    expert: NamedCheckpoint | None = None
    scenarios: tuple[ScenarioShare, ...] = ()
    real: RealShare | None = None
    episodes: int = 0
    frames: int = 0
    left_out: dict[str, int] = {}  # noqa: RUF012
    """The number of episodes that were left out, by reason."""
    versions: dict[str, str] = {}  # noqa: RUF012

    # The remaining fields describe data that simgate did not make.
    source: str = ""
    recorded: int = 0
    """The number of real episodes."""
    unread: int = 0
    """The number of files that name no seed or trial."""
    first_unread: tuple[str, ...] = ()
    """The first few of those files."""

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names of its tasks."""
        if self.task:
            return (self.task,)
        return tuple(dict.fromkeys(scenario.task for scenario in self.scenarios))

    @property
    def contributing_scenarios(self) -> tuple[ScenarioShare, ...]:
        """The scenarios that contributed at least one episode."""
        return tuple(scenario for scenario in self.scenarios if scenario.counts.episodes)

    @property
    def incidents(self) -> tuple[str, ...]:
        """The ids of the incidents that those scenarios cover."""
        return tuple(sorted({incident for scenario in self.contributing_scenarios for incident in scenario.incidents}))

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons why an overlap with the gate's evidence could go unnoticed."""
        doubts = []
        if self.real or self.recorded:
            doubts.append(
                "its real episodes are known only by their folder's name and their ids, which a copy may lack"
            )
        if self.unread:
            files = count(self.unread, "file")
            examples = short_list(list(self.first_unread))
            doubts.append(f"simgate found no seed or trial in {files} ({examples})")
        return tuple(doubts)


def card_id(path: Path) -> str:
    """Return the id, NAME@VERSION, of the card in a file.

    The version is a hash of the file's JSON and not of the model, so a field that a later release adds does not
    change it.
    """
    content = json.loads(path.read_bytes())
    name = content["name"]
    version = hash_value(content)[:_VERSION_DIGITS]
    return f"{name}@{version}"


def hash_fingerprints(fingerprints: pl.Series) -> str:
    """Hash a set of fingerprints. Their order and any repeats make no difference."""
    return hash_value(fingerprints.unique().sort().str.join("\n").item())


def save_card(workspace: WorkspaceFolder, path: Path, fingerprints: pl.Series) -> str:
    """Save the card at `path` and its fingerprints among the workspace's cards. Return its id."""
    dataset_id = card_id(path)
    table = pl.DataFrame({"mark": fingerprints.unique().sort()}).with_columns(dataset=pl.lit(dataset_id))
    FINGERPRINTS.write(table, workspace.cards / f"{dataset_id}.parquet")
    write_atomic(workspace.cards / f"{dataset_id}.json", path.read_bytes())
    return dataset_id


def card_files(workspace: WorkspaceFolder, name: str) -> list[Path]:
    """Return the saved files for a dataset's id, or for every version of a bare name."""
    pattern = f"{name}.*" if "@" in name else f"{name}@*"
    return sorted(workspace.cards.glob(pattern))


def card_ids(workspace: WorkspaceFolder, name: str) -> list[str]:
    """Return the ids of the saved cards that match an id or a bare name."""
    return [path.stem for path in card_files(workspace, name) if path.suffix == ".json"]


def read_card(workspace: WorkspaceFolder, dataset_id: str) -> DatasetCard:
    """Read a saved card, and check that its content still matches its id."""
    path = workspace.cards / f"{dataset_id}.json"
    if not path.is_file():
        raise SimgateError(f"{workspace.label(path)} is missing. Restore it from git, or correct the name.")
    card = DatasetCard.read(path)
    if card_id(path) != dataset_id:
        raise SimgateError(f"{workspace.label(path)} has been altered. Restore it from git.")
    return card


def read_cards(workspace: WorkspaceFolder) -> dict[str, DatasetCard]:
    """Return all saved cards by id. A card that cannot be read is left out, with a note on the terminal."""
    cards = {}
    for dataset_id in card_ids(workspace, "*"):
        try:
            cards[dataset_id] = read_card(workspace, dataset_id)
        except SimgateError as error:
            note(str(error))
    return cards


def training_datasets_of(workspace: WorkspaceFolder, checkpoints: Iterable[Checkpoint]) -> Iterator[str]:
    """Iterate over the ids of the datasets that the checkpoints were trained on. A name with no card stays a name."""
    names = {name for checkpoint in checkpoints for name in checkpoint.trained_on}
    dataset_ids: set[str] = set()
    for name in names:
        dataset_ids.update(card_ids(workspace, name) or [name])
    return iter(sorted(dataset_ids))


def read_training(
    workspace: WorkspaceFolder, lineups: Lineups, past: PastDecisions
) -> tuple[TrainingRecord, pl.DataFrame]:
    """Return what the candidate was trained on, and one table with the fingerprints of all those datasets.

    A dataset whose card or fingerprints are missing or altered is listed among the record's problems.
    """
    datasets = []
    problems = {}
    tables = [FINGERPRINTS.of()]
    for dataset_id in _training_dataset_ids(workspace, lineups, past):
        try:
            card = read_card(workspace, dataset_id)
            fingerprints = _read_fingerprints(workspace, dataset_id, card)
        except SimgateError as error:
            problems[dataset_id] = str(error).replace(f"{workspace.root}/", "")
            continue
        scenario_ids = tuple(scenario.id for scenario in card.contributing_scenarios)
        datasets.append(TrainedOn(id=dataset_id, doubts=card.doubts, incidents=card.incidents, scenarios=scenario_ids))
        tables.append(fingerprints.with_columns(dataset=pl.lit(dataset_id)))
    return TrainingRecord(datasets=tuple(datasets), problems=problems), pl.concat(tables)


def _training_dataset_ids(workspace: WorkspaceFolder, lineups: Lineups, past: PastDecisions) -> list[str]:
    """Return the datasets that a manifest or an earlier decision names for the candidate, or for a copy of it."""
    candidate = lineups.candidate
    dataset_ids: set[str] = set()
    for decision in past.decisions:
        if _has_same_content(candidate, decision.candidate):
            training = TrainingRecord.read(past.files(decision.id).training)
            dataset_ids.update(dataset.id for dataset in training.datasets)

    copies = [checkpoint for checkpoint in lineups.checkpoints if _has_same_content(candidate, checkpoint)]
    dataset_ids.update(training_datasets_of(workspace, copies))
    return sorted(dataset_ids)


def _has_same_content(candidate: Checkpoint, other: Checkpoint) -> bool:
    if other.sha256 == candidate.sha256:
        return True
    has_files = bool(candidate.manifest.entry) or candidate.manifest.kind == "lerobot"
    return has_files and other.content_sha256 == candidate.content_sha256


def _read_fingerprints(workspace: WorkspaceFolder, dataset_id: str, card: DatasetCard) -> pl.DataFrame:
    path = workspace.cards / f"{dataset_id}.parquet"
    fingerprints = FINGERPRINTS.read(path)
    if hash_fingerprints(fingerprints["mark"]) != card.marks_sha256:
        raise SimgateError(f"{workspace.label(path)} has been altered. Restore it from git.")
    return fingerprints
