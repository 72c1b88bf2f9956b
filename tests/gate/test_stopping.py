"""A scenario stops once it is decided."""

import pytest

from simgate.gate.episodes import run_gate_episodes
from simgate.rollout.table import EPISODES
from simgate.workspace.settings import GateSettings
from tests.support.episodes import scenario
from tests.support.gate_evidence import episodes, evidence, judge

LIBRARY = [scenario(name="nominal", mirrors="nominal"), scenario({"payload": {"mass_kg": 1}}, "heavy")]


def campaign(drops_every, fails_every=10_000):
    """The counts at which the scenarios stop, where `heavy` has a drop, and a failure, in each so many episodes."""
    found = evidence(library=LIBRARY, baseline=episodes("old"), stop_early=True)

    def run(task, runtime, orders):
        rows = []
        for order in (order for order in orders if order.family == "new"):
            name, dropping = order.scenario.id, (order.scenario.id, order.checkpoint.name) == ("heavy", "new")
            for row in episodes(order.checkpoint.name, name, order.count)[order.first :]:
                drops, fails = (dropping and (row["index"] + 1) % n == 0 for n in (drops_every, fails_every))
                rows.append(row | {"drops": int(drops), "success": not fails})
        return EPISODES.of(rows)

    [table] = run_gate_episodes(found.suite, found.lineups.tasks, found.runtimes, GateSettings(), run).values()
    ours, theirs = (table.filter(checkpoint=name).to_dicts() for name in ("new", "old"))
    counts = dict(table.filter(checkpoint="new").group_by("scenario").len().iter_rows())
    return counts, judge(sim=ours, baseline=theirs, library=LIBRARY, stop_early=True)[0]


@pytest.mark.parametrize(
    ("drops_every", "count", "verdict"),
    [(10_000, 80, "ship"), (70, 180, "ship"), (20, 600, "insufficient"), (3, 80, "hold")],
)
def test_each_scenario_runs_until_it_is_decided(drops_every, count, verdict):
    assert campaign(drops_every) == ({"nominal": 80, "heavy": count}, verdict)


def test_the_overall_regression_takes_more_episodes_only_while_no_scenario_holds():
    assert campaign(10_000, 10) == ({"nominal": 600, "heavy": 600}, "insufficient")
    assert campaign(3, 10) == ({"nominal": 80, "heavy": 80}, "hold")


def test_episodes_that_are_missing_before_a_look_count_as_errors():
    assert judge(sim=episodes("new", count=80), stop_early=True)[0] == "ship"
    assert judge(sim=episodes("new", count=90), stop_early=True)[0] == "insufficient"
