"""A call in a new process, with nothing compiled or cached."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest import mock


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    clean = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    with (
        mock.patch.dict(os.environ, clean, clear=True),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - began, result


def least(function: Callable[[], Any], repeats: int = 3) -> float:
    """Of the warm calls."""
    return min([timed(function)[0] for _ in range(repeats + 1)][1:])
