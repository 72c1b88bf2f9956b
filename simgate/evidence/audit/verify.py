"""Is all the evidence as it was recorded?"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from simgate.errors import SimgateError
from simgate.evidence import signing
from simgate.evidence.batches import check_batches
from simgate.evidence.decisions import check_folder, unrecorded
from simgate.evidence.history import branches_with
from simgate.evidence.input_files import InputFiles, find_sources
from simgate.evidence.ledger import Ledger, describe_record, open_ledger, removed, witnessed
from simgate.evidence.statements import DecisionEvent, StoredFile
from simgate.evidence.store import FOLDER, PIN, EvidenceStore, open_vault
from simgate.fleet.store import FleetStore
from simgate.gate.decision import Decision
from simgate.gate.integrity import LedgerProblem
from simgate.policies.lineup import Lineups
from simgate.system.hashing import files_in, hash_file, hash_if_there, hash_stream
from simgate.system.text import count, some
from simgate.workspace.folder import ResultPaths, WorkspaceFolder
from simgate.workspace.storage import inside


@dataclass
class Verification:
    ledger: Ledger
    problems: list[LedgerProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was not checked."""
    files: int = 0

    def add(self, problems: Iterable[LedgerProblem]) -> None:
        self.problems = list(dict.fromkeys([*self.problems, *problems]))

    def attempt(self, place: str, check: Callable[[], Iterable[LedgerProblem]]) -> None:
        """What cannot be looked at has not been verified."""
        try:
            self.add(check())
        except SimgateError as error:
            self.add([LedgerProblem(kind="unreachable", subject=place, text=f"{place} could not be checked. {error}")])

    @property
    def signers(self) -> dict[str, int]:
        return dict(Counter(signing.key_id(one.signer) for one in self.ledger.records))


def verify(
    workspace: WorkspaceFolder, keys: Collection[str] = (), local: bool = False, working: bool = True
) -> Verification:
    """`local` leaves out DVC's remote, the bucket and MLflow."""
    with workspace.lock("ledger"):
        found = Verification(ledger := open_ledger(workspace, keys))
        events = [one.event for one in ledger.of_kind(DecisionEvent)]
        found.add([*ledger.problems(witnessed(workspace)), *unrecorded(workspace, ledger)])
        found.add(problem for event in events for problem in check_decision(workspace, event))
        found.add(check_batches(workspace, events))
        with open_vault(workspace, ledger) as vault:
            check_vault(found, vault, vault.kept.values(), local)
            if not vault.is_pinned():
                text = (
                    f"{PIN} does not name all that the decisions used, so `dvc gc` could "
                    "delete it. Run `simgate audit sync`."
                )
                found.add([LedgerProblem(kind="dvc", subject=PIN, text=text)])
        found.files += sum(len(event.files) + len(event.added) for event in events)
        if working and events:
            found.attempt("The working files", lambda: _check_working(workspace, ledger))
        if local:
            found.notes.append("DVC's remote, the bucket and MLflow were not looked at.")
        else:
            from simgate.evidence.audit.agreement import check_mlflow

            found.attempt("The bucket", lambda: check_bucket(workspace, ledger, found.notes))
            found.attempt("MLflow", lambda: check_mlflow(workspace, ledger, found.notes))
    for name in (one.subject for one in found.problems if one.kind == "chain"):
        if branches := branches_with(workspace, name):
            found.notes.append(
                f"{describe_record(name)} is on the branch {some(branches)}. Merge it, since it counts here too."
            )
    if not ledger.anchored:
        found.notes.append(
            "The key that began the ledger is taken on trust. Give it with --key, "
            "to rule out a ledger that was written anew."
        )
    return found


def check_decision(workspace: WorkspaceFolder, event: DecisionEvent) -> Iterator[LedgerProblem]:
    yield from check_folder(workspace, event, event.files)
    folder = workspace.decisions / event.decision
    for path in (path for path in (files_in(folder) if folder.is_dir() else ()) if path.name not in event.files):
        yield LedgerProblem(
            kind="decision",
            subject=workspace.label(path),
            text=f"{workspace.label(path)} was added after it was signed.",
        )


