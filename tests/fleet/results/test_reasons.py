"""A crash of the harness is an error, and nothing else stops being a failure."""

import pytest

from tests.support.imports import take, tally
from tests.support.workspaces import write_files

HEADER = "task,policy,episode,success,failure_reason\n"
HARNESS_FAULTS = ["exception", "server_unreachable", "Worker died", "CUDA out of memory", "ConnectionRefusedError: 111"]
POLICY_FAULTS = ["timeout", "dropped the cup", "NaN action", "crash", "policy_error", "exception: NaN action", "E42"]


def failing(reasons, header=HEADER):
    return header + "jar,v1,0,1,\n" + "".join(f"jar,v1,{n},0,{reason}\n" for n, reason in enumerate(reasons, 1))


def test_only_a_reason_that_blames_the_harness_is_an_error_and_each_is_reported(workspace, simgate):
    answer = take(workspace, simgate, failing(HARNESS_FAULTS + POLICY_FAULTS))
    assert answer["reasons"] == {"error": dict.fromkeys(HARNESS_FAULTS, 1), "failure": dict.fromkeys(POLICY_FAULTS, 1)}
    assert tally(workspace) == (1, 7, 5)


@pytest.mark.parametrize("header", [HEADER, HEADER.replace("episode", "unknown")], ids=["ids", "no ids"])
def test_a_mapping_settles_a_reason_when_the_same_file_is_imported_again(workspace, simgate, header):
    text = failing(["E42", "E42", "exception"], header)
    take(workspace, simgate, text)
    write_files(workspace.root, {"ours.yaml": {"failure_reasons": {"e42": "error", "exception": "failure"}}})

    from_another_file = take(workspace, simgate, text.replace("exception", "stuck") + "\n", "--source", "ours.yaml")
    assert "still counts" in from_another_file["notes"][-1]
    assert tally(workspace)[1] >= 2

    answer = take(workspace, simgate, text, "--source", "ours.yaml")
    assert tally(workspace) == (1, 1, 2)
    assert "Now counted as errors" in answer["notes"][0]


def test_an_error_may_be_run_again_and_a_failure_may_not(workspace, simgate):
    first = failing(["exception", "dropped it"])
    take(workspace, simgate, first)
    assert "Now counted by their outcome" in take(workspace, simgate, HEADER + "jar,v1,1,0,stuck\n")["notes"][0]
    take(workspace, simgate, first)
    assert take(workspace, simgate, HEADER + "jar,v1,2,1,\n").status == 2
    assert tally(workspace) == (1, 2, 0)


def test_a_crash_after_a_violation_is_a_failure_and_an_outcome_may_be_a_reason(workspace, simgate):
    take(workspace, simgate, "task,policy,status,violation\njar,v1,exception,yes\njar,v1,exception,no\njar,v1,ok,no\n")
    assert tally(workspace) == (1, 1, 1)


@pytest.mark.parametrize(
    "text",
    [
        "task,ckpt,episodes,successes,errors\njar,v1,40,33,2\n",
        "Task;Policy;Total episodes;Success count;Error count\r\njar;v1;40;33;2,0\r\n",
        "task,policy,successes,failures,errors\njar,v1,33,5,2\n",
        "task,policy,num_episodes,success_rate,num_errors\njar,v1,40,0.825,2\n",
    ],
)
def test_a_row_of_counts_may_have_errors(workspace, simgate, text):
    answer = take(workspace, simgate, text)
    assert tally(workspace) == (33, 5, 2)
    assert answer["incomplete"] == answer["unread_columns"] == []
    assert take(workspace, simgate, text)["episodes"]["new"] == 0


def test_growing_counts_cannot_turn_failures_into_errors(workspace, simgate):
    header = "task,policy,episodes,successes,errors\n"
    take(workspace, simgate, header + "jar,v1,40,33,2\n")
    assert take(workspace, simgate, header + "jar,v1,50,43,7\n").status == 2
    take(workspace, simgate, header + "jar,v1,50,41,3\n")
    assert tally(workspace) == (41, 6, 3)


def test_a_rate_that_may_leave_out_its_errors_is_refused(workspace, simgate):
    answer = take(workspace, simgate, "task,policy,episodes,success_rate,errors\njar,v1,40,0.5,2\n")
    assert "column `successes`" in answer["error"]


def test_a_field_that_has_no_effect_is_named_as_not_read(workspace, simgate):
    text = "task,policy,n,successes,failure_reason,notes,robot,num_shards\njar,v1,9,8,exception,slow,r1,3\n"
    assert take(workspace, simgate, text)["unread_columns"] == ["failure_reason", "notes", "robot", "num_shards"]
