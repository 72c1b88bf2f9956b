"""The installed command reaches its verdicts through real Prefect, DVC and MLflow."""

import json
import os
import re
import subprocess
from pathlib import Path

import polars as pl
import pytest
from synthetic_logs import Arm, make_log

from tests.support.commands import command
from tests.support.decisions import STAGES
from tests.support.paths import EXAMPLE, SCRIPTS
from tests.support.processes import prefect_api
from tests.support.workspaces import (
    TASK,
    UNILLUSTRATED,
    add_python_checkpoint,
    copy_checkpoints,
    make_workspace,
    set_params,
    trial_sheet,
    write_scenario,
)

SMALL = {
    "suite__episodes": 4,
    "suite__watch_episodes": 4,
    "suite__correlation_episodes": 2,
    "report__curve_episodes": 2,
    "report__replays": 1,
}


def mlflow_client(root):
    from mlflow import MlflowClient

    return MlflowClient(*[f"sqlite:///{root / '.simgate' / 'mlflow.db'}"] * 2)


@pytest.mark.slow
def test_an_empty_workspace_reaches_every_verdict_and_exit_status(tmp_path, prefect_url):
    root = tmp_path / "our cell"

    def run(*flags):
        return command(root / "scenarios", "run", *flags, PREFECT_API_URL=prefect_url)

    assert command(tmp_path, "init", root, "--empty").status == 0
    answer = run()
    assert answer.status == 2 and "simgate checkpoints add" in answer["error"]

    observations = "part_pos,part_yaw,tool_pos,tool_yaw,gripper_width,bin_pos,obstacle_pos"
    model = EXAMPLE / "checkpoints" / "robust" / "policy.onnx"
    added = command(root, "checkpoints", "add", model, "--name", "v2", "--task", TASK, "--observations", observations)
    write_scenario(root, "nominal", episodes=120)
    set_params(root, **UNILLUSTRATED)
    answer = run()
    assert (answer.status, answer["verdict"], answer.check("trials")["status"]) == (11, "insufficient", "insufficient")
    assert f"{80 + 4 * 48} episodes run" in answer.err and " INFO " not in answer.err

    make_log(Arm(joints=2), 20, 0).table.write_csv(root / "inbox" / "arm.csv")
    (root / "inbox" / "rehearsal.csv").write_text(trial_sheet("v2", 60, origin="synthetic"))
    answer = run()
    assert (answer.status, answer["verdict"], answer["demonstration"]) == (12, "ship", True)

    (tmp_path / "floor.csv").write_text(trial_sheet("v2", 58, 2, first=101))
    assert command(root, "ingest", tmp_path / "floor.csv")["trials"]["new"] == 60
    shipped = run()
    assert (shipped.status, shipped["verdict"], shipped["demonstration"]) == (0, "ship", False)
    assert "rollout    unchanged" in shipped.err and "identify   unchanged" in shipped.err
    assert shipped.check("range/command_latency")["status"] == "warn"
    for report in (Path(shipped["report"]), root / "results" / "report.html"):
        link = re.search(r'href="([^"]*receipts.json)"', report.read_text())[1]
        assert "ExpectColumnValues" in (report.parent / link).read_text()

    [flow_run] = prefect_api(prefect_url, "flow_runs/filter", {"sort": "START_TIME_DESC", "limit": 1})
    tasks = prefect_api(
        prefect_url,
        "task_runs/filter",
        {"flow_runs": {"id": {"any_": [flow_run["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"},
    )
    assert [task["name"] for task in tasks][: len(STAGES)] == STAGES

    assert flow_run["name"] == "v2: ship"
    assert prefect_api(prefect_url, "artifacts/filter", {"sort": "CREATED_DESC"})[0]["data"].startswith("## Ship: v2")

    client = mlflow_client(root)
    logged = client.get_run(shipped["mlflow_run"])
    assert (logged.data.tags["simgate.verdict"], logged.data.tags["simgate.decision"]) == ("ship", shipped["decision"])
    assert logged.data.tags["check/trials"].startswith("pass: ")
    assert logged.data.metrics["trials.rate"] == pytest.approx(58 / 60)
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(shipped["mlflow_run"])]
    digests = {found.dataset.name: found.dataset.digest for found in logged.inputs.dataset_inputs}
    assert all(
        digests[f"results/{name}"] in (root / "dvc.lock").read_text()
        for name in ("suite.json", "episodes.parquet", "trials.parquet")
    )
    [version] = client.search_model_versions(f"name = 'simgate-{TASK}'")
    assert version.tags["simgate.sha256"] == added["sha256"]

    assert command(root, "audit", "verify")["ok"]

    set_params(root, gate__trials__max_age_days=365)
    assert command(root, "scenarios", "diff", "--against", "shipped").status == 10
    answer = run()
    assert answer.status == 10 and "max_age_days went from 90 to 365" in answer["checks"][0]["reason"]
    set_params(root, gate__trials__max_age_days=90)

    # With no baseline in params.yaml, the one in production is used. Its finished episodes stay its own.
    client.set_registered_model_alias(version.name, "production", version.version)
    copy_checkpoints(root, "first-try")
    answer = run("--candidate", "first-try")
    assert (answer.status, answer["verdict"], answer["baseline"], answer.check("regression")["status"]) == (
        10,
        "hold",
        "v2",
        "hold",
    )
    assert len(list((root / "decisions").glob("*/report.html"))) == 5

    client.delete_registered_model_alias(version.name, "production")
    assert "had v2 as its baseline" in run("--candidate", "v2").check("regression")["reason"]

    batch = next((root / "fleet").glob("*/trials.parquet"))
    whole = batch.read_bytes()
    batch.write_bytes(b"torn")
    assert (run("--candidate", "v2").status, batch.read_bytes()) == (11, whole)


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_policy_that_lacks_a_file_does_not_ship_and_is_tried_again_next_time(tmp_path, prefect_url):
    root = make_workspace(tmp_path / "workspace").root
    source = (
        "import os\n\ndef act(seen):\n    os.stat(os.environ.get('DEVICE', 'absent'))\n    return [0, 0, 0, 0, -1]\n"
    )
    add_python_checkpoint(root, "raises", source)
    write_scenario(root, "nominal", episodes=60)
    (root / "inbox" / "trials.csv").write_text(trial_sheet("raises", 60))
    set_params(root, mlflow__tracking_uri=f"sqlite:///{root / 'params.yaml' / 'no' / 'mlflow.db'}", baseline="raises")
    answer = command(root, "run", PREFECT_API_URL=prefect_url)
    assert (answer.status, answer.check("errors")["numbers"]) == (11, {"errors": 60 + 4 * 48})
    assert "FileNotFoundError" in answer.check("errors")["reason"]
    assert answer["mlflow_run"] is None and (root / "decisions" / answer["decision"]).is_dir()

    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    repro = {
        "args": ["dvc", "repro"],
        "cwd": root,
        "env": os.environ | {"PATH": path, "DEVICE": str(root)},
        "capture_output": True,
        "text": True,
    }
    assert f"{60 + 4 * 48} episodes run" in subprocess.run(**repro, check=True).stderr
    assert pl.read_parquet(root / "results" / "episodes.parquet")["error"].count() == 0

    # A new threshold changes the verdict, and repeats no episode.
    set_params(root, suite__violations_at_most=0.001)
    assert f"0 episodes run, {60 + 4 * 48} from the store" in subprocess.run(**repro, check=True).stderr
    checks = {check["name"]: check for check in json.loads((root / "results" / "decision.json").read_text())["checks"]}
    assert (checks["violations/nominal"]["threshold"], checks["violations/nominal"]["status"]) == (
        0.001,
        "insufficient",
    )


@pytest.mark.slow
def test_real_incidents_become_scenarios_and_a_verdict(tmp_path, prefect_url, public_data):
    root = make_workspace(tmp_path / "workspace", empty=False).root
    set_params(root, **SMALL)
    sheet = public_data / "incidents" / "ur3_cobotops" / "cobot_dataset_02052023.xlsx"
    taken = command(root, "ingest", sheet, "--source", "ur3-cobotops")
    assert (taken["incidents"]["by_type"], taken["quarantined"]) == ({"grip_loss": 77, "protective_stop": 108}, 0)

    answer = command(root, "run", PREFECT_API_URL=prefect_url)
    assert (answer.status, answer["demonstration"]) == (11, True)
    entries = json.loads((root / "results" / "suite.json").read_text())["entries"]
    made = {
        e["scenario"]["id"]: len(e["incidents"])
        for e in entries
        if e["scenario"]["id"].startswith(("incident-grip", "incident-prot"))
    }
    assert len(made) <= 6 and sum(made.values()) == 185
    episodes = pl.read_parquet(root / "results" / "episodes.parquet").drop_nulls("success")
    ran = {name: set(rows["scenario"]) for (name,), rows in episodes.group_by("checkpoint")}
    assert set(made) < ran["robust"] == ran["current"]
    assert ran["fast"] == {"nominal", "heavy-part", "slippery-part", "misplaced-part"}
    seeds = [set(episodes.filter(checkpoint=name, use="gate")["seed"]) for name in ("robust", "current")]
    assert seeds[0] == seeds[1]
    assert command(root, "correlate")["tasks"] == json.loads((root / "results" / "validity.json").read_text())["tasks"]
