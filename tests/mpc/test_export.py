import control
import numpy as np
import pandas as pd
import pytest
from calandria.mpc import to_casadi, to_control
from calandria.plants import Plant
from calandria.subnets import ARX, CalandriaError, Dense, Local, Physics, StateSpace


def test_the_casadi_function_runs_as_the_model_does_for_every_kind(nonlinear_log):
    blocks = {
        "a": Local({"u": [1, 3]}),
        "lagging": Physics("0.2 * (a - lagging)", initial=0),
        "b": Dense({"lagging - u": [0, 2], "a": [0]}, hidden=2),
        "c": StateSpace({"b": [1], "u": [2]}, states=2, refine=False),
    }
    log = nonlinear_log(200)
    model = Plant(blocks).fit(log.assign(c=log["b"].shift().bfill() + log["a"]), iterations=0)
    exported = to_casadi(model)
    rest = model.steady_state({"u": 0.5})
    (x, _), inputs = exported.at(rest), np.r_[[0.5] * 5, log["u"][:40]]
    rows = exported.function.mapaccum(len(inputs))(x.to_numpy(), inputs[None])[1].full().T
    expected = model.simulate(pd.DataFrame({"u": inputs}), initial=rest.drop("u"))
    np.testing.assert_allclose(rows, expected[list(exported.outputs)], atol=1e-6)
    assert {"a", "lagging", "c", "u[-2]", "b[-1]"} < set(exported.states)


def test_the_states_of_physics_are_its_own():
    model = Plant({"x": Physics("u - x"), "y": Physics("2 * x", algebraic=True)}, substeps=20).as_designed(
        {"x": 1.0, "u": 1.0}
    )
    exported = to_casadi(model)
    assert exported.states == ("x",)
    np.testing.assert_allclose(float(exported.function(3, 1)[0]), 1 + 2 / np.e, rtol=1e-6)


def test_the_linearisation_has_the_known_transfer_function(linear_log):
    log = linear_log().rename(columns={"u": "FIC-1.PV"})
    system = to_control(Plant({"y": ARX({"FIC-1.PV": 1, "d": [2]}, feedback=1)}, dt=5).fit(log))
    assert (system.input_labels, system.state_labels, system.dt) == (["FIC-1_PV", "d"], ["y", "d[-1]"], 5)
    assert np.ravel(control.dcgain(system)) == pytest.approx([2.5, -1.5])
    assert np.ravel(system(2j)) == pytest.approx([0.5 / (2j - 0.8), -0.3 / (2j - 0.8) / 2j])


def test_a_tank_below_its_overflow_is_linearised_without_it():
    tank = Physics("q - 0.2 * h - sqrt(max(h - 2, 0))")
    system = to_control(Plant({"h": tank}, substeps=4).as_designed({"h": 1.0, "q": 0.2}))
    np.testing.assert_allclose([system.A.item(), system.B.item()], [np.exp(-0.2), 5 * (1 - np.exp(-0.2))], rtol=1e-6)


def test_a_point_where_the_model_is_not_defined_is_refused():
    model = Plant({"y": Physics("log(u)", algebraic=True)}).as_designed({"u": 1.0, "y": 0.0})
    with pytest.raises(CalandriaError, match="a slope of 'y' is not finite"):
        to_control(model, at={"u": -1})
