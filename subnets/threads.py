"""Work spread over the cores. Compiled code and LAPACK release Python's lock, so threads are enough."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from .arrays import float64

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

CORES = min(os.cpu_count() or 1, 8)
_pool = ThreadPoolExecutor(CORES, "calandria")
_abandoned: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("abandoned", default=None)


def side_by_side(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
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
