"""Make decisions with the real stages in this process, and a workspace with a past of three."""

import pkgutil
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from simgate.evidence.audit.approval import approve
from simgate.evidence.ledger import open_ledger
from simgate.evidence.publishing import publish
from simgate.evidence.recording import record_decision
from simgate.evidence.store import open_evidence_store
from simgate.evidence.tracking import MlflowTracking
from simgate.system.invocation import Invocation
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import commit, dvc
from tests.support.paths import EXAMPLE
from tests.support.workspaces import TASK, copy_checkpoints, make_workspace, set_params, trial_sheet, write_files

STAGES = [
    "prepare",
    "ingest",
    "identify",
    "scenarios",
    "rollout",
    "repeat",
    "correlate",
    "gate",
    "illustrate",
    "search",
    "report",
]
MARKUP = "<img src=x onerror=alert(1)> | [a](b) ' or 1=1 -- @team"
"""Text that must stay text in HTML, Markdown, SQL and chat."""
MODEL = f"simgate-{TASK}"
"""The registered model in MLflow."""
HAZARD = {"id": "collision", "description": MARKUP, "severity": "severe", "curves": "command_latency.seconds=0:0.4"}


def night(root, candidate, after_rollout=None):
    """Run every stage on the candidate, with no flow, and record the decision. `after_rollout` may meddle."""
    workspace = WorkspaceFolder(root)
    with Invocation(candidate).applied():
        for stage in STAGES:
            pkgutil.resolve_name(f"simgate.stages.{stage}:run")(workspace)
            if after_rollout and stage == "rollout":
                after_rollout()
        return record_decision(workspace)


@dataclass(frozen=True)
class Story:
    """A workspace in which v1 ships and is approved, a new scenario holds `fast`, and then v2 ships."""

    root: Path
    first: object
    held: object
    last: object

    @property
    def remote(self):
        """The folder that serves as DVC's remote."""
        return self.root.parent / "remote"

    def copied(self, folder):
        """Copy the workspace and its remote into `folder`."""
        shutil.copytree(self.root.parent, folder)
        return replace(self, root=folder / self.root.name)

    def record(self, number):
        """Return the path of the ledger's record with this number."""
        [path] = self.root.glob(f"ledger/{number:06}-*")
        return path

    def kept(self, path):
        """Return the ledger's entry for a file, from the first decision that used it."""
        records = open_ledger(WorkspaceFolder(self.root)).decisions.values()
        return next(file for signed in records for file in signed.event.kept if file.path == path)

    def mlflow(self):
        """Return a context with a client of the workspace's MLflow."""
        return MlflowTracking(WorkspaceFolder(self.root)).client()

    def aliases(self):
        """Return the name of the checkpoint behind each alias in MLflow."""
        with self.mlflow() as client:
            versions = client.get_registered_model(MODEL).aliases
            return {
                alias: client.get_model_version(MODEL, version).tags["simgate.checkpoint"]
                for alias, version in versions.items()
            }

    def run_of(self, decision):
        """Return the info of the decision's run in MLflow."""
        with self.mlflow() as client:
            experiment = client.get_experiment_by_name("simgate").experiment_id
            return client.search_runs([experiment], f"tags.`simgate.decision` = '{decision.id}'")[0].info


def tell_story(folder):
    """Make the `Story` in `folder`. That takes three whole runs, so tests share it through the fixture `story`."""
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

    first = night(root, "v1").decision
    workspace = WorkspaceFolder(root)
    ledger = open_ledger(workspace)
    with open_evidence_store(workspace, ledger) as store:
        approve(workspace, ledger, store, ledger.find_decision("last").event, "Safety", None, override=False)
        publish(workspace, ledger, store)
    commit(root)

    shutil.copy(EXAMPLE / "scenarios" / "slow-network.yaml", root / "scenarios")
    write_files(root, {"inbox/v2.csv": trial_sheet("v2", 60, first=101)})
    held = night(root, "fast").decision
    last = night(root, "v2").decision
    commit(root)
    assert [decision.label for decision in (first, held, last)] == ["ship", "hold", "ship"]
    return Story(root, first, held, last)
