"""Remarks for the user from code that runs in a worker, where anything that is printed goes only to a log."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

REMARK_PREFIX = "# "
"""Starts a line from a worker that is a remark."""

REMARKS = logging.getLogger("simgate.remarks")
"""Takes a remark as a warning of one line. Outside a worker, Python prints it on stderr."""
REMARKS.setLevel(logging.WARNING)  # An engine may raise the level of the root logger.


@contextmanager
def relayed_remarks(answers: IO[str]) -> Iterator[None]:
    """Write each remark that is made inside the block among a worker's answers."""
    handler = logging.StreamHandler(answers)
    handler.setFormatter(logging.Formatter(REMARK_PREFIX + "%(message)s"))
    REMARKS.addHandler(handler)
    try:
        yield
    finally:
        REMARKS.removeHandler(handler)
