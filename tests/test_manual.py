"""Each way in, by the commands of its page, and the two real examples. These fetch packages, and take minutes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest
from made_servers import Server
from manual import decision_in, follow
from nbclient import NotebookClient
from support import PROJECT, UNILLUSTRATED, command, make_workspace, own_envs, play, set_params, write_files
from test_servers import asked, policy_at

from simgate.policies.checkpoints import read_checkpoint
from simgate.policies.kinds import load_policy
from simgate.workspace.folder import WorkspaceFolder

pytestmark = pytest.mark.manual


def test_a_gymnasium_environment(tmp_path, prefect_url):
    follow("own-gymnasium.md", tmp_path, PREFECT_API_URL=prefect_url)
    verdict, checks = decision_in(tmp_path / "pole")
    assert (verdict, checks["violations/nominal"], checks["violations/late"]) == ("hold", "pass", "hold")


def test_a_urdf_model(tmp_path, prefect_url, opengl):
    said = follow("own-model.md", tmp_path, PREFECT_API_URL=prefect_url)
    verdict, checks = decision_in(tmp_path / "arm")
    assert (verdict, checks["success/nominal"], checks["success/heavy"]) == ("insufficient", "pass", "warn")
    assert "video.mp4" in said and "interface" not in checks


def test_a_batched_task(tmp_path, opengl):
    said = follow("own-batched.md", tmp_path)
    assert "heavy 40 of 40" in said and "video.mp4" in said


def test_the_notebook_runs(tmp_path, prefect_url, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(PROJECT / "examples" / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()
    shown = str([cell.outputs for cell in notebook.cells if cell.cell_type == "code"])
    assert "hold (demonstration)" in shown and "violations/slow-network: " in shown and "VERIFIED" in shown


def test_imported_results(tmp_path, prefect_url):
    said = follow("own-results.md", tmp_path, PREFECT_API_URL=prefect_url)
    assert decision_in(tmp_path / "lab")[0] == "ship" and "cannot be replayed" in said


def test_a_served_checkpoint(tmp_path, prefect_url):
    said = follow("policy-servers.md", tmp_path, PREFECT_API_URL=prefect_url)
    assert "checkpoint/served: It fits its task, and acts" in said and "peg-nominal 8 of 8" in said


def test_the_go1_walks_stands_pushes_and_is_held_by_latency(tmp_path, prefect_url, public_data, monkeypatch):
    root, example = tmp_path / "go1", PROJECT / "examples" / "go1"
    subprocess.run(
        [sys.executable, example / "prepare.py", root, public_data / "policies/go1/go1_policy.onnx"], check=True
    )
    assert sum(len(file.read_text().splitlines()) for file in example.glob("tasks/*/task.*")) <= 80
    set_params(root, suite__episodes=64, suite__correlation_episodes=8)
    answer = command(root, "run", PREFECT_API_URL=prefect_url)
    assert (answer.status, answer.check("violations/slow-network")["status"]) == (10, "hold")
    calm = ("level-floor", "shove", "leaned-on")
    assert {answer.check(f"{kind}/{name}")["status"] for kind in ("success", "violations") for name in calm} == {"pass"}
    level = pl.read_parquet(root / "results" / "episodes.parquet").filter(scenario="level-floor")
    assert command(root, "replay", level["key"][0])["as_recorded"]
    monkeypatch.chdir(root)
    envs, policy = (
        own_envs("go1-walk"),
        load_policy(
            read_checkpoint(root / "checkpoints/playground", WorkspaceFolder(root)).policy_spec(WorkspaceFolder(root))
        ),
    )
    assert all(7.3 < np.hypot(*one.trace["@state"][-1, :2]) < 8.7 for one in play(envs, policy, count=4, detail="all"))
    swept = command(root, "sweep", "command_latency.seconds=0.01:0.05", "--steps", 5, "--episodes", 20)[
        "breaking_point"
    ]
    assert 0.02 <= swept["holds_at"] < swept["value"] < swept["broken_at"] <= 0.04


def test_tris_rollouts_go_through_the_whole_flow(tmp_path, prefect_url, public_data, browser):
    root = make_workspace(tmp_path / "workspace").root
    taken = command(root, "results", "import", public_data / "paired" / "tri_lbm_trials.csv")
    assert (taken["episodes"]["total"], taken["trials"]["new"], taken["quarantined"]) == (3586, 900, 0)
    answer = command(root, "run", "--candidate", "lbm-finetuned", PREFECT_API_URL=prefect_url)
    assert answer.status in (10, 11) and len(answer["tasks"]) == 3 and "3,586 imported" in answer.err
    assert [(task["n"], task["level"]) for task in command(root, "correlate")["tasks"]] == [(3, "unknown")] * 3
    page = browser.new_page()
    page.goto(Path(answer["report"]).as_uri())
    kiwi = page.locator("section", has=page.locator("h2", has_text="trials of putkiwi")).locator(".cells tr")
    [row] = [
        " ".join(text.split()) for text in kiwi.all_inner_texts() if text.split()[:2] == ["lbm-finetuned", "nominal"]
    ]
    assert "9% 18/200" in row and "82% 41/50" in row
    assert "3,586 episodes" in page.inner_text("header") and "cannot be replayed" in page.inner_text("#scenarios")


PEER = """
import sys, numpy as np
from openpi_client import msgpack_numpy
from websockets.sync.server import serve

