"""What the pages are made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from simgate.fleet.summary import IngestSummary
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.validity.records import Validity
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.policies.lineup import Lineups
from simgate.report.replays import Replay
from simgate.scenarios.suite import Suite
from simgate.search.curves import HazardCurve
from simgate.tasks.registry import Specs

RECENT = 13
"""The earlier decisions in a trend. With this one they make a fortnight."""


@dataclass(frozen=True)
class TaskHistory:
    """The last decisions on one of the candidate's tasks."""

    decisions: Sequence[Decision]
    """The oldest first."""
    standard: AcceptanceCriteria
    intake: IngestSummary
    """Both are the last one's."""


@dataclass(frozen=True)
class ReportContents:
    decision: Decision
    lineups: Lineups
    specs: Specs
    suite: Suite
    standard: AcceptanceCriteria
    episodes: pl.DataFrame
    trials: pl.DataFrame
    incidents: pl.DataFrame
    intake: IngestSummary
    fits: LatestFits
    pins: PinnedFits
    validity: Validity
    history: History
    before: TaskHistory | None = None
    curves: Sequence[HazardCurve] = ()
    replays: Sequence[Replay] = ()
