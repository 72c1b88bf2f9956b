"""What `simgate run` does."""

import pkgutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from simgate.commands.layout import hanging, painted
from simgate.commands.output import CommandOutput
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.evidence.recording import RecordedDecision

SHOWN = 8
"""The most checks that the summary spells out."""


def run(workspace: WorkspaceFolder, *, candidate: str | None = None, engine: str | None = None) -> CommandOutput:
    """Run the nightly flow once, and exit with the verdict."""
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
        "safety_case": str(recorded.files.case_page),
        "summary": str(recorded.files.summary),
        "junit": str(recorded.files.junit),
        "record": recorded.record,
        "mlflow_run": recorded.published.runs.get(recorded.record),
        "warnings": recorded.published.remarks,
    }
    return CommandOutput(document, _summary(recorded), decision.exit_status)


def _check_input(workspace: WorkspaceFolder, candidate: str | None, engine: str | None) -> None:
    """The stages would refuse these too, but only after Prefect has started."""
    from simgate.engines.catalogue import find_engine
    from simgate.evidence.lineup import choose_candidate
    from simgate.evidence.signing import signing_key
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.scenarios.hazards import read_register
    from simgate.scenarios.library import load_library

    chosen = choose_candidate(workspace, candidate, read_checkpoints(workspace))
    chosen.check_fits(workspace)
    if engine:
        find_engine(engine)
    load_library(workspace, chosen.tasks)
    read_register(workspace)
    signing_key(workspace.root)


def _summary(recorded: "RecordedDecision") -> Iterator[str]:
    decision = recorded.decision
    against = f" against {decision.against}" if decision.against else ""
    yield (
        f"\n{painted(decision.label.upper(), decision.verdict)}  {decision.candidate.name}{against}, "
        f"on {decision.engines.replace('imported', 'imported episodes')}"
    )
    grave = [check for check in decision.checks if check.status in ("hold", "insufficient", "warn", "not_applicable")]
    grave = [check for check in grave if (check.kind, check.status) != ("violations", "not_applicable")]
    for check in grave[:SHOWN]:
        yield hanging(check.status.replace("not_applicable", "n/a"), check.reason, 14, check.status)
    if len(grave) > SHOWN:
        yield f"  and {len(grave) - SHOWN:,} more in the report"
    statuses = Counter(check.status.replace("_", " ") for check in decision.checks)
    yield f"Checks: {', '.join(f'{number} {status}' for status, number in statuses.items())}"
    yield str(decision.attempts)
    if decision.verdict == "insufficient":
        yield "`simgate plan` says what to run next."
    if decision.demonstration:
        yield "The trials are synthetic, so this verdict is a demonstration and clears nothing for a fleet."
    yield f"Report: {recorded.files.report}"
    yield f"Safety case: {recorded.files.case_page}"
