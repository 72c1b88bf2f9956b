"""Say which scenarios one incident has, or why it has none, for `simgate incidents show`."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from simgate.commands.layout import labelled
from simgate.errors import InputError
from simgate.evidence.current import suite_of_every_incident
from simgate.scenarios.suite import SuiteEntry
from simgate.workspace.folder import WorkspaceFolder


@dataclass(frozen=True)
class IncidentCoverage:
    """The scenarios that were made for an incident, or else the reason why there is none."""

    entries: tuple[SuiteEntry, ...] = ()
    reason: str | None = None

    def document(self) -> dict[str, object]:
        """Return the keys `scenarios` and `no_scenario` of the command's JSON."""
        scenarios = [
            entry.scenario.model_dump(mode="json", include={"id", "task", "faults"})
            | {"origin": entry.origin, "role": entry.role}
            for entry in self.entries
        ]
        return {"scenarios": scenarios, "no_scenario": self.reason}

    def lines(self, label_width: int) -> Iterator[str]:
        """Yield a line for each scenario with its faults, or one with the reason."""
        for entry in self.entries:
            faults = "; ".join(map(str, entry.scenario.fault_specs)) or "no fault"
            yield labelled("scenario", f"{entry.scenario.id} ({entry.origin}): {faults}", label_width)
        if self.reason:
            yield labelled("no scenario", self.reason, label_width)


def incident_coverage(workspace: WorkspaceFolder, incident: pl.DataFrame) -> IncidentCoverage:
    """Return the coverage of an incident, which is given as a table of one row."""
    try:
        suite = suite_of_every_incident(workspace, incident)
    except InputError as error:  # A broken task or scenario must not hide the incident.
        return IncidentCoverage(reason=f"the suite cannot be built. {error}")
    entries = tuple(entry for entry in suite.entries if entry.covered_incidents)
    if entries:
        return IncidentCoverage(entries)
    return IncidentCoverage(reason=suite.uncovered[0].reason if suite.uncovered else "it is closed")
