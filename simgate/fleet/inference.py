"""Find a field's column where its header is no usual one, from the words in the header and from the cells below it.

Ingest relies on this only for a table that it would otherwise refuse, and says so.
"""

import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import polars as pl

from simgate.fleet.fields import TableKind
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.cells import OUTCOMES, as_text_or_null, is_kind_of_failure, word_key
from simgate.fleet.tables.dates import parse_times
from simgate.system.text import slug

_MOST = 0.8
"""The share of a column's filled cells that must look like the field."""
_LEAST_WORDS_OF_PROSE = 3
_FEW_VALUES = 12
_SUMMARIES = {"rate", "total", "count", "mean", "std"}
"""A column with one of these words in its header is not the outcome of one trial."""

_ABOUT_A_TRIAL = (
    "is was did has the this of a it task trial episode run rollout attempt test robot policy real final overall "
    "completed done binary flag label y n yes no 1 0 true false or pass fail failure"
)
"""The words that may stand beside `success`. Any other, as in `grasp success`, may make it a part of the outcome."""


def sample_of(sheet: Sheet, index: int) -> list[str]:
    """Return the filled cells among a column's first rows."""
    return list(as_text_or_null(sheet.head[str(index)]).drop_nulls())


def is_prose(cells: Sequence[str]) -> bool:
    """Return whether the cells are mostly phrases or sentences."""
    words = [sum(word.strip(".,;:()").isalpha() for word in cell.split()) for cell in cells]
    return bool(words) and statistics.median(words) >= _LEAST_WORDS_OF_PROSE


def is_outcome(cell: str) -> bool:
    """Return whether a cell says that a trial passed or failed."""
    return word_key(cell) in OUTCOMES or is_kind_of_failure(word_key(cell))


def _are_outcomes(cells: Sequence[str]) -> bool:
    return sum(map(is_outcome, cells)) >= _MOST * len(cells)


def _are_counts(cells: Sequence[str]) -> bool:
    return sum(cell.isdecimal() for cell in cells) >= _MOST * len(cells)


def _are_names(cells: Sequence[str]) -> bool:
    return not is_prose(cells) and not _are_outcomes(cells)


def _are_dates(cells: Sequence[str]) -> bool:
    if _are_counts(cells):  # A year, or a number of days.
        return False
    by_order = [parse_times(pl.Series(cells), "UTC", order).value.count() for order in ("day-first", "month-first")]
    return max(by_order) >= _MOST * len(cells)


@dataclass(frozen=True)
class _Sign:
    """How to know a field's column. Words are separated by spaces."""

    words: str
    """Its header has one of these."""
    has_cells: Callable[[Sequence[str]], bool]
    only_with: str | None = None
    """If given, its header has no word besides these."""
    never_with: str = ""

    def is_in(self, header: str) -> bool:
        words = set(slug(header).split("-"))
        others = words.difference(self.words.split())
        if others == words or not others.isdisjoint(self.never_with.split()):
            return False
        return self.only_with is None or others.issubset(self.only_with.split())


_TIME = _Sign("date datetime timestamp", _are_dates, never_with="updated modified closed due submission report")
_ROBOT = _Sign("robot unit vehicle vin serial", _are_names, only_with="id number no name identifier")
_COUNTING = "number no n num of count total the"
_SIGNS: dict[TableKind, dict[str, _Sign]] = {
    "incidents": {
        "description": _Sign(
            "description describe narrative summary details happened abstract reason cause circumstances symptom",
            is_prose,
            never_with="corrective action fix resolution",
        ),
        "time": _TIME,
        "robot": _ROBOT,
    },
    "trials": {
        "success": _Sign(
            "success successful successfully succeeded succeed result outcome", _are_outcomes, _ABOUT_A_TRIAL
        ),
        "checkpoint": _Sign("checkpoint ckpt policy", _are_names, "name id version used tested under test evaluated"),
        "time": _TIME,
        "robot": _ROBOT,
    },
    "log": {},
    "results": {},
}
_SIGNS["results"] = {name: _SIGNS["trials"][name] for name in ("success", "checkpoint")}


def infer_columns(sheet: Sheet, kind: TableKind, known: Collection[str], taken: Collection[int]) -> dict[str, int]:
    """Return a column for each field, besides the `known` ones, that just one of the free columns looks like.

    Of several descriptions it takes the longest, since triage reads the others too.
    """
    inferred: dict[str, int] = {}
    for name, sign in _SIGNS[kind].items():
        free = [index for index in range(len(sheet.headers)) if index not in taken and index not in inferred.values()]
        matches = [] if name in known else [index for index in free if _shows(sheet, index, sign)]
        if name == "description" and matches:
            inferred[name] = _longest(sheet, matches)
        elif len(matches) == 1:
            inferred[name] = matches[0]
    return inferred


def suggest_columns(sheet: Sheet, kind: TableKind, known: Collection[str], taken: Collection[int]) -> dict[str, int]:
    """Return what `infer_columns` does, and a guess from the cells alone at an outcome or a description.

    These are for a person to check.
    """
    suggested = infer_columns(sheet, kind, known, taken)
    free = [index for index in range(len(sheet.headers)) if index not in taken and index not in suggested.values()]
    samples = {index: sample_of(sheet, index) for index in free}
    found = {*known, *suggested}
    if kind == "incidents" and "description" not in found:
        prose = [index for index in free if is_prose(samples[index])]
        suggested |= {"description": _longest(sheet, prose)} if prose else {}
    if kind in ("trials", "results") and found.isdisjoint(("success", "successes", "rate", "percent")):
        outcomes = [index for index in free if samples[index] and _are_outcomes(samples[index])]
        named = [index for index in free if _is_named_like_an_outcome(sheet.headers[index], samples[index])]
        likeliest = [index for index in outcomes if index in named] or named or outcomes
        likeliest = [index for index in likeliest if _SUMMARIES.isdisjoint(slug(sheet.headers[index]).split("-"))]
        suggested |= {"success": likeliest[-1]} if likeliest else {}  # A sheet's stages end with the whole task.
    return suggested


def _is_named_like_an_outcome(header: str, cells: Sequence[str]) -> bool:
    has_the_word = any(word in slug(header) for word in ("succe", "result", "outcome", "code", "grade"))
    return has_the_word and 0 < len(set(cells)) <= _FEW_VALUES


def _shows(sheet: Sheet, index: int, sign: _Sign) -> bool:
    if not sign.is_in(sheet.headers[index]):
        return False
    cells = sample_of(sheet, index)
    return bool(cells) and sign.has_cells(cells)


def _longest(sheet: Sheet, indices: Sequence[int]) -> int:
    return max(indices, key=lambda index: sum(map(len, sample_of(sheet, index))))
