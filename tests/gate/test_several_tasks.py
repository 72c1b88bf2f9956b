"""In a workspace with several tasks, each checkpoint is judged on the tasks that it does."""

import json
import re

import pytest

from tests.support.pole_team import TASK, blocking, policy_files, rows


@pytest.mark.slow
@pytest.mark.parametrize("broken", [{"id": "Absent-v0"}, {"sucess": "alive"}])
def test_a_broken_task_blocks_only_the_checkpoints_that_do_it(team, simgate, broken):
    scenario = {"id": "other", "task": "other"}
    team.write(
        {"tasks/other.yaml": TASK | broken, "scenarios/other.yaml": scenario, **policy_files("its", task="other")}
    )
    assert simgate("rollout", "--checkpoint", "balance", "--episodes", 1)["successes"] == 1
    assert team.run().verdict == "ship"
    refused = simgate("rollout", "--checkpoint", "its", "--episodes", 1)
    assert refused.status == 2 and re.search("Absent|sucess", refused["error"])
    assert simgate("doctor").status == 2


@pytest.mark.slow
@pytest.mark.parametrize(("failures", "status"), [(0, "pass"), (30, "hold")])
def test_trials_stay_with_a_checkpoint_whose_manifest_gains_a_task(untried, failures, status):
    untried.write({"inbox/trials.csv": rows(60 - failures, failures, task="pole")})
    untried.run()
    keys = {"entry": "policy.py:act", "observations": ["state"]}
    untried.write(
        {
            "tasks/second.yaml": TASK,
            "scenarios/second.yaml": {"id": "second", "task": "second", "mirrors": "nominal"},
            "checkpoints/balance/manifest.yaml": {"kind": "python", "tasks": {"pole": keys, "second": keys}},
        }
    )
    decision = untried.run()
    statuses = {check.name: check.status for check in decision.checks}
    assert (statuses["trials@pole"], statuses["trials@second"]) == (status, "insufficient"), json.dumps(statuses)
    assert blocking(decision)["trials"] == ("hold" if failures else "insufficient")
