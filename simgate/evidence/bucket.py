"""The ledger's copy in S3. No write replaces an object."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from botocore.exceptions import BotoCoreError, ClientError

from simgate.errors import SimgateError, describe
from simgate.evidence.statements import Event, SignedRecord
from simgate.fleet.sources.s3 import code_of, connect
from simgate.workspace.settings import LedgerSettings


class LedgerBucket:
    def __init__(self, settings: LedgerSettings) -> None:
        assert settings.bucket
        self.address, self._settings, self._client = settings.bucket, settings, connect(settings.bucket)
        self._bucket, _, prefix = self.address.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")

    def listing(self) -> dict[str, list[str | None]]:
        """By record: its versions, since a delete marker can hide even a locked object."""
        found: dict[str, list[str | None]] = defaultdict(list)
        asked = {"Bucket": self._bucket, "Prefix": self._prefix, "Delimiter": "/"}
        with self._errors():
            try:
                pages = list(self._client.get_paginator("list_object_versions").paginate(**asked))
            except ClientError as error:
                if code_of(error) not in ("AccessDenied", "NotImplemented", "MethodNotAllowed"):
                    raise
                pages = list(self._client.get_paginator("list_objects_v2").paginate(**asked))
        for entry in (entry for page in pages for entry in page.get("Versions") or page.get("Contents", [])):
            if (name := entry["Key"].removeprefix(self._prefix)).endswith(".json") and name[:6].isdecimal():
                found[name].append(None if entry.get("VersionId") == "null" else entry.get("VersionId"))
        return dict(found)

    def read(self, objects: Sequence[tuple[str, str | None]]) -> list[bytes]:
        """Each is a name and a version."""

        def fetch(name: str, version: str | None) -> bytes:
            which = {"VersionId": version} if version else {}
            return bytes(self._client.get_object(Bucket=self._bucket, Key=self._prefix + name, **which)["Body"].read())

        with self._errors(), ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda one: fetch(*one), objects))

    def add(self, signed: SignedRecord[Event]) -> None:
        lock = {}
        if days := self._settings.lock_days:
            until = datetime.now(UTC) + timedelta(days=days)
            lock = {"ObjectLockMode": self._settings.lock_mode.upper(), "ObjectLockRetainUntilDate": until}
            lock["ChecksumAlgorithm"] = "SHA256"  # S3 takes no lock without a checksum.
        with self._errors():
            try:
                self._client.put_object(
                    Bucket=self._bucket, Key=self._prefix + signed.name, Body=signed.data, IfNoneMatch="*", **lock
                )
            except ClientError as error:
                if code_of(error) != "PreconditionFailed":
                    raise
                if self.read([(signed.name, None)]) != [signed.data]:
                    raise SimgateError(f"{self.address} holds something else as {signed.name}.") from error

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise SimgateError(f"The ledger's bucket {self.address} failed: {describe(error)}") from error
