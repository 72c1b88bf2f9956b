"""The commands on the manual's pages work as written, which takes minutes and fetches packages."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import polars as pl
import pytest
from nbclient import NotebookClient

from tests.support.commands import command
from tests.support.manual_pages import decision_in, follow
from tests.support.paths import PROJECT
from tests.support.workspaces import UNILLUSTRATED, make_workspace, set_params, write_files

pytestmark = pytest.mark.manual


def test_a_gymnasium_environment(tmp_path, prefect_url):
    follow("own-gymnasium.md", tmp_path, PREFECT_API_URL=prefect_url)
    verdict, checks = decision_in(tmp_path / "pole")
    assert (verdict, checks["violations/nominal"], checks["violations/late"]) == ("hold", "pass", "hold")


def test_a_mujoco_model(tmp_path, prefect_url, opengl):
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
