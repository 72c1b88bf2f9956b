"""The gate's checks on the fleet's files."""

from dataclasses import replace

import pytest

from simgate.fleet.summary import PossibleTrials, QuarantinedRow
from simgate.gate.adverse import AdverseRecord
from simgate.gate.decision import decide
from simgate.workspace.settings import Settings
from tests.support.gate_evidence import evidence


@pytest.mark.parametrize(
    ("owner", "gate_version", "verdict"), [("copy", 3, "insufficient"), ("other", 3, "ship"), ("copy", 2, "ship")]
)
def test_quarantined_trials_of_a_twin_block_from_version_3(owner, gate_version, verdict):
    row = QuarantinedRow(source="trials.csv", sheet=None, row=2, reason="it has no outcome")
    plain = evidence(quarantined=1, doubts=(PossibleTrials(checkpoint_sha256=owner, rows=1, first=row),))
    criteria = plain.criteria.model_copy(update={"behaviour": {**plain.criteria.behaviour, "gate": gate_version}})
    with_twin = replace(plain, adverse=AdverseRecord(twins={"copy": "copy"}), criteria=criteria)
    assert decide(with_twin, Settings().gate).verdict == verdict
