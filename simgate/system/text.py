"""Read text as people save it, and word it for the terminal and for reports."""

import math
import re
import unicodedata

_NOT_A_WORD = re.compile(r"[\W_]+")
DETECTED_BYTES = 16 << 20
"""How much of a file its encoding is detected from."""
_CANDIDATE_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "cp932"),
)
"""A table has little text to go by. With all the world's code pages to choose from, '45 °C' is taken for Urdu."""


def detect_encoding(data: bytes) -> str | None:
    """Return the encoding of some text, or None if the bytes are no text."""
    unpadded = data.rstrip(b"\0")  # A loss of power can leave zeros at a file's end.
    if b"\0" not in unpadded:
        data = unpadded
        if data.isascii():
            return "utf-8"  # Nearly every file is such, and loading the library would add 0.13 s to each command.
    import chardet

    return chardet.detect(data, max_bytes=DETECTED_BYTES, include_encodings=_CANDIDATE_ENCODINGS)["encoding"]


def decode(data: bytes) -> str:
    """Return bytes as text. A byte that does not decode shows as U+FFFD."""
    return data.decode(detect_encoding(data) or "utf-8", errors="replace")


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return a number with its noun, such as '1 trial' or '1,200 trials'."""
    if number == 1:
        return f"{number:,} {noun}"
    plural = plural or f"{noun}s"
    return f"{number:,} {plural}"


def percent(share: float) -> str:
    """Format a share as a percentage with one decimal, or with more where one would round it to 0% or 100%."""
    distance_to_0_or_1 = min(abs(share), abs(1 - share))
    digits = 2 if 0 < distance_to_0_or_1 < 0.0005 else 1
    if 1e-9 < distance_to_0_or_1 < 0.00005:  # A threshold on a rare failure must not show as 0.00%.
        digits = -math.floor(math.log10(100 * distance_to_0_or_1))
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def probability_text(probability: float) -> str:
    """Format a probability that may be tiny with two digits, such as '0.25' or '1.2e-4'."""
    if probability == 0 or probability >= 0.01:
        return f"{probability:.2g}"
    return f"{probability:.1e}".replace("e-0", "e-")


def percentage_points(difference: float) -> str:
    """Format a difference between two rates in percentage points, such as '2.5 points'."""
    return percent(difference).removesuffix("%") + " points"


def short_list(names: list[str], limit: int = 5) -> str:
    """Join the first `limit` names and count the rest, as in 'a, b and 3 more'."""
    listed = ", ".join(names[:limit])
    if len(names) <= limit:
        return listed
    return f"{listed} and {len(names) - limit:,} more"


def slug(text: str) -> str:
    """Return one spelling for a name that people type: 'Heavy part' and 'heavy_part' are both 'heavy-part'."""
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text)
        text = "".join(character for character in decomposed if not unicodedata.combining(character))
    return _NOT_A_WORD.sub("-", text.casefold()).strip("-")


def printable(text: str) -> str:
    """Replace the control characters by which a file's text could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def escape_markdown(text: str) -> str:
    """Put text on one line, and escape all that Markdown would take for markup, a link or a mention."""
    line = " ".join(printable(text).split())
    markup = r"[\\`*_\[\]<>#!|~&$]|:(?=\S)|(?<=www)\.|^[-+=]"
    escaped = re.sub(markup, r"\\\g<0>", line, flags=re.IGNORECASE)
    return escaped.replace("@", "@\u200b")  # A zero-width space breaks the mention.
