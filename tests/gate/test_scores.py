"""Scores of trials are read and gated as success is."""

import numpy as np
import pytest

from simgate.fleet.store import FleetStore
from simgate.gate.trial_tests import TrialSample
from tests.support.gate_evidence import decided, trials
from tests.support.workspaces import write_files

IOU = {"needs_success": False, "scores": {"IoU": {"at_least": 0.7}}, "per_stratum": 40, "per_stratum_without_sim": 40}


def scored(*values, **keys):
    rows = trials("new", len(values), source_sha256="sheet", **keys)
    return [
        row | {"success": None, "scores": value and [{"name": "iou", "value": value}]}
        for row, value in zip(rows, values, strict=True)
    ]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([0.85, 0.9] * 20, "ship"),
        ([0.72] * 40, "insufficient"),
        ([0.3, 0.4] * 20, "hold"),
        ([0.9] * 39, "insufficient"),
        ([None] * 20 + [0.9] * 40, "hold"),
    ],
)
def test_a_score_is_gated_as_success_is_and_is_never_called_that(values, verdict):
    decision = decided(IOU, real=scored(*values))
    checks = [check for check in decision.checks if check.kind in ("score", "trials")]
    assert {check.name for check in checks} == {"score/iou", "score/iou/nominal"}
    assert next(check for check in checks if check.name == "score/iou").status == verdict.replace("ship", "pass")
    assert not any(check.rate or "succe" in check.reason for check in checks)


def test_scores_do_not_stand_in_for_success():
    assert decided(real=scored(*[1.0] * 60)).verdict == "insufficient"


@pytest.mark.parametrize("shape", [(0.2, 0.05), (8, 2), (40, 10)])
def test_the_bound_on_a_score_covers_its_mean(shape):
    samples = np.random.default_rng(0).beta(*shape, (300, 40))
    lowers = np.array([TrialSample(values, False).lower_bound(0.95) for values in samples])
    assert (lowers <= 0.8).mean() >= 0.95 and lowers.mean() > 0.55


@pytest.mark.parametrize(
    "text",
    [
        "trial,checkpoint,IoU,progress\n1,v1,0.85,0.5\n2,v1,0.125,1\n",
        "Trial;Checkpoint;IoU (%);Task progress\n1;v1;85;0,5\n2;v1;12,5;1\n",
        "trial,checkpoint,score_iou,progress\n1,v1,85%,50%\n2,v1,12.5%,100%\n",
    ],
)
def test_scores_are_read_as_people_write_them(workspace, simgate, text):
    write_files(workspace.root, {"sheet.csv": text})
    taken = simgate("ingest", "sheet.csv")
    assert (taken["trials"], taken["scores"]) == ({"new": 2, "total": 2, "successes": 0}, {"iou": 2, "progress": 2})
    found = FleetStore(workspace.fleet).trials()
    assert [[one["value"] for one in row] for row in found["scores"].to_list()] == [[0.85, 0.5], [0.125, 1.0]]
    assert found["success"].null_count() == 2 and "successes" not in taken.err


def test_a_score_beyond_its_range_is_quarantined_until_a_mapping_gives_one(workspace, simgate):
    mapping = {"scores": {"stage": {"column": "progress", "range": [0, 4]}}}
    write_files(workspace.root, {"sheet.csv": "trial,checkpoint,success,progress\n1,v1,no,3\n", "m.yaml": mapping})
    assert "progress: 3.0 lies outside 0 to 1" in simgate("ingest", "sheet.csv")["quarantine"][0]["reason"]
    assert simgate("ingest", "sheet.csv", "--source", "m.yaml")["trials"]["new"] == 1
    assert FleetStore(workspace.fleet).trials()["scores"].to_list() == [[{"name": "stage", "value": 0.75}]]


def test_a_failure_that_went_unscored_counts_as_zero():
    late = [row | {"source_sha256": "later"} for row in trials("new", 0, 5, batch=2)]
    found = next(check for check in decided(IOU, real=scored(*[0.8] * 35) + late).checks if check.name == "score/iou")
    assert (found.score.count, found.score.value) == (40, pytest.approx(0.7))
