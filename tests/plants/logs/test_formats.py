"""Workbooks, Parquet and MATLAB files give the frame that the same table gives as text."""

import decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from calandria.subnets import DataError

TIMES = pd.date_range("2026-02-02 06:00", periods=6, freq="1min", name="time")
HOURS = [0, 2, 13, 26, 50, 1500]


def workbook(rows, first_format="General"):
    def write(path):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell in book.active["A"]:
            cell.number_format = first_format
        book.save(path)

    return write


@pytest.mark.parametrize("shown", ["[h]:mm:ss", "h:mm:ss"])
def test_a_workbooks_durations_go_on_past_a_day(read, shown):
    log = read(workbook([["Time (h)", "y"], *([hours / 24, 1.234] for hours in HOURS)], shown), "log.xlsx")
    assert (list(log.index), set(log["y"])) == (list(pd.to_timedelta(HOURS, unit="h")), {1.234})


def test_a_workbooks_row_of_errors_is_a_sample(read):
    log = read(workbook([["u", "y"], [1, 2], ["#N/A", "#N/A"], [3, 4], [5, 6]]), "log.xlsx")
    np.testing.assert_array_equal(log, [[1, 2], [np.nan, np.nan], [3, 4], [5, 6]])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"time": TIMES, "y": 1.5}).set_index("time", drop=False),
        pd.DataFrame({"age": pd.to_timedelta(HOURS, unit="h"), "time": TIMES - TIMES[0], "y": 1.5}),
        pd.DataFrame({"time": TIMES, "y": decimal.Decimal("1.234")}),
        pd.DataFrame({"Date": TIMES.date, "Time": TIMES.time, "open": True, "mode": pd.Categorical(["RUN"] * 6)}),
    ],
    ids=["an index that is a column too", "two durations", "decimals", "other types"],
)
def test_parquet_reads_as_the_same_table_in_text(read, frame):
    log = read(frame.to_parquet, "log.parquet")
    pd.testing.assert_frame_equal(log, read(frame.to_csv(index=False)))
    assert (log.index[1] - log.index[0], log.count().min()) == (pd.Timedelta(minutes=1), 6)


STEP = {"u": np.arange(6.0) > 1, "y": np.arange(6.0) ** 2}


@pytest.mark.parametrize(
    "variables",
    [
        {"t": 0.5 * np.arange(6), **STEP},
        {"test": {"time": 0.5 * np.arange(6), **STEP}},
        {"Ts": 0.5, **STEP},
        {"t": 0.5 * np.arange(6), "spectrum": np.ones(99), **STEP},
    ],
    ids=["vectors", "a struct", "a sample time", "a longer vector"],
)
def test_matlab(read, variables):
    log = read(lambda path: scipy.io.savemat(path, variables, oned_as="column"), "log.mat")
    expected = pd.DataFrame(STEP, pd.timedelta_range(0, periods=6, freq="500ms", name="time", unit="us"), dtype=float)
    pd.testing.assert_frame_equal(log, expected, check_freq=False)


def test_a_damaged_matlab_file_is_named_as_one(read):
    with pytest.raises(DataError, match="not a readable MATLAB file"):
        read(b"MATLAB 5.0 MAT-file, cut short", "log.mat")
