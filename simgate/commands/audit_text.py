"""The text that the `simgate audit` commands print."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import check_line, highlight, labelled, status_totals, table
from simgate.system.text import count, printable, short_list

if TYPE_CHECKING:
    from simgate.evidence.audit.reproduce import ReproducedDecision
    from simgate.evidence.audit.trace import EvidenceTrace
    from simgate.evidence.audit.verify import Verification
    from simgate.evidence.statements import ArchiveContents, SignedRecord

_MAX_ROWS = 20
"""The most rows of a list that are printed. The JSON has them all."""
_MAX_PROBLEMS = 100
_MAX_CELL_ITEMS = 3
_MAX_CELL_CHARACTERS = 100
_LABEL_WIDTH = 14
_PROBLEM_LABEL_WIDTH = 16
_FIELD_LABEL_WIDTH = 19
_TRACE_HEADINGS = {
    "roles": "Its part in each decision",
    "reported": "Incidents that name it",
    "trained": "Checkpoints trained on them",
    "episodes": "The candidate's episodes",
}
_SCENARIO_ROLES = {"thresholds": "with thresholds", "watch": "watched", "inform": "for information only"}
_INPUT_FILES = ("suite.json", "episodes.parquet", "trials.parquet", "incidents.parquet", "waivers.json", "sources.json")


def decision_lines(decision: dict[str, Any]) -> Iterator[str]:
    """Yield the text of `audit show`, from its JSON document."""
    verdict = highlight(decision["label"].upper(), decision["verdict"])
    yield f"{verdict}  {decision['candidate']}, decision {decision['decision']}"
    facts = _record_facts(decision)
    if "checks" in decision:
        facts |= _evidence_facts(decision)
    for label, lines in facts.items():
        yield from _labelled_list(label, lines)

    checks = decision.get("checks", [])
    if not checks:
        return
    yield "\n" + status_totals(check["status"] for check in checks)
    # A check of one scenario or stratum has a slash in its name, and is listed only if it needs attention.
    notable = [
        check for check in checks if check["status"] in ("hold", "insufficient", "warn") or "/" not in check["name"]
    ]
    for check in notable[:_MAX_ROWS]:
        yield check_line(check["status"], check["reason"])
    yield f"\nReport: {decision['report']}\nSafety case: {decision['safety_case']}"


def _record_facts(decision: dict[str, Any]) -> dict[str, list[str]]:
    """Return what the ledger says about a decision, as lines under each label."""
    record = decision["record"]
    versions = [f"{name} {version[:20]}" for name, version in decision["versions"].items()]
    approvals = [f"{approval['at'][:10]}: {approval['text']}" for approval in decision["approvals"]]
    later_verdicts = [f"{later['decision']}: {later['verdict']}" for later in reversed(decision["later"])]
    return {
        "recorded": [f"{decision['at']}, as record {record['number']}, with the key {record['key']}"],
        "checkpoint": [decision["sha256"]],
        "git": [_describe_git(decision["git"])],
        "versions": [", ".join(versions)],
        "approvals": approvals or ["none"],
        "aliases now": decision["aliases"],
        "since then": [short_list(later_verdicts, 3)] if later_verdicts else [],
    }


def _describe_git(git: dict[str, Any]) -> str:
    commit = git["commit"] or "no commit yet"
    if git["changed"]:
        return f"{commit}, dirty ({short_list(git['changed'])})"
    if git["dirty"]:
        return f"{commit}, dirty"
    return f"{commit}, clean"


def _evidence_facts(decision: dict[str, Any]) -> dict[str, list[str]]:
    """Return what a decision rested on, as lines under each label."""
    baselines = [
        f"{baseline['name']} ({baseline['sha256'][:12]}) on {task}" for task, baseline in decision["baselines"].items()
    ]
    engines = [
        f"{task} on {runtime['engine']}, which repeats {runtime['repeats']}ly"
        for task, runtime in decision["runtimes"].items()
    ]
    scenarios = ", ".join(f"{total:,} {_SCENARIO_ROLES[role]}" for role, total in decision["scenarios"].items())
    hazards = [f"{hazard['id']} ({hazard['severity']}): {hazard['status']}" for hazard in decision["hazards"]]
    hole_kinds = list(dict.fromkeys(hole["kind"] for hole in decision["holes"]))
    files_by_kind = Counter(source["kind"] for source in decision["sources"])
    deliveries = [
        f"{delivery['sha256'][:12]} {delivery['source']}: {count(delivery['taken'], 'row')} of {delivery['kind']}"
        for delivery in reversed(decision["deliveries"])
    ]
    return {
        "baseline": baselines or ["none"],
        "engine": engines,
        "simulator": [f"{task}: {validity['level']}" for task, validity in decision["simulator"].items()],
        "scenarios": [f"{scenarios or 'none'}, for {count(decision['incidents'], 'incident')}"],
        "hazards": hazards or ["none is registered"],
        "holes": [short_list(hole_kinds, _MAX_ROWS) or "none found"],
        "digest": [decision["digest"]],
        "inputs": [f"{decision['inputs'][name]} {name}" for name in _INPUT_FILES],
        "made from": [", ".join(count(total, f"{kind} file") for kind, total in files_by_kind.items())],
        "fleet data": deliveries,
    }


def verification_lines(verification: "Verification") -> Iterator[str]:
    """Yield a verification's problems and notes, and then its conclusion."""
    for problem in verification.problems[:_MAX_PROBLEMS]:
        yield labelled(problem.kind, problem.text, _PROBLEM_LABEL_WIDTH, "hold")
    for note in verification.notes:
        yield labelled("note", note, _PROBLEM_LABEL_WIDTH)

    if verification.problems:
        yield f"{highlight('FAILED', 'hold')}  {count(len(verification.problems), 'problem')}."
    elif verification.ledger.records:
        records = count(len(verification.ledger.records), "record")
        files = count(verification.files_checked, "file")
        yield (
            f"{highlight('VERIFIED', 'pass')}  {records} and {files}, "
            f"signed by {short_list(list(verification.signers))}."
        )
    else:
        yield "The ledger is empty. `simgate run` records a decision."


