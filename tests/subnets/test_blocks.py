import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant
from calandria.subnets import ARX, CalandriaError, DataError, Dense, Local, Physics
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.signal import lfilter


@pytest.mark.parametrize(("reads", "lags"), [(["T1", "T3", "Q1"], [1, 2, 4]), (["Q1", "Q2", "T2"], 3)])
def test_parameter_counts_match_table_1_of_the_paper(reads, lags):
    assert Local(reads, lags=lags, linear=False).count() == 59
    assert Dense(reads, lags=lags, hidden=4, linear=False).count() == 57
    assert Local(reads, lags=lags).count() == 59 + 12


def test_the_papers_net_trains_exactly_its_59_parameters(levels):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({name: levels(rng, 200) for name in ["T1", "T3", "Q1", "T2"]})
    model = Plant({"T2": Local(["T1", "T3", "Q1"], lags=[1, 2, 4], linear=False)}).fit(log, iterations=2, restarts=1)
    assert sum(np.count_nonzero(array) for array in model.system.values.values()) == 59


@pytest.mark.parametrize(
    ("block", "taps"),
    [
        (ARX(["u"], lags=2), "u1 u2 y1 y2"),
        (ARX(["u"], lags=[0, 3]), "u0 u3 y3"),
        (ARX(["u"], lags=0), "u0"),
        (ARX("u", lags=1, feedback=0), "u1"),
        (ARX({"u": [5], "d": 1}), "u5 d1 y1 y2"),
        (ARX(["u", "y"], lags=1), "u1 y1"),
    ],
)
def test_lags(block, taps):
    assert " ".join(f"{name}{lag}" for name, lag in block.taps(("y",))) == taps


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ARX(["u"], lags=-1), "lags"),
        (lambda: ARX(["u"], lags=1.5), "lags"),
        (lambda: ARX(["u"], lags=10**9), "1000"),
        (lambda: ARX(["u"], lags=[]), "empty"),
        (lambda: ARX({"u": 1}, lags=2), "not both"),
        (lambda: ARX([1]), "signal names"),
        (lambda: Dense(["u"], hidden=0), "hidden"),
        (lambda: Physics("k * u", params={"K": 1}), "Did you mean 'k'"),
        (lambda: Physics("k * u", params={"k": np.nan}), "finite"),
        (lambda: Physics("k * u", params={"k": 1}, fixed=["u"]), "one of params"),
    ],
)
def test_bad_blocks_are_refused(make, words):
    with pytest.raises(CalandriaError, match=words):
        make()


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 1000))
def test_arx_recovers_any_linear_system(own, read, seed):
    rng = np.random.default_rng(seed)
    denominator, numerator = np.poly(rng.uniform(-0.8, 0.8, own)), np.r_[0, rng.uniform(0.5, 1, read)]
    train, test = (
        pd.DataFrame({"u": 1e3 * u, "y": 350 + lfilter(numerator, denominator, u)}) for u in rng.normal(size=(2, 100))
    )
    model = Plant({"y": ARX(["u"], lags=read, feedback=own)}).fit(train)
    np.testing.assert_allclose(model.simulate(test)["y"], test["y"], atol=1e-8)
    expected = {("u", lag): b / 1e3 for lag, b in enumerate(numerator) if lag}
    expected |= {("y", lag): -a for lag, a in enumerate(denominator) if lag} | {
        ("intercept", 0): 350 * denominator.sum()
    }
    assert model.coefficients("y").to_dict() == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_plain_arx_stays_least_squares_beside_a_net(nonlinear_log):
    log = nonlinear_log(noise=0.1)
    model = Plant({"a": Local(["u"], lags=1), "b": ARX(["a"], lags=1)}).fit(log, iterations=3, restarts=1)
    design = np.column_stack([np.ones(len(log)), log["a"], log["b"]])[:-1]
    expected = design @ np.linalg.lstsq(design, log["b"][1:])[0]
    np.testing.assert_allclose(model.predict(log)["b"][1:], expected, atol=1e-10)


def test_least_squares_without_complete_rows_names_the_remedy(linear_log):
    log = linear_log()
    log.loc[::2, "y"] = np.nan
    with pytest.raises(DataError, match="refine=True"):
        Plant({"y": ARX(["u"])}).fit(log)


@pytest.mark.parametrize("k", [0.01, 1, 100])
def test_physics_takes_enough_substeps_to_match_scipy(k, levels):
    u = levels(np.random.default_rng(0), 40, 1, 2, hold=4)
    blocks = {"x": Physics("k * (u - x^2)", params={"k": k}), "z": Physics("0.2 * (square - z)")}
    plant = Plant(blocks | {"square": Physics("x^2", algebraic=True)}, dt=2)
    truth = [np.array([1.0, 1.0])]
    for held in u[:-1]:
        step = solve_ivp(
            lambda _, s, u: [k * (u - s[0] ** 2), 0.2 * (s[0] ** 2 - s[1])],
            (0, 2), truth[-1], "LSODA", args=(held,), rtol=1e-10, atol=1e-12,
        )  # fmt: skip
        truth.append(step.y[:, -1])
    log = pd.DataFrame(truth, columns=["x", "z"]).assign(u=u)
    run = plant.as_designed(log).simulate(log)
    np.testing.assert_allclose(run[["x", "z"]], truth, atol=3e-5)
    np.testing.assert_allclose(run["square"], run["x"] ** 2)


@pytest.mark.parametrize(
    ("clock", "step"), [({"dt": "5min"}, 5), ({"dt": 30}, 30), ({"dt": "30min", "time_unit": "h"}, 0.5)]
)
def test_rates_are_per_unit_of_time(clock, step):
    log = pd.DataFrame({"u": np.ones(4), "x": [0, np.nan, np.nan, np.nan]})
    run = Plant({"x": Physics("u")}, **clock).as_designed(log).simulate(log)
    np.testing.assert_allclose(run["x"], step * np.arange(4))


def test_physics_as_a_function_with_several_outputs():
    def spring(speed, position, stiffness, damping=0.0):
        return speed, -stiffness * position - damping * speed

    time = 0.25 * np.arange(40)
    log = pd.DataFrame({"position": np.cos(2 * time), "speed": -2 * np.sin(2 * time)})
    model = Plant({("position", "speed"): Physics(spring, params={"stiffness": 3.6})}, dt=0.25).fit(log)
    assert model.parameters["stiffness"] == pytest.approx(4, rel=1e-4)
