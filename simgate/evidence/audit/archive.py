"""An archive: one ZIP file of decisions and all their evidence, which verifies with nothing but a public key."""

import hashlib
import os
import uuid
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from simgate.errors import InputError, describe_error
from simgate.evidence import signing
from simgate.evidence.audit.verify import Verification, check_decision_folder, hashes_used_by, require_no_problems
from simgate.evidence.decisions import check_file_hash
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, usable_signing_key
from simgate.evidence.recording import INGESTED_FILE_KIND
from simgate.evidence.statements import (
    ArchiveContents,
    DecisionEvent,
    SignedRecord,
    StoredFile,
    read_signed_record,
    sign,
)
from simgate.evidence.store import FOLDER, EvidenceStore
from simgate.gate.integrity import LedgerProblem
from simgate.system.hashing import hash_stream
from simgate.workspace.folder import WorkspaceFolder

CONTENTS = "contents.json"
_MAX_READ_BYTES = 64 << 20
"""The most of one member that is read into memory."""
_UNKNOWN_SHA256 = "0" * 64
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError)
"""What `zipfile` may raise on a damaged file."""
_README = """This archive holds decisions of simgate, with their evidence.

  decisions/ID/report.html       The verdict and its reasons
  decisions/ID/safety-case.html  The argument from each hazard to its evidence
  decisions/ID/sources.json      The scenarios, settings and checkpoints that it used, each with its SHA-256
  evidence/SHA256                Those files, and the tables of episodes, trials and incidents
  ledger/                        Every signed record: decisions, approvals, overrides and revocations
  contents.json                  The signed list of all of these

Get the team's public key by another way than this archive. Then, with no network:

  simgate audit verify ARCHIVE --key PUBLIC_KEY

Each signed file is an in-toto statement in a DSSE envelope, signed with Ed25519.
"""


def export(
    workspace: WorkspaceFolder,
    ledger: Ledger,
    store: EvidenceStore,
    decisions: Sequence[SignedRecord[DecisionEvent]],
    witnessed: Collection[str],
    path: Path,
) -> SignedRecord[ArchiveContents]:
    """Write the decisions and their evidence to a ZIP file at `path`, and return its signed table of contents.

    The archive always has the whole ledger, so that the chain is complete and no later revocation is left out.
    `witnessed` names the records that this machine or git remembers.
    """
    problems: list[LedgerProblem] = []
    for record in decisions:
        problems += check_decision_folder(workspace, record.event)
    require_no_problems(problems)
    key = usable_signing_key(workspace, ledger)

    evidence_hashes = _evidence_hashes(workspace, ledger, decisions)
    decision_files = {}
    for record in decisions:
        for name, sha256 in record.event.files.items():
            decision_files[_decision_member(record.event.decision, name)] = sha256
    texts = {"README.txt": _README.encode()}
    for name in sorted(ledger.file_names):
        texts[f"ledger/{name}"] = (workspace.ledger / name).read_bytes()

    members = {name: hashlib.sha256(data).hexdigest() for name, data in texts.items()}
    members.update(decision_files)
    members.update({_evidence_member(sha256): sha256 for sha256 in evidence_hashes})
    contents = ArchiveContents(decisions=tuple(record.event.decision for record in decisions), members=members)

    # The contents follow the lost records too, so that a chain whose end was cut off does not verify.
    lost_records = dict.fromkeys(set(witnessed) - ledger.file_names, _UNKNOWN_SHA256)
    number = ledger.records[-1].number + 1
    signed = sign(contents, number, ledger.heads() | lost_records, datetime.now(UTC), key)

    _write_zip(path, workspace, store, {CONTENTS: signed.data} | texts, decision_files, evidence_hashes)
    return signed


def verify_archive(path: Path, keys: Collection[str]) -> tuple[Verification, SignedRecord[ArchiveContents] | None]:
    """Verify an archive against the trusted public `keys`, without unpacking it.

    Returns the result and the table of contents, which is None if it cannot be read or trusted.
    """
    if not path.is_file():
        raise InputError(f"There is no archive {path}. To verify the workspace, name none.")
    if not keys:
        raise InputError("An archive cannot vouch for its own key. Give the team's public key with --key.")
    try:
        archive = zipfile.ZipFile(path)
    except _ZIP_ERRORS as error:
        problem = _problem(path.name, f"{path} is not a complete ZIP file: {describe_error(error)}")
        return Verification(Ledger({}, keys), [problem]), None

    with archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        records = {name.removeprefix("ledger/"): _read(archive, name) for name in names if name.startswith("ledger/")}
        ledger = Ledger(records, keys)
        verification = Verification(ledger)
        try:
            contents = _read_trusted_contents(archive, ledger)
        except ValueError as error:
            problem = LedgerProblem(kind="signature", subject=CONTENTS, text=f"The archive's {CONTENTS} {error}.")
            verification.add([problem, *ledger.problems()])
            return verification, None
        verification.add(ledger.problems(contents.previous))
        verification.add(_check_members(archive, names, contents.event, ledger))
        verification.files_checked = len(contents.event.members)
        return verification, contents


