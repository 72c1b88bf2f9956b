"""Tasks are never pooled, and what the first release imported keeps its keys."""

import json

import pytest

from simgate.evidence.current import current_suite
from simgate.rollout.imported import RESULTS, ImportStore
from simgate.system.hashing import hash_file, hash_value
from tests.support.imports import take, tally

NUMBERED = "task_id,episode_idx,success\n0,0,1\n0,1,0\n1,0,1\n1,1,1\n"


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        (NUMBERED, [], [("0", "nominal"), ("1", "nominal")]),
        (NUMBERED, ["--task", "shelf"], [("shelf", "0"), ("shelf", "1")]),
        (
            "suite,task_id,episode_idx,success\ngoal,0,0,1\ngoal,0,1,0\nlong,0,0,1\nlong,0,1,1\n",
            [],
            [("goal-0", "nominal"), ("long-0", "nominal")],
        ),
    ],
)
def test_numbered_tasks_are_judged_apart(workspace, simgate, text, flags, expected):
    take(workspace, simgate, text, "--checkpoint", "v1", *flags)
    scenarios = [entry.scenario for task in dict(expected) for entry in current_suite(workspace.find()).of_task(task)]
    assert [(scenario.task, scenario.condition) for scenario in scenarios] == expected
    assert tally(workspace) == (3, 1, 0)


def test_the_advice_on_an_unknown_column_of_tasks_does_not_pool_them(workspace, simgate):
    text = "env,episode,success\njar,0,0\nlid,0,1\n"
    assert "If all its rows are of one task" in take(workspace, simgate, text, "--checkpoint", "v1")["error"]
    assert "name it as `task`" in take(workspace, simgate, text, "--checkpoint", "v1", "--task", "all")["error"]


def test_rows_that_share_an_id_are_reported(workspace, simgate):
    answer = take(workspace, simgate, "env,episode,success\njar,0,0\nlid,0,0\n", "--checkpoint", "v1", "--task", "all")
    assert "Counted once: 1 row" in answer["notes"][0]


def import_as_first_release(workspace, name, text, episodes):
    """Store (id, success) pairs of the task jar as the first release did, with its keys and its receipt."""
    (workspace.root / name).write_text(text)
    run = {"task": "jar", "simulator": "", "checkpoint_sha256": hash_value("v1"), "condition": "nominal", "run": ""}
    rows = []
    for index, (ref, success) in enumerate(episodes):
        occurrence = episodes[: index + 1].count((ref, success))
        key = hash_value([hash_value([run, ref or [success]]), occurrence])[:32]
        rows.append(run | {"key": key, "ref": ref, "success": success, "batch": 1})
    batch = workspace.imported / "000001-00000000"
    RESULTS.write(RESULTS.of(rows), batch / "episodes.parquet")
    receipt = {"format": 1, "source": name, "taken_at": "2026-01-05T00:00:00Z", "episodes": len(rows)}
    (batch / "receipt.json").write_text(json.dumps(receipt | {"sha256": hash_file(workspace.root / name)}))


WITH_IDS = [("0", True), ("1", False)]
WITHOUT_IDS = [(None, True), (None, False)]
NESTED = {"benchmark": "B", "tasks": [{"task": "jar", "episodes": [{"success": True}, {"success": False}]}]}


@pytest.mark.parametrize(
    ("text", "episodes", "expected"),
    [
        ("task,episode,success,failure_reason\njar,0,1,\njar,1,0,exception\n", WITH_IDS, (1, 0, 1)),
        ("task,success,failure_reason\njar,1,\njar,0,exception\n", WITHOUT_IDS, (1, 0, 1)),
        ("task,episodes,successes,error_count\njar,2,1,1\n", WITHOUT_IDS, (1, 0, 1)),
        ("task,episode_idx,success\njar,0,1\njar,1,0\n", WITHOUT_IDS, (1, 1, 0)),
        ("task_id,episode_idx,success\n0,0,1\n1,0,0\n", WITHOUT_IDS, (1, 1, 0)),
        ("task,episode,success,shard,num_shards\njar,0,1,0,3\njar,1,0,1,3\n", WITH_IDS, (1, 1, 0)),
        ("task,success,shard,num_shards\njar,1,0,3\njar,0,1,3\n", WITHOUT_IDS, (1, 1, 0)),
        (json.dumps(NESTED), WITHOUT_IDS, (1, 1, 0)),
    ],
)
def test_a_file_of_the_first_release_counts_once_when_imported_again(workspace, simgate, text, episodes, expected):
    import_as_first_release(workspace, "old.txt", text, episodes)
    assert tally(workspace) == (1, 1, 0)
    answer = take(workspace, simgate, text, "--checkpoint", "v1", "--task", "jar", name="old.txt")
    assert tally(workspace) == expected
    assert bool(answer["notes"]) == (expected != (1, 1, 0))
    assert bool(ImportStore(workspace.imported).gaps) == ("shard" in text)
    assert take(workspace, simgate, text, "--checkpoint", "v1", "--task", "jar", name="old.txt")["episodes"]["new"] == 0
