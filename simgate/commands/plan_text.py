"""The text that `simgate plan` prints. It stays short however many tasks there are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from simgate.commands.layout import check_line, highlight, labelled, table
from simgate.gate.checks.check import Check
from simgate.gate.decision import Decision
from simgate.gate.planning.family_plan import FamilyPlan
from simgate.gate.planning.plan import FEW_TASKS, PlanStep, TaskPlan, about
from simgate.gate.planning.simulator import episodes_to_settle
from simgate.gate.planning.whole import AnyPlan, ChanceToShip
from simgate.system.text import count, printable, short_list

_MAX_CHECKS_SHOWN = 8
_TASKS_NAMED = 3


def chance_lines(chance: ChanceToShip, plans: Sequence[AnyPlan], is_assumed: bool) -> Iterator[str]:
    """Yield the headline, which is the chance that the whole decision ships."""
    if chance.why_no_chance:
        yield highlight(printable(f"Chance to ship: none, since {chance.why_no_chance}."))
        return
    trials = sum(step.trials for plan in plans for step in plan.steps if step.is_of_candidate)
    if not trials:
        yield highlight("Chance to ship: 100%, with no further trial.")
        return
    yield highlight(f"Chance to ship: {about(chance.chance_to_ship)}, with {count(trials, 'more trial')}.")
    if about(chance.chance_with_later_trials) != about(chance.chance_to_ship):
        later = about(chance.chance_with_later_trials)
        yield labelled("", f"With the second stages and follow-ups that those may call for, it is {later}.", 0)
    if not is_assumed and not all(plan.has_trials for plan in plans):
        caveat = "Where there is no real trial yet, it is a rough guess. --assume gives it for a rate that you expect."
        yield labelled("", caveat, 0)


def blocker_lines(blockers: Sequence[Check], decision: Decision) -> Iterator[str]:
    """Yield the checks that block `ship` whatever the trials show."""
    if not blockers:
        return
    yield "No trial will fix these:" if decision.verdict == "hold" else "Besides its trials:"
    for check in blockers[:_MAX_CHECKS_SHOWN]:
        advice = episode_advice(check, decision)
        yield check_line(check.status, f"{check.reason} {advice}" if advice else check.reason)
    if len(blockers) > _MAX_CHECKS_SHOWN:
        yield f"  and {len(blockers) - _MAX_CHECKS_SHOWN:,} more in the report"


def episode_advice(check: Check, decision: Decision) -> str | None:
    """Say how many episodes would settle a simulated rate whose interval still spans its threshold.

    Any other check gets None, because its reason already says what to do.
    """
    if check.status != "insufficient" or check.kind not in ("success", "violations"):
        return None
    if any(other.status == "hold" and other.subject == check.subject for other in decision.checks):
        return None  # That `hold` stopped the scenario early, so its limit on episodes is not what left this open.
    rate = check.rate
    if not rate or not check.threshold or rate.errors or not rate.finished:
        return None
    if rate.lower >= check.threshold or rate.upper <= check.threshold:
        return None
    needed = episodes_to_settle(rate, check.threshold, decision.settings.confidence)
    if not needed:
        return None
    return f"At that rate it takes {needed:,} episodes or so. Set that as `episodes` in its scenario."


def plan_lines(families: Sequence[FamilyPlan], tasks: Sequence[TaskPlan], validate: bool) -> Iterator[str]:
    """Yield one table of the trials to run, and what they are likely to show."""
    plans: list[AnyPlan] = [*families, *tasks]
    has_few_tasks = len(tasks) <= FEW_TASKS
    rows = []
    for family in families:
        steps = [step for step in family.steps if validate or step.is_of_candidate]
        rows += _summed_rows([step for step in steps if step.purpose != "follow-up"], family.family)
        rows += _rows([step for step in steps if step.purpose == "follow-up"])
    steps = [step for task in tasks for step in task.steps if validate or step.is_of_candidate]
    rows += _rows(steps) if has_few_tasks else _summed_rows(steps, "gated alone")
    if rows:
        yield from table(("task", "checkpoint", "stratum", "more trials", "for the"), rows)

    for plan in plans if has_few_tasks else families:
        prefix = f"{plan.name}: " if len(plans) > 1 else ""
        yield from (labelled("", prefix + advice, 0) for advice in plan.advice)
    if not has_few_tasks:
        yield from (labelled("", remark, 0) for remark in _many_tasks_remarks(tasks))
    if not validate and any(plan.level_chance is not None for plan in plans):
        yield "  --validate puts the trials for the simulator on the sheet too."


def _rows(steps: Sequence[PlanStep]) -> list[tuple[object, ...]]:
    return [(step.task, step.checkpoint, step.stratum, step.trials, step.purpose) for step in steps]


def _summed_rows(steps: Sequence[PlanStep], label: str) -> list[tuple[object, ...]]:
    """Return a row for each checkpoint, with its trials of many tasks added up."""
    groups = defaultdict(list)
    for step in steps:
        groups[step.checkpoint, step.purpose].append(step)
    rows: list[tuple[object, ...]] = []
    for (checkpoint, purpose), group in groups.items():
        tasks = count(len({step.task for step in group}), "task")
        strata = short_list(sorted({step.stratum for step in group}), 2)
        rows.append((f"{label} ({tasks})", checkpoint, strata, f"{sum(step.trials for step in group):,}", purpose))
    return rows


def _many_tasks_remarks(tasks: Sequence[TaskPlan]) -> Iterator[str]:
    """Name the tasks that are least likely to pass, in place of the advice on each."""
    least_likely = sorted(tasks, key=lambda task: task.chance.passes)[:_TASKS_NAMED]
    doubtful = [f"{task.task} ({about(task.chance.passes)})" for task in least_likely if task.chance.passes < 1]
    if doubtful:
        yield (
            f"Each of the {len(tasks):,} tasks that are gated alone has to pass. The least likely to are "
            f"{', '.join(doubtful)}. --json has them all."
        )
    for task in least_likely:
        if not task.passes_later:
            yield f"{task.task}: {task.advice[0]}"
    validated = [task for task in tasks if task.level_chance is not None]
    if validated:
        trials = sum(step.trials for task in validated for step in task.steps if not step.is_of_candidate)
        yield (
            f"{count(trials, 'trial')} of other checkpoints could raise the simulator's level on "
            f"{count(len(validated), 'task')}."
        )
