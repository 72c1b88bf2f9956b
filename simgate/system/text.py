"""Read text as people save it, and word it for the terminal and for reports."""

import codecs
import re
import unicodedata

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def marked_encoding(head: bytes) -> str | None:
    """The encoding that a file's first bytes give away, if they do."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[:512:2].count(0), head[1:512:2].count(0)
    if max(even, odd) > len(head[:512]) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or, failing those, cp1252."""
    if encoding := marked_encoding(data):
        return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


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
