"""Reach the verdict."""

from simgate.gate.decision import decide
from simgate.gate.inputs import build_standard, read_evidence
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    build_standard(workspace).write(workspace.results.standard)
    decide(read_evidence(workspace), workspace.settings.gate).write(workspace.results.decision)
