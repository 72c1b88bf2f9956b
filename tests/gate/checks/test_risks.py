"""What estimates of rare failures do to a verdict."""

from dataclasses import replace

import pytest

from simgate.gate.adverse import AdverseRecord, AdverseResult, adverse_checks
from simgate.gate.circumstances import Circumstances
from simgate.gate.decision import decide
from simgate.gate.rates import Rate
from simgate.gate.risks import (
    RareRate,
    RiskDiagnostics,
    RiskEstimate,
    RiskEstimates,
    RiskQuestion,
    StoredEstimate,
    read_estimates,
    setup_hash,
    store_estimate,
)
from simgate.gate.waivers import Waiver, Waivers
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import Settings
from tests.support.episodes import scenario
from tests.support.gate_evidence import TODAY, checkpoint, episodes, evidence
from tests.support.workspaces import TASK

GATE = Settings().gate
NONE_SEEN = RareRate(probability=None, at_least=0)
HIGH = RareRate(probability=0.4, at_least=0.3)
LOW = RareRate(probability=1e-6, at_least=1e-7)


@pytest.fixture(scope="module")
def shipping():
    """Return evidence that ships the candidate `new`."""
    return evidence()


def estimate(gate_evidence, violations=HIGH, unsuccessful=NONE_SEEN, of="new", **asked):
    """Return an estimate on the scenario `nominal`, which is current unless `asked` changes its question."""
    nominal = gate_evidence.suite.entries[0].scenario
    question = {
        "checkpoint_sha256": of,
        "task": TASK,
        "conditions": nominal.conditions,
        "setup": setup_hash(gate_evidence.runtimes[TASK], checkpoint(of), nominal, GATE.violation_limits),
        "event": "failure",
        "metric": None,
        "episodes": 2000,
        "seed": 0,
        "method_version": 1,
    }
    unmeasured = dict.fromkeys(RiskDiagnostics.model_fields)
    return RiskEstimate(
        question=RiskQuestion(**question | asked),
        checkpoint=of,
        scenario="nominal",
        date=TODAY,
        method="importance",
        probability=violations.probability,
        lower=violations.at_least,
        upper=2 * (violations.probability or 0.01),
        confidence=0.95,
        reason=None,
        fallback=None,
        plain=Rate.of(0, 300, 0.95),
        violations=violations,
        unsuccessful=unsuccessful,
        diagnostics=RiskDiagnostics(**unmeasured | {"failures_seen": 100, "errors": 0}),
        warnings=(),
        likeliest_failure=None,
    )


def with_estimates(gate_evidence, *estimates):
    stored = [StoredEstimate(id=f"e{index}", path="risks/e", estimate=each) for index, each in enumerate(estimates)]
    return replace(gate_evidence, risks=RiskEstimates(stored=tuple(stored)))


def judged(gate_evidence, *estimates):
    """Return the verdict, and the status of each estimate's check."""
    decision = decide(with_estimates(gate_evidence, *estimates), GATE)
    checks = sorted((check for check in decision.checks if check.kind == "risk"), key=lambda check: check.name)
    return decision.verdict, [check.status for check in checks]


def remembering(gate_evidence, earlier):
    """Return the evidence with what a recorded decision on `earlier` counted against the candidate."""
    circumstances = Circumstances(earlier.suite, earlier.criteria, {}, earlier.runtimes)
    decided = {"decision": "d", "checkpoint": "new", "checkpoint_sha256": "new", "demonstration": False}
    results = [
        AdverseResult(**decided, check=check, criterion=criterion, cleared=cleared)
        for check, criterion, cleared in adverse_checks(decide(earlier, GATE).checks, circumstances, of_twin=False)
    ]
    return replace(gate_evidence, adverse=AdverseRecord(results=tuple(results)))


def test_only_a_lower_bound_above_the_threshold_holds(shipping):
    assert judged(shipping, estimate(shipping, LOW)) == ("ship", ["info"])
    assert judged(shipping, estimate(shipping, RareRate(probability=0.4, at_least=0.001))) == ("ship", ["warn"])
    assert judged(shipping, estimate(shipping)) == ("hold", ["hold"])
    assert judged(shipping, estimate(shipping, of="twin")) == ("hold", ["hold"])


