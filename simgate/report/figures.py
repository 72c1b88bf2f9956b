"""What the plots share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from simgate.errors import InputError

BLUE, ORANGE, GREY, RED = "#0065a0", "#e08a00", "#9aa3ad", "#b3261e"
KINDS = (".png", ".svg", ".pdf")


def check_plot(path: Path | None) -> None:
    if path and path.suffix.lower() not in KINDS:
        raise InputError(f"--plot takes a file that ends in {', '.join(KINDS)}. Found '{path.name}'.")


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """Names come from users, and stay text."""
    style = {"text.parse_math": False, "font.size": 9, "svg.hashsalt": "simgate"}
    with rc_context(style | {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}):  # type: ignore[arg-type]
        yield Figure(figsize=(width, height), layout="constrained")


def saved(figure: Figure, kind: str) -> bytes:
    """`kind` is png, svg or pdf. The same figure gives the same bytes."""
    data = io.BytesIO()
    figure.savefig(
        data, format=kind, dpi=100, metadata={"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
    )
    return data.getvalue()
