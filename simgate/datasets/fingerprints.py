"""The marks by which training data can be found to overlap evidence, from what a row says of itself."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping

from simgate.gate.checks.leaks import EPISODE, SEED, START, TRIAL, recording_mark
from simgate.gate.starts import start_id
from simgate.system.text import slug

COLUMNS = {
    **dict.fromkeys(("seed", "episode-seed"), SEED),
    **dict.fromkeys(("key", "episode-key"), EPISODE),
    **dict.fromkeys(("trial", "trial-id"), TRIAL),
    "start-id": START,
    **dict.fromkeys(("recording", "recorded-as", "dataset-episode"), "recording"),
}
_slug = functools.lru_cache(4096)(slug)


def marks_in(row: Mapping[str, object]) -> Iterator[str]:
    """A row of simgate's own lists them."""
    if isinstance(listed := row.get("marks"), list):
        yield from map(str, listed)
        return
    for header, value in row.items():
        if (kind := COLUMNS.get(_slug(header))) and value is not None and (text := str(value).strip()):
            yield from marks_of_cell(kind, text)


def marks_of_cell(kind: str, text: str) -> Iterator[str]:
    if kind == SEED:
        if not re.fullmatch(r"\d{1,19}", text := re.sub(r"^(\d{1,15})\.0+$", r"\1", text)):
            raise ValueError(f"the seed '{text[:40]}' is no whole number. A spreadsheet may have rounded it")
        yield from (f"{SEED}{int(text)}", START + start_id(int(text)))
    elif kind == "recording":
        yield recording_mark(text)
    else:
        yield kind + (slug(text) if kind == START else text.lower().removesuffix(".0"))


def check_seeds(marks: Iterable[str]) -> None:
    """A spreadsheet keeps 15 digits, and a float 53 bits. Seeds that went through either would match nothing."""
    long = [seed for mark in marks if mark.startswith(SEED) and (seed := int(mark.removeprefix(SEED))) > 10**17]
    if long and all(seed % 1000 == 0 or float(seed) == seed for seed in long):
        raise ValueError(f"its seeds, such as {min(long)}, have lost their last digits. Keep them as text or integers")
