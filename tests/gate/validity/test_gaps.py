"""The gaps between the simulator and hardware are ranked by the clues that point at them."""

import pytest

from simgate.fleet.records import FAILURES, INCIDENTS
from simgate.gate.validity.gaps import GapEvidence, with_gap_rankings
from simgate.scenarios.schema import Reproduction
from simgate.workspace.settings import GateSettings
from tests.support.episodes import scenario, specs
from tests.support.gate_evidence import episodes, evidence, robot_fit, trials

LIBRARY = [
    scenario(name="nominal", mirrors="nominal"),
    scenario({"payload": {"mass_kg": 1}}, "heavy", mirrors="heavy"),
    scenario({"friction": {"coefficient": 0.2}}, "oily", mirrors="oily"),
]


def gaps(failures, told=None, robots=(), incidents=(), cause=None):
    """Of a checkpoint that never fails in the simulator, and fails so many of 60 trials in each stratum."""
    sim = [row for name in ("heavy", "oily") for row in episodes("new", name, 100, use="correlation")]
    real = [row for one, lost in zip(LIBRARY, failures, strict=True) for row in trials("new", 60 - lost, lost, one.id)]
    found = evidence(sim=sim, real=real, library=LIBRARY, trusted=False)
    suite, modes = found.suite, [{"id": row["id"], **told} for row in real if told and not row["success"]]
    if cause:
        seen = Reproduction(checkpoint="new", cause=cause, episodes=9, reproduced=9, nominal=0)
        made = suite.entries[0].model_copy(
            update={"scenario": scenario(reproduction=seen), "confirmed": tuple(one["id"] for one in incidents)}
        )
        suite = suite.model_copy(update={"entries": (*suite.entries, made)})
    table = found.episodes.with_columns(progress=1.0)
    sources = GapEvidence(
        suite, table, found.trials, FAILURES.of(modes), INCIDENTS.of(incidents), robots, GateSettings(), specs()
    )
    return with_gap_rankings(found.validity, sources).tasks[0].gaps


def late(delay_s, explained=0.999):
    fit = robot_fit(delay_s)
    ideal = {
        "explained": explained,
        "gain": fit.joints[0].gain.model_copy(update={"value": 1, "low": 0.99, "high": 1.01}),
    }
    return fit.model_copy(update={"joints": (fit.joints[0].model_copy(update=ideal),)})


DROPOUTS = [{"id": f"inc-{i}", "mode": "sensor_dropout", "category": "sensing"} for i in range(6)]


@pytest.mark.parametrize(
    ("failures", "clues", "first"),
    [
        ((0, 30, 0), {}, "modelling"),
        ((0, 30, 0), {"told": {"mode": "grip_loss", "category": "physics"}}, "modelling"),
        ((0, 0, 30), {"robots": [late(0.04)]}, "physics"),
        ((20, 20, 20), {"robots": [late(0.15)]}, "timing"),
        ((20, 20, 20), {"told": {"mode": "misperception", "category": "appearance"}}, "appearance"),
        ((20, 20, 20), {"incidents": DROPOUTS}, "sensing"),
        ((20, 20, 20), {"incidents": DROPOUTS, "cause": "backlash on arm"}, "actuation"),
        ((20, 20, 20), {"incidents": DROPOUTS, "cause": "no fault"}, None),
        ((0, 30, 30), {}, None),
        ((20, 20, 20), {}, None),
        ((20, 20, 20), {"told": {"mode": "grip_loss", "category": "physics"}}, None),
        ((20, 20, 20), {"robots": [late(0.15, explained=0.9)]}, None),
        ((1, 0, 1), {"robots": [late(0.15)]}, None),
    ],
)
def test_each_kind_of_clue_points_at_its_gap_or_the_data_cannot_tell(failures, clues, first):
    found = gaps(failures, **clues)
    assert found.first == first and ("cannot tell" in found.reason) == (first is None)
