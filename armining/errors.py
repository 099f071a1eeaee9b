"""The exception types of armining, and the exit status of each."""

import difflib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from armining.redaction import redact_credentials


class ArminingError(Exception):
    """The base class of armining's exceptions. Credentials in its message are masked."""

    exit_status = 1

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_credentials(message))


class LostDataError(ArminingError):
    """Every copy of some intermediate data was lost with its executors."""


class ServiceUnavailableError(ArminingError):
    """A file system, an object store or a catalog is down or overloaded. A later attempt may succeed."""


class OptionError(ArminingError, ValueError):
    """An option is unknown, out of range, or incompatible with another. The exit status is 2."""

    exit_status = 2


class UnsupportedByEngineError(OptionError):
    """The local engine lacks a feature that Spark has, so `engine="auto"` runs on Spark."""


class InputError(ArminingError):
    """The input, or a saved model, is missing, damaged or ambiguous. The exit status is 2."""

    exit_status = 2


class OutputError(ArminingError):
    """The result could not be published. Any earlier result is intact. The exit status is 2."""

    exit_status = 2


class BudgetError(ArminingError):
    """The result exceeds `max_itemsets` or `max_rules`. The exit status is 3."""

    exit_status = 3


def format_suggestion(name: str, known: Iterable[str], max_suggestions: int = 1) -> str:
    """A sentence, with a leading space, that offers the known names nearest to `name`; empty if none is near.

    >>> format_suggestion("min_suport", ["min_support", "max_length"])
    " Did you mean 'min_support'?"
    """
    names = find_similar_names(name, known, max_suggestions)
    return f" Did you mean {' or '.join(map(repr, names))}?" if names else ""


def suggest_similar_file(missing: Path) -> str:
    """`did_you_mean`, among the first of a missing file's neighbours."""
    try:
        return format_suggestion(missing.name, [file.name for file in islice(missing.parent.iterdir(), 1000)])
    except OSError:
        return ""


def find_similar_names(name: str, known: Iterable[str], most: int) -> list[str]:
    """The shortest known names of which `name` is a part, or else the nearest in spelling.

    >>> find_similar_names("dairy", ["pastry", "level2=dairy produce"], 3)
    ['level2=dairy produce']
    """
    part, spellings = name.casefold(), {word.casefold(): word for word in known}
    holding = sorted(
        (word for word in spellings if len(part) > 3 and part in word), key=lambda w: (len(w), w)
    )
    words = holding[:most] or difflib.get_close_matches(part, spellings, n=most, cutoff=0.5)
    return [spellings[word] for word in words]
