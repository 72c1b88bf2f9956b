"""Ingest from a prefix in an S3 bucket. boto3 finds the endpoint and the keys in its usual places."""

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

from simgate.errors import InputError, SimgateError, describe_error
from simgate.fleet import limits
from simgate.fleet.sources.base import SourceFile, StillWriting

ATTEMPTS = 5
_CHUNK_BYTES = 1 << 20
_MAX_SUFFIX_CHARACTERS = 30
_INPUT_ERROR_CODES = {"NoSuchBucket", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"}
_BROKEN_BODY_ERRORS = (HTTPClientError, IncompleteReadError, HTTPError)
"""botocore wraps a timeout or a reset in the middle of a body, but lets urllib3's SSLError through."""


def connect(address: str) -> Any:
    """Return a boto3 client for S3. `address` is only for the error message."""
    config = Config(retries={"mode": "standard", "total_max_attempts": ATTEMPTS}, connect_timeout=10)
    try:
        return boto3.session.Session().client("s3", config=config)
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"boto3 cannot be set up for {address}: {describe_error(error)}") from error


class S3Source:
    """An object or a prefix in S3, as a FileSource. A file's stamp is its size and its ETag."""

    def __init__(self, address: str) -> None:
        self._bucket, _, self._prefix = address.removeprefix("s3://").partition("/")
        self._root = f"s3://{self._bucket}/"
        self._companions: dict[str, bytes | None] = {}
        self._client = connect(address)

    def list_files(self) -> list[SourceFile]:
        """List the object with that very key, and those below it: s3://bucket/logs does not include logs-old/."""
        folder = self._prefix.removesuffix("/") + "/" if self._prefix else ""
        files = []
        try:
            paginator = self._client.get_paginator("list_objects_v2")
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix):
                for entry in page.get("Contents", []):
                    key = entry["Key"]
                    is_named = key == self._prefix
                    if not key.endswith("/") and (is_named or key.startswith(folder)):
                        stamp = f"{entry['Size']}/{entry['ETag']}"
                        files.append(SourceFile(self._root + key, stamp, is_named_directly=is_named))
        except (BotoCoreError, ClientError) as error:
            message = f"{self._root}{self._prefix} cannot be listed: {describe_error(error)}"
            if _is_input_error(error):
                raise InputError(message) from error
            raise SimgateError(message) from error
        return files

    @contextmanager
    def fetch(self, file: SourceFile) -> Iterator[Path]:
        """Download the object to a temporary file, and yield that file's path."""
        size_bytes = int(file.stamp.partition("/")[0])
        limits.check(size_bytes, limits.FILE_BYTES, "bytes")
        # A key is not safe to use as a path, and only its ending matters.
        suffixes = "".join(Path(file.name).suffixes[-2:])[-_MAX_SUFFIX_CHARACTERS:]
        with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
            path = Path(folder) / f"object{suffixes}"
            self.save(file, path)
            yield path

    def save(self, file: SourceFile, path: Path) -> None:
        """Download the object to `path`. Raise StillWriting if it has changed since it was listed."""
        etag = file.stamp.partition("/")[2]
        with path.open("wb") as output:
            self._download(file.name, output, etag)

    def companion(self, name: str) -> bytes | None:
        """Return the content of a small object, or None if it does not exist. Each is downloaded once."""
        if name not in self._companions:
            with tempfile.TemporaryFile() as output:
                try:
                    self._download(name, output, etag=None)
                    output.seek(0)
                    self._companions[name] = output.read()
                except StillWriting:
                    self._companions[name] = None
        return self._companions[name]

    def _download(self, name: str, output: IO[bytes], etag: str | None) -> None:
        """Download an object, and resume if its body breaks off. boto3 retries only the request."""
        for attempt in range(1, ATTEMPTS + 1):
            response = self._get_object(name, etag, offset=output.tell())
            if not etag:  # It is a companion, whose size no listing has given.
                size_bytes = response["ContentLength"]
                limits.check(size_bytes, limits.COMPANION_BYTES, f"bytes in {name}", "Is that the right file?")
            try:
                with closing(response["Body"]) as body:
                    for chunk in body.iter_chunks(_CHUNK_BYTES):
                        output.write(chunk)
                return
            except _BROKEN_BODY_ERRORS as error:
                if attempt == ATTEMPTS:
                    raise SimgateError(f"{name} broke off {ATTEMPTS} times: {describe_error(error)}") from error
                time.sleep(0.2 * 2**attempt)

    def _get_object(self, name: str, etag: str | None, offset: int) -> Any:
        request = {"Bucket": self._bucket, "Key": name.removeprefix(self._root)}
        if etag:
            request["IfMatch"] = etag
        if offset:
            request["Range"] = f"bytes={offset}-"
        try:
            return self._client.get_object(**request)
        except (BotoCoreError, ClientError) as error:
            if s3_error_code(error) in ("PreconditionFailed", "NoSuchKey"):
                raise StillWriting("it changed after it was listed") from error
            if isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] < 500:
                raise PermissionError(0, describe_error(error)) from error
            raise SimgateError(f"{name} cannot be fetched: {describe_error(error)}") from error


def s3_error_code(error: Exception) -> str:
    """Return S3's code for an error, such as NoSuchKey, or an empty string if the server gave none."""
    return error.response["Error"].get("Code", "") if isinstance(error, ClientError) else ""


def _is_input_error(error: Exception) -> bool:
    """Return whether the cause is a wrong address or wrong credentials, which the user can correct."""
    if s3_error_code(error) in _INPUT_ERROR_CODES:
        return True
    return isinstance(error, ParamValidationError) or "Credentials" in repr(error)
