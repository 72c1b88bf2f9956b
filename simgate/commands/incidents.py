"""What `simgate incidents` does."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, get_args

from annotated_types import Interval

from simgate.commands.layout import hanging, table
from simgate.commands.output import CommandOutput
from simgate.commands.signing_off import who
from simgate.errors import InputError, suggest
from simgate.system.text import count, printable, some
from simgate.workspace.folder import WorkspaceFolder

_BARS = "▁▂▃▄▅▆▇█"


def list_incidents(
    workspace: WorkspaceFolder,
    *,
    mode: str | None = None,
    robot: str | None = None,
    must_fix: bool = False,
    only_open: bool = False,
    limit: Annotated[int, Interval(ge=1)] = 50,
) -> CommandOutput:
    """List them, the oldest first."""
    from simgate.evidence.standing import current_incidents

    found = current_incidents(workspace)
    asked = {"mode": mode, "robot": robot, "must_fix": must_fix}
    rows = [
        row
        for row in found.drop("evidence").iter_rows(named=True)
        if all(row[name] == value for name, value in asked.items() if value) and not (only_open and row["closed"])
    ]
    cells = [
        (row["id"], _when(row), row["robot"] or "", row["mode"], row["category"], row["severity"], _state(row))
        for row in rows[-limit:]
    ]
    lines = table(("incident", "when (UTC)", "robot", "mode", "category", "severity", "state"), cells) if cells else []
    unclassified = sum(row["mode"] == "unclassified" for row in rows)
    shown = f" These are the last {limit:,}." if len(rows) > limit else ""
    lines.append(f"{count(len(rows), 'incident')}, {unclassified:,} unclassified.{shown}")
    return CommandOutput({"incidents": list(map(_plain, rows))}, lines)


def show(workspace: WorkspaceFolder, incident: str) -> CommandOutput:
    """Show one, with its evidence and why it was triaged so."""
    from simgate.evidence.standing import current_incidents, find_incidents
    from simgate.fleet.store import FleetStore

    store = FleetStore(workspace.fleet)
    [row] = find_incidents(current_incidents(workspace, store), [incident])
    labels = [label for label in store.labels if label.incident == row["id"]]
    history = [
        label.model_dump(mode="json", exclude={"incident", "severity_then"}, exclude_none=True) for label in labels
    ]
    return CommandOutput(_plain(row) | {"labels": history}, _details(row))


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
    """Correct the triage of incidents. That lasts through later ingests."""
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
    for name, known in choices.items():
        if (value := changes[name]) is not None and value not in known:
            raise InputError(f"--{name}: there is no {name} '{value}'. {suggest(str(value), known)}")
    if all(value is None for value in changes.values()):
        raise InputError("Say what to change: --mode, --category, --severity, --must-fix, --no-must-fix or --reopen.")
    return _record(workspace, incidents, changes, reason, by)


def close(workspace: WorkspaceFolder, incidents: list[str], *, reason: str, by: str | None = None) -> CommandOutput:
    """Close incidents, so that they make no scenario."""

    if not reason.strip():
        raise InputError("--reason is empty. Say why the incident needs no scenario.")
    return _record(workspace, incidents, {"closed": True}, reason, by)


def _record(
    workspace: WorkspaceFolder, names: list[str], changes: dict[str, Any], reason: str | None, by: str | None
) -> CommandOutput:
    from simgate.evidence.standing import current_incidents, find_incidents
    from simgate.fleet.records import Label
    from simgate.fleet.store import FleetStore

    said = {"by": who(by), "at": datetime.now(UTC), "reason": (reason or "").strip() or None, **changes}
    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        before = find_incidents(current_incidents(workspace, store), names)
        store.labels += [Label(incident=row["id"], severity_then=row["severity"], **said) for row in before]
        after = find_incidents(current_incidents(workspace, store), [row["id"] for row in before])
        eased = [old["id"] for old, new in zip(before, after, strict=True) if old["must_fix"] and not new["must_fix"]]
        if eased and not said["reason"]:
            raise InputError(f"That would stop {some(eased)} from being must-fix. Give a --reason.")
        store.commit()
    lines = [printable(f"{r['id']}: {r['mode']}, {r['category']}, {r['severity']}, {_state(r)}") for r in after]
    return CommandOutput({"incidents": list(map(_plain, after))}, lines)


def _plain(row: dict[str, Any]) -> dict[str, object]:
    plain = {name: value.isoformat() if isinstance(value, datetime) else value for name, value in row.items()}
    return plain | {"clip": row["clip"] is not None}


def _when(row: dict[str, Any]) -> str:
    if row["time"]:
        return f"{row['time']:%Y-%m-%d %H:%M:%S}"
    return "" if row["clock_s"] is None else " ".join(filter(None, (row["episode"], f"at {row['clock_s']:.2f} s")))


def _state(row: dict[str, Any]) -> str:
    return "closed" if row["closed"] else "must-fix" if row["must_fix"] else "open"


def _details(row: dict[str, Any]) -> Iterator[str]:
    from simgate.fleet.fields import MEASURES

    why = dict(line.split(": ", 1) for line in row["why"])
    synthetic = " (synthetic)" if row["origin"] == "synthetic" else ""
    own_id = f" ({row['ref']})" if row["ref"] else ""
    yield printable(f"{row['id']}{own_id}: {row['type']}, {_state(row)}{synthetic}")
    facts = {"when": _when(row), "robot": row["robot"], "task": row["task"], "code": row["code"]}
    facts |= {name: row[name] for name in ("checkpoint", "mode", "category", "severity")}
    facts |= {name: f"{row[name]:.4g}" for name in MEASURES if row[name] is not None}
    facts |= {"text": not row["evidence"] and row["description"], "trial": row["trial"], "closed by": row["closed"]}
    facts["other columns"] = row["details"]
    facts["source"] = f"{row['source']}, row {row['row']}"
    for name in dict.fromkeys([*facts, *why]):
        if text := ": ".join(filter(None, (facts.get(name), why.get(name)))):
            yield hanging(name, text, 18)
    for one in row["evidence"] or []:
        yield hanging(one["detector"], f"{one['start_s']:+.2f} s to {one['end_s']:+.2f} s: {one['text']}", 18)
        if values := [value for value in one["trace"] if value is not None]:
            low, size = min(values), max(values) - min(values) or 1.0
            bars = "".join(" " if value is None else _BARS[round(7 * (value - low) / size)] for value in one["trace"])
            yield f"{'':20}{bars}  {low:.4g} to {max(values):.4g}"
