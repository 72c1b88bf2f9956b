"""A team plans a family's trials, fills the sheet in, and is held to the design that the sheet had."""

import csv
import itertools
from collections import Counter
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support.family_team import FAMILY, TASKS, family_trials
from tests.support.pole_team import TODAY, blocking, reason, rows

pytestmark = pytest.mark.slow

GIVES_UP = """
class Policy:
    start = None

    def __call__(self, seen):
        if self.start is None:
            self.start = seen["state"][0] * 1e6 % 1
        return int(seen["state"] @ [0.1, 0.5, 8, 2] > 0 or self.start > {rate})
"""
WEAKER = {"w0": 0.0, "w1": 0.25, "w2": 0.5, "w3": 0.75}
"""Older checkpoints, with the rate that each has both in the simulator and on hardware."""


def sheet_rows(plan):
    with Path(plan["sheet"]).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def hand_in(team, plan, succeeds=lambda row, number: True):
    """Fill in the plan's sheet and ingest it. `number` counts the row's checkpoint's trials of its task."""
    counts = Counter()
    filled = []
    for row in sheet_rows(plan):
        trial = (row["checkpoint"], row["task"])
        day = TODAY - timedelta(days=int(row["session"].removeprefix("plan-")))
        filled.append(row | {"success": int(succeeds(row, counts[trial])), "date": day, "robot": "r1"})
        counts[trial] += 1
    answer = team.ingest(f"filled-{filled[0]['trial']}.csv", filled)
    assert (answer.status, answer["quarantined"]) == (0, 0)


def test_a_family_is_planned_its_flagged_task_is_followed_up_and_it_ships(family, simgate):
    family.set(gate__families={"poles": FAMILY["poles"] | {"trials_without_sim": 48, "success_at_least": 0.6}})
    family.run()
    plan = simgate("plan", "--sessions", 4, "--assume", 0.99)
    assert (plan["trials"], plan["tasks"], plan["why_no_chance"]) == (48, [], None)
    assert plan["chance_to_ship"] == plan["families"][0]["chance"]["passes"] > 0.95
    blocks = [block for block, _ in itertools.groupby((row["session"], row["task"]) for row in sheet_rows(plan))]
    assert sorted(task for _, task in blocks) == TASKS

    hand_in(family, plan, lambda row, number: row["task"] != "pole-b" or number > 6)
    assert blocking(family.run()) == {"floor": "insufficient"}
    for more_trials in (8, 20):
        plan = simgate("plan")
        [step] = plan["families"][0]["steps"]
        assert (step["task"], step["trials"], step["purpose"]) == ("pole-b", more_trials, "follow-up")
        assert len({row["session"] for row in sheet_rows(plan)}) == min(more_trials, 10)
        hand_in(family, plan)
    assert family.run().verdict == "ship"
    plan = simgate("plan")
    assert (plan["sheet"], plan["chance_to_ship"]) == (None, 1)


def test_a_sheet_commits_its_familys_counts_and_tasks_but_not_its_name(family, simgate):
    hand_in(family, simgate("plan"), lambda row, number: row["task"] != "pole-b" or number > 3)
    family.write({"inbox/more.csv": family_trials()})

    family.set(gate__families={"renamed": FAMILY["poles"] | {"trials": 80, "trials_without_sim": 80}})
    plan = simgate("plan")
    assert plan.status == 2
    assert "has changed since the last decision" in plan["error"]
    decision = family.run()
    assert "sheet" not in blocking(decision)
    assert "no second look" in reason(decision, "trials")
    plan = simgate("plan")
    assert (plan["chance_to_ship"], plan["sheet"]) == (0, None)

    family.set(gate__families=FAMILY, gate__critical_tasks="pole-b")
    assert "pole-a, pole-b, pole-c, pole-d were begun under another grouping" in reason(family.run(), "sheet")
    plan = simgate("plan")
    assert plan["chance_to_ship"] == 0
    assert "sheet/families" in plan["why_no_chance"]


@pytest.mark.exhaustive
def test_tasks_gated_alone_multiply_their_chances_and_cannot_join_a_family_once_begun(family, simgate):
    family.set(gate__families={})
    family.run()
    plan = simgate("plan", "--assume", 0.93)
    chances = [task["chance"]["passes"] for task in plan["tasks"]]
    assert plan["chance_to_ship"] == pytest.approx(chances[0] * chances[1] * chances[2] * chances[3])
    assert 0.1 < plan["chance_to_ship"] < min(chances)
    assert set(Counter((row["session"], row["task"]) for row in sheet_rows(plan)).values()) == {6}

    hand_in(family, plan)
    family.set(gate__families=FAMILY)
    decision = family.run()
    assert blocking(decision) == {"sheet": "insufficient"}
    family.waive_all(decision)
    assert family.run().verdict == "ship"


@pytest.mark.exhaustive
def test_trials_of_other_checkpoints_validate_the_simulator_and_synthetic_ones_then_count_for_nothing(family, simgate):
    for name, rate in WEAKER.items():
        manifest = {"kind": "python", "entry": "policy.py:Policy", "observations": ["state"]}
        manifest["tasks"] = {task: {} for task in TASKS}
        source = GIVES_UP.format(rate=rate)
        family.write({f"checkpoints/{name}/policy.py": source, f"checkpoints/{name}/manifest.yaml": manifest})
    family.set(suite__correlation_episodes=30, gate__trials__per_stratum=20)
    family.write({"inbox/rehearsal.csv": [row | {"origin": "synthetic"} for row in family_trials()]})
    assert family.run().demonstration

    plan = simgate("plan", "--validate")
    assert Counter(row["checkpoint"] for row in sheet_rows(plan)) == dict.fromkeys([*WEAKER, "balance"], 40)
    assert plan["families"][0]["level_chance"] > 0.1

    family.write({"inbox/first.csv": rows(1, first=500, task="pole-a")})
    validity = simgate("correlate")
    assert not any(task["synthetic"] or task["points"] for task in validity["tasks"][1:])

    hand_in(family, plan, lambda row, number: number < 10 * WEAKER.get(row["checkpoint"], 1))
    decision = family.run()
    assert (decision.verdict, decision.demonstration) == ("ship", False)
    assert "level is `gate`: over 5 checkpoints and 4 tasks" in reason(decision, "simulator")
    report = (family.root / "results" / "report.html").read_text()
    assert report.count("Does the simulator predict the trials") == 1
    assert report.count('alt="Calibration') == 1
