"""Choose the candidate, and the baseline that it is compared with on each task."""

from collections.abc import Sequence
from functools import cache, partial

from simgate.errors import InputError
from simgate.evidence.aliases import Aliases, describe_approval
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.tracking import MlflowTracking, RegisteredCheckpoint
from simgate.gate.families import refuse_unclear_families
from simgate.policies.checkpoints import Checkpoint, find_checkpoint, read_checkpoints
from simgate.policies.lineup import Lineup, Lineups, checkpoints_for_task
from simgate.system.text import short_list
from simgate.tasks.registry import tasks_of
from simgate.tasks.zoo import ZOO
from simgate.workspace.folder import WorkspaceFolder

NO_BASELINE = "none"


def choose_candidate(workspace: WorkspaceFolder, name: str | None, checkpoints: list[Checkpoint]) -> Checkpoint:
    """Return the checkpoint called `name`, or else params.yaml's candidate, or else the only checkpoint."""
    name = name or workspace.settings.candidate
    if name:
        return find_checkpoint(name, checkpoints)
    if not checkpoints:
        raise InputError(first_steps_message(workspace))
    if len(checkpoints) > 1:
        names = short_list([checkpoint.name for checkpoint in checkpoints], 10)
        raise InputError(f"Name the candidate, in params.yaml or with --candidate. Choose from: {names}.")
    return checkpoints[0]


def first_steps_message(workspace: WorkspaceFolder) -> str:
    """Return the instructions for setting up a workspace that has no checkpoint yet."""
    workspace_tasks = [name for name in tasks_of(workspace) if name not in ZOO]
    task = workspace_tasks[0] if workspace_tasks else "NAME"
    steps = []
    if not workspace_tasks:
        steps.append(
            "Describe your task in tasks/NAME/task.yaml, with the `kind` isaaclab, mujoco, gymnasium or batched. "
            f"Or use {short_list(list(ZOO))}."
        )
    steps += [
        f"Add a checkpoint: `simgate checkpoints add POLICY --task {task} --observations A,B`.",
        f"Write scenarios/nominal.yaml, with `id: nominal`, `task: {task}` and `mirrors: nominal`.",
        "Ingest its real trials: `simgate ingest TRIALS.csv`.",
    ]
    numbered_steps = "".join(f"\n  {number}. {step}" for number, step in enumerate(steps, 1))
    return (
        f"The workspace has no checkpoint yet. Next:{numbered_steps}\n"
        "For a simulator that simgate does not run, start from `simgate results import TABLE`. "
        "`simgate doctor` checks each step."
    )


def choose_lineups(workspace: WorkspaceFolder, candidate_name: str | None, ledger: Ledger | None = None) -> Lineups:
    """Choose the candidate, and a baseline for each of its tasks.

    The baseline comes from params.yaml. If that names none, it is the checkpoint in production.
    """
    ledger = ledger or open_ledger(workspace)
    aliases = Aliases(ledger.trusted_records())
    checkpoints = read_checkpoints(workspace)
    candidate = choose_candidate(workspace, candidate_name, checkpoints)
    refuse_unclear_families(workspace.settings.gate, list(tasks_of(workspace)))
    baseline_names = workspace.settings.baseline
    baselines = _find_baselines(baseline_names, checkpoints)

    revocation = aliases.revoked.get(candidate.sha256)
    last_production_names = cache(partial(_last_production_names, workspace))
    lineups = []
    for task in candidate.tasks:
        task_checkpoints = checkpoints_for_task(task, checkpoints)
        lost_baseline = None
        if baseline_names:
            baseline = _named_baseline(task, baseline_names, baselines)
        else:
            baseline = _production_checkpoint(workspace, aliases, task, task_checkpoints)
            if not baseline:
                # The alias lives in MLflow, which by default is a file that a new clone of the workspace lacks.
                lost_baseline = last_production_names().get(task)
        lineups.append(
            Lineup(
                candidate=candidate.for_task(task),
                baseline=baseline,
                by_alias=baseline is not None and not baseline_names,
                lost_baseline=lost_baseline,
                override=_describe_override(aliases, task),
                revoked=describe_approval(revocation) if revocation else None,
                checkpoints=task_checkpoints,
            )
        )
    _check_checkpoints_fit(workspace, lineups)
    return Lineups(tasks=tuple(lineups), checkpoints=tuple(checkpoints))


