"""The SQP against IPOPT, LQR and SciPy."""

import shutil

import numpy as np
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.mpc.planning.qp import QuadraticProgramme
from calandria.plants import Plant
from calandria.subnets import ARX, Physics
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_discrete_are
from scipy.optimize import minimize, nnls


def test_unconstrained_linear_control_is_lqr(linear_log):
    model = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)}).fit(linear_log())
    mv, cv = {"u": MV(move_weight=3, scale=1)}, {"y": CV(setpoint=17, weight=2, scale=1)}
    loop = closed_loop(Controller(model, mv=mv, cv=cv, horizon=80, moves=80), model, steps=25, start={"u": 0, "d": 0})

    # The state is the error, and the last input's distance from its steady value. The control is the move.
    a, b = np.array([[0.8, 0.5], [0, 1]]), np.array([[0.5], [1]])
    riccati = solve_discrete_are(a, b, np.diag([2.0, 0]), 3)
    gain = np.linalg.solve(3 + b.T @ riccati @ b, b.T @ riccati @ a)
    state, inputs = np.array([15 - 17, -0.8]), []
    for _ in range(25):
        state = (a - b @ gain) @ state
        inputs.append(state[1] + 0.8)
    np.testing.assert_allclose(loop.signals["u"], inputs, atol=1e-7)


@pytest.mark.parametrize("moves", [None, 12])
def test_the_sqp_matches_ipopt_on_the_evaporator_with_every_kind_of_limit_active(water, water_nets, moves):
    mv = {"v": MV(low=47, high=52, max_move=0.4), "N1": MV(low=78, high=82), "N2": MV(low=79, high=84, max_move=0.2)}
    cv = {"T2": CV(setpoint=67), "L1": CV(low=0.7), "L2": CV(setpoint=1.1, high=0.95)}
    ours, theirs = (
        closed_loop(Controller(water_nets, mv=mv, cv=cv, horizon=12, moves=moves, solver=solver), water, steps=30)
        for solver in ("sqp", "ipopt")
    )
    assert set(ours.steps["status"]) == set(theirs.steps["status"]) <= {"ok", "outside training data"}
    np.testing.assert_allclose(ours.signals[list(mv)], theirs.signals[list(mv)], atol=1e-3)
    assert ours.signals["v"].max() == pytest.approx(52)
    assert ours.moves["v"].max() == pytest.approx(0.4)
    assert ours.signals["L2"].iloc[-5:].mean() == pytest.approx(0.95, abs=0.02)


def test_the_sqp_matches_ipopt_while_it_keeps_its_hessian(water, water_nets):
    mv = {name: MV(low=water.nominal[name] - 1.5, high=water.nominal[name] + 1.5) for name in ("v", "N2")}
    cv = {"T2": CV(setpoint=65), "L2": CV(setpoint=0.6)}
    ours, theirs = (
        closed_loop(Controller(water_nets, mv=mv, cv=cv, solver=solver), water, steps=30, setpoints={"T2": {15: 62}})
        for solver in ("sqp", "ipopt")
    )
    np.testing.assert_allclose(ours.signals[list(mv)], theirs.signals[list(mv)], atol=5e-4)


def test_a_strongly_nonlinear_plan_matches_a_cost_written_out_by_hand():
    model = Plant({"x": Physics("u^3 - x")}, substeps=20).as_designed({"x": 0.125, "u": 0.5})
    mv, cv = {"u": MV(low=0, high=2, move_weight=0.5, scale=1)}, {"x": CV(setpoint=4, scale=1)}
    move = Controller(model, mv=mv, cv=cv, horizon=6, moves=[1, 2, 3]).step({"x": 0.125, "u": 0.5})

    def states(values):
        x = [0.125]
        for u in np.repeat(values, [1, 2, 3]):
            x.append(u**3 + (x[-1] - u**3) / np.e)
        return np.array(x)

    def cost(values):
        return ((states(values)[1:] - 4) ** 2).sum() + 0.5 * (np.diff(values, prepend=0.5) ** 2).sum()

    best = minimize(cost, np.ones(3), bounds=[(0, 2)] * 3, tol=1e-14).x
    assert move.status == "ok"
    np.testing.assert_allclose(move.prediction["u"][[0, 1, 3]], best, atol=2e-4)
    np.testing.assert_allclose(move.prediction["x"], states(best), atol=1e-3)


@given(st.integers(0, 10_000))
def test_the_qp_meets_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(1, 8), rng.integers(1, 20)
    root, gradient, rows = rng.normal(size=(n + 2, n)), 5 * rng.normal(size=n), rng.normal(size=(m, n))
    hessian, give, limits = root.T @ root, rng.choice([0, 0.1], m), rng.random((2, m)) * [[-1], [1]]
    qp = QuadraticProgramme(np.r_[np.zeros(n), give])
    qp.prepare(hessian, rows)
    for slope in (-gradient, gradient):  # the second solve goes on from the first
        step = qp.solve(slope, np.hstack([np.outer([-np.inf, np.inf], np.ones(n)), limits]))
    reached = rows @ step
    excess = reached - np.clip(reached, *limits)
    assert np.abs(excess[give == 0]).max(initial=0) < 1e-8
    slope = hessian @ step + gradient + rows.T @ (excess * (give > 0)) / 0.1**2
    normals = [
        sign * rows[(np.abs(reached - side) < 1e-7) & (give == 0)] for sign, side in zip((-1, 1), limits, strict=True)
    ]
    assert nnls(np.vstack([*normals, np.zeros(n)]).T, -slope)[1] < 1e-6


def test_machine_code_gives_the_same_moves_and_needs_a_compiler_only_once(linear_model, tmp_path, monkeypatch):
    def moves(**options):
        controller = Controller(linear_model, mv={"u": MV(low=-1, high=1)}, cv={"y": CV(setpoint=16)}, **options)
        return closed_loop(controller, linear_model, steps=20).signals

    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        bare.delenv("CC", raising=False)
        with pytest.raises(ValueError, match="needs a C compiler"):
            moves(compiled=True)
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    np.testing.assert_allclose(moves(compiled=True), moves(), rtol=1e-10)
    monkeypatch.setenv("PATH", "")
    np.testing.assert_allclose(moves(compiled=True), moves(), rtol=1e-10)
