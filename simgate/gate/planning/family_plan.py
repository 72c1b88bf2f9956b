"""Plan the next trials of a family of tasks: its sample, and the follow-up of each task that is flagged."""

from collections.abc import Iterator, Sequence

import numpy as np

from simgate.gate.checks.families import FamilyTrialChecks
from simgate.gate.families import Family, family_series, split_cell
from simgate.gate.history import hashes_in_trials
from simgate.gate.planning.family_forecast import LATER_SHEETS, FamilyChance, FamilyForecast
from simgate.gate.planning.family_simulator import LEAST_TRIALS_IN_A_CELL, plan_family_validation
from simgate.gate.planning.plan import Planner, PlanStep, about, without_trials
from simgate.gate.sheets import committed_family, committed_rules
from simgate.gate.trial_series import usable_trials
from simgate.gate.validity.families import assess_family
from simgate.gate.validity.records import FamilyValidity, TaskValidity, Validity
from simgate.policies.checkpoints import Checkpoint
from simgate.system.text import count, short_list
from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import RecordPart


class FamilyPlan(RecordPart):
    """The trials to run for one family, and what they are likely to show."""

    family: str
    tasks: tuple[str, ...]
    steps: tuple[PlanStep, ...]
    chance: FamilyChance
    flagged: tuple[str, ...]
    """The tasks whose trials have been under the floor, and which now need a bound of their own."""
    level_chance: float | None
    """The chance that the steps for the simulator raise its level to `gate`."""
    has_trials: bool
    """Whether the candidate has any real trial of the family that still counts."""
    advice: tuple[str, ...]

    @property
    def name(self) -> str:
        """The name of the family."""
        return self.family

    @property
    def passes_later(self) -> float:
        """The chance of a pass, with the trials that may follow the planned ones."""
        return self.chance.passes_later


def plan_family(planner: Planner, family: Family, candidate: Checkpoint, validity: Validity) -> FamilyPlan:
    """Plan one family. Synthetic trials count for nothing here."""
    joint = validity.of_family(family.name)
    members = [validity.of_task(task) for task in family.tasks]
    if joint.synthetic:
        members = [without_trials(member) for member in members]
        joint = assess_family(family.name, members, planner.settings.correlation)

    forecast = _forecast(planner, family, candidate, members, trusted=joint.level == "gate")
    outlook = forecast.outlook
    chance = forecast.chance()
    steps = []
    for cell, trials in sorted(outlook.missing.items()):
        task, stratum = split_cell(cell)
        purpose = "follow-up" if task in outlook.flagged_tasks else "verdict"
        steps.append(PlanStep(task=task, checkpoint=candidate.name, stratum=stratum, trials=trials, purpose=purpose))
    advice = list(_describe_chances(forecast, chance))

    simulator_steps, level_chance = _simulator_steps(planner, forecast, candidate, joint, members)
    if simulator_steps:
        advice.append(_describe_validation(family, simulator_steps, level_chance))
    return FamilyPlan(
        family=family.name,
        tasks=family.tasks,
        steps=(*steps, *simulator_steps),
        chance=chance,
        flagged=tuple(outlook.flagged_tasks),
        level_chance=level_chance if simulator_steps else None,
        has_trials=any(trials.fresh.any() for cells in forecast.series.values() for trials in cells.values()),
        advice=tuple(advice),
    )


def _forecast(
    planner: Planner, family: Family, candidate: Checkpoint, members: Sequence[TaskValidity], trusted: bool
) -> FamilyForecast:
    gate = planner.settings.gate
    trials = usable_trials(planner.trials, *family.tasks)
    trials = trials.filter(checkpoint_sha256=candidate.sha256, origin="real")
    candidate_hashes = hashes_in_trials(candidate.sha256, trials)
    checks = FamilyTrialChecks(
        settings=gate,
        trusted=trusted,
        earlier_designs=planner.history.family_designs_not_passed(candidate_hashes, family.tasks, synthetic=False),
        task_count=len(candidate.tasks),
        committed_settings=committed_rules(trials, gate.trials),
        family=family,
        committed_family=committed_family(trials, family),
    )
    sim_rates = []
    for member in members:
        if member.measure == SUCCESS:
            tallies = [cell.sim for cell in member.cells if cell.checkpoint == candidate.name]
            sim_rates += [successes / episodes for successes, episodes in tallies]
    return FamilyForecast(
        checks,
        family_series(trials, family, planner.suite, planner.today, gate.trials),
        sim_success=float(np.mean(sim_rates)) if sim_rates else None,
        max_per_cell=planner.max_per_stratum,
        assumed_rate=planner.assumed_rate,
        sessions=planner.sessions,
        seed=candidate.tasks.index(family.tasks[0]),
    )


def _simulator_steps(
    planner: Planner,
    forecast: FamilyForecast,
    candidate: Checkpoint,
    joint: FamilyValidity,
    members: Sequence[TaskValidity],
) -> tuple[list[PlanStep], float]:
    """Return trials of other checkpoints that could raise the simulator to `gate`, and the chance that they do."""
    if joint.level == "gate":
        return [], 0.0
    cell_count = len(next(iter(forecast.series.values())))
    rules = forecast.checks.family.trial_rules(planner.settings.gate.trials, cell_count)
    per_cell = max(rules.per_stratum, LEAST_TRIALS_IN_A_CELL)
    missing, level_chance = plan_family_validation(joint, members, per_cell, planner.settings.correlation)
    steps = [
        PlanStep(task=task, checkpoint=checkpoint, stratum=stratum, trials=trials, purpose="simulator")
        for (checkpoint, task, stratum), trials in missing.items()
        if checkpoint != candidate.name
    ]
    return steps, level_chance


def _describe_chances(forecast: FamilyForecast, chance: FamilyChance) -> Iterator[str]:
    outlook = forecast.outlook
    if outlook.state in ("pass", "hold"):
        result = "pass" if outlook.state == "pass" else "hold it"
        yield f"The trials on record {result}, so it needs no more."
    elif outlook.state == "stuck":
        yield _why_stuck(forecast)
    else:
        if outlook.flagged_tasks:
            yield f"Trials under the floor have flagged {short_list(outlook.flagged_tasks)} for a follow-up."
        yield (
            f"With {count(sum(outlook.missing.values()), 'more trial')}, the chance is {about(chance.passes)} for a "
            f"pass, {about(chance.holds)} for a hold, and {about(chance.flags)} that a flag is left to follow up."
        )
        if chance.passes_later > chance.passes:
            yield f"With up to {LATER_SHEETS} more sheets, it passes with a chance of {about(chance.passes_later)}."


def _why_stuck(forecast: FamilyForecast) -> str:
    open_checks = [check for check in forecast.checks.checks(forecast.series) if check.status == "insufficient"]
    for check in open_checks:
        if check.kind != "floor" and check.design and check.design.bounds != "anytime":
            return f"No further trial can pass it. {check.reason}"
    return f"Up to {forecast.max_per_cell:,} trials in each stratum do not settle it. {open_checks[-1].reason}"


def _describe_validation(family: Family, steps: Sequence[PlanStep], level_chance: float) -> str:
    trials = sum(step.trials for step in steps)
    checkpoints = list(dict.fromkeys(step.checkpoint for step in steps))
    return (
        f"With {count(trials, 'trial')} of {short_list(checkpoints)}, the simulator reaches the level `gate` with a "
        f"chance of {about(level_chance)}. A candidate then needs {family.settings.trials} trials of the family, "
        f"and not {family.settings.trials_without_sim}."
    )
