import numpy as np
import pandas as pd
import pytest
import scipy.signal
from calandria.plants import Plant, inspect_log, prepare, read_log
from calandria.subnets import ARX, CalandriaError, DataError
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def log(linear_log):
    return linear_log(200).set_axis(pd.date_range("2026-05-01", periods=200, freq="1min", name="time"))


def assert_records(prepared, *expected):
    assert len(prepared) == len(expected)
    for record, frame in zip(prepared, expected, strict=True):
        pd.testing.assert_frame_equal(record[list(frame)], frame, check_freq=False, check_index_type=False)


def said(prepared):
    return " ".join(prepared.notes)


def test_a_clean_log_is_left_alone(log):
    prepared = prepare(log, inputs=["u", "d"])
    assert_records(prepared, log)
    assert (prepared.dt, prepared.notes) == ("1min", ())


@given(st.integers(0, 1000))
def test_jitter_disorder_and_repeats_give_the_clean_log(log, seed):
    rng = np.random.default_rng(seed)
    jitter = pd.to_timedelta(np.r_[0, rng.uniform(-5, 5, 199)], unit="s")
    messy = log.set_axis(log.index + jitter).iloc[rng.permutation(np.r_[:200, 50:55])]
    prepared = prepare(messy, inputs=["u", "d"])
    assert_records(prepared, log)
    assert all(words in said(prepared) for words in ("sorted", "5 row(s) repeat", "nearest row"))


def test_files_on_three_clocks_join_and_lab_values_stay_sparse(log):
    fast = pd.DataFrame({"u": np.arange(1200.0)}, pd.date_range("2026-05-01", periods=1200, freq="10s"))
    lab = pd.DataFrame({"assay": [1.0, 2.0]}, pd.to_datetime(["2026-05-01 00:30:10", "2026-05-01 01:59:50"]))
    prepared = prepare([lab, fast, log[["y"]]], inputs=["u"])
    assert_records(prepared, log[["y"]].assign(u=2.5 + 6 * np.arange(200)))
    assert prepared[0]["assay"].dropna().to_dict() == {log.index[30]: 1, log.index[120]: 2}


def test_slow_and_on_change_inputs_are_held(log):
    valve = pd.DataFrame({"valve": [1.0, 5.0]}, log.index[[0, 150]])
    [record] = prepare([log[["y"]], log[["u"]][::8], valve], inputs=["u", "valve"], dt=60)
    np.testing.assert_array_equal(record["u"], log["u"])
    assert list(record["valve"]) == [1] * 150 + [5] * 50


def test_consecutive_files_join_and_a_long_gap_splits(log):
    assert_records(prepare([log[100:], log[:110]], inputs=["u"]), log)
    prepared = prepare([log[:80], log[100:]], inputs=["u"])
    assert_records(prepared, log[:80], log[100:])
    assert "1 gap(s)" in said(prepared)


def test_a_stray_stamp_costs_no_memory(log):
    stray = log.set_axis([pd.Timestamp("1970-01-01"), *log.index[1:]])
    assert [len(record) for record in prepare(stray, inputs=["u"])] == [199]


def test_a_missing_input_is_held_briefly_and_then_cut_out(log):
    gappy = log.copy()
    gappy.iloc[[17, 18, *range(100, 120)], 0] = np.nan
    prepared = prepare(gappy, inputs=["u"])
    assert_records(prepared, log[:100], log[120:])
    assert "20 row(s) are cut out because the input 'u'" in said(prepared)


def test_keep_settle_and_exclude(log):
    mode = pd.DataFrame({"Mode": ["Run", "CIP", "RUN"]}, log.index[[0, 50, 70]])
    options = {
        "keep": 'Mode == "run" AND NOT (y > 99)',
        "settle": "5min",
        "exclude": [("2026-05-01 02:00", "2026-05-01 02:09")],
    }
    assert_records(prepare([log, mode], inputs=["u"], **options), log[:50], log[75:120], log[135:])


@pytest.mark.parametrize("in_order", [True, False])
def test_the_end_of_summer_time(log, in_order):
    true = pd.date_range("2026-10-25 01:30", periods=200, freq="1min", tz="Europe/Berlin", name="time")
    local = log.set_axis(true.tz_localize(None))
    local = local if in_order else local.sort_index()
    prepared = prepare(local, inputs=["u"])
    assert [list(record["y"]) for record in prepared] == [list(log["y"][:30]), list(log["y"][150:])]
    assert "timezone=" in said(prepared)
    if in_order:
        assert_records(prepare(local, inputs=["u"], timezone="Europe/Berlin"), log.set_axis(true))


