"""Summarise a decision as Markdown for a pull request, and as JUnit XML for CI."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from simgate.gate.checks.check import Check
from simgate.gate.decision import Decision
from simgate.report.changes import DecisionChanges
from simgate.report.contents import GRAVE_STATUSES
from simgate.report.replays import Replay
from simgate.system.text import count, escape_markdown, short_list

# These two limits keep the Markdown within the 65,536 characters of a comment on GitHub.
_MAX_CHECKS = 20
_MAX_CHARACTERS = 600

_DEMONSTRATION = "The trials are synthetic, so this verdict is a demonstration and clears nothing for a fleet."
_STATUS_SIGNS = {"pass": "✓", "hold": "✕", "insufficient": "?", "warn": "!"}
_NO_BREAK_SPACE = "\u00a0"
_INVALID_IN_XML = re.compile(r"[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_JUNIT_TOTALS = {
    "tests": "testcase",
    "failures": "testcase/failure",
    "errors": "testcase/error",
    "skipped": "testcase/skipped",
}
"""By attribute of a test suite: the path of the elements that it counts."""


def as_markdown(decision: Decision, changes: DecisionChanges | None, replays: Sequence[Replay]) -> str:
    """Return the text of summary.md: the verdict, its reasons, what has changed, and the worst failures."""
    lines = [*_heading_lines(decision), *_reason_lines(decision)]
    if changes:
        lines += _change_lines(changes)
    if replays:
        lines += _failure_lines(replays)
    lines.append(f"`simgate audit show {decision.id}`")
    return "\n".join(lines) + "\n"


def as_junit(decision: Decision) -> bytes:
    """Return junit.xml, which has a test case for the verdict and one for each check.

    Whatever keeps `simgate run` from exiting 0 is a failure.
    """
    root = ElementTree.Element("testsuites", name="simgate")
    title = f"{decision.candidate.name}: {decision.label}"
    suite = ElementTree.SubElement(root, "testsuite", name=title, timestamp=f"{decision.date}T00:00:00")
    properties = ElementTree.SubElement(suite, "properties")
    ElementTree.SubElement(properties, "property", name="decision", value=decision.id)
    suite.append(_verdict_test_case(decision))
    suite.extend(_check_test_case(check) for check in decision.checks)

    for element in (root, suite):
        for attribute, path in _JUNIT_TOTALS.items():
            element.set(attribute, str(len(suite.findall(path))))
        element.set("time", "0")
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _heading_lines(decision: Decision) -> Iterator[str]:
    yield f"## {decision.label.capitalize()}: {_escaped(decision.candidate.name)}\n"
    if decision.demonstration:
        yield f"**{_DEMONSTRATION}**\n"
    if decision.held_by:
        yield f"It is held by {_escaped(short_list(decision.held_by))}.\n"
    for check in decision.checks:
        if check.kind == "basis":
            yield f"{_escaped(check.reason)}\n"
    baseline = _escaped(decision.against or "none")
    status_counts = Counter(check.status.replace("_", " ") for check in decision.checks)
    checks = ", ".join(f"{number} {status}" for status, number in status_counts.items())
    yield f"Baseline: {baseline}. Checks: {checks}. {decision.attempts}\n"


def _reason_lines(decision: Decision) -> Iterator[str]:
    grave_checks = [check for check in decision.checks if check.status in GRAVE_STATUSES]
    if not grave_checks:
        return
    yield "| Result | Why |"
    yield "|---|---|"
    for check in grave_checks[:_MAX_CHECKS]:
        result = _STATUS_SIGNS[check.status] + _NO_BREAK_SPACE + check.status
        reason = _escaped(check.reason.replace("`", ""))
        yield f"| {result} | {reason} |"
    yield ""
    if len(grave_checks) > _MAX_CHECKS:
        yield f"The report has {len(grave_checks) - _MAX_CHECKS:,} more.\n"


def _change_lines(changes: DecisionChanges) -> Iterator[str]:
    sentences = list(changes.facts)
    for direction, changed in (("worse", changes.worse), ("better", changes.better)):
        if changed:
            names = ", ".join(change.check.name for change in changed[:_MAX_CHECKS])
            sentences.append(f"{count(len(changed), 'check')} got {direction}: {names}.")
    if not sentences:
        sentences.append("Nothing that bears on the verdict.")

    yield f"### Since {changes.last.id}\n"
    for sentence in sentences:
        yield f"- {_escaped(sentence)}"
    yield ""


def _failure_lines(replays: Sequence[Replay]) -> Iterator[str]:
    yield "### Worst failures\n"
    for replay in replays:
        description = _escaped(f"{replay.scenario}: {replay.what}")
        yield f"- {description} `simgate replay {replay.key}`"
    yield ""


def _escaped(text: str) -> str:
    """Shorten a text that may come from a user, and escape all that Markdown would take for markup."""
    if len(text) > _MAX_CHARACTERS:
        text = text[:_MAX_CHARACTERS] + "…"
    return escape_markdown(text)


def _verdict_test_case(decision: Decision) -> ElementTree.Element:
    test_case = ElementTree.Element("testcase", classname="simgate", name="verdict", time="0")
    if decision.exit_status:
        message = f"The verdict is {decision.label}."
        if decision.demonstration:
            message += f" {_DEMONSTRATION}"
        ElementTree.SubElement(test_case, "failure", type=decision.label, message=message)
    return test_case


def _check_test_case(check: Check) -> ElementTree.Element:
    name = _valid_xml(check.name)
    reason = _valid_xml(check.reason)
    test_case = ElementTree.Element("testcase", classname=f"simgate.{check.kind}", name=name, time="0")
    if check.status in ("hold", "insufficient"):
        failure = ElementTree.SubElement(test_case, "failure", type=check.status, message=reason)
        failure.text = reason
    elif check.status == "pass":
        output = ElementTree.SubElement(test_case, "system-out")
        output.text = reason
    else:  # A warning has not passed, and fails nothing.
        ElementTree.SubElement(test_case, "skipped", message=f"{check.status}: {reason}")
    return test_case


def _valid_xml(text: str) -> str:
    return _INVALID_IN_XML.sub("\ufffd", text)
