"""pyarrow's client for `s3://` paths, configured by the standard AWS environment variables."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

lazy from pyarrow import fs

from armining.errors import OptionError
from armining.storage.outages import raise_if_outage, summarize_storage_error

_S3_PATH = re.compile(r"s3://(?P<bucket>[\w.-]+)(?P<key>/.*)?", re.IGNORECASE | re.DOTALL)
_ACCESS_DENIED = re.compile(r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|HTTP status 403")
_CONNECT_TIMEOUT_SECONDS = 10
_REQUEST_TIMEOUT_SECONDS = (
    60  # with no byte transferred; the SDK's default of 3 fails the copy of a large file
)


class S3Settings(NamedTuple):
    endpoint: str | None
    region: str | None
    max_attempts: int
    variables: tuple[tuple[str, str], ...]  # all of AWS_*, so that new credentials get a new client

    @classmethod
    def from_environment(cls) -> S3Settings:
        get_variable = os.environ.get
        return cls(
            get_variable("AWS_ENDPOINT_URL_S3") or get_variable("AWS_ENDPOINT_URL"),
            get_variable("AWS_REGION") or get_variable("AWS_DEFAULT_REGION"),
            int(attempts) if (attempts := get_variable("AWS_MAX_ATTEMPTS", "")).isdecimal() else 3,
            tuple(sorted(pair for pair in os.environ.items() if pair[0].startswith("AWS_"))),
        )


def parse_s3_path(path: str) -> tuple[str, str]:
    """Return the bucket of `path`, and `bucket/key` with no trailing or repeated slash.

    >>> parse_s3_path("s3://shop//orders/")
    ('shop', 'shop/orders')
    """
    match = _S3_PATH.fullmatch(path)
    if not match:
        raise OptionError(
            "An S3 path has the form s3://bucket/prefix, with no user, password or port. Set credentials "
            "in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server in AWS_ENDPOINT_URL."
        )
    return match["bucket"], "/".join(filter(None, [match["bucket"], *(match["key"] or "").split("/")]))


def get_client(bucket: str) -> fs.S3FileSystem:
    """Return this process's client for `bucket`. It finds its own credentials: no task carries any."""
    return _create_client(bucket, S3Settings.from_environment())


@lru_cache(maxsize=16)
def _create_client(bucket: str, settings: S3Settings) -> fs.S3FileSystem:
    return fs.S3FileSystem(
        endpoint_override=settings.endpoint,
        region=(settings.region or "us-east-1") if settings.endpoint else fs.resolve_s3_region(bucket),
        connect_timeout=_CONNECT_TIMEOUT_SECONDS,
        request_timeout=_REQUEST_TIMEOUT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=settings.max_attempts),
        allow_delayed_open=True,  # a small file takes one request
    )


@contextmanager
def connect_to_s3(path: str) -> Iterator[tuple[fs.S3FileSystem, str]]:
    """Yield the client for `path`, and the name by which it knows `path`.

    An outage in the block raises ServiceUnavailableError, and any other failure an OSError with a `strerror`.
    """
    bucket, name = parse_s3_path(path)
    try:
        yield get_client(bucket), name
    except OSError as error:
        raise_if_outage(error)
        reason = summarize_storage_error(error.strerror or error)
        if _ACCESS_DENIED.search(reason):
            raise PermissionError(
                errno.EACCES,
                f"access is denied, so check the AWS credentials and the bucket's policy ({reason})",
            ) from None
        raise OSError(error.errno or errno.EIO, reason) from None
