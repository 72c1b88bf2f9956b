"""The chain of signed records, and the keys that it trusts.

Each record names, by hash, the records that had no successor when it was written. Two git branches can therefore both
add records and merge later, and a record that is removed from the middle leaves a gap.

Trust starts from the root keys, and spreads to each key that a trusted key vouches for. A withdrawal makes the later
records of a key void. A record counts if its signer is trusted and it is not void.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import product
from typing import TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from simgate.errors import InputError
from simgate.evidence import signing
from simgate.evidence.git_history import records_in_git
from simgate.evidence.ledger_problems import RECORD_FILE_NAME, make_problem
from simgate.evidence.statements import (
    ApprovalEvent,
    BadRecord,
    DecisionEvent,
    Event,
    KeyTrustEvent,
    KeyWithdrawalEvent,
    RevocationEvent,
    SignedRecord,
    read_signed_record,
    sign,
)
from simgate.gate.integrity import LedgerProblem
from simgate.system.text import short_list
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

EventT = TypeVar("EventT", bound=Event)

_SHORTEST_ID_PREFIX = 6
_DATE_PREFIX_LENGTH = len("YYYY-MM-DD-")


def describe_record(name: str) -> str:
    """Turn a record's file name into words for a message, such as "Record 7 (approval of DECISION)"."""
    match = RECORD_FILE_NAME.fullmatch(name)
    if not match:
        return f"ledger/{name}"
    number, kind, decision = match.groups()
    if not decision:
        return f"Record {number} ({kind})"
    if kind == "decision":
        return f"Record {number} (decision {decision})"
    return f"Record {number} ({kind} of {decision})"


def removed_record_problem(name: str) -> LedgerProblem:
    """Build the problem of a missing record. It is the same whichever witness notices, so one waiver covers it."""
    return make_problem("chain", "record_removed", name, f"{describe_record(name)} has been removed from the ledger.")


