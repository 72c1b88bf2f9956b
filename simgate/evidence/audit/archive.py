"""One ZIP file that holds decisions with all their evidence, and verifies with nothing but a public key."""

import hashlib
import os
import uuid
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from simgate.errors import InputError, describe
from simgate.evidence import signing
from simgate.evidence.audit.show import used_by
from simgate.evidence.audit.verify import Verification, check_decision
from simgate.evidence.decisions import altered
from simgate.evidence.input_files import InputFiles
from simgate.evidence.ledger import Ledger, usable_key
from simgate.evidence.recording import DELIVERY
from simgate.evidence.statements import ArchiveContents, DecisionEvent, SignedRecord, read_signed, sign
from simgate.evidence.store import FOLDER, EvidenceStore, LostEvidence
from simgate.gate.integrity import LedgerProblem
from simgate.system.hashing import hash_stream
from simgate.workspace.folder import WorkspaceFolder

CONTENTS = "contents.json"
_RECORD_BYTES = 64 << 20
"""The most that is read into memory of one member."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError)
_GUIDE = """This archive holds decisions of simgate, with their evidence.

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
    vault: EvidenceStore,
    chosen: Sequence[SignedRecord[DecisionEvent]],
    witnessed: Collection[str],
    path: Path,
) -> SignedRecord[ArchiveContents]:
    """It has every record, so that the chain is whole, and no later revocation is left out."""
    if problems := [problem.text for one in chosen for problem in check_decision(workspace, one.event)]:
        raise LostEvidence("\n  ".join(["The evidence does not verify:", *problems[:10]]))
    key = usable_key(workspace, ledger)
    last = max(one.number for one in chosen)
    used = {sha256 for one in chosen for sha256 in used_by(workspace, one.event)}
    used |= {
        k.sha256
        for one in ledger.of_kind(DecisionEvent)
        if one.number <= last
        for k in one.event.kept
        if k.kind == DELIVERY
    }
    files = {
        f"decisions/{one.event.decision}/{name}": sha256 for one in chosen for name, sha256 in one.event.files.items()
    }
    texts = {"README.txt": _GUIDE.encode()} | {
        f"ledger/{name}": (workspace.ledger / name).read_bytes() for name in sorted(ledger.names)
    }
    members = {name: hashlib.sha256(data).hexdigest() for name, data in texts.items()} | files
    members |= {f"{FOLDER}/{sha256}": sha256 for sha256 in sorted(used)}
    event = ArchiveContents(decisions=tuple(one.event.decision for one in chosen), members=members)
    lost = dict.fromkeys(
        set(witnessed) - ledger.names, "0" * 64
    )  # So a chain whose end was cut off is not vouched for.
    signed = sign(event, ledger.records[-1].number + 1, ledger.heads() | lost, datetime.now(UTC), key)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                for name, data in ({CONTENTS: signed.data} | texts).items():
                    archive.writestr(name, data)
                for name in files:
                    archive.write(workspace.root / name, name)
                for sha256 in sorted(used):
                    archive.write(vault.file(sha256), f"{FOLDER}/{sha256}", compresslevel=1)
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return signed


def verify_archive(path: Path, keys: Collection[str]) -> tuple[Verification, SignedRecord[ArchiveContents] | None]:
    """Nothing is unpacked."""
    if not path.is_file():
        raise InputError(f"There is no archive {path}. To verify the workspace, name none.")
    if not keys:
        raise InputError("An archive cannot vouch for its own key. Give the team's public key with --key.")
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE as error:
        return Verification(
            Ledger({}, keys), [_problem(path.name, f"{path} is no whole ZIP file: {describe(error)}")]
        ), None
    with archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        records = {name.removeprefix("ledger/"): _read(archive, name) for name in names if name.startswith("ledger/")}
        found = Verification(ledger := Ledger(records, keys))
        try:
            signed = read_signed(_read(archive, CONTENTS), CONTENTS)
            if not isinstance(event := signed.event, ArchiveContents):
                raise ValueError("is no table of contents")
            if signed.signer not in ledger.trusted:
                raise ValueError(f"is signed by another key, {signing.key_id(signed.signer)}, which is not trusted")
            if signed.signer in ledger.withdrawn:
                raise ValueError(f"is signed by the key {signing.key_id(signed.signer)}, which has been withdrawn")
        except ValueError as error:
            found.add(
                [
                    LedgerProblem(kind="signature", subject=CONTENTS, text=f"The archive's {CONTENTS} {error}."),
                    *ledger.problems(),
                ]
            )
            return found, None
        found.add(ledger.problems(signed.previous))
        found.add(_check_members(archive, names, event, ledger))
        found.files = len(event.members)
        return found, SignedRecord(**vars(signed))


def _problem(subject: str, text: str) -> LedgerProblem:
    return LedgerProblem(kind="archive", subject=subject, text=text)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    try:
        with archive.open(name) as file:
            return file.read(_RECORD_BYTES)
    except (KeyError, *_DAMAGE):
        return b""


def _hash(archive: zipfile.ZipFile, name: str) -> str:
    try:
        with archive.open(name) as file:
            return hash_stream(file)
    except _DAMAGE:
        return "damaged"


def _check_members(
    archive: zipfile.ZipFile, names: list[str], contents: ArchiveContents, ledger: Ledger
) -> Iterator[LedgerProblem]:
    hashes, decisions = {name: _hash(archive, name) for name in names if name in contents.members}, ledger.decisions
    kept = {f"{FOLDER}/{one.sha256}": one for signed in decisions.values() for one in signed.event.kept}
    for name, times in Counter(names).items():
        if times > 1 or (name not in hashes and name != CONTENTS):
            yield _problem(name, f"{name} was added after the archive was signed.")
    wanted = dict(contents.members)
    for decision in contents.decisions:
        if not (signed := decisions.get(decision)):
            yield _problem(decision, f"The archive has no sound record of the decision {decision}.")
            continue
        for name in signed.event.files:
            wanted.pop(member := f"decisions/{decision}/{name}", None)
            yield from altered(signed.event, name, hashes.get(member))
        listed, used = f"decisions/{decision}/sources.json", [*signed.event.inputs.values()]
        if hashes.get(listed) == signed.event.files["sources.json"]:
            used += (one.sha256 for one in InputFiles.model_validate_json(_read(archive, listed)).files)
        wanted |= {f"{FOLDER}/{sha256}": sha256 for sha256 in used}
    for name in (name for name, sha256 in wanted.items() if hashes.get(name) != sha256):
        how, one = "altered" if name in hashes else "removed", kept.get(name)
        text = f"The {one.kind} {one.path} ({name}) has been {how}." if one else f"{name} has been {how}."
        yield LedgerProblem(kind=one.kind, subject=one.path, text=text) if one else _problem(name, text)
