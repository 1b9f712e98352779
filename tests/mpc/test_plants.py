"""The published benchmarks: their check values, and their control."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop, to_control
from calandria.plants import Plant
from calandria.plants.reference import newell_lee, quadruple_tank, van_de_vusse
from calandria.subnets import Physics
from scipy.integrate import solve_ivp

COST = "10.09 * (F2 + F3) + 600 * F100 + 0.6 * F200"
OPTIMUM = {"X2": 25, "P2": 49.743, "P100": 191.713, "F200": 215.888}


@pytest.fixture(scope="module")
def evaporator():
    return newell_lee()


@pytest.fixture(scope="module")
def reactor():
    return van_de_vusse()


def economic(plant, **options):
    mv = {"F2": MV(low=0, high=4), "P100": MV(low=100, high=400), "F200": MV(low=50, high=400)}
    cv = {"L2": CV(setpoint=1), "X2": CV(low=25), "P2": CV(low=40, high=80)}
    return Controller(plant.model, mv=mv, cv=cv, **{"cost": COST, "horizon": 20} | options)


def test_newell_lee_has_the_published_point_and_poles(evaporator):
    row = evaporator.model.simulate(pd.DataFrame([evaporator.nominal] * 50), warmup=1).iloc[-1]
    np.testing.assert_allclose(row[["L2", "X2", "P2", "T2", "F100"]], [1, 25, 50.5, 84.606, 9.268], atol=1e-3)
    poles = np.log(to_control(evaporator.model, at=evaporator.nominal).poles().real)
    np.testing.assert_allclose(np.sort(poles), [-0.1, -0.0558, 0], atol=1e-4)


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
def test_economic_control_settles_at_the_published_optimum(evaporator, solver):
    controller = economic(evaporator, solver=solver)
    loop = closed_loop(controller, evaporator, steps=130, noise={}, start={"X2": 27, "P2": 55})
    assert set(loop.steps["status"]) == {"ok"}
    assert loop.signals.iloc[-1][list(OPTIMUM)].to_dict() == pytest.approx(OPTIMUM, rel=1e-3)
    move = controller.step(loop.signals.iloc[-1])
    assert move.target["economic cost"] == pytest.approx(6210.3845, abs=0.01)
    assert move.prediction["P2"].iloc[-1] == pytest.approx(move.target["P2"], abs=0.01)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
def test_prices_use_only_the_freedom_that_the_setpoint_leaves(linear_model, unit):
    """y = 15 + 2.5 u - 1.5 d. For the same y, d is the cheaper to use until its price rises."""
    mv = {"u": MV(low=-1, high=1, price=5 * unit), "d": MV(low=-0.5, high=0.5, price=-unit)}
    controller = Controller(linear_model, mv=mv, cv={"y": CV(setpoint=16)})
    loop = closed_loop(controller, linear_model, steps=120, changes={"d": {"price": {60: -9 * unit}}})
    np.testing.assert_allclose(loop.signals.iloc[[59, -1]], [[0.1, -0.5, 16], [0.7, 0.5, 16]], atol=2e-3)


def test_a_resting_value_is_left_to_help_and_then_regained_with_no_offset(linear_model):
    controller = Controller(
        linear_model, mv={"u": MV(rest=0.1), "d": MV(low=-1, max_move=0.05)}, cv={"y": CV(setpoint=16)}
    )
    loop = closed_loop(
        controller, linear_model, steps=200, setpoints={"y": {100: 17.5}}, gain=1.2, start={"u": 0, "d": 0}
    )
    assert loop.signals["u"][:20].max() > 0.3
    np.testing.assert_allclose(loop.signals.iloc[[99, -1]], [[0.1, -0.7 / 1.8, 16], [0.7 / 3, -1, 17.5]], atol=2e-3)


def test_the_reactor_has_its_check_values(reactor):
    states = ["CA", "CB", "TR", "TK"]
    np.testing.assert_allclose(
        [reactor.nominal[name] for name in states], [1.23441, 0.89982, 134.14896, 128.96289], atol=1e-4
    )
    log = pd.DataFrame([reactor.nominal | dict(zip(states, (0.8, 0.5, 134.14, 130), strict=True))] * 2)
    np.testing.assert_allclose(
        reactor.model.simulate(log)[states].iloc[1], [0.95171, 0.54133, 133.69868, 129.54473], atol=1e-4
    )


def test_the_reactors_closed_loop_cost_is_that_of_do_mpc(reactor):
    """benchmarks/reactor.py gives the figure, from do-mpc 5.1.2 with its own equations and simulator."""
    mv = {
        "F": MV(low=5, high=100, scale=100, move_weight=0.1),
        "Qd": MV(low=-8500, high=0, scale=2000, move_weight=1e-3),
    }
    cv = {"CB": CV(setpoint=0.6, scale=1), "CA": CV(low=0.1, high=2), "TR": CV(high=140), "TK": CV(high=140)}
    start = {"CA": 0.8, "CB": 0.5, "TR": 134.14, "TK": 130}
    loop = closed_loop(
        Controller(reactor.model, mv=mv, cv=cv, horizon=20, moves=20), reactor, steps=50, start=start, noise={}
    )
    assert loop.cost == pytest.approx(0.0143862, rel=0.005)


@pytest.mark.parametrize(("phase", "zeros"), [("minimum", [-0.05970, -0.01747]), ("nonminimum", [-0.05625, 0.01276])])
def test_the_tanks_have_their_zeros_and_are_controlled_through_two_hidden_levels(phase, zeros):
    plant = quadruple_tank(phase)
    np.testing.assert_allclose(np.sort(np.log(to_control(plant.model)[:2, :].zeros().real)) / 10, zeros, atol=1e-3)
    log = plant.trial(60).log
    hidden = {"h3": plant.nominal["h3"], "h4": plant.nominal["h4"]}
    model = plant.model.plant.as_designed(
        log.assign(**{name: [value] + [np.nan] * (len(log) - 1) for name, value in hidden.items()})
    )
    cv = {"h1": CV(setpoint=13.5), "h2": CV(setpoint=12.5)}
    controller = Controller(model, mv=dict.fromkeys(["v1", "v2"], MV(low=0, high=6)), cv=cv)
    loop = closed_loop(controller, plant, steps=300, disturbances={"k1": {100: 3.0}})
    np.testing.assert_allclose(loop.signals[["h1", "h2"]][-30:].mean(), [13.5, 12.5], atol=0.03)
    assert set(loop.steps["status"]) == {"ok"}


def test_an_unstable_exothermic_reactor_given_as_a_python_function_is_held_with_a_wrong_model():
    def plant(state, inputs):
        def rates(_, x):
            rate = 7.2e10 * np.exp(-8750 / x[1]) * x[0]
            return 1 - x[0] - rate, 350 - x[1] + 209.2 * rate + 2.0 * (inputs["Tc"] - x[1])

        return dict(zip(state, solve_ivp(rates, (0, 0.05), list(state.values()), rtol=1e-8).y[:, -1], strict=True))

    blocks = {
        "rate": Physics("7.2e10 * exp(-8750 / T) * c", algebraic=True),
        "c": Physics("1 - c - rate"),
        "T": Physics("350 - T + 209.2 * rate + 2.092 * (Tc - T)"),
    }
    start = {"c": 0.5, "T": 350, "Tc": 300}
    model = Plant(blocks, dt="3s", time_unit="min").as_designed(start)
    assert np.abs(to_control(model, at=start).poles()).max() > 1.1
    variables = {"mv": {"Tc": MV(low=280, high=320)}, "cv": {"T": CV(setpoint=350)}}
    loop = closed_loop(
        Controller(model, **variables), plant, steps=150, start=start, setpoints={"T": {60: 353}}, noise={"T": 0.02}
    )
    np.testing.assert_allclose(loop.signals["T"].iloc[[59, -1]], [350, 353], atol=0.2)
    assert set(loop.steps["status"]) == {"ok"}
    held = closed_loop(
        Controller(model, **variables), plant, steps=60, start=start, changes={"Tc": {"manual": {0: True}}}
    )
    assert (held.signals["T"] - 350).abs().max() > 20


@pytest.mark.parametrize("rate", [0.002, 0.1, 0.7])
def test_default_tuning_outpaces_an_unstable_pole(rate):
    model = Plant({"x": Physics("k * x + u", params={"k": rate})}, substeps=4).as_designed({"x": 0.0, "u": 0.0})
    controller = Controller(model, mv={"u": MV(low=-3, high=3)}, cv={"x": CV(setpoint=0.5)})
    for gain in (0.85, 1.2):
        x = closed_loop(controller, model, steps=int(min(20 + 4 / rate, 150)), start={"x": 0}, gain=gain).signals["x"]
        assert (x.iloc[-1], x.max() < 0.75) == (pytest.approx(0.5, rel=0.03), True)


def test_one_iteration_a_step_comes_close_to_converged_control(reactor):
    variables = {
        "mv": {"F": MV(low=5, high=40), "Qd": MV(low=-8500, high=0)},
        "cv": {"CB": CV(setpoint=0.7), "TR": CV(setpoint=132)},
    }
    quick, full = (
        closed_loop(Controller(reactor.model, **variables, solver=s), reactor, steps=40) for s in ("realtime", "sqp")
    )
    assert set(quick.steps["iterations"]) == {1} != set(full.steps["iterations"])
    assert quick.cost == pytest.approx(full.cost, rel=0.03)
