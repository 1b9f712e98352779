import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, PI, Controller, PILoops, closed_loop
from calandria.mpc.solvers.qp import QuadraticProgramme
from calandria.plants import Plant
from calandria.subnets import ARX, CalandriaError, Physics
from hypothesis import given
from hypothesis import strategies as st

PLANT = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)})
REST = {"u": 0.0, "d": 0.0, "y": 15.0}
LIMITED = {"mv": {"u": MV(low=-1, high=1, max_move=0.2)}, "cv": {"y": CV(setpoint=16)}}


@pytest.fixture(scope="module")
def model(linear_log):
    return PLANT.fit(linear_log())


@pytest.mark.parametrize("gain", [0.35, 0.65])
def test_no_offset_with_a_gain_error_and_an_unmeasured_load(linear_log, gain):
    blind = Plant({"y": ARX(["u"], lags=1)}).fit(linear_log())
    controller = Controller(blind, mv={"u": MV()}, cv={"y": CV(setpoint=16)})
    loop = closed_loop(controller, PLANT.fit(linear_log(gain=gain)), steps=250, disturbances={"d": {50: 1}})
    assert abs(loop.signals["y"].iloc[56] - 16) > 0.1
    assert loop.signals["y"].iloc[-1] == pytest.approx(16, abs=1e-4)


def test_no_offset_on_an_integrating_level(levels):
    tank = Plant({"level": Physics("gain * u - load", params={"gain": 0.1, "load": 0.0})})
    log = pd.DataFrame({"u": levels(np.random.default_rng(0), 100)})
    log["level"] = 0.1 * log["u"].cumsum().shift(fill_value=0)
    model = tank.as_designed(log)
    controller = Controller(model, mv={"u": MV(low=-2, high=2)}, cv={"level": CV(setpoint=1)})
    loop = closed_loop(controller, model, steps=250, disturbances={"gain": 0.13, "load": {60: 0.05}})
    assert loop.signals["level"].iloc[-1] == pytest.approx(1, abs=1e-4)
    assert loop.signals["u"].iloc[-1] == pytest.approx(0.05 / 0.13, abs=1e-4)


def test_no_offset_on_the_evaporator(water, water_nets):
    mv, cv = {"v": MV(low=45, high=55), "N2": MV(low=78, high=85)}, {"T2": CV(setpoint=65.5), "L2": CV(setpoint=0.6)}
    loop = closed_loop(Controller(water_nets, mv=mv, cv=cv), water, noise={}, disturbances={"Tf": {40: 25}})
    np.testing.assert_allclose(loop.signals[["T2", "L2"]].iloc[-1], [65.5, 0.6], atol=1e-3)


def test_with_a_perfect_model_each_prediction_comes_true(model, linear_log):
    """An estimator that was off by one row would fail this on a moving record."""
    log = linear_log(seed=2)
    log = model.simulate(log[["u", "d"]])[:40]
    controller = Controller(model, **LIMITED)
    for t in range(len(log) - 1):
        # The present value of a manipulated input is the one held over the last sample.
        move = controller.step({"y": log["y"][t], "d": log["d"][t], "u": log["u"][max(t - 1, 0)]})
        expected = log["y"][t + 1] + 0.5 * (move.inputs["u"] - log["u"][t])
        np.testing.assert_allclose(move.prediction["y"][:2], [log["y"][t], expected], atol=1e-8)


def test_at_rest_on_its_setpoint_it_does_not_move(model):
    move = Controller(model, **LIMITED).step(REST, setpoints={"y": 15})
    assert move.inputs == {"u": pytest.approx(0, abs=1e-8)}
    assert (move.status, move.notes, move.prediction.shape) == ("ok", (), (31, 3))


def test_move_limits_hold_against_the_input_really_applied(model):
    controller = Controller(model, **LIMITED)
    assert controller.step(REST).inputs["u"] == pytest.approx(0.2)
    assert controller.step(REST | {"u": -0.7}).inputs["u"] == pytest.approx(-0.5)


def test_an_input_out_of_bounds_returns_at_its_move_limit(model):
    move = Controller(model, **LIMITED).step(REST | {"u": 2})
    assert move.inputs["u"] == pytest.approx(1.8)
    assert "'u' is out of bounds" in move.notes[0]


def test_a_soft_limit_beats_the_setpoint_over_the_whole_horizon(model):
    controller = Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=18, high=16)}, horizon=60, moves=5)
    assert controller.step(REST).prediction["y"].max() == pytest.approx(16, abs=1e-3)


def test_a_limit_that_cannot_be_met_is_named(model):
    controller = Controller(model, mv={"u": MV(low=-1, high=1)}, cv={"y": CV(low=20)})
    move = controller.step(REST)
    assert (move.status, move.inputs["u"]) == ("ok", pytest.approx(1))
    assert move.notes == ("'y' is predicted to pass a limit by 4.5",)


@pytest.mark.parametrize("lag", [0, 1, 30])
def test_dead_time(lag):
    log = pd.DataFrame({"u": np.random.default_rng(0).normal(size=200)})
    model = Plant({"y": ARX({"u": [lag]}, feedback=0)}).fit(log.assign(y=2 * log["u"].shift(lag)))
    variables = {"mv": {"u": MV()}, "cv": {"y": CV(setpoint=1)}}
    loop = closed_loop(Controller(model, horizon=45, **variables), model, steps=80, start={"u": 0})
    assert np.flatnonzero(loop.signals["y"].abs() > 1e-9)[0] == lag
    assert loop.signals["y"].iloc[-1] == pytest.approx(1, abs=1e-3)
    if lag > 20:
        with pytest.raises(CalandriaError, match="30 samples to reach 'y'"):
            Controller(model, horizon=20, **variables)


