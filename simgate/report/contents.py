"""The inputs from which the report and the safety case are made."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from simgate.fleet.summary import IngestSummary
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.decision import Decision
from simgate.gate.history import History
from simgate.gate.risks import StoredEstimate
from simgate.gate.validity.records import Validity
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.policies.lineup import Lineups
from simgate.report.replays import Replay
from simgate.scenarios.suite import Suite
from simgate.search.curves import HazardCurve
from simgate.search.tail.records import Searches
from simgate.tasks.registry import Specs

TREND_DECISIONS = 13
"""The number of earlier decisions in a trend. With tonight's, they make a fortnight."""
GRAVE_STATUSES = ("hold", "insufficient", "warn")
"""The statuses of the checks that a reader must see."""


@dataclass(frozen=True)
class TaskHistory:
    """The last decisions on one of the candidate's tasks."""

    decisions: Sequence[Decision]
    """The oldest comes first."""
    criteria: AcceptanceCriteria
    """The last decision's acceptance criteria."""
    ingest_summary: IngestSummary
    """The last decision's summary of the fleet's data."""


@dataclass(frozen=True)
class ReportContents:
    """A decision and its evidence, as the report stage reads them from results/."""

    decision: Decision
    lineups: Lineups
    specs: Specs
    suite: Suite
    criteria: AcceptanceCriteria
    episodes: pl.DataFrame
    trials: pl.DataFrame
    incidents: pl.DataFrame
    ingest_summary: IngestSummary
    fits: LatestFits
    pins: PinnedFits
    validity: Validity
    history: History
    task_history: TaskHistory | None = None
    """None if there is no earlier decision to compare with."""
    curves: Sequence[HazardCurve] = ()
    replays: Sequence[Replay] = ()
    searches: Searches = field(default_factory=Searches)
    risks: Sequence[StoredEstimate] = ()
