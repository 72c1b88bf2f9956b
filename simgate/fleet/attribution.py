"""Decide which checkpoint and task each trial counts for, and explain the trials that count for none."""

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
_WEIGHTS_SUFFIX = re.compile(r"(?i)\.(onnx|pt|pth|py|ckpt|safetensors)$")


class UnmatchedTrials(RecordPart):
    """Trials that are stored but count for none of the workspace's checkpoints."""

    checkpoint: str
    task: str | None
    trials: int
    reason: str


class UnattributedTrials(RecordPart):
    """Real trials of one file that may have gone badly, and may belong to a checkpoint that they do not count for."""

    source: str
    source_sha256: str
    checkpoint_sha256: str | None
    """None if they may belong to any checkpoint."""
    name: str
    """The checkpoint's name, as the file gives it."""
    trials: int
    reason: str


def match_checkpoint(name: str | None, checkpoints: Sequence[Checkpoint]) -> Checkpoint | None:
    """Return the checkpoint that a sheet means by a name or a hash.

    An exact match wins. Otherwise case, spacing and a suffix such as .onnx are ignored, if that leaves just one match.
    """
    for checkpoint in checkpoints:
        if name in (checkpoint.name, checkpoint.sha256):
            return checkpoint
    name = name or ""
    spellings = {slug(name), slug(_WEIGHTS_SUFFIX.sub("", name))}
    matches = [checkpoint for checkpoint in checkpoints if slug(checkpoint.name) in spellings]
    return matches[0] if len(matches) == 1 else None


def new_bindings(
    history: pl.DataFrame, checkpoints: Sequence[Checkpoint], replaced_at: Mapping[str, datetime]
) -> pl.DataFrame:
    """Return the BINDINGS that tie each unbound trial to the checkpoint that has its name today.

    `replaced_at` gives, for a name that has had other content, when it was first seen with its present content.
    A trial that is not known to be later than that may have been run on either, so it stays unbound.
    """
    # A revision belongs to the checkpoint that the original trial was run on, whichever has the name today.
    history = history.with_columns(
        original_sha256=pl.col("checkpoint_sha256").drop_nulls().first().over("group"),
        original_task=pl.col("task").drop_nulls().first().over("group"),
    )
    unbound = history.filter(pl.col("checkpoint_sha256").is_null() | pl.col("task").is_null())
    groups = unbound.group_by("checkpoint", "original_sha256", "original_task", maintain_order=True)

    bindings = [BINDINGS.of()]
    for (name, sha256, task), rows in groups:
        checkpoint = match_checkpoint(sha256 or name, checkpoints)
        if checkpoint is None:
            if sha256 and task:
                bindings.append(rows.select("id", checkpoint_sha256=pl.lit(sha256), task=pl.lit(task)))
            continue
        is_matched_by_name = not sha256 and name != checkpoint.sha256
        if is_matched_by_name and checkpoint.name in replaced_at:
            rows = rows.filter(pl.col("time") >= replaced_at[checkpoint.name])
        rows = rows.with_columns(checkpoint_sha256=pl.lit(checkpoint.sha256))
        if len(checkpoint.tasks) == 1:  # With several tasks, only the trial can say which it was.
            rows = rows.with_columns(task=pl.lit(checkpoint.task))
        bindings.append(BINDINGS.conform(rows.drop_nulls("task")))
    return pl.concat(bindings)


def is_attributed(checkpoints: Sequence[Checkpoint]) -> pl.Expr:
    """Return an expression that is true for each trial that counts for one of these checkpoints."""
    pairs = [f"{checkpoint.sha256}/{task}" for checkpoint in checkpoints for task in checkpoint.tasks]
    return pl.format("{}/{}", "checkpoint_sha256", "task").is_in(pairs).fill_null(False)


def find_unmatched(trials: pl.DataFrame, checkpoints: Sequence[Checkpoint]) -> list[UnmatchedTrials]:
    """Return the trials that count for no checkpoint, grouped by the checkpoint and task that they name."""
    uncounted = _uncounted_trials(trials, checkpoints)
    groups = uncounted.group_by("checkpoint", "checkpoint_sha256", "task", maintain_order=True).len()
    unmatched = []
    for name, sha256, task, count in groups.iter_rows():
        reason = _explain_mismatch(name, sha256, task, checkpoints)
        unmatched.append(UnmatchedTrials(checkpoint=name or sha256, task=task, trials=count, reason=reason))
    return unmatched


