"""Verify that the evidence is as it was recorded: the ledger, the decisions' folders, and each copy of their files."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from simgate.errors import SimgateError
from simgate.evidence import signing
from simgate.evidence.audit.working_files import check_working_files
from simgate.evidence.batches import check_batches
from simgate.evidence.decisions import check_folder, check_unrecorded_folders
from simgate.evidence.git_history import branches_with_record
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, describe_record, open_ledger, removed_record_problem, witnessed_records
from simgate.evidence.statements import DecisionEvent, StoredFile
from simgate.evidence.store import DVC_FILE, FOLDER, EvidenceStore, LostEvidence, open_evidence_store
from simgate.gate.integrity import LedgerProblem
from simgate.system.hashing import files_in, hash_file, hash_stream
from simgate.system.text import count, short_list
from simgate.workspace.folder import ResultPaths, WorkspaceFolder

_PROBLEMS_SHOWN = 10
_NUMBER_DIGITS = 6
"""A record's name starts with its number, padded with zeros to this many digits."""


@dataclass
class Verification:
    """The result of verifying a workspace, a decision or an archive. It passes if there are no `problems`."""

    ledger: Ledger
    problems: list[LedgerProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Remarks that fail nothing, such as what was not checked."""
    files_checked: int = 0
    """The number of files that were checked."""

    def add(self, problems: Iterable[LedgerProblem]) -> None:
        """Add the problems that are not listed yet."""
        self.problems = list(dict.fromkeys([*self.problems, *problems]))

    def attempt(self, place: str, check: Callable[[], Iterable[LedgerProblem]]) -> None:
        """Run a check of `place`. If the check cannot finish, that is a problem too: the place is not verified."""
        problems = []
        try:
            for problem in check():
                problems.append(problem)
        except SimgateError as error:
            text = f"{place} could not be checked. {error}"
            problems.append(LedgerProblem(kind="unreachable", subject=place, text=text))
        self.add(problems)

    @property
    def signers(self) -> dict[str, int]:
        """The number of records that each key signed, by the key's id."""
        return dict(Counter(signing.key_id(record.signer) for record in self.ledger.records))


def verify(
    workspace: WorkspaceFolder, keys: Collection[str] = (), local: bool = False, working: bool = True
) -> Verification:
    """Verify all of a workspace's evidence.

    Args:
        workspace: The workspace, whose ledger is locked meanwhile.
        keys: The public keys to trust. With none, those are this machine's and the one that began the ledger.
        local: Leave out DVC's remote, the bucket and MLflow.
        working: Also check that the working files have not been edited since the last decision.
    """
    with workspace.lock("ledger"):
        ledger = open_ledger(workspace, keys)
        verification = Verification(ledger)
        events = [record.event for record in ledger.of_kind(DecisionEvent)]

        verification.add(ledger.problems(witnessed_records(workspace)))
        verification.add(check_unrecorded_folders(workspace, ledger))
        verification.add(problem for event in events for problem in check_decision_folder(workspace, event))
        verification.add(check_batches(workspace, events))
        with open_evidence_store(workspace, ledger) as store:
            _StoredFileCheck(verification, store, store.stored_files.values()).run(local)
            verification.add(_check_pinned(store))
        verification.files_checked += sum(len(event.files) + len(event.added) for event in events)

        if working and events:
            verification.attempt("The working files", lambda: check_working_files(workspace, ledger))
        if local:
            verification.notes.append("DVC's remote, the bucket and MLflow were not looked at.")
        else:
            from simgate.evidence.audit.mlflow_agreement import check_mlflow

            verification.attempt("The bucket", lambda: check_bucket(workspace, ledger, verification.notes))
            verification.attempt("MLflow", lambda: check_mlflow(workspace, ledger, verification.notes))

    verification.notes += _notes_on_other_branches(workspace, verification.problems)
    if not ledger.is_anchored:
        verification.notes.append(
            "The key that began the ledger is taken on trust. Give it with --key, "
            "to rule out a ledger that was written anew."
        )
    return verification


def verify_decision(
    workspace: WorkspaceFolder, ledger: Ledger, store: EvidenceStore, event: DecisionEvent, local: bool
) -> Verification:
    """Verify the whole chain of records, and the files of one decision. `local` leaves out DVC's remote."""
    verification = Verification(ledger)
    hashes = hashes_used_by(workspace, event)
    verification.add(ledger.problems(witnessed_records(workspace)))
    verification.add(check_decision_folder(workspace, event))

    stored_files = [store.stored_files[sha256] for sha256 in sorted(hashes & store.stored_files.keys())]
    _StoredFileCheck(verification, store, stored_files).run(local)
    unknown = hashes - store.stored_files.keys()
    if unknown:
        text = f"No record says where {len(unknown):,} of the files of the decision {event.decision} are stored."
        verification.add([LedgerProblem(kind="dvc", subject=event.decision, text=text)])
    verification.files_checked += len(event.files)
    return verification


def require_no_problems(problems: Sequence[LedgerProblem]) -> None:
    """Raise LostEvidence, which lists the first few problems, if there are any."""
    if problems:
        texts = [problem.text for problem in problems[:_PROBLEMS_SHOWN]]
        raise LostEvidence("\n  ".join(["The evidence does not verify:", *texts]))


def hashes_used_by(workspace: WorkspaceFolder, event: DecisionEvent) -> set[str]:
    """Return the hashes of the files that the evidence store has for a decision. An altered sources.json adds none."""
    hashes = set(event.inputs.values())
    if not any(check_folder(workspace, event, ["sources.json"])):
        sources = InputFiles.read(ResultPaths(workspace.decisions / event.decision).input_files)
        hashes.update(source.sha256 for source in sources.files)
    hashes.update(stored.sha256 for stored in event.kept)
    return hashes


def check_decision_folder(workspace: WorkspaceFolder, event: DecisionEvent) -> Iterator[LedgerProblem]:
    """Yield each file in a decision's folder that was altered, removed or added after it was signed."""
    yield from check_folder(workspace, event, event.files)
    folder = workspace.decisions / event.decision
    if not folder.is_dir():
        return
    for path in files_in(folder):
        if path.relative_to(folder).as_posix() not in event.files:
            label = workspace.label(path)
            yield LedgerProblem(kind="decision", subject=label, text=f"{label} was added after it was signed.")


def check_bucket(workspace: WorkspaceFolder, ledger: Ledger, notes: list[str]) -> Iterator[LedgerProblem]:
    """Compare the ledger with its copy in the bucket, if one is set.

    A bucket that lacks only the newest records is merely behind, and gets a line in `notes`. A gap is a problem.
    """
    if not workspace.settings.ledger.bucket:
        return
    from simgate.evidence.bucket import LedgerBucket

    bucket = LedgerBucket(workspace.settings.ledger)
    local_records = {record.name: record for record in ledger.records}
    versions_in_bucket = bucket.list_versions()
    for name in sorted(versions_in_bucket.keys() - ledger.file_names):
        yield removed_record_problem(name)

    shared_names = sorted(versions_in_bucket.keys() & local_records.keys())
    objects = [(name, version) for name in shared_names for version in versions_in_bucket[name]]
    for (name, _), data in zip(objects, bucket.read(objects), strict=True):
        if data != local_records[name].data:
            text = f"{describe_record(name)} is not the same in {bucket.address}."
            yield LedgerProblem(kind="bucket", subject=name, text=text)

    absent = [record.name for record in ledger.trusted_records() if record.name not in versions_in_bucket]
    newest_number = max(versions_in_bucket, default="")[:_NUMBER_DIGITS]
    for name in absent:
        if name[:_NUMBER_DIGITS] < newest_number:
            text = f"{describe_record(name)} is missing from {bucket.address}."
            yield LedgerProblem(kind="bucket", subject=name, text=text)
    if absent:
        notes.append(f"{bucket.address} lacks {count(len(absent), 'record')}. `simgate audit sync` sends them.")


class _StoredFileCheck:
    """Hashes each copy of some files in the evidence store, and writes what it finds into a Verification."""

    def __init__(self, verification: Verification, store: EvidenceStore, files: Iterable[StoredFile]) -> None:
        self._verification = verification
        self._store = store
        self._stored_by = {
            stored.sha256: record.event.decision
            for record in verification.ledger.of_kind(DecisionEvent)
            for stored in record.event.kept
        }
        self._local_copies = {stored: store.local_copies(stored) for stored in files}
        self._not_in_remote = 0

    def run(self, local: bool) -> None:
        """Check the copies on this machine and, unless `local`, those in DVC's remote."""
        verification = self._verification
        not_on_machine = sum(1 for paths in self._local_copies.values() if not paths)
        verification.files_checked += len(self._local_copies) - not_on_machine
        verification.add(self._check_local_copies())

        if not local:
            verification.attempt("DVC's remote", self._check_remote_copies)
        elif not_on_machine:
            files = count(not_on_machine, "stored file")
            verification.notes.append(f"{files} could not be checked on this machine alone.")

        if self._not_in_remote:
            if self._store.remote:
                advice = "`simgate audit sync` sends them"
            else:
                advice = "Set a remote with `dvc remote add -d NAME URL`"
            files = count(self._not_in_remote, "stored file")
            verification.notes.append(f"Only this machine has {files}. {advice}.")

    def _check_local_copies(self) -> Iterator[LedgerProblem]:
        for stored, paths in self._local_copies.items():
            for path in paths:
                if hash_file(path) != stored.sha256:
                    place = f"{FOLDER}/" if path.name == stored.sha256 else "the DVC cache"
                    yield self._problem(stored, f"has been altered in {place} ({path.name})")

    def _check_remote_copies(self) -> Iterator[LedgerProblem]:
        for stored, local_paths in self._local_copies.items():
            with self._store.open_remote_copy(stored) as remote_file:
                if remote_file:
                    if hash_stream(remote_file) != stored.sha256:
                        yield self._problem(stored, f"has been altered in the DVC remote ({stored.md5})")
                    if not local_paths:
                        self._verification.files_checked += 1
                elif local_paths:
                    self._not_in_remote += 1
                else:
                    remote = "nor in the remote" if self._store.remote else "and there is no remote"
                    yield self._problem(stored, f"is lost: it is not in the DVC cache, {remote}")

    def _problem(self, stored: StoredFile, what_happened: str) -> LedgerProblem:
        decision_id = self._stored_by[stored.sha256]
        text = f"The {stored.kind} {stored.path}, as the decision {decision_id} used it, {what_happened}."
        return LedgerProblem(kind=stored.kind, subject=stored.path, text=text)


def _check_pinned(store: EvidenceStore) -> Iterator[LedgerProblem]:
    if not store.is_dvc_file_current():
        text = f"{DVC_FILE} does not name all that the decisions used, so `dvc gc` could delete it."
        yield LedgerProblem(kind="dvc", subject=DVC_FILE, text=f"{text} Run `simgate audit sync`.")


def _notes_on_other_branches(workspace: WorkspaceFolder, problems: Iterable[LedgerProblem]) -> Iterator[str]:
    """Point to the git branches that have a record which is missing from the chain here."""
    for problem in problems:
        if problem.kind != "chain":
            continue
        branches = branches_with_record(workspace, problem.subject)
        if branches:
            record = describe_record(problem.subject)
            yield f"{record} is on the branch {short_list(branches)}. Merge it, since it counts here too."
