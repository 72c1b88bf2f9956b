"""Fit each robot to the latest motion that ingest has stored for it."""

from collections.abc import Sequence

import polars as pl

from simgate.fleet.logs.excerpts import MotionExcerpt
from simgate.fleet.logs.latest_motion import excerpts_from_table, policy_excerpts_from_table
from simgate.identification.records import FitWithTraces
from simgate.identification.replayed import ReplayExcerpts, with_replays
from simgate.system.terminal import note


def fit_latest(motion: pl.DataFrame, replay: ReplayExcerpts) -> list[FitWithTraces]:
    """Return one fit for each robot in a table of motion. One whose only clip gave nothing gets a note instead."""
    fits = with_replays(_fit_servos(excerpts_from_table(motion)), replay(policy_excerpts_from_table(motion)))
    for fitted in fits:
        if not fitted.fit.joints:
            note(f"{fitted.fit.robot}: {' '.join(fitted.fit.notes)}")
    return [fitted for fitted in fits if fitted.fit.joints]


def _fit_servos(excerpts: Sequence[MotionExcerpt]) -> list[FitWithTraces]:
    if not excerpts:
        return []
    from simgate.identification.fitting import fit_robot  # It imports SciPy, which takes a second.

    return [fit_robot(excerpt) for excerpt in excerpts]
