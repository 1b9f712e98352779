"""`read_log` against a plain `pandas.read_csv` that is told the format, on a million rows of 20 simulated tags.

python benchmarks/reading_speed.py [--rows 1000000]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from calandria.plants import read_log

# How each file is written, and what pandas is told.
STYLES = {
    "ISO dates, commas": ({}, {}),
    "day first, semicolons, decimal commas, CRLF": (
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S", "lineterminator": "\r\n"},
        {"sep": ";", "decimal": ",", "dayfirst": True},
    ),
    "month first, tabs, 1 % Bad": (
        {"sep": "\t", "date_format": "%m/%d/%Y %H:%M:%S", "na_rep": "Bad"},
        {"sep": "\t", "na_values": ["Bad"]},
    ),
}


def timed(read: Callable[[], pd.DataFrame]) -> tuple[float, pd.DataFrame]:
    began = time.perf_counter()
    frame = read()
    return time.perf_counter() - began, frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows, rng, results = parser.parse_args().rows, np.random.default_rng(0), {}
    index = pd.date_range("2026-01-01", periods=rows, freq="5s", name="time")
    log = pd.DataFrame(rng.normal(50, 10, (rows, 20)).round(4), index).add_prefix("tag")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for style, (writing, reading) in STYLES.items():
            log.mask(rng.random(log.shape) < 0.01 * ("na_rep" in writing)).to_csv(path, **writing)
            readers = partial(read_log, path), partial(pd.read_csv, path, index_col=0, parse_dates=True, **reading)
            seconds = []
            for _ in range(3):
                (our_time, ours), (their_time, theirs) = map(timed, readers)
                pd.testing.assert_frame_equal(ours, theirs)
                seconds.append((our_time, their_time))
            our_time, their_time = np.median(seconds, axis=0)
            results[style] = {"read_log (s)": our_time, "pandas (s)": their_time, "ratio": our_time / their_time}
    print(pd.DataFrame(results).T.round(2).to_string())


if __name__ == "__main__":
    main()
