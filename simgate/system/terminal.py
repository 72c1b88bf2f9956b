"""Progress and remarks, which go to stderr so that stdout has only a command's answer."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from simgate.system.invocation import Invocation
from simgate.system.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

PLAIN_EVERY_S = 20.0
"""In a log, progress is a line this often."""

ShowProgress = Callable[[int, int], None]
"""Takes how many are done, and how many there are."""

_DISPLAY: ContextVar["Progress | None"] = ContextVar("display", default=None)


def note(text: str) -> None:
    """Print a remark. Inside a stage, also copy it to the file from which Prefect's log is fed."""
    print(printable(text), file=sys.stderr, flush=True)
    copy = Invocation.current().notes_file
    if copy:
        with suppress(OSError), Path(copy).open("a", encoding="utf-8", errors="replace") as file:
            print(printable(text), file=file)


@contextmanager
def underway(label: str) -> Iterator[None]:
    """Show that a step with no count is running, and for how long. On a terminal, the line goes when it ends."""
    if sys.stderr.isatty():
        with _display() as display:
            row = display.add_task(label, total=None, counted="")
            try:
                yield
            finally:
                display.remove_task(row)
        return
    started = time.monotonic()
    ended = threading.Event()

    def remind() -> None:
        while not ended.wait(3 * PLAIN_EVERY_S):
            note(f"{label}: {time.monotonic() - started:.0f} s so far")

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def episode_bar(engine: str) -> AbstractContextManager[ShowProgress]:
    """Return a progress bar for the episodes on an engine."""
    return progress_bar(f"episodes on {engine}")


@contextmanager
def progress_bar(label: str, after_s: float = 0.0) -> Iterator[ShowProgress]:
    """Yield a function that moves a bar. The bar appears once `after_s` have passed."""
    started = time.monotonic()
    printed_at = started

    def print_line(done: int, total: int) -> None:
        nonlocal printed_at
        if time.monotonic() - printed_at > PLAIN_EVERY_S:
            note(f"  {label}: {done:,} of {total:,}")
            printed_at = time.monotonic()

    if not sys.stderr.isatty():
        yield print_line
        return
    with _display() as display:
        row = display.add_task(f"  {label}", visible=False, counted="")

        def move_bar(done: int, total: int) -> None:
            visible = total > 0 and time.monotonic() - started >= after_s
            display.update(row, completed=done, total=total, counted=f"{done:,}/{total:,}", visible=visible)

        try:
            yield move_bar
        finally:
            display.remove_task(row)


@contextmanager
def _display() -> Iterator["Progress"]:
    """Yield the terminal's live area. A terminal has room for one, so a bar inside a step is another row of it."""
    from rich import progress
    from rich.console import Console

    outer = _DISPLAY.get()
    if outer:
        yield outer
        return
    columns = (
        progress.TextColumn("{task.description:<10}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[counted]}"),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False) as display:
        token = _DISPLAY.set(display)
        try:
            yield display
        finally:
            _DISPLAY.reset(token)
