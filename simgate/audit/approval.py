"""Sign a decision off, or take that back."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta

import polars as pl

from simgate.audit.show import verify_one
from simgate.audit.verify import check_batches, check_bucket
from simgate.errors import InputError
from simgate.evidence.aliases import Aliases
from simgate.evidence.decisions import Past
from simgate.evidence.history import read_waivers
from simgate.evidence.ledger import Ledger, append
from simgate.evidence.lineup import choose_lineups
from simgate.evidence.sources import Sources, find_sources
from simgate.evidence.statements import Approved, Decided, Revoked, Signed
from simgate.evidence.vault import Lost, Vault
from simgate.fleet.intake import take_in
from simgate.fleet.mapping import MappingRules
from simgate.fleet.records import INCIDENTS, TRIALS
from simgate.fleet.summary import Intake, summarise
from simgate.fleet.triage.view import standing_incidents
from simgate.gate.decision import Decision
from simgate.gate.trial_series import is_fresh, usable_trials
from simgate.policies.lineup import Lineups
from simgate.rollout.runtime import find_runtime
from simgate.tasks.builtin import BUILTIN
from simgate.text import count, some
from simgate.workspace import Results, Workspace

_SUBJECT = {"decision", "candidate", "sha256", "tasks"}


def approve(
    workspace: Workspace, ledger: Ledger, vault: Vault, event: Decided, by: str, reason: str | None, override: bool
) -> Signed[Approved]:
    name = f"The decision {event.decision}"
    if event.demonstration:
        raise InputError(f"{name} is a demonstration: it rests on synthetic trials, and cannot be approved.")
    if event.verdict != "ship" and not override:
        raise InputError(
            f"{name} is `{event.verdict}`. To put {event.candidate} in production "
            "all the same, give --override and --reason."
        )
    if override and event.verdict == "ship":
        raise InputError(f"{name} is `ship`, so there is nothing to override.")
    if override and not reason:
        raise InputError("An override needs --reason.")
    aliases = Aliases(ledger.believed())
    if all((one := aliases.production(task)) and one.decision == event.decision for task in event.tasks):
        raise InputError(f"{name} is approved already.")
    _check_evidence(workspace, ledger, vault, event)
    if stale := list(staleness(workspace, ledger, vault, event, datetime.now(UTC).date())):
        listed = "".join(f"\n  {text}" for text in stale[:10]) + f"\n  and {len(stale) - 10:,} more" * (len(stale) > 10)
        raise InputError(
            f"{name} no longer stands:{listed}\nRun `simgate run --candidate {event.candidate}`, and approve that."
        )
    overrides = event.verdict if override else None
    return append(
        workspace, ledger, Approved(**event.model_dump(include=_SUBJECT), by=by, reason=reason, overrides=overrides)
    )


def revoke(workspace: Workspace, ledger: Ledger, event: Decided, by: str, reason: str | None) -> Signed[Revoked]:
    """Nothing else that is wrong stands in its way."""
    if not reason:
        raise InputError("A revocation needs --reason.")
    if not Aliases(ledger.believed()).stands(event.decision):
        raise InputError(
            f"The decision {event.decision} has no approval that stands. `simgate "
            f"audit trace {event.candidate}` lists them."
        )
    return append(workspace, ledger, Revoked(**event.model_dump(include=_SUBJECT), by=by, reason=reason))


def _check_evidence(workspace: Workspace, ledger: Ledger, vault: Vault, event: Decided) -> None:
    found, past = verify_one(workspace, ledger, vault, event, local=False), Past(workspace, ledger).soundness().problems
    found.add([*past, *check_batches(workspace, (one.event for one in ledger.of_kind(Decided)))])
    found.attempt("The bucket", lambda: check_bucket(workspace, ledger, []))
    # A waiver covers a loss among the other decisions, and never this one's own.
    waived = {one.change for one in read_waivers(workspace).committed}
    excused = {one for one in past if one.id in waived and event.decision not in one.subject}
    if problems := [one.text for one in found.problems if one not in excused]:
        raise Lost("\n  ".join(["The evidence does not verify:", *problems[:10]]))


def staleness(workspace: Workspace, ledger: Ledger, vault: Vault, event: Decided, today: date) -> Iterator[str]:
    """Each way in which a run would now judge other evidence. It takes in the inbox, to know."""
    files, most = Results(workspace.decisions / event.decision), workspace.settings.ledger.approve_within_days
    decision, then = Decision.read(files.decision), Lineups.read(files.lineup)
    if today > decision.date + timedelta(days=most):
        yield f"It is {count((today - decision.date).days, 'day')} old, and ledger.approve_within_days is {most}."
    same = [one.event for one in ledger.of_kind(Decided) if one.event.sha256 == event.sha256]
    if same[-1].label != event.label:
        yield f"A later decision on {event.candidate}, {same[-1].decision}, is `{same[-1].label}`."
    changed = list(Sources.read(files.sources).differences(find_sources(workspace, then)))
    yield from (f"The {one.kind} {one.path} {how}." for one, how in changed)
    if changed:
        return
    now = choose_lineups(workspace, event.candidate, ledger)
    for was, lineup in zip(then.tasks, now.tasks, strict=True):
        if (was.baseline and was.baseline.sha256) != (lineup.baseline and lineup.baseline.sha256):
            yield f"The baseline for {lineup.task} is now {lineup.baseline.name if lineup.baseline else 'none'}."
        used = decision.runtimes[lineup.task]
        runtime = find_runtime(workspace, lineup.task, used.engine if lineup.task in BUILTIN else None)
        if (runtime.code_sha256, runtime.task_sha256) != (used.code_sha256, used.task_sha256):
            yield f"The code or the imported episodes of the task {lineup.task} have changed."
        if went := [
            name
            for name, version in used.versions.items()
            if name != "platform" and runtime.versions.get(name, version) != version
        ]:
            yield f"The version of {some(went)} has changed."
    yield from _fleet_changes(workspace, vault, event, decision, now, today)


def _fleet_changes(
    workspace: Workspace, vault: Vault, event: Decided, decision: Decision, now: Lineups, today: date
) -> Iterator[str]:
    taken = take_in(workspace, [workspace.inbox], MappingRules(workspace.mappings).for_file, now.checkpoints, False)
    incidents = standing_incidents(workspace, taken.store, now.baseline.name if now.baseline else None)
    trials = TRIALS.read(vault.file(event.inputs["trials.parquet"]))
    for noun, old, new, columns in (
        ("trial", trials, taken.store.trials(), ["id", "checkpoint_sha256", "task"]),
        (
            "incident",
            INCIDENTS.read(vault.file(event.inputs["incidents.parquet"])),
            incidents,
            ["id", "batch", "mode", "severity", "must_fix", "closed"],
        ),
    ):
        if ids := {row[0] for row in set(old.select(columns).rows()) ^ set(new.select(columns).rows())}:
            yield f"{count(len(ids), noun)} came in or changed: {some(sorted(ids), 3)}."
    doubts = {"quarantined", "doubts", "severe_doubt", "refused", "waiting"}
    was, has = (
        Intake.read(Results(workspace.decisions / event.decision).intake),
        summarise(taken, incidents, now.checkpoints),
    )
    if was.model_dump(include=doubts) != has.model_dump(include=doubts):
        yield "The quarantine, or the files in the inbox that cannot be read, have changed."
    rules, own = decision.settings.trials, pl.concat(usable_trials(trials, task) for task in event.tasks)
    if aged := len(own.filter(is_fresh(decision.date, rules), ~is_fresh(today, rules), checkpoint_sha256=event.sha256)):
        yield f"{count(aged, 'trial')} of {event.candidate} grew older than {count(rules.max_age_days, 'day')}."
