"""`simgate incidents`: list, show and group the fleet's incidents, and correct their triage."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, get_args

from simgate.commands.layout import labelled, table
from simgate.commands.options import Range
from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import signer_name
from simgate.errors import InputError, suggest
from simgate.system.text import count, printable, short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.fleet.triage.groups import IncidentGroup
    from simgate.scenarios.expansions import Expansion

IncidentRow = dict[str, Any]
"""A row of the table of triaged incidents, by column."""

_BARS = "▁▂▃▄▅▆▇█"
_LABEL_WIDTH = 18
_QUOTE_WIDTH = 110
_SPARKLINE_INDENT = " " * 20


def list_incidents(
    workspace: WorkspaceFolder,
    *,
    mode: str | None = None,
    robot: str | None = None,
    must_fix: bool = False,
    only_open: bool = False,
    limit: Annotated[int, Range(1)] = 50,
) -> CommandOutput:
    """List the incidents on record, oldest first.

    Args:
        mode: List only this failure mode, such as `unclassified`.
        robot: List only this robot's incidents.
        must_fix: List only those that must be fixed.
        only_open: Leave out closed incidents.
        limit: How many of the latest incidents the text shows. The key `incidents` has them all.
    """
    from simgate.evidence.current import current_incidents

    incidents = list(current_incidents(workspace).drop("evidence").iter_rows(named=True))
    if mode:
        incidents = [incident for incident in incidents if incident["mode"] == mode]
    if robot:
        incidents = [incident for incident in incidents if incident["robot"] == robot]
    if must_fix:
        incidents = [incident for incident in incidents if incident["must_fix"]]
    if only_open:
        incidents = [incident for incident in incidents if not incident["closed"]]

    lines = []
    if incidents:
        headers = ("incident", "when (UTC)", "robot", "mode", "category", "severity", "state")
        lines = table(headers, map(_table_row, incidents[-limit:]))
    unclassified = sum(incident["mode"] == "unclassified" for incident in incidents)
    summary = f"{count(len(incidents), 'incident')}, {unclassified:,} unclassified."
    if len(incidents) > limit:
        summary += f" These are the last {limit:,}."
    lines.append(summary)
    return CommandOutput({"incidents": list(map(_incident_json, incidents))}, lines)


def show(workspace: WorkspaceFolder, incident: str) -> CommandOutput:
    """Show an incident, its evidence, the reasons for its triage, and what `simgate expand` found of its cause.

    Args:
        incident: The incident's id, the start of that id, or the id that it has in its source file.
    """
    from simgate.commands.incident_coverage import incident_coverage
    from simgate.evidence.current import current_incidents, find_incidents
    from simgate.fleet.store import FleetStore
    from simgate.scenarios.expansions import latest_expansion

    store = FleetStore(workspace.fleet)
    incidents = current_incidents(workspace, store)
    [row] = find_incidents(incidents, [incident])
    labels = [
        label.model_dump(mode="json", exclude={"incident", "severity_then"}, exclude_none=True)
        for label in store.labels
        if label.incident == row["id"]
    ]
    expansion = latest_expansion(workspace, row["id"])
    cause = expansion.model_dump(mode="json", include={"cause", "faults", "scenario"}) if expansion else None
    coverage = incident_coverage(workspace, incidents.filter(id=row["id"]))
    lines = [*_detail_lines(row), *_cause_lines(expansion), *coverage.lines(_LABEL_WIDTH)]
    return CommandOutput(_incident_json(row) | {"labels": labels, "expansion": cause} | coverage.document(), lines)


def groups(
    workspace: WorkspaceFolder,
    *,
    similarity: Annotated[float, Range(0, 1)] = 0.5,
    only_open: bool = False,
    limit: Annotated[int, Range(1)] = 20,
) -> CommandOutput:
    """Group the reports that tell of one problem, largest group first. This needs triage by meaning.

    Args:
        similarity: How alike the reports of a group must be, from 0 to 1. More gives smaller groups.
        only_open: Leave out closed incidents.
        limit: How many groups the text shows. The key `groups` has them all.
    """
    from simgate.evidence.current import current_incidents
    from simgate.fleet.triage.encoder import SentenceEncoder
    from simgate.fleet.triage.groups import group_incidents
    from simgate.fleet.triage.vocabulary import load_vocabulary

    vocabulary = load_vocabulary(workspace.vocabulary)
    if not vocabulary.meaning:
        raise InputError(
            "Grouping needs triage by meaning. To turn it on, and let it download its model, "
            "add `meaning: {model: Xenova/all-MiniLM-L6-v2}` to triage.yaml."
        )
    incidents = list(current_incidents(workspace).iter_rows(named=True))
    if only_open:
        incidents = [incident for incident in incidents if not incident["closed"]]
    all_groups = group_incidents(incidents, SentenceEncoder(vocabulary.meaning, workspace), vocabulary, similarity)
    documents = [_group_json(group) for group in all_groups if len(group.incidents) > 1]
    grouped = {incident for document in documents for incident in document["incidents"]}
    alone = [incident["id"] for incident in incidents if incident["id"] not in grouped]

    lines = [line for document in documents[:limit] for line in _group_lines(document)]
    summary = f"{count(len(documents), 'group')}, and {count(len(alone), 'incident')} in none."
    if len(documents) > limit:
        summary += f" These are the largest {limit:,}."
    return CommandOutput({"groups": documents, "alone": alone}, [*lines, summary])


def label(
    workspace: WorkspaceFolder,
    incidents: list[str],
    *,
    mode: str | None = None,
    category: str | None = None,
    severity: str | None = None,
    must_fix: bool | None = None,
    reopen: bool = False,
    reason: str | None = None,
    by: str | None = None,
) -> CommandOutput:
    """Correct the triage of incidents. A correction lasts through later ingests.

    Args:
        incidents: For each incident, its id, the start of that id, or the id that it has in its source file.
        mode: The new failure mode.
        category: The new category of sim-to-real gap.
        severity: The new severity: `minor`, `moderate` or `severe`.
        must_fix: Whether the incident must be fixed, which gives its scenario thresholds.
        reopen: Reopen a closed incident.
        reason: The reason for the change. Needed if an incident stops being must-fix.
        by: The person who signs. Default: git's `user.name`.
    """
    from simgate.fleet.triage.modes import Category, Severity
    from simgate.fleet.triage.vocabulary import load_vocabulary

    choices = {
        "mode": load_vocabulary(workspace.vocabulary).all_modes,
        "category": get_args(Category),
        "severity": get_args(Severity),
    }
    changes = {
        "mode": mode,
        "category": category,
        "severity": severity,
        "must_fix": must_fix,
        "closed": False if reopen else None,
    }
    for name, valid_values in choices.items():
        value = changes[name]
        if value is not None and value not in valid_values:
            raise InputError(f"--{name}: there is no {name} '{value}'. {suggest(str(value), valid_values)}")
    if all(value is None for value in changes.values()):
        raise InputError("Say what to change: --mode, --category, --severity, --must-fix, --no-must-fix or --reopen.")
    return _add_labels(workspace, incidents, changes, reason, by)


def close(workspace: WorkspaceFolder, incidents: list[str], *, reason: str, by: str | None = None) -> CommandOutput:
    """Close incidents that need no scenario.

    Args:
        incidents: For each incident, its id, the start of that id, or the id that it has in its source file.
        reason: Why the incident needs no scenario. Decisions show this for a must-fix incident.
        by: The person who signs. Default: git's `user.name`.
    """
    if not reason.strip():
        raise InputError("--reason is empty. Say why the incident needs no scenario.")
    return _add_labels(workspace, incidents, {"closed": True}, reason, by)


def _add_labels(
    workspace: WorkspaceFolder, names: list[str], changes: dict[str, Any], reason: str | None, by: str | None
) -> CommandOutput:
    """Store a label with the changes for each incident. Nothing is stored if a must-fix is dropped with no reason."""
    from simgate.evidence.current import current_incidents, find_incidents
    from simgate.evidence.lineup import baseline_name
    from simgate.fleet.records import Label
    from simgate.fleet.store import FleetStore
    from simgate.fleet.triage.view import triaged_incidents

    reason = (reason or "").strip() or None
    fields = {"by": signer_name(by), "at": datetime.now(UTC), "reason": reason, **changes}
    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        before = find_incidents(current_incidents(workspace, store), names)
        store.labels += [Label(incident=row["id"], severity_then=row["severity"], **fields) for row in before]
        labelled_incidents = triaged_incidents(workspace, store, baseline_name(workspace), is_dry_run=True)
        after = find_incidents(labelled_incidents, [row["id"] for row in before])
        downgraded = [
            old["id"] for old, new in zip(before, after, strict=True) if old["must_fix"] and not new["must_fix"]
        ]
        if downgraded and not reason:
            raise InputError(f"That would stop {short_list(downgraded)} from being must-fix. Give a --reason.")
        store.commit()

    lines = [
        printable(f"{row['id']}: {row['mode']}, {row['category']}, {row['severity']}, {_state(row)}") for row in after
    ]
    return CommandOutput({"incidents": list(map(_incident_json, after))}, lines)


def _incident_json(incident: IncidentRow) -> dict[str, object]:
    document = {name: value.isoformat() if isinstance(value, datetime) else value for name, value in incident.items()}
    document["clip"] = incident["clip"] is not None
    return document


def _group_json(group: "IncidentGroup") -> dict[str, Any]:
    from simgate.fleet.triage.rules import severity_rank

    incidents = group.incidents
    return {
        "mode": incidents[0]["mode"],
        "severity": max((incident["severity"] for incident in incidents), key=severity_rank),
        "must_fix": sum(incident["must_fix"] and not incident["closed"] for incident in incidents),
        "text": group.typical_text,
        "robots": sorted({incident["robot"] for incident in incidents if incident["robot"]}),
        "incidents": [incident["id"] for incident in incidents],
    }


def _group_lines(group: dict[str, Any]) -> Iterator[str]:
    must_fix = f", {group['must_fix']:,} must-fix" if group["must_fix"] else ""
    robots = f", on {short_list(group['robots'], 3)}" if group["robots"] else ""
    yield printable(f"{count(len(group['incidents']), 'report')} of {group['mode']}{must_fix}{robots}")
    yield "  " + printable(textwrap.shorten(group["text"], _QUOTE_WIDTH))
    yield "  " + short_list(group["incidents"], 3)


def _table_row(incident: IncidentRow) -> tuple[str, ...]:
    return (
        incident["id"],
        _format_time(incident),
        incident["robot"] or "",
        incident["mode"],
        incident["category"],
        incident["severity"],
        _state(incident),
    )


def _format_time(incident: IncidentRow) -> str:
    """Return the incident's date and time, or else its place on its log's clock."""
    if incident["time"]:
        return f"{incident['time']:%Y-%m-%d %H:%M:%S}"
    if incident["clock_s"] is None:
        return ""
    clock = f"at {incident['clock_s']:.2f} s"
    return f"{incident['episode']} {clock}" if incident["episode"] else clock


def _state(incident: IncidentRow) -> str:
    if incident["closed"]:
        return "closed"
    return "must-fix" if incident["must_fix"] else "open"


def _detail_lines(incident: IncidentRow) -> Iterator[str]:
    triage_reasons = dict(line.split(": ", 1) for line in incident["why"])
    synthetic = " (synthetic)" if incident["origin"] == "synthetic" else ""
    source_id = f" ({incident['ref']})" if incident["ref"] else ""
    yield printable(f"{incident['id']}{source_id}: {incident['type']}, {_state(incident)}{synthetic}")

    facts = _incident_facts(incident)
    for name in dict.fromkeys([*facts, *triage_reasons]):
        parts = [part for part in (facts.get(name), triage_reasons.get(name)) if part]
        if parts:
            yield labelled(name, ": ".join(parts), _LABEL_WIDTH)

    for evidence in incident["evidence"] or []:
        text = f"{evidence['start_s']:+.2f} s to {evidence['end_s']:+.2f} s: {evidence['text']}"
        yield labelled(evidence["detector"], text, _LABEL_WIDTH)
        if any(value is not None for value in evidence["trace"]):
            yield _SPARKLINE_INDENT + _sparkline(evidence["trace"])


def _cause_lines(expansion: "Expansion | None") -> Iterator[str]:
    if not expansion:
        return
    yield labelled("cause", f"{expansion.cause or 'not identified'}: {expansion.reason}", _LABEL_WIDTH)
    if expansion.scenario:
        yield labelled("proposed scenario", expansion.scenario, _LABEL_WIDTH)


def _incident_facts(incident: IncidentRow) -> dict[str, str | None]:
    from simgate.fleet.fields import MEASURES

    facts: dict[str, str | None] = {"when": _format_time(incident)}
    for name in ("robot", "task", "code", "checkpoint", "mode", "category", "severity"):
        facts[name] = incident[name]
    for name in MEASURES:
        if incident[name] is not None:
            facts[name] = f"{incident[name]:.4g}"
    facts["text"] = None if incident["evidence"] else incident["description"]
    facts["trial"] = incident["trial"]
    facts["closed by"] = incident["closed"]
    facts["other columns"] = incident["details"]
    facts["source"] = f"{incident['source']}, row {incident['row']}"
    return facts


def _sparkline(trace: list[float | None]) -> str:
    """Return a row of bars, one for each value, followed by their range. A missing value leaves a gap."""
    values = [value for value in trace if value is not None]
    low = min(values)
    high = max(values)
    span = (high - low) or 1.0
    top_bar = len(_BARS) - 1
    bars = "".join(" " if value is None else _BARS[round(top_bar * (value - low) / span)] for value in trace)
    return f"{bars}  {low:.4g} to {high:.4g}"