def test_a_hidden_state_is_controlled_through_the_estimator():
    plant = Plant({"x": Physics("0.5 * (u - x)", initial=0), "y": Physics("0.2 * (x - y)")})
    model = plant.as_designed(pd.DataFrame({"u": [-1.0, 1.0], "y": [-1.0, 1.0]}))
    loop = closed_loop(Controller(model, mv={"u": MV()}, cv={"x": CV(setpoint=1)}), model, steps=60, start={"x": 0.3})
    assert "x" not in loop.readings
    assert loop.signals["x"].iloc[-1] == pytest.approx(1, abs=0.01)


readings = st.floats() | st.floats(-20, 20) | st.sampled_from([None, "Bad"])


@given(st.lists(st.tuples(readings, readings), min_size=1, max_size=6))
def test_any_readings_give_a_safe_move_and_good_ones_recover(model, faults):
    controller, held = Controller(model, **LIMITED), 0.0
    for y, d in [(15, 0), *faults, *[(15, 0)] * 4]:
        move = controller.step({"y": y, "d": d, "u": held})
        assert max(-1, held - 0.2) <= move.inputs["u"] <= min(1, held + 0.2)
        held = move.inputs["u"]
    assert move.status == "ok"


def test_a_missing_reading_is_noted(model):
    controller = Controller(model, **LIMITED)
    with pytest.raises(CalandriaError, match="first step needs"):
        controller.step(REST | {"u": np.nan})
    controller.step(pd.Series(REST))
    move = controller.step({"u": np.nan, "d": 0})
    assert move.notes == ("no reading of 'u': last value used", "no reading of 'y'")
    assert 0.2 < move.inputs["u"] <= 0.4


def test_a_failed_qp_follows_the_last_plan_and_the_next_step_is_normal(model, monkeypatch):
    controller = Controller(model, moves=10, **LIMITED)
    first = controller.step(REST)
    with monkeypatch.context() as patch:
        patch.setattr(QuadraticProgramme, "solve", lambda *_, **__: None)
        failed = controller.step(first.inputs | {"d": 0, "y": first.prediction["y"][1]})
    assert (failed.status, failed.inputs["u"]) == ("solver failed", pytest.approx(first.prediction["u"][1]))
    assert controller.step(failed.inputs | {"d": 0, "y": first.prediction["y"][2]}).status == "ok"


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda m: Controller(m, mv={"U": MV()}, cv=LIMITED["cv"]), "Did you mean 'u'"),
        (lambda m: Controller(m, mv=LIMITED["mv"], cv={"u": CV(setpoint=1)}), "not an output"),
        (lambda m: Controller(m, mv={"u": (0, 1)}, cv=LIMITED["cv"]), r"MV\("),
        (lambda m: Controller(m.plant, **LIMITED), "Call fit"),
        (lambda m: Controller(m, horizon=10**6, **LIMITED), "horizon"),
        (lambda m: Controller(m, horizon=5, moves=6, **LIMITED), "moves"),
        (lambda m: MV(low=2, high=1), "above high"),
        (lambda m: MV(max_move=0), "positive"),
        (lambda m: CV(setpoint=np.nan), "finite"),
        (lambda m: Controller(m, **LIMITED).step({"y": 15, "u": 0}), "'d' is not among the readings"),
        (lambda m: Controller(m, **LIMITED).step(REST, setpoints={"Y": 1}), "Did you mean 'y'"),
        (lambda m: closed_loop(Controller(m, **LIMITED), m, disturbances={"u": 1}), "disturbance"),
        (lambda m: closed_loop(Controller(m, **LIMITED), m, steps=10, setpoints={"y": {50: 1}}), "0 to 9"),
        (lambda m: closed_loop(PILoops({"u": PI("y", 1, 5)}, dt=2, **LIMITED), m), "same dt"),
    ],
)
def test_mistakes_are_named(model, make, words):
    with pytest.raises(CalandriaError, match=words):
        make(model)


def test_a_closed_loop_is_the_plants_own_response_and_repeats_exactly(model):
    controller = Controller(model, **LIMITED)
    options = {"steps": 40, "noise": {"y": 0.1}, "disturbances": {"d": {10: 1}}, "start": REST}
    loop = closed_loop(controller, model, **options)
    pd.testing.assert_frame_equal(loop.signals, closed_loop(controller, model, **options).signals, check_exact=True)
    pd.testing.assert_frame_equal(model.simulate(loop.signals, warmup=1), loop.signals)
    assert (loop.readings["y"] - loop.signals["y"]).std() == pytest.approx(0.1, rel=0.3)
    assert loop.summary.loc["y", "rmse"] == pytest.approx(np.sqrt(((loop.signals["y"] - 16) ** 2).mean()))
    assert loop.summary.loc["u", "movement"] == pytest.approx(np.abs(np.diff(loop.signals["u"], prepend=0)).sum())


def test_pi_loops_follow_the_textbook_law(model):
    controller = PILoops({"u": PI("y", 0.4, 5)}, mv={"u": MV()}, cv={"y": CV(setpoint=15)}, dt=1)
    loop = closed_loop(controller, model, steps=100, setpoints={"y": {5: 16}}, start=REST)
    error = loop.setpoints["y"] - loop.signals["y"]
    np.testing.assert_allclose(loop.signals["u"], 0.4 * (error + error.cumsum() / 5), atol=1e-10)
    assert abs(error.iloc[-1]) < 1e-4