def talk(socket):
    socket.send(msgpack_numpy.packb({"holds": np.float32(1)}))
    for frame in socket:
        seen = msgpack_numpy.unpackb(frame)
        assert (seen["rgb"].dtype, seen["rgb"].shape) == ("uint8", (4, 6, 3))
        assert (seen["state"].dtype, seen["prompt"]) == ("float32", "go")
        first = [seen["state"][0], seen["rgb"][1, 2, 0]]
        socket.send(msgpack_numpy.packb({"actions": np.asfortranarray([first, [7, 8]], ">f4"), "took": np.int64(3)}))

with serve(talk, "127.0.0.1", int(sys.argv[1])) as server:
    server.serve_forever()
"""


def test_our_client_and_the_openpi_packages_codec_understand_each_other(tmp_path):
    uv, python = os.environ.get("UV", "uv"), tmp_path / "peer" / "bin" / "python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "peer"], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", python, "openpi-client==0.1.2"], check=True, cwd=tmp_path
    )
    with Server("openpi", command=[python, "-c", PEER]) as peer:
        policy = policy_at(peer)
        assert [asked(policy, 0.25), asked(policy, 0.5)] == [[0.25, 24], [7, 8]]


def test_the_pages_on_audit_datasets_and_training_on_the_example(tmp_path, prefect_url, opengl):
    root = make_workspace(tmp_path / "cell", empty=False).root
    few = {"suite__episodes": 4, "suite__watch_episodes": 4, "suite__correlation_episodes": 2}
    set_params(root, gate__probes__episodes=2, **few, **UNILLUSTRATED)
    assert command(root, "run", "--candidate", "fast", PREFECT_API_URL=prefect_url).status in (10, 11)
    said = follow("audit.md", tmp_path, root)
    assert said.count("VERIFIED") == 3 and "REPRODUCED" in said and "inbox/synthetic-incidents.csv row 2" in said
    assert follow("datasets.md", tmp_path, root).count("synthetic episodes") == 3
    assert "Checkpoints trained on them checkpoint sha256 datasets v2" in follow("training.md", tmp_path, root)


PICK = """
    import numpy as np

    class Pick:
        ticks = 0

        def __call__(self, seen):
            self.ticks += 1
            gripper, block = seen["observation"][:3], seen["observation"][3:6]
            if self.ticks < 20:
                return [*np.clip(10 * (block + [0, 0, 0.05 * (self.ticks < 12)] - gripper), -1, 1), 1]
            return [*np.clip(10 * (seen["desired_goal"] - block) * (self.ticks > 23), -1, 1), -1]
"""


def test_fetch_takes_physical_faults_and_has_a_force_and_a_video_in_another_interpreter(tmp_path, opengl):
    uv, python = os.environ.get("UV", "uv"), tmp_path / "fetch" / "bin" / "python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, tmp_path / "fetch"], check=True)
    packages = ["gymnasium-robotics==1.4.2", "mujoco==3.3.0"]
    subprocess.run([uv, "pip", "install", "--quiet", "--python", python, *packages], check=True)
    root = make_workspace(tmp_path / "team").root
    set_params(root, rollout__python=str(python), rollout__workers=1)
    binding = re.search(
        r"(?s)```yaml\n(kind: gymnasium\nid: Fetch.*?)```", (PROJECT / "docs/own-gymnasium.md").read_text()
    )
    faults = {
        "nominal": {},
        "loaded": {"friction": {"coefficient": 0.05}, "added_mass": {"mass_kg": 200}},
        "pushed": {"push": {"force_n": 60, "onset_s": 0.3, "duration_s": 0.3}},
        "moved": {"camera_pose": {"shift_m": 0.1}},
    }
    scenarios = {f"scenarios/{name}.yaml": {"id": name, "task": "fetch", "faults": it} for name, it in faults.items()}
    manifest = {"task": "fetch", "kind": "python", "entry": "pick.py:Pick"}
    manifest["observations"] = ["observation", "desired_goal"]
    policy = {"checkpoints/pick/pick.py": PICK, "checkpoints/pick/manifest.yaml": manifest}
    write_files(root, {"tasks/fetch.yaml": binding[1], **scenarios, **policy})
    assert command(root, "rollout", "--episodes", 2, "--out", "episodes.csv")["errors"] == 0
    episodes = pl.read_csv(root / "episodes.csv")
    assert set(episodes.filter("success")["scenario"]) == {"nominal", "moved"}
    assert episodes.filter(scenario="nominal")["peak_force_n"].min() > 1000
    assert Path(command(root, "replay", "nominal:0")["video"]).stat().st_size > 10_000
