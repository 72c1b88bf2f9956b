"""Measure how long JSON takes to read beside CSV, and how long a large and wrong YAML file takes to refuse.

Times are CPU-seconds within one process, and each is also given as a ratio to another of the same run.

Usage: python benchmarks/formats.py [json|yaml]
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from synthetic_logs import Arm, make_log

from simgate.errors import InputError
from simgate.fleet.layout import header_recogniser
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.tables.formats import open_table
from simgate.workspace import documents

ROWS = 50_000
YAML_BYTES = 1_000_000


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the CPU time that a function takes."""
    started = time.process_time()
    work()
    return time.process_time() - started


def read_as_ingest_does(path: Path) -> None:
    """Open a table, look at its first rows, and then read all of them."""
    with open_table(path, header_recogniser(NO_MAPPING)) as (sheet,):
        assert len(sheet.head)
        assert sum(len(batch) for batch in sheet.batches()) == ROWS


def parse_only(path: Path) -> None:
    """Parse the file with Python's json module, and do nothing with its values."""
    if path.suffix == ".json":
        json.loads(path.read_text())
        return
    with path.open() as lines:
        for line in lines:
            json.loads(line)


def write_json_logs(log: pl.DataFrame, folder: Path) -> list[Path]:
    """Save one log in several of the shapes that JSON takes."""
    log.write_ndjson(folder / "flat.jsonl")
    log.write_json(folder / "list.json")
    nested = log.select("timestamp", signals=pl.struct(pl.exclude("timestamp")))
    nested.write_ndjson(folder / "nested.jsonl")
    with (folder / "irregular.jsonl").open("w") as file:
        for index, record in enumerate(nested.iter_rows(named=True)):
            record["signals"].pop(log.columns[1 + index % (log.width - 1)])
            file.write(json.dumps(record) + "\n")
    return [folder / name for name in ("flat.jsonl", "nested.jsonl", "irregular.jsonl", "list.json")]


def measure_json(folder: Path) -> None:
    """Read one log as CSV and as JSON."""
    log = make_log(Arm(), seconds=ROWS // 100 + 1, seed=0).table.head(ROWS)
    log.write_csv(folder / "log.csv")
    csv_s = cpu_seconds(partial(read_as_ingest_does, folder / "log.csv"))
    print(f"{ROWS:,} rows of {log.width} columns. CSV: {csv_s:.2f} s")
    for path in write_json_logs(log, folder):
        read_s = cpu_seconds(partial(read_as_ingest_does, path))
        parse_s = cpu_seconds(partial(parse_only, path))
        print(
            f"{path.name:<16} {read_s:5.2f} s: {read_s / csv_s:4.1f} times CSV, {read_s / parse_s:3.1f} times parsing"
        )


def refuse(path: Path) -> None:
    """Load a file as a mapping, which must fail."""
    try:
        documents.load(path, SourceMapping)
    except InputError:
        return
    raise SystemExit(f"{path} was not refused.")


def load_with_ruamel(path: Path) -> None:
    """Load a file with ruamel.yaml's own parser, for comparison."""
    with suppress(YAMLError):
        YAML(typ="safe", pure=True).load(path)


def measure_yaml(folder: Path) -> None:
    """Refuse YAML files of 1 MB that are wrong in several ways."""
    shapes = {
        "list of digits": ("", "- 1\n", ""),
        "list on one line": ("[", "1, ", "]"),
        "list of names": ("", "- part{}\n", ""),
        "unknown keys": ("", "key{}: 1\n", ""),
        "wrong items": ("files:\n", "- [p{}]\n", ""),
        "bad last line": ("", "- part{}\n", "]\n"),
    }
    path = folder / "mapping.yaml"
    for name, (first, line, last) in shapes.items():
        lines = [line.format(f"{index:06}") for index in range(YAML_BYTES // len(line.format("000000")))]
        path.write_text(first + "".join(lines) + last)
        refusal_s = cpu_seconds(partial(refuse, path))
        ruamel_s = cpu_seconds(partial(load_with_ruamel, path))
        print(f"{name:<16} {refusal_s:5.2f} s: {refusal_s / ruamel_s:.0%} of ruamel.yaml's {ruamel_s:.1f} s")


def main(arguments: list[str]) -> None:
    """Run the named parts, or both."""
    with tempfile.TemporaryDirectory() as folder:
        if not arguments or "json" in arguments:
            measure_json(Path(folder))
        if not arguments or "yaml" in arguments:
            measure_yaml(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
