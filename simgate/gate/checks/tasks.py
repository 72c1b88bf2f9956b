"""Checks on what simgate could not verify for itself about a checkpoint or a task."""

from collections.abc import Iterator, Sequence

from simgate.gate.checks.check import Check
from simgate.policies.interface import unstated_interface_parts
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.imported import IMPORTED
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import SuiteEntry
from simgate.system.text import count, short_list
from simgate.tasks.config_changes import explain_undecided
from simgate.tasks.spec import TaskSpec


def check_identity(lineups: Lineups) -> Iterator[Check]:
    """Warn of a candidate or a baseline that is known only by its name or by a hash that it declares."""
    compared = {}
    for lineup in lineups.tasks:
        compared[lineup.candidate.name] = lineup.candidate
        if lineup.distinct_baseline:
            compared[lineup.distinct_baseline.name] = lineup.distinct_baseline
    for name, checkpoint in compared.items():
        manifest = checkpoint.manifest
        if manifest.unverified:
            known_by = f"its declared hash, {manifest.sha256[:12]}" if manifest.sha256 else "its name"
            why = "nothing shows that its server runs it" if manifest.server else "simgate never saw its files"
            reason = f"{name} is unverified: it is known only by {known_by}, and {why}."
            yield Check(name=f"unverified/{name}", status="warn", reason=reason)


def check_import_gaps(lineup: Lineup, runtime: Runtime) -> Iterator[Check]:
    """Block while the candidate or the baseline lacks a shard or an episode that an imported file declares."""
    for checkpoint in filter(None, (lineup.candidate, lineup.distinct_baseline)):
        gaps = [gap for gap in runtime.import_gaps if gap.checkpoint_sha256 == checkpoint.sha256]
        if gaps:
            missing = short_list(list(dict.fromkeys(gap.missing for gap in gaps)), 3)
            reason = f"The imported results of {checkpoint.name} are incomplete: {missing}. Import the rest."
            yield Check(name=f"incomplete/{checkpoint.name}", status="insufficient", reason=reason)


def check_task(lineup: Lineup, spec: TaskSpec, runtime: Runtime, entries: Sequence[SuiteEntry]) -> Iterator[Check]:
    """Report what the task leaves unchecked. An unwatched keep-out zone blocks, as does an unknown difficulty."""
    if runtime.engine == IMPORTED:
        source = f" from {runtime.device}" if runtime.device else ""
        reason = (
            f"The episodes were imported{source} and cannot be replayed. simgate did not choose their seeds, "
            "or which of them were imported."
        )
        yield Check(name="imported", status="warn", reason=reason)
    else:
        unstated = unstated_interface_parts(lineup.candidate.manifest, spec)
        if unstated:
            reason = (
                f"The manifest and the task do not both state {short_list(unstated)}, so a mismatch would go unseen."
            )
            yield Check(name="interface", status="warn", reason=reason)
    if entries and not any(entry.has_violations for entry in entries):
        yield Check(name="violations", status="warn", reason="The task's file says that nothing counts as a violation.")
    if runtime.unwatched:
        zones = short_list(list(runtime.unwatched))
        reason = f"The task does not say where its tool is, so {zones} is not watched: give the zone another `task`."
        yield Check(name="monitors", status="insufficient", reason=reason)
    if runtime.undecided:
        yield Check(name="curriculum", status="insufficient", reason=explain_undecided(runtime.undecided))
    if runtime.config_changes:
        reason = (
            f"The task ran with {count(len(runtime.config_changes), 'value')} of its configuration changed from "
            f"training. `simgate tasks {lineup.task}` and the report list them."
        )
        yield Check(name="configuration", status="info", reason=reason)
    if runtime.notes:
        notes = "; ".join(runtime.notes)
        yield Check(name="task", status="warn", reason=f"In the task, {notes}.")
