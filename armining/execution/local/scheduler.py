"""Running the tasks of one job on threads. The kernels and Arrow release the GIL."""

import contextvars
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

_POLL_SECONDS = 0.1  # between two progress callbacks
_INTERRUPT_TIMEOUT_SECONDS = 0.5  # how long Ctrl-C waits for tasks that are inside a kernel


class _CancelledError(BaseException):
    """Unwinds a task whose job has failed or was interrupted."""


class Job:
    """The cancellation state and the progress of one group of tasks."""

    def __init__(self, task_count: int) -> None:
        self.task_count = task_count
        self.completed_task_count = 0
        self._is_cancelled = False

    def check_cancellation[T](self, records: Iterable[T]) -> Iterator[T]:
        """Yield `records`, and stop the calling task between two of them once the job is cancelled."""
        for record in records:
            if self._is_cancelled:
                raise _CancelledError
            yield record
            del record  # a consumer that has copied the record must be able to free it

    def run_tasks[R](
        self, tasks: Sequence[Callable[[], R]], thread_count: int, report_progress: Callable[[Job], None]
    ) -> list[R]:
        """Return the result of each of `tasks`, in order, or raise the first failure.

        The calling thread only waits and calls `report_progress`, so it handles Ctrl-C at once. The workers
        are daemon threads, unlike those of `concurrent.futures`, so a long kernel cannot delay the exit.
        """
        pending = deque(enumerate(tasks))
        outcomes = queue.SimpleQueue[tuple[int, R] | BaseException]()

        def run_pending_tasks() -> None:
            try:
                while not self._is_cancelled:
                    try:
                        index, task = pending.popleft()
                    except IndexError:
                        return
                    outcomes.put((index, task()))
            except _CancelledError:  # its traceback would keep the task's open files alive
                return
            except BaseException as error:
                outcomes.put(error)

        threads = [
            threading.Thread(target=run_pending_tasks, daemon=True, context=contextvars.copy_context())
            for _ in range(min(thread_count, len(tasks)))
        ]
        results: dict[int, R] = {}
        started_threads = []
        try:
            for thread in threads:
                thread.start()
                started_threads.append(thread)
            while len(results) < len(tasks):
                with suppress(queue.Empty):
                    outcome = outcomes.get(timeout=_POLL_SECONDS)
                    if isinstance(outcome, BaseException):
                        raise outcome
                    results[outcome[0]] = outcome[1]
                    self.completed_task_count += 1
                report_progress(self)
        except BaseException as error:
            self._is_cancelled = True
            deadline = time.monotonic() + _INTERRUPT_TIMEOUT_SECONDS
            for thread in started_threads:
                thread.join(None if isinstance(error, Exception) else deadline - time.monotonic())
            raise
        return [results[index] for index in range(len(tasks))]
