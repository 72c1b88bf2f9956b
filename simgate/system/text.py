"""Text as people save it, and as we print it."""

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
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """One decimal, and more where rounding would make a rate look like none or all."""
    digits = 2 if 0 < min(abs(share), abs(1 - share)) < 0.0005 else 1
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def slug(text: str) -> str:
    """One spelling for a name that people type: 'Heavy part' and 'heavy_part' are both 'heavy-part'."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[\W_]+", "-", plain.casefold()).strip("-")


def points(difference: float) -> str:
    """A difference between two rates."""
    return f"{percent(difference).removesuffix('%')} points"


def printable(text: str) -> str:
    """Without the control characters by which a file's text could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def markdown(text: str) -> str:
    """On one line, with nothing that Markdown would take for markup, a link or a mention."""
    plain = re.sub(
        r"[\\`*_\[\]<>#!|~&$]|:(?=\S)|(?<=www)\.|^[-+=]", r"\\\g<0>", " ".join(printable(text).split()), flags=re.I
    )
    return plain.replace("@", "@\u200b")
