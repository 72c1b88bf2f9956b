"""Which checkpoint is the candidate, and which the baseline."""

from simgate.errors import InputError
from simgate.evidence.tracking import Tracking
from simgate.policies.checkpoints import Checkpoint, Lineup, find_checkpoint, read_checkpoints
from simgate.text import some
from simgate.workspace import Workspace

NO_BASELINE = "none"


def choose_candidate(workspace: Workspace, name: str | None, checkpoints: list[Checkpoint]) -> Checkpoint:
    """The one named here or in params.yaml, or else the only one."""
    if name := name or workspace.settings.candidate:
        return find_checkpoint(name, checkpoints)
    if not checkpoints:
        raise InputError("The workspace has no checkpoint yet. Add one with `simgate checkpoints add`.")
    if len(checkpoints) > 1:
        names = some([checkpoint.name for checkpoint in checkpoints], 10)
        raise InputError(f"Name the candidate, in params.yaml or with --candidate. Choose from: {names}.")
    return checkpoints[0]


def choose_lineup(workspace: Workspace, candidate_name: str | None) -> Lineup:
    checkpoints = read_checkpoints(workspace.checkpoints, workspace.root)
    candidate = choose_candidate(workspace, candidate_name, checkpoints)
    baseline = _choose_baseline(workspace, candidate.task, checkpoints)
    for checkpoint in filter(None, (candidate, baseline)):
        checkpoint.check_loads(workspace.root)
    # The alias lives in MLflow, which by default is a file that a new clone of the workspace lacks.
    lost = None if baseline or workspace.settings.baseline else _last_production(workspace, candidate.task)
    return Lineup(
        candidate=candidate,
        baseline=baseline,
        by_alias=bool(baseline and not workspace.settings.baseline),
        lost_baseline=lost,
        checkpoints=tuple(checkpoints),
    )


def baseline_name(workspace: Workspace) -> str | None:
    """As params.yaml or the last run has it, which spares a command the wait for MLflow."""
    if name := workspace.settings.baseline:
        return None if name == NO_BASELINE else name
    last = Lineup.read(workspace.results.lineup) if workspace.results.lineup.is_file() else None
    return last.baseline.name if last and last.baseline and last.by_alias else None


def _last_production(workspace: Workspace, task: str) -> str | None:
    lineups = map(Lineup.read, sorted(workspace.decisions.glob("[0-9]*/lineup.json"), reverse=True))
    return next(
        (one.baseline.name for one in lineups if one.by_alias and one.baseline and one.baseline.task == task), None
    )


def _choose_baseline(workspace: Workspace, task: str, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    if (name := workspace.settings.baseline) == NO_BASELINE:
        return None
    if name:
        try:
            baseline = find_checkpoint(name, checkpoints)
        except InputError as error:
            raise InputError(f"params.yaml: baseline: {error}") from error
        if baseline.task != task:
            raise InputError(f"The baseline {name} is for the task {baseline.task}, and the candidate for {task}.")
        return baseline
    if (production := Tracking(workspace).production(task)) is None:
        return None
    for checkpoint in checkpoints:
        if checkpoint.sha256 == production.sha256:
            return checkpoint
    raise InputError(
        f"MLflow's alias `production` is on {production.name}, whose content no checkpoint in the workspace has. "
        "Add it with `simgate checkpoints add`, or name a baseline in params.yaml."
    )
