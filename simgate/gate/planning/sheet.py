"""Write the CSV sheet on which an operator records planned trials. `ingest` reads it back."""

import csv
import io
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from simgate.arrays import Floats
from simgate.errors import SimgateError
from simgate.faults.base import Draw, FaultDraw
from simgate.gate.families import Family, families_of
from simgate.gate.planning.order import Unordered, running_order
from simgate.gate.planning.plan import PlanStep
from simgate.gate.sheets import trial_id
from simgate.gate.starts import mirroring_scenarios, start_id, start_seed
from simgate.gate.trial_series import PLANNED_SESSION_PREFIX
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.loop.traces import TRUE_PREFIX, TracedOutcome
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import SUCCESS, GateSettings, TrialSettings

_MAX_OBSERVATION_WIDTH = 16
"""Nobody sets up a longer observation, such as a scan, by hand."""
_FIRST_COLUMNS = ("trial", "checkpoint", "task", "stratum", "session")
_LAST_COLUMNS = ("start_id", "checkpoint_sha256")


@dataclass(frozen=True)
class _PlannedTrial:
    step: PlanStep
    checkpoint: Checkpoint
    seed: int
    draw: Draw | None
    """None if no scenario that simgate runs mirrors the trial's stratum."""


def trial_sheet(
    workspace: WorkspaceFolder,
    steps: Sequence[PlanStep],
    lineups: Lineups,
    suite: Suite,
    used_starts: Collection[str],
    today: date,
    sessions: int,
) -> bytes:
    """Return a CSV file with a row for each planned trial, in blocks of one task, over at most `sessions` sessions.

    The start ids of the trials on record are passed in so that they are not handed out again. The sheet shows no
    simulated outcome, which could sway an operator.
    """
    trials = []
    for step in steps:
        trials += _planned_trials(step, lineups, suite, used_starts)

    gate = workspace.settings.gate
    rows = []
    places = []
    for lineup in lineups.tasks:
        task_trials = [trial for trial in trials if trial.step.task == lineup.task]
        starts = _describe_starts(workspace, lineup.candidate, task_trials)
        for trial, start_columns in zip(task_trials, starts, strict=True):
            row = {
                "checkpoint": trial.checkpoint.name,
                "task": lineup.task,
                "stratum": trial.step.stratum,
                "start_id": start_id(trial.seed),
                "checkpoint_sha256": trial.checkpoint.sha256,
            }
            rows.append(row | start_columns)
            family = gate.family_of(lineup.task)
            sample = family if family and trial.step.purpose != "follow-up" else lineup.task
            places.append(Unordered(lineup.task, sample, lot=hash_value([str(today), trial.seed])))

    sheet_hash = hash_value(sorted(place.lot for place in places))
    families = _families_by_checkpoint_and_task(lineups, gate)
    sheet_rows = []
    for number, (index, session) in enumerate(running_order(places, sessions, sheet_hash), 1):
        row = rows[index]
        row["trial"] = trial_id(
            sheet_hash, gate.trials, len(rows), number, families.get((row["checkpoint"], row["task"]))
        )
        row["session"] = f"{PLANNED_SESSION_PREFIX}{session + 1:02}"
        sheet_rows.append(row)
    return _to_csv(sheet_rows, gate.trials)


def _families_by_checkpoint_and_task(lineups: Lineups, settings: GateSettings) -> dict[tuple[str, str], Family]:
    """Return the family in which each checkpoint would be gated on each task. It has only the tasks that it does."""
    families: dict[tuple[str, str], Family] = {}
    for checkpoint in lineups.checkpoints:
        for family in families_of(checkpoint.tasks, settings):
            families |= {(checkpoint.name, task): family for task in family.tasks}
    return families


