"""Repeating an operation whose cached data was lost with its executors."""

import logging
from collections.abc import Callable

from armining.errors import LostDataError

log = logging.getLogger("armining")

_MAX_RESTARTS = 2


def restart_on_data_loss[Result](
    operation: Callable[[], Result], discard_cache: Callable[[], None] = lambda: None
) -> Result:
    """Return `operation()`. After a LostDataError, call `discard_cache` and start it again, at most twice."""
    for _ in range(_MAX_RESTARTS):
        try:
            return operation()
        except LostDataError:
            log.warning("Intermediate data was lost with its executors, so the input is read again.")
            discard_cache()
    return operation()
