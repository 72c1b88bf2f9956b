"""Look through the tables that the decisions used."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from simgate.errors import SimgateError, describe
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.store import FOLDER, open_vault
from simgate.rollout.table import EPISODES
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Table


def scan(paths: Mapping[Path, Sequence[str]], table: Table, which: pl.Expr) -> pl.DataFrame:
    """The rows that fit, each with a `decision`. `paths` gives each file's decisions."""
    schema = dict(table.columns)
    if not paths:
        return table.of().with_columns(decision=pl.lit("")).clear()
    try:
        files = pl.scan_parquet(
            list(paths),
            schema=schema,
            glob=False,
            hive_partitioning=False,
            include_file_paths="path",
            missing_columns="insert",
        )
        rows = files.filter(which).collect()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise SimgateError(
            f"A decision's table is damaged, and `simgate audit verify` names it: {describe(error)}"
        ) from error
    owners = pl.DataFrame(
        [(str(path), one) for path, names in paths.items() for one in names], ["path", "decision"], orient="row"
    )
    return rows.join(owners, on="path", maintain_order="left").drop("path")


def scan_kept(workspace: WorkspaceFolder, ledger: Ledger, name: str, table: Table, which: pl.Expr) -> pl.DataFrame:
    """`name` is that of a stage's file. Nothing is fetched."""
    users = defaultdict(list)
    for decision, signed in ledger.decisions.items():
        users[signed.event.inputs[name]].append(decision)
    paths = {sha256: path for sha256 in users if (path := workspace.root / FOLDER / sha256).is_file()}
    if absent := users.keys() - paths.keys():
        with open_vault(workspace, ledger) as vault:
            paths |= {
                sha256: path for sha256 in absent & vault.kept.keys() for path in vault.copies(vault.kept[sha256])
            }
    if unseen := sum(len(names) for sha256, names in users.items() if sha256 not in paths):
        note(
            f"{name} of {count(unseen, 'decision')} is not on this machine, and was not "
            "searched. `dvc pull evidence.dvc` fetches it."
        )
    return scan({paths[sha256]: names for sha256, names in users.items() if sha256 in paths}, table, which)


def kept_episodes(workspace: WorkspaceFolder, key: str) -> pl.DataFrame:
    return scan_kept(
        workspace, open_ledger(workspace), "episodes.parquet", EPISODES, pl.col("key").str.starts_with(key)
    )
