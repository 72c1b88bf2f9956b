"""simgate incidents"""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from simgate.cli.output import AsJson, answer, hanging, table
from simgate.cli.signing_off import By, who
from simgate.errors import InputError, suggest
from simgate.text import count, printable, some

if TYPE_CHECKING:
    from simgate.workspace import Workspace

app = typer.Typer(help="See the incidents on record, and correct their triage.")

Ids = Annotated[
    list[str], typer.Argument(metavar="ID...", help="An incident's id, the start of one, or its file's own id.")
]
_BARS = "▁▂▃▄▅▆▇█"


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_incidents(as_json=as_json)


@app.command("list")
def list_incidents(
    mode: Annotated[str | None, typer.Option(help="Only this failure mode, such as unclassified.")] = None,
    robot: Annotated[str | None, typer.Option(help="Only this robot.")] = None,
    must_fix: Annotated[bool, typer.Option("--must-fix", help="Only those that must be fixed.")] = False,
    only_open: Annotated[bool, typer.Option("--open", help="Leave out the closed ones.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The latest N are printed. --json has all.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List them, the oldest first."""
    from simgate.evidence.standing import current_incidents
    from simgate.workspace import Workspace

    found = current_incidents(Workspace.find())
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
    answer(as_json, {"incidents": list(map(_plain, rows))}, lines)


@app.command()
def show(incident: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Show one, with its evidence and why it was triaged so."""
    from simgate.evidence.standing import current_incidents, find_incidents
    from simgate.fleet.store import FleetStore
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    store = FleetStore(workspace.fleet)
    [row] = find_incidents(current_incidents(workspace, store), [incident])
    labels = [label for label in store.labels if label.incident == row["id"]]
    history = [
        label.model_dump(mode="json", exclude={"incident", "severity_then"}, exclude_none=True) for label in labels
    ]
    answer(as_json, _plain(row) | {"labels": history}, _details(row))


@app.command()
def label(
    incidents: Ids,
    mode: Annotated[str | None, typer.Option(help="The failure mode.")] = None,
    category: Annotated[str | None, typer.Option(help="The gap category.")] = None,
    severity: Annotated[str | None, typer.Option(help="minor, moderate or severe.")] = None,
    must_fix: Annotated[
        bool | None, typer.Option("--must-fix/--no-must-fix", help="Give its scenario thresholds.")
    ] = None,
    reopen: Annotated[bool, typer.Option("--reopen", help="Undo `close`.")] = False,
    reason: Annotated[str | None, typer.Option(help="Needed to mark down a must-fix incident.")] = None,
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Correct the triage of incidents. That lasts through later ingests."""
    from simgate.fleet.triage.modes import Category, Severity
    from simgate.fleet.triage.vocabulary import load_vocabulary
    from simgate.workspace import Workspace

    workspace = Workspace.find()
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
    _record(workspace, incidents, changes, reason, by, as_json)


@app.command()
def close(
    incidents: Ids,
    reason: Annotated[str, typer.Option(help="Why it needs no scenario. A decision shows it for a must-fix one.")],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Close incidents, so that they make no scenario."""
    from simgate.workspace import Workspace

    if not reason.strip():
        raise InputError("--reason is empty. Say why the incident needs no scenario.")
    _record(Workspace.find(), incidents, {"closed": True}, reason, by, as_json)


def _record(
    workspace: "Workspace", names: list[str], changes: dict[str, Any], reason: str | None, by: str | None, as_json: bool
) -> None:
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
    answer(as_json, {"incidents": list(map(_plain, after))}, lines)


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
