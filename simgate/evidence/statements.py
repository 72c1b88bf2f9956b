"""The events that a ledger record can state, and how a record is signed and read.

A record's file is a DSSE envelope. Its payload is an in-toto statement, whose predicate contains the event and the
record's place in the chain.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, StringConstraints, TypeAdapter

from simgate.evidence import signing
from simgate.gate.checks.check import Verdict
from simgate.workspace.documents import Name
from simgate.workspace.formats import Migrations, migrated
from simgate.workspace.storage import RecordPart

FORMAT = 1
_MIGRATIONS: Migrations[dict[str, Any]] = {}
_MAX_KEY_ID_CHARACTERS = 40
"""How much of a key id from an unverified envelope is quoted. The quoted part goes into a waiver's id."""

Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
"""A SHA-256 in hex. A public key has the same form."""
DecisionId = Annotated[str, StringConstraints(pattern=r"^\d{4}-\d\d-\d\d-[0-9a-f]{12}$")]
_SIGNER = TypeAdapter(Sha256)


class GitState(RecordPart):
    """The state of the workspace's git repository when a decision was recorded."""

    commit: str | None
    """None before the first commit."""
    dirty: bool
    changed: tuple[str, ...]
    """The first few paths that differed from the commit. What a run writes does not count."""


class StoredFile(RecordPart):
    """A file in the evidence store."""

    kind: str
    path: str
    """Where in the workspace it was first seen."""
    sha256: Sha256
    md5: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
    """The hash by which DVC addresses it."""
    size: int


class _CheckpointEvent(RecordPart):
    """The fields of every event that is about a decision on a checkpoint."""

    decision: DecisionId
    candidate: Name
    sha256: Sha256
    """The candidate's hash."""
    tasks: tuple[Name, ...]


class DecisionEvent(_CheckpointEvent):
    """The gate reached a verdict on a candidate."""

    kind: Literal["decision"] = "decision"
    verdict: Verdict
    demonstration: bool
    recheck: bool = False
    """Whether the candidate was its own baseline."""
    git: GitState
    versions: dict[str, str]
    files: dict[Name, Sha256]
    """The files of the decision's folder."""
    inputs: dict[Name, Sha256]
    """The stages' outputs that the decision depended on. One, sources.json, names what they were made from."""
    kept: tuple[StoredFile, ...]
    """The files that this decision added to the evidence store. No earlier record lists them."""
    added: dict[str, Sha256]
    """The files of fleet/ and imported/ that no earlier record lists, by path."""

    @property
    def label(self) -> str:
        """The verdict as it is shown, marked if it is a demonstration."""
        return f"{self.verdict} (demonstration)" if self.demonstration else self.verdict


class ApprovalEvent(_CheckpointEvent):
    """A person put a decision's candidate into production."""

    kind: Literal["approval"] = "approval"
    by: str
    reason: str | None
    overrides: Verdict | None
    """The decision's verdict, if the person approved against it."""


class RevocationEvent(_CheckpointEvent):
    """A person took back the approval of a checkpoint."""

    kind: Literal["revocation"] = "revocation"
    by: str
    reason: str


class KeyTrustEvent(RecordPart):
    """The signer vouches for another key."""

    kind: Literal["key"] = "key"
    key: Sha256
    by: str
    reason: str


class KeyWithdrawalEvent(RecordPart):
    """The signer withdraws a key, so that nothing which it signs from here on counts."""

    kind: Literal["withdrawal"] = "withdrawal"
    key: Sha256
    by: str
    reason: str
    since: int | None = None
    """The record number from which the key's records are void, if that is earlier than this record."""


class ArchiveContents(RecordPart):
    """An archive's table of contents. It is signed like a record, but is not part of the chain."""

    kind: Literal["export"] = "export"
    decisions: tuple[DecisionId, ...]
    members: dict[str, Sha256]


Event = DecisionEvent | ApprovalEvent | RevocationEvent | KeyTrustEvent | KeyWithdrawalEvent | ArchiveContents
EventT = TypeVar("EventT", bound=Event)
EventT_co = TypeVar("EventT_co", bound=Event, covariant=True)


class _Predicate(RecordPart):
    """The part of the in-toto statement that simgate defines."""

    format: int = FORMAT
    number: int = Field(ge=1)
    previous: dict[str, Sha256]
    """The payload's hash of each record that had no successor, by name. There are several after a merge."""
    at: datetime
    signer: Sha256
    event: Event = Field(discriminator="kind")


