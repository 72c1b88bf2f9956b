"""Scenarios share one budget of episodes, which goes to those that are undecided."""

from simgate.gate.decision import decide
from simgate.gate.episodes import run_gate_episodes
from simgate.rollout.table import EPISODES
from simgate.workspace.settings import GateSettings
from tests.support.episodes import scenario
from tests.support.gate_evidence import episodes, evidence

NEVER = 10**6


def campaign(budget, own_count=None, **drops_every):
    """Return the count at which each scenario stops, and the decision. Each has a drop in every so many episodes."""
    library = [
        scenario({"payload": {"mass_kg": 1 + index}}, name).model_copy(update={"episodes": own_count})
        for index, name in enumerate(drops_every)
    ]
    before = evidence(library=library, stop_early=True, episode_budget=budget, trusted=False)

    def run(task, runtime, requests):
        rows = []
        for request in requests:
            every = drops_every[request.scenario.id]
            for row in episodes("new", request.scenario.id, request.count)[request.first :]:
                rows.append(row | {"drops": int((row["index"] + 1) % every == 0)})
        return EPISODES.of(rows)

    [table] = run_gate_episodes(before.suite, before.lineups.tasks, before.runtimes, GateSettings(), run).values()
    after = evidence(sim=table.to_dicts(), library=library, stop_early=True, episode_budget=budget, trusted=False)
    return dict(table.group_by("scenario").len().iter_rows()), decide(after, GateSettings())


def budget_check(decision):
    return next(check for check in decision.checks if check.name == "budget")


def test_a_close_scenario_gets_the_episodes_that_the_clear_ones_leave():
    counts, decision = campaign(None, clear=NEVER, close=30)
    assert (counts["close"], decision.verdict) == (600, "insufficient")

    counts, decision = campaign(3000, clear=NEVER, close=30)
    assert counts["clear"] == 80 and counts["close"] > 600
    assert decision.verdict == "ship"
    assert budget_check(decision).numbers == {"episodes": sum(counts.values()), "budget": 3000}


def test_the_budget_is_never_exceeded_and_what_it_leaves_open_blocks():
    counts, decision = campaign(500, clear=NEVER, edge=20, other_edge=20)
    assert 400 < sum(counts.values()) <= 500
    assert decision.verdict == "insufficient"
    assert budget_check(decision).status == "warn" and "2 scenarios undecided" in budget_check(decision).reason


def test_once_it_is_held_only_what_looks_like_a_miss_goes_on():
    counts, decision = campaign(5000, clear=NEVER, broken=1, poor=5)
    assert counts["clear"] == counts["broken"] == 20
    assert {check.name for check in decision.checks if check.status == "hold"} == {
        "violations/broken",
        "violations/poor",
    }


def test_a_scenario_that_states_its_count_keeps_to_it():
    counts, decision = campaign(5000, own_count=200, edge=20)
    assert (counts, decision.verdict) == ({"edge": 200}, "insufficient")
