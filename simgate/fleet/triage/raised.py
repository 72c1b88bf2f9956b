"""The record of the incidents that triage by meaning has raised in severity.

Each keeps that severity until a person says otherwise, also if the model is turned off, changed or taught.
"""

from pathlib import Path

from simgate.fleet.triage.modes import Severity
from simgate.fleet.triage.rules import severity_rank
from simgate.system.hashing import hash_value
from simgate.workspace.storage import Record, RecordPart

FOLDER = "meaning"
"""The folder of fleet/ that has the records. Files are only added to it."""


class RaisedSeverity(RecordPart):
    """The severity that an incident was raised to, and why."""

    severity: Severity
    reason: str


class RaisedIncidents(Record):
    """The incidents that one model raised at one time."""

    model: str
    model_sha256: str
    incidents: dict[str, RaisedSeverity]
    """By the incident's id."""

    def add_to(self, fleet: Path) -> None:
        """Write the record under a name that comes from its content, so that two clones cannot conflict."""
        self.write(fleet / FOLDER / f"{hash_value(self.model_dump(mode='json'))[:16]}.json")


def read_raised(fleet: Path) -> dict[str, RaisedSeverity]:
    """Return the gravest severity on record for each incident, by its id. The reason names the model."""
    raised: dict[str, RaisedSeverity] = {}
    for path in sorted((fleet / FOLDER).glob("[!.]*.json")):
        record = RaisedIncidents.read(path)
        for incident, entry in record.incidents.items():
            if is_graver(entry.severity, raised.get(incident)):
                reason = f"{record.model} ({record.model_sha256[:12]}) raised it earlier: {entry.reason}"
                raised[incident] = RaisedSeverity(severity=entry.severity, reason=reason)
    return raised


def is_graver(severity: str, recorded: RaisedSeverity | None) -> bool:
    """Return whether a severity is above the one on record, if there is one."""
    return recorded is None or severity_rank(severity) > severity_rank(recorded.severity)
