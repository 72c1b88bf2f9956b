"""`simgate plan`: say which real trials would settle a verdict, and write their sheet."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.errors import InputError
from simgate.system.text import count, printable
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

if TYPE_CHECKING:
    import polars as pl

    from simgate.fleet.store import FleetStore
    from simgate.gate.checks.check import Check
    from simgate.gate.decision import Decision
    from simgate.gate.planning.family_plan import FamilyPlan
    from simgate.gate.planning.plan import Planner, TaskPlan
    from simgate.gate.planning.whole import AnyPlan
    from simgate.gate.validity.records import Validity
    from simgate.policies.lineup import Lineups

_CHECKS_OF_TRIALS = ("trials", "score", "floor", "sheet")


def plan(
    workspace: WorkspaceFolder,
    *,
    candidate: str | None = None,
    out: Path | None = None,
    validate: bool = False,
    assume: Annotated[float, Range(0, 1)] | None = None,
    most: Annotated[int, Range(1, 2000)] = 200,
    sessions: Annotated[int, Range(1, 1000)] = 10,
) -> CommandOutput:
    """Say which real trials would settle the candidate's last decision, and write a sheet of them to fill in.

    Args:
        candidate: The checkpoint to plan for. Default: that of the last decision.
        out: The .csv sheet to write. It never replaces a file. Default: a file in plans/.
        validate: Add the trials of other checkpoints that could raise the simulator's level.
        assume: The true rate to assume, from 0 to 1. Default: what the evidence suggests.
        most: The most trials to consider in one stratum.
        sessions: Spread the trials over this many sessions, each on another robot or day.
    """
    from simgate.commands import plan_text
    from simgate.evidence.decisions import PastDecisions
    from simgate.fleet.store import FleetStore
    from simgate.fleet.summary import IngestSummary
    from simgate.gate.planning.plan import Planner
    from simgate.gate.planning.sheet import trial_sheet
    from simgate.gate.planning.whole import chance_to_ship
    from simgate.gate.trial_series import is_fresh
    from simgate.gate.validity.records import Validity
    from simgate.policies.lineup import Lineups
    from simgate.scenarios.suite import Suite

    today = datetime.now(UTC).date()
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"--out takes a file that ends in .csv. Found '{out.name}'.")
    decision = _last_decision(workspace, candidate)
    settings = workspace.settings
    store = FleetStore(workspace.fleet)
    trials = store.trials()
    files = ResultPaths(workspace.decisions / decision.id)
    suite = Suite.read(files.suite)
    lineups = Lineups.read(files.lineup)
    validity = Validity.read(files.validity)
    history = PastDecisions(workspace).history()
    planner = Planner(suite, trials, history, settings, today, assume, most, sessions)

    families: list[FamilyPlan] = []
    tasks: list[TaskPlan] = []
    if decision.verdict != "hold":  # No trial can lift a hold.
        families, tasks = _plan_trials(workspace, planner, lineups, validity)
    plans: list[AnyPlan] = [*families, *tasks]
    steps = [step for trial_plan in plans for step in trial_plan.steps if validate or step.is_of_candidate]
    trial_count = sum(step.trials for step in steps)

    sheet = None
    if steps:
        used_starts = set(trials.filter(is_fresh(today, settings.gate.trials), origin="real")["start_id"])
        content = trial_sheet(workspace, steps, lineups, suite, used_starts, today, sessions)
        sheet = _save_sheet(content, out, workspace.root / "plans" / f"{decision.candidate.name}-{today}.csv")
    blockers = _other_blockers(workspace, decision, store, trials)
    chance = chance_to_ship(plans, blockers)

    without_starts = {"steps": {"__all__": {"starts"}}}
    document = {
        **decision.model_dump(mode="json", include={"verdict", "demonstration"}),
        "decision": decision.id,
        "candidate": decision.candidate.name,
        **chance.model_dump(),
        "trials": trial_count,
        "tasks": [task.model_dump(mode="json", exclude=without_starts) for task in tasks],
        "families": [family.model_dump(mode="json", exclude=without_starts) for family in families],
        "other": [
            {"name": check.name, "reason": check.reason, "next": plan_text.episode_advice(check, decision)}
            for check in blockers
        ],
        "sheet": str(sheet) if sheet else None,
    }
    lines = [f"{decision.candidate.name}: {decision.label}, in the decision {decision.id}."]
    lines += plan_text.chance_lines(chance, plans, is_assumed=assume is not None)
    if len(store.receipts) > IngestSummary.read(files.ingest_summary).files:
        lines.append("Files have come in since. Their trials count here, but the simulator's level is that decision's.")
    if decision.demonstration and plans:
        lines.append("Its trials are synthetic, so this plans real ones from the start.")
    lines += plan_text.blocker_lines(blockers, decision)
    lines += plan_text.plan_lines(families, tasks, validate)
    if sheet:
        lines += [
            printable(f"Sheet: {sheet}"),
            f"Run its {count(trial_count, 'trial')} from the top, fill them in, and give it to `simgate ingest`.",
            "Run each of its sessions on another robot or day, and fill in `date` and `robot`. The gate goes by those.",
        ]
    return CommandOutput(document, lines)


def _last_decision(workspace: WorkspaceFolder, candidate: str | None) -> "Decision":
    """Return the latest decision on the candidate's current content. The default candidate is that of the last run."""
    from simgate.evidence.decisions import PastDecisions
    from simgate.gate.decision import Decision
    from simgate.policies.checkpoints import find_checkpoint, read_checkpoints

    checkpoints = read_checkpoints(workspace)
    decisions = PastDecisions(workspace).decisions
    if decisions and not candidate:
        # The last run may have repeated an earlier decision, so its result file is preferred to the ledger's end.
        result_file = workspace.results.decision
        last = Decision.read(result_file) if result_file.is_file() else decisions[-1]
        candidate = last.candidate.name
    if not candidate:
        raise InputError("A plan starts from a decision, and there is none. Run `simgate run` first.")

    sha256 = find_checkpoint(candidate, checkpoints).sha256
    for decision in reversed(decisions):
        if decision.candidate.sha256 == sha256:
            return decision
    raise InputError(
        f"A plan starts from a decision on {candidate} as it now is, and there is none. "
        f"Run `simgate run --candidate {candidate}` first."
    )