def find_unattributed(
    trials: pl.DataFrame,
    checkpoints: Sequence[Checkpoint],
    known_sha256s: Collection[str],
    harmful_groups: Collection[str],
) -> list[UnattributedTrials]:
    """Return the real trials that count for no checkpoint and may be adverse results.

    `known_sha256s` has the hash of every checkpoint that the workspace has ever had. A trial of a former checkpoint
    belongs to that one and is left out. Any other may be the candidate's under a wrong name.
    """
    present_sha256s = {checkpoint.sha256 for checkpoint in checkpoints}
    is_former = pl.col("checkpoint_sha256").is_in(set(known_sha256s) - present_sha256s).fill_null(False)
    may_be_adverse = (
        pl.col("success").ne_missing(True)
        | (pl.col("scores").list.len() > 0)
        | pl.col("group").is_in(set(harmful_groups))
    )
    doubtful = _uncounted_trials(trials, checkpoints).filter(~is_former, may_be_adverse, origin="real")
    keys = ("source", "source_sha256", "checkpoint", "checkpoint_sha256", "task")
    groups = doubtful.group_by(keys, maintain_order=True).len()

    unattributed = []
    for source, source_sha256, name, sha256, task, count in groups.iter_rows():
        owner = match_checkpoint(sha256 if sha256 in present_sha256s else name, checkpoints)
        unattributed.append(
            UnattributedTrials(
                source=source or "",
                source_sha256=source_sha256 or "",
                checkpoint_sha256=owner.sha256 if owner else None,
                name=name or sha256,
                trials=count,
                reason=_explain_mismatch(name, sha256, task, checkpoints),
            )
        )
    return unattributed


def _uncounted_trials(trials: pl.DataFrame, checkpoints: Sequence[Checkpoint]) -> pl.DataFrame:
    """Return the trials that count for no checkpoint, except those that were ingested again with corrected labels."""
    uncounted = trials.filter(~is_attributed(checkpoints))
    if uncounted.is_empty():
        return uncounted
    counted = trials.filter(is_attributed(checkpoints), pl.col("batch") > uncounted["batch"].min())
    # A correction is the same row in a file of the same name, or a row of any file with the same id and time.
    uncounted = _drop_corrected(uncounted, counted, keys=[*_LABELS, "source"], is_comparable=pl.lit(True))
    has_id_and_time = pl.col("ref").is_not_null() & pl.col("time").is_not_null()
    return _drop_corrected(uncounted, counted, keys=list(_LABELS), is_comparable=has_id_and_time)


def _drop_corrected(
    uncounted: pl.DataFrame, counted: pl.DataFrame, keys: list[str], is_comparable: pl.Expr
) -> pl.DataFrame:
    """Drop each uncounted trial that pairs off, one to one, with a counted trial of a later batch."""
    nth = pl.int_range(pl.len()).over(keys)
    originals = uncounted.filter(is_comparable).with_columns(nth=nth)
    corrections = counted.select(*keys, correction_batch="batch", nth=nth)
    pairs = originals.join(corrections, on=[*keys, "nth"], nulls_equal=True)
    corrected_ids = pairs.filter(pl.col("correction_batch") > pl.col("batch"))["id"]
    return uncounted.filter(~pl.col("id").is_in(corrected_ids.implode()))


def _explain_mismatch(name: str | None, sha256: str | None, task: str | None, checkpoints: Sequence[Checkpoint]) -> str:
    by_hash = match_checkpoint(sha256, checkpoints) if sha256 else None
    by_name = match_checkpoint(name, checkpoints)
    owner = by_hash or by_name
    if owner and not task and len(owner.tasks) > 1:
        return "it does several tasks, so say which, in a column or with --set task=NAME"
    if by_hash:
        tasks = " or ".join(by_hash.tasks)
        return f"the checkpoint's task is {tasks}, and not {task}"
    if by_name and sha256:
        return "they were run on other content than the checkpoint of that name now has"
    if by_name:
        return (
            "that name has had other content before, so say which with --set checkpoint_sha256=HASH. "
            f"It is now {by_name.sha256}"
        )
    nearest = difflib.get_close_matches(name or "", [checkpoint.name for checkpoint in checkpoints], n=1)
    if nearest:
        return f"the workspace has no such checkpoint, and the nearest is {nearest[0]}"
    return "the workspace has no such checkpoint"