def _evidence_hashes(
    workspace: WorkspaceFolder, ledger: Ledger, decisions: Sequence[SignedRecord[DecisionEvent]]
) -> list[str]:
    """Return the sorted hashes of what the decisions used, and of each file that the fleet had delivered by then."""
    last_number = max(record.number for record in decisions)
    hashes: set[str] = set()
    for record in decisions:
        hashes.update(hashes_used_by(workspace, record.event))
    for record in ledger.of_kind(DecisionEvent):
        if record.number <= last_number:
            hashes.update(stored.sha256 for stored in record.event.kept if stored.kind == INGESTED_FILE_KIND)
    return sorted(hashes)


def _write_zip(
    path: Path,
    workspace: WorkspaceFolder,
    store: EvidenceStore,
    texts: Mapping[str, bytes],
    workspace_files: Iterable[str],
    evidence_hashes: Iterable[str],
) -> None:
    """Write the archive under a temporary name and then rename it, so that `path` is never half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                for name, data in texts.items():
                    archive.writestr(name, data)
                for name in workspace_files:
                    archive.write(workspace.root / name, name)
                for sha256 in evidence_hashes:
                    archive.write(store.verified_path(sha256), _evidence_member(sha256), compresslevel=1)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _read_trusted_contents(archive: zipfile.ZipFile, ledger: Ledger) -> SignedRecord[ArchiveContents]:
    """Read the table of contents. A ValueError's message completes the sentence "The archive's contents.json ..."."""
    signed = read_signed_record(_read(archive, CONTENTS), CONTENTS)
    if not isinstance(signed.event, ArchiveContents):
        raise ValueError("is not a table of contents")
    if signed.signer not in ledger.trusted_keys:
        raise ValueError(f"is signed by another key, {signing.key_id(signed.signer)}, which is not trusted")
    if signed.signer in ledger.withdrawn_keys:
        raise ValueError(f"is signed by the key {signing.key_id(signed.signer)}, which has been withdrawn")
    return cast(SignedRecord[ArchiveContents], signed)


def _check_members(
    archive: zipfile.ZipFile, names: list[str], contents: ArchiveContents, ledger: Ledger
) -> Iterator[LedgerProblem]:
    """Yield each member that was added, altered or removed.

    The table of contents is not believed alone: each decision's own record says which files must be there.
    """
    actual = {name: _hash(archive, name) for name in names if name in contents.members}
    for name, times in Counter(names).items():
        is_listed = name in actual or name == CONTENTS
        if times > 1 or not is_listed:
            yield _problem(name, f"{name} was added after the archive was signed.")

    decisions = ledger.decisions
    expected = dict(contents.members)
    for decision_id in contents.decisions:
        record = decisions.get(decision_id)
        if not record:
            yield _problem(decision_id, f"The archive has no sound record of the decision {decision_id}.")
            continue
        for name in record.event.files:
            member = _decision_member(decision_id, name)
            expected.pop(member, None)  # It is checked here, against the decision's record.
            yield from check_file_hash(record.event, name, actual.get(member))
        for sha256 in _input_hashes(archive, record.event, actual):
            expected[_evidence_member(sha256)] = sha256

    stored_files = {
        _evidence_member(stored.sha256): stored for record in decisions.values() for stored in record.event.kept
    }
    for name, sha256 in expected.items():
        if actual.get(name) != sha256:
            change = "altered" if name in actual else "removed"
            yield _changed_member(name, change, stored_files.get(name))


def _input_hashes(archive: zipfile.ZipFile, event: DecisionEvent, member_hashes: Mapping[str, str]) -> list[str]:
    """Return the hashes of a decision's inputs and, if its sources.json is intact, of the files listed there."""
    hashes = list(event.inputs.values())
    member = _decision_member(event.decision, "sources.json")
    if member_hashes.get(member) == event.files["sources.json"]:
        sources = InputFiles.model_validate_json(_read(archive, member))
        hashes += [source.sha256 for source in sources.files]
    return hashes


def _changed_member(name: str, change: str, stored: StoredFile | None) -> LedgerProblem:
    """Describe the change, by the file's path in the workspace where a record gives it."""
    if stored is None:
        return _problem(name, f"{name} has been {change}.")
    text = f"The {stored.kind} {stored.path} ({name}) has been {change}."
    return LedgerProblem(kind=stored.kind, subject=stored.path, text=text)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return a member's bytes. One that is missing or damaged reads as empty, and so fails the caller's check."""
    try:
        with archive.open(name) as file:
            return file.read(_MAX_READ_BYTES)
    except (KeyError, *_ZIP_ERRORS):
        return b""


def _hash(archive: zipfile.ZipFile, name: str) -> str:
    """Return a member's SHA-256, or a word that matches no hash if the member is damaged."""
    try:
        with archive.open(name) as file:
            return hash_stream(file)
    except _ZIP_ERRORS:
        return "damaged"


def _decision_member(decision_id: str, name: str) -> str:
    return f"decisions/{decision_id}/{name}"


def _evidence_member(sha256: str) -> str:
    return f"{FOLDER}/{sha256}"


def _problem(subject: str, text: str) -> LedgerProblem:
    return LedgerProblem(kind="archive", subject=subject, text=text)
