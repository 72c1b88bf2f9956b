"""The chain of signed records, and whom it trusts."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import product
from typing import TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from simgate.errors import InputError
from simgate.evidence import signing
from simgate.evidence.flaws import RECORD_NAME, flaw
from simgate.evidence.history import records_in_git
from simgate.evidence.statements import (
    ApprovalEvent,
    BadRecord,
    DecisionEvent,
    Event,
    KeyTrustEvent,
    KeyWithdrawalEvent,
    RevocationEvent,
    SignedRecord,
    read_signed,
    sign,
)
from simgate.gate.integrity import LedgerProblem
from simgate.system.text import some
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import write_atomic

E = TypeVar("E", bound=Event)


def describe_record(name: str) -> str:
    if not (parts := RECORD_NAME.fullmatch(name)):
        return f"ledger/{name}"
    number, kind, decision = parts.groups()
    return (
        f"Record {number} ({kind}{' of' * (kind != 'decision')} {decision})"
        if decision
        else f"Record {number} ({kind})"
    )


def removed(name: str) -> LedgerProblem:
    """The same whichever witness tells, so that one waiver covers it."""
    return flaw("chain", "record_removed", name, f"{describe_record(name)} has been removed from the ledger.")


class Ledger:
    def __init__(self, files: Mapping[str, bytes], keys: Collection[str] = (), own: str | None = None) -> None:
        """`keys` are the ones to trust. With none, those are `own` and the one that began the ledger."""
        self.names, self._keys, self._own, self._flaws = set(files), keys, own, list[LedgerProblem]()
        records: dict[str, SignedRecord[Event]] = {}
        for name, data in sorted(files.items()):
            try:
                signed = read_signed(data, f"ledger/{name}")
            except BadRecord as error:
                text = f"{describe_record(name)} {error}."
                self._flaws.append(flaw("signature", error.code, name, text, **error.facts))
                continue
            if signed.name != name:
                text = f"{describe_record(name)} has been replaced or renamed: its file holds {signed.name}."
                self._flaws.append(flaw("chain", "record_renamed", name, text, holds=signed.name))
            records[signed.sha256] = signed
        self.records = sorted(records.values(), key=lambda one: (one.number, one.at, one.sha256))
        """Those whose signatures hold, whoever made them. The oldest first."""
        if len({one.number for one in self.records}) < len(self.records):
            self._order_branches()

    def _order_branches(self) -> None:
        """By time, and each after what it follows. A revocation comes after any approval that did not know of it."""

        def times(floors: Mapping[str, datetime]) -> dict[str, datetime]:
            found: dict[str, datetime] = {}
            for one in self.records:
                after = (found[sha256] for sha256 in one.previous.values() if sha256 in found)
                found[one.sha256] = max([floors.get(one.sha256, one.at), *after]) + timedelta(microseconds=1)
            return found

        plain, floors = times({}), dict[str, datetime]()
        for revocation, approval in product(self.of_kind(RevocationEvent), self.of_kind(ApprovalEvent)):
            if approval.event.sha256 == revocation.event.sha256 and revocation.sha256 not in self.before(approval):
                floors[revocation.sha256] = max(floors.get(revocation.sha256, revocation.at), plain[approval.sha256])
        order = times(floors)
        self.records.sort(key=lambda one: order[one.sha256])

    def of_kind(self, kind: type[E]) -> list[SignedRecord[E]]:
        return [cast(SignedRecord[E], one) for one in self.records if isinstance(one.event, kind)]

    @property
    def decisions(self) -> dict[str, SignedRecord[DecisionEvent]]:
        """By id: its first record. It gets another when a run comes back to it."""
        found: dict[str, SignedRecord[DecisionEvent]] = {}
        for one in self.of_kind(DecisionEvent):
            found.setdefault(one.event.decision, one)
        return found

    def find(self, name: str) -> SignedRecord[DecisionEvent]:
        """By its id, six or more digits of the id's hash, or `last`."""
        decisions = self.decisions
        if name == "last" and decisions:
            return decisions[self.of_kind(DecisionEvent)[-1].event.decision]
        found = [one for one in decisions if len(name) >= 6 and (one.startswith(name) or one[11:].startswith(name))]
        if len(found) > 1:
            raise InputError(f"'{name}' fits {len(found):,} decisions: {some(found)}. Name one.")
        if not found:
            broken = [one.text for one in self.problems() if len(name) >= 6 and name in one.subject]
            hint = f"The last is {self.find('last').event.decision}." if decisions else "`simgate run` records one."
            raise InputError(f"The ledger has no decision '{name}'. {broken[0] if broken else hint}")
        return decisions[found[0]]

    def vouched_by(self, keys: Iterable[str], void: Collection[str] | None = None) -> set[str]:
        """Return these keys, and those that they vouch for, in turn. A record that is `void` vouches for nothing."""
        void = self._void if void is None else void
        vouched = set(keys)
        words = [signed for signed in self.of_kind(KeyTrustEvent) if signed.sha256 not in void]
        while more := {signed.event.key for signed in words if signed.signer in vouched} - vouched:
            vouched |= more
        return vouched

    @cached_property
    def withdrawals(self) -> list[SignedRecord[KeyWithdrawalEvent]]:
        """Those by a key that counted when it signed. Two keys that withdraw each other on two branches both go."""
        valid: list[SignedRecord[KeyWithdrawalEvent]] = []
        for withdrawal in self.of_kind(KeyWithdrawalEvent):
            earlier = self.before(withdrawal)
            void = self._voided_by(other for other in valid if other.sha256 in earlier)
            if withdrawal.sha256 not in void and withdrawal.signer in self.vouched_by(self._roots, void):
                valid.append(withdrawal)
        return valid

    @property
    def withdrawn(self) -> set[str]:
        return {withdrawal.event.key for withdrawal in self.withdrawals}

    @cached_property
    def _void(self) -> set[str]:
        return self._voided_by(self.withdrawals)

    def _voided_by(self, withdrawals: Iterable[SignedRecord[KeyWithdrawalEvent]]) -> set[str]:
        """Return the hashes of what the withdrawn keys signed afterwards, by the chain and not by a clock."""
        void = set()
        for withdrawal in withdrawals:
            earlier = self.before(withdrawal)
            since = withdrawal.event.since or withdrawal.number
            for signed in self.records:
                is_before = signed.sha256 in earlier and signed.number < since
                if signed.signer == withdrawal.event.key and not is_before and signed is not withdrawal:
                    void.add(signed.sha256)
        return void

    @property
    def _roots(self) -> Collection[str]:
        return self._keys or {*self.founders, *filter(None, [self._own])}

    def add(self, signed: SignedRecord[Event]) -> None:
        """Take in a record that this machine has just written."""
        self.records.append(signed)
        self.names.add(signed.name)
        self._own = signed.signer
        for cached in ("withdrawals", "_void", "trusted"):
            vars(self).pop(cached, None)

    @property
    def founders(self) -> set[str]:
        """The key that began it. Where several claim that, none has the right."""
        firsts = {one.signer for one in self.records if not one.previous}
        return firsts if len(firsts) == 1 else set()

    @cached_property
    def trusted(self) -> set[str]:
        return self.vouched_by(self._roots)

    @property
    def anchored(self) -> bool:
        """Whether something outside the ledger says that its first key is the right one."""
        return bool(self._keys) or self.founders <= self.vouched_by(filter(None, [self._own]))

    def believed(self) -> list[SignedRecord[Event]]:
        return list(filter(self.believes, self.records))

    def believes(self, signed: SignedRecord[Event]) -> bool:
        return signed.signer in self.trusted and signed.sha256 not in self._void

    def left_out(self) -> list[str]:
        """A remark on the records that count for nothing, since nobody has vouched for their keys."""
        if not (strange := [one for one in self.records if one.signer not in self.trusted]):
            return []
        return [
            f"{some([describe_record(one.name) for one in strange], 3)} is left out, since its key is not trusted. "
            f"If you know it, run `simgate audit trust {signing.key_id(strange[0].signer)} --reason ...`."
        ]

    def heads(self) -> dict[str, str]:
        followed = {sha256 for one in self.records for sha256 in one.previous.values()}
        return {one.name: one.sha256 for one in self.records if one.sha256 not in followed}

    def before(self, signed: SignedRecord[Event]) -> set[str]:
        """The hashes of the records that it follows."""
        found = set(signed.previous.values())
        for one in reversed(self.records):
            found.update(one.previous.values() if one.sha256 in found else ())
        return found

    def problems(self, witnessed: Iterable[str] = ()) -> Iterator[LedgerProblem]:
        """`witnessed` are the names of records that something else remembers."""
        yield from self._flaws
        hashes = {one.name: one.sha256 for one in self.records}
        followed = {name: sha256 for one in self.records for name, sha256 in one.previous.items()}
        yield from map(removed, sorted({*witnessed, *followed} - self.names))
        for name in (name for name, sha256 in followed.items() if hashes.get(name, sha256) != sha256):
            text = f"{describe_record(name)} is not the record that the next one follows."
            yield flaw("chain", "record_not_followed", name, text)
        for signed in (signed for signed in self.records if signed.sha256 in self._void):
            key = signing.key_id(signed.signer)
            text = f"{describe_record(signed.name)} is signed by the key {key}, which has been withdrawn."
            yield flaw("signature", "signature_withdrawn", signed.name, text, key=key)
        for one in (one for one in self.records if one.signer not in self.trusted):
            text = (
                f"{describe_record(one.name)} is signed by another key, "
                f"{signing.key_id(one.signer)}, which is not trusted."
            )
            yield flaw("signature", "signature_untrusted", one.name, text, key=signing.key_id(one.signer))


