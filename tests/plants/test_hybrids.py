"""Nets inside balances, kinetic constants and their intervals, on a culture integrated here by SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.optimize
from calandria.mpc import CV, MV, Controller, SoftSensor, closed_loop
from calandria.plants import Plant, cross_validate, load
from calandria.subnets import CalandriaError, Dense, Physics


def culture(feed, rows=60, *, growth=0.3, seed=0, every=4, noise=0.02, start=(0.5, 4.0)):
    """Monod growth of X on S, with a yield of a half, in a vessel that is diluted at the rate D."""
    dilution, states = feed * (1 + 0.5 * np.sin(np.arange(rows) / 5)), [start]

    def rates(_, state, d):
        mu = growth * state[1] / (0.8 + state[1])
        return (mu - d) * state[0], d * (5 - state[1]) - 2 * mu * state[0]

    for d in dilution[:-1]:
        states.append(scipy.integrate.solve_ivp(rates, (0, 0.5), states[-1], args=(d,), rtol=1e-9).y[:, -1])
    truth = pd.DataFrame(states, columns=["X", "S"]).assign(D=dilution)
    log = truth.copy()
    log.loc[1:, ["X", "S"]] += noise * np.random.default_rng(seed).normal(size=(rows - 1, 2))
    log.loc[log.index % every > 0, ["X", "S"]] = np.nan
    return log, truth


def balances(mu):
    return Plant(
        {"mu": mu, "X": Physics("(mu - D) * X", low=0), "S": Physics("D * (5 - S) - 2 * mu * X", low=0)}, dt=0.5
    )


def monod(**more):
    return balances(Physics("top * S / (Ks + S)", params={"top": 0.2, "Ks": 0.3}, algebraic=True, **more))


@pytest.fixture(scope="module")
def runs():
    return [culture(feed, rows, seed=rows)[0] for feed, rows in ((0, 41), (0.05, 50), (0.1, 60), (0.2, 57))]


@pytest.fixture(scope="module")
def hybrid(runs):
    return balances(Dense(["S"], lags=0, hidden=3)).fit(runs)


def test_a_net_learns_the_growth_law_from_sparse_assays_of_unequal_runs(hybrid):
    log, truth = culture(0.15)
    run = hybrid.simulate(log[["D"]])  # from where the training runs began
    np.testing.assert_allclose(run[["X", "S"]], truth[["X", "S"]], atol=0.06)
    np.testing.assert_allclose(run["mu"], 0.3 * truth["S"] / (0.8 + truth["S"]), atol=0.015)
    assert hybrid.simulate(log.assign(D=0))["S"].min() >= 0


def test_a_controller_feeds_a_hybrid(hybrid):
    controller = Controller(hybrid, mv={"D": MV(low=0, high=0.3)}, cv={"S": CV(setpoint=1)}, horizon=15)
    plant = monod().as_designed({"D": 0.1, "X": 2, "S": 0.4}).with_parameters({"top": 0.3, "Ks": 0.8})
    loop = closed_loop(controller, plant, steps=60, start={"X": 2.3, "S": 0.4}, lab={"X": (4, 1), "S": (4, 1)})
    assert loop.signals[["S", "D"]].iloc[-1].tolist() == pytest.approx([1, 0.3 / 1.8], rel=0.03)


def test_a_soft_sensor_without_assays_is_the_free_run(hybrid):
    log = culture(0.15, every=100)[0]
    estimates = SoftSensor(hybrid).run(log)
    np.testing.assert_allclose(estimates[["X", "S", "mu"]], hybrid.simulate(log)[["X", "S", "mu"]], atol=1e-6)
    assert set(estimates["status"]) == {"ok"}


def test_assays_adapt_a_soft_sensor_to_slower_growth(hybrid):
    log, truth = culture(0.15, growth=0.24, every=8)
    errors = [(SoftSensor(hybrid, adaptation=a).run(log)["S"] - truth["S"])[30:].abs().mean() for a in (0, 1)]
    assert errors[1] < 0.3 * errors[0]


def test_a_late_result_counts_as_if_it_had_been_on_time_also_after_a_restore(hybrid, tmp_path):
    log, sensor = culture(0.15, 13, growth=0.25, every=8)[0], SoftSensor(hybrid)
    on_time = sensor.run(log).iloc[-1]
    sensor.reset()
    for d in log["D"][:-1]:
        sensor.step({"D": d})
    sensor.save(tmp_path / "state")
    hybrid.save(tmp_path / "model.cal")
    other = SoftSensor(load(tmp_path / "model.cal"))
    other.restore(tmp_path / "state")
    late = other.step({"D": log["D"].iloc[-1]}, late={name: (log[name][8], 2) for name in "XS"})
    assert late.values == pytest.approx(on_time[["mu", "X", "S"]].to_dict(), abs=1e-9)


def test_an_abnormal_run_raises_the_alarm_and_a_bad_reading_does_no_harm(hybrid):
    sensor, log = SoftSensor(hybrid), culture(0.1)[0]
    assert set(sensor.run(log)["status"]) == {"ok"}
    spoilt = sensor.run(log.assign(X=log["X"] + 0.8 * (log.index >= 32)))
    assert spoilt["status"].ne("ok").idxmax() == 32
    assert "'X' was last read" in spoilt["notes"][32]
    assert "least of all in 'D'" in sensor.run(log[["D"]] + 1.0 * (log[["D"]].index >= 40)[:, None])["notes"][45]
    gap = sensor.run(log.assign(D=log["D"].mask(log.index == 20, np.inf)))
    assert gap["status"][20] == "bad sensor"
    assert np.isfinite(gap["X"]).all()


def test_constants_and_intervals_match_least_squares_on_the_exact_solution():
    time, noise = np.arange(40.0), 0.05 * np.random.default_rng(0).normal(size=40)

    def exact(t, rate, top):
        return top * -np.expm1(-rate * t)

    log = pd.DataFrame({"y": exact(time, 0.1, 3) + noise * (time > 0)})
    values, covariance = scipy.optimize.curve_fit(exact, time[1:], log["y"][1:], (0.2, 2))
    table = Plant({"y": Physics("rate * (top - y)", params={"rate": 0.2, "top": 2})}).fit(log).estimates()
    np.testing.assert_allclose(table["value"], values, rtol=1e-3)
    ratio = (table["high"] - table["low"]) / (2 * 2.026 * np.sqrt(covariance.diagonal()))
    assert ratio.between(0.99, 1.35).all()


def test_a_noisy_first_reading_does_not_bias_the_constants():
    time = np.arange(20.0)
    readings = np.exp(0.15 * time) + 0.2 * np.random.default_rng(1).normal(size=20)
    readings[0] = 1.4
    (_, best), _ = scipy.optimize.curve_fit(lambda t, x0, k: x0 * np.exp(k * t), time, readings, (1, 0.1))
    model = Plant({"x": Physics("k * x", params={"k": 0.1})}).fit(pd.DataFrame({"x": readings}))
    assert model.parameters["k"] == pytest.approx(best, rel=0.02)


def test_what_the_data_cannot_identify_is_named_also_after_saving(tmp_path):
    log = pd.DataFrame({"y": 5 * np.exp(-0.1 * np.arange(30)), "u": 0.0})
    block = Physics("-a * b * y + c * u - d", params={"a": 1, "b": 0.3, "c": 1, "d": 0}, fixed=["d"])
    Plant({"y": block}).fit(log).save(tmp_path / "model.cal")
    table = load(tmp_path / "model.cal").estimates()
    assert table["status"].tolist() == ["not identified"] * 3 + ["stated"]
    assert table["reason"].tolist()[::2] == ["a change in 'b' makes up for a change in it", "no reading depends on it"]
    assert table["value"]["a"] * table["value"]["b"] == pytest.approx(0.1, rel=1e-4)


def test_a_bound_holds_and_the_other_constants_make_the_best_of_it(runs):
    bounded = monod(bounds={"Ks": (0.1, 0.5)}).fit(runs)
    at_bound = balances(Physics("top * S / (0.5 + S)", params={"top": 0.2}, algebraic=True)).fit(runs)
    assert bounded.estimates()["reason"]["Ks"] == "it lies on its upper bound"
    assert bounded.parameters == pytest.approx({"top": at_bound.parameters["top"], "Ks": 0.5}, rel=1e-3)


@pytest.mark.parametrize(
    "keys", [{"bounds": {"k": (2, 3)}}, {"bounds": {"k": (2, 0)}}, {"bounds": {"j": (0, 2)}}, {"low": 1, "high": 0}]
)
def test_impossible_limits_are_refused(keys):
    with pytest.raises(CalandriaError):
        Physics("-k * y", params={"k": 1}, **keys)


def test_a_run_that_is_left_out_lends_its_first_assay_and_nothing_else(runs):
    result = cross_validate(monod(), runs[:3])
    assert result.readings["X"].count() == sum(run["X"].count() - 1 for run in runs[:3])
    assert result.rmse["model"].between(0.01, 0.04).all()
    changed = runs[0].assign(X=runs[0]["X"] + (runs[0].index > 0))
    again = cross_validate(monod(), [changed, *runs[1:3]])
    pd.testing.assert_frame_equal(*(one.predictions["model"].loc["run 1"] for one in (again, result)))
    assert again.by_fold.loc[("X", "run 1"), "model"] == pytest.approx(1, abs=0.05)