def check_vault(found: Verification, vault: EvidenceStore, wanted: Collection[StoredFile], local: bool) -> None:
    """Each copy of each file."""
    first = {kept.sha256: one.event.decision for one in found.ledger.of_kind(DecisionEvent) for kept in one.event.kept}

    def problem(kept: StoredFile, how: str) -> LedgerProblem:
        text = f"The {kept.kind} {kept.path}, as the decision {first[kept.sha256]} used it, {how}."
        return LedgerProblem(kind=kept.kind, subject=kept.path, text=text)

    copies, only_here = {kept: vault.copies(kept) for kept in wanted}, list[StoredFile]()
    found.files += sum(map(bool, copies.values()))
    found.add(
        problem(
            kept, f"has been altered in {f'{FOLDER}/' if path.name == kept.sha256 else 'the DVC cache'} ({path.name})"
        )
        for kept, paths in copies.items()
        for path in paths
        if hash_file(path) != kept.sha256
    )

    def elsewhere() -> Iterator[LedgerProblem]:
        for kept, paths in copies.items():
            with vault.from_remote(kept) as file:
                if file and hash_stream(file) != kept.sha256:
                    yield problem(kept, f"has been altered in the DVC remote ({kept.md5})")
                elif not file and not paths:
                    yield problem(
                        kept,
                        "is lost: it is not in the DVC cache, "
                        f"{'nor in the remote' if vault.remote else 'and there is no remote'}",
                    )
                only_here.extend([] if file or not paths else [kept])
                found.files += bool(file and not paths)

    if not local:
        found.attempt("DVC's remote", elsewhere)
    elif absent := sum(not paths for paths in copies.values()):
        found.notes.append(f"{count(absent, 'kept file')} could not be checked on this machine alone.")
    if only_here:
        advice = "`simgate audit sync` sends them" if vault.remote else "Set a remote with `dvc remote add -d NAME URL`"
        found.notes.append(f"Only this machine has {count(len(only_here), 'kept file')}. {advice}.")


def check_bucket(workspace: WorkspaceFolder, ledger: Ledger, notes: list[str]) -> Iterator[LedgerProblem]:
    if not workspace.settings.ledger.bucket:
        return
    from simgate.evidence.bucket import LedgerBucket

    bucket, ours = LedgerBucket(workspace.settings.ledger), {one.name: one for one in ledger.records}
    there = bucket.listing()
    yield from map(removed, sorted(there.keys() - ledger.names))
    shared = [(name, version) for name in sorted(there.keys() & ours.keys()) for version in there[name]]
    for (name, _), data in zip(shared, bucket.read(shared), strict=True):
        if data != ours[name].data:
            yield LedgerProblem(
                kind="bucket", subject=name, text=f"{describe_record(name)} is not the same in {bucket.address}."
            )
    absent, newest = [one for one in ledger.believed() if one.name not in there], max(there, default="")
    for one in (one for one in absent if one.name[:6] < newest[:6]):
        yield LedgerProblem(
            kind="bucket", subject=one.name, text=f"{describe_record(one.name)} is missing from {bucket.address}."
        )
    if absent:
        notes.append(f"{bucket.address} lacks {count(len(absent), 'record')}. `simgate audit sync` sends them.")


def _check_working(workspace: WorkspaceFolder, ledger: Ledger) -> Iterator[LedgerProblem]:
    """Against the last decision, or the earlier one that the last run came to again."""
    results, decisions = workspace.results, ledger.decisions
    try:
        in_results = Decision.read(results.decision).id if results.decision.is_file() else None
    except SimgateError:
        in_results = ledger.find("last").event.decision
    event = (decisions[in_results] if in_results in decisions else ledger.find("last")).event
    if any(check_folder(workspace, event, event.files)):
        return
    files, again = ResultPaths(workspace.decisions / event.decision), "Restore it, or run again if that is meant."
    for one, how in InputFiles.read(files.sources).differences(find_sources(workspace, Lineups.read(files.lineup))):
        yield LedgerProblem(
            kind=one.kind,
            subject=one.path,
            text=f"The {one.kind} {one.path} {how} since the decision {event.decision}. {again}",
        )
    if in_results == event.decision:
        judged = Decision.read(files.decision).inputs | {
            workspace.label(results.decision): event.files[results.decision.name]
        }
        kinds = {kept.sha256: kept.kind for one in decisions.values() for kept in one.event.kept}
        for path, sha256 in judged.items():
            if hash_if_there(workspace.root / inside(path)) not in (sha256, None):
                text = f"{path} is not the file that the decision {event.decision} judged. {again}"
                yield LedgerProblem(kind=kinds.get(sha256, "result"), subject=path, text=text)
    receipts = FleetStore(workspace.fleet).receipts
    known = {one.sha256 for one in receipts}
    for source in dict.fromkeys(one.source for one in receipts if one.kind != "log"):
        if (now := hash_if_there(workspace.root / source)) and now not in known:
            yield LedgerProblem(
                kind="source file", subject=source, text=f"{source} has changed since it was taken in. {again}"
            )
