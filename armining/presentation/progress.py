"""One transient line on standard error that shows the running stage, in a terminal or a notebook."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich.console import Console
lazy from rich.progress import Progress as RichProgress
lazy from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

lazy from armining.execution.local.engine import Progress

_DELAY_SECONDS = 1.0  # a shorter run shows nothing, and does not import rich

_active_display: ContextVar[Callable[[Progress], None] | None] = ContextVar("active_display", default=None)


class _ProgressLine:
    def __init__(self) -> None:
        self._text = ""
        self._renderer: RichProgress | None = None

    def update_text(self, progress: Progress) -> None:
        stage, completed_task_count, task_count = progress
        self._text = f"{stage}: {completed_task_count:,} of {task_count:,} tasks" if task_count > 1 else stage

    def __str__(self) -> str:
        return self._text

    def start_rendering(self) -> None:
        console = Console(stderr=True)
        self._renderer = RichProgress(
            SpinnerColumn("line" if console.options.ascii_only else "dots"),
            TimeElapsedColumn(),
            TextColumn("{task.fields[line]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=8,
            redirect_stdout=False,
        )
        self._renderer.add_task("", total=None, line=self)
        self._renderer.start()

    def stop_rendering(self) -> None:
        if self._renderer:
            self._renderer.stop()


@contextmanager
def display_progress(*, is_enabled: bool = True) -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that updates the line, which appears once the block has run for a second.

    Nothing is shown unless `is_enabled`, or if standard error is a file or a pipe. A nested block uses the
    line of the outermost one.
    """
    if outer_callback := _active_display.get():
        yield outer_callback
        return
    line = _ProgressLine()
    with _active_display.set(line.update_text):
        if not (is_enabled and ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()))):
            yield line.update_text
            return
        timer = threading.Timer(_DELAY_SECONDS, line.start_rendering)
        timer.start()
        try:
            yield line.update_text
        finally:
            timer.cancel()
            timer.join()
            line.stop_rendering()
