"""Progress and remarks, which go to stderr so that stdout holds only a command's answer."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from simgate.invocation import Invocation
from simgate.text import printable

PLAIN_EVERY_S = 20.0


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
    if copy := Invocation.current().notes_file:
        with suppress(OSError), Path(copy).open("a", encoding="utf-8", errors="replace") as file:
            print(printable(text), file=file)


def episode_bar(engine: str) -> AbstractContextManager[Callable[[int, int], None]]:
    return progress_bar(f"episodes on {engine}")


@contextmanager
def progress_bar(label: str, after_s: float = 0.0) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of how many are done and how many there are. In a log, the bar is a line now and then."""
    from rich import progress
    from rich.console import Console

    console, printed_at = Console(stderr=True), time.monotonic()
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bar = progress.Progress(
        f"  {label}", *columns, console=console, refresh_per_second=4, disable=not console.is_terminal
    )
    terminal = console.is_terminal
    task, started = bar.add_task("", visible=False), printed_at

    def show(done: int, total: int) -> None:
        nonlocal printed_at
        if terminal:
            bar.update(task, completed=done, total=total, visible=total > 0 and time.monotonic() - started >= after_s)
        elif time.monotonic() - printed_at > PLAIN_EVERY_S:
            note(f"  {label}: {done:,} of {total:,}")
            printed_at = time.monotonic()

    if console.is_terminal:
        with bar:
            yield show
    else:
        yield show
