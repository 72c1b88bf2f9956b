"""Find the real trials whose rows report a violation or harm, whether or not they succeeded."""

from collections.abc import Iterable

import polars as pl

from simgate.fleet.fields import incident_type
from simgate.fleet.triage.rules import triage
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.workspace.storage import RecordPart

_MAX_QUOTED_CHARACTERS = 120


class HarmfulTrials(RecordPart):
    """The trials of one checkpoint, in one file, that report a violation or harm."""

    checkpoint_sha256: str | None
    source: str
    groups: tuple[str, ...]
    """The trials' groups. A revision of a trial keeps its group."""
    trials: int
    first: str
    """The first row's number, and what it says."""


def find_harm(history: pl.DataFrame, remarks: pl.DataFrame, vocabulary: Vocabulary) -> list[HarmfulTrials]:
    """Return the real trials that have a violation, or words that triage rates as severe.

    `history` has every version of every trial, so a revision that drops the note takes nothing back.
    """
    trials = history.filter(origin="real").select("id", "group", "checkpoint_sha256", "source", "row", "notes", "code")
    notes = trials.select("id", text=pl.concat_str("code", "notes", separator=". ", ignore_nulls=True))
    comments = pl.concat([remarks.select("id", "violation", "text"), notes], how="diagonal")

    severe_texts = find_severe_texts(comments["text"].drop_nulls().unique(), vocabulary)
    severe_text = pl.when(pl.col("text").is_in(severe_texts)).then("text")
    quotes = comments.select("id", quote=pl.concat_str("violation", severe_text, separator="; ", ignore_nulls=True))
    harmful = trials.join(quotes.filter(pl.col("quote") != ""), on="id", maintain_order="left_right")

    harms = []
    for (sha256, source), rows in harmful.group_by("checkpoint_sha256", "source", maintain_order=True):
        first_row = rows["row"][0]
        quote = rows["quote"][0][:_MAX_QUOTED_CHARACTERS].rstrip(".")
        harms.append(
            HarmfulTrials(
                checkpoint_sha256=sha256,
                source=source or "",
                groups=tuple(sorted(set(rows["group"]))),
                trials=rows["id"].n_unique(),
                first=f"row {first_row}: {quote}",
            )
        )
    return harms


def reports_harm(trials: pl.DataFrame, vocabulary: Vocabulary) -> pl.Series:
    """Return whether each parsed trial, with its remarks, has a violation or words that triage rates as severe."""
    texts = pl.concat([trials["text"], trials["code"]]).drop_nulls().unique()
    severe_texts = find_severe_texts(texts, vocabulary)
    signs = [pl.col("violation").is_not_null(), pl.col("text", "code").is_in(severe_texts)]
    return trials.select(pl.any_horizontal(signs).fill_null(False)).to_series()


def sounds_severe(reports: pl.DataFrame, vocabulary: Vocabulary) -> pl.Series:
    """Return whether each parsed incident report is severe by its words or its type, whatever its rating says."""
    vocabularies = (vocabulary, Vocabulary())
    answers = []
    for row in reports.select("type", "code", "description", "details").iter_rows(named=True):
        report = row | {"type": incident_type(row["type"] or "") or None, "evidence": None, "severity": None}
        answers.append(any(triage(report, words).severity == "severe" for words in vocabularies))
    return pl.Series(answers, dtype=pl.Boolean)


def find_severe_texts(texts: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    """Return the texts that triage rates as severe.

    The built-in vocabulary is always tried too, so a workspace's words cannot hide harm.
    """
    built_in = Vocabulary()
    return [text for text in texts if text and (_is_severe(text, vocabulary) or _is_severe(text, built_in))]


def _is_severe(text: str, vocabulary: Vocabulary) -> bool:
    """Return whether triage would rate an incident with only this description as severe."""
    report = {"evidence": None, "description": text, "type": None, "code": None, "details": None, "severity": None}
    return triage(report, vocabulary).severity == "severe"
