"""Listing the output partitions of a target: to find the latest, and to report a missing one."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from urllib.parse import unquote

from armining.errors import InputError
from armining.persistence.directory_state import MANIFEST_FILE_NAME
from armining.storage.file_systems import FileSystem
from armining.storage.result_layout import INTERNAL_DIRECTORY

LATEST_PARTITION = "latest"  # when a result is read, this names the most recently published partition

_MAX_LISTED_PARTITIONS = 10
_PARTITION_DIRECTORY = re.compile(r"\w+=.")


class NoResultError(InputError):
    """No result was saved at the requested target and output partition."""


def iter_directory_partitions(
    directory: str, open_file_system: Callable[[str], FileSystem]
) -> Iterator[str | None]:
    """Yield the output partitions under `directory` in descending order. Directories are listed lazily.

    None stands for a result that was saved with no output partition.
    """
    names = {name.split("/")[0] for name in open_file_system(directory).list_files(lambda _: 0)}
    for name in sorted(filter(_PARTITION_DIRECTORY.match, names), reverse=True):
        try:
            for suffix in iter_directory_partitions(f"{directory.rstrip('/')}/{name}", open_file_system):
                yield unquote(name) + (f"/{suffix}" if suffix else "")
        except OSError:  # `name` is a file, or is not readable
            continue
    if names & {MANIFEST_FILE_NAME, INTERNAL_DIRECTORY}:
        yield None


def create_no_result_error(
    target: str,
    partition: str | None,
    existing_partitions: Iterable[str | None],
    option_name: str,
    default_suggestion: str,
) -> NoResultError:
    """Return an error that suggests `existing_partitions` as values of the option `option_name`.

    `default_suggestion` is used if there are none.
    """
    others = list(
        islice((name for name in existing_partitions if name != partition), _MAX_LISTED_PARTITIONS + 1)
    )
    names = [repr(name) for name in others if name]
    suggestions = [f"omit {option_name}"] if None in others else []
    if names:
        suffix = " and others" if len(names) > _MAX_LISTED_PARTITIONS else ""
        suggestions.append(
            f"give {option_name}, as one of {', '.join(names[:_MAX_LISTED_PARTITIONS])}{suffix}"
        )
    scope = f" at {partition}" if partition else " outside its output partitions" if names else ""
    return NoResultError(
        f"{target} contains no result{scope}: {', or '.join(suggestions) or default_suggestion}."
    )
