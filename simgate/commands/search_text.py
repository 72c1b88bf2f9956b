"""Word a search's findings for the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.commands.layout import highlight, labelled, table
from simgate.system.text import count, percent, printable, short_list

if TYPE_CHECKING:
    from simgate.report.envelope import EnvelopeLine, SearchPart
    from simgate.search.tail.records import FaultLimit, FoundFailure, TaskSearch

_LABEL_WIDTH = 19
_BASELINE_FINDINGS = {True: "fails too", False: "does better", None: "may do better"}


def search_lines(parts: "Sequence[SearchPart]", confidence: float, page: Path) -> Iterator[str]:
    """Yield each task's failures and envelope, and then what to do with them."""
    for part in parts:
        yield from _task_lines(part, confidence)
        yield ""
    failures = [failure for part in parts for failure in part.search.failures]
    if failures:
        yield "The search chose these faults, so their rates say nothing of how often the fleet fails."
        yield "No run judges a proposal until you accept it: `simgate scenarios accept ID`."
    yield printable(f"Page: {page}")


def _task_lines(part: "SearchPart", confidence: float) -> Iterator[str]:
    search = part.search
    confirmed = count(len(search.failures), "confirmed failure")
    yield highlight(
        printable(f"{search.checkpoint} on {search.task}: {confirmed} in {count(search.episodes, 'episode')}.")
    )
    for failure in search.failures:
        yield from _failure_lines(failure, search, confidence)

    if any(not failure.faults for failure in search.failures):
        yield "It fails with no fault, so no fault was tried."
        return
    yield f"With no fault it failed in {search.nominal}."
    yield f"{search.tried:,} of {search.plausible:,} plausible faults were tried alone, counting each target."
    if search.unconfirmed:
        yield printable(f"These failed alone too, and were not confirmed: {short_list(list(search.unconfirmed), 8)}.")
    if search.errors:
        yield printable(f"{count(search.errors, 'episode')} ended in an error, the first with: {search.first_error}.")
    if not search.baseline:
        yield "There is no baseline to compare with."
    if part.lines:
        yield ""
        baseline_header = [search.baseline] if search.baseline else []
        headers = ["fault alone", search.checkpoint, *baseline_header, "fleet"]
        yield from table(headers, [_envelope_cells(line, bool(search.baseline)) for line in part.main_lines])
        if search.tried < search.plausible:
            yield "A row is about its own target. Another target, which was not tried, may take far less."


def _failure_lines(failure: "FoundFailure", search: "TaskSearch", confidence: float) -> Iterator[str]:
    rate = failure.failures
    bounds = f"{percent(confidence)} bounds {percent(rate.lower)} to {percent(rate.upper)}"
    sentences = [f"Failed in {rate.events} of {rate.finished} on fresh seeds ({bounds})."]
    if failure.alone:
        counts = [f"{alone.failures.events} of {alone.failures.finished}" for alone in failure.alone]
        sentences.append(f"Each alone: {' and '.join(counts)}.")
    if failure.baseline and failure.baseline.finished:
        finding = _BASELINE_FINDINGS[failure.baseline_fails]
        sentences.append(f"{search.baseline} {finding}: {failure.baseline.events} of {failure.baseline.finished}.")
    elif search.baseline:
        sentences.append(f"{search.baseline} has no result here.")

    status = "hold" if failure.baseline_fails is False else ""
    yield labelled(printable(failure.mode), ", with ".join(failure.descriptions) or "No fault", _LABEL_WIDTH, status)
    yield labelled("", " ".join(sentences), _LABEL_WIDTH)
    yield labelled("", failure.path, _LABEL_WIDTH)


def _envelope_cells(line: "EnvelopeLine", has_baseline: bool) -> list[str]:
    cells = [line.row.label, _describe_limit(line.row.candidate)]
    if has_baseline:
        cells.append(_describe_limit(line.row.baseline) if line.row.baseline else "not run")
    warning = ", and it fails there" if line.fleet_reaches_failure else ""
    return [*cells, f"{line.fleet}{warning}" if line.fleet else ""]


def _describe_limit(limit: "FaultLimit") -> str:
    clauses = []
    if limit.takes:
        clauses.append(f"takes {limit.takes.strength:.3g} (0/{limit.takes.episodes})")
    if limit.fails:
        clauses.append(f"fails at {limit.fails.strength:.3g} ({limit.fails.failed}/{limit.fails.episodes})")
    if limit.fails and not limit.takes:
        clauses.append("none milder tried")
    return ", ".join(clauses) or "no result"
