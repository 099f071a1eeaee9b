"""What a command writes to standard error: errors, warnings, and the progress line or the verbose log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from armining.presentation.formatting import escape_control_characters
from armining.redaction import redact_credentials
lazy from armining.execution.local.engine import Progress
lazy from armining.presentation.progress import display_progress


def print_message(message: str) -> None:
    """Print `message` to standard error, with credentials redacted and control characters escaped."""
    lines = map(escape_control_characters, redact_credentials(message).split("\n"))
    print("\n".join(lines), file=sys.stderr)


class _ConsoleHandler(logging.Handler):
    def __init__(self, report_progress: Callable[[Progress], None], is_quiet: bool, is_verbose: bool) -> None:
        super().__init__()
        self._report_progress = report_progress
        self._is_quiet = is_quiet
        self._is_verbose = is_verbose

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "is_notice", False):
            is_printed = not self._is_quiet
        else:
            is_printed = record.levelno >= logging.WARNING or self._is_verbose
        if is_printed:
            print_message(f"armining: {escape_control_characters(redact_credentials(record.getMessage()))}")
        elif stage := getattr(record, "step", None):  # both engines log the start of each stage
            self._report_progress(Progress(stage, 0, 0))


@contextmanager
def display_log(*, is_quiet: bool, is_verbose: bool) -> Iterator[None]:
    """Print the library's warnings during the block, and show its stages on the progress line.

    `is_verbose` prints every log record instead. `is_quiet` hides the progress line and notices.
    """
    logger = logging.getLogger("armining")
    with ExitStack() as stack:
        report_progress = stack.enter_context(display_progress(is_enabled=not (is_quiet or is_verbose)))
        handler = _ConsoleHandler(report_progress, is_quiet, is_verbose)
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        yield
