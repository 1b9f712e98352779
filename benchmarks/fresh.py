"""A call in a new process, with nothing compiled or cached."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    clean = {key: value for key, value in os.environ.items() if not key.startswith("JAX_")}
    with (
        mock.patch.dict(os.environ, clean, clear=True),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(function, *arguments).result()


def at_commit(commit: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """As `fresh`, with Calandria as it was at that commit of this repository."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "archive", "--prefix=calandria/", commit, "cli", "mpc", "plants", "subnets"]
        archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
        with mock.patch.object(sys, "path", [folder, *sys.path]):
            return fresh(function, *arguments)


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - began, result


def least(function: Callable[[], Any], repeats: int = 3) -> float:
    """Of the warm calls."""
    return min([timed(function)[0] for _ in range(repeats + 1)][1:])
