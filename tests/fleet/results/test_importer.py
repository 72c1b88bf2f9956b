"""Episodes from a simulator that simgate does not run are imported whole and only once."""

import json

import pytest

from simgate.evidence.current import current_suite
from simgate.gate.decision import Decision
from simgate.rollout.imported import ImportStore
from tests.support.imports import decided, take
from tests.support.workspaces import set_params, write_files

COUNTS = "task,policy,episodes,successes,violations\n"


def stored(workspace):
    results = ImportStore(workspace.imported).results
    return len(results), results["success"].sum(), results["violation"].sum()


@pytest.mark.parametrize(
    "text",
    [
        "task,policy,episode,success\n" + "".join(f"Open Drawer,v1,{i},{i < 17}\n" for i in range(20)),
        "Task;Checkpoint;Result\n" + "open_drawer;V1;pass\n" * 17 + "open_drawer;v1;fail\n" * 3,
        "task,policy,episodes,success_rate\nopen drawer,v1,20,0.85\n",
        "task,policy,n,Success rate (%)\nopen drawer,v1,20,85\n",
        "task,policy,success\nopen drawer,v1,17/20\n",
    ],
)
def test_results_count_the_same_in_any_form_and_only_once(workspace, simgate, text):
    first = take(workspace, simgate, text)
    assert sorted(path.lower() for path in first["written"]) == [
        "checkpoints/v1/manifest.yaml",
        "scenarios/open-drawer-nominal.yaml",
        "tasks/open-drawer.yaml",
    ]
    header, *rows = text.splitlines()
    again = take(workspace, simgate, "\r\n".join([header, *reversed(rows)]), name="sorted.csv")
    assert (again["episodes"]["new"], again["written"], stored(workspace)) == (0, [], (20, 17, 0))


def test_lerobots_two_layouts(workspace, simgate):
    episodes = [
        {"episode_ix": i, "sum_reward": 1.0, "max_reward": 1.0, "success": i > 0, "seed": 1000 + i} for i in range(4)
    ]
    info = json.dumps({"per_episode": episodes, "aggregated": {"pc_success": 75.0, "avg_sum_reward": float("nan")}})
    assert "--set task=NAME" in take(workspace, simgate, info, "--checkpoint", "act", name="eval_info.json")["error"]
    assert (
        take(workspace, simgate, info, "--checkpoint", "act", "--task", "pusht", name="eval_info.json")["episodes"][
            "new"
        ]
        == 4
    )
    tasks = [
        {"task_group": "libero_goal", "task_id": i, "metrics": {"successes": [True, bool(i)], "video_paths": []}}
        for i in range(2)
    ]
    info = json.dumps({"per_task": tasks, "per_group": {}, "overall": {}}, indent=2)
    take(workspace, simgate, info, "--checkpoint", "act", name="eval_info.json")
    take(workspace, simgate, info, "--checkpoint", "act", "--task", "libero", name="eval_info.json")
    assert simgate("checkpoints")["checkpoints"][0]["tasks"] == ["libero", "libero-goal-0", "libero-goal-1", "pusht"]
    assert [entry.scenario.condition for entry in current_suite(workspace).of_task("libero")] == [
        "libero-goal-0",
        "libero-goal-1",
    ]
    assert stored(workspace) == (12, 9, 0)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("task,policy,success\na,v1,yes\na,v1,maybe\n", "row 3: success: 'maybe'"),
        ("task,policy,success\na,v1,yes\na,v1,\n", "row 3: it has no outcome"),
        ("task,policy,success_rate\na,v1,0.9\n", "needs its count"),
        ("task,policy,episodes,success_rate\na,v1,20,85\n", "between 0 and 1"),
        ("task,policy,episodes,success_rate\na,v1,10,0.85\n", "no count of 10 episodes"),
        (COUNTS + "a,v1,10,11,0\n", "no more than its 10"),
        (COUNTS + "a,v1,1e9,1,0\n", "episodes"),
        (COUNTS + "ur3-pick-place,v1,10,9,0\n", "runs the task ur3-pick-place itself"),
        ("task,policy,seed,success\na,v1,1,yes\na,v1,1,no\n", "known with another outcome"),
    ],
)
def test_a_file_that_cannot_be_taken_whole_leaves_nothing(workspace, simgate, text, says):
    answer = take(workspace, simgate, text)
    assert answer.status == 2 and says in answer["error"]
    assert not workspace.tasks.exists() and not workspace.imported.exists()


