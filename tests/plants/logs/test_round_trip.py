"""One frame, written in random combinations of the forms that exports have, reads back equal."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

TIMES = pd.date_range("2026-02-28 18:00", periods=10, freq="2h", name="time")
LOG = pd.DataFrame(np.random.default_rng(0).normal([60, 5, -3], 2, (10, 3)).round(2), TIMES, ["TT1", "FT2", "Füllung"])
LOG.iloc[3, 0] = LOG.iloc[6, 1] = np.nan
UNITS = {"TT1": "°C", "FT2": "t/h", "Füllung": "%"}

CLOCKS = {
    "iso": lambda t: [str(t)],
    "day first": lambda t: [f"{t:%d.%m.%Y %H:%M}"],
    "month first": lambda t: [f"{t:%m/%d/%Y %I:%M:%S %p}"],
    "french": lambda t: [f"{t:%d}-{['févr', 'mars'][t.month - 2]}-{t:%y %H:%M:%S}"],
    "digits": lambda t: [int(f"{t:%Y%m%d%H}")],
    "unix": lambda t: [int(t.timestamp())],
    "day serials": lambda t: [round(t.timestamp() / 86400 + 25569, 6)],
    "date and time": lambda t: [f"{t:%Y-%m-%d}", f"{t:%H:%M}"],
}
FLAGS = [None, ("Good", "Bad"), ("G", "B"), (192, 24)]


@st.composite
def tables(draw):
    """The rows of cells, from the header to the last reading."""

    def one_of(*choices):
        return draw(st.sampled_from(choices))

    clock, flags = CLOCKS[one_of(*CLOCKS)], one_of(*FLAGS)
    gap = one_of(0.0, -9999.0) if flags else one_of("", "#N/A", "I/O Timeout", -9999.0)
    time_names = ["Date", "Time"] if len(clock(TIMES[0])) == 2 else [one_of("Timestamp", "Zeit", "DateTime")]
    times = TIMES[:: one_of(1, -1)]

    def reading(time, tag):
        is_missing = np.isnan(value := LOG.at[time, tag])
        return [gap if is_missing else float(value), *([flags[int(is_missing)]] if flags else [])]

    if draw(st.booleans()):  # a long table
        names = one_of(["Tag", "Unit", "Value", "Quality"], ["Punkt", "Dim", "Messung", "Zustand"])
        pairs = [(time, tag) for tag in LOG for time in times]
        pairs = pairs if draw(st.booleans()) else [(time, tag) for time in times for tag in LOG]
        head = [[*time_names, *names[: 4 if flags else 3]]]
        rows = [[*clock(time), tag, UNITS[tag], *reading(time, tag)] for time, tag in pairs]
        order = draw(st.permutations(range(len(head[0]))))
        return [[row[k] for k in order] for row in (*head, *rows)]

    tags, flag_name = draw(st.permutations(list(LOG))), one_of("Quality", "{}.Quality", "{} Status", "{}_Q")
    spelling, head = one_of("{} ({})", "{} [{}]", "{}"), [[*time_names], [""] * len(time_names)]
    for tag in tags:
        head[0] += [spelling.format(tag, UNITS[tag]), *([flag_name.format(tag)] if flags else [])]
        head[1] += [UNITS[tag], *([""] if flags else [])]
    head = head if spelling == "{}" else head[:1]
    rows = [[*clock(time), *(cell for tag in tags for cell in reading(time, tag))] for time in times]
    if draw(st.booleans()):  # a second column of dates
        head[0].append("Calibrated")
        rows = [[*row, "2026-01-05 09:30:00"] for row in rows]
    pages = head if draw(st.booleans()) else []
    return [*head, *rows[:5], *pages, *rows[5:]]


def as_text(rows, separator, decimal, quoting, ending):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(
        [str(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def as_workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


@settings(max_examples=60)
@given(
    table=tables(),
    title=st.sampled_from([[], [["Evaporator 2"], []], [["Site", "North"], ["Exported", "2026-03-09 10:00"], []]]),
    footer=st.sampled_from([[], [["End of report"]], [[], ["Rows", 10]]]),
    marks=st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|.", ",,", "workbook"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
)
def test_a_frame_in_any_combination_of_forms_reads_back(read, table, title, footer, marks, quoting, ending, encoding):
    rows = [*title, *table, *footer]
    if marks == "workbook":
        log = read(as_workbook(rows), "log.xlsx")
    else:
        log = read(as_text(rows, *marks, quoting, ending).encode(encoding))
    pd.testing.assert_frame_equal(
        log.drop(columns="Calibrated", errors="ignore"), LOG, check_freq=False, check_like=True
    )
    assert log.attrs["units"] == UNITS
