"""Detect the encoding of text with charset-normalizer.

The library's defaults are not safe for tables, which are mostly ASCII and punctuation: it takes '45 °C' in cp1252 for
Chinese, and '5 €' in valid UTF-8 for cp1250. So it gets a short list of candidates, and valid UTF-8 beats a code page.
"""

import math
import re
from typing import BinaryIO

_UNICODE = ["utf_8", "utf_16", "utf_32"]
"""To the library, the last two mean text that starts with a byte order mark."""
_UNMARKED_UNICODE = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_WESTERN = ["cp1252"]
_NON_LATIN = ["cp1251", "cp932"]
"""Cyrillic and Shift-JIS. They are candidates only for text with several non-ASCII bytes in a row."""
_NON_LATIN_RUN_BYTES = 4

_PIECE_BYTES = 16
_BLOCK_BYTES = 4096
_SAMPLE_BYTES = 64 << 10
_MOST_SAMPLE_BYTES = 1 << 20
"""Where the sample ends if no ASCII comes to end it, as in a binary file."""


def detect_encoding(file: BinaryIO) -> str | None:
    """Return the encoding of a file's text, or None if no candidate decodes it or it is only partly UTF-8.

    The file is streamed, so it may be of any size. A code page that is not a candidate may be taken for one that is.
    """
    from charset_normalizer import from_bytes  # Workers import this module, and may lack the library.

    sample = _read_sample(file)
    non_ascii_runs = re.findall(rb"[\x80-\xff]+", sample)
    may_be_non_latin = any(len(run) >= _NON_LATIN_RUN_BYTES for run in non_ascii_runs)
    code_pages = _WESTERN + _NON_LATIN if may_be_non_latin else _WESTERN
    candidates = _UNICODE + _UNMARKED_UNICODE + code_pages
    matches = from_bytes(sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False)

    # Nearly any bytes decode as UTF-16, but only the right reading has the ASCII that every table and YAML file has.
    ranked = [
        match.encoding
        for match in matches
        if match.encoding not in _UNMARKED_UNICODE or "Basic Latin" in match.alphabets
    ]
    if not ranked:
        return None
    if ranked[0] not in code_pages:
        return ranked[0]
    if "utf_8" in ranked:
        return "utf_8"
    if any(map(_is_utf8, non_ascii_runs)):
        return None  # The code page would garble the part that is UTF-8.
    return ranked[0]


def _read_sample(file: BinaryIO) -> bytes:
    """Return the start of a file and the pieces that are not ASCII, however late they come.

    A stretch of pieces starts and ends with ASCII at a multiple of four bytes, so no character is cut in two.
    """
    sample = bytearray(file.read(2 * _PIECE_BYTES))
    is_mid_stretch = not sample.isascii()
    while block := file.read(_BLOCK_BYTES):
        if len(sample) >= _MOST_SAMPLE_BYTES:
            break
        if block.isascii() and not is_mid_stretch:
            continue
        for start in range(0, len(block), _PIECE_BYTES):
            piece = block[start : start + _PIECE_BYTES]
            if is_mid_stretch or not piece.isascii():
                sample += piece
            is_mid_stretch = not piece[-4:].isascii()
            if len(sample) >= _SAMPLE_BYTES and not is_mid_stretch:
                return bytes(sample)
    return bytes(sample)


def _is_utf8(run: bytes) -> bool:
    return run.decode(errors="ignore").encode() == run