def archive_lines(verification: "Verification", contents: "SignedRecord[ArchiveContents]") -> list[str]:
    """Return when an archive was exported, and its decisions with their approvals, newest first."""
    from simgate.evidence.aliases import describe_approval
    from simgate.evidence.statements import ApprovalEvent, DecisionEvent, RevocationEvent

    events = []
    for record in reversed(verification.ledger.records):
        event = record.event
        if isinstance(event, DecisionEvent) and event.decision in contents.event.decisions:
            events.append(f"{record.at:%Y-%m-%d} {event.decision}: {event.candidate}, {event.label}")
        elif isinstance(event, ApprovalEvent | RevocationEvent) and event.decision in contents.event.decisions:
            events.append(f"{record.at:%Y-%m-%d} {describe_approval(event)}")
    exported = f"{contents.at:%Y-%m-%d %H:%M} UTC. What came later is not in it."
    return [*_labelled_list("exported", [exported]), *_labelled_list("contains", events)]


def trace_lines(trace: "EvidenceTrace") -> Iterator[str]:
    """Yield the text of `audit trace`: a section for each kind of related item."""
    yield printable(f"The {trace.kind} {trace.id}")
    for section, rows in trace.sections.items():
        if not rows:
            continue
        heading = _TRACE_HEADINGS.get(section, section.capitalize())
        if len(rows) > _MAX_ROWS:
            heading += f", the last {_MAX_ROWS} of {len(rows):,}"
        yield highlight(f"\n{heading}")

        columns = _filled_columns(rows)
        if len(rows) == 1 and section in (trace.kind, "source"):
            for column in columns:
                yield labelled(column, str(rows[0][column]), _FIELD_LABEL_WIDTH)
        else:
            cells = [[_format_cell(column, row.get(column)) for column in columns] for row in rows[-_MAX_ROWS:]]
            for line in table(columns, cells):
                yield f"  {line}"
    if not trace.sections.get("decisions") and not trace.sections.get("roles"):
        yield "\nNo decision rests on it yet."


def _filled_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the columns that have a value in any row, in order of first appearance."""
    columns = []
    for row in rows:
        for column, value in row.items():
            if value not in (None, "", []) and column not in columns:
                columns.append(column)
    return columns


def _format_cell(column: str, value: object) -> str:
    if isinstance(value, list):
        text = " ".join(value[:_MAX_CELL_ITEMS])
        if len(value) > _MAX_CELL_ITEMS:
            text += f" and {len(value) - _MAX_CELL_ITEMS:,} more"
        return text
    text = "" if value is None else str(value)
    return text[:12] if column.endswith("sha256") else text[:_MAX_CELL_CHARACTERS]


def reproduction_lines(reproduction: "ReproducedDecision") -> Iterator[str]:
    """Yield the text of `audit reproduce`."""
    decisions = {
        "recorded": reproduction.recorded,
        "judged again": reproduction.recomputed,
        "run again": reproduction.rerun,
    }
    for label, decision in decisions.items():
        if decision:
            yield labelled(label, f"{decision.label}, digest {decision.digest}", _LABEL_WIDTH)
    if reproduction.rerun:
        compared = (
            f"{count(reproduction.exact_episodes, 'episode')} exactly, and "
            f"{reproduction.statistical_episodes:,} by their rates"
        )
        yield labelled("compared", compared, _LABEL_WIDTH)
    yield from _labelled_list("note", reproduction.notes)
    yield from _labelled_list("differs", reproduction.differences)

    conclusion = highlight("NOT REPRODUCED", "hold") if reproduction.differences else highlight("REPRODUCED", "pass")
    basis = "" if reproduction.rerun else ", from its stored episodes"
    yield f"{conclusion}  {reproduction.recorded.id}{basis}"


def _labelled_list(label: str, lines: list[str]) -> Iterator[str]:
    """Yield the lines, with the label beside the first. A long list is cut short."""
    shown = lines[:_MAX_ROWS]
    if len(lines) > _MAX_ROWS:
        shown.append(f"and {len(lines) - _MAX_ROWS:,} more, which --json lists")
    for index, line in enumerate(shown):
        yield labelled(label if index == 0 else "", line, _LABEL_WIDTH)