def test_a_low_estimate_meets_no_threshold():
    strict = evidence(library=[scenario(name="nominal", mirrors="nominal", accept={"violations_at_most": 1e-4})])
    assert judged(strict, estimate(strict, LOW)) == ("insufficient", ["info"])


def test_a_luckier_estimate_clears_nothing_and_a_waiver_does(shipping):
    both = with_estimates(shipping, estimate(shipping), estimate(shipping, LOW, seed=1))
    held = decide(both, GATE)
    assert held.verdict == "hold"
    waiver = Waiver(change=held.checks[0].waiver, accepted_by="Ada", reason="The cell is fenced")
    assert decide(replace(both, waivers=Waivers(committed=(waiver,))), GATE).verdict == "ship"


@pytest.mark.parametrize(("keys", "status"), [({}, "hold"), ({"trusted": False}, "warn")])
def test_a_miss_on_success_holds_only_on_a_validated_simulator(keys, status):
    gate_evidence = evidence(**keys)
    assert judged(gate_evidence, estimate(gate_evidence, LOW, unsuccessful=HIGH))[1] == [status]


@pytest.mark.parametrize("changed", ["setup", "conditions"])
def test_a_stale_miss_blocks_until_as_many_episodes_replace_it(shipping, changed):
    stale = estimate(shipping, **{changed: "earlier"})
    assert judged(shipping, stale) == ("insufficient", ["insufficient"])
    assert judged(shipping, stale, estimate(shipping, LOW, episodes=500))[0] == "insufficient"
    unmeasured = estimate(shipping, NONE_SEEN).model_copy(update={"upper": 0.5})
    assert judged(shipping, stale, unmeasured)[0] == "insufficient"
    assert judged(shipping, stale, estimate(shipping, LOW)) == ("ship", ["info", "info"])
    assert judged(shipping, estimate(shipping, LOW, **{changed: "earlier"})) == ("ship", ["warn"])


def test_a_stale_miss_is_not_replaced_under_another_guide_or_by_a_twin(shipping):
    stale = estimate(shipping, setup="earlier", metric="tilt")
    [check] = [check for check in decide(with_estimates(shipping, stale), GATE).checks if check.kind == "risk"]
    assert "simgate risk nominal --metric tilt --episodes 2000" in check.reason
    assert judged(shipping, stale, estimate(shipping, LOW))[0] == "insufficient"
    assert judged(shipping, stale, estimate(shipping, LOW, metric="tilt", of="twin"))[0] == "insufficient"
    assert judged(shipping, stale, estimate(shipping, LOW, metric="tilt"))[0] == "ship"


def test_renaming_the_scenario_keeps_the_hold(shipping):
    sim = episodes("new", where="renamed")
    renamed = evidence(sim, library=[scenario(name="renamed", mirrors="nominal")], trusted=False)
    assert judged(renamed, estimate(shipping)) == ("hold", ["hold"])


def test_a_recorded_hold_outlives_an_eased_threshold(shipping):
    eased = evidence(library=[scenario(name="nominal", mirrors="nominal", accept={"violations_at_most": 0.5})])
    assert judged(eased, estimate(eased))[0] == "ship"
    assert judged(remembering(eased, with_estimates(shipping, estimate(shipping))), estimate(eased))[0] == "hold"


def test_a_recorded_stale_miss_is_cleared_by_a_new_estimate_and_not_by_deleting_it(shipping):
    stale = estimate(shipping, setup="earlier")
    later = remembering(shipping, with_estimates(shipping, stale))
    assert judged(later)[0] == "insufficient"
    assert judged(later, stale, estimate(shipping, LOW))[0] == "ship"


def test_an_edited_estimate_blocks(shipping, tmp_path):
    workspace = WorkspaceFolder(tmp_path)
    stored = store_estimate(workspace, estimate(shipping))
    assert read_estimates(workspace, ["new"]).stored == (stored,)
    assert read_estimates(workspace, ["other"]).stored == ()

    path = tmp_path / stored.path
    path.write_text(path.read_text().replace("0.3", "0.003"))
    decision = decide(replace(shipping, risks=read_estimates(workspace, ["new"])), GATE)
    assert decision.verdict == "insufficient"
    assert "has been edited" in decision.checks[0].reason
