"""Real trials whose rows tell of a violation or of harm, whether or not they succeeded."""

import functools

import polars as pl

from simgate.fleet.triage.rules import triage
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.workspace.storage import RecordPart

_QUOTED = 120
"""Characters of a note."""


class HarmfulTrials(RecordPart):
    """The trials of one checkpoint in one file."""

    checkpoint_sha256: str | None
    source: str
    groups: tuple[str, ...]
    """Those of the trials. A revision keeps its group."""
    trials: int
    first: str
    """The first row, and what it says."""


def find_harm(history: pl.DataFrame, remarks: pl.DataFrame, vocabulary: Vocabulary) -> list[HarmfulTrials]:
    """`history` has every version of every trial, so a revision that drops the note takes nothing back."""

    @functools.cache
    def sounds_severe(text: str) -> bool:
        report = {"evidence": None, "description": text, "type": None, "code": None, "details": None, "severity": None}
        return any(triage(report, words).severity == "severe" for words in (vocabulary, Vocabulary()))

    trials = history.filter(origin="real").select("id", "group", "checkpoint_sha256", "source", "row", "notes", "code")
    notes = trials.select("id", text=pl.concat_str("code", "notes", separator=". ", ignore_nulls=True))
    said = pl.concat([remarks.select("id", "violation", "text"), notes], how="diagonal")
    severe = [text for text in said["text"].drop_nulls().unique() if text and sounds_severe(text)]
    said = said.select(
        "id",
        said=pl.concat_str(
            "violation", pl.when(pl.col("text").is_in(severe)).then("text"), separator="; ", ignore_nulls=True
        ),
    )
    harmful = trials.join(said.filter(pl.col("said") != ""), on="id", maintain_order="left_right")
    return [
        HarmfulTrials(
            checkpoint_sha256=sha256,
            source=source or "",
            groups=tuple(sorted(set(rows["group"]))),
            trials=rows["id"].n_unique(),
            first=f"row {rows['row'][0]}: {rows['said'][0][:_QUOTED].rstrip('.')}",
        )
        for (sha256, source), rows in harmful.group_by("checkpoint_sha256", "source", maintain_order=True)
    ]
