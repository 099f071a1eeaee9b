"""Parsing of command-line arguments and a job file into a validated `Command`."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn
lazy import tomllib

from armining import __version__
from armining.cli.commands import COMMANDS, Command, group_options_by_section
from armining.cli.flags import CommandLineFlag, build_flag
from armining.errors import OptionError, format_suggestion
from armining.options.declarations import parse_options

_PROGRAM_HELP = """\
usage: armining COMMAND ... [options]

Exact association rule mining, on one machine or on Apache Spark.

commands:
{commands}

  armining mine receipts.csv --min-support 0.005 --output out
  armining show out --item yogurt

`armining COMMAND --help` lists a command's options, and `armining --version` prints the version.
On a cluster: spark-submit [spark options] "$(armining --job)" COMMAND ... [options]"""

_COMMAND_EPILOG = (
    "Repeat a flag to give a list; --no-NAME gives the empty list. "
    "A flag overrides the job file, which overrides the default."
)


def parse_command(arguments: Sequence[str]) -> Command | None:
    """Return the command in `arguments`. For `--help`, `--version` and `--job`, print it and return None."""
    if not arguments:
        raise OptionError(f"Give a command: {', '.join(COMMANDS)}. See `armining --help`.")
    command_name, *arguments = arguments
    if command_name in ("-h", "--help"):
        lines = (f"  {name:<11}{command.__doc__}" for name, command in COMMANDS.items())
        print(_PROGRAM_HELP.format(commands="\n".join(lines)))
    elif command_name == "--version":
        print(f"armining {__version__}")
    elif command_name == "--job":
        print(Path(__file__).with_name("job.py"))
    elif command_name not in COMMANDS:
        suggestion = format_suggestion(command_name, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise OptionError(f"{command_name!r} is not a command.{suggestion}")
    elif {"-h", "--help"} & set(arguments):
        _CommandParser(command_name).print_help()
    else:
        return _CommandParser(command_name).parse_arguments(arguments)
    return None


class _CommandParser(argparse.ArgumentParser):
    """Only assigns arguments to options. `parse_options` validates them, and reports all errors together."""

    def __init__(self, command_name: str) -> None:
        self._command_type = command_type = COMMANDS[command_name]
        self._flags = {
            name: build_flag(name, field)
            for name, field in command_type.model_fields.items()
            if name not in command_type.positional_arguments and command_type.accepts_option(name)
        }
        required_arguments = [
            *map(str.upper, command_type.positional_arguments),
            *(["--output PATH"] if "output" in self._flags else []),
        ]
        super().__init__(
            prog=f"armining {command_name}",
            usage=" ".join(["%(prog)s", *required_arguments, "[options]"]),
            description=command_type.__doc__,
            epilog=_COMMAND_EPILOG,
            allow_abbrev=False,
            add_help=False,
        )
        for heading, names in group_options_by_section(command_type).items():
            group = self.add_argument_group(heading)
            for name in names:
                if name in self._flags:
                    _add_flag(group, self._flags[name])
                else:
                    description = command_type.model_fields[name].description
                    group.add_argument(name, nargs="?", metavar=name.upper(), help=description)
        self.add_argument_group("Job file").add_argument(
            "--config", metavar="FILE.toml", help="A file that sets any of the options."
        )

    def error(self, message: str) -> NoReturn:
        raise OptionError(f"{message}. See `{self.prog} --help`.")

    def parse_arguments(self, arguments: Sequence[str]) -> Command:
        errors = [*map(self._describe_unknown_flag, self._register_unknown_flags(arguments))]
        namespace, extra_arguments = self.parse_known_intermixed_args(arguments)
        if extra_arguments:
            errors.append(
                f"{' '.join(extra_arguments)!r} is more than {self.prog} accepts: repeat a flag for each "
                "value, and quote a glob or a value with spaces."
            )
        values = _read_job_file(namespace.config) if namespace.config else {}
        for name in list(values):
            if message := self._describe_foreign_option(name, f"{name}, in {namespace.config},"):
                errors.append(message)
                del values[name]
        for name in self._command_type.positional_arguments:
            if location := getattr(namespace, name):
                values[name] = location
        for name, flag in self._flags.items():
            if (flag_arguments := getattr(namespace, name)) is None:
                continue
            try:
                values[name] = flag.value_parser(flag_arguments if flag.metavar else [flag_arguments])
            except ValueError as error:
                occurrences = " ".join(f"{flag.option_string} {argument!r}" for argument in flag_arguments)
                errors.append(f"{occurrences}: {error}.")
        return parse_options(self._command_type, values, errors)

    def _register_unknown_flags(self, arguments: Sequence[str]) -> list[str]:
        """Return the unknown flags. Each then consumes a value, which would otherwise parse as positional."""
        unparsed = self.parse_known_intermixed_args(arguments)[1]
        unknown_flags = dict.fromkeys(text.partition("=")[0] for text in unparsed if text.startswith("--"))
        for option_string in unknown_flags:
            self.add_argument(option_string, nargs="?", dest="unknown")
        return list(unknown_flags)

    def _describe_unknown_flag(self, option_string: str) -> str:
        name = option_string.removeprefix("--").replace("-", "_")
        if message := self._describe_foreign_option(name, option_string):
            return message
        if name in self._command_type.positional_arguments:
            return f"{option_string} is not an option: give {name.upper()} after the command, with no flag."
        known_names = [known.removeprefix("--") for known in self._iter_option_strings()]
        suggestion = format_suggestion(option_string.removeprefix("--"), known_names).replace(" '", " '--")
        return f"{option_string} is not an option of {self.prog}.{suggestion}"

    def _describe_foreign_option(self, name: str, display_name: str) -> str | None:
        """Return an error message if only other commands have the option `name`."""
        command_names = [other for other, command in COMMANDS.items() if name in command.model_fields]
        if not command_names or name in self._command_type.model_fields:
            return None
        return f"{display_name} is not an option of {self.prog}, but of {', '.join(command_names)}."

    def _iter_option_strings(self) -> Iterator[str]:
        yield "--config"
        for flag in self._flags.values():
            yield from filter(None, (flag.option_string, flag.negated_option_string))


def _add_flag(group: Any, flag: CommandLineFlag) -> None:
    default_suffix = f" Default: {flag.default_text}." if flag.default_text else ""
    help_text = f"{flag.field.description}{default_suffix}".replace("%", "%%")
    if flag.metavar:
        group.add_argument(flag.option_string, action="append", metavar=flag.metavar, help=help_text)
    else:
        group.add_argument(flag.option_string, action=argparse.BooleanOptionalAction, help=help_text)
    if flag.is_list:
        group.add_argument(
            flag.negated_option_string, dest=flag.name, action="store_const", const=[], help=argparse.SUPPRESS
        )


def _read_job_file(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"--config {path!r} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise OptionError(f"--config {path!r} is not valid TOML: {error}.") from None
