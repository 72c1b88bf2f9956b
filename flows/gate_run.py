"""The steps of the gate flow: the stages of dvc.yaml, and then the record."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from simgate.evidence.recording import RecordedDecision, record_decision
from simgate.system.invocation import Invocation
from simgate.system.terminal import note, underway
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.pipeline.graph import Pipeline
from simgate.workspace.pipeline.template import FOLLOWED, follow_release

from .steps import DecisionSummary


class GateRun:
    """Does the steps that the gate flow asks for. `GateSteps` describes each."""

    recorded: RecordedDecision
    """The decision, once the last step has recorded it."""

    def __init__(self, workspace: WorkspaceFolder, pipeline: Pipeline) -> None:
        self._workspace = workspace
        self._pipeline = pipeline
        self._outcome: list[str] = []

    def stages(self) -> list[str]:
        return self._pipeline.stages()

    def reproduce(self, stage: str) -> None:
        self._outcome = []
        started = time.monotonic()
        changed = self._pipeline.reproduce(stage)
        outcome = f"{time.monotonic() - started:.1f} s" if changed else "unchanged"
        self._outcome = [f"{stage}: {outcome}"]
        note(f"{stage:<10} {outcome}")

    def notes(self) -> list[str]:
        printed = [line.strip() for line in self._pipeline.notes()]
        return printed + self._outcome

    def record(self) -> DecisionSummary:
        with underway("record"):
            self.recorded = record_decision(self._workspace)
        for remark in self.recorded.published.messages:
            note(remark)
        return DecisionSummary(
            candidate=self.recorded.decision.candidate.name,
            verdict=self.recorded.decision.label,
            summary=self.recorded.files.summary.read_text(encoding="utf-8"),
            warnings=self.recorded.published.messages,
        )


@contextmanager
def gate_run(workspace: WorkspaceFolder, invocation: Invocation, in_process: bool = True) -> Iterator[GateRun]:
    """Wait for the workspace, and yield the steps. The stages share their rollout workers."""
    with workspace.lock("run"), shared_workers():
        if follow_release(workspace.root):
            note(f"dvc.yaml now follows this release of simgate, with your edits kept. Commit it, and {FOLLOWED}.")
        with Pipeline(workspace, invocation, in_process) as pipeline:
            pipeline.stages()  # DVC reads the graph now, while Prefect is still starting the flow.
            yield GateRun(workspace, pipeline)
