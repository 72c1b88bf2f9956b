"""What `simgate audit` says to a person."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import hanging, painted, table
from simgate.system.text import count, printable, some

if TYPE_CHECKING:
    from simgate.evidence.audit.reproduce import ReproducedDecision
    from simgate.evidence.audit.trace import EvidenceTrace
    from simgate.evidence.audit.verify import Verification
    from simgate.evidence.statements import ArchiveContents, SignedRecord

SHOWN = 20
"""Rows of a list. The JSON has them all."""
_WIDTH = 14
_HEADINGS = {
    "roles": "Its part in each decision",
    "reported": "Incidents that name it",
    "trained": "Checkpoints trained on them",
    "episodes": "The candidate's episodes",
}


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    shown = lines[:SHOWN] + [f"and {len(lines) - SHOWN:,} more, which --json lists"] * (len(lines) > SHOWN)
    return (hanging("" if place else label, line, _WIDTH) for place, line in enumerate(shown))


def decision(found: dict[str, Any]) -> Iterator[str]:
    git, record = found["git"], found["record"]
    tree = f"dirty ({some(git['changed'])})" if git["changed"] else "dirty" if git["dirty"] else "clean"
    yield f"{painted(found['label'].upper(), found['verdict'])}  {found['candidate']}, decision {found['decision']}"
    facts = {
        "recorded": [f"{found['at']}, as record {record['number']}, with the key {record['key']}"],
        "checkpoint": [found["sha256"]],
        "git": [f"{git['commit'] or 'no commit yet'}, {tree}"],
        "versions": [", ".join(f"{name} {version[:20]}" for name, version in found["versions"].items())],
        "approvals": [f"{one['at'][:10]}: {one['text']}" for one in found["approvals"]] or ["none"],
        "aliases now": found["aliases"],
        "since then": [some([f"{one['decision']}: {one['verdict']}" for one in reversed(found["later"])], 3)]
        * bool(found["later"]),
    }
    for label, lines in (facts | (_basis(found) if "checks" in found else {})).items():
        yield from _labelled(label, lines)
    checks = found.get("checks", [])
    shown = [one for one in checks if one["status"] in ("hold", "insufficient", "warn") or "/" not in one["name"]]
    if checks:
        statuses = Counter(one["status"].replace("_", " ") for one in checks)
        yield f"\nChecks: {', '.join(f'{n} {status}' for status, n in statuses.items())}"
        yield from (
            hanging(one["status"].replace("not_applicable", "n/a"), one["reason"], _WIDTH, one["status"])
            for one in shown[:SHOWN]
        )
        yield f"\nReport: {found['report']}\nSafety case: {found['safety_case']}"


def _basis(found: dict[str, Any]) -> dict[str, list[str]]:
    roles = {"thresholds": "with thresholds", "watch": "watched", "inform": "that only inform"}
    kinds = Counter(one["kind"] for one in found["sources"])
    tables = ("suite.json", "episodes.parquet", "trials.parquet", "incidents.parquet", "waivers.json", "sources.json")
    return {
        "baseline": [f"{one['name']} ({one['sha256'][:12]}) on {task}" for task, one in found["baselines"].items()]
        or ["none"],
        "engine": [
            f"{task} on {one['engine']}, which repeats {one['repeats']}ly" for task, one in found["runtimes"].items()
        ],
        "simulator": [f"{task}: {one['level']}" for task, one in found["simulator"].items()],
        "scenarios": [
            f"{', '.join(f'{n:,} {roles[role]}' for role, n in found['scenarios'].items()) or 'none'}, "
            f"for {count(found['incidents'], 'incident')}"
        ],
        "hazards": [f"{one['id']} ({one['severity']}): {one['status']}" for one in found["hazards"]]
        or ["none is registered"],
        "holes": [some(list(dict.fromkeys(one["kind"] for one in found["holes"])), SHOWN) or "none found"],
        "digest": [found["digest"]],
        "inputs": [f"{found['inputs'][name]} {name}" for name in tables],
        "made from": [", ".join(count(n, f"{kind} file") for kind, n in kinds.items())],
        "fleet data": [
            f"{one['sha256'][:12]} {one['source']}: {count(one['taken'], 'row')} of {one['kind']}"
            for one in reversed(found["deliveries"])
        ],
    }


def verified(found: "Verification") -> Iterator[str]:
    yield from (hanging(one.kind, one.text, _WIDTH + 2, "hold") for one in found.problems[: 5 * SHOWN])
    yield from (hanging("note", text, _WIDTH + 2) for text in found.notes)
    if found.problems:
        yield f"{painted('FAILED', 'hold')}  {count(len(found.problems), 'problem')}."
    elif found.ledger.records:
        keys = some(list(found.signers))
        yield (
            f"{painted('VERIFIED', 'pass')}  {count(len(found.ledger.records), 'record')} and "
            f"{count(found.files, 'file')}, signed by {keys}."
        )
    else:
        yield "The ledger is empty. `simgate run` records a decision."


def archive(found: "Verification", contents: "SignedRecord[ArchiveContents]") -> list[str]:
    from simgate.evidence.aliases import told
    from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent

    lines = [
        f"{one.at:%Y-%m-%d} "
        + (f"{event.decision}: {event.candidate}, {event.label}" if isinstance(event, DecisionEvent) else told(event))
        for one in reversed(found.ledger.records)
        if isinstance(event := one.event, DecisionEvent | ApprovalEvent | RevocationEvent)
        and event.decision in contents.event.decisions
    ]
    return [
        *_labelled("exported", [f"{contents.at:%Y-%m-%d %H:%M} UTC. What came later is not in it."]),
        *_labelled("holds", lines),
    ]


def _cell(name: str, value: object) -> str:
    if isinstance(value, list):
        return " ".join(value[:3]) + f" and {len(value) - 3:,} more" * (len(value) > 3)
    text = "" if value is None else str(value)
    return text[:12] if name.endswith("sha256") else text[:100]


def trace(found: "EvidenceTrace") -> Iterator[str]:
    yield printable(f"The {found.kind} {found.id}")
    for name, rows in ((name, rows) for name, rows in found.found.items() if rows):
        last = f", the last {SHOWN} of {len(rows):,}" * (len(rows) > SHOWN)
        yield painted(f"\n{_HEADINGS.get(name, name.capitalize())}{last}", "")
        columns = list(dict.fromkeys(key for row in rows for key, value in row.items() if value not in (None, "", [])))
        if len(rows) == 1 and name in (found.kind, "source"):
            yield from (hanging(key, str(rows[0][key]), 19) for key in columns)
        else:
            yield from (
                f"  {line}"
                for line in table(columns, ([_cell(key, row.get(key)) for key in columns] for row in rows[-SHOWN:]))
            )
    if not found.found.get("decisions") and not found.found.get("roles"):
        yield "\nNo decision rests on it yet."


def reproduced(found: "ReproducedDecision") -> Iterator[str]:
    for label, one in (("recorded", found.recorded), ("judged again", found.recomputed), ("run again", found.rerun)):
        if one:
            yield hanging(label, f"{one.label}, digest {one.digest}", _WIDTH)
    if found.rerun:
        yield hanging(
            "compared", f"{count(found.exact, 'episode')} exactly, and {found.statistical:,} by their rates", _WIDTH
        )
    yield from _labelled("note", found.notes)
    yield from _labelled("differs", found.differences)
    word, status = ("NOT REPRODUCED", "hold") if found.differences else ("REPRODUCED", "pass")
    yield f"{painted(word, status)}  {found.recorded.id}{'' if found.rerun else ', from its stored episodes'}"
