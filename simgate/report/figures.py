"""The colours, style and file formats that all plots share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from simgate.errors import InputError

BLUE = "#0065a0"
ORANGE = "#e08a00"
GREY = "#9aa3ad"
RED = "#b3261e"

_SUFFIXES = (".png", ".svg", ".pdf")
_STYLE = {
    "text.parse_math": False,  # Names come from users, and a `$` in one must stay text.
    "font.size": 9,
    "svg.hashsalt": "simgate",  # Without a fixed salt, the ids in an SVG file are random.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def check_plot_path(path: Path | None) -> None:
    """Raise an InputError if the path given to --plot does not end in a supported format."""
    if path and path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"--plot takes a file that ends in {', '.join(_SUFFIXES)}. Found '{path.name}'.")


@contextmanager
def new_figure(width_in: float, height_in: float) -> Iterator[Figure]:
    """Yield a new figure of this size in inches. simgate's style applies until the block ends, so save it inside."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure(figsize=(width_in, height_in), layout="constrained")


def figure_bytes(figure: Figure, file_format: str) -> bytes:
    """Return the figure as a `png`, `svg` or `pdf` file. The same figure always gives the same bytes."""
    data = io.BytesIO()
    figure.savefig(data, format=file_format, dpi=100, metadata=_METADATA_WITHOUT_DATE.get(file_format))
    return data.getvalue()