def baseline_of_task(workspace: WorkspaceFolder, task: str, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    """Return the baseline that a run would choose for one task."""
    baseline_names = workspace.settings.baseline
    if baseline_names:
        return _named_baseline(task, baseline_names, _find_baselines(baseline_names, checkpoints))
    aliases = Aliases(open_ledger(workspace).trusted_records())
    return _production_checkpoint(workspace, aliases, task, checkpoints_for_task(task, checkpoints))


def baseline_name(workspace: WorkspaceFolder) -> str | None:
    """Return the first baseline's name from params.yaml or the last run, which spares a command the wait for MLflow."""
    baseline_names = workspace.settings.baseline
    if baseline_names:
        return next((name for name in baseline_names if name != NO_BASELINE), None)
    if not workspace.results.lineup.is_file():
        return None
    for lineup in Lineups.read(workspace.results.lineup).tasks:
        if lineup.baseline and lineup.by_alias:
            return lineup.baseline.name
    return None


def _find_baselines(names: Sequence[str], checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    try:
        return [find_checkpoint(name, checkpoints) for name in names if name != NO_BASELINE]
    except InputError as error:
        raise InputError(f"params.yaml: baseline: {error}") from error


def _named_baseline(task: str, names: Sequence[str], baselines: Sequence[Checkpoint]) -> Checkpoint | None:
    """Return the first of params.yaml's baselines that does the task, or None if the list allows `none`."""
    task_baselines = checkpoints_for_task(task, baselines)
    if task_baselines:
        return task_baselines[0]
    if NO_BASELINE in names:
        return None
    raise InputError(
        f"params.yaml: baseline: {short_list(list(names))} does not do the task {task}. List another, or `none`."
    )


def _production_checkpoint(
    workspace: WorkspaceFolder, aliases: Aliases, task: str, checkpoints: Sequence[Checkpoint]
) -> Checkpoint | None:
    """Return the checkpoint in production. MLflow's alias counts only until the task's first approval."""
    if task in aliases.approvals:
        approval = aliases.production(task)
        production = RegisteredCheckpoint(approval.candidate, approval.sha256) if approval else None
    else:
        production = MlflowTracking(workspace).production(task)
    if production is None:
        return None

    for checkpoint in checkpoints:
        if checkpoint.sha256 == production.sha256:
            return checkpoint
    raise InputError(
        f"The alias `production` is on {production.name}, whose content no checkpoint in the workspace has. "
        "Add it with `simgate checkpoints add`, or name a baseline in params.yaml."
    )


def _last_production_names(workspace: WorkspaceFolder) -> dict[str, str]:
    """Return, by task, the name of the baseline that the alias `production` last gave a decision."""
    names = {}
    for path in sorted(workspace.decisions.glob("[0-9]*/lineup.json")):
        for lineup in Lineups.read(path).tasks:
            if lineup.by_alias and lineup.baseline:
                names[lineup.task] = lineup.baseline.name
    return names


def _describe_override(aliases: Aliases, task: str) -> str | None:
    """Return a warning if the checkpoint in production was approved against its verdict."""
    approval = aliases.production(task)
    if approval and approval.overrides:
        return f"The checkpoint in production did not ship. {describe_approval(approval)}"
    return None


def _check_checkpoints_fit(workspace: WorkspaceFolder, lineups: Sequence[Lineup]) -> None:
    """Check the candidate and each distinct baseline once."""
    by_hash = {}
    for lineup in lineups:
        by_hash[lineup.candidate.sha256] = lineup.candidate
        if lineup.baseline:
            by_hash[lineup.baseline.sha256] = lineup.baseline
    for checkpoint in by_hash.values():
        checkpoint.check_fits(workspace)
