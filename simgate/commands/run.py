"""`simgate run`: gate one checkpoint, and record the decision."""

import pkgutil
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from simgate.commands.layout import check_line, highlight, status_totals
from simgate.commands.output import CommandOutput
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.evidence.recording import RecordedDecision
    from simgate.gate.checks.check import Check

_MAX_CHECKS_SHOWN = 8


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
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.scenarios.hazards import read_hazard_register
    from simgate.scenarios.library import load_library

    checkpoint = choose_candidate(workspace, candidate, read_checkpoints(workspace))
    checkpoint.check_fits(workspace)
    if engine:
        find_engine(engine)
    load_library(workspace, checkpoint.tasks)
    read_hazard_register(workspace)
    signing_key(workspace.root)


def _summary_lines(recorded: "RecordedDecision") -> Iterator[str]:
    decision = recorded.decision
    verdict = highlight(decision.label.upper(), decision.verdict)
    against = f" against {decision.against}" if decision.against else ""
    engines = decision.engines.replace("imported", "imported episodes")
    yield f"\n{verdict}  {decision.candidate.name}{against}, on {engines}"

    notable = [check for check in decision.checks if _needs_attention(check)]
    for check in notable[:_MAX_CHECKS_SHOWN]:
        yield check_line(check.status, check.reason)
    if len(notable) > _MAX_CHECKS_SHOWN:
        yield f"  and {len(notable) - _MAX_CHECKS_SHOWN:,} more in the report"
    yield status_totals(check.status for check in decision.checks)
    yield str(decision.attempts)

    if decision.verdict == "insufficient":
        yield "`simgate plan` says what to run next."
    if decision.demonstration:
        yield "The trials are synthetic, so this verdict is a demonstration and clears nothing for a fleet."
    yield f"Report: {recorded.files.report}"
    yield f"Safety case: {recorded.files.safety_case_page}"


def _needs_attention(check: "Check") -> bool:
    if check.status == "not_applicable":
        return check.kind != "violations"
    return check.status in ("hold", "insufficient", "warn")
