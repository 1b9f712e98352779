"""Work spread over the cores. Compiled code and LAPACK release Python's lock, so threads are enough."""

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
from threadpoolctl import ThreadpoolController

from .compiling import float64

CORES = min(os.cpu_count() or 1, 8)
_pool = ThreadPoolExecutor(CORES, "calandria")
_blas_lock = threading.Lock()
_abandoned: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("abandoned", default=None)


def side_by_side[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`. Work that is already in a thread stays there, and ends here if its caller has been interrupted."""
    items, outer = list(items), _abandoned.get()
    if outer and outer.is_set():
        raise CancelledError
    if outer or len(items) < 2 or CORES < 2:
        yield from map(function, items)
        return
    context, abandoned = contextvars.copy_context(), threading.Event()
    context.run(_abandoned.set, abandoned)
    try:
        yield from _pool.map(lambda item: context.copy().run(float64(function), item), items)
    finally:
        abandoned.set()


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small, and idle BLAS threads spin: they take the cores from JAX and from each other.

    The setting belongs to the whole process, and threadpoolctl lets only the thread that changed it change it back. So
    the first to enter sets it and restores it, and for all others this does nothing.
    """
    if not _blas_lock.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1):
            yield
    finally:
        _blas_lock.release()