@dataclass(frozen=True)
class SignedRecord(Generic[EventT_co]):
    """A record with a valid signature. Whether its signer is trusted is for the ledger to say."""

    event: EventT_co
    number: int
    previous: dict[str, str]
    """The hashes of the records that it directly follows, by name."""
    at: datetime
    signer: str
    """The signer's public key."""
    sha256: str
    """The hash of the signed payload."""
    data: bytes
    """The whole envelope, as it is written to the record's file."""

    @property
    def name(self) -> str:
        """The record's file name. It says what the record is, so that a lost record can still be described."""
        decision = f"-{self.event.decision}" if isinstance(self.event, _CheckpointEvent) else ""
        return f"{self.number:06}-{self.event.kind}{decision}-{self.sha256[:12]}.json"


class BadRecord(ValueError):
    """A file is not a valid record. The message says why, and `code` and `facts` go into a waiver's id."""

    def __init__(self, code: str, text: str, **facts: str) -> None:
        super().__init__(text)
        self.code = code
        self.facts = facts


def sign(
    event: EventT, number: int, previous: dict[str, str], at: datetime, key: Ed25519PrivateKey
) -> SignedRecord[EventT]:
    """Sign an event as record `number` of a chain, following the records in `previous`."""
    predicate = _Predicate(number=number, previous=previous, at=at, signer=signing.public_key_of(key), event=event)
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": sha256}} for name, sha256 in _subjects(event).items()],
        "predicateType": f"urn:simgate:{event.kind}:v{FORMAT}",
        "predicate": predicate.model_dump(mode="json"),
    }
    payload = json.dumps(statement, separators=(",", ":")).encode()
    return SignedRecord(
        event=event,
        number=number,
        previous=previous,
        at=at,
        signer=predicate.signer,
        sha256=hashlib.sha256(payload).hexdigest(),
        data=signing.sign_envelope(payload, key),
    )


def read_signed_record(data: bytes, name: str) -> SignedRecord[Event]:
    """Parse a record's file, and check its signature against the key that the record itself names.

    Raise BadRecord if either fails. `name` names the file in the message about a format that cannot be read.
    """
    try:
        envelope = signing.parse_envelope(data)
        fields = json.loads(envelope.payload)["predicate"]
        signer = _SIGNER.validate_python(fields["signer"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadRecord("record_unreadable", "is no signed record that can be read") from error
    if not signing.is_signed_by(envelope, signer):
        raise _signature_error(signer, [str(key_id) for key_id in envelope.signatures])

    stored_format = fields.get("format")
    if type(stored_format) is int and stored_format >= 1:
        fields = migrated(fields, stored_format, FORMAT, _MIGRATIONS, name)
    try:
        predicate = _Predicate.model_validate(fields)
    except ValueError as error:
        raise BadRecord("record_foreign", "is signed, and is no record that simgate writes") from error
    return SignedRecord(
        event=predicate.event,
        number=predicate.number,
        previous=predicate.previous,
        at=predicate.at,
        signer=signer,
        sha256=hashlib.sha256(envelope.payload).hexdigest(),
        data=data,
    )


def _subjects(event: Event) -> dict[str, str]:
    """Return the hashes of what the statement is about, by name, as in-toto requires."""
    if isinstance(event, KeyTrustEvent | KeyWithdrawalEvent):
        return {"key": hashlib.sha256(bytes.fromhex(event.key)).hexdigest()}
    if isinstance(event, ArchiveContents):
        return event.members
    subjects = {f"checkpoint/{event.candidate}": event.sha256}
    if isinstance(event, DecisionEvent):
        for name, sha256 in event.files.items():
            subjects[f"decisions/{event.decision}/{name}"] = sha256
    return subjects


def _signature_error(signer: str, signature_key_ids: list[str]) -> BadRecord:
    """Explain why an envelope has no valid signature by `signer`."""
    signer_id = signing.key_id(signer)
    other_ids = [key_id for key_id in signature_key_ids if key_id != signer_id]
    if not other_ids:
        return BadRecord("signature_mismatch", "does not match its signature")
    other_id = other_ids[0][:_MAX_KEY_ID_CHARACTERS]
    text = f"is signed by another key ({other_id}) than the one that it names ({signer_id})"
    return BadRecord("signature_of_other_key", text, key=other_id, named_key=signer_id)
