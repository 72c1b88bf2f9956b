"""What a signed record says. Each is the predicate of an in-toto statement."""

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
Sha256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
DecisionId = Annotated[str, StringConstraints(pattern=r"^\d{4}-\d\d-\d\d-[0-9a-f]{12}$")]


class GitState(RecordPart):
    commit: str | None
    """None before the first."""
    dirty: bool
    changed: tuple[str, ...]
    """The first of the paths that differed from it. What a run writes does not count."""


class StoredFile(RecordPart):
    """A file that DVC keeps."""

    kind: str
    path: str
    """Where it was first seen."""
    sha256: Sha256
    md5: Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
    size: int


class _OnCheckpoint(RecordPart):
    decision: DecisionId
    candidate: Name
    sha256: Sha256
    tasks: tuple[Name, ...]


class DecisionEvent(_OnCheckpoint):
    kind: Literal["decision"] = "decision"
    verdict: Verdict
    demonstration: bool
    recheck: bool = False
    """Whether the candidate was its own baseline."""
    git: GitState
    versions: dict[str, str]
    files: dict[Name, Sha256]
    """Those of its folder."""
    inputs: dict[Name, Sha256]
    """The stages' files that it rested on. sources.json names what those were made from."""
    kept: tuple[StoredFile, ...]
    """Those of all these that no earlier record has."""
    added: dict[str, Sha256]
    """By path: the files of fleet/ and imported/ that no earlier record has."""

    @property
    def label(self) -> str:
        return f"{self.verdict} (demonstration)" if self.demonstration else self.verdict


class ApprovalEvent(_OnCheckpoint):
    kind: Literal["approval"] = "approval"
    by: str
    reason: str | None
    overrides: Verdict | None


class RevocationEvent(_OnCheckpoint):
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
    """A key counts for nothing from here on."""

    kind: Literal["withdrawal"] = "withdrawal"
    key: Sha256
    by: str
    reason: str
    since: int | None = None
    """The number of the first record of the key's that does not count, where that lies before this one."""


class ArchiveContents(RecordPart):
    """An archive's table of contents. It is no part of the chain."""

    kind: Literal["export"] = "export"
    decisions: tuple[DecisionId, ...]
    members: dict[str, Sha256]


Event = DecisionEvent | ApprovalEvent | RevocationEvent | KeyTrustEvent | KeyWithdrawalEvent | ArchiveContents
E = TypeVar("E", bound=Event, covariant=True)
F = TypeVar("F", bound=Event)


class _Predicate(RecordPart):
    format: int = FORMAT
    number: int = Field(ge=1)
    previous: dict[str, Sha256]
    """By name: the payload's hash of each record that had no successor. There are several after a merge."""
    at: datetime
    signer: Sha256
    event: Event = Field(discriminator="kind")


@dataclass(frozen=True)
class SignedRecord(Generic[E]):
    event: E
    number: int
    previous: dict[str, str]
    at: datetime
    signer: str
    sha256: str
    """Of its payload."""
    data: bytes
    """Its envelope."""

    @property
    def name(self) -> str:
        """It says what the record is, so that one which is lost can still be named."""
        about = f"-{self.event.decision}" if isinstance(self.event, _OnCheckpoint) else ""
        return f"{self.number:06}-{self.event.kind}{about}-{self.sha256[:12]}.json"


def sign(event: F, number: int, previous: dict[str, str], at: datetime, key: Ed25519PrivateKey) -> SignedRecord[F]:
    predicate = _Predicate(number=number, previous=previous, at=at, signer=signing.public_of(key), event=event)
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": sha256}} for name, sha256 in _subjects(event).items()],
        "predicateType": f"urn:simgate:{event.kind}:v{FORMAT}",
        "predicate": predicate.model_dump(mode="json"),
    }
    payload = json.dumps(statement, separators=(",", ":")).encode()
    sha256 = hashlib.sha256(payload).hexdigest()
    return SignedRecord(event, number, previous, at, predicate.signer, sha256, signing.seal(payload, key))


def _subjects(event: Event) -> dict[str, str]:
    if isinstance(event, KeyTrustEvent | KeyWithdrawalEvent):
        return {"key": hashlib.sha256(bytes.fromhex(event.key)).hexdigest()}
    if isinstance(event, ArchiveContents):
        return event.members
    files = event.files if isinstance(event, DecisionEvent) else {}
    return {f"checkpoint/{event.candidate}": event.sha256} | {
        f"decisions/{event.decision}/{n}": h for n, h in files.items()
    }


_SIGNER = TypeAdapter(Sha256)


class BadRecord(ValueError):
    """Its message says what is wrong with a record. The code and the facts are for a waiver's id."""

    def __init__(self, code: str, text: str, **facts: str) -> None:
        super().__init__(text)
        self.code = code
        self.facts = facts


def read_signed(data: bytes, name: str) -> SignedRecord[Event]:
    """Raises BadRecord. That the signer is to be trusted is for the ledger to say."""
    try:
        envelope = signing.unseal(data)
        stated = json.loads(envelope.payload)["predicate"]
        signer = _SIGNER.validate_python(stated["signer"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BadRecord("record_unreadable", "is no signed record that can be read") from error
    if not signing.is_signed_by(envelope, signer):
        others = [one[:40] for one in map(str, envelope.signatures) if one != signing.key_id(signer)]
        if not others:
            raise BadRecord("signature_mismatch", "does not match its signature")
        named_key = signing.key_id(signer)
        text = f"is signed by another key ({others[0]}) than the one that it names ({named_key})"
        raise BadRecord("signature_of_other_key", text, key=others[0], named_key=named_key)
    if type(stated.get("format")) is int and stated["format"] >= 1:
        stated = migrated(stated, stated["format"], FORMAT, _MIGRATIONS, name)
    try:
        one = _Predicate.model_validate(stated)
    except ValueError as error:
        raise BadRecord("record_foreign", "is signed, and is no record that simgate writes") from error
    return SignedRecord(
        one.event, one.number, one.previous, one.at, signer, hashlib.sha256(envelope.payload).hexdigest(), data
    )
