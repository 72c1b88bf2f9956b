"""The checks on what the fleet sent: all that may count against the candidate must have been read and attributed."""

from collections.abc import Collection, Iterator

from simgate.fleet.summary import IngestSummary
from simgate.fleet.unread import UnreadFile
from simgate.gate.checks.check import Check
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.system.text import count, some

_REMEDIES = {
    "refused": "Mend it and take it in under the same name",
    "left_alone": "If it is a table, read it with `simgate ingest {source}`",
    "worksheet": "Read it with `simgate ingest {source} --set sheet={sheet}`",
    "lost": "Take it in again with `simgate ingest {source}`",
}
_LISTED = 10
"""The most unread files that get a check of their own."""


def check_unread(intake: IngestSummary, checkpoints: Collection[str]) -> Iterator[Check]:
    """`checkpoints` are the hashes of the candidate and its twins."""
    in_inbox = {refusal.source for refusal in intake.refused}  # The check `inbox` has these.
    unread = [item for item in intake.unread if item.source not in in_inbox]
    for item in unread[:_LISTED]:
        yield Check(name=f"unread/{item.place}", status="insufficient", reason=_unread_reason(item))
    if len(unread) > _LISTED:
        reason = f"{count(len(unread) - _LISTED, 'more file')} went unread. `simgate ingest --json` lists them all."
        yield Check(name="unread", status="insufficient", reason=reason)
    loose = [trials for trials in intake.unattributed if trials.checkpoint_sha256 in (None, *checkpoints)]
    if loose:
        first = loose[0]
        reason = (
            f"{count(sum(trials.trials for trials in loose), 'trial')} that may not have gone well may be the "
            f"candidate's (first: {first.name} in {first.source}: {first.reason}). Put that right and take the file "
            f"in again, or run `simgate ingest {first.source} --dismiss REASON`."
        )
        yield Check(name="unattributed", status="insufficient", reason=reason)


def _unread_reason(item: UnreadFile) -> str:
    remedy = _REMEDIES[item.cause].format(source=item.source, sheet=item.sheet)
    return (
        f"{item.place} may hold failed trials or incidents, and {'is lost' if item.cause == 'lost' else 'was not read'}"
        f": {item.reason.rstrip('.')}. {remedy}, or run `simgate ingest {item.source} --dismiss REASON`."
    )


def check_harm(intake: IngestSummary, checkpoints: Collection[str], waivers: Waivers) -> Iterator[Check]:
    """No rate of success makes up for a violation on hardware."""
    for harm in intake.harms:
        if harm.checkpoint_sha256 in checkpoints:
            finding = f"A violation or harm is reported in {count(harm.trials, 'real trial')} of {harm.source} "
            finding += f"({harm.first})."
            change = waiver_id("harm", harm.checkpoint_sha256 or "", list(harm.groups), harm.trials)
            yield waivers.check(f"harm/{change}", change, "insufficient", finding, "Gate a checkpoint that is safe")


def check_intake(intake: IngestSummary, candidate: Checkpoint) -> Iterator[Check]:
    """A trial that cannot be read may be a failure, so the ones that could be read do not settle the matter."""
    doubts = [doubt for doubt in intake.doubts if doubt.checkpoint_sha256 in (None, candidate.sha256)]
    if doubts:
        rows, first = sum(doubt.rows for doubt in doubts), doubts[0].first
        reason = (
            f"{count(rows, 'row')} in quarantine may be the candidate's trials: mend the file and take it in again, "
            f"or dismiss them (first: {first.place}: {first.reason})."
        )
        yield Check(name="quarantine", status="insufficient", reason=reason, numbers={"rows": rows})
    elif severe := intake.severe_doubt:
        reason = (
            f"{count(severe.rows, 'row')} in quarantine may be severe incidents: mend the file and take it in again, "
            f"or dismiss them (first: {severe.first.place}: {severe.first.reason})."
        )
        yield Check(name="quarantine", status="insufficient", reason=reason, numbers={"rows": severe.rows})
    elif intake.quarantined:
        reason = f"The quarantine holds {count(intake.quarantined, 'row')}, and none is a trial of the candidate."
        yield Check(name="quarantine", status="warn", reason=reason, numbers={"rows": intake.quarantined})
    if intake.refused:
        first_file = intake.refused[0]
        reason = (
            f"{count(len(intake.refused), 'file')} in the inbox could not be read and may hold failed trials or "
            f"incidents: mend each, or run `simgate ingest FILE --dismiss REASON` "
            f"(first: {first_file.source}: {first_file.reason.splitlines()[0]})"
        )
        yield Check(name="inbox", status="insufficient", reason=reason, numbers={"files": len(intake.refused)})
    if intake.waiting:
        tables = [waiting for waiting in intake.waiting if not waiting.is_log]
        one, doubt = (tables or intake.waiting)[0], ", and may hold failed trials or incidents" if tables else ""
        reason = (
            f"{count(len(intake.waiting), 'half-written file')} in the inbox will be read next time{doubt} "
            f"(first: {one.source}: {one.reason})."
        )
        yield Check(name="waiting", status="insufficient" if tables else "warn", reason=reason)
    if intake.dismissals:
        listed = some([f"{entry.subject}, by {entry.by}: {entry.reason}" for entry in intake.dismissals])
        yield Check(name="dismissed", status="warn", reason=f"These were dismissed: {listed}.")
    if intake.waived:
        listed = some([f"{one.incident} ({one.how})" for one in intake.waived])
        reason = f"A person closed or marked down {count(len(intake.waived), 'must-fix incident')}: {listed}."
        yield Check(name="closed", status="warn", reason=reason, numbers={"incidents": len(intake.waived)})
    if intake.unmatched:
        trials, names = (
            sum(found.trials for found in intake.unmatched),
            [found.checkpoint for found in intake.unmatched],
        )
        reason = f"No checkpoint of the workspace matches {count(trials, 'trial')} ({some(names)})."
        yield Check(name="unmatched", status="warn", reason=reason, numbers={"trials": trials})
