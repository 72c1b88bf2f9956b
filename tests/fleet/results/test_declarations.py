"""Results that lack a shard or a declared episode do not ship until the rest is imported."""

import pytest

from tests.support.imports import decided, take, tally
from tests.support.workspaces import set_params

pytestmark = pytest.mark.slow

HEADER = "task,policy,episode,success,violation,shard,num_shards\n"


def shard(number, episodes, total=3, task="jar", policy="v1"):
    return "".join(f"{task},{policy},{episode},1,0,{number},{total}\n" for episode in episodes)


def missing(workspace, simgate, rows, *flags, header=HEADER, name="results.csv"):
    return take(workspace, simgate, header + rows, *flags, name=name)["incomplete"]


def test_the_gate_ships_only_once_every_shard_has_arrived(workspace, simgate):
    take(workspace, simgate, "task,policy,episodes,successes,domain\njar,v1,60,60,real\n")
    for number in (0, 1):
        take(workspace, simgate, HEADER + shard(number, range(number, 600, 3)))
    assert decided(workspace) == ("insufficient", {"incomplete/v1": "insufficient"})
    take(workspace, simgate, HEADER + shard(2, range(2, 600, 3)))
    assert decided(workspace) == ("ship", {})

    take(workspace, simgate, "task,policy,episodes,successes,violations,planned_episodes\njar,v0,500,480,0,600\n")
    set_params(workspace.root, candidate="v1", baseline="v0")
    assert decided(workspace) == ("insufficient", {"incomplete/v0": "insufficient"})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (shard(0, [0, 3]) + shard(1, [1, 4]), "jar: shard 2 of 3 is missing"),
        (shard(1, [0]) + shard(3, [1]), "jar: shard 2 of 3 is missing"),
        (shard(1, [0]) + shard(2, [1]), "jar: only 2 of 3 shards have arrived"),
        (shard(1, [0]) + shard(2, [1]) + shard(3, [2]), None),
        (shard("0/2", [0], total=""), "jar: shard 1 of 2 is missing"),
        (shard(0, [0], total="") + shard(2, [1], total=""), "jar: shard 1 is missing"),
        (shard("east", [0], total=2), "jar: only 1 of 2 shards have arrived"),
        (shard(0, [0], 2) + shard(1, [0], 2, task="lid"), None),
        (
            shard(0, [0], 2) + shard(0, [0], 2, task="lid") + shard(1, [1], 2, task="lid"),
            "jar: shard 1 of 2 is missing",
        ),
        (shard(0, [0], 1) + shard(0, [1], 2), "jar: shard 1 of 2 is missing"),
    ],
)
def test_a_missing_shard_is_named(workspace, simgate, rows, expected):
    assert missing(workspace, simgate, rows) == ([f"v1 on {expected}."] if expected else [])


def test_another_checkpoint_or_run_does_not_supply_a_shard(workspace, simgate):
    missing(workspace, simgate, shard(0, [0], 2) + shard(1, [1], 2, policy="v2"))
    assert len(missing(workspace, simgate, shard(1, [1], 2), "--set", "run=again")) == 2


def test_more_episodes_under_the_same_shard_numbers_need_all_their_shards_too(workspace, simgate):
    assert not missing(workspace, simgate, shard(0, [0], 2) + shard(1, [1], 2))
    assert not missing(workspace, simgate, shard(0, [0, 2], 2))  # The same shard has grown.
    for _ in range(2):
        assert missing(workspace, simgate, shard(0, [10], 2))
    assert not missing(workspace, simgate, shard(1, [11], 2))


def test_a_run_that_was_split_anew_is_complete_once_it_has_its_count(workspace, simgate):
    missing(workspace, simgate, shard(0, [0, 3]))
    again = shard(0, [0, 2], 2) + shard(1, [1, 3], 2)
    assert missing(workspace, simgate, again)
    assert not missing(workspace, simgate, again, "--set", "episodes_per_task=4")
    assert tally(workspace) == (4, 0, 0)


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("task,policy,episode,success\n", "jar,v1,0,1\njar,v1,1,0\n", (2, 2, 0)),
        ("task,policy,episodes,successes\n", "jar,v1,2,1\n", (2, 2, 0)),
        ("task,policy,seed,success\n", "jar,v1,0,1\njar,v1,1,0\n", (1, 1, 0)),
    ],
)
def test_shards_that_look_alike_each_count_once_unless_they_share_seeds(workspace, simgate, header, rows, expected):
    assert missing(workspace, simgate, rows, header=header, name="eval_shard0of2.csv")
    for number in (1, 0, 1):
        assert not missing(workspace, simgate, rows, header=header, name=f"eval_shard{number}of2.csv")
    assert tally(workspace) == expected


@pytest.mark.parametrize(("column", "planned"), [("num_episodes", 2), ("total_episodes", 4)])
def test_fewer_episodes_than_the_file_declares_wait_for_the_rest(workspace, simgate, column, planned):
    header = f"task,policy,episode,success,{column}\n"
    rows = "".join(f"{task},v1,{episode},1,{planned}\n" for task, episode in [("jar", 0), ("jar", 1), ("lid", 0)])
    [gap] = missing(workspace, simgate, rows, header=header)
    assert f"only {planned - 1} of {planned} episodes" in gap
    assert not missing(workspace, simgate, "lid,v1,1,0\n", header="task,policy,episode,success\n")
