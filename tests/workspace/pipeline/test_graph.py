"""A run recovers from DVC's half-written files."""

from simgate.system.invocation import Invocation
from simgate.workspace.pipeline.graph import Pipeline
from tests.support.workspaces import copy_checkpoints


def test_a_torn_dvc_lock_stops_no_run(workspace):
    (workspace.root / "dvc.lock").write_text("schema: '2.0'\nstages:\n  prepare:\n    cm")
    with Pipeline(workspace, Invocation()) as pipeline:
        assert pipeline.stages()[0] == "prepare" and not (workspace.root / "dvc.lock").exists()


def test_a_torn_list_of_dvcs_files_in_use_stops_no_run(workspace):
    copy_checkpoints(workspace.root, "robust")
    (workspace.root / ".dvc" / "tmp").mkdir(exist_ok=True)
    (workspace.root / ".dvc" / "tmp" / "rwlock").write_text("")
    with Pipeline(workspace, Invocation()) as pipeline:
        assert pipeline.reproduce(pipeline.stages()[0])
