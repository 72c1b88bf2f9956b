"""A workspace with a past, made by the real stages in this process."""

import pkgutil
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from support import (
    EXAMPLE,
    SCRIPTS,
    STAGES,
    TASK,
    copy_checkpoints,
    make_workspace,
    set_params,
    trial_sheet,
    write_files,
)

from simgate.evidence.audit.approval import approve
from simgate.evidence.ledger import open_ledger
from simgate.evidence.publishing import publish
from simgate.evidence.recording import record
from simgate.evidence.store import open_vault
from simgate.evidence.tracking import MlflowTracking
from simgate.system.invocation import Invocation
from simgate.workspace.folder import WorkspaceFolder

MARKUP = "<img src=x onerror=alert(1)> | [a](b) ' or 1=1 -- @team"
MODEL = f"simgate-{TASK}"
HAZARD = {"id": "collision", "description": MARKUP, "severity": "severe", "curves": "command_latency.seconds=0:0.4"}


def git(root, *arguments):
    names = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.run(["git", *names, *arguments], cwd=root, check=True, capture_output=True, text=True).stdout


def dvc(root, *arguments):
    done = subprocess.run([SCRIPTS / "dvc", *arguments], cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit(root):
    git(root, "add", "--all")
    git(root, "commit", "--allow-empty", "-m", "Test")


def night(root, candidate, after_rollout=None):
    workspace = WorkspaceFolder(root)
    with Invocation(candidate).applied():
        for stage in STAGES:
            pkgutil.resolve_name(f"simgate.stages.{stage}:run")(workspace)
            if after_rollout and stage == "rollout":
                after_rollout()
        return record(workspace)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.chmod(0o644)
    path.write_bytes(data)


@dataclass(frozen=True)
class Story:
    """v1 ships and is approved. A scenario is added, which holds `fast`. Then v2 ships."""

    root: Path
    first: object
    held: object
    last: object

    @property
    def remote(self):
        return self.root.parent / "remote"

    def copied(self, folder):
        """With its remote."""
        shutil.copytree(self.root.parent, folder)
        return replace(self, root=folder / self.root.name)

    def record(self, number):
        [path] = self.root.glob(f"ledger/{number:06}-*")
        return path

    def kept(self, path):
        """As the first decision to use it had it."""
        records = open_ledger(WorkspaceFolder(self.root)).decisions.values()
        return next(one for signed in records for one in signed.event.kept if one.path == path)

    def mlflow(self):
        return MlflowTracking(WorkspaceFolder(self.root)).client()

    def aliases(self):
        with self.mlflow() as client:
            found = client.get_registered_model(MODEL).aliases
            return {name: client.get_model_version(MODEL, n).tags["simgate.checkpoint"] for name, n in found.items()}

    def run_of(self, decision):
        with self.mlflow() as client:
            experiment = client.get_experiment_by_name("simgate").experiment_id
            return client.search_runs([experiment], f"tags.`simgate.decision` = '{decision.id}'")[0].info


def tell_story(folder):
    root = make_workspace(folder / "cell").root
    copy_checkpoints(root, "fast")
    for name in ("v1", "v2"):
        shutil.copytree(EXAMPLE / "checkpoints" / "robust", root / "checkpoints" / name)
    files = {
        "checkpoints/v2/notes.txt": "This gives it a hash of its own.",
        "scenarios/nominal.yaml": {"id": "nominal", "task": TASK, "hazards": ["collision"]},
        "hazards.yaml": {"hazards": [HAZARD]},
        "inbox/reports.csv": f"incident_id,type,severity,description\nF-7,collision,minor,{MARKUP}\n",
        "inbox/v1.csv": trial_sheet("v1", 60),
    }
    write_files(root, files)
    few = {"report__curve_steps": 3, "report__curve_episodes": 4, "report__replays": 0, "gate__probes__episodes": 0}
    set_params(root, suite__episodes=80, suite__watch_episodes=4, **few)
    dvc(root, "remote", "add", "--default", "store", "../remote")
    commit(root)
    first, workspace = night(root, "v1").decision, WorkspaceFolder(root)
    with open_vault(workspace, ledger := open_ledger(workspace)) as vault:
        approve(workspace, ledger, vault, ledger.find("last").event, "Safety", None, override=False)
        publish(workspace, ledger, vault)
    commit(root)
    shutil.copy(EXAMPLE / "scenarios" / "slow-network.yaml", root / "scenarios")
    write_files(root, {"inbox/v2.csv": trial_sheet("v2", 60, first=101)})
    held, last = (night(root, name).decision for name in ("fast", "v2"))
    commit(root)
    assert [one.label for one in (first, held, last)] == ["ship", "hold", "ship"]
    return Story(root, first, held, last)
