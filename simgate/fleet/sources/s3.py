"""A prefix in an S3 bucket. boto3 finds the endpoint and the keys in its usual places."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, IncompleteReadError, ParamValidationError
from urllib3.exceptions import HTTPError

from simgate.errors import InputError, SimgateError, describe
from simgate.fleet import limits
from simgate.fleet.sources.base import SourceFile, StillWriting

ATTEMPTS = 5
_OUR_INPUT = {"NoSuchBucket", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"}


def connect(address: str) -> Any:
    config = Config(retries={"mode": "standard", "total_max_attempts": ATTEMPTS}, connect_timeout=10)
    try:
        return boto3.session.Session().client("s3", config=config)
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"boto3 cannot be set up for {address}: {describe(error)}") from error


class S3Source:
    def __init__(self, address: str) -> None:
        self._bucket, _, self._prefix = address.removeprefix("s3://").partition("/")
        self._root = f"s3://{self._bucket}/"
        self._companions: dict[str, bytes | None] = {}
        self._client = connect(address)

    def items(self) -> list[SourceFile]:
        """The object of that very key, or else those below it: s3://bucket/logs does not take in logs-old/."""
        folder, found = f"{self._prefix.removesuffix('/')}/" if self._prefix else "", []
        try:
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix
            ):
                for entry in page.get("Contents", []):
                    if not (key := entry["Key"]).endswith("/") and (key.startswith(folder) or key == self._prefix):
                        found.append(
                            SourceFile(self._root + key, f"{entry['Size']}/{entry['ETag']}", key == self._prefix)
                        )
        except (BotoCoreError, ClientError) as error:
            ours = (
                code_of(error) in _OUR_INPUT or isinstance(error, ParamValidationError) or "Credentials" in repr(error)
            )
            message = f"{self._root}{self._prefix} cannot be listed: {describe(error)}"
            raise (InputError if ours else SimgateError)(message) from error
        return found

    @contextmanager
    def fetch(self, item: SourceFile) -> Iterator[Path]:
        limits.check(int(item.stamp.partition("/")[0]), limits.FILE_BYTES, "bytes")
        with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
            # A key is no safe path, and only its ending matters.
            path = Path(folder) / f"object{''.join(Path(item.name).suffixes[-2:])[-30:]}"
            self.save(item, path)
            yield path

    def save(self, item: SourceFile, path: Path) -> None:
        with path.open("wb") as file:
            self._download(item.name, file, item.stamp.partition("/")[2])

    def companion(self, name: str) -> bytes | None:
        if name not in self._companions:
            with tempfile.TemporaryFile() as file:
                try:
                    self._download(name, file, None)
                    file.seek(0)
                    self._companions[name] = file.read()
                except StillWriting:
                    self._companions[name] = None
        return self._companions[name]

    def _download(self, name: str, file: IO[bytes], etag: str | None) -> None:
        """boto3 retries a request, and not a body that breaks off, so that goes on from where it got to."""
        for attempt in range(1, ATTEMPTS + 1):
            asked = ({"IfMatch": etag} if etag else {}) | ({"Range": f"bytes={file.tell()}-"} if file.tell() else {})
            try:
                answer = self._client.get_object(Bucket=self._bucket, Key=name.removeprefix(self._root), **asked)
            except (BotoCoreError, ClientError) as error:
                if code_of(error) in ("PreconditionFailed", "NoSuchKey"):
                    raise StillWriting("it changed after it was listed") from error
                if isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] < 500:
                    raise PermissionError(0, describe(error)) from error
                raise SimgateError(f"{name} cannot be fetched: {describe(error)}") from error
            if not etag:
                limits.check(
                    answer["ContentLength"], limits.COMPANION_BYTES, f"bytes in {name}", "Is that the right file?"
                )
            try:
                with closing(answer["Body"]) as body:
                    for piece in body.iter_chunks(1 << 20):
                        file.write(piece)
                return
            except (HTTPClientError, IncompleteReadError, HTTPError) as error:
                if attempt == ATTEMPTS:
                    raise SimgateError(f"{name} broke off {ATTEMPTS} times: {describe(error)}") from error
                time.sleep(0.2 * 2**attempt)


def code_of(error: Exception) -> str:
    return error.response["Error"].get("Code", "") if isinstance(error, ClientError) else ""
