"""Translating Spark's exceptions into armining's errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from armining.errors import ArminingError, InputError, LostDataError, OptionError
from armining.spark.libraries import describe_missing_library
from armining.storage.outages import raise_if_outage

_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)|\[PACKAGE_NOT_INSTALLED\] (\w+)")
# An armining error that lost its type in the JVM: in a lazy DataFrame, or raised by SQL.
_WRAPPED_ERROR = re.compile(
    r"armining\.errors\.(InputError|OptionError): (.*?)(?: SQLSTATE.*)?$", re.MULTILINE
)
_UNREADABLE_FILE = re.compile(r"(?:error while reading file|Could not read footer for file:) (.+?)\.(?:\s|$)")
_CAUSE = re.compile(r"^Caused by: [\w.$]+: (.*?)(?: ?SQLSTATE.*)?$", re.MULTILINE)
_EXECUTOR_FAILURE = re.compile(r"(ExecutorLostFailure|FetchFailedException).*")
_EVALUATION_ERROR = re.compile(r"\[(?:CAST_INVALID_INPUT|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP)\] (.*?\.) ")


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise the Spark failures that a user can fix as an `ArminingError` with a short message."""
    try:
        yield
    except ArminingError:
        raise
    except Exception as error:
        if module := _MISSING_MODULE.search(str(error)):
            raise ArminingError(
                f"An executor's Python cannot import {(module[1] or module[2]).lower()}. Install armining "
                "on every node, or ship an environment with --archives. On one machine, activate the "
                "virtual environment, or set PYSPARK_PYTHON to its Python."
            ) from None
        if not _WRAPPED_ERROR.search(str(error)):
            raise_if_transient(error)
        if input_error := _parse_input_error(str(error)):
            raise input_error from None
        raise


def raise_if_transient(error: Exception) -> None:
    """Raise an error of exit status 1 if `error` shows lost executors or an outage."""
    if "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND" in str(error):
        raise LostDataError(
            "Intermediate data was lost with its executors. Run again; if executors are preemptible, "
            "set work_dir to a shared directory."
        ) from error
    if failure := _EXECUTOR_FAILURE.search(str(error)):
        raise ArminingError(
            f"A task lost its executor in every attempt: {failure[0][:300]}. Run again; if this recurs, "
            "raise the executors' memory."
        ) from error
    raise_if_outage(error)


def summarize_spark_error(error: Exception) -> str:
    """Return the first sentence of `error`, without the query plan and the stack trace."""
    if advice := describe_missing_library(str(error)):
        return f"{advice}."
    text = str(getattr(error, "java_exception", None) or error).strip()
    return re.split(r"\n| ?SQLSTATE", text, maxsplit=1)[0]


def _parse_input_error(text: str) -> ArminingError | None:
    if wrapped := _WRAPPED_ERROR.search(text):
        return (OptionError if wrapped[1] == "OptionError" else InputError)(wrapped[2])
    if file := _UNREADABLE_FILE.search(text):
        causes = _CAUSE.findall(text)
        return InputError(
            f"Cannot read {unquote(file[1])}: it is damaged, missing, or unlike the other files"
            f"{f' ({causes[-1][:300].strip()})' if causes else ''}. "
            "Replace the file, or leave it out with a glob."
        )
    if failure := _EVALUATION_ERROR.search(text):
        return InputError(f"Spark cannot compute the input, or where: {failure[1]}")
    return None
