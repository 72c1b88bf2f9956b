"""Checks on the fleet's files: all that may count against the candidate must have been read and attributed."""

from collections.abc import Collection, Iterator

from simgate.fleet.summary import IngestSummary, QuarantinedRow
from simgate.fleet.unread import UnreadFile
from simgate.gate.checks.check import Check, Status
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.system.text import count, short_list

_REMEDIES = {
    "refused": "Fix it and ingest it under the same name",
    "left_alone": "If it is a table, read it with `simgate ingest {source}`",
    "worksheet": "Read it with `simgate ingest {source} --set sheet={sheet}`",
    "lost": "Read it again with `simgate ingest {source}`",
}
"""What to do about an unread file, by the cause."""
_MAX_UNREAD_CHECKS = 10
"""Only this many unread files get a check each. The rest share one."""


def check_unread(summary: IngestSummary, checkpoints: Collection[str]) -> Iterator[Check]:
    """Block for files that were not read, and for trials that may be the candidate's and may have failed.

    `checkpoints` are the hashes of the candidate and its twins.
    """
    in_inbox = {refusal.source for refusal in summary.refused}  # The check `inbox` reports these.
    unread = [file for file in summary.unread if file.source not in in_inbox]
    for file in unread[:_MAX_UNREAD_CHECKS]:
        yield Check(name=f"unread/{file.place}", status="insufficient", reason=_unread_reason(file))
    if len(unread) > _MAX_UNREAD_CHECKS:
        unlisted = len(unread) - _MAX_UNREAD_CHECKS
        reason = f"{count(unlisted, 'more file')} went unread. `simgate ingest --json` lists them all."
        yield Check(name="unread", status="insufficient", reason=reason)

    unattributed = [group for group in summary.unattributed if group.checkpoint_sha256 in (None, *checkpoints)]
    if unattributed:
        trials = sum(group.trials for group in unattributed)
        first = unattributed[0]
        reason = (
            f"{count(trials, 'trial')} could not be attributed, and may be failures of the candidate "
            f"(first: {first.name} in {first.source}: {first.reason}). Fix that and ingest the file "
            f"again, or run `simgate ingest {first.source} --dismiss REASON`."
        )
        yield Check(name="unattributed", status="insufficient", reason=reason)


def _unread_reason(file: UnreadFile) -> str:
    remedy = _REMEDIES[file.cause].format(source=file.source, sheet=file.sheet)
    what_happened = "is lost" if file.cause == "lost" else "was not read"
    why = file.reason.rstrip(".")
    return (
        f"{file.place} may contain failed trials or incidents, and {what_happened}: {why}. "
        f"{remedy}, or run `simgate ingest {file.source} --dismiss REASON`."
    )


def check_harm(summary: IngestSummary, checkpoints: Collection[str], waivers: Waivers) -> Iterator[Check]:
    """Block for real trials that report a violation or harm. No success rate makes up for one on hardware.

    `checkpoints` are the hashes of the candidate and its twins.
    """
    for harm in summary.harms:
        if harm.checkpoint_sha256 in checkpoints:
            trials = count(harm.trials, "real trial")
            finding = f"A violation or harm is reported in {trials} of {harm.source} ({harm.first})."
            change_id = waiver_id("harm", harm.checkpoint_sha256 or "", list(harm.groups), harm.trials)
            remedy = "Gate a checkpoint that is safe"
            yield waivers.check(f"harm/{change_id}", change_id, "insufficient", finding, remedy)


def check_ingest(summary: IngestSummary, candidate: Checkpoint, twins: Collection[str] = ()) -> Iterator[Check]:
    """Check the quarantine and the inbox, and warn of evidence that was set aside.

    A trial that cannot be read may be a failure, so the trials that could be read do not settle the matter. `twins`
    are the hashes of the checkpoints whose trials count as the candidate's.
    """
    yield from _check_quarantine(summary, [candidate.sha256, *twins])
    yield from _check_inbox(summary)
    yield from _check_set_aside(summary)


def _check_quarantine(summary: IngestSummary, checkpoints: Collection[str]) -> Iterator[Check]:
    possible_trials = [doubt for doubt in summary.doubts if doubt.checkpoint_sha256 in (None, *checkpoints)]
    if possible_trials:
        rows = sum(doubt.rows for doubt in possible_trials)
        yield _blocking_quarantine(rows, "the candidate's trials", possible_trials[0].first)
    elif summary.severe_doubt:
        yield _blocking_quarantine(summary.severe_doubt.rows, "severe incidents", summary.severe_doubt.first)
    elif summary.quarantined:
        reason = f"The quarantine contains {count(summary.quarantined, 'row')}, and none is a trial of the candidate."
        yield Check(name="quarantine", status="warn", reason=reason, numbers={"rows": summary.quarantined})


def _blocking_quarantine(rows: int, what_they_may_be: str, first: QuarantinedRow) -> Check:
    reason = (
        f"{count(rows, 'row')} in quarantine may be {what_they_may_be}: fix the file and ingest it again, "
        f"or dismiss them (first: {first.place}: {first.reason})."
    )
    return Check(name="quarantine", status="insufficient", reason=reason, numbers={"rows": rows})


def _check_inbox(summary: IngestSummary) -> Iterator[Check]:
    """Block for files that could not be read or are half-written. A half-written log only warns."""
    if summary.refused:
        refusal = summary.refused[0]
        why = refusal.reason.splitlines()[0]
        reason = (
            f"{count(len(summary.refused), 'file')} in the inbox could not be read and may contain failed trials or "
            f"incidents: fix each, or run `simgate ingest FILE --dismiss REASON` (first: {refusal.source}: {why})"
        )
        yield Check(name="inbox", status="insufficient", reason=reason, numbers={"files": len(summary.refused)})
    if summary.waiting:
        tables = [file for file in summary.waiting if not file.is_log]
        first = (tables or summary.waiting)[0]
        status: Status = "insufficient" if tables else "warn"
        risk = ", and may contain failed trials or incidents" if tables else ""
        reason = (
            f"{count(len(summary.waiting), 'half-written file')} in the inbox will be read next time{risk} "
            f"(first: {first.source}: {first.reason})."
        )
        yield Check(name="waiting", status=status, reason=reason)


def _check_set_aside(summary: IngestSummary) -> Iterator[Check]:
    """Warn of what a person dismissed or closed, and of trials that match no checkpoint."""
    if summary.dismissals:
        listed = short_list([f"{entry.subject}, by {entry.by}: {entry.reason}" for entry in summary.dismissals])
        yield Check(name="dismissed", status="warn", reason=f"These were dismissed: {listed}.")
    if summary.waived:
        listed = short_list([f"{waived.incident} ({waived.how})" for waived in summary.waived])
        reason = f"A person closed or marked down {count(len(summary.waived), 'must-fix incident')}: {listed}."
        yield Check(name="closed", status="warn", reason=reason, numbers={"incidents": len(summary.waived)})
    if summary.unmatched:
        trials = sum(group.trials for group in summary.unmatched)
        names = list(dict.fromkeys(group.checkpoint for group in summary.unmatched))
        reason = f"No checkpoint of the workspace matches {count(trials, 'trial')} ({short_list(names)})."
        yield Check(name="unmatched", status="warn", reason=reason, numbers={"trials": trials})
