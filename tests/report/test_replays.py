"""The report picks the worst failures, and among like ones those that it can show as they ran."""

import polars as pl

from simgate.report.replays import worst_failures
from simgate.rollout.table import EPISODES
from simgate.workspace.settings import GateSettings
from tests.support.gate_evidence import episodes, evidence


def test_a_failure_whose_trajectory_is_lost_yields_only_to_one_that_is_as_bad():
    rows = EPISODES.of(episodes("new", count=6, failures=4, drops=2))
    suite = evidence([]).suite

    def worst_index(lost_indices):
        lost_keys = rows.filter(pl.col("index").is_in(lost_indices))["key"].to_list()
        return worst_failures(rows, suite, GateSettings(), 1, lost_keys)["index"].item()

    assert worst_index([]) == 1
    assert worst_index([1]) == 0
    assert worst_index([0, 1]) == 1