class Ledger:
    """The records of a ledger in their order, and which of them count."""

    def __init__(self, files: Mapping[str, bytes], keys: Collection[str] = (), local_key: str | None = None) -> None:
        """Read the records from their files' contents, by file name. A damaged file shows up in `problems`.

        `keys` are the public keys from which trust starts. If there are none, it starts from `local_key`, which is
        this machine's, and from the key that began the ledger.
        """
        self.file_names = set(files)
        """The names of all the files, including those that cannot be read."""
        self._explicit_keys = keys
        self._local_key = local_key
        self._file_problems: list[LedgerProblem] = []
        self.records = self._read_records(files)
        """The records whose signatures are valid, trusted or not. The oldest comes first."""

        self.records.sort(key=lambda record: (record.number, record.at, record.sha256))
        has_branches = len({record.number for record in self.records}) < len(self.records)
        if has_branches:
            self._order_branches()

    def _read_records(self, files: Mapping[str, bytes]) -> list[SignedRecord[Event]]:
        """Return each distinct record with a valid signature, and note the files that are damaged or misnamed."""
        records: dict[str, SignedRecord[Event]] = {}
        for name, data in sorted(files.items()):
            try:
                record = read_signed_record(data, f"ledger/{name}")
            except BadRecord as error:
                text = f"{describe_record(name)} {error}."
                self._file_problems.append(make_problem("signature", error.code, name, text, **error.facts))
                continue
            if record.name != name:
                text = f"{describe_record(name)} has been replaced or renamed: its file holds {record.name}."
                self._file_problems.append(make_problem("chain", "record_renamed", name, text, holds=record.name))
            records[record.sha256] = record
        return list(records.values())

    def _order_branches(self) -> None:
        """Order the records of merged branches by time, each after the records that it follows.

        A revocation is moved after any approval of the same checkpoint that was made without knowing of it.
        """
        times = self._effective_times(not_before={})
        not_before: dict[str, datetime] = {}
        for revocation, approval in product(self.of_kind(RevocationEvent), self.of_kind(ApprovalEvent)):
            is_same_checkpoint = approval.event.sha256 == revocation.event.sha256
            if is_same_checkpoint and revocation.sha256 not in self.ancestors_of(approval):
                earliest = not_before.get(revocation.sha256, revocation.at)
                not_before[revocation.sha256] = max(earliest, times[approval.sha256])
        final_times = self._effective_times(not_before)
        self.records.sort(key=lambda record: final_times[record.sha256])

    def _effective_times(self, not_before: Mapping[str, datetime]) -> dict[str, datetime]:
        """Return a time for each record, by hash, that is later than its predecessors' whatever the clocks said.

        A record's entry in `not_before` replaces its signed time.
        """
        times: dict[str, datetime] = {}
        for record in self.records:
            earliest = not_before.get(record.sha256, record.at)
            predecessor_times = [times[sha256] for sha256 in record.previous.values() if sha256 in times]
            times[record.sha256] = max([earliest, *predecessor_times]) + timedelta(microseconds=1)
        return times

    def add(self, record: SignedRecord[Event]) -> None:
        """Add a record that this machine has just written."""
        self.records.append(record)
        self.file_names.add(record.name)
        self._local_key = record.signer
        # The record may change who is trusted, so forget every cached property.
        for name, attribute in vars(Ledger).items():
            if isinstance(attribute, cached_property):
                vars(self).pop(name, None)

    # Looking up records. These include records that are not trusted.

    def of_kind(self, kind: type[EventT]) -> list[SignedRecord[EventT]]:
        """Return the records with one kind of event, the oldest first."""
        records = [record for record in self.records if isinstance(record.event, kind)]
        return cast(list[SignedRecord[EventT]], records)

    @property
    def decisions(self) -> dict[str, SignedRecord[DecisionEvent]]:
        """The first record of each decision, by id. A decision gets another record when a later run repeats it."""
        first_records: dict[str, SignedRecord[DecisionEvent]] = {}
        for record in self.of_kind(DecisionEvent):
            first_records.setdefault(record.event.decision, record)
        return first_records

    def find_decision(self, name: str) -> SignedRecord[DecisionEvent]:
        """Return a decision's first record. `name` is `last`, or at least six characters of the id or of its hash."""
        decisions = self.decisions
        if name == "last" and decisions:
            newest = self.of_kind(DecisionEvent)[-1]
            return decisions[newest.event.decision]
        matches = [decision_id for decision_id in decisions if _abbreviates(name, decision_id)]
        if len(matches) > 1:
            raise InputError(f"'{name}' fits {len(matches):,} decisions: {short_list(matches)}. Name one.")
        if not matches:
            raise InputError(f"The ledger has no decision '{name}'. {self._explain_missing_decision(name)}")
        return decisions[matches[0]]

    def _explain_missing_decision(self, name: str) -> str:
        for problem in self.problems():
            if len(name) >= _SHORTEST_ID_PREFIX and name in problem.subject:
                return problem.text
        if not self.decisions:
            return "`simgate run` records one."
        last_id = self.find_decision("last").event.decision
        return f"The last is {last_id}."

    def heads(self) -> dict[str, str]:
        """Return the hashes of the records that have no successor, by name. There are several after a merge."""
        followed = {sha256 for record in self.records for sha256 in record.previous.values()}
        return {record.name: record.sha256 for record in self.records if record.sha256 not in followed}

    def ancestors_of(self, record: SignedRecord[Event]) -> set[str]:
        """Return the hashes of all the records that `record` follows, directly or through others."""
        ancestors = set(record.previous.values())
        for other in reversed(self.records):
            if other.sha256 in ancestors:
                ancestors.update(other.previous.values())
        return ancestors

    # Trust.

    def trusted_records(self) -> list[SignedRecord[Event]]:
        """Return the records that count, the oldest first."""
        return [record for record in self.records if self.trusts(record)]

    def trusts(self, record: SignedRecord[Event]) -> bool:
        """Say whether a record counts: its signer is trusted, and no withdrawal has made it void."""
        return record.signer in self.trusted_keys and record.sha256 not in self._void_hashes

    @cached_property
    def trusted_keys(self) -> set[str]:
        """The root keys and all that they vouch for. A withdrawn key stays among them, for its earlier records."""
        return self.vouched_by(self._root_keys)

    @property
    def founding_keys(self) -> set[str]:
        """The key that began the ledger, as a set. It is empty if several keys claim to have done so."""
        first_signers = {record.signer for record in self.records if not record.previous}
        return first_signers if len(first_signers) == 1 else set()

    @property
    def is_anchored(self) -> bool:
        """Whether something outside the ledger confirms that its first key is the right one."""
        if self._explicit_keys:
            return True
        return self.founding_keys <= self.vouched_by(self._local_keys)

    @property
    def _local_keys(self) -> set[str]:
        """This machine's key as a set, which is empty if it has none."""
        return {self._local_key} if self._local_key else set()

    @property
    def _root_keys(self) -> Collection[str]:
        if self._explicit_keys:
            return self._explicit_keys
        return self.founding_keys | self._local_keys

    def vouched_by(self, keys: Iterable[str], void_hashes: Collection[str] | None = None) -> set[str]:
        """Return `keys` and every key that they vouch for, directly or through other keys.

        A record in `void_hashes` vouches for nothing. By default, those are all the ledger's void records.
        """
        if void_hashes is None:
            void_hashes = self._void_hashes
        vouched = set(keys)
        trust_records = [record for record in self.of_kind(KeyTrustEvent) if record.sha256 not in void_hashes]
        while True:
            new_keys = {record.event.key for record in trust_records if record.signer in vouched} - vouched
            if not new_keys:
                return vouched
            vouched |= new_keys

    @cached_property
    def withdrawals(self) -> list[SignedRecord[KeyWithdrawalEvent]]:
        """The withdrawals whose signer was trusted when it signed.

        Each is judged only against the withdrawals that it follows in the chain. So if two keys withdraw each other
        on two branches, both are withdrawn.
        """
        valid: list[SignedRecord[KeyWithdrawalEvent]] = []
        for withdrawal in self.of_kind(KeyWithdrawalEvent):
            ancestors = self.ancestors_of(withdrawal)
            earlier_withdrawals = [earlier for earlier in valid if earlier.sha256 in ancestors]
            void_hashes = self._voided_by(earlier_withdrawals)
            if withdrawal.sha256 in void_hashes:
                continue
            if withdrawal.signer in self.vouched_by(self._root_keys, void_hashes):
                valid.append(withdrawal)
        return valid

    @property
    def withdrawn_keys(self) -> set[str]:
        """The keys that have been withdrawn."""
        return {withdrawal.event.key for withdrawal in self.withdrawals}

    @cached_property
    def _void_hashes(self) -> set[str]:
        return self._voided_by(self.withdrawals)

    def _voided_by(self, withdrawals: Iterable[SignedRecord[KeyWithdrawalEvent]]) -> set[str]:
        """Return the hashes of what the withdrawn keys signed afterwards, going by the chain and not by a clock."""
        void_hashes = set()
        for withdrawal in withdrawals:
            ancestors = self.ancestors_of(withdrawal)
            first_void_number = withdrawal.event.since or withdrawal.number
            for record in self.records:
                if record.signer != withdrawal.event.key:
                    continue
                if record is withdrawal:
                    continue  # A key may sign its own withdrawal.
                is_earlier = record.sha256 in ancestors and record.number < first_void_number
                if not is_earlier:
                    void_hashes.add(record.sha256)
        return void_hashes

    # Reporting what is wrong.

    def untrusted_key_warnings(self) -> list[str]:
        """Return one warning about the records whose keys nobody has vouched for, or none if there are none."""
        untrusted = [record for record in self.records if record.signer not in self.trusted_keys]
        if not untrusted:
            return []
        names = short_list([describe_record(record.name) for record in untrusted], 3)
        key_id = signing.key_id(untrusted[0].signer)
        return [
            f"{names} is left out, since its key is not trusted. "
            f"If you know it, run `simgate audit trust {key_id} --reason ...`."
        ]

    def problems(self, witnessed: Iterable[str] = ()) -> Iterator[LedgerProblem]:
        """Yield each damaged file, each break in the chain, and each record whose key is withdrawn or not trusted.

        `witnessed` names records that are known from elsewhere to have existed. Any that is missing is a problem.
        """
        yield from self._file_problems
        yield from self._chain_problems(witnessed)
        yield from self._key_problems()

    def _chain_problems(self, witnessed: Iterable[str]) -> Iterator[LedgerProblem]:
        actual_hashes = {record.name: record.sha256 for record in self.records}
        expected_hashes: dict[str, str] = {}
        for record in self.records:
            expected_hashes.update(record.previous)

        expected_names = set(witnessed) | set(expected_hashes)
        for name in sorted(expected_names - self.file_names):
            yield removed_record_problem(name)
        for name, expected_sha256 in expected_hashes.items():
            if name in actual_hashes and actual_hashes[name] != expected_sha256:
                text = f"{describe_record(name)} is not the record that the next one follows."
                yield make_problem("chain", "record_not_followed", name, text)

    def _key_problems(self) -> Iterator[LedgerProblem]:
        for record in self.records:
            if record.sha256 in self._void_hashes:
                key_id = signing.key_id(record.signer)
                text = f"{describe_record(record.name)} is signed by the key {key_id}, which has been withdrawn."
                yield make_problem("signature", "signature_withdrawn", record.name, text, key=key_id)
        for record in self.records:
            if record.signer not in self.trusted_keys:
                key_id = signing.key_id(record.signer)
                text = f"{describe_record(record.name)} is signed by another key, {key_id}, which is not trusted."
                yield make_problem("signature", "signature_untrusted", record.name, text, key=key_id)


