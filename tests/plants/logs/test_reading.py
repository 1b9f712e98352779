import datetime

import numpy as np
import pandas as pd
import pytest
from calandria.plants import read_log
from calandria.plants.files import as_csv
from calandria.subnets import DataError
from hypothesis import given, settings
from hypothesis import strategies as st

TIMES = pd.date_range("2026-03-04 23:50", periods=4, freq="5min", name="time")
CLEAN = pd.DataFrame({"Feed": [1200.5, 998, np.nan, 1500.25], "Temp": [-0.5, 61, 62.25, 63]}, TIMES)
ISO = ["2026-03-04 23:50:00", "2026-03-04 23:55:00", "2026-03-05 00:00:00", "2026-03-05 00:05:00"]
ROWS = ["1200.5,-0.5", "998,61", ",62.25", "1500.25,63"]


def text(stamps=ISO, rows=ROWS, head="Time,Feed,Temp", foot="", separator=","):
    return "\n".join([head, *(f"{stamp}{separator}{row}" for stamp, row in zip(stamps, rows, strict=True)), foot])


def assert_clean(log, expected=CLEAN):
    pd.testing.assert_frame_equal(log, expected, check_freq=False)


GERMAN = ["1.200,5;-0,5", "998;61", ";62,25", "1.500,25;63"]
VARIANTS = {
    "clean": text(),
    "crlf": text().replace("\n", "\r\n"),
    "cr": text().replace("\n", "\r"),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text().replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": text().encode("utf-16-le"),
    "utf-32": text().encode("utf-32"),
    "currency": text(rows=["$1200.5,-0.5", "$998,61", ",62.25", "$1500.25,63"]),
    "pipes": text().replace(",", " | "),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in text().splitlines()),
    "german": text(rows=GERMAN, head="Zeit;Feed;Temp", separator=";"),
    "sep line": "sep=;\n" + text(rows=GERMAN, head="Zeit;Feed;Temp", separator=";"),
    "thousands": text(rows=['"1,200.5",-0.5', "998,61", ",62.25", "1 500.25,63"]),
    "odd minus": text(rows=["1200.5,−0.5", *ROWS[1:]]),
    "brackets": text(rows=["1200.5,(0.5)", *ROWS[1:]]),
    "historian words": text(rows=[*ROWS[:2], "I/O Timeout,62.25", ROWS[3]]),
    "unknown word": text(rows=[*ROWS[:2], "Unit Down,62.25", ROWS[3]]),
    "titles": text(head='Report "March, 2026\nExported,2026-03-05\nInterval,5\n2026-03-05\n\nTime,Feed,Temp'),
    "footers": text(foot="\nAverage,1232.9,46.4\nEnd of report\n,3698.75,185.75"),
    "units row": text(head="Time,Feed,Temp\n,kg/h,°C").encode("cp1252"),
    "description row": text(head="Time,Feed,Temp\n,Milk feed flow,Effect temperature"),
    "empty rows": text().replace("\n", "\n\n,,\n  \n"),
    "surplus fields": text().replace("\n", ",,\n"),
    "repeated header": text().replace(ISO[2], "Time,Feed,Temp\n# restarted\n" + ISO[2]),
    "newest first": text(ISO[::-1], ROWS[::-1]),
    "spaces": text(rows=[*ROWS[:2], "NaN,62.25", ROWS[3]]).replace(",", "   "),
    "date and time apart": text([stamp.replace(" ", ",") for stamp in ISO], head="Date,Time,Feed,Temp"),
    "pandas index": text([f"{i},{stamp}" for i, stamp in enumerate(ISO)], head=",Time,Feed,Temp"),
    "r row names": text(head="Feed,Temp"),
    "epoch": text([int(stamp.timestamp()) for stamp in TIMES]),
    "epoch ms": text([int(stamp.timestamp() * 1000) for stamp in TIMES], head="ts,Feed,Temp"),
    "serial": text([f"{stamp.timestamp() / 86400 + 25569:.9f}" for stamp in TIMES]),
    "bare midnight": text(["04.03.2026 23:50", "04.03.2026 23:55", "05.03.2026", "05.03.2026 00:05"]),
    **{
        spelling: text([f'"{stamp:{spelling}}"' for stamp in TIMES])
        for spelling in (
            *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M:%S,000", "%Y/%m/%d %H:%M", "%y-%m-%d %H:%M"),
            *("%d-%b-%y %H:%M:%S", "%b %d, %Y %I:%M %p", "%a, %d %B %Y %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%Y%m%d%H%M%S"),
        )
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, name):
    assert_clean(read(VARIANTS[name]))


