"""Search the stored tables of many decisions at once."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import polars as pl

from simgate.errors import SimgateError, describe_error
from simgate.evidence.ledger import Ledger, open_ledger
from simgate.evidence.store import FOLDER, open_evidence_store
from simgate.rollout.table import EPISODES
from simgate.system.terminal import note
from simgate.system.text import count
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Table


def scan_tables(decisions_by_file: Mapping[Path, Sequence[str]], table: Table, condition: pl.Expr) -> pl.DataFrame:
    """Return the rows of the Parquet files for which `condition` is true, with a further column `decision`.

    A row is repeated for each decision that used its file.
    """
    if not decisions_by_file:
        return table.of().with_columns(decision=pl.lit("")).clear()
    try:
        files = pl.scan_parquet(
            list(decisions_by_file),
            schema=dict(table.columns),
            glob=False,
            hive_partitioning=False,
            include_file_paths="path",
            missing_columns="insert",
        )
        rows = files.filter(condition).collect()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise SimgateError(
            f"A decision's table is damaged, and `simgate audit verify` names it: {describe_error(error)}"
        ) from error

    pairs = []
    for path, decision_ids in decisions_by_file.items():
        pairs += [(str(path), decision_id) for decision_id in decision_ids]
    users = pl.DataFrame(pairs, ["path", "decision"], orient="row")
    return rows.join(users, on="path", maintain_order="left").drop("path")


def scan_stored_input(
    workspace: WorkspaceFolder, ledger: Ledger, file_name: str, table: Table, condition: pl.Expr
) -> pl.DataFrame:
    """Search one input of every decision, such as `trials.parquet`, and return the rows as `scan_tables` does.

    Nothing is fetched from DVC's remote. A note counts the decisions whose file is not on this machine.
    """
    decisions_by_hash = defaultdict(list)
    for decision_id, record in ledger.decisions.items():
        decisions_by_hash[record.event.inputs[file_name]].append(decision_id)

    paths = _local_copies(workspace, ledger, decisions_by_hash)
    decisions_by_file = {}
    not_searched = 0
    for sha256, decision_ids in decisions_by_hash.items():
        if sha256 in paths:
            decisions_by_file[paths[sha256]] = decision_ids
        else:
            not_searched += len(decision_ids)
    if not_searched:
        note(
            f"{file_name} of {count(not_searched, 'decision')} is not on this machine, and was not "
            "searched. `dvc pull evidence.dvc` fetches it."
        )
    return scan_tables(decisions_by_file, table, condition)


def find_stored_episodes(workspace: WorkspaceFolder, key_prefix: str) -> pl.DataFrame:
    """Return the stored episodes of all decisions whose key starts with `key_prefix`."""
    ledger = open_ledger(workspace)
    return scan_stored_input(workspace, ledger, "episodes.parquet", EPISODES, pl.col("key").str.starts_with(key_prefix))


def _local_copies(workspace: WorkspaceFolder, ledger: Ledger, hashes: Collection[str]) -> dict[str, Path]:
    """Return a path for each file that this machine has. DVC is opened only if evidence/ lacks one."""
    paths = {}
    for sha256 in hashes:
        path = workspace.root / FOLDER / sha256
        if path.is_file():
            paths[sha256] = path
    absent = set(hashes) - paths.keys()
    if absent:
        with open_evidence_store(workspace, ledger) as store:
            for sha256 in absent & store.stored_files.keys():
                copies = store.local_copies(store.stored_files[sha256])
                if copies:
                    paths[sha256] = copies[-1]
    return paths
