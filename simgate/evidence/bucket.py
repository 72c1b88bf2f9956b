"""The ledger's copy in S3. No write replaces an object."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from simgate.errors import SimgateError, describe_error
from simgate.evidence.statements import Event, SignedRecord
from simgate.fleet.sources.s3 import connect, s3_error_code
from simgate.workspace.settings import LedgerSettings

_DOWNLOAD_THREADS = 8
_CANNOT_LIST_VERSIONS = ("AccessDenied", "NotImplemented", "MethodNotAllowed")


class LedgerBucket:
    """The bucket and prefix that `ledger.bucket` names in params.yaml. It has one object for each record."""

    def __init__(self, settings: LedgerSettings) -> None:
        assert settings.bucket
        self.address = settings.bucket
        self._settings = settings
        self._client = connect(settings.bucket)
        self._bucket, _, prefix = self.address.removeprefix("s3://").partition("/")
        prefix = prefix.strip("/")
        self._prefix = f"{prefix}/" if prefix else ""

    def list_versions(self) -> dict[str, list[str | None]]:
        """Return the version ids of each record, by its name. An object without versions has the id None.

        All versions are listed, because a delete marker can hide even a locked object.
        """
        versions: dict[str, list[str | None]] = defaultdict(list)
        for page in self._list_pages():
            for entry in page.get("Versions") or page.get("Contents", []):
                name = entry["Key"].removeprefix(self._prefix)
                is_record = name.endswith(".json") and name[:6].isdecimal()
                if is_record:
                    version = entry.get("VersionId")
                    versions[name].append(None if version == "null" else version)
        return dict(versions)

    def read(self, objects: Sequence[tuple[str, str | None]]) -> list[bytes]:
        """Download each (name, version id) pair. The id None gets the current version."""
        names = [name for name, _ in objects]
        versions = [version for _, version in objects]
        with self._translate_errors(), ThreadPoolExecutor(_DOWNLOAD_THREADS) as pool:
            return list(pool.map(self._download, names, versions))

    def add(self, record: SignedRecord[Event]) -> None:
        """Upload a record. If the bucket already has an object of that name, it must be identical."""
        lock_options = self._lock_options()
        with self._translate_errors():
            try:
                self._client.put_object(
                    Bucket=self._bucket,
                    Key=self._prefix + record.name,
                    Body=record.data,
                    IfNoneMatch="*",
                    **lock_options,
                )
            except ClientError as error:
                if s3_error_code(error) != "PreconditionFailed":
                    raise
                if self.read([(record.name, None)]) != [record.data]:
                    raise SimgateError(f"{self.address} already has {record.name}, with other content.") from error

    def _list_pages(self) -> list[Any]:
        """List the objects' versions, or only the current objects where the server does not allow that."""
        query = {"Bucket": self._bucket, "Prefix": self._prefix, "Delimiter": "/"}
        with self._translate_errors():
            try:
                return list(self._client.get_paginator("list_object_versions").paginate(**query))
            except ClientError as error:
                if s3_error_code(error) not in _CANNOT_LIST_VERSIONS:
                    raise
                return list(self._client.get_paginator("list_objects_v2").paginate(**query))

    def _download(self, name: str, version: str | None) -> bytes:
        options = {"VersionId": version} if version else {}
        response = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name, **options)
        return bytes(response["Body"].read())

    def _lock_options(self) -> dict[str, Any]:
        if not self._settings.lock_days:
            return {}
        return {
            "ObjectLockMode": self._settings.lock_mode.upper(),
            "ObjectLockRetainUntilDate": datetime.now(UTC) + timedelta(days=self._settings.lock_days),
            "ChecksumAlgorithm": "SHA256",  # S3 refuses a lock without a checksum.
        }

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise SimgateError(f"The ledger's bucket {self.address} failed: {describe_error(error)}") from error
