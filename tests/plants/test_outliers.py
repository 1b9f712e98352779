import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant, load
from calandria.subnets import ARX, Dense, Physics
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

REFINED = Plant({"y": ARX(["u", "d"], refine=True)})


def test_bad_readings_are_listed_by_log_and_time_and_stay_listed_in_the_file(linear_log, tmp_path):
    clean = [
        linear_log(seed=seed, noise=0.05).set_axis(pd.date_range("2026-03-02", periods=400, freq="min"))
        for seed in (0, 1)
    ]
    first, second = (log.copy() for log in clean)
    first.iloc[[0, 60, 61, 62], 2], second.iloc[399, 2], second.iloc[130, 0] = [-9999, 80, 80, 80], 0, 50
    model = Plant(REFINED.blocks, dt=60).fit([first, second])
    assert model.outliers.drop(columns="log").to_numpy().tolist() == [
        ["y", "2026-03-02 00:00:00", 0, 1],
        ["y", "2026-03-02 01:00:00", 60, 3],
        ["y", "2026-03-02 06:39:00", 399, 1],
        ["u", "2026-03-02 02:10:00", 130, 1],
    ]
    assert model.outliers["log"].factorize()[0].tolist() == [0, 0, 1, 1]
    assert model.notes[0].startswith("5 bad reading(s) of 'y' were left out of training: at 2026-03-02 00:00:00")
    np.testing.assert_allclose(model.gains["gain"], [2.5, -1.5], rtol=0.01)
    model.save(tmp_path / "model.zip")
    pd.testing.assert_frame_equal(load(tmp_path / "model.zip").outliers, model.outliers)


@given(
    starts=st.lists(st.integers(0, 790), min_size=1, max_size=2),
    length=st.integers(1, 10),
    value=st.sampled_from([0, -9999, 1e6, 21]),
    refine=st.booleans(),
)
def test_runs_of_bad_readings_leave_the_gains_as_they_were(linear_log, starts, length, value, refine):
    log, plant = linear_log(800, noise=0.02), Plant({"y": ARX(["u", "d"], refine=refine)})
    is_bad = np.isin(log.index, np.add.outer(starts, range(length)))
    model = plant.fit(log.assign(y=log["y"].mask(is_bad, value)))
    np.testing.assert_allclose(model.gains["gain"], [2.5, -1.5], rtol=0.02)
    assert model.outliers["readings"].sum() == is_bad.sum()


def test_a_fault_inside_the_usual_range_is_found_by_the_model(linear_log):
    log = linear_log(800, noise=0.02)
    log.loc[300:309, "y"] += 2 * np.sign(log["y"].mean() - log.loc[300:309, "y"].mean())
    assert REFINED.fit(log).outliers[["row", "readings"]].to_numpy().tolist() == [[300, 10]]


def test_clean_false_keeps_every_reading(linear_log):
    log = linear_log(noise=0.02)
    log.loc[200, "y"] = -9999
    model = Plant({"y": ARX(["u", "d"])}).fit(log, clean=False)
    assert model.outliers.empty
    assert abs(model.coefficients("y")["y", 1]) < 0.1


def test_a_pulse_and_its_answer_are_kept(levels):
    rng = np.random.default_rng(0)
    u = 0.05 * levels(rng, 400) + np.isin(np.arange(400), [50, 170, 300])
    model = Plant({"y": ARX(["u"], refine=True)}).fit(
        pd.DataFrame({"u": u, "y": np.r_[0, 0, 3 * u[:-2]] + 0.01 * rng.normal(size=400)})
    )
    assert model.notes == ()
    assert model.coefficients("y")["u", 2] == pytest.approx(3, rel=0.01)


def test_peaks_that_come_whenever_an_input_is_high_are_kept():
    rng = np.random.default_rng(0)
    u = rng.random(800)
    log = pd.DataFrame({"u": u, "y": np.r_[0, u[:-1] + 8 * (u[:-1] > 0.97)] + 0.02 * rng.normal(size=800)})
    model = Plant({"y": Dense(["u"], lags=1, feedback=0)}).fit(log)
    assert model.outliers.empty
    assert model.steady_state({"u": 0.99})["y"] == pytest.approx(8.99, rel=0.15)


def test_what_a_poor_model_misses_is_no_bad_reading(levels):
    """A titration curve leaps whenever its input crosses the middle, and a linear model cannot follow."""
    rng = np.random.default_rng(0)
    u = levels(rng, 1000, hold=12)
    y = np.tanh(15 * lfilter([0, 0.3], [1, -0.7], u)) + 0.01 * rng.normal(size=1000)
    assert Plant({"y": ARX(["u"], refine=True)}).fit(pd.DataFrame({"u": u, "y": y})).outliers.empty


def test_the_assay_after_a_night_is_kept():
    rng, hours = np.random.default_rng(0), np.arange(0, 30.5, 0.5)
    is_sampled = (hours <= 12) | (hours == 30)
    runs = [
        pd.DataFrame({"P": np.where(is_sampled, start + 0.1 * hours + 0.005 * rng.normal(size=61), np.nan)}, hours)
        for start in (1, 1.2, 0.9)
    ]
    model = Plant({"P": Physics("k * P^n", params={"k": 0.2, "n": 0.5})}, dt=0.5).fit(runs)
    assert model.outliers.empty
    assert dict(model.parameters) == pytest.approx({"k": 0.1, "n": 0}, abs=0.01)
