from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from calandria.plants.logs import text
from calandria.subnets import DataError

TIMES = pd.date_range("2026-02-02 06:00", periods=6, freq="1min", name="time")
LOG = pd.DataFrame({"TT1": 70.5 + np.arange(6), "FT2": 3.25 + np.arange(6)}, TIMES)
READINGS = [(time, tag, value) for (time, tag), value in LOG.stack().items()]


def assert_log(log, expected=LOG):
    pd.testing.assert_frame_equal(log, expected, check_freq=False)


def lines(log=LOG):
    return log.to_csv(header=False).splitlines()


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_long_table_is_known_by_its_shape(read, order):
    assert_log(read(["|".join(str(row[k]) for k in order) for row in [("wann", "wer", "wieviel"), *READINGS]]))


def test_a_tags_name_is_preferred_to_its_number_its_description_and_its_unit(read):
    about = {"TT1": "11,Top temperature,°C", "FT2": "12,Feed flow,t/h"}
    log = read(["a,b,c,d,e,f,g", *(f"{about[tag]},{tag},{time},S1,{value}" for time, tag, value in READINGS)])
    assert_log(log)
    assert log.attrs["units"] == {"TT1": "°C", "FT2": "t/h"}


def test_a_long_table_with_two_keys_under_annotations(read):
    head = [
        "#group,false,false,false,true,true",
        "#datatype,long,dateTime,double,string,string",
        ",table,_time,_value,_field,line",
    ]
    rows = [
        f",{2 * k + (tag == 'FT2')},{time:%Y-%m-%dT%H:%M:%S},{value + k},{tag},{line}"
        for k, line in enumerate(["north", "south"])
        for time, tag, value in sorted(READINGS, key=lambda reading: reading[1], reverse=True)
    ]
    assert_log(read([*head, *rows]), LOG.add_suffix(".north").join(LOG.add_suffix(".south") + 1))


def test_tags_on_their_own_stamps_with_words_for_no_reading(read):
    rows = [f"{tag},{value},{time + pd.Timedelta(seconds=7 * (tag == 'FT2'))}" for time, tag, value in READINGS]
    rows[2] = f"TT1,unavailable,{TIMES[1]}"
    log = read(["entity,state,changed", *rows])
    assert list(log["TT1"].dropna()) == list(LOG["TT1"].drop(TIMES[1]))
    assert list(log["FT2"].dropna()) == list(LOG["FT2"])


def test_a_long_table_with_a_loggers_own_rows_and_a_footer(read):
    rows = [
        f'"{tag}";"{time:%d.%m.%Y %H:%M:%S}";{value};1'.replace(".25;", ",25;").replace(".5;", ",5;")
        for time, tag, value in READINGS
    ]
    foot = ['"$OFF$";"02.02.2026 06:06:00";0;2', '"$COUNT$";14;;']
    assert_log(read(['"Var";"When";"VarValue";"Validity"', *rows, *foot]))


def test_a_mode_beside_one_signal_is_not_a_long_table(read):
    log = LOG[["TT1"]].assign(Mode=["RUN"] * 3 + ["CIP"] * 3)
    assert list(read(log.to_csv())) == ["TT1", "Mode"]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 0, 1]])
@pytest.mark.parametrize("head", ["Time,TEMP,TEMP,TEMP,TEMP\n,", "Time,TEMP,,,\n,", ",TEMP,TEMP,TEMP,TEMP\nTime,"])
def test_both_rows_of_a_header_make_the_name(read, head, order):
    words = ["Value", "Setpoint", "Output", "Mode"]
    log = read([head + ",".join(words[k] for k in order), *(f"{t},{','.join(map(str, order))}" for t in TIMES)])
    assert log.iloc[0].to_dict() == {f"TEMP.{word}": k for k, word in enumerate(words)}


@pytest.mark.parametrize(
    ("head", "units"),
    [
        (
            ",Still 1,,Still 2,\nTime,T (K),P (bar),T (K),P (bar)",
            {"Still 1.T": "K", "Still 1.P": "bar", "Still 2.T": "K", "Still 2.P": "bar"},
        ),
        (
            "Recorder\nCh,01,01,02,02\nTag,top,top,base,base\nUnit,°C,°C,K,K\nKind,Min,Max,Min,Max\nData",
            {"top.Min": "°C", "top.Max": "°C", "base.Min": "K", "base.Max": "K"},
        ),
        (
            'Time,"T, °C (S/N: 42)","RH, % (S/N: 42)",P [bar](hourly),F (t/h)',
            {"T": "°C", "RH": "%", "P": "bar", "F": "t/h"},
        ),
        ("Time,a,b,c,d\nTS,K,mm,%,V\n,Max,Tot,Avg,Min", {"a": "K", "b": "mm", "c": "%", "d": "V"}),
    ],
)
def test_names_and_units_in_header_blocks(read, head, units):
    log = read([head, *(f"{time},1.5,2,3,4" for time in TIMES)])
    assert (list(log), log.attrs["units"], len(log)) == (list(units), units, 6)


def test_sections_with_their_own_names_among_settings_and_events(read):
    settings = ["[Settings]", "Name,Interval", "TT1,60", "FT2,60", ""]
    first, second = (["", f"[Vessel {tag}]", f"Time,{tag}", *lines(LOG[[tag]])] for tag in LOG)
    assert_log(read([*settings, *first, *second, "", "[Events]", "Time,Text", f"{TIMES[0]},Started", "[End]"]))


@pytest.mark.parametrize("again", [["Time,TT1,FT2"], []], ids=["with the header", "with a title alone"])
def test_sections_of_the_same_names_over_the_same_times_stay_apart(read, again):
    log = read(["A", "Time,TT1,FT2", *lines(), "B", *again, *lines(LOG + 1)])
    assert_log(log[["A.TT1", "A.FT2", "B.TT1", "B.FT2"]], LOG.add_prefix("A.").join(LOG.add_prefix("B.") + 1))


def test_a_later_header_may_change_the_order_but_not_the_units(read):
    first = ["Time,TT1,FT2 (t/h)", *lines(LOG[:3])]
    assert_log(read([*first, "Time,FT2 (t/h),TT1", *lines(LOG.iloc[3:, ::-1])]))
    with pytest.raises(DataError, match=r"t/h in section 1, but in kg/h in section 2"):
        read([*first, "Time,TT1,FT2 (kg/h)", *lines(LOG[3:])])


def test_a_file_that_is_parsed_in_parts_gives_the_same_frame(read, monkeypatch):
    rows = ["time,TT1,FT2", *lines()[:3], "", "# shift change", *lines()[3:], "End of report"]
    rows[2] = rows[2].replace("71.5", "Bad")
    monkeypatch.setattr(text, "_LEAST_SPAN", 16)
    monkeypatch.setattr(text, "_THREADS", 5)
    assert_log(read(rows), LOG.mask(LOG == 71.5))