def test_the_start_of_summer_time(log):
    true = pd.date_range("2026-03-29 01:00", periods=200, freq="1min", tz="Europe/Berlin", name="time")
    local = log.set_axis(true.tz_localize(None))
    assert [len(record) for record in prepare(local)] == [60, 140]
    assert_records(prepare(local, timezone="Europe/Berlin"), log.set_axis(true))


def test_derived_signals(log):
    total = (log["u"] + 2).cumsum().shift(fill_value=0)
    tags = pd.DataFrame({"FQ-1.PV": total - total.iloc[120] * (np.arange(200) >= 120), "TI-2": log["y"]})
    signals = {"flow": "rate(`FQ-1.PV`)", "T": "TI-2", "kelvin": "T + 273", "sum": "cumulative(T)"}
    [record] = prepare(tags, inputs=["flow"], signals=signals, time_unit="h")
    np.testing.assert_allclose(record["flow"][:-1], 60 * (log["u"][:-1] + 2))  # over the totaliser's reset too
    np.testing.assert_allclose(record["kelvin"], log["y"] + 273)
    np.testing.assert_allclose(record["sum"], log["y"].cumsum().shift(fill_value=0) / 60)


def test_a_model_applies_its_signals_to_raw_tags(log):
    raw = log.rename(columns={"u": "FIC-101.PV"}).assign(d=2 * log["d"]).rename(columns={"d": "twice"})
    model = Plant({"y": ARX(["u", "d"])}, dt=60, signals={"u": "FIC-101.PV", "d": "twice / 2"}).fit(raw)
    np.testing.assert_allclose(model.simulate(raw)["y"], log["y"])
    np.testing.assert_allclose(model.simulate(log)["y"], log["y"])


def test_fit_refuses_what_needs_preparing_and_takes_the_result(log):
    plant, broken = Plant({"y": ARX(["u", "d"])}, dt="1min"), pd.concat([log[:80], log[100:]])
    with pytest.raises(DataError, match=r"not evenly spaced.*prepare"):
        plant.fit(broken)
    np.testing.assert_allclose(plant.fit(prepare(broken, inputs=plant.inputs)).simulate(log)["y"], log["y"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"inputs": ["U"]}, "Did you mean 'u'"),
        ({"keep": "y > 99"}, "No rows are left"),
        ({"keep": "yy > 0"}, "Did you mean 'y'"),
        ({"keep": "y = 0"}, "compare with =="),
        ({"keep": "Mode == 0"}, "holds states"),
        ({"keep": 'Mode == "RUNN"'}, "Did you mean 'run'"),
        ({"inputs": ["Mode"]}, "holds states"),
        ({"signals": {"a": "b", "b": "a"}}, "defined by each other"),
        ({"signals": {"y": "u"}}, "both a column"),
        ({"exclude": [("01/05/2026", "02/05/2026")]}, "year first"),
        ({"timezone": "Europe/Berlinn"}, "Did you mean 'Europe/Berlin'"),
        ({"dt": 1e-5}, "limit"),
    ],
)
def test_mistakes_are_named(log, options, words):
    with pytest.raises(CalandriaError, match=words):
        prepare(log.assign(Mode="RUN"), **options)


def test_runs_without_dates_are_not_merged(linear_log):
    first, second = (linear_log(50, seed).set_axis(np.arange(50.0)) for seed in (0, 1))
    with pytest.raises(DataError, match="separate runs"):
        prepare([first, second])
    with pytest.raises(DataError, match="starts again at row 50"):
        prepare(pd.concat([first, second]))


def test_inspection_finds_gaps_and_stuck_or_collinear_signals(log):
    frame = log.assign(twin=2 * log["u"], still=1.0, frozen=np.r_[np.sin(np.arange(120)), np.zeros(80)])
    found = inspect_log(pd.concat([frame[:50], frame[80:]]))
    assert found.sampling.startswith("170 rows, every 1min")
    assert list(found.signals["remark"]) == ["", "", "", "", "constant", "stuck for 80 readings"]
    assert found.notes[0].startswith("1 gap(s), the longest of 00:31:00")
    assert found.notes[1].startswith("'u', 'twin' move together")


def test_a_yeast_run_joins_with_every_assay_kept(data):
    logs = [read_log(data / "yeast" / "F7" / name) for name in ("online.CSV", "CO2.dat", "offline.csv")]
    prepared = prepare(logs, inputs=["base", "Concentration"], outputs=["cX"], signals={"base": "rate(BASET)"})
    assert (len(prepared), prepared.dt) == (1, "5min")
    assert list(prepared[0]["cX"].dropna()) == list(logs[2]["cX"].dropna())


