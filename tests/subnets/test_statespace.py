"""The block with hidden states, against linear systems simulated by SciPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.signal
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.plants import Plant, load
from calandria.subnets import DataError, StateSpace, StructureError
from calandria.subnets.blocks.subspace import realise
from hypothesis import given
from hypothesis import strategies as st

A = np.array([[0.9, 0.2, 0], [-0.2, 0.9, 0.1], [0, 0, 0.95]])
B, C = np.array([[1, 0], [0, 0.5], [0.2, -0.4]]), np.array([[1, 0, 0.5], [0, 1, -1]])
OUTPUTS = ["a", "b"]


@pytest.fixture(scope="module")
def plant_log(levels):
    """Near 350, and cut out of the middle of a run."""

    def make(seed, noise=0.0, rows=800):
        rng = np.random.default_rng(seed)
        u = np.column_stack([levels(rng, rows + 50), levels(rng, rows + 50, hold=5)])
        y = 350 + scipy.signal.dlsim((A, B, C, np.zeros((2, 2)), 1), u)[1] + noise * rng.normal(size=u.shape)
        return pd.DataFrame(np.hstack([u, y])[50:], columns=["u", "d", *OUTPUTS])

    return make


@pytest.fixture(scope="module")
def model(plant_log):
    return Plant({("a", "b"): StateSpace(["u", "d"], states=3, members=2)}).fit(plant_log(0, noise=0.1))


@given(
    poles=st.lists(st.sampled_from([-0.5, 0.2, 0.5, 0.8, 0.95]), min_size=1, max_size=3, unique=True),
    seed=st.integers(0, 99),
)
def test_subspace_identification_recovers_the_poles_across_records(poles, seed):
    u = np.random.default_rng(seed).normal(size=(2, 300))
    y = np.array([sum(scipy.signal.lfilter([1], [1, -pole], row) for pole in poles) for row in u])
    u, y = (np.r_[part[0], np.nan, part[1]][:, None] for part in (u, y))
    found = realise(u, u[:, :0], y, len(poles))
    np.testing.assert_allclose(np.sort(np.linalg.eigvals(found.A)), sorted(poles), atol=1e-3)


def test_gains_are_recovered_and_the_states_come_from_the_warm_up(model, plant_log):
    np.testing.assert_allclose(model.gains["gain"], (C @ np.linalg.solve(np.eye(3) - A, B)).ravel(), atol=0.15)
    log = plant_log(1, rows=150)
    run = model.simulate(log)
    assert list(run) == list(log)
    assert (run - log).abs().max().max() < 0.15
    assert (model.simulate(log[["u", "d"]]) - log).abs().max().max() > 1


def test_a_steady_start_stays_flat(model):
    rest = model.steady_state({"u": 0.8, "d": -0.5})
    np.testing.assert_allclose(model.simulate(pd.DataFrame([rest] * 60), warmup=1), [rest] * 60, atol=1e-6)


def test_readings_correct_the_states_and_later_ones_never_leak_in(model, plant_log):
    log = plant_log(2, noise=0.1, rows=150)
    upset = log.assign(a=log["a"] + 3 * (log.index >= 100))
    change = (model.predict(upset, steps=5) - model.predict(log, steps=5))["a"].abs()
    assert change[:105].max() == 0 < 0.05 < change[105:].max()


def test_it_saves_and_controls_without_a_bump_or_an_offset(model, tmp_path):
    model.save(tmp_path / "model.cal")
    model = load(tmp_path / "model.cal")
    rest = model.steady_state({"u": 0.3, "d": 0.2})
    controller = Controller(model, mv={"u": MV(low=-2, high=2)}, cv={"a": CV(setpoint=rest["a"])})
    assert controller.step(rest).inputs["u"] == pytest.approx(0.3, abs=1e-3)
    loop = closed_loop(controller, model, steps=400, setpoints={"a": {10: 352}}, gain=1.3, noise={})
    assert loop.signals["a"].iloc[-1] == pytest.approx(352, abs=0.01)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: StateSpace(["u"], lags=0), "Nothing drives"),
        (lambda: StateSpace(["u"], states=0), "states"),
        (lambda: Plant({"y": StateSpace(["u", "y"])}), "Remove 'y'"),
    ],
)
def test_bad_blocks_are_refused(make, words):
    with pytest.raises((StructureError, ValueError), match=words):
        make()


def test_a_log_that_is_too_short_says_so(plant_log):
    with pytest.raises(DataError, match="too few rows"):
        Plant({("a", "b"): StateSpace(["u", "d"], refine=False)}).fit(plant_log(0, rows=8))
