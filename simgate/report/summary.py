"""The decision as Markdown for a pull request, and as JUnit XML for CI."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from simgate.gate.checks.check import Check
from simgate.gate.decision import Decision
from simgate.report.changes import DecisionChanges
from simgate.report.replays import Replay
from simgate.system.text import count, markdown

SHOWN, _CHARACTERS = 20, 600
"""So it fits the 65,536 characters of a comment on GitHub."""
DEMONSTRATION = "The trials are synthetic, so this verdict is a demonstration and clears nothing for a fleet."
_SIGNS = {"pass": "✓", "hold": "✕", "insufficient": "?", "warn": "!"}
_NO_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_markdown(decision: Decision, changes: DecisionChanges | None, replays: Sequence[Replay]) -> str:
    return "\n".join(_lines(decision, changes, replays)) + "\n"


def _text(text: str) -> str:
    return markdown(text[:_CHARACTERS] + "…" * (len(text) > _CHARACTERS))


def _lines(decision: Decision, changes: DecisionChanges | None, replays: Sequence[Replay]) -> Iterator[str]:
    yield f"## {decision.label.capitalize()}: {_text(decision.candidate.name)}\n"
    if decision.demonstration:
        yield f"**{DEMONSTRATION}**\n"
    statuses = Counter(check.status.replace("_", " ") for check in decision.checks)
    yield (
        f"Baseline: {_text(decision.against or 'none')}. Checks: "
        f"{', '.join(f'{n} {s}' for s, n in statuses.items())}. {decision.attempts}\n"
    )
    if grave := [check for check in decision.checks if check.status in ("hold", "insufficient", "warn")]:
        yield "| Result | Why |\n|---|---|"
        yield from (
            f"| {_SIGNS[one.status]}\u00a0{one.status} | {_text(one.reason.replace('`', ''))} |"
            for one in grave[:SHOWN]
        )
        yield f"\nThe report has {len(grave) - SHOWN:,} more.\n" if len(grave) > SHOWN else ""
    if changes:
        yield f"### Since {changes.last.id}\n"
        moves = [
            f"{count(len(moved), 'check')} got {how}: {', '.join(one.check.name for one in moved[:SHOWN])}."
            for how, moved in (("worse", changes.worse), ("better", changes.better))
            if moved
        ]
        yield from (f"- {_text(line)}" for line in [*changes.facts, *moves] or ["Nothing that bears on the verdict."])
        yield ""
    if replays:
        yield "### Worst failures\n"
        yield from (f"- {_text(f'{one.scenario}: {one.what}')} `simgate replay {one.key}`" for one in replays)
        yield ""
    yield f"`simgate audit show {decision.id}`"


def as_junit(decision: Decision) -> bytes:
    """A test case for each check, and one for the verdict. What keeps `simgate run` from exiting 0 is a failure."""
    root, why = ElementTree.Element("testsuites", name="simgate"), DEMONSTRATION if decision.demonstration else ""
    suite = ElementTree.SubElement(
        root, "testsuite", name=f"{decision.candidate.name}: {decision.label}", timestamp=f"{decision.date}T00:00:00"
    )
    ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="decision", value=decision.id)
    verdict = ElementTree.SubElement(suite, "testcase", classname="simgate", name="verdict", time="0")
    if decision.exit_status:
        ElementTree.SubElement(
            verdict, "failure", type=decision.label, message=f"The verdict is {decision.label}. {why}".strip()
        )
    suite.extend(map(_case, decision.checks))
    counts = {
        "tests": "testcase",
        "failures": "testcase/failure",
        "errors": "testcase/error",
        "skipped": "testcase/skipped",
    }
    for element in (root, suite):
        element.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()} | {"time": "0"}
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _case(check: Check) -> ElementTree.Element:
    name, reason = (_NO_XML.sub("\ufffd", text) for text in (check.name, check.reason))
    case = ElementTree.Element("testcase", classname=f"simgate.{check.kind}", name=name, time="0")
    if check.status in ("hold", "insufficient"):
        ElementTree.SubElement(case, "failure", type=check.status, message=reason).text = reason
    elif check.status != "pass":  # A warning has not passed, and fails nothing.
        ElementTree.SubElement(case, "skipped", message=f"{check.status}: {reason}")
    else:
        ElementTree.SubElement(case, "system-out").text = reason
    return case
