"""The part of a trace that runs through datasets, to the checkpoints that were trained on them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.evidence.cards import DatasetCard, datasets_of, read_cards
from simgate.evidence.statements import DecisionEvent, SignedRecord
from simgate.policies.checkpoints import Checkpoint, read_checkpoints
from simgate.system.terminal import note
from simgate.workspace.folder import WorkspaceFolder

Rows = list[dict[str, Any]]


class Lineage:
    def __init__(
        self,
        workspace: WorkspaceFolder,
        decisions: Mapping[str, SignedRecord[DecisionEvent]],
        links: Callable[[], pl.DataFrame],
    ) -> None:
        self._workspace, self._decisions, self._links = workspace, decisions, links

    @cached_property
    def cards(self) -> dict[str, DatasetCard]:
        return read_cards(self._workspace)

    @cached_property
    def _ungated(self) -> list[Checkpoint]:
        gated = {one.event.sha256 for one in self._decisions.values()}
        try:
            found = read_checkpoints(self._workspace)
        except InputError as error:
            note(f"Checkpoints that have not been gated are left out. {error}")
            return []
        return [one for one in found if one.sha256 not in gated]

    def described(self, datasets: list[str]) -> Rows:
        return [
            {"dataset": name}
            | (
                {
                    "kind": card.kind,
                    "episodes": card.episodes,
                    "frames": card.frames,
                    "mends": card.recipe.get("failed"),
                    "scenarios": [one.id for one in card.used],
                    "incidents": list(card.incidents),
                }
                if (card := self.cards.get(name))
                else {}
            )
            for name in datasets
        ]

    def behind(self, decisions: list[str]) -> dict[str, Rows]:
        """What their candidates were trained on."""
        rows = self._links().filter(pl.col("decision").is_in(decisions), kind="dataset")
        return {"datasets": self.described(rows["name"].unique().sort().to_list())}

    def after(self, fits: Callable[[str, DatasetCard], bool]) -> dict[str, Rows]:
        """Some datasets, and each checkpoint that was trained on them, with its last verdict."""
        if not (datasets := [name for name, card in self.cards.items() if fits(name, card)]):
            return {"datasets": [], "trained": []}
        rows = self._links().filter(pl.col("name").is_in(datasets), kind="dataset")
        used, trained = dict(rows.group_by("decision").agg("name").iter_rows()), dict[str, dict[str, Any]]()
        for decision, one in ((name, one.event) for name, one in self._decisions.items() if name in used):
            facts = {"verdict": one.label, "decision": decision, "datasets": sorted(used[decision])}
            trained[one.sha256] = {"checkpoint": one.candidate, "sha256": one.sha256, **facts}
        for other in self._ungated:
            if shared := [name for name in datasets_of(self._workspace, [other]) if name in datasets]:
                trained[other.sha256] = {
                    "checkpoint": other.name,
                    "sha256": other.sha256,
                    "verdict": None,
                    "decision": None,
                    "datasets": shared,
                }
        return {"datasets": self.described(datasets), "trained": list(trained.values())}
