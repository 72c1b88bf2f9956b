"""Read text as people save it, and word it for the terminal and for reports."""

import io
import re
import unicodedata
from typing import Literal

from simgate.errors import InputError
from simgate.system.encoding import detect_encoding


class UndecodableTextError(InputError, ValueError):
    """Bytes are not text in an encoding that can be detected. Like a parser's own errors, it is a ValueError."""


def decode(data: bytes, errors: Literal["strict", "replace"] = "strict") -> str:
    """Return bytes as text, in the encoding that `detect_encoding` finds and without a byte order mark.

    Bytes that do not decode raise UndecodableTextError. A caller that only searches the text, in a file that may be
    binary, can have them replaced.
    """
    encoding = detect_encoding(io.BytesIO(data)) or "utf_8"
    try:
        return data.decode(encoding, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise UndecodableTextError(f"byte {error.start:,} is not valid {error.encoding}. Save it as UTF-8") from error


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, such as '1 trial' or '1,200 trials'."""
    if number == 1:
        return f"{number:,} {noun}"
    plural = plural or f"{noun}s"
    return f"{number:,} {plural}"


def percent(share: float) -> str:
    """Format a share as a percentage with one decimal, or with two where one would round it to 0% or 100%."""
    distance_to_0_or_1 = min(abs(share), abs(1 - share))
    digits = 2 if 0 < distance_to_0_or_1 < 0.0005 else 1
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def points(difference: float) -> str:
    """Format a difference between two rates in percentage points, such as '2.5 points'."""
    return percent(difference).removesuffix("%") + " points"


def some(names: list[str], limit: int = 5) -> str:
    """Join the first `limit` names and count the rest, as in 'a, b and 3 more'."""
    listed = ", ".join(names[:limit])
    if len(names) <= limit:
        return listed
    return f"{listed} and {len(names) - limit:,} more"


def slug(text: str) -> str:
    """Return one spelling for a name that people type: 'Heavy part' and 'heavy_part' are both 'heavy-part'."""
    decomposed = unicodedata.normalize("NFKD", text)
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    return re.sub(r"[\W_]+", "-", unaccented.casefold()).strip("-")


def printable(text: str) -> str:
    """Replace the control characters by which a file's text could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def markdown(text: str) -> str:
    """Put text on one line, and escape all that Markdown would take for markup, a link or a mention."""
    line = " ".join(printable(text).split())
    markup = r"[\\`*_\[\]<>#!|~&$]|:(?=\S)|(?<=www)\.|^[-+=]"
    escaped = re.sub(markup, r"\\\g<0>", line, flags=re.IGNORECASE)
    return escaped.replace("@", "@\u200b")  # A zero-width space breaks the mention.