@pytest.mark.parametrize(("first", "second"), [("t/h", "kg/h"), ("°C", "K"), ("mW", "MW")])
def test_files_that_disagree_about_a_unit_are_refused(read, log, first, second):
    def half(rows, unit, name):
        return read(log[rows].rename(columns={"u": f"u ({unit})"}).to_csv(), name)

    logs = [half(slice(100), first, "may.csv"), half(slice(100, None), second, "june.csv")]
    with pytest.raises(DataError, match=f"'u' is in {first} in may.csv, but in {second} in june.csv"):
        prepare(logs, inputs=["u"])
    assert_records(prepare(logs, inputs=["d"], outputs=["y"]), log[["d", "y"]])


def test_two_spellings_of_a_unit_are_one_unit(log):
    first, second = log[:100], log[100:]
    first.attrs, second.attrs = {"units": {"u": "m³/h", "y": "°C"}}, {"units": {"u": "M3/HR", "y": "deg C"}}
    assert_records(prepare([first, second], inputs=["u"]), log)


def test_an_analyser_that_holds_its_value_has_only_its_new_results(log):
    results = log["y"][::10]
    held = log.assign(y=results).ffill()
    prepared = prepare(held, inputs=["u", "d"], outputs=["y"])
    assert_records(prepared, log.assign(y=results))
    assert "'y' holds its value" in said(prepared)
    assert_records(prepare(held, inputs=["u", "d"], outputs=["y"], analysers=[]), held)


def test_a_coarsely_rounded_signal_is_no_analyser(log):
    rounded = log.assign(y=(5 * np.sin(np.arange(200) / 30)).round())
    assert_records(prepare(rounded, inputs=["u", "d"], outputs=["y"]), rounded)


def swinging_door(values, width):
    """The rows that a historian stores."""
    stored, low, high = [0], -np.inf, np.inf
    for row in range(1, len(values)):
        if not low <= (values[row] - values[stored[-1]]) / (row - stored[-1]) <= high:
            stored.append(row - 1)
            low, high = -np.inf, np.inf
        rise, run = values[row] - values[stored[-1]], row - stored[-1]
        low, high = max(low, (rise - width) / run), min(high, (rise + width) / run)
    return [*stored, len(values) - 1]


@pytest.mark.parametrize("archive", ["swinging door", "deadband"])
def test_a_compressed_archive_gives_back_the_input_and_only_true_outputs(archive):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 40), rng.integers(10, 80, 40))
    y = scipy.signal.lfilter([0, 0.2], [1, -0.9], u)
    true = pd.DataFrame({"u": u, "y": y}, pd.date_range("2026-05-01", periods=len(u), freq="10s", name="time"))
    if archive == "deadband":
        rows = {"u": np.flatnonzero(np.diff(u, prepend=9)), "y": np.flatnonzero(np.diff(y.round(1), prepend=9))}
    else:
        rows = {"u": swinging_door(u, 0.001), "y": swinging_door(y, 0.01)}
    [record] = prepare([true[[name]].iloc[rows[name]] for name in true], inputs=["u"], outputs=["y"])
    np.testing.assert_allclose(record["u"], u[: len(record)], atol=0.002)
    assert record["y"].dropna().to_dict() == true["y"].iloc[rows["y"]].to_dict()


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("Batch,Time (min),u,y", "B{batch},{minute},{u},{y}"),
        ("Fermenter,Time (min),u,y", "B{batch},{minute},{u},{y}"),
        ("Time,u,y,Lot No", "2026-05-0{batch} 10:{minute:02d},{u},{y},B{batch}"),
        ("Batch,Time (min),Tag,Value", "B{batch},{minute},u,{u}\nB{batch},{minute},y,{y}"),
    ],
)
def test_a_table_of_batches_gives_a_run_for_each(read, log, head, row):
    rows = [row.format(batch=1 + i // 12, minute=i % 12, u=log["u"].iloc[i], y=log["y"].iloc[i]) for i in range(36)]
    prepared = prepare(read([head, *rows]), inputs=["u"], outputs=["y"])
    assert (prepared.batches, prepared.dt) == (("B1", "B2", "B3"), "1min")
    np.testing.assert_allclose(list(prepared), log[["u", "y"]][:36].to_numpy().reshape(3, 12, 2))


def test_notes_on_many_signals_are_grouped(read, log):
    wide = pd.concat([log["y"].rename(f"TT{k}") + k for k in range(30)], axis=1)
    wide.iloc[50] = -9999
    frame = read(wide.to_csv())
    assert len(frame.attrs["notes"]) == len(prepare(frame).notes) == 1
