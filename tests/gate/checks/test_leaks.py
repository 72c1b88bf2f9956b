"""What a checkpoint was trained on is checked by the gate, and shown in MLflow and in a trace."""

import json
import shutil

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.datasets.recipe import Recipe
from simgate.datasets.resolving import resolve_recipe
from simgate.evidence.tracking import MlflowTracking
from simgate.gate.checks.leaks import recording_fingerprint
from simgate.workspace.folder import WorkspaceFolder
from tests.support.decisions import MODEL, night
from tests.support.lerobot_datasets import LATE, record_v21
from tests.support.paths import EXAMPLE
from tests.support.workspaces import (
    TASK,
    UNILLUSTRATED,
    copy_checkpoints,
    make_workspace,
    set_params,
    trial_sheet,
    write_files,
)

ROBUST = EXAMPLE / "checkpoints" / "robust"


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    root = make_workspace(tmp_path_factory.mktemp("held") / "cell").root
    copy_checkpoints(root, "fast")
    files = {
        "scenarios/nominal.yaml": {"id": "nominal", "task": TASK, "mirrors": "nominal"},
        "scenarios/late.yaml": {
            "id": "late",
            "task": TASK,
            "faults": LATE,
            "incidents": ["F-7"],
            "accept": {"success_at_least": 0.8},
        },
        "inbox/reports.csv": "incident_id,type,severity\nF-7,collision,moderate\n",
    }
    write_files(root, files)
    set_params(root, suite__episodes=80, suite__correlation_episodes=2, gate__probes__episodes=0, **UNILLUSTRATED)
    assert night(root, "fast").decision.verdict == "hold"
    write_files(root, {"inbox/v2.csv": trial_sheet("v2", 60)})
    return root


@pytest.fixture
def root(held, tmp_path, monkeypatch):
    copy = shutil.copytree(held, tmp_path / "cell")
    monkeypatch.chdir(copy)
    return copy


def training(root, candidate="v2"):
    decision = night(root, candidate).decision
    return decision.verdict, [check for check in decision.checks if check.kind == "training"]


@pytest.mark.slow
def test_a_trace_runs_from_the_incident_through_the_dataset_to_the_checkpoint_that_mended_it(root, simgate):
    made = simgate("dataset", "export", "--name", "mend", "--failed", "last", "--episodes", 4)
    assert [one["id"] for one in made["scenarios"]] == ["late"] and len(made["incidents"]) == 1
    added = simgate("checkpoints", "add", ROBUST, "--name", "v2", "--trained-on", "mend")
    assert (added["trained_on"], added["mlflow"]) == ([made["dataset"]], [f"models:/{MODEL}/2"])
    assert [(one["checkpoint"], one["verdict"]) for one in simgate("audit", "trace", "F-7")["trained"]] == [
        ("v2", None)
    ]
    verdict, [check] = training(root)
    assert (verdict, check.status) == ("ship", "pass")
    assert "no scenario of ur3-pick-place failed" in simgate("dataset", "export", "--failed", "last")["error"]
    assert len(resolve_recipe(WorkspaceFolder(root), Recipe(failed="last", scenarios=("late",))).scenarios) == 1
    for name in ("F-7", "late", "mend", made["dataset"]):
        found = simgate("audit", "trace", name)
        assert [one["dataset"] for one in found["datasets"]] == [made["dataset"]]
        assert [(one["checkpoint"], one["verdict"]) for one in found["trained"]] == [("v2", "ship")]
    assert [one["verdict"] for one in found["decisions"]] == ["hold", "ship"] and found["incidents"][0]["ref"] == "F-7"
    assert simgate("audit", "trace", "v2")["datasets"][0]["incidents"] == made["incidents"]
    with MlflowTracking(WorkspaceFolder(root)).client() as client:
        version = client.get_model_version(MODEL, "2")
        [run] = (client.get_run(value) for key, value in version.tags.items() if "trained_on" in key)
    assert [one.dataset.name for one in run.inputs.dataset_inputs] == [made["dataset"]]
    assert version.source.endswith(run.outputs.model_outputs[0].model_id)
    assert simgate("audit", "verify", "--local")["ok"] and simgate("audit", "reproduce", "last", "--no-rerun")["ok"]

    card = root / "datasets/cards" / f"{made['dataset']}.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"scenarios": []}))
    assert "dataset card" in simgate("audit", "verify", "--local")["problems"][0]["text"]
    verdict, [check] = training(root)
    assert (verdict, check.status, "has been altered" in check.reason) == ("insufficient", "insufficient", True)


