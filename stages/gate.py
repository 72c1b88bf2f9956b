"""Reach the verdict."""

from simgate.gate.decision import decide
from simgate.gate.inputs import build_criteria, read_evidence
from simgate.workspace.folder import WorkspaceFolder


def run(workspace: WorkspaceFolder) -> None:
    """Write the acceptance criteria to standard.json, and the verdict with its checks to decision.json."""
    results = workspace.results
    criteria = build_criteria(workspace)
    criteria.write(results.criteria)

    evidence = read_evidence(workspace)
    decision = decide(evidence, workspace.settings.gate)
    decision.write(results.decision)
