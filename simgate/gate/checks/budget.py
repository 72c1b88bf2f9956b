"""Report how the shared budget of episodes was spent, and why any scenario was left undecided."""

from collections.abc import Iterator, Sequence

from simgate.gate.allocation import Allocation
from simgate.gate.checks.check import Check
from simgate.gate.scenario_tests import ScenarioTests
from simgate.scenarios.suite import Suite
from simgate.system.text import count


def check_budget(suite: Suite, tasks: Sequence[ScenarioTests]) -> Iterator[Check]:
    """Warn if the budget ran out. The scenarios that it left undecided block by their own checks."""
    budget = suite.episode_budget
    if not budget:
        return
    allocation = Allocation(suite, tasks)
    numbers: dict[str, float] = {"episodes": allocation.spent, "budget": budget}
    spent = f"The scenarios took {count(allocation.spent, 'episode')} of the candidate, from a budget of {budget:,}."
    unfinished = allocation.wanted_steps()
    if allocation.is_held:
        reason = f"{spent} Once it was held, only those that looked like a miss went on."
        yield Check(name="budget", status="info", reason=reason, numbers=numbers)
    elif unfinished:
        reason = f"{spent} That leaves {count(len(unfinished), 'scenario')} undecided: raise suite.episode_budget."
        yield Check(name="budget", status="warn", reason=reason, numbers=numbers)
    else:
        yield Check(name="budget", status="info", reason=spent, numbers=numbers)
