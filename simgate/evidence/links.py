"""The schema of the small table in each decision's folder that saves a trace from opening the large ones.

Each row links the decision to one item, whose `kind` is:

- `checkpoint`: `name` is its hash, and `label` is its name.
- `scenario`: the counts and the first few `failures` are the candidate's.
- `hazard` or `incident`: there is a row for each scenario that covers it, or one row with no scenario.
- `dataset`: the candidate was trained on it.
"""

import polars as pl

from simgate.workspace.storage import Table

FILE = "links.parquet"
LINKS = Table(
    {
        "kind": pl.String,
        "name": pl.String,
        "label": pl.String,
        "task": pl.String,
        "scenario": pl.String,
        "status": pl.String,
        "role": pl.String,
        "episodes": pl.Int64,
        "successes": pl.Int64,
        "violations": pl.Int64,
        "trials": pl.Int64,
        "failures": pl.List(pl.String),
    }
)
