"""Errors that no local server produces on request: throttling, and documents that repeat a credential."""

import errno

import pytest

from armining import ServiceUnavailableError
from armining.storage.outages import raise_if_outage, summarize_storage_error


@pytest.mark.parametrize(
    "error",
    [
        OSError("When reading key 'a': AWS Error SLOW_DOWN during GetObject operation: Reduce your rate."),
        OSError("AWS Error UNKNOWN (HTTP status 503) during HeadObject operation: No response body."),
        OSError(errno.ESTALE, "Stale file handle"),
        RuntimeError(
            "Job aborted.\n\tat a.B.c(B.java:1)\nCaused by: org.apache.hadoop.ipc.StandbyException: no"
        ),
    ],
)
def test_a_transient_failure_has_exit_status_1(error):
    with pytest.raises(ServiceUnavailableError) as raised:
        raise_if_outage(error)
    assert raised.value.exit_status == 1
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "error",
    [
        OSError("AWS Error UNKNOWN (HTTP status 400) during HeadObject operation: No response body."),
        OSError(errno.ENOSPC, "No space left on device"),
        ValueError("Parquet magic bytes not found in footer."),
    ],
)
def test_a_permanent_failure_is_no_outage(error):
    assert raise_if_outage(error) is None


def test_an_error_document_is_reduced_to_its_code(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-access-key")
    document = "<Error><Code>SignatureDoesNotMatch</Code><CanonicalRequest>token</CanonicalRequest></Error>"
    assert (
        summarize_storage_error(f"403 for dummy-access-key: {document}")
        == "403 for ***: SignatureDoesNotMatch"
    )
