"""The simulator against check values that were computed separately with SciPy, and against its balances."""

import numpy as np
import pandas as pd
import pytest
from calandria.plants import compare
from calandria.plants.reference import analytical_evaporator, evaporator, evaporator_graph
from calandria.subnets import ARX

NAMES = "Ts T1 T2 T3 Tph1 Tph2 L1 L2 L3 Q0 Q1 Q2 Q3 Md1 Md2 Md3 M11 M22 M33 x1 x2 x3"
AT_REST = {
    "water": "83.077 73.236 64.341 56.730 50.712 66.312 0.8257 0.8227 0.7702 148.81 114.28 83.65 61.26 "
    "0.1458 0.0878 0.0490 0.1006 0.0677 0.0445 0.0000 0.0000 0.0000",
    "milk": "86.221 73.813 61.553 49.021 49.908 67.113 0.8217 0.8170 0.8008 145.04 116.84 92.10 74.00 "
    "0.1491 0.1001 0.0654 0.1599 0.1445 0.1472 0.2442 0.3029 0.3675",
}


@pytest.fixture(scope="module")
def milk():
    return evaporator("milk")


@pytest.mark.parametrize("product", AT_REST)
def test_steady_states(product):
    nominal = evaporator(product).nominal
    for name, text in zip(NAMES.split(), AT_REST[product].split(), strict=True):
        assert nominal[name] == pytest.approx(float(text), abs=0.6 * 10 ** -len(text.split(".")[1])), name


def test_energy_closes_on_water(water):
    s = water.nominal
    flow = [980 * s[f"Q{k}"] / 3.6e6 for k in range(4)]
    steam = 0.0205 * 0.5 * np.sqrt(1 - (np.exp(16.3872 - 3885.70 / (s["Ts"] + 230.170)) / 300) ** 2)
    entering = steam * (2725e3 - 4185 * s["Ts"]) + 4185 * flow[0] * 20
    condenser = 4185 * 0.25 * (1 - np.exp(-400 / (4185 * 0.25))) * (s["T3"] - 15)
    losses = sum(15 * (s[name] - 20) for name in ("Ts", "T1", "T2", "T3"))
    liquid = 4185 * (flow[3] * s["T3"] + sum((flow[i - 1] - flow[i]) * s[f"T{i}"] for i in (1, 2, 3)))
    assert entering == pytest.approx(27365.4, abs=0.06)
    assert condenser + losses + liquid == pytest.approx(entering, rel=1e-9)


def test_solids_close_on_milk(milk):
    for flow, x in zip(["Q0", "Q1", "Q2", "Q3"], [0.2, *(milk.nominal[f"x{i}"] for i in (1, 2, 3))], strict=True):
        assert milk.nominal[flow] / 1000 * x / ((1 - x) / 980 + x / 1500) == pytest.approx(30.546, abs=6e-4)


@pytest.mark.parametrize(
    ("name", "step", "changes"),
    [
        ("v", 3.5, [2.863, -0.320, -0.257, -0.355]),
        ("N0", 2.5, [-0.473, 0.146, 0.145, 0.162]),
        ("N1", 1, [0, -0.161, 0, 0]),
        ("N2", 1, [0, 0, -0.164, 0]),
        ("N3", 0.5, [0, 0, 0, -0.146]),
    ],
)
def test_step_gains(water, name, step, changes):
    moved = water.model.steady_state({**water.nominal, name: water.nominal[name] + step}) - pd.Series(water.nominal)
    np.testing.assert_allclose(moved[["T2", "L1", "L2", "L3"]], changes, atol=6e-4)


def test_the_transient_after_a_steam_step(water):
    run = water.model.simulate(pd.DataFrame([dict(water.nominal)] * 13).assign(v=53.5)).loc[[3, 6, 12]]
    np.testing.assert_allclose(run["T2"], [65.555, 66.298, 66.932], atol=1e-3)
    np.testing.assert_allclose(run["L2"], [0.7949, 0.7337, 0.6241], atol=2e-4)


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"x0": 0.22}, [88.34, 62.30, 0.663, 0.4025]), ({"Rf": 1e-4}, [89.38, 61.65, 0.627, 0.3648])],
)
def test_feed_solids_and_fouling(milk, change, expected):
    rest = milk.model.with_parameters(change).steady_state(milk.nominal)
    assert (np.abs(rest[["Ts", "T2", "L1", "x3"]] - expected) < [6e-3, 6e-3, 6e-4, 6e-5]).all()


@pytest.mark.parametrize(("name", "value"), [("v", 0), ("v", 100), ("N0", 0), ("N0", 100), ("N2", 100), ("N3", 0)])
def test_far_out_inputs_stay_finite_with_no_negative_level(water, name, value):
    run = water.model.simulate(pd.DataFrame([dict(water.nominal)] * 90).assign(**{name: value}))
    assert np.isfinite(run.to_numpy()).all()
    assert run[["L1", "L2", "L3"]].min().min() > -0.02


def test_trials_are_seeded_multi_level_and_noisy(water, water_trials):
    assert [trial.log.shape for trial in water_trials] == [(720, 18), (540, 18), (318, 18)]
    log, truth = water_trials[0]
    pd.testing.assert_frame_equal(water.trials(seed=7)[0].log, log)
    assert not np.allclose(log["v"][:318], water_trials[2].log["v"])
    assert log.index[1] == pd.Timedelta(seconds=10)
    assert log["v"].nunique() > 40
    assert log["v"].between(46.5, 53.5).all()
    np.testing.assert_allclose((log - truth).std()[["v", "T2", "L2", "Q2"]], [0, 0.05, 0.01, 0.5], rtol=0.1)


def test_the_nets_halve_the_error_of_least_squares(water_trials, water_nets):
    train, _, validation = water_trials
    models = {"nets": water_nets, "arx": evaporator_graph(ARX).fit(train.log)}
    score = compare(models, validation.log[list(water_nets.inputs)], truth=validation.truth).score
    assert score["nets"] < 0.5 * score["arx"]


def test_no_clean_reading_is_left_out_where_the_wiring_lags_a_step(water_nets):
    assert water_nets.outliers.empty


def test_the_analytical_model_rests_near_the_simulator(water, water_trials):
    model = analytical_evaporator().as_designed(water_trials[0].log)
    gap = (model.steady_state(water.nominal) - pd.Series(water.nominal)).dropna().abs()
    assert 0.1 < gap.filter(like="T").max() < 1.5
    assert gap.filter(like="L").max() < 0.2
