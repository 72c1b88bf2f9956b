"""What `simgate plan` does."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from annotated_types import Interval

from simgate.commands.layout import hanging, table
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.gate.checks.check import Check
    from simgate.gate.decision import Decision
    from simgate.gate.planning.plan import TaskPlan

SHOWN = 8


def plan(
    workspace: WorkspaceFolder,
    *,
    candidate: str | None = None,
    out: Path | None = None,
    validate: bool = False,
    assume: Annotated[float, Interval(ge=0, le=1)] | None = None,
    most: Annotated[int, Interval(ge=1, le=2000)] = 200,
    sessions: Annotated[int, Interval(ge=1, le=1000)] = 10,
) -> CommandOutput:
    """Say which trials would settle a verdict, and write their sheet."""
    from datetime import UTC, datetime

    from simgate.evidence.decisions import PastDecisions
    from simgate.evidence.history import read_waivers
    from simgate.fleet.store import FleetStore
    from simgate.fleet.summary import IngestSummary, unrun_rows
    from simgate.gate.planning.plan import Planner
    from simgate.gate.planning.sheet import trial_sheet
    from simgate.gate.sheets import check_sheets
    from simgate.gate.starts import paired_requests
    from simgate.gate.trial_series import is_fresh
    from simgate.gate.validity.records import Validity
    from simgate.policies.lineup import Lineups
    from simgate.rollout.runner import roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.scenarios.suite import Suite
    from simgate.workspace.folder import ResultPaths

    today = datetime.now(UTC).date()
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"--out takes a file that ends in .csv. Found '{out.name}'.")
    decision, settings = _last_decision(workspace, candidate), workspace.settings
    files, store = ResultPaths(workspace.decisions / decision.id), FleetStore(workspace.fleet)
    trials = store.trials()
    suite, lineups, validity = Suite.read(files.suite), Lineups.read(files.lineup), Validity.read(files.validity)
    planner, plans = (
        Planner(suite, trials, PastDecisions(workspace).history(), settings, today, assume, most, sessions),
        [],
    )
    for lineup in lineups.tasks if decision.verdict != "hold" else ():
        orders = paired_requests(suite, lineup, settings.gate.trials)
        paired = roll_out(workspace, orders, find_runtime(workspace, lineup.task), settings.rollout).episodes
        plans.append(planner.plan(lineup, validity.of_task(lineup.task), paired))
    steps, sheet = [step for one in plans for step in one.steps if validate or step.purpose == "verdict"], None
    if steps:
        given = set(trials.filter(is_fresh(today, settings.gate.trials), origin="real")["start_id"])
        text = trial_sheet(workspace, steps, lineups, suite, given, today, sessions)
        sheet = _save(text, out, workspace.root / "plans" / f"{decision.candidate.name}-{today}.csv")
    stops = [
        c
        for c in decision.checks
        if c.status == "hold" or (c.status == "insufficient" and c.kind not in ("trials", "score", "sheet"))
    ]
    sheets = check_sheets(trials, decision.candidate.sha256, unrun_rows(store.receipts), read_waivers(workspace))
    stops += (check for check in sheets if check.status == "insufficient")
    document = {
        **decision.model_dump(mode="json", include={"verdict", "demonstration"}),
        "decision": decision.id,
        "candidate": decision.candidate.name,
        "trials": sum(step.trials for step in steps),
        "tasks": [one.model_dump(mode="json", exclude={"steps": {"__all__": {"starts"}}}) for one in plans],
        "other": [{"name": check.name, "reason": check.reason, "next": _next(check, decision)} for check in stops],
        "sheet": sheet and str(sheet),
    }
    lines = list(_shown(decision, plans, stops, validate))
    if len(store.receipts) > IngestSummary.read(files.intake).files:
        lines.insert(
            1, "Files have come in since. Their trials count here, but the simulator's level is that decision's."
        )
    if sheet:
        lines.append(printable(f"Sheet: {sheet}"))
        lines.append(
            f"Run its {count(sum(step.trials for step in steps), 'trial')} from the top, fill them in, "
            "and take it in with `simgate ingest`."
        )
        lines.append(
            "Run each of its sessions on another robot or day, and fill in `date` and `robot`. The gate goes by those."
        )
    return CommandOutput(document, lines)


def _last_decision(workspace: WorkspaceFolder, candidate: str | None) -> "Decision":
    from simgate.evidence.decisions import PastDecisions
    from simgate.gate.decision import Decision
    from simgate.policies.checkpoints import find_checkpoint, read_checkpoints

    checkpoints, decisions = read_checkpoints(workspace), PastDecisions(workspace).decisions
    if decisions and not candidate:  # The last run may have repeated an earlier decision.
        last = Decision.read(workspace.results.decision) if workspace.results.decision.is_file() else decisions[-1]
        candidate = last.candidate.name
    sha256 = find_checkpoint(candidate, checkpoints).sha256 if candidate else None
    if not (found := [one for one in decisions if one.candidate.sha256 == sha256]):
        named = f" --candidate {candidate}" if candidate else ""
        raise InputError(
            f"A plan starts from a decision{f' on {candidate} as it now is' * bool(candidate)}, and there "
            f"is none. Run `simgate run{named}` first."
        )
    return found[-1]


def _save(text: bytes, out: Path | None, usual: Path) -> Path:
    """A file that is there may have been filled in, so it is never replaced."""
    from simgate.workspace.storage import write_atomic

    path, number = out or usual, 1
    while path.exists() and (path.is_dir() or path.read_bytes() != text):
        if out:
            raise InputError(f"--out: {out} is there already, and may hold results. Name another file.")
        path = usual.with_stem(f"{usual.stem}-{(number := number + 1)}")
    write_atomic(path, text)
    return path


def _next(check: "Check", decision: "Decision") -> str | None:
    """For a rate in the simulator that its episodes left open. The other checks' reasons say what to do."""
    from simgate.gate.planning.simulator import episodes_to_settle

    if (
        check.status != "insufficient"
        or check.kind not in ("success", "violations")
        or not (check.rate and check.threshold)
    ):
        return None
    if (
        check.rate.errors
        or not check.rate.finished
        or check.rate.lower >= check.threshold
        or check.rate.upper <= check.threshold
    ):
        return None
    needed = episodes_to_settle(check.rate, check.threshold, decision.settings.confidence)
    return f"At that rate it takes {needed:,} episodes or so, under `episodes` in its scenario." if needed else None


def _shown(
    decision: "Decision", plans: Sequence["TaskPlan"], stops: Sequence["Check"], validate: bool
) -> Iterator[str]:
    yield f"{decision.candidate.name}: {decision.label}, in the decision {decision.id}."
    if decision.demonstration and plans:
        yield "Its trials are synthetic, so this plans real ones from the start."
    if stops:
        yield "No trial will mend these:" if decision.verdict == "hold" else "Besides its trials:"
    for check in stops[:SHOWN]:
        yield hanging(check.status, " ".join(filter(None, (check.reason, _next(check, decision)))), 14, check.status)
    if len(stops) > SHOWN:
        yield f"  and {len(stops) - SHOWN:,} more in the report"
    for one in plans:
        if steps := [step for step in one.steps if validate or step.purpose == "verdict"]:
            yield from table(
                ("task", "checkpoint", "stratum", "more trials", "for the"),
                [(s.task, s.checkpoint, s.stratum, s.trials, s.purpose) for s in steps],
            )
        yield from (hanging("", f"{one.task}: " * (len(plans) > 1) + text, 0) for text in one.advice)
        if one.level_chance is not None and not validate:
            yield "  --validate puts those on the sheet too."
