"""The sheet on which planned trials are run. `ingest` reads it back."""

import csv
import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import count, islice

import numpy as np

from simgate.errors import SimgateError
from simgate.faults.base import Draw
from simgate.gate.planning.plan import PlanStep
from simgate.gate.sheets import trial_id
from simgate.gate.starts import mirrors, start_id, start_seed
from simgate.gate.trial_series import PLANNED_SESSION
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.monitors import EpisodeError
from simgate.rollout.loop.traces import TRUE, TracedOutcome
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.draws import draw
from simgate.scenarios.suite import Suite
from simgate.system.hashing import hash_value
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.settings import SUCCESS

_WIDEST = 16
"""Nobody sets up a longer observation, such as a scan, by hand."""


@dataclass(frozen=True)
class _Trial:
    step: PlanStep
    checkpoint: Checkpoint
    seed: int
    draw: Draw | None
    """None where no scenario that simgate runs mirrors its stratum."""


def trial_sheet(
    workspace: WorkspaceFolder,
    steps: Sequence[PlanStep],
    lineups: Lineups,
    suite: Suite,
    given: Collection[str],
    today: date,
    sessions: int,
) -> bytes:
    """`given` are the starts of the trials on record. It shows no simulated outcome, which could sway an operator."""
    trials, rows = [one for step in steps for one in _trials(step, lineups, suite, given)], []
    for lineup in lineups.tasks:
        of_task = [trial for trial in trials if trial.step.task == lineup.task]
        for trial, start in zip(of_task, _starts(workspace, lineup.candidate, of_task), strict=True):
            names = {"checkpoint": trial.checkpoint.name, "task": lineup.task, "stratum": trial.step.stratum}
            known = {"start_id": start_id(trial.seed), "checkpoint_sha256": trial.checkpoint.sha256}
            rows.append({"trial": hash_value([str(today), trial.seed]), **names, **start, **known})
    rows.sort(key=lambda row: row["trial"])  # By a hash, so that no drift of the cell falls on one checkpoint.
    sheet, rules = hash_value([row["trial"] for row in rows]), workspace.settings.gate.trials
    sessions = min(sessions, len(rows))
    for place, row in enumerate(rows):
        row["trial"] = trial_id(sheet, rules, len(rows), place + 1)
        row["session"] = f"{PLANNED_SESSION}{place * sessions // len(rows) + 1:02}"
    measures = [SUCCESS, *(f"score_{name}" for name in rules.scores)]
    blanks = [*measures[not rules.needs_success :], "failure_code", "date", "robot", "notes"]
    conditions = sorted({key for row in rows for key in row if key.startswith("start ")})
    text, first, last = (
        io.StringIO(),
        ["trial", "checkpoint", "task", "stratum", "session"],
        ["start_id", "checkpoint_sha256"],
    )
    writer = csv.DictWriter(text, [*first, *conditions, *blanks, *last])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig")


def _trials(step: PlanStep, lineups: Lineups, suite: Suite, given: Collection[str]) -> list[_Trial]:
    checkpoint = next(one for one in lineups.checkpoints if one.name == step.checkpoint)
    scenario = mirrors(suite.of_task(step.task)).get(step.stratum)
    seeds = (
        start_seed(checkpoint.sha256, f"{step.task}/{step.stratum}", scenario, place)
        for place in step.starts or count()
    )
    wanted = islice((seed for seed in seeds if step.starts or start_id(seed) not in given), step.trials)
    return [_Trial(step, checkpoint, seed, draw(scenario.fault_specs, seed) if scenario else None) for seed in wanted]


def _starts(workspace: WorkspaceFolder, candidate: Checkpoint, trials: Sequence[_Trial]) -> list[dict[str, str]]:
    """For each: its faults' values, and what the task truly shows at first, where that differs between the trials."""
    found, drawn = [dict[str, str]() for _ in trials], {place: one.draw for place, one in enumerate(trials) if one.draw}
    if not drawn:
        return found
    spec, runtime = tasks_of(workspace)[candidate.task].spec, find_runtime(workspace, candidate.task)
    wanted = [Episode(candidate, replace(one, time_limit_s=spec.period_s)) for one in drawn.values()]
    names, firsts = [name for name, width in spec.observations.items() if width <= _WIDEST], {}
    for index, result in dispatch_episodes(wanted, runtime, workspace.settings.rollout, workspace, "all"):
        if isinstance(result, EpisodeError):
            raise SimgateError(f"The simulator could not give a trial its start: {result.error}")
        assert isinstance(result, TracedOutcome)
        firsts[list(drawn)[index]] = {name: result.trace[TRUE + name][0].round(3) + 0.0 for name in names}
    varied = [name for name in names if np.ptp([first[name] for first in firsts.values()], axis=0).any()]
    for place, one in drawn.items():
        for name in varied:
            header = f"start {name}" + (f" ({spec.units[name]})" if name in spec.units else "")
            # In brackets, a list that begins with a minus is no formula to a spreadsheet.
            found[place][header] = f"[{' '.join(f'{value:g}' for value in firsts[place][name])}]"
        faults = (
            f"{fault.name} on {fault.target}: "
            f"{', '.join(f'{key} {value:.3g}' for key, value in fault.values.items()) or fault.option[:20]}"
            for fault in one.faults
        )
        found[place] |= {"start with": "; ".join(faults)} if one.faults else {}
    return found
