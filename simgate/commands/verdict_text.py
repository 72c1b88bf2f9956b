"""Put a decision into a few lines for a terminal: its verdict, and the checks that need attention."""

from collections.abc import Iterator, Sequence

from simgate.commands.layout import STATUS_WIDTH, check_line, highlight, labelled
from simgate.gate.checks.check import Check
from simgate.gate.decision import Decision
from simgate.system.text import count, short_list

_MAX_CHECKS_SHOWN = 8
_MAX_HOLDS_OF_A_KIND = 4
_MAX_TASKS_NAMED = 3


def headline(decision: Decision) -> str:
    """Return the first line, which has the verdict. Among several tasks, it names those that hold the candidate."""
    verdict = highlight(decision.label.upper(), decision.verdict)
    against = f" against {decision.against}" if decision.against else ""
    engines = decision.engines.replace("imported", "imported episodes")
    line = f"{verdict}  {decision.candidate.name}{against}, on {engines}"
    if decision.held_by:
        line += f": held by {short_list(decision.held_by)}"
    return line


def check_lines(decision: Decision) -> Iterator[str]:
    """Yield the checks that need attention, the gravest first, and then what any family leaves to the simulator."""
    notable = [check for check in decision.checks if _needs_attention(check)]
    places = {name: place for place, name in enumerate(decision.held_by)}
    notable.sort(key=lambda check: places.get(check.scope or "", -1) if check.status == "hold" else len(places))
    has_several_tasks = len(decision.candidate.tasks) > 1
    groups = _group_by_kind(notable) if has_several_tasks else [[check] for check in notable]
    for group in groups[:_MAX_CHECKS_SHOWN]:
        yield from _group_lines(group)
    left_out = sum(len(group) for group in groups[_MAX_CHECKS_SHOWN:])
    if left_out:
        yield f"  and {left_out:,} more in the report"

    for check in decision.checks:
        if check.kind == "basis":
            yield check_line(check.status, check.reason)


def _needs_attention(check: Check) -> bool:
    if check.status == "not_applicable":
        return check.kind != "violations"
    return check.status in ("hold", "insufficient", "warn")


def _group_by_kind(checks: Sequence[Check]) -> list[list[Check]]:
    """Group the tasks' checks of one kind and status, so that fifty alike do not crowd out the rest."""
    groups: dict[tuple[str, str], list[Check]] = {}
    for check in checks:
        key = (check.status, check.kind if check.task else check.name)
        groups.setdefault(key, []).append(check)
    return list(groups.values())


def _group_lines(group: Sequence[Check]) -> Iterator[str]:
    """Yield the group's first checks, and name the tasks of the others."""
    shown = _MAX_HOLDS_OF_A_KIND if group[0].status == "hold" else 1
    if len(group) == shown + 1:
        shown += 1
    for check in group[:shown]:
        yield check_line(check.status, check.reason)
    others = group[shown:]
    if others:
        tasks = list(dict.fromkeys(check.task for check in others if check.task))
        yield labelled(
            "", f"Likewise {count(len(others), 'more check')}, on {short_list(tasks, _MAX_TASKS_NAMED)}.", STATUS_WIDTH
        )