@pytest.mark.slow
def test_training_on_the_gates_own_episodes_holds_and_a_new_label_does_not_undo_it(root, simgate, tmp_path):
    pl.read_parquet(root / "results/episodes.parquet").select(Seed="seed").write_csv(tmp_path / "ours.csv")
    simgate("checkpoints", "add", ROBUST, "--name", "v2", "--trained-on", tmp_path / "ours.csv")
    verdict, [check] = training(root)
    assert (verdict, check.numbers) == ("hold", {"episodes": 4})  # The correlation's seeds are the same for all.
    shutil.rmtree(root / "checkpoints/v2")
    simgate("checkpoints", "add", ROBUST, "--name", "v2")
    assert training(root)[0] == "hold"


@pytest.mark.slow
def test_an_evaluation_holds_unless_its_episodes_are_for_calibration(root, simgate, tmp_path):
    write_files(root, {"inbox/c.csv": "trial,checkpoint,success,recording,split\nC,fast,no,eval_a/1,calibration\n"})
    simgate("checkpoints", "add", ROBUST, "--name", "v2", "--trained-on", record_v21(tmp_path / "eval_a"))
    verdict, [check] = training(root)
    assert (verdict, check.numbers) == ("hold", {"evaluation_recordings": 3})


@pytest.mark.slow
def test_a_misspelt_dataset_keeps_it_from_ship_only_until_that_is_mended(root, simgate):
    simgate("dataset", "export", "--name", "late", "--failed", "last", "--episodes", 2)
    manifest = shutil.copytree(ROBUST, root / "checkpoints/v2") / "manifest.yaml"
    manifest.write_text((text := manifest.read_text()) + "trained_on: latte\n")
    assert training(root)[0] == "insufficient"
    manifest.write_text(text)
    assert training(root) == ("insufficient", [])  # To strike the name out shows nothing of what it was trained on.
    manifest.write_text(text + "trained_on: late\n")
    assert training(root)[0] == "ship"


@pytest.mark.slow
def test_a_real_episode_that_turns_out_to_be_a_held_out_trial_holds(root, simgate, tmp_path):
    mixed = ("--real", record_v21(tmp_path / "floor"), "--real-share", 0.5, "--real-units", "tool_pos=m,action=delta")
    simgate("dataset", "export", "--name", "d", "--edge", 0, "--episodes", 4, "--observations", "tool_pos", *mixed)
    write_files(tmp_path, {"blob.bin": "unknown"})
    simgate("checkpoints", "add", ROBUST, "--name", "v2", "--trained-on", "d", "--trained-on", tmp_path / "blob.bin")
    verdict, checks = training(root)
    assert (verdict, [check.status for check in checks]) == ("ship", ["warn", "warn"])
    assert "in 1 file (blob.bin)" in checks[0].reason and "folder's name" in checks[1].reason
    write_files(root, {"inbox/old.csv": "trial,checkpoint,success,recording\nA,fast,no,floor/2\nB,fast,no,floor/9\n"})
    verdict, checks = training(root)
    assert (verdict, checks[0].numbers) == ("hold", {"held_out_trials": 1}) and "recording:floor/2" in checks[0].reason


def test_data_that_cannot_be_read_adds_no_checkpoint(root, simgate, tmp_path):
    write_files(tmp_path, {"rounded.csv": "seed,x\n4.61169E+18,1\n", "cut.csv": "seed,x\n4611686018427390000,1\n"})
    assert (
        "lost their last digits" in simgate("checkpoints", "add", ROBUST, "--trained-on", tmp_path / "cut.csv")["error"]
    )
    for data, says in (("nowhere", "no dataset, file or folder"), (tmp_path / "rounded.csv", "may have rounded")):
        assert says in simgate("checkpoints", "add", ROBUST, "--trained-on", data)["error"]
    assert not (root / "checkpoints/robust").exists()


@given(
    st.sampled_from(["", "team/", "C:\\data\\", "s3://bucket/7/"]),
    st.sampled_from(["eval_pick", "Eval Pick", "eval-pick"]),
    st.sampled_from(
        [
            "/{}",
            "#{}",
            " # {}",
            ":{:04}",
            "/episode_{:06}",
            "/data/chunk-000/episode_{:06}.parquet",
            "/videos/chunk-000/top/episode_{:06}.mp4",
        ]
    ),
    st.integers(0, 99999),
)
def test_a_recording_is_known_however_it_is_written(before, name, after, episode):
    assert recording_fingerprint(before + name + after.format(episode)) == f"recording:eval-pick/{episode}"
    assert recording_fingerprint(f"{before}{name}/") == recording_fingerprint(
        f"{before}{name}/data/chunk-000/file-001.parquet"
    )
