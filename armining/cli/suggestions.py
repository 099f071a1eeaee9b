"""The command lines that the refusal of an ambiguous input suggests."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from armining.cli.commands import Command
from armining.errors import InputError
lazy from armining.readers.ambiguity import AmbiguousInputError, format_shell_command

_SECRET_SETTING = re.compile(r"secret|password|token|credential|key", re.IGNORECASE)


@contextmanager
def suggest_command_lines(command: Command) -> Iterator[None]:
    """Replace the commands of an `AmbiguousInputError` by variants of `command`, with all its options."""
    try:
        yield
    except InputError as error:
        if not isinstance(error, AmbiguousInputError):
            raise
        command_type = type(command)
        values = command.get_explicit_options(command_type)
        locations = [values.pop(name) for name in command.positional_arguments]
        if settings := values.pop("spark_conf", None):
            values["spark_conf"] = [
                f"{key}={'***' if _SECRET_SETTING.search(key) else value}" for key, value in settings.items()
            ]
        lines = [error.problem]
        for candidate in error.candidates:
            command_line = format_shell_command(command_type.__name__.lower(), locations, values, candidate)
            lines += [f"If {candidate.condition}:", command_line]
        raise InputError("\n".join(lines)) from None
