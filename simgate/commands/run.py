"""`simgate run`: gate one checkpoint, and record the decision."""

import pkgutil
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from simgate.commands.layout import status_totals
from simgate.commands.output import CommandOutput
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.evidence.recording import RecordedDecision


def run(workspace: WorkspaceFolder, *, candidate: str | None = None, engine: str | None = None) -> CommandOutput:
    """Gate a checkpoint, and record the decision: `ship`, `hold` or `insufficient`.

    Ingests the inbox, runs the scenarios in simulation, weighs the episodes and the real trials, and writes a report.

    Args:
        candidate: The checkpoint to gate. Default: the candidate in params.yaml.
        engine: The engine for batched tasks: `mujoco` or `isaaclab`. Default: the one in params.yaml.

    Returns:
        The decision, with its verdict, its checks and the path of its report.
    """
    from simgate.system.invocation import Invocation

    run_nightly = pkgutil.resolve_name("simgate.flows.once:run_nightly")
    check_input = partial(_check_input, workspace, candidate, engine)
    recorded: RecordedDecision = run_nightly(workspace, Invocation(candidate, engine), check_input)
    decision = recorded.decision
    document = {
        **decision.model_dump(mode="json", include={"verdict", "demonstration", "checks", "attempts", "digest"}),
        "decision": decision.id,
        "candidate": decision.candidate.name,
        "baseline": decision.against or None,
        "tasks": decision.candidate.tasks,
        "held_by": decision.held_by,
        "findings": {task: finding.model_dump(mode="json") for task, finding in decision.findings.items()},
        "engine": decision.engines,
        "report": str(recorded.files.report),
        "safety_case": str(recorded.files.safety_case_page),
        "summary": str(recorded.files.summary),
        "junit": str(recorded.files.junit),
        "record": recorded.record_sha256,
        "mlflow_run": recorded.published.run_ids.get(recorded.record_sha256),
        "warnings": recorded.published.messages,
    }
    return CommandOutput(document, _summary_lines(recorded), decision.exit_status)


def _check_input(workspace: WorkspaceFolder, candidate: str | None, engine: str | None) -> None:
    """Refuse bad input early. The stages would refuse it too, but only after Prefect has started."""
    from simgate.engines.catalogue import find_engine
    from simgate.evidence.lineup import choose_candidate
    from simgate.evidence.signing import signing_key
    from simgate.gate.families import refuse_unclear_families
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.scenarios.hazards import read_hazard_register
    from simgate.scenarios.library import load_library
    from simgate.tasks.registry import tasks_of

    checkpoint = choose_candidate(workspace, candidate, read_checkpoints(workspace))
    refuse_unclear_families(workspace.settings.gate, list(tasks_of(workspace)))
    checkpoint.check_fits(workspace)
    if engine:
        find_engine(engine)
    load_library(workspace, checkpoint.tasks)
    read_hazard_register(workspace)
    signing_key(workspace.root)


def _summary_lines(recorded: "RecordedDecision") -> Iterator[str]:
    from simgate.commands.verdict_text import check_lines, headline

    decision = recorded.decision
    yield headline(decision)
    yield from check_lines(decision)
    yield status_totals(check.status for check in decision.checks)
    yield str(decision.attempts)

    if decision.verdict == "insufficient":
        yield "`simgate plan` says what to run next."
    if decision.demonstration:
        yield "The trials are synthetic, so this verdict is a demonstration and clears nothing for a fleet."
    yield f"Report: {recorded.files.report}"
    yield f"Safety case: {recorded.files.safety_case_page}"
