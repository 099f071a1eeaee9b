"""Logs that record which files are committed: those of streaming sinks, and `_committed_*` markers."""

import json
import re
from collections.abc import Collection
from typing import TYPE_CHECKING
from urllib.parse import unquote

from armining.errors import InputError
from armining.readers.files.globs import get_name
from armining.redaction import redact_credentials

if TYPE_CHECKING:
    from armining.readers.files.directories import DirectoryLister

SINK_LOG = "_spark_metadata"
COMMIT_MARKERS = "{_committed_,_started_}*"
TRANSACTION_ID = re.compile(r"-tid-(\d+)-")

_BATCH_NAME = re.compile(r"(\d+)(\.compact)?")


def read_sink_log(lister: DirectoryLister, sink_directory: str) -> set[str]:
    """Return the names of the files that a Structured Streaming sink committed.

    A name contains a UUID, so unlike the logged path it still identifies the file after the sink is moved.
    """
    log_directory = f"{sink_directory}/{SINK_LOG}"
    batch_paths, first_batch = {}, 0
    for entry in sorted(lister.list_directory(log_directory)):
        if match := _BATCH_NAME.fullmatch(get_name(entry.path)):
            batch_paths[int(match[1])] = entry.path
            if match[2]:  # a compacted batch includes all earlier batches
                first_batch = max(first_batch, int(match[1]))
    names: set[str] = set()
    for batch_id in range(first_batch, max(batch_paths, default=-1) + 1):
        if batch_id not in batch_paths:
            raise _create_log_error(log_directory, f"batch {batch_id} is missing")
        version, *lines = lister.read_text(batch_paths[batch_id]).strip().split("\n")
        if version.strip() != "v1":
            raise _create_log_error(batch_paths[batch_id], f"its version is {version[:20]!r}, not 'v1'")
        try:
            for record in map(json.loads, lines):
                update = names.discard if record["action"] == "delete" else names.add
                update(unquote(get_name(record["path"])))
        except ValueError, KeyError, TypeError:
            raise _create_log_error(batch_paths[batch_id], "a line is not a file record") from None
    return names


def find_obsolete_names(lister: DirectoryLister, directory: str, names: Collection[str]) -> set[str]:
    """Return the file `names` that the commit markers in `directory` show to be removed or uncommitted."""
    entry_names = {get_name(entry.path) for entry in lister.list_directory(directory)}
    transactions = {name: match[1] if (match := TRANSACTION_ID.search(name)) else None for name in names}
    if not any(name.startswith(("_committed_", "_started_")) for name in entry_names):
        # The lister can test for hidden files but not read them. One committed transaction is unambiguous.
        transaction, *others = set(transactions.values())
        if others or not lister.filter_directories([directory], f"_committed_{transaction}"):
            raise _create_log_error(f"{directory}/_committed_*", "Spark Connect cannot open hidden files")
        return set()
    obsolete_names = {
        name
        for name, transaction in transactions.items()
        if f"_started_{transaction}" in entry_names and f"_committed_{transaction}" not in entry_names
    }
    for marker in (f"{directory}/{name}" for name in entry_names if name.startswith("_committed_")):
        try:
            obsolete_names.update(json.loads(lister.read_text(marker))["removed"])
        except ValueError, KeyError, TypeError:
            raise _create_log_error(marker, "it has no JSON list of removed files") from None
    return obsolete_names


def _create_log_error(path: str, reason: str) -> InputError:
    return InputError(
        f"Cannot read the commit log {redact_credentials(path)}: {reason}. The committed files are "
        "therefore unknown. Restore the log, or read the files into a DataFrame and pass that."
    )
