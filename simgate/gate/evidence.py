"""Everything that the gate looks at to reach one decision. `inputs` reads it from a workspace."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import polars as pl

from simgate.fleet.summary import IngestSummary
from simgate.gate.adverse import AdverseRecord
from simgate.gate.checks.leaks import TrainingRecord
from simgate.gate.checks.repeats import RepeatSamples
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.history import History
from simgate.gate.integrity import LedgerIntegrity
from simgate.gate.risks import RiskEstimates
from simgate.gate.upgrades import GATE_PART
from simgate.gate.validity.records import Validity
from simgate.gate.waivers import Waivers
from simgate.identification.pins import LatestFits, PinnedFits
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import Suite
from simgate.tasks.registry import Specs
from simgate.workspace.registration import Plugin
from simgate.workspace.storage import Record


class Today(Record):
    """The date, which is an input of the gate so that a cached verdict does not outlive its evidence."""

    date: date


@dataclass(frozen=True)
class GateEvidence:
    """The inputs of `decide`, other than the settings."""

    lineups: Lineups
    suite: Suite
    runtimes: Mapping[str, Runtime]
    """The runtime of each task."""
    specs: Specs
    check_plugins: Mapping[str, Plugin]
    """The workspace's custom checks."""
    episodes: pl.DataFrame
    trials: pl.DataFrame
    ingest_summary: IngestSummary
    fits: LatestFits
    pins: PinnedFits
    criteria: AcceptanceCriteria
    """The criteria of this decision."""
    shipped: ShippedCriteria
    history: History
    integrity: LedgerIntegrity
    waivers: Waivers
    training: TrainingRecord
    fingerprints: pl.DataFrame
    """The fingerprints of the data that the candidate was trained on, for the leak check."""
    validity: Validity
    idle: pl.DataFrame
    """The episodes in which the action stayed at rest, which show whether doing nothing succeeds."""
    repeats: RepeatSamples
    adverse: AdverseRecord
    risks: RiskEstimates
    today: date
    file_hashes: dict[str, str]
    """The hash of each input file, by its path in the workspace."""

    @property
    def gate_version(self) -> int:
        """The version of the rules to judge by. A restored decision is judged by the rules that it had."""
        return self.criteria.behaviour[GATE_PART]

    @property
    def baselines(self) -> dict[str, Checkpoint]:
        """The baseline of each task that has one."""
        return {lineup.task: lineup.baseline for lineup in self.lineups.tasks if lineup.baseline}

    @property
    def is_demonstration(self) -> bool:
        """Whether any of the candidate's tasks rests on synthetic trials."""
        return any(self.validity.of_task(lineup.task).synthetic for lineup in self.lineups.tasks)
