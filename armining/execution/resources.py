"""Reference-counted scopes that release cached datasets."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Self

_active_scope: ContextVar[ResourceScope | None] = ContextVar("active_scope", default=None)


class ResourceScope:
    """Owns the resources that are acquired while it is active, and frees them with its last reference."""

    def __init__(self) -> None:
        self._callbacks = ExitStack()
        self._reference_count = 1

    @contextmanager
    def activate_scope(self) -> Iterator[Self]:
        """Make this scope the owner of the resources that the block acquires."""
        with _active_scope.set(self):
            yield self

    def add_reference(self) -> Self:
        self._reference_count += 1
        return self

    def release_reference(self) -> None:
        self._reference_count -= 1
        if self._reference_count == 0:
            self._callbacks.close()


@contextmanager
def open_scope() -> Iterator[ResourceScope]:
    """Activate a new scope. It outlives the block, unless the block raises."""
    with ResourceScope().activate_scope() as scope:
        try:
            yield scope
        except BaseException:
            scope.release_reference()
            raise


@contextmanager
def open_temporary_scope() -> Iterator[None]:
    """Activate a new scope, and release it at the end of the block."""
    with open_scope() as scope:
        yield
    scope.release_reference()


def has_active_scope() -> bool:
    return _active_scope.get() is not None


def register_release(callback: Callable[[], object]) -> None:
    """Call `callback` when the active scope is released. With no scope, garbage collection frees it."""
    if scope := _active_scope.get():
        scope._callbacks.callback(callback)
