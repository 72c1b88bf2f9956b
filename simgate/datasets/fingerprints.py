"""Read fingerprints from the rows of training data.

A fingerprint, such as `seed:123` or `trial:t-9`, identifies a piece of data. The gate finds a leak where training data
and evidence share one. Stored files call them "marks".
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping

from simgate.gate.checks.leaks import EPISODE, SEED, START, TRIAL, recording_fingerprint
from simgate.gate.starts import start_id
from simgate.system.text import slug

_RECORDING = "recording"
KIND_BY_HEADER = {
    "seed": SEED,
    "episode-seed": SEED,
    "key": EPISODE,
    "episode-key": EPISODE,
    "trial": TRIAL,
    "trial-id": TRIAL,
    "start-id": START,
    "recording": _RECORDING,
    "recorded-as": _RECORDING,
    "dataset-episode": _RECORDING,
}
"""The kind of fingerprint that a column gives, by the slug of its header."""

_LONG_SEED = 10**17
"""A seed above this has more digits than a spreadsheet or a float keeps."""
_cached_slug = functools.lru_cache(4096)(slug)


def fingerprints_of_row(row: Mapping[str, object]) -> Iterator[str]:
    """Yield the fingerprints in a row's cells. A row that simgate wrote lists them under `marks`."""
    listed = row.get("marks")
    if isinstance(listed, list):
        yield from map(str, listed)
        return
    for header, value in row.items():
        kind = KIND_BY_HEADER.get(_cached_slug(header))
        if not kind or value is None:
            continue
        text = str(value).strip()
        if text:
            yield from fingerprints_of_cell(kind, text)


def fingerprints_of_cell(kind: str, text: str) -> Iterator[str]:
    """Yield the fingerprints of one cell. A seed also gives that of the starting state which it produces."""
    if kind == SEED:
        seed = _parse_seed(text)
        yield f"{SEED}{seed}"
        yield START + start_id(seed)
    elif kind == _RECORDING:
        yield recording_fingerprint(text)
    elif kind == START:
        yield START + slug(text)
    else:
        yield kind + text.lower().removesuffix(".0")


def check_seeds_not_rounded(fingerprints: Iterable[str]) -> None:
    """Raise ValueError if all the long seeds look rounded, since they would then match no evidence.

    A spreadsheet keeps 15 digits, and a float keeps 53 bits.
    """
    seeds = (int(fingerprint.removeprefix(SEED)) for fingerprint in fingerprints if fingerprint.startswith(SEED))
    long_seeds = [seed for seed in seeds if seed > _LONG_SEED]
    if long_seeds and all(seed % 1000 == 0 or float(seed) == seed for seed in long_seeds):
        raise ValueError(
            f"its seeds, such as {min(long_seeds)}, have lost their last digits. Keep them as text or integers"
        )


def _parse_seed(text: str) -> int:
    """Parse a whole number. A final `.0` is allowed only where the number is short enough to be exact as a float."""
    digits = re.sub(r"^(\d{1,15})\.0+$", r"\1", text)
    if not re.fullmatch(r"\d{1,19}", digits):
        raise ValueError(f"the seed '{digits[:40]}' is not a whole number. A spreadsheet may have rounded it")
    return int(digits)
