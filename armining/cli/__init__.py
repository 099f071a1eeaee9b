"""The command line. Heavy libraries are imported only after the options have been validated."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn
lazy import traceback

from armining.errors import ArminingError
lazy from armining.cli import process
lazy from armining.cli.argument_parser import parse_command
lazy from armining.cli.handlers import run_command
lazy from armining.cli.log_output import print_message
lazy from armining.cli.suggestions import suggest_command_lines

_PANDAS_WARNING = "PySpark does not yet fully support pandas"


def main(arguments: Sequence[str | os.PathLike[str]] | None = None) -> int:
    """Run the command in `arguments`, by default those of the process, and return its exit status.

    >>> main(["mine", "baskets.parquet", "--output", "mined", "--quiet"])
    0
    """
    return _run_arguments(sys.argv[1:] if arguments is None else [os.fspath(value) for value in arguments])


def run_console_script() -> NoReturn:
    """The `armining` executable: `main`, with settings that are safe only in a dedicated process."""
    process.run_and_exit(lambda: _run_arguments(sys.argv[1:], process.skip_pandas_detection))


def _run_arguments(arguments: Sequence[str], before_run: Callable[[], None] = lambda: None) -> int:
    """Parse `arguments`, call `before_run`, execute the command, and convert any error to an exit status."""
    warnings.filterwarnings("ignore", _PANDAS_WARNING, FutureWarning)
    try:
        if command := parse_command(arguments):
            before_run()
            with suggest_command_lines(command):
                run_command(command)
        sys.stdout.flush()
    except ArminingError as error:
        print_message(f"armining: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        print_message(process.INTERRUPT_MESSAGE)
        return process.INTERRUPT_STATUS
    except BrokenPipeError:  # a consumer such as `head` has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception:
        print_message(traceback.format_exc().rstrip())
        return 1
    return 0
