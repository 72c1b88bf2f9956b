"""The checks on what simgate could not see for itself of a checkpoint or a task."""

from collections.abc import Iterator, Sequence

from simgate.gate.checks.check import Check
from simgate.policies.interface import unchecked
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import SuiteEntry
from simgate.system.text import some
from simgate.tasks.spec import TaskSpec


def check_identity(lineups: Lineups) -> Iterator[Check]:
    compared = {one.name: one for lineup in lineups.tasks for one in (lineup.candidate, lineup.rival) if one}
    for name, checkpoint in compared.items():
        if (manifest := checkpoint.manifest).unverified:
            known = f"its declared hash, {manifest.sha256[:12]}" if manifest.sha256 else "its name"
            why = "nothing shows that its server holds that" if manifest.server else "simgate never saw its files"
            reason = f"{name} is unverified: it is known only by {known}, and {why}."
            yield Check(name=f"unverified/{name}", status="warn", reason=reason)


def check_task(lineup: Lineup, spec: TaskSpec, runtime: Runtime, entries: Sequence[SuiteEntry]) -> Iterator[Check]:
    if runtime.engine == IMPORTED:
        source = f" from {runtime.device}" * bool(runtime.device)
        reason = (
            f"The episodes were imported{source} and cannot be replayed. simgate chose neither their seeds "
            "nor which it got."
        )
        yield Check(name="imported", status="warn", reason=reason)
    elif open_points := unchecked(lineup.candidate.manifest, spec):
        reason = f"The manifest and the task do not both state {some(open_points)}, so a mismatch would go unseen."
        yield Check(name="interface", status="warn", reason=reason)
    if entries and not any(entry.has_violations for entry in entries):
        yield Check(name="violations", status="warn", reason="The task's file says that nothing counts as a violation.")
    if runtime.unwatched:
        reason = (
            f"The task does not say where its tool is, so {some(list(runtime.unwatched))} is not watched: "
            "give the zone another `task`."
        )
        yield Check(name="monitors", status="insufficient", reason=reason)
    if runtime.notes:
        yield Check(name="task", status="warn", reason=f"In the task, {'; '.join(runtime.notes)}.")
