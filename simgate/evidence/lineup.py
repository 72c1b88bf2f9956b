"""Which checkpoint is the candidate, and which the baseline."""

from collections.abc import Sequence

from simgate.errors import InputError
from simgate.evidence.aliases import Aliases, told
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.tracking import MlflowTracking, RegisteredCheckpoint
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoints
from simgate.policies.lineup import Lineup, Lineups, doing
from simgate.system.text import some
from simgate.tasks.registry import tasks_of
from simgate.tasks.zoo import ZOO
from simgate.workspace.folder import WorkspaceFolder

NO_BASELINE = "none"


def choose_candidate(workspace: WorkspaceFolder, name: str | None, checkpoints: list[Checkpoint]) -> Checkpoint:
    """The one named here or in params.yaml, or else the only one."""
    if name := name or workspace.settings.candidate:
        return find_checkpoint(name, checkpoints)
    if not checkpoints:
        raise InputError(next_steps(workspace))
    if len(checkpoints) > 1:
        names = some([checkpoint.name for checkpoint in checkpoints], 10)
        raise InputError(f"Name the candidate, in params.yaml or with --candidate. Choose from: {names}.")
    return checkpoints[0]


def next_steps(workspace: WorkspaceFolder) -> str:
    own = [name for name in tasks_of(workspace) if name not in ZOO]
    task = (
        "Describe your task in tasks/NAME/task.yaml, with the `kind` isaaclab, mujoco, gymnasium or batched. Or use "
        f"{some(list(ZOO))}."
    )
    steps = [
        *([] if own else [task]),
        f"Add a checkpoint: `simgate checkpoints add POLICY --task {own[0] if own else 'NAME'} --observations A,B`.",
        f"Write scenarios/nominal.yaml, with `id: nominal`, `task: {own[0] if own else 'NAME'}` and "
        "`mirrors: nominal`.",
        "Take in its real trials: `simgate ingest TRIALS.csv`.",
    ]
    listed = "".join(f"\n  {number}. {step}" for number, step in enumerate(steps, 1))
    return (
        f"The workspace has no checkpoint yet. Next:{listed}\n"
        "For a simulator that simgate does not run, start from `simgate results import TABLE`. `simgate "
        "doctor` checks each step."
    )


def choose_lineups(workspace: WorkspaceFolder, candidate_name: str | None, ledger: Ledger | None = None) -> Lineups:
    aliases = Aliases((ledger or open_ledger(workspace)).believed())
    checkpoints = read_checkpoints(workspace)
    candidate, named = choose_candidate(workspace, candidate_name, checkpoints), workspace.settings.baseline
    try:
        baselines = [find_checkpoint(name, checkpoints) for name in named if name != NO_BASELINE]
    except InputError as error:
        raise InputError(f"params.yaml: baseline: {error}") from error
    lineups = []
    for task in candidate.tasks:
        everyone = doing(task, checkpoints)
        baseline = (
            next(iter(doing(task, baselines)), None) if named else _production(workspace, aliases, task, everyone)
        )
        if named and not baseline and NO_BASELINE not in named:
            raise InputError(
                f"params.yaml: baseline: {some(list(named))} does not do the task {task}. List another, or `none`."
            )
        # The alias lives in MLflow, which by default is a file that a new clone of the workspace lacks.
        lost = None if baseline or named else _last_production(workspace, task)
        by_alias, approval = bool(baseline and not named), aliases.production(task)
        override = (
            f"The checkpoint in production did not ship. {told(approval)}" if approval and approval.overrides else None
        )
        lineups.append(
            Lineup(
                candidate=candidate.on(task),
                baseline=baseline,
                by_alias=by_alias,
                lost_baseline=lost,
                override=override,
                revoked=told(revoked) if (revoked := aliases.revoked.get(candidate.sha256)) else None,
                checkpoints=everyone,
            )
        )
    for checkpoint in {
        one.sha256: one for lineup in lineups for one in (lineup.candidate, lineup.baseline) if one
    }.values():
        checkpoint.check_fits(workspace)
    return Lineups(tasks=tuple(lineups), checkpoints=tuple(checkpoints))


def baseline_name(workspace: WorkspaceFolder) -> str | None:
    """The first, as params.yaml or the last run has it, which spares a command the wait for MLflow."""
    if named := workspace.settings.baseline:
        return next((name for name in named if name != NO_BASELINE), None)
    last = Lineups.read(workspace.results.lineup).tasks if workspace.results.lineup.is_file() else ()
    return next((one.baseline.name for one in last if one.baseline and one.by_alias), None)


def _last_production(workspace: WorkspaceFolder, task: str) -> str | None:
    records = map(Lineups.read, sorted(workspace.decisions.glob("[0-9]*/lineup.json"), reverse=True))
    lineups = (one for record in records for one in record.tasks if one.task == task)
    return next((one.baseline.name for one in lineups if one.by_alias and one.baseline), None)


def _production(
    workspace: WorkspaceFolder, aliases: Aliases, task: str, checkpoints: Sequence[Checkpoint]
) -> Checkpoint | None:
    """MLflow's alias counts only until the task's first approval."""
    approval = aliases.production(task)
    production = RegisteredCheckpoint(approval.candidate, approval.sha256) if approval else None
    if (production := production if task in aliases.approvals else MlflowTracking(workspace).production(task)) is None:
        return None
    for checkpoint in checkpoints:
        if checkpoint.sha256 == production.sha256:
            return checkpoint
    raise InputError(
        f"The alias `production` is on {production.name}, whose content no checkpoint in the workspace has. "
        "Add it with `simgate checkpoints add`, or name a baseline in params.yaml."
    )
