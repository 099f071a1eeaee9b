"""Resolution of the column names in options."""

from collections.abc import Sequence

from armining.errors import InputError, OptionError, format_suggestion

_MAX_LISTED_NAMES = 20


def match_column(text: str, column_names: Sequence[str]) -> str | None:
    """Return the one of `column_names` that `text` refers to, or None if there is not exactly one."""
    matches = _list_matches(text, column_names)
    return matches[0] if len(matches) == 1 else None


def _list_matches(name: str, column_names: Sequence[str]) -> list[str]:
    folded_names = (name.casefold(), name.strip("`").casefold())
    return [column for column in column_names if column == name] or [
        column for column in column_names if column.casefold() in folded_names
    ]


def find_column(name: str, column_names: Sequence[str], option_name: str) -> str:
    """Return the one of `column_names` that `name` refers to: an exact match, or else one in any case.

    >>> find_column("ORDER.ID", ["order.id", "item name"], "basket_col")
    'order.id'
    """
    matches = _list_matches(name, column_names)
    if len(matches) > 1:
        raise InputError(
            f"{option_name}={name!r} fits {len(matches)} columns of the input. Rename all but one."
        )
    if not matches:
        raise OptionError(
            f"{option_name}={name!r} is not a column of the input.{format_suggestion(name, column_names)} "
            f"The columns are {format_names(column_names)}."
        )
    return matches[0]


def format_names(names: Sequence[str]) -> str:
    """Return `names` as a quoted list for a message, truncated if it is long."""
    suffix = f" and {len(names) - _MAX_LISTED_NAMES:,} more" if len(names) > _MAX_LISTED_NAMES else ""
    return ", ".join(map(repr, names[:_MAX_LISTED_NAMES])) + suffix


def quote_identifier(name: str) -> str:
    """Return `name` as a SQL identifier in backticks."""
    return "`" + name.replace("`", "``") + "`"
