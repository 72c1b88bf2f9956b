"""Join the plans of a candidate's tasks and families into the chance that the whole decision ships."""

import math
from collections.abc import Sequence

from simgate.gate.checks.check import Check
from simgate.gate.planning.family_plan import FamilyPlan
from simgate.gate.planning.plan import TaskPlan
from simgate.system.text import count, short_list
from simgate.workspace.storage import RecordPart

AnyPlan = TaskPlan | FamilyPlan


class ChanceToShip(RecordPart):
    """The chance that every check of the decision allows `ship`."""

    chance_to_ship: float
    """The chance once the planned trials have been run."""
    chance_with_later_trials: float
    """The chance with the second stages and follow-ups that those may call for."""
    why_no_chance: str | None = None
    """Why both are 0, if they are."""


def chance_to_ship(plans: Sequence[AnyPlan], blockers: Sequence[Check]) -> ChanceToShip:
    """Multiply the plans' chances, since each has trials of its own. `blockers` are the checks that no trial fixes."""
    if blockers:
        verb = "blocks" if len(blockers) == 1 else "block"
        names = short_list([check.name for check in blockers], 3)
        reason = f"{count(len(blockers), 'check')} that no trial fixes {verb} it ({names})"
        return ChanceToShip(chance_to_ship=0.0, chance_with_later_trials=0.0, why_no_chance=reason)

    hopeless = [plan.name for plan in plans if not plan.passes_later]
    return ChanceToShip(
        chance_to_ship=math.prod(plan.chance.passes for plan in plans),
        chance_with_later_trials=math.prod(plan.passes_later for plan in plans),
        why_no_chance=f"the trials of {short_list(hopeless, 3)} pass in no forecast" if hopeless else None,
    )
