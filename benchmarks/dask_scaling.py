"""A study's throughput on one Dask worker and on two, each held to one core. It needs Linux.

python benchmarks/dask_scaling.py
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from calandria.plants import study
from distributed import Client

SEEDS = 12


@contextlib.contextmanager
def cluster(cores: list[int]) -> Iterator[Client]:
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "scheduler.json")
        common = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
        start = partial(subprocess.Popen, stderr=subprocess.DEVNULL)
        dask, worker = [sys.executable, "-m", "dask"], ["worker", "--nthreads", "1", "--no-nanny", *common]
        processes = [start([*dask, "scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", *common])]
        processes += [start(["taskset", "--cpu-list", str(core), *dask, *worker]) for core in cores]
        try:
            with Client(scheduler_file=file, timeout=60) as client:
                client.wait_for_workers(len(cores))
                yield client
        finally:
            for process in processes:
                process.kill()
                process.wait()


if __name__ == "__main__":
    rows, runs = {}, []
    for count in (1, 2):
        with cluster(sorted(os.sched_getaffinity(0))[:count]) as client:
            for state in ("cold", "warm"):
                began = time.perf_counter()
                runs.append(study("connections", seeds=SEEDS, executor=client.get_executor(pure=False)).runs)
                rows.setdefault(f"{count} worker(s)", {})[state] = len(runs[-1]) / (time.perf_counter() - began)
    table = pd.DataFrame(rows)
    print("Cases a second", table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).round(2), sep="\n")
    print(
        "Largest relative difference in the errors:",
        max((run["error"] / runs[0]["error"] - 1).abs().max() for run in runs),
    )