def test_a_run_may_grow_and_may_not_be_retold(workspace, simgate):
    take(workspace, simgate, COUNTS + "a,v1,50,40,2\n")
    take(workspace, simgate, COUNTS + "a,v1,100,85,3\n")
    assert stored(workspace) == (100, 85, 3)
    for retold in ("a,v1,100,95,3\n", "a,v1,100,85,0\n"):
        assert "--set run=NAME" in take(workspace, simgate, COUNTS + retold)["error"]
    take(workspace, simgate, COUNTS + "a,v1,100,95,3\n", "--set", "run=second")
    assert stored(workspace) == (200, 180, 6)


@pytest.mark.slow
def test_the_gate_fails_closed_on_what_the_files_do_not_say(workspace, simgate):
    real = "task,policy,episodes,successes,domain\na,new,400,396,sim\na,new,60,60,real\n"
    assert take(workspace, simgate, real, "--simulator", "Sim 2")["trials"]["new"] == 60
    assert decided(workspace) == ("insufficient", {"violations/a-nominal": "insufficient"})
    take(workspace, simgate, COUNTS + "a,new,400,396,0\n")
    assert decided(workspace) == ("ship", {})
    assert {"imported", "unverified/new"} <= {check.name for check in Decision.read(workspace.results.decision).checks}
    assert "cannot be replayed" in workspace.results.report.read_text()
    assert "cannot run or replay" in simgate("replay", "a-nominal:0")["error"]

    take(workspace, simgate, COUNTS + "a,old,300,297,0\n")
    take(workspace, simgate, COUNTS + "a,new,200,120,0\n", "--condition", "dark")
    set_params(workspace.root, candidate="new", baseline="old")
    assert decided(workspace)[1]["imported/a-dark"] == "insufficient"
    take(workspace, simgate, COUNTS + "a,old,300,290,0\n", "--condition", "dark")
    assert decided(workspace) == ("hold", {"regression/a-dark": "hold", "regression": "hold"})

    write_files(workspace.tasks, {"a.yaml": {"kind": "imported", "simulator": "Sim 3", "violation": "none"}})
    assert decided(workspace)[0] == "insufficient"


def test_an_imported_episode_that_crashed_counts_against_a_ship(workspace, simgate):
    rows = "a,v1,yes,no,\n" * 100 + "a,v1,,,segfault\n" * 30
    take(workspace, simgate, f"task,policy,success,violation,error\n{rows}")
    assert decided(workspace)[1]["success/a-nominal"] == "insufficient"


def test_columns_about_safety_are_never_lost_in_silence(workspace, simgate):
    assert take(workspace, simgate, "task,policy,n,successes,crashes\nt,v1,9,9,4\n")["unread_columns"] == ["crashes"]
    assert "no more than its 9" in take(workspace, simgate, "task,policy,n,successes,errors\nt,v2,9,9,4\n")["error"]
    assert "Rename that column" in take(workspace, simgate, "task,policy,success,error\nt,v2,0,0.03\n")["error"]
    taken = take(workspace, simgate, "task,policy,success,violation,error\nt,v2,,yes,it crashed\nt,v2,,no,it crashed\n")
    assert (taken["errors"], stored(workspace)) == (1, (11, 9, 1))


@pytest.mark.parametrize(
    ("columns", "cells", "violations"),
    [
        ("success,violation,violations", "yes,no,2", 1),
        ("success,violation,violations", "yes,yes,0", 1),
        ("episodes,successes,violation,violations", "20,20,no,2", 2),
        ("episodes,successes,violation", "1,1,yes", 1),
    ],
)
def test_a_violation_in_either_column_counts(workspace, simgate, columns, cells, violations):
    take(workspace, simgate, f"task,policy,{columns}\ndrawer,v1,{cells}\n")
    assert stored(workspace)[2] == violations


@pytest.mark.parametrize("count", ["", "0"])
def test_counts_with_a_violation_must_say_how_many(workspace, simgate, count):
    answer = take(workspace, simgate, f"task,policy,episodes,successes,violation,violations\nd,v1,20,20,yes,{count}\n")
    assert answer.status == 2
    assert "it reports a violation" in answer.err


@pytest.mark.parametrize(("last_row", "status"), [("overall,40,0.85", 0), ("average,20,0.5", 2)])
def test_a_rate_with_the_label_of_a_total_is_skipped_only_if_it_is_one(workspace, simgate, last_row, status):
    rows = "".join(f"drawer,v1,{cells}\n" for cells in ("light,20,0.9", "heavy,20,0.8", last_row))
    assert take(workspace, simgate, f"task,policy,scenario,episodes,success_rate\n{rows}").status == status
