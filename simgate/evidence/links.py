"""A small table in each decision's folder, by which a trace need not open the large ones."""

import polars as pl

from simgate.workspace.storage import Table

FILE = "links.parquet"
LINKS = Table(
    {
        **dict.fromkeys(("kind", "name", "label", "task", "scenario", "status", "role"), pl.String),
        **dict.fromkeys(("episodes", "successes", "violations", "trials"), pl.Int64),
        "failures": pl.List(pl.String),
    }
)
"""`kind` is checkpoint, scenario, hazard, incident, or dataset for what the candidate was trained on. A checkpoint's
`name` is its hash. A hazard and an incident have a row for each of their scenarios, or one with none. A scenario's
counts and first `failures` are the candidate's."""
