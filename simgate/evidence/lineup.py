"""Which checkpoint is the candidate, and which the baseline."""

from simgate.errors import InputError
from simgate.evidence.tracking import Tracking
from simgate.policies.checkpoints import Checkpoint, Lineup, find_checkpoint, read_checkpoints
from simgate.text import some
from simgate.workspace import Workspace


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
    return Lineup(candidate=candidate, baseline=baseline, checkpoints=tuple(checkpoints))


def _choose_baseline(workspace: Workspace, task: str, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    if name := workspace.settings.baseline:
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
