"""A team gates four variants of CartPole as a family, and tries to get a wrong `ship`. Its trials are invented."""

import shutil

import pytest

from simgate.commands.verdict_text import check_lines, headline
from tests.support.commands import commit
from tests.support.family_team import FAMILY, TASKS, checkpoint_files, family_trials
from tests.support.pole_team import blocking, reason, rows

pytestmark = pytest.mark.slow


def test_a_family_ships_on_one_sample_and_says_what_rests_on_simulation(family, simgate):
    family.write({"inbox/trials.csv": family_trials(b=1)})
    commit(family.root)
    decision = family.run()
    assert decision.verdict == "ship"
    finding = decision.findings["pole-b"]
    assert (finding.family, finding.rests_on, finding.trials.events) == ("poles", "simulation", 9)
    assert "has not been validated" in " ".join(" ".join(check_lines(decision)).split())
    assert "simulation alone" in (family.root / "results" / "report.html").read_text()
    assert simgate("audit", "reproduce", decision.id).status == 0

    family.set(gate__critical_tasks="pole-b")
    decision = family.run()
    assert decision.findings["pole-b"].rests_on == "trials"
    assert {check.name for check in decision.checks if check.status == "insufficient"} >= {"trials@pole-b"}

    family.set(gate__critical_tasks=[], gate__families={"poles": FAMILY["poles"] | {"floor": 0.3}})
    assert "gate.families.poles.floor went from 0.5 to 0.3" in reason(family.run(), "weakened")


def test_a_copy_that_the_simulator_shows_broken_on_one_task_is_held_by_name(family):
    shutil.rmtree(family.root / "checkpoints" / "balance")
    family.write({"inbox/trials.csv": family_trials(), **checkpoint_files("balance", broken="pole-c")})
    decision = family.run()
    assert decision.verdict == "hold"
    assert headline(decision).endswith("held by pole-c")

    # Outside the family, a miss in a simulator that is not validated only warns.
    family.set(gate__critical_tasks="pole-c")
    assert blocking(family.run())["earlier"] == "hold"


def test_regrouping_does_not_clear_a_mean_that_was_not_shown(family):
    family.write({"inbox/trials.csv": family_trials(a=4, b=4)})
    assert blocking(family.run()) == {"trials": "insufficient"}

    regrouped = {"renamed": FAMILY["poles"] | {"tasks": "pole-[a-c]", "success_at_least": 0.5}}
    family.set(gate__families=regrouped | {"other": {"tasks": "pole-d", "trials": 1, "trials_without_sim": 10}})
    assert "Over 4 tasks" in reason(family.run(), "earlier")


def test_raising_the_count_does_not_clear_a_flag_that_a_decision_has_recorded(family):
    family.write({"inbox/trials.csv": family_trials(c=6)})
    assert blocking(family.run())["floor"] == "insufficient"

    more = [row for index, task in enumerate(TASKS) for row in rows(10, first=100 + 10 * index, task=task)]
    family.write({"inbox/more.csv": more})
    family.set(gate__families={"poles": FAMILY["poles"] | {"trials_without_sim": 80}})
    checks = [check for check in family.run().checks if check.status == "insufficient"]
    assert any(check.kind == "earlier" and "under the floor" in check.reason for check in checks)


def test_joining_a_family_does_not_clear_a_task_s_own_failed_trials(family):
    family.set(gate__critical_tasks="pole-a")
    family.write({"inbox/trials.csv": family_trials() + rows(38, 12, first=100, task="pole-a")})
    assert "trials" in blocking(family.run())

    family.set(gate__critical_tasks=[])
    assert "pole-a" in reason(family.run(), "earlier")


@pytest.mark.parametrize(("is_gated_first", "kinds"), [(True, {"earlier", "twin"}), (False, {"twin"})])
def test_renaming_a_task_does_not_clear_its_failed_trials(family, is_gated_first, kinds):
    assert family.ingest("first.csv", family_trials(c=7)).status == 0
    if is_gated_first:
        assert "floor" in blocking(family.run())
    for path in ("tasks/variants.yaml", "checkpoints/balance/manifest.yaml"):
        file = family.root / path
        file.write_text(file.read_text().replace("pole-c", "pole-cyan"))
    checks = [check for check in family.run().checks if check.status in ("hold", "insufficient")]
    assert {check.kind for check in checks if "pole-c:" in check.reason} == kinds
