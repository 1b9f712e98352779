import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from calandria.plants import Plant, compare
from calandria.subnets import ARX, CalandriaError, DataError, Dense, FitError, Local, Physics, StateSpace, progress
from calandria.subnets.compiling import float64
from calandria.subnets.training.objectives.objective import Objective
from calandria.subnets.training.stage import tapes
from rich.console import Console
from scipy.signal import lfilter

NETS = Plant({"a": Local(["u"], lags=1), "b": Local(["a"], lags=1)})
REFINED = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1, refine=True)})


def error(model, log):
    return compare({"model": model}, log).score["model"]


@pytest.fixture(scope="module")
def nets(nonlinear_log):
    return NETS.fit(nonlinear_log())


@pytest.fixture(scope="module")
def linear_error(nonlinear_log):
    plant = Plant({"a": ARX(["u"], lags=1, refine=True), "b": ARX(["a"], lags=1, refine=True)})
    return error(plant.fit(nonlinear_log()), nonlinear_log(seed=1, noise=0))


def test_nets_learn_what_a_linear_model_cannot(nets, nonlinear_log, linear_error):
    assert error(nets, nonlinear_log(seed=1, noise=0)) < linear_error / 100
    assert not jax.config.jax_enable_x64


def test_blocks_are_trained_alone_and_then_jointly_and_the_best_restart_goes_on(nets):
    history = nets.history
    assert list(history["stage"]) == ["a", "a", "b", "b", "joint"]
    kept = history[history["kept"]].set_index("stage")["error"]
    assert (kept <= 3 * history.groupby("stage")["error"].min()).all()


def test_a_shape_with_no_linear_part_is_learned(levels):
    log = pd.DataFrame({"u": levels(np.random.default_rng(0), 400, hold=4)})
    log["y"] = log["u"].shift() ** 2
    assert error(Plant({"y": Local(["u"], lags=1)}).fit(log), log) < 1e-3


def test_adam_learns_too(nonlinear_log, linear_error):
    model = NETS.fit(nonlinear_log(), trainer="adam", restarts=1)
    assert error(model, nonlinear_log(seed=1, noise=0)) < linear_error / 5


def test_the_papers_recipe(nonlinear_log, linear_error):
    plant = Plant({"a": Local(["u"], lags=1, linear=False), "b": Local(["a"], lags=1, linear=False)})
    model = plant.fit(nonlinear_log(), stop=nonlinear_log(seed=2), window=None, joint=False)
    assert "joint" not in list(model.history["stage"])
    assert error(model, nonlinear_log(seed=1, noise=0)) < linear_error / 10


def test_the_stopping_record_decides_what_is_kept(nonlinear_log):
    """Training on a nonlinear plant only gets worse on a record of the linear start, so the start is kept."""
    plant, log = Plant({"a": Local(["u"], lags=1)}), nonlinear_log()
    stop = plant.fit(log, iterations=0).simulate(nonlinear_log(seed=1))
    assert error(plant.fit(log, stop=stop), stop) < 1e-20
    assert error(plant.fit(log), stop) > 0.01


def test_a_fit_depends_on_its_seed_and_not_on_the_executor(nets, nonlinear_log):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(NETS.fit(nonlinear_log(), executor=pool).system.theta, nets.system.theta)
    assert not np.allclose(NETS.fit(nonlinear_log(), seed=1).system.theta, nets.system.theta)


def test_units_do_not_matter(nets, nonlinear_log):
    def converted(log):
        return log * [1e-6, 1e5, 3] + [0, 4e6, 273]

    model, test = NETS.fit(converted(nonlinear_log())), nonlinear_log(seed=1)
    np.testing.assert_allclose(model.simulate(converted(test))["b"], converted(nets.simulate(test))["b"], atol=1e-3)


def test_training_through_time_removes_the_bias_of_least_squares(linear_log):
    log, truth = linear_log(2000, noise=0.5), linear_log(seed=1)
    plain = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)}).fit(log)
    assert error(REFINED.fit(log), truth) < error(plain, truth) / 10


def test_no_lag_crosses_from_one_record_to_the_next(linear_log):
    logs = [linear_log(rows, seed) for seed, rows in enumerate([200, 17, 90, 131, 2])]
    assert error(REFINED.fit(logs), linear_log(seed=9)) < 1e-20


def test_the_order_of_records_does_not_matter(linear_log):
    logs = [linear_log(rows, seed, noise=0.2) for seed, rows in enumerate([200, 17, 90, 131])]
    np.testing.assert_allclose(REFINED.fit(logs).system.theta, REFINED.fit(logs[::-1]).system.theta, atol=1e-8)


@pytest.mark.parametrize("missing", [0.2, 0.95])
def test_missing_readings_drop_out_and_are_not_interpolated(linear_log, missing):
    log = linear_log(1500)
    log["y"] = log["y"].mask(np.random.default_rng(0).random(len(log)) < missing)
    assert error(REFINED.fit(log), linear_log(seed=1)) < 1e-3


def test_training_recovers_from_an_unstable_start(linear_log):
    class Runaway(ARX):
        def start(self, outputs, x, y, rng):
            return super().start(outputs, x, y, rng) | {"linear": np.array([[0.1, 0.1, 3.0]])}

    model = Plant({"y": Runaway({"u": 1, "d": [2]}, feedback=1, refine=True)}).fit(linear_log())
    assert error(model, linear_log(seed=1)) < 1e-8


