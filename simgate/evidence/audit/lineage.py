"""The part of a trace that runs through datasets, to the checkpoints that were trained on them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.evidence.audit.link_tables import LinkTables, Rows, Sections
from simgate.evidence.cards import DatasetCard, read_cards, training_datasets_of
from simgate.evidence.statements import DecisionEvent, SignedRecord
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder


class Lineage:
    """Which checkpoint was trained on which dataset. Cards and checkpoints are read only when they are needed."""

    def __init__(
        self, workspace: WorkspaceFolder, decisions: Mapping[str, SignedRecord[DecisionEvent]], links: LinkTables
    ) -> None:
        self._workspace = workspace
        self._decisions = decisions
        self._links = links

    def training_data_of(self, decision_ids: list[str]) -> Sections:
        """Return the datasets on which the candidates of these decisions were trained."""
        rows = self._links.rows.filter(pl.col("decision").is_in(decision_ids), kind="dataset")
        dataset_ids = rows["name"].unique().sort().to_list()
        return {"datasets": self._describe_datasets(dataset_ids)}

    def datasets_and_checkpoints(self, matches: Callable[[str, DatasetCard], bool]) -> Sections:
        """Return the datasets for which `matches(id, card)` is true, and the checkpoints that were trained on them."""
        dataset_ids = [dataset_id for dataset_id, card in self._cards.items() if matches(dataset_id, card)]
        if not dataset_ids:
            return {"datasets": [], "trained": []}
        trained = self._checkpoints_trained_on(dataset_ids)
        return {"datasets": self._describe_datasets(dataset_ids), "trained": trained}

    @cached_property
    def _cards(self) -> dict[str, DatasetCard]:
        return read_cards(self._workspace)

    @cached_property
    def _ungated_checkpoints(self) -> list[Checkpoint]:
        gated = {record.event.sha256 for record in self._decisions.values()}
        try:
            checkpoints = read_checkpoints(self._workspace)
        except InputError as error:
            note(f"Checkpoints that have not been gated are left out. {error}")
            return []
        return [checkpoint for checkpoint in checkpoints if checkpoint.sha256 not in gated]

    def _describe_datasets(self, dataset_ids: list[str]) -> Rows:
        """Return a row for each dataset. One that has no card has only its id."""
        rows = []
        for dataset_id in dataset_ids:
            row: dict[str, Any] = {"dataset": dataset_id}
            card = self._cards.get(dataset_id)
            if card:
                row["kind"] = card.kind
                row["episodes"] = card.episodes
                row["frames"] = card.frames
                row["mends"] = card.recipe.get("failed")  # The decision whose failures the dataset was made to fix.
                row["scenarios"] = [scenario.id for scenario in card.contributing_scenarios]
                row["incidents"] = list(card.incidents)
            rows.append(row)
        return rows

    def _checkpoints_trained_on(self, dataset_ids: list[str]) -> Rows:
        """Return a row for each checkpoint, with its last verdict, or with None if it has not been gated."""
        links = self._links.rows.filter(pl.col("name").is_in(dataset_ids), kind="dataset")
        datasets_by_decision = dict(links.group_by("decision").agg("name").iter_rows())
        by_sha256: dict[str, dict[str, Any]] = {}
        for decision_id, record in self._decisions.items():
            if decision_id in datasets_by_decision:
                event = record.event
                by_sha256[event.sha256] = {
                    "checkpoint": event.candidate,
                    "sha256": event.sha256,
                    "verdict": event.label,
                    "decision": decision_id,
                    "datasets": sorted(datasets_by_decision[decision_id]),
                }
        for checkpoint in self._ungated_checkpoints:
            shared = [name for name in training_datasets_of(self._workspace, [checkpoint]) if name in dataset_ids]
            if shared:
                by_sha256[checkpoint.sha256] = {
                    "checkpoint": checkpoint.name,
                    "sha256": checkpoint.sha256,
                    "verdict": None,
                    "decision": None,
                    "datasets": shared,
                }
        return list(by_sha256.values())
