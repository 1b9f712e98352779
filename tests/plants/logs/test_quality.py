import re

import numpy as np
import pandas as pd
import pytest
from calandria.plants import inspect_log
from calandria.plants.logs.quality import flagged_tag, is_good, is_sentinel
from calandria.subnets import DataError


@pytest.mark.parametrize(
    "flag", ["Good", "good (non-specific)", "G", "OK", True, 192, "216", 192.0, "0xC0", 128, 1, ""]
)
def test_flags_that_say_good(flag):
    assert is_good(flag)


@pytest.mark.parametrize("flag", ["Bad", "B", "Uncertain", "Not good", False, 0, 24, 64, "0x80000000", 0x40000000])
def test_flags_that_do_not(flag):
    assert not is_good(flag)


def test_zero_is_good_in_opc_ua():
    assert [is_good(code, zero_is_good=True) for code in (0, 1, 0x00960000, 0x80340000)] == [True, False, True, False]


@pytest.mark.parametrize(
    ("name", "names", "tag"),
    [
        ("TT1.Quality", ["FT2", "TT1"], "TT1"),
        ("TT1_Q", ["TT1", "FT2"], "TT1"),
        ("levelStatus", ["level"], "level"),
        ("Quality (TT1)", ["TT1"], "TT1"),
        ("TT1.Quality", ["TT1.SP", "TT1.Value"], "TT1.Value"),
        ("Quality", ["time", "TT1", "Quality", "FT2"], "TT1"),
        ("Quality.1", ["time", "Quality", "TT1", "Quality.1", "FT2"], "FT2"),
        ("Steam quality", ["Steam flow", "Steam quality"], None),
        ("FREQ", ["FRE", "FREQ"], None),
        ("TT1", ["TT1", "Quality"], None),
    ],
)
def test_the_tag_that_a_column_flags(name, names, tag):
    assert flagged_tag(name, names) == tag


def test_a_sentinel_is_a_code_that_the_real_readings_do_not_explain():
    assert all(map(is_sentinel, [-9999, -999.25, float(np.float32(-999.9)), -32768, 3.4e38]))
    assert not any(map(is_sentinel, [0, -9998, 9999, -99, np.nan]))
    assert is_sentinel(9999, 20, 80)
    assert is_sentinel(-9999, 0, 50_000)
    assert not is_sentinel(9999, 0, 9000)
    assert not is_sentinel(-999, -1200, -800)


TIMES = pd.date_range("2026-02-02 06:00", periods=8, freq="1min")
LEVEL = [41.5, 41.6, np.nan, 41.8, 41.9, 42, 42.1, 42.2]


def wide(head, good, bad):
    rows = [f"{t},{0 if i == 2 else LEVEL[i]},{bad if i == 2 else good},{i},{good}" for i, t in enumerate(TIMES)]
    return [head, *rows]


def long(head, good, bad):
    level = [f"LT1,{t},{0 if i == 2 else LEVEL[i]},{bad if i == 2 else good}" for i, t in enumerate(TIMES)]
    return [head, *level, *(f"FT2,{t},{i},{good}" for i, t in enumerate(TIMES))]


def assert_flags_applied(log):
    assert list(log) == ["LT1", "FT2"]
    np.testing.assert_array_equal(log.T, [LEVEL, range(8)])
    assert log.attrs["discarded"] == {"LT1": 1}


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *[("G", "B"), ("Good", "Uncertain"), ("", "Bad"), ("Gut", "Schlecht"), ("A", "E")],
        *[(192, 0), (216, 24), (0x400C0, 0x40000), (0, 0x80340000), (1, 0), (192, "Bad")],
    ],
)
def test_a_reading_that_is_flagged_bad_is_missing(read, good, bad):
    assert_flags_applied(read(wide("Time,LT1,Quality,FT2,Quality", good, bad)))
    assert_flags_applied(read(long("Tag,Time,Value,Quality", good, bad)))


@pytest.mark.parametrize(("good", "bad"), [("G", "B"), (192, 0)])
def test_flags_are_known_by_their_cells_under_any_name(read, good, bad):
    assert_flags_applied(read(wide("Time,LT1,LT1_st,FT2,FT2_st", good, bad)))
    assert_flags_applied(read(wide("Time,LT1,,FT2,", good, bad)))
    assert_flags_applied(read(long("Point,Heure,Valeur,Etat", good, bad)))


def test_a_column_that_is_true_where_the_reading_is_bad(read):
    assert_flags_applied(read(long("Tag,Time,Value,Questionable", False, True)))


@pytest.mark.parametrize(
    ("word", "usual", "rare"), [("Status", "Running", "Stopped"), ("Status", 1, 0), ("Q", 192, 150)]
)
def test_states_and_flows_are_not_flags(read, word, usual, rare):
    log = read(wide(f"Time,LT1,LT1 {word},FT2,FT2 {word}", usual, rare))
    assert (log["LT1"].iloc[2], log[f"LT1 {word}"].iloc[2]) == (0, rare)


def test_flags_that_nothing_explains_are_not_guessed(read):
    lines = ["Tag,Time,Value,Quality", *(f"LT1,{t},{i},{3 + i % 2}" for i, t in enumerate(TIMES))]
    with pytest.raises(DataError, match="Set quality="):
        read(lines)
    assert list(read(lines, quality=[4])["LT1"].dropna()) == [1, 3, 5, 7]
    assert read(lines, quality=False)["LT1"].count() == 8


@pytest.mark.parametrize("code", ["-9999", "-999.25", "-99", "32767", "9.99e37"])
def test_a_sentinel_with_no_flag_is_missing_and_named(read, code):
    log = read(["Time,LT1", *(f"{t},{code if i == 2 else LEVEL[i]}" for i, t in enumerate(TIMES))])
    np.testing.assert_array_equal(log["LT1"], LEVEL)
    assert re.search(r"Sentinel values \(.*\) count as missing: 1 in 'LT1'", str(inspect_log(log)))


def test_stated_sentinels_replace_the_usual_ones(read):
    np.testing.assert_array_equal(read("a\n1\n-888\n-9999\n", sentinels=[-888])["a"], [1, np.nan, -9999])
