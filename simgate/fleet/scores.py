"""Columns of trials or results that hold a bounded score, such as progress or IoU. A score is never a success."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import polars as pl
from pydantic import BeforeValidator, model_validator

from simgate.fleet.tables.cells import ParsedColumn, parse_numbers
from simgate.system.text import slug
from simgate.workspace.documents import Document, KeyProblem
from simgate.workspace.storage import SCORES

SCORE = "score:"
"""Before a score's name, the column of its values."""
_USUAL = re.compile(r"(?:task-)?(progress)(?:-score)?|(m?iou|dice|f1)(?:-score)?|(map(?:-?50(?:-95)?|-0-5))|score-(.+)")


class ScoreColumn(Document):
    column: str
    range: tuple[float, float] = (0.0, 1.0)
    """What counts as 0, and what as 1. The first may be the higher."""

    @model_validator(mode="after")
    def _has_room(self) -> "ScoreColumn":
        if self.range[0] == self.range[1]:
            raise KeyProblem(["range"], "write the worst value, and then the best.")
        return self


Named = Annotated[ScoreColumn, BeforeValidator(lambda found: {"column": found} if isinstance(found, str) else found)]


@dataclass(frozen=True)
class Score:
    index: int
    worst: float = 0.0
    best: float = 1.0
    scale: float = 1.0


def find_scores(headers: list[str], units: Mapping[int, str]) -> dict[str, Score]:
    """By their headers. `mAP` counts only in that spelling, since a `map` may be a floor plan."""
    found: dict[str, Score] = {}
    for index, header in enumerate(headers):
        usual = _USUAL.fullmatch(slug(header).removesuffix("-percent"))
        if name := "map" if re.fullmatch(r"mAP\W*", header) else usual and usual[usual.lastindex or 0]:
            in_percent = "%" in header + units.get(index, "") or slug(header).endswith("-percent")
            found.setdefault(name, Score(index, scale=0.01 if in_percent else 1.0))
    return found


def parse_score(cells: pl.Series, score: Score, decimal: Literal[".", ","] | None) -> ParsedColumn:
    # No score is in the thousands, so 0,125 and 1,000 have a decimal comma.
    comma = cells.dtype == pl.String and cells.str.contains(",", literal=True).any()
    parsed = parse_numbers(cells, scale=score.scale, decimal=decimal or ("," if comma else None))
    value = ((parsed.value - score.worst) / (score.best - score.worst)).round(12)
    beyond = (
        f" lies outside {score.worst:g} to {score.best:g}. Write 85% as such, or give its range under "
        "`scores` in a mapping"
    )
    outside = ~pl.lit(value).is_between(0, 1)
    problem = pl.coalesce(pl.lit(parsed.problem), pl.when(outside).then(pl.lit(parsed.value).cast(pl.String) + beyond))
    return ParsedColumn(*pl.select(value=pl.when(~outside).then(pl.lit(value)), problem=problem).get_columns())


def gathered(names: list[str]) -> pl.Expr:
    """The column `scores`. A row of counts has none: its mean would hide how its trials scatter."""
    if not names:
        return pl.lit(None, SCORES)
    each = pl.concat_list(pl.struct(name=pl.lit(name), value=pl.col(SCORE + name)) for name in sorted(names))
    given = each.list.filter(pl.element().struct.field("value").is_not_null())
    return pl.when((given.list.len() > 0) & pl.col("successes").is_null()).then(given)
