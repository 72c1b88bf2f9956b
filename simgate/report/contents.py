"""What the pages are made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from simgate.experiments.curves import Curve
from simgate.fleet.identify.pins import Fits, Pins
from simgate.fleet.summary import Intake
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.standard import Standard
from simgate.gate.validity import Validity
from simgate.policies.lineup import Lineups
from simgate.report.replays import Replay
from simgate.scenarios.suite import Suite
from simgate.tasks.registry import Specs

RECENT = 13
"""The earlier decisions in a trend. With this one they make a fortnight."""


@dataclass(frozen=True)
class Before:
    """The last decisions on one of the candidate's tasks."""

    decisions: Sequence[Decision]
    """The oldest first."""
    standard: Standard
    intake: Intake
    """Both are the last one's."""


@dataclass(frozen=True)
class Contents:
    decision: Decision
    lineups: Lineups
    specs: Specs
    suite: Suite
    standard: Standard
    episodes: pl.DataFrame
    trials: pl.DataFrame
    incidents: pl.DataFrame
    intake: Intake
    fits: Fits
    pins: Pins
    validity: Validity
    history: History
    before: Before | None = None
    curves: Sequence[Curve] = ()
    replays: Sequence[Replay] = ()
