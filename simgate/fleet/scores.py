"""Columns of trials or results that contain a bounded score, such as progress or IoU. A score is never a success."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import polars as pl
from pydantic import BeforeValidator, model_validator

from simgate.fleet.tables.cells import DecimalMark, ParsedColumn, parse_numbers
from simgate.system.text import slug
from simgate.workspace.documents import Document, KeyProblem
from simgate.workspace.storage import SCORES

SCORE_PREFIX = "score:"
"""Put before a score's name, it names the column of the score's values."""

_USUAL_HEADER = re.compile(
    r"(?:task-)?(progress)(?:-score)?|(m?iou|dice|f1)(?:-score)?|(map(?:-?50(?:-95)?|-0-5))|score-(.+)"
)
"""The slugs of headers that need no mapping. The group that matches is the score's name."""


class ScoreColumn(Document):
    """An entry under `scores` in a mapping."""

    column: str
    range: tuple[float, float] = (0.0, 1.0)
    """The value that counts as 0, and the one that counts as 1. The first may be the higher."""

    @model_validator(mode="after")
    def _check_range(self) -> "ScoreColumn":
        if self.range[0] == self.range[1]:
            raise KeyProblem(["range"], "write the worst value, and then the best.")
        return self


def _expand_header(entry: object) -> object:
    return {"column": entry} if isinstance(entry, str) else entry


ScoreColumnOrHeader = Annotated[ScoreColumn, BeforeValidator(_expand_header)]
"""A score's entry in a mapping, which may be just its column's header."""


@dataclass(frozen=True)
class Score:
    """A score's column in a sheet, and how its cells convert to the range 0 to 1."""

    index: int
    worst: float = 0.0
    best: float = 1.0
    scale: float = 1.0
    """The factor for a cell with no unit: 0.01 in a column of percentages."""


def find_scores(headers: list[str], units: Mapping[int, str]) -> dict[str, Score]:
    """Return the scores that the headers name. Of two columns for one score, the first counts."""
    scores: dict[str, Score] = {}
    for index, header in enumerate(headers):
        name = _score_name(header)
        if name:
            in_percent = "%" in header or "%" in units.get(index, "") or slug(header).endswith("-percent")
            scores.setdefault(name, Score(index, scale=0.01 if in_percent else 1.0))
    return scores


def _score_name(header: str) -> str | None:
    if re.fullmatch(r"mAP\W*", header):  # Only in this spelling, since a `map` may be a floor plan.
        return "map"
    match = _USUAL_HEADER.fullmatch(slug(header).removesuffix("-percent"))
    return match[match.lastindex or 0] if match else None


def parse_score(cells: pl.Series, score: Score, decimal: DecimalMark | None) -> ParsedColumn:
    """Parse cells as scores from 0 (worst) to 1 (best). A value outside the score's range is a problem."""
    # No score is in the thousands, so 0,125 and 1,000 have a decimal comma.
    if decimal is None and cells.dtype == pl.String and cells.str.contains(",", literal=True).any():
        decimal = ","
    numbers = parse_numbers(cells, scale=score.scale, decimal=decimal)
    value = pl.lit(((numbers.value - score.worst) / (score.best - score.worst)).round(12))

    is_outside = ~value.is_between(0, 1)
    outside_message = pl.lit(numbers.value).cast(pl.String) + (
        f" lies outside {score.worst:g} to {score.best:g}. Write 85% as such, or give its range under "
        "`scores` in a mapping"
    )
    problem = pl.coalesce(pl.lit(numbers.problem), pl.when(is_outside).then(outside_message))
    parsed = pl.select(value=pl.when(~is_outside).then(value), problem=problem)
    return ParsedColumn(parsed["value"], parsed["problem"])


def gather_scores(names: list[str]) -> pl.Expr:
    """Gather a row's scores into the list that is stored as `scores`.

    A row of counts gets none, since its mean would hide how its trials scatter.
    """
    if not names:
        return pl.lit(None, SCORES)
    entries = pl.concat_list(pl.struct(name=pl.lit(name), value=pl.col(SCORE_PREFIX + name)) for name in sorted(names))
    filled = entries.list.filter(pl.element().struct.field("value").is_not_null())
    return pl.when((filled.list.len() > 0) & pl.col("successes").is_null()).then(filled)
