"""Process-wide settings of the `armining` executable: fast startup, fast exit and a deadline for Ctrl-C."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

lazy import pyarrow as pa

INTERRUPT_STATUS = 130
INTERRUPT_MESSAGE = "armining: interrupted."

_INTERRUPT_TIMEOUT_SECONDS = 0.8
_GC_THRESHOLD = 500_000  # net allocations between collections: more than all imports make
_SHOW_CURSOR = "\x1b[?25h"


def run_and_exit(main: Callable[[], int]) -> NoReturn:
    """Call `main`, run the exit handlers, and exit with its status without finalizing the interpreter.

    Finalization takes a tenth of a short run, and would unload machine code that a daemon thread may still
    be executing after Ctrl-C.
    """
    status = 1
    atexit.register(lambda: _exit_immediately(status))  # registered first, so it runs last
    gc.set_threshold(_GC_THRESHOLD)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # discovery reads every installed distribution
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # BLAS is unused, and its idle threads spin at import
    _start_interrupt_watchdog()
    status = main()
    sys.exit(status)


def skip_pandas_detection() -> None:
    """Keep pyarrow from importing pandas, which would be a quarter of a short run.

    pyarrow tries that import once, in its first conversion of a Python object, to recognize pandas objects.
    A command has none. A function that requires pandas, such as `Table.to_pandas`, still imports it.
    """
    blocker = _PandasImportBlocker()
    sys.meta_path.insert(0, blocker)
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(blocker)


class _PandasImportBlocker:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def _exit_immediately(status: int) -> NoReturn:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def _start_interrupt_watchdog() -> None:
    """Exit soon after SIGINT even if the main thread is in native code, where no KeyboardInterrupt is raised.

    That is safe on the local engine: spill files are anonymous, and a result is committed atomically. A Spark
    session gets unlimited time to stop.
    """
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor, warn_on_full_buffer=False)

    def exit_after_interrupt() -> None:
        while os.read(read_descriptor, 1)[0] != signal.SIGINT:
            pass
        time.sleep(_INTERRUPT_TIMEOUT_SECONDS)
        if "pyspark" not in sys.modules:
            with suppress(OSError):
                line_start = f"{_SHOW_CURSOR}\n" if os.isatty(2) else ""  # the progress line may be active
                os.write(2, f"{line_start}{INTERRUPT_MESSAGE}\n".encode())
            os._exit(INTERRUPT_STATUS)

    threading.Thread(target=exit_after_interrupt, daemon=True).start()