def open_ledger(workspace: WorkspaceFolder, keys: Collection[str] = ()) -> Ledger:
    files = {path.name: path.read_bytes() for path in workspace.ledger.glob("[!.]*.json") if path.is_file()}
    return Ledger(files, keys, signing.own_public_key() if files and not keys else None)


def witnessed(workspace: WorkspaceFolder) -> set[str]:
    """The records that this machine wrote, or that git has had. A chain cannot show that its own end was cut off."""
    written = workspace.written
    return {*(written.read_text().split() if written.is_file() else ()), *records_in_git(workspace)}


def usable_key(workspace: WorkspaceFolder, ledger: Ledger) -> Ed25519PrivateKey:
    """Return this machine's signing key, unless the ledger has withdrawn it."""
    key = signing.signing_key(workspace.root)
    if signing.public_of(key) in ledger.withdrawn:
        raise InputError(
            f"The signing key {signing.key_path()} has been withdrawn. Move it away, and have a key that is still "
            "trusted vouch for the new one, with `simgate audit trust`."
        )
    return key


def append(workspace: WorkspaceFolder, ledger: Ledger, event: E) -> SignedRecord[E]:
    """Hold the workspace's lock `ledger` from before it was opened."""
    key = usable_key(workspace, ledger)
    number = 1 + max((record.number for record in ledger.records), default=0)
    signed = sign(event, number, ledger.heads(), datetime.now(UTC), key)
    write_atomic(workspace.ledger / signed.name, signed.data)
    with workspace.written.open("a") as written:
        written.write(f"{signed.name}\n")
    ledger.add(signed)
    return signed
