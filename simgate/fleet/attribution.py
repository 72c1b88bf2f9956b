"""Which checkpoint and task each trial counts for, and the trials that count for none."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

import polars as pl

from simgate.fleet.records import BINDINGS
from simgate.policies.checkpoints import Checkpoint
from simgate.system.text import slug
from simgate.workspace.storage import RecordPart

_LABELS = ("ref", "time", "robot", "stratum", "success")


class UnmatchedTrials(RecordPart):
    """Trials that are kept, and count for none of the workspace's checkpoints."""

    checkpoint: str
    task: str | None
    trials: int
    reason: str


class UnattributedTrials(RecordPart):
    """Real trials of one file that did not all go well, and may belong to a checkpoint that they do not count for."""

    source: str
    source_sha256: str
    checkpoint_sha256: str | None
    """None where they may be any checkpoint's."""
    name: str
    """Of the checkpoint, as the file gives it."""
    trials: int
    reason: str


def match_checkpoint(name: str | None, checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    """Return the checkpoint that a sheet means by a name or a hash. Case and spacing count only where they must."""
    exact = [checkpoint for checkpoint in checkpoints if name in (checkpoint.name, checkpoint.sha256)]
    spellings = {slug(name or ""), slug(re.sub(r"(?i)\.(onnx|pt|pth|py|ckpt|safetensors)$", "", name or ""))}
    near = [checkpoint for checkpoint in checkpoints if slug(checkpoint.name) in spellings]
    return exact[0] if exact else near[0] if len(near) == 1 else None


def new_bindings(
    history: pl.DataFrame, checkpoints: Sequence[Checkpoint], replaced_at: Mapping[str, datetime]
) -> pl.DataFrame:
    """Tie each trial that is still loose to the checkpoint that now bears its name.

    `replaced_at` has the time at which a name was first seen with its present content, if it had another before.
    A trial that is not known to be later may have been run on either, and stays loose.
    """
    # A revision belongs to the checkpoint that the trial was run on, whatever bears the name by now.
    loose = history.with_columns(
        earlier=pl.col("checkpoint_sha256").drop_nulls().first().over("group"),
        earlier_task=pl.col("task").drop_nulls().first().over("group"),
    )
    loose = loose.filter(pl.col("checkpoint_sha256").is_null() | pl.col("task").is_null())
    bindings = [BINDINGS.of()]
    for (name, sha256, task), rows in loose.group_by("checkpoint", "earlier", "earlier_task", maintain_order=True):
        checkpoint = match_checkpoint(sha256 or name, checkpoints)
        if checkpoint is None:
            if sha256 and task:
                bindings.append(rows.select("id", checkpoint_sha256=pl.lit(sha256), task=pl.lit(task)))
            continue
        if not sha256 and name != checkpoint.sha256 and checkpoint.name in replaced_at:
            rows = rows.filter(pl.col("time") >= replaced_at[checkpoint.name])
        rows = rows.with_columns(checkpoint_sha256=pl.lit(checkpoint.sha256))
        if len(checkpoint.tasks) == 1:  # Otherwise only the trial can say which task it was.
            rows = rows.with_columns(task=pl.lit(checkpoint.task))
        bindings.append(BINDINGS.conform(rows.drop_nulls("task")))
    return pl.concat(bindings)


def is_attributed(checkpoints: Sequence[Checkpoint]) -> pl.Expr:
    """Of trials: whether each counts for one of these checkpoints."""
    pairs = [f"{checkpoint.sha256}/{task}" for checkpoint in checkpoints for task in checkpoint.tasks]
    return pl.format("{}/{}", "checkpoint_sha256", "task").is_in(pairs).fill_null(False)


def unmatched(trials: pl.DataFrame, checkpoints: Sequence[Checkpoint]) -> list[UnmatchedTrials]:
    groups = _loose(trials, checkpoints).group_by("checkpoint", "checkpoint_sha256", "task", maintain_order=True).len()
    return [
        UnmatchedTrials(
            checkpoint=name or sha256, task=task, trials=count, reason=_why(name, sha256, task, checkpoints)
        )
        for name, sha256, task, count in groups.iter_rows()
    ]


def unattributed(
    trials: pl.DataFrame, checkpoints: Sequence[Checkpoint], former: Collection[str], harmful: Collection[str]
) -> list[UnattributedTrials]:
    """`former` has the hash of all that a name has ever stood for, and `harmful` the groups of trials that did harm.

    A trial of a former checkpoint is that one's. Any other may be the candidate's under a wrong name.
    """
    present = {checkpoint.sha256 for checkpoint in checkpoints}
    is_former = pl.col("checkpoint_sha256").is_in(set(former) - present).fill_null(False)
    may_be_bad = (
        pl.col("success").ne_missing(True) | (pl.col("scores").list.len() > 0) | pl.col("group").is_in(set(harmful))
    )
    doubtful = _loose(trials, checkpoints).filter(~is_former, may_be_bad, origin="real")
    keys = ("source", "source_sha256", "checkpoint", "checkpoint_sha256", "task")
    listed = []
    for source, source_sha256, name, sha256, task, count in doubtful.group_by(keys, maintain_order=True).len().rows():
        owner = match_checkpoint(sha256 if sha256 in present else name, checkpoints)
        listed.append(
            UnattributedTrials(
                source=source or "",
                source_sha256=source_sha256 or "",
                checkpoint_sha256=owner.sha256 if owner else None,
                name=name or sha256,
                trials=count,
                reason=_why(name, sha256, task, checkpoints),
            )
        )
    return listed


def _loose(trials: pl.DataFrame, checkpoints: Sequence[Checkpoint]) -> pl.DataFrame:
    """Return the trials that count for no checkpoint, less those that came in again with their labels put right."""
    loose = trials.filter(~is_attributed(checkpoints))
    if loose.is_empty():
        return loose
    counted = trials.filter(is_attributed(checkpoints), pl.col("batch") > loose["batch"].min())
    # The same row of a file of the same name, or a row of any file that has the same id and time.
    for keys, comparable in (
        ([*_LABELS, "source"], pl.lit(True)),
        (list(_LABELS), pl.col("ref").is_not_null() & pl.col("time").is_not_null()),
    ):
        earlier_ones = loose.filter(comparable).with_columns(nth=pl.int_range(pl.len()).over(keys))
        later_ones = counted.select(*keys, later="batch", nth=pl.int_range(pl.len()).over(keys))
        paired = earlier_ones.join(later_ones, on=[*keys, "nth"], nulls_equal=True)
        loose = loose.filter(~pl.col("id").is_in(paired.filter(pl.col("later") > pl.col("batch"))["id"].implode()))
    return loose


def _why(name: str | None, sha256: str | None, task: str | None, checkpoints: Sequence[Checkpoint]) -> str:
    bound = match_checkpoint(sha256, checkpoints) if sha256 else None
    named = match_checkpoint(name, checkpoints)
    owner = bound or named
    if owner and not task and len(owner.tasks) > 1:
        return "it does several tasks, so say which, in a column or with --set task=NAME"
    if bound:
        return f"the checkpoint's task is {' or '.join(bound.tasks)}, and not {task}"
    if named and sha256:
        return "they were run on other content than the checkpoint of that name now holds"
    if named:
        return (
            "that name stood for other content before, so say which with --set checkpoint_sha256=HASH. "
            f"It is now {named.sha256}"
        )
    near = difflib.get_close_matches(name or "", [checkpoint.name for checkpoint in checkpoints], n=1)
    return f"the workspace has no such checkpoint{f', and the nearest is {near[0]}' if near else ''}"
