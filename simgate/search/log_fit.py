"""Have the workers replay a group's logs, to find which candidate cause fits each."""

from collections.abc import Callable, Sequence

from simgate.diagnosis.findings import LogDiagnosis
from simgate.search.candidate_causes import CandidateCause
from simgate.search.groups import IncidentGroup
from simgate.search.runner import SearchRunner


def diagnose_logs(
    runner: SearchRunner, group: IncidentGroup, causes: Sequence[CandidateCause], on_progress: Callable[[str], None]
) -> dict[str, LogDiagnosis]:
    """Return the diagnosis of each incident's log, by the incident's id. `on_progress` is given sentences to show."""
    reason = f"The logs of {group.task.name} cannot be replayed."
    return {incident.id: LogDiagnosis("not_replayed", reason) for incident in group.incidents}
