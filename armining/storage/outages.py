"""Recognizing a transient outage in the errors of storage clients, which report one only as text."""

import errno
import os
import re

from armining.errors import ServiceUnavailableError

_OUTAGE = re.compile(
    "|".join(
        [
            # The AWS SDK for C++, in pyarrow
            r"AWS Error (NETWORK_CONNECTION|SERVICE_UNAVAILABLE|SLOW_DOWN|THROTTLING|INTERNAL_FAILURE)",
            r"AWS Error (REQUEST_TIMEOUT|\w+ \(HTTP status (5\d\d|429)\))",
            # Rust's object_store, in deltalake
            r"error sending request|non-2xx status code: (5\d\d|429)|response body error",
            # Python's requests, in the Iceberg REST catalog
            r"Max retries exceeded with url",
            # HDFS
            r"(SafeMode|Standby|Retriable|BlockMissing)Exception|End of File Exception between",
            r"could only be (written|replicated) to|All datanodes .* are bad",
            # S3A, the Hive metastore, Spark Connect, and any other client in the JVM
            r"AWS(ServiceThrottled|Status500|NoResponse|ApiCallTimeout)Exception|Status Code: 5\d\d",
            r"Unable to execute HTTP request|TTransportException|StatusCode\.UNAVAILABLE",
            r"\.(Connect|ConnectTimeout|SocketTimeout|NoRouteToHost|UnknownHost)Exception",
            r"failed on (local|socket) exception",
        ]
    )
)
# Of a network file system that is mounted on this machine.
_OUTAGE_ERROR_NUMBERS = {errno.ESTALE, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENOTCONN}
_LINE_PREFIX = re.compile(r"^\s*(: |Caused by: )?")
# An S3 error document may repeat the signed request, with its access key and session token.
_ERROR_DOCUMENT = re.compile(r"<(\?xml|Error>).*", re.DOTALL)
_CREDENTIAL_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_MIN_CREDENTIAL_LENGTH = 8  # a shorter value is a placeholder, which may be a common word
_MAX_REASON_LENGTH = 400


def raise_if_outage(error: BaseException) -> None:
    """Raise ServiceUnavailableError if `error` shows that a service is down or overloaded."""
    lines = str(error).splitlines()
    if getattr(error, "errno", None) not in _OUTAGE_ERROR_NUMBERS:
        lines = [line for line in lines if not line.startswith("\tat ") and _OUTAGE.search(line)]
    if lines:
        reason = summarize_storage_error(_LINE_PREFIX.sub("", lines[-1]))
        raise ServiceUnavailableError(
            f"A storage service is unavailable: {reason}. Run again when it is back."
        ) from None


def summarize_storage_error(error: BaseException | str) -> str:
    """Return `error` as one short line, without the credentials that a server may have echoed."""
    text = str(error)
    error_code = re.search(r"<Code>(\w+)</Code>", text)
    text = _ERROR_DOCUMENT.sub(error_code[1] if error_code else "", text)
    for name in _CREDENTIAL_VARIABLES:
        if len(value := os.environ.get(name, "")) >= _MIN_CREDENTIAL_LENGTH:
            text = text.replace(value, "***")
    return " ".join(text.split())[:_MAX_REASON_LENGTH].rstrip(". ")
