import numpy as np
import pandas as pd
import pytest
from calandria.subnets import DataError

TIMES = pd.date_range("2026-01-15 18:00", periods=8, freq="2h")
DAYS = pd.date_range("2026-01-28", periods=8)


def table(head, stamps):
    return [head, *(f"{stamp};{i}.5" for i, stamp in enumerate(stamps))]


def serial(stamp):
    return (stamp - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("head", "spell", "times"),
    [
        ("Timestamp", lambda t: f"{serial(t):.6f}", TIMES),
        ("when", lambda t: f"{serial(t):.5f}", TIMES),
        ("Timestamp", lambda t: f"{t:%Y%m%d}", DAYS),
        ("Timestamp", lambda t: f"{t:%Y%m%d%H}", TIMES),
        ("Jour", lambda t: f"{t:%Y%m%d}", DAYS),
        ("Date;Time", lambda t: f"{t:%Y%m%d;%H%M%S}", TIMES),
        ("Date;Time", lambda t: f"{t:%Y%m%d;%H:%M}", TIMES),
        ("Date;Time", lambda t: f"{t:%Y-%m-%d;%H%M}", TIMES),
        ("Date;Time", lambda t: f"{serial(t) // 1};{serial(t) % 1:.6f}", TIMES),
        ("Year;Month;Day;Hour", lambda t: f"{t:%Y;%m;%d;%H}", TIMES),
        ("Year;DOY;Hour", lambda t: f"{t:%Y;%j;%H}", TIMES),
        ("Month", lambda t: f"{t:%b %Y}", pd.date_range("2025-10-01", periods=4, freq="MS")),
    ],
)
def test_dates_in_numbers_and_in_parts(read, head, spell, times):
    log = read(table(f"{head};flow", map(spell, times)))
    assert (list(log.index), list(log)) == (list(times), ["flow"])


@pytest.mark.parametrize("months", ["mai juin juil août", "Mai Juni Juli Aug", "mag giu lug ago", "мая июн июл авг"])
def test_months_in_other_languages(read, months):
    log = read(table("date;flow", [f"29-{month}-24 00:04:00" for month in months.split()]))
    assert list(log.index) == [pd.Timestamp(2024, month, 29, 0, 4) for month in (5, 6, 7, 8)]


def test_the_24th_hour_is_the_next_midnight(read):
    log = read(table("Date/Time;flow", [" 01/31  23:00:00", " 01/31  24:00:00", " 02/01  01:00:00"]))
    assert list(log.index) == list(pd.date_range("2001-01-31 23:00", periods=3, freq="h"))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("clock", ["Timestamp", "Stand"])
@pytest.mark.parametrize(
    "other",
    [
        [t - pd.Timedelta(minutes=7 + i * i) for i, t in enumerate(TIMES)],
        ["", "", *pd.date_range("1899-12-30", periods=6, freq="1min")],
        [pd.Timestamp("2026-01-02 09:00")] * 8,
    ],
    ids=["time of a maximum", "time since an event", "start of the batch"],
)
def test_a_second_column_of_dates_is_not_the_clock(read, other, clock, order):
    cells = [(clock, "T_TMx"), *zip(TIMES, other, strict=True)]
    head, *stamps = (";".join(map(str, pair[::order])) for pair in cells)
    log = read(table(f"{head};flow", stamps))
    assert (list(log.index), log["flow"].count()) == (list(TIMES), 8)


@pytest.mark.parametrize(
    "block",
    [
        "Date\t2026/01/15\nTime\t18:00:00\n***End***\nDelta_X\t0.5\t0.5\n***End***",
        "# t0 = 2026-01-15T18:00:00\n# dt = 0.5",
        "Start Date\t2026-01-15\nStart Time\t18:00:00\nSample rate\t2 Hz\n",
        "Beginn\t15.01.2026 18:00:00\nIntervall\t500 ms\n",
    ],
)
def test_a_start_and_a_step_in_the_header(read, block):
    log = read([block, "heater\tbath", *(f"{i}\t2{i}.25" for i in range(6))])
    assert list(log.index) == list(pd.date_range(TIMES[0], periods=6, freq="500ms"))
    assert list(log) == ["heater", "bath"]


@pytest.mark.parametrize("times", [[""] * 6, 0.5 * np.arange(6)], ids=["empty", "filled"])
def test_a_step_in_the_header_over_a_column_for_the_times(read, times):
    head = ["Logger\t", "Channels\t2\t", "Y_Unit_Label\tV\tK", "Delta_X\t0.5\t0.5", "***End***", "X_Value\tu\ty"]
    log = read([*head, *(f"{t}\t{i}.0\t2{i}.25" for i, t in enumerate(times))])
    assert (list(log.index.total_seconds()), log.attrs["units"]) == ([0, 0.5, 1, 1.5, 2, 2.5], {"u": "V", "y": "K"})


def test_a_step_for_each_signal(read):
    head = ["Name\tscope", "", "Name\tspeed\tName\tload", "SampleTime[ms]\t10\tSampleTime[ms]\t20", ""]
    rows = [f"{10 * i}\t{100 + i}\t" + (f"{20 * i}\t{i}" if i < 3 else "\t") for i in range(6)]
    log = read([*head, *rows, "EOF"])
    assert list(log.index) == list(pd.timedelta_range(0, periods=6, freq="10ms"))
    np.testing.assert_array_equal(log["load"], [0, np.nan, 1, np.nan, 2, np.nan])


def test_a_named_elapsed_time_is_a_clock_and_a_residence_time_is_not(read):
    assert read(table("Culture time (h);flow", [0, 4, 6, 24])).index[-1] == pd.Timedelta(days=1)
    assert list(read(table("Residence time (h);flow", [2, 4, 6, 24]))) == ["Residence time", "flow"]


@pytest.mark.parametrize(
    "lines",
    [
        table("When;flow", [f"{day}-Xyz-26" for day in range(1, 5)]),
        table("Period;flow", [f"2026-W0{week}" for week in range(1, 5)]),
        table("Timestamp;flow", DAYS.strftime("%d%m%Y")),
        table("Logged;flow", [f"18 Φεβ 2026, 6:0{minute}:00 π.μ." for minute in range(4)]),
        ["Tag;2026-01-01;2026-01-02;2026-01-03", "a;1;2;3", "b;4;5;6"],
    ],
)
def test_dates_that_are_not_understood_never_become_a_row_count(read, lines):
    with pytest.raises(DataError, match="time="):
        read(lines)
    assert isinstance(read(lines, time=False).index, pd.RangeIndex)
