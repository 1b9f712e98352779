import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant, compare
from calandria.subnets import ARX, CalandriaError, Local, Physics
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(scope="module")
def exact(linear_log):
    return Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)}).fit(linear_log())


@pytest.fixture(scope="module")
def nets(nonlinear_log):
    return Plant({"a": Local(["u"]), "b": Local(["a"])}).fit(nonlinear_log(), restarts=1)


def by_hand(log, origin, steps):
    y = log["y"][origin]
    for t in range(origin + 1, origin + steps + 1):
        y = 3 + 0.8 * y + 0.5 * log["u"][t - 1] - 0.3 * log["d"][max(t - 2, 0)]
    return y


@pytest.mark.parametrize("steps", [1, 5, 21])
def test_predictions_and_horizons_match_the_recursion(exact, linear_log, steps):
    log = linear_log(300, seed=1, noise=0.3)
    expected = np.array([by_hand(log, t - steps, steps) for t in range(steps, len(log))])
    np.testing.assert_allclose(exact.predict(log, steps=steps)["y"][steps:], expected)
    rmse = np.sqrt(np.mean((expected - log["y"][steps:])[1:] ** 2))
    assert exact.horizons(log, up_to=21).loc[steps, "y"] == pytest.approx(rmse)
    assert compare({"exact": exact}, log, steps=steps).rmse.loc["y", "exact"] == pytest.approx(rmse)


def test_a_long_horizon_is_the_free_run(nets, nonlinear_log):
    log = nonlinear_log(100, seed=1)
    pd.testing.assert_frame_equal(nets.predict(log, steps=500), nets.simulate(log, warmup=1))


@given(st.integers(1, 59), st.integers(1, 12))
def test_later_readings_never_leak_in(nets, nonlinear_log, row, steps):
    log = nonlinear_log(80, seed=1)
    log.loc[: row - 1, "b"] = np.nan if row % 2 else log["b"]
    changed = log.copy()
    changed.loc[row:, ["a", "b"]] += 1
    before, after = nets.predict(log, steps=steps), nets.predict(changed, steps=steps)
    pd.testing.assert_frame_equal(before[: row + steps], after[: row + steps])
    assert before["a"][row + steps] != after["a"][row + steps]
    pd.testing.assert_frame_equal(nets.simulate(log, warmup=row), nets.simulate(changed, warmup=row))


def test_a_gap_in_the_warm_up_takes_the_prediction(exact, linear_log):
    log = linear_log(seed=1)
    gappy = log.assign(y=log["y"].mask(log.index.isin([8, 9])))
    np.testing.assert_allclose(exact.simulate(gappy, warmup=10)["y"], log["y"])


@pytest.mark.parametrize("lag", [0, 1, 30])
def test_a_response_starts_exactly_at_its_lag(lag):
    log = pd.DataFrame({"u": np.random.default_rng(0).normal(size=200)})
    model = Plant({"y": ARX({"u": [lag]}, feedback=0)}).fit(log.assign(y=log["u"].shift(lag)))
    response = model.simulate(pd.DataFrame({"u": np.eye(80)[40]}))["y"]
    np.testing.assert_allclose(response, np.eye(80)[40 + lag], atol=1e-12)


def test_with_only_inputs_a_run_starts_at_rest(exact):
    inputs = pd.DataFrame({"u": np.full(20, 0.4), "d": 1.0})
    np.testing.assert_allclose(exact.simulate(inputs)["y"], 15 + 2.5 * 0.4 - 1.5)
    assert exact.steady_state({"u": 0.4, "d": 1})["y"] == pytest.approx(14.5)
    np.testing.assert_allclose(exact.simulate(inputs, initial={"y": 15.5})["y"], 14.5 + 0.8 ** np.arange(20))


def test_swap_fits_the_new_block_and_keeps_the_others(nets, nonlinear_log):
    log, test = nonlinear_log(seed=3), nonlinear_log(seed=1, noise=0)
    swapped = nets.swap("b", Physics("k * (a - b)", params={"k": 1.0}))
    with pytest.raises(CalandriaError, match="'b' is not fitted"):
        swapped.simulate(test)
    grey = swapped.fit(log)
    assert grey.parameters["k"] == pytest.approx(-np.log(0.7), rel=0.01)
    np.testing.assert_allclose(grey.simulate(test)["a"], nets.simulate(test)["a"], atol=1e-12)
    assert isinstance(nets.plant.blocks["b"], Local)
    assert not np.allclose(grey.fit(log, refit=True, restarts=1).simulate(test)["a"], nets.simulate(test)["a"])
    with pytest.raises(CalandriaError, match="refit=True"):
        grey.fit(log)
    with pytest.raises(CalandriaError, match="Did you mean 'b'"):
        nets.swap("B", ARX(["a"]))


def test_a_swapped_block_starts_from_its_own_parameters(nonlinear_log):
    log = nonlinear_log()
    first = Plant({"b": Physics("k * (a - b)", params={"k": 1.0})}).fit(log)
    assert first.swap("b", Physics("k * (a - b)", params={"k": 0.2}, fixed=["k"])).fit(log).parameters["k"] == 0.2


def test_a_comparison_states_its_horizon_beside_holding_the_last_value(exact, linear_log):
    log = linear_log(seed=1)
    free, ahead = compare({"exact": exact}, log, warmup=10), compare({"exact": exact}, log, steps=3, warmup=10)
    assert free.rmse.loc["y", "exact"] < 1e-10
    assert free.rmse.loc["y", "hold last value"] == pytest.approx(np.sqrt(((log["y"][10:] - log["y"][9]) ** 2).mean()))
    assert ahead.rmse.loc["y", "hold last value"] == pytest.approx(np.sqrt((log["y"].diff(3)[12:] ** 2).mean()))
    assert "free run" in repr(free)
    assert "3 step" in repr(ahead)


def test_a_run_that_blows_up_scores_infinity(linear_log):
    log = linear_log()
    model = Plant({"y": Physics("sqrt(u)")}).as_designed(log)
    assert compare({"bad": model}, log).score["bad"] == np.inf
    assert model.horizons(log, up_to=3)["y"].eq(np.inf).all()