def _plan_trials(
    workspace: WorkspaceFolder, planner: "Planner", lineups: "Lineups", validity: "Validity"
) -> "tuple[list[FamilyPlan], list[TaskPlan]]":
    """Plan each family, and each task that is gated alone."""
    from simgate.gate.families import families_of
    from simgate.gate.planning.family_plan import plan_family
    from simgate.gate.starts import paired_requests
    from simgate.rollout.runner import roll_out
    from simgate.rollout.runtime import find_runtime
    from simgate.rollout.table import EPISODES

    gate = workspace.settings.gate
    candidate = lineups.candidate
    if any(gate.family_of(result.task) != result.family for result in validity.tasks):
        raise InputError(
            "gate.families or gate.critical_tasks has changed since the last decision, and the simulator's level "
            f"depends on them. Run `simgate run --candidate {candidate.name}` first."
        )
    families = [plan_family(planner, family, candidate, validity) for family in families_of(candidate.tasks, gate)]

    tasks = []
    for lineup in lineups.tasks:
        if gate.family_of(lineup.task):
            continue
        paired_episodes = EPISODES.of()
        requests = paired_requests(planner.suite, lineup, gate.trials)
        if requests:
            runtime = find_runtime(workspace, lineup.task)
            paired_episodes = roll_out(workspace, requests, runtime, workspace.settings.rollout).episodes
        tasks.append(planner.plan(lineup, validity.of_task(lineup.task), paired_episodes))
    return families, tasks


def _save_sheet(content: bytes, out: Path | None, default_path: Path) -> Path:
    """Write the sheet, and return its path. A different file is never replaced, since it may have been filled in."""
    from simgate.workspace.storage import write_atomic

    path = out or default_path
    number = 1
    while path.exists() and (path.is_dir() or path.read_bytes() != content):
        if out:
            raise InputError(f"--out: {out} is there already, and may contain results. Name another file.")
        number += 1
        path = default_path.with_stem(f"{default_path.stem}-{number}")
    write_atomic(path, content)
    return path


def _other_blockers(
    workspace: WorkspaceFolder, decision: "Decision", store: "FleetStore", trials: "pl.DataFrame"
) -> "list[Check]":
    """Return the checks that block `ship` and that the planned trials will not settle."""
    from simgate.evidence.git_history import read_waivers
    from simgate.fleet.summary import last_unrun_ids
    from simgate.gate.sheets import check_grouping, check_sheets

    blockers = [
        check
        for check in decision.checks
        if check.status == "hold" or (check.status == "insufficient" and check.kind not in _CHECKS_OF_TRIALS)
    ]
    # The sheets are checked afresh, since trials may have come in after the decision.
    waivers = read_waivers(workspace)
    sheet_checks = [
        *check_sheets(trials, decision.candidate.sha256, last_unrun_ids(store.receipts), waivers),
        *check_grouping(trials, decision.candidate, workspace.settings.gate, waivers),
    ]
    blockers += [check for check in sheet_checks if check.status == "insufficient"]
    return blockers
