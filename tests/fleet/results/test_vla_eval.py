"""The nested results of vla-evaluation-harness: whole runs, shards and merged shards."""

import pytest

from simgate.rollout.imported import ImportStore
from tests.support.imports import harness_episode as episode
from tests.support.imports import take_harness, tally

TWO_EACH = {"episodes_per_task": 2, "params": {"seed": 7}}


def scenarios(workspace):
    return sorted(set(ImportStore(workspace.imported).results.select("task", "condition").iter_rows()))


def test_nested_episodes_keep_their_tasks_and_their_errors(workspace, simgate):
    crashed = episode(1, False, failure_reason="exception", failure_detail="Traceback: GLError")
    answer = take_harness(workspace, simgate, {"Open the jar": [episode(0), crashed], "tap": [episode(0), episode(1)]})
    assert tally(workspace) == (3, 0, 1)
    assert scenarios(workspace) == [("open-the-jar", "nominal"), ("tap", "nominal")]
    assert answer["unread_columns"] == ["mode", "failure_detail", "tasks.avg_steps"]
    assert answer["incomplete"] == []


def test_a_reason_means_what_it_does_in_this_harness(workspace, simgate):
    errors = [
        episode(0, False, failure_reason="timeout", steps=0),
        episode(1, False, failure_reason="connection_closed"),
        episode(2, False, failure_reason="exception", failure_detail="Server error: CUDA out of memory"),
    ]
    failures = [
        episode(3, False, failure_reason="timeout", steps=300),
        episode(4, False, failure_reason="exception", failure_detail="RuntimeError: Server error: shape mismatch"),
    ]
    take_harness(workspace, simgate, {"jar": errors + failures})
    assert ImportStore(workspace.imported).results["success"].to_list() == [None, None, None, False, False]


def test_shards_and_their_merged_file_are_the_same_episodes(workspace, simgate):
    first = {"jar": [{"episode_id": "jar_ep0", "task": "jar", "success": False}]}  # As early releases wrote it.
    answer = take_harness(workspace, simgate, first, config=TWO_EACH, shard={"id": 0, "total": 2})
    assert "shard 1 of 2 is missing" in answer["incomplete"][0]
    merged = {"jar": [episode(0, False), episode(1)]}
    info = {"num_shards": 2, "shards_found": [0, 1], "shards_missing": [], "total_episodes": 2}
    assert take_harness(workspace, simgate, merged, config=TWO_EACH, merge_info=info)["incomplete"] == []
    assert tally(workspace) == (1, 1, 0)

    take_harness(workspace, simgate, merged, config=TWO_EACH | {"params": {"seed": 8}})
    assert tally(workspace) == (2, 2, 0)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"partial": True}, "cut short"),
        ({"partial": True, "shard": {"id": 0, "total": 1}}, "cut short"),
        ({"partial": True, "merge_info": {"num_shards": 3, "shards_missing": [1]}}, "shard 1 of 3 is missing"),
        ({"partial": True, "merge_info": {"num_shards": 3, "shards_missing": []}}, "cut short"),
        ({"config": {"episodes_per_task": 2}}, "only 1 of 2 episodes"),
    ],
)
def test_an_unfinished_run_is_incomplete_until_it_is_run_to_its_end(workspace, simgate, keys, says):
    aborted = {"jar": [episode(0, False, failure_reason="server_unreachable")]}
    assert says in take_harness(workspace, simgate, aborted, **keys)["incomplete"][0]
    finished = take_harness(workspace, simgate, {"jar": [episode(0), episode(1)]}, config={"episodes_per_task": 2})
    assert finished["incomplete"] == []
    assert tally(workspace) == (2, 0, 0)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"num_episodes_total": 2}, "counts 2 episodes in all, and lists 1"),
        ({"tasks": [{"task": "jar", "num_episodes": 5, "episodes": [episode(0)]}]}, "counts 5 episodes of jar"),
        ({"tasks": [{"task": "jar", "num_errors": 1, "episodes": [episode(0)]}]}, "counts 1 errors in jar"),
        ({"tasks": [{"task": "jar", "episodes": []}]}, "tasks.0.episodes"),
        ({"shard": {"id": 0}}, "shard.total"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(workspace, simgate, keys, says):
    assert says in take_harness(workspace, simgate, {"jar": [episode(0)]}, **keys)["error"]
    assert not workspace.imported.exists()


def test_under_one_task_its_tasks_are_conditions_however_long_their_instructions(workspace, simgate):
    tasks = {"put it away " * 10 + side: [episode(0), episode(0, False)] for side in ("left", "right")}
    take_harness(workspace, simgate, tasks, "--task", "pantry")
    assert [task for task, _ in scenarios(workspace)] == ["pantry", "pantry"]
    assert tally(workspace) == (2, 2, 0)