@pytest.mark.parametrize(
    "head", ["Time,Feed (kg/h),Temp [°C]", "Time,Feed,Temp\n,kg/h,°C", "Time,Feed,Temp\n,(kg/h),[°C]"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_units_are_kept(read, head, encoding):
    log = read(text(head=head).encode(encoding))
    assert_clean(log)
    assert log.attrs["units"] == {"Feed": "kg/h", "Temp": "°C"}


@pytest.mark.parametrize(
    ("encoding", "name"), [("utf-8-sig", "Débit"), ("cp932", "蒸気流量"), ("gbk", "蒸汽流量"), ("cp1251", "Расход")]
)
def test_a_stated_encoding_is_used(read, encoding, name):
    assert list(read(text(head=f"Time,{name},Temp").encode(encoding), encoding=encoding)) == [name, "Temp"]


def test_an_encoding_that_is_not_found_is_never_passed_in_silence(read):
    assert "set encoding=" in read(text(head="Time,Расход,Temp").encode("cp1251")).attrs["notes"][0]
    with pytest.raises(DataError, match="set encoding="):
        read(text(head="Time,入口温度(℃),Temp").encode("cp932"))
    with pytest.raises(DataError, match="not text in utf-8") as error:
        read(text(head="Time,Débit,Temp").encode("cp1252"), encoding="utf-8")
    assert "encoding=" not in str(error.value)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
@pytest.mark.parametrize("mangled", ["1,070,091,667", "03. Mai"])
def test_a_damaged_column_does_not_block_the_others(read, mangled, options):
    rows = [f"{row};{cell}" for row, cell in zip(GERMAN, ["11,035", mangled, "11,2", "10,9"], strict=True)]
    content = text(rows=rows, head="Zeit;Feed;Temp;Base", separator=";")
    log = read(content, **options)
    assert_clean(log)
    assert log.attrs["notes"][0].startswith(f"Left out: 'Base'. '{mangled}' in column 'Base' on line 3")
    with pytest.raises(DataError, match="'Base' on line 3") as error:
        read(content, columns=["Base"], **options)
    assert "decimal=" not in str(error.value)


def test_columns_reads_only_some(read):
    assert_clean(read(text(head="Time,Feed (kg/h),Temp"), columns=["Temp", "Feed (kg/h)"]), CLEAN[["Temp", "Feed"]])
    assert list(read("a;b\n1.234;5\n998;6\n", columns=["b"])["b"]) == [5, 6]
    with pytest.raises(DataError, match="Did you mean 'Temp'"):
        read(text(), columns=["Tmp"])


def test_a_mistyped_first_row_is_not_the_header(read):
    assert list(read("a,b\nabout 1,2\n3,4\n5,6\n7,8\n")) == ["a", "b"]
    assert list(read(text(head="Spectra,run,one\nTime,400,410"))) == ["400", "410"]


def test_a_date_order_that_the_clock_settles_is_said(read):
    assert "day first, because" in read(VARIANTS["%d/%m/%Y %H:%M"]).attrs["notes"][0]
    assert "month first, because" in read(VARIANTS["%m/%d/%Y %I:%M:%S %p"]).attrs["notes"][0]


@pytest.mark.parametrize("stamps", [[f"04/03/2026 10:0{i}" for i in range(4)], [f"04/0{i + 3}/2026" for i in range(4)]])
def test_a_date_order_that_nothing_settles_names_the_option(read, stamps):
    with pytest.raises(DataError, match="dayfirst"):
        read(text(stamps))
    assert read(text(stamps), dayfirst=True).index[0].month == 3
    assert read(text(stamps), dayfirst=False).index[0].month == 4


def test_offsets_come_back_in_utc(read):
    stamps = [
        "2026-10-25T02:50:00+02:00",
        "2026-10-25T02:55:00+02:00",
        "2026-10-25T02:00:00+01:00",
        "2026-10-25T01:05:00Z",
    ]
    assert list(read(text(stamps)).index) == list(pd.date_range("2026-10-25 00:50", periods=4, freq="5min", tz="UTC"))


@pytest.mark.parametrize(
    ("name", "stamps", "seconds"),
    [
        ("Time (min)", [0, 0.5, 1, 1.5], 30),
        ("t", [0, 2, 4, 6], 2),
        ("time_h", [1, 2, 3, 4], 3600),
        ("Time", ["23:59:58", "23:59:59", "00:00:00", "00:00:01"], 1),
    ],
)
def test_elapsed_time(read, name, stamps, seconds):
    assert set(np.diff(read(text(stamps, head=f"{name},Feed,Temp")).index.total_seconds())) == {seconds}


def test_a_temperature_called_t_is_not_the_time(read):
    log = read("T,u\n20.5,1\n21.9,2\n22.4,3\n22.6,4\n")
    assert (list(log), list(log.index)) == (["T", "u"], [0, 1, 2, 3])


def test_with_no_clock_a_bad_row_is_a_sample_and_an_empty_one_is_not(read):
    np.testing.assert_array_equal(
        read("# Exported: today\na,b\n1,2\n,\nBad,Bad\n\n3,4\nTotal,6\n"), [[1, 2], [np.nan] * 2, [3, 4]]
    )


def test_no_header(read):
    assert list(read(text(head=""))) == ["column2", "column3"]
    assert_clean(read(text(head=""), names=["when", "Feed", "Temp"]))
    assert list(read("level\n1,5\n2,25\n3\n")["level"]) == [1.5, 2.25, 3]


def test_states_survive_as_text(read):
    log = read(text(rows=["RUN,TRUE", "Bad,FALSE", "CIP,", "NA,true"], head="Time,Mode,Open"))
    assert list(log["Mode"]) == ["RUN", "Bad", "CIP", "NA"]
    np.testing.assert_array_equal(log["Open"], [1, 0, np.nan, 1])


def test_an_ambiguous_number_is_not_guessed(read):
    content = "a;b\n1.234;5\n998;6\n"
    with pytest.raises(DataError, match=r"'1.234' in column 'a' on line 2.*decimal="):
        read(content)
    assert read(content, decimal=",")["a"][0] == 1234
    assert read(content + "1;2\n" * 1000 + "7;0,5\n")["a"][0] == 1234


def test_a_word_far_down_a_long_column(read):
    log = read("a,b\n" + "1.5,2\n" * 300_000 + "Shutdown now,3,,\n" + "2.5,4\n")
    assert (log["a"].count(), log["b"].sum()) == (300_001, 600_007)


@pytest.mark.parametrize("head", ["Timestamp,Tag,Value", "when,what,how much"])
def test_long_tables(read, head):
    long = CLEAN.stack().dropna().sort_index(level=1)
    assert_clean(read(head + "\n" + long.to_csv(header=False)))


def test_a_long_table_with_quality_units_and_states(read):
    rows = ["F,1.5,Good,t/h", "M,RUN,Good,", "F,0,Bad,t/h", "M,CIP,Good,"]
    log = read(text([ISO[0], ISO[0], ISO[1], ISO[1]], rows, "Time,TagName,Value,Quality,Unit"))
    np.testing.assert_array_equal(log["F"], [1.5, np.nan])
    assert (list(log["M"]), log.attrs["units"]) == (["RUN", "CIP"], {"F": "t/h"})


def test_each_tag_may_have_its_own_time_column(read):
    rows = [f"1200.5,{ISO[0]},-0.5", f"998,{ISO[1]},61", f"1500.25,{ISO[2]},62.25", f",{ISO[3]},63"]
    assert_clean(read(text([*ISO[:2], ISO[3], ""], rows, "Time,Feed,Time,Temp")))


def test_excel_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["an export"]}).to_excel(book, sheet_name="Notes")
        CLEAN.rename(columns={"Feed": "Feed (kg/h)"}).to_excel(
            book, sheet_name="Data", startrow=2, startcol=1, na_rep="Bad"
        )
        book.sheets["Data"]["A1"] = datetime.datetime(2026, 3, 9)
    CLEAN.to_parquet(tmp_path / "log.parquet")
    assert_clean(read_log(tmp_path / "log.XLSX"))
    assert_clean(read_log(tmp_path / "log.parquet"))
    for name in ("damaged.xlsx", "damaged.parquet"):
        (tmp_path / name).write_bytes(b"PK\3\4 half a file")
        with pytest.raises(DataError, match="not a readable"):
            read_log(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("Time,Feed\n", "No rows"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x81\x8d", "not"),
        (text(rows=["1200,5,-0.5", *ROWS[1:]]), "Line 2 has 4 fields"),
        (text(rows=["1.200.5", "1", "2", "3"], head="Time,Feed"), "'1.200.5' in column 'Feed' on line 2"),
        (text(rows=["5 kg", "300 g", "2", "1"], head="Time,Feed"), "'(5 kg|300 g)'"),
        (text([ISO[0], "2026-13-45 10:00", *ISO[2:]]), "Line 3 has readings, but its time"),
        (text([ISO[0], "", *ISO[2:]]), "Line 3 has readings, but no time"),
        ("a  b  c\n1  2  3\n4     6\n7  8  9\n1  2  3\n", "Line 3 has fewer cells"),
    ],
)
def test_what_cannot_be_read_says_why(read, content, words):
    with pytest.raises(DataError, match=rf"log\.csv: .*{words}"):
        read(content)