@pytest.mark.parametrize("block", [ARX(["u"], lags=1, refine=True), StateSpace(["u"], states=1)])
def test_a_signal_that_integrates_is_fitted_and_never_grows(levels, block):
    rng = np.random.default_rng(0)
    u = levels(rng, 1000)
    model = Plant({"y": block}).fit(
        pd.DataFrame({"u": u, "y": np.cumsum(np.r_[0, 0.1 * u[:-1]]) + 0.1 * rng.normal(size=1000)})
    )
    assert model.gains.loc[("y", "u"), ["gain", "integrates"]].tolist() == [pytest.approx(0.1, rel=0.1), True]
    slopes = model.simulate(pd.DataFrame({"u": np.ones(100_000)}), initial={"y": 0})["y"].diff()
    assert slopes[10:].max() < 0.11


def test_a_net_may_not_hide_an_unstable_linear_path(levels):
    """This plant is steadied only by a saturating term, so an exact copy of it would run away on large inputs."""
    u, y = levels(np.random.default_rng(0), 600), np.zeros(600)
    for t in range(1, 600):
        y[t] = 1.1 * y[t - 1] - np.tanh(y[t - 1]) + 0.7 * u[t - 1]
    plant, log = Plant({"y": Local(["u"], lags=1)}), pd.DataFrame({"u": u, "y": y})
    far = pd.DataFrame({"u": np.full(400, 5.0), "y": 0.0})
    assert (
        plant.fit(log).simulate(far)["y"].abs().max()
        < 1e4
        < plant.fit(log, stable=False).simulate(far)["y"].abs().max()
    )


def two_lags(u):
    """dx/dt = 0.5 (u - x) and dy/dt = 0.2 (x - y), sampled exactly at 1 s."""
    a, b = np.exp(-0.5), np.exp(-0.2)
    x = lfilter([0, 1 - a], [1, -a], u)
    through = 0.2 * (b - a) / 0.3
    return x, lfilter([0, through], [1, -b], x) + lfilter([0, 1 - b - through], [1, -b], u)


def test_physics_parameters_are_recovered_through_a_hidden_state(levels):
    u = levels(np.random.default_rng(0), 200)
    blocks = {
        "x": Physics("fast * (gain * u - x)", params={"fast": 0.9, "gain": 1.0}, fixed=["gain"], initial=0),
        "y": Physics("slow * (x - y)", params={"slow": 0.1}),
    }
    log = pd.DataFrame({"u": u, "y": two_lags(u)[1]})
    model = Plant(blocks).fit(log)
    assert dict(model.parameters) == pytest.approx({"fast": 0.5, "gain": 1, "slow": 0.2}, rel=1e-3)
    np.testing.assert_allclose(model.simulate(log)["x"], two_lags(u)[0], atol=1e-3)

    # With no initial value, and from the middle of a transient.
    model = Plant(blocks | {"x": replace(blocks["x"], initial=None)}).fit(log[37:])
    assert dict(model.parameters) == pytest.approx({"fast": 0.5, "gain": 1, "slow": 0.2}, rel=1e-2)
    np.testing.assert_allclose(model.simulate(log[90:], warmup=20)["x"], two_lags(u)[0][90:], atol=0.02)
    with pytest.raises(DataError, match=r"'x' is never measured.*initial="):
        Plant({"x": Physics("u")}).as_designed({"u": 1})


def test_a_net_learns_an_unmeasured_rate_inside_a_balance(levels):
    u = levels(np.random.default_rng(0), 400, -2, 2)
    log = pd.DataFrame({"u": u, "x": two_lags(np.tanh(u))[0]})
    model = Plant({"supply": Dense(["u"], lags=0), "x": Physics("0.5 * (supply - x)")}).fit(log)
    np.testing.assert_allclose(model.simulate(log)["supply"], np.tanh(u), atol=0.02)


def test_physics_that_is_not_defined_says_so(linear_log):
    with pytest.raises(FitError, match="stay defined"):
        Plant({"y": Physics("k * sqrt(u - 5)", params={"k": 1})}).fit(linear_log())


@pytest.mark.parametrize(
    ("options", "words"),
    [({"restart": 2}, "Did you mean 'restarts'"), ({"trainer": "Adam"}, "'adam'"), ({"restarts": 0}, "restarts")],
)
def test_bad_options(linear_log, options, words):
    with pytest.raises(CalandriaError, match=words):
        REFINED.fit(linear_log(), **options)


def test_a_terminal_shows_progress(nonlinear_log, monkeypatch, capsys):
    NETS.fit(nonlinear_log(), iterations=2)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "console", Console(stderr=True, force_terminal=True, force_interactive=True))
    NETS.fit(nonlinear_log(), iterations=2)
    shown = capsys.readouterr().err
    assert "block by block" in shown
    assert "whole graph" in shown


def test_one_unstable_block_does_not_cost_the_others_their_training(linear_log):
    log = linear_log(noise=0.01).assign(z=1.01 ** np.arange(400))
    plant = Plant({"y": ARX(["u", "d"], refine=True), "z": ARX(["u"], lags=1, refine=True)})
    system = plant.fit(log, iterations=0).system
    objective = float64(Objective)(
        system, list(system.parameters), tapes(system, [{name: log[name].to_numpy() for name in log}]), 128, stable=True
    )
    start = system.with_theta(objective.theta(float64(objective.first_point)().x)).values
    np.testing.assert_array_equal(start[("y",), "linear"], system.values[("y",), "linear"])
    assert start[("z",), "linear"][0, -1] <= 1 < system.values[("z",), "linear"][0, -1]