def _abbreviates(name: str, decision_id: str) -> bool:
    """Say whether `name` is a long enough start of a decision's id, DATE-HASH, or of the hash alone."""
    if len(name) < _SHORTEST_ID_PREFIX:
        return False
    return decision_id.startswith(name) or decision_id[_DATE_PREFIX_LENGTH:].startswith(name)


def open_ledger(workspace: WorkspaceFolder, keys: Collection[str] = ()) -> Ledger:
    """Read the workspace's ledger. If `keys` are given, trust starts from those alone."""
    files = {path.name: path.read_bytes() for path in workspace.ledger.glob("[!.]*.json") if path.is_file()}
    local_key = signing.local_public_key() if files and not keys else None
    return Ledger(files, keys, local_key)


def witnessed_records(workspace: WorkspaceFolder) -> set[str]:
    """Return the names of the records that this machine wrote, or that git has had.

    These witnesses are needed because a chain cannot show that its own end was cut off.
    """
    names: set[str] = set()
    if workspace.written_records.is_file():
        names.update(workspace.written_records.read_text().split())
    return names | records_in_git(workspace)


def usable_signing_key(workspace: WorkspaceFolder, ledger: Ledger) -> Ed25519PrivateKey:
    """Return this machine's signing key, or raise InputError if the ledger has withdrawn it."""
    key = signing.signing_key(workspace.root)
    if signing.public_key_of(key) in ledger.withdrawn_keys:
        raise InputError(
            f"The signing key {signing.key_path()} has been withdrawn. Move it away, and have a key that is still "
            "trusted vouch for the new one, with `simgate audit trust`."
        )
    return key


def append_record(workspace: WorkspaceFolder, ledger: Ledger, event: EventT) -> SignedRecord[EventT]:
    """Sign an event, and write it as the ledger's next record.

    The caller must have taken the workspace's lock `ledger` before opening the ledger, and must still have it.
    """
    key = usable_signing_key(workspace, ledger)
    last_number = max((record.number for record in ledger.records), default=0)
    record = sign(event, number=last_number + 1, previous=ledger.heads(), at=datetime.now(UTC), key=key)
    write_atomic(workspace.ledger / record.name, record.data)
    with workspace.written_records.open("a") as witness_file:
        witness_file.write(f"{record.name}\n")
    ledger.add(record)
    return record