def test_a_tag_that_is_a_formula_is_written_as_text_and_reads_back(read):
    log = CLEAN.set_axis(["=1+1", "<b>"], axis=1).assign(note=["@cmd", "a", "b", "c"])
    written = as_csv(log)
    assert written.splitlines()[:2] == ["time,'=1+1,<b>,note", "2026-03-04 23:50:00,1200.5,-0.5,'@cmd"]
    assert list(read(written)) == list(log)


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from([",.", ";,", ";.", "\t,", "\t.", "|.", " ."]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_table_of_numbers_reads_back(read, seed, marks, ending):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(3, 30), rng.integers(2, 6)
    table = pd.DataFrame((rng.normal(size=(rows, columns)) * 10.0 ** rng.integers(-3, 7, columns)).round(6)).add_prefix(
        "tag"
    )
    pd.testing.assert_frame_equal(
        read(table.to_csv(index=False, sep=marks[0], decimal=marks[1], lineterminator=ending)), table
    )


@settings(max_examples=60)
@given(
    st.sampled_from([v for v in VARIANTS.values() if isinstance(v, str)]),
    st.integers(0, 200),
    st.integers(0, 40),
    st.text(',;\t\n" .-:a1(', max_size=4),
)
def test_a_damaged_file_reads_or_is_refused_but_never_crashes(read, content, place, lost, added):
    try:
        log = read(content[:place] + added + content[place + lost :])
    except DataError:
        return
    assert log.shape[1] > 0
    assert log.columns.is_unique


@pytest.mark.parametrize(
    ("name", "shape", "missing", "last"),
    [
        ("exports/wastewater.txt", (8640, 48), 156_934, pd.Timestamp("2013-01-31")),
        ("exports/pi-tag.csv", (46_415, 1), 60, pd.Timestamp("2013-12-05 23:59")),
        ("exports/tclab.txt", (599, 6), 0, pd.Timedelta(seconds=598.900186)),
        ("exports/debutanizer.txt", (2394, 8), 0, 2393),
        ("exports/gas-furnace.csv", (296, 2), 0, 295),
    ],
)
def test_public_exports(data, name, shape, missing, last):
    log = read_log(data / name)
    assert (log.shape, log.isna().sum().sum(), log.index[-1], set(log.dtypes)) == (
        shape,
        missing,
        last,
        {np.dtype(float)},
    )


def test_the_yeast_files_agree_with_their_own_elapsed_times(data):
    for run in sorted(data.glob("yeast/F*")):
        for name, column, hours in (("online.CSV", "Age", 1), ("CO2.dat", "Time", 1 / 60), ("offline.csv", "t", 1)):
            log = read_log(run / name)
            elapsed = (log.index - log.index[0]) / pd.Timedelta(hours=1)
            np.testing.assert_allclose(
                elapsed, (log[column] - log[column].iloc[0]) * hours, atol=0.05, err_msg=str(run / name)
            )
        assert read_log(run / "CO2.dat")["Pressure"].between(0.9, 1.1).all()
        assert read_log(run / "online.CSV").attrs["units"]["TEMP"] == "°C"