def _to_csv(rows: Sequence[Mapping[str, str]], rules: TrialSettings) -> bytes:
    """Write the rows, with blank columns for the operator to fill in."""
    start_columns = sorted({column for row in rows for column in row if column.startswith("start ")})
    blank_columns = [SUCCESS] if rules.needs_success else []
    blank_columns += [f"score_{name}" for name in rules.scores]
    blank_columns += ["failure_code", "date", "robot", "notes"]
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_FIRST_COLUMNS, *start_columns, *blank_columns, *_LAST_COLUMNS])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def _planned_trials(
    step: PlanStep, lineups: Lineups, suite: Suite, used_starts: Collection[str]
) -> list[_PlannedTrial]:
    """Return a step's trials: from the starts that it names, or else from the first that are not on record."""
    checkpoint = next(checkpoint for checkpoint in lineups.checkpoints if checkpoint.name == step.checkpoint)
    scenario = mirroring_scenarios(suite.of_task(step.task)).get(step.stratum)
    trials: list[_PlannedTrial] = []
    for index in step.starts or itertools.count():
        if len(trials) >= step.trials:
            break
        seed = start_seed(checkpoint.sha256, f"{step.task}/{step.stratum}", scenario, index)
        if step.starts or start_id(seed) not in used_starts:
            trial_draw = draw_episode(scenario.fault_specs, seed) if scenario else None
            trials.append(_PlannedTrial(step, checkpoint, seed, trial_draw))
    return trials


def _describe_starts(
    workspace: WorkspaceFolder, candidate: Checkpoint, trials: Sequence[_PlannedTrial]
) -> list[dict[str, str]]:
    """Return the columns that tell an operator how to set each trial up.

    They give its faults' values, and the true first value of each observation that differs between the trials.
    """
    columns: list[dict[str, str]] = [{} for _ in trials]
    draws = {index: trial.draw for index, trial in enumerate(trials) if trial.draw}
    if not draws:
        return columns
    spec = tasks_of(workspace)[candidate.task].spec
    names = [name for name, width in spec.observations.items() if width <= _MAX_OBSERVATION_WIDTH]
    observations = _first_observations(workspace, candidate, spec, draws, names) if names else {}

    for name in names:
        values = [observation[name] for observation in observations.values()]
        if not np.ptp(values, axis=0).any():
            continue
        header = f"start {name} ({spec.units[name]})" if name in spec.units else f"start {name}"
        for index in draws:
            numbers = " ".join(f"{value:g}" for value in observations[index][name])
            # In brackets, a list that begins with a minus is no formula to a spreadsheet.
            columns[index][header] = f"[{numbers}]"
    for index, trial_draw in draws.items():
        if trial_draw.faults:
            columns[index]["start with"] = "; ".join(_describe_fault(fault) for fault in trial_draw.faults)
    return columns


def _first_observations(
    workspace: WorkspaceFolder, candidate: Checkpoint, spec: TaskSpec, draws: Mapping[int, Draw], names: Sequence[str]
) -> dict[int, dict[str, Floats]]:
    """Run each draw for one tick, and return the true values of the named observations under the draw's key."""
    runtime = find_runtime(workspace, candidate.task)
    episodes = [Episode(candidate, replace(trial_draw, time_limit_s=spec.period_s)) for trial_draw in draws.values()]
    keys = list(draws)
    observations = {}
    for index, result in dispatch_episodes(episodes, runtime, workspace.settings.rollout, workspace, "all"):
        if isinstance(result, EpisodeError):
            raise SimgateError(f"The simulator could not give a trial its start: {result.error}")
        assert isinstance(result, TracedOutcome)
        # Adding 0.0 turns -0.0 into 0.0.
        observations[keys[index]] = {name: result.trace[TRUE_PREFIX + name][0].round(3) + 0.0 for name in names}
    return observations


def _describe_fault(fault: FaultDraw) -> str:
    values = ", ".join(f"{key} {value:.3g}" for key, value in fault.values.items())
    details = values or fault.option[:20]
    return f"{fault.name} on {fault.target}: {details}"
