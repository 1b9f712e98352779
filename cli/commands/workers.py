"""Where a command's fits run."""

import contextlib
import multiprocessing
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from typing import Annotated

import typer

from ...subnets.errors import CalandriaError
from .common import say

Workers = Annotated[int | None, typer.Option(min=1, max=61, help="Processes on this machine. With 1, it starts none.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler's workers instead.")]
CORES = min(os.cpu_count() or 1, 8)  # each process needs about 0.6 GiB


@contextlib.contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise CalandriaError("--scheduler needs Dask, here and on the workers: pip install distributed") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CalandriaError(
            f"There is no Dask scheduler at {address} ({error}). Start one with: dask scheduler"
        ) from None
    with client:
        if not client.nthreads():
            say([f"Waiting for a worker. Start one with: dask worker {address} --nthreads 1"])
        yield client.get_executor(pure=False)


@contextlib.contextmanager
def executor_for(workers: int | None, scheduler: str | None, usual: int = 1) -> Iterator[Executor | None]:
    if workers and scheduler:
        raise CalandriaError("Give --workers or --scheduler, not both.")
    if scheduler:
        with _dask(scheduler) as executor:
            yield executor
    elif (workers or usual) > 1:
        quietly = signal.signal, (signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker with no traceback
        pool = ProcessPoolExecutor(workers or usual, multiprocessing.get_context("spawn"), *quietly)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield None
