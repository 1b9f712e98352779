import numpy as np
import pytest
from calandria.plants.logs.quality import flagged_tag, is_good, is_sentinel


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
