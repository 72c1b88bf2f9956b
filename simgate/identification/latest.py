"""Fit each robot to the latest motion that ingest has stored for it."""

import polars as pl

from simgate.fleet.logs.latest_motion import excerpts_from_table
from simgate.identification.records import FitWithTraces


def fit_latest(motion: pl.DataFrame) -> list[FitWithTraces]:
    """Return one fit for each robot in a table of motion."""
    excerpts = excerpts_from_table(motion)
    if not excerpts:
        return []
    from simgate.identification.fitting import fit_robot  # It imports SciPy, which takes a second.

    return [fit_robot(excerpt) for excerpt in excerpts]
