import re

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, PI, Controller, PILoops, closed_loop, mismatch
from calandria.plants import Plant
from calandria.subnets import ARX, CalandriaError, Dense, Physics, StateSpace
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

PLANT = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)})
REST = {"u": 0.0, "d": 0.0, "y": 15.0}
LIMITED = {"mv": {"u": MV(low=-1, high=1, max_move=0.2)}, "cv": {"y": CV(setpoint=16)}}


@pytest.fixture(scope="module")
def model(linear_model):
    return linear_model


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
        controller.applied({"u": log["u"][t]})
        expected = log["y"][t + 1] + 0.5 * (move.inputs["u"] - log["u"][t])
        np.testing.assert_allclose(move.prediction["y"][:2], [log["y"][t], expected], atol=1e-8)


def test_at_rest_on_its_setpoint_it_does_not_move(model):
    move = Controller(model, **LIMITED).step(REST, setpoints={"y": 15})
    assert move.inputs == {"u": pytest.approx(0, abs=1e-8)}
    assert (move.status, move.notes, move.prediction.shape) == ("ok", (), (15, 3))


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
    assert (move.status, move.inputs["u"]) == ("limit given up", pytest.approx(1))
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


def test_limits_that_no_input_can_affect_are_let_be_but_such_a_setpoint_is_refused():
    model = Plant({"a": Physics("u - a"), "b": Physics("d - b")}).as_designed(dict.fromkeys("udab", 1.0))
    controller = Controller(model, mv={"u": MV()}, cv={"a": CV(setpoint=2), "b": CV(high=5)})
    assert closed_loop(controller, model, steps=40).signals["a"].iloc[-1] == pytest.approx(2, abs=1e-3)
    with pytest.raises(CalandriaError, match="No manipulated input affects 'b'"):
        Controller(model, mv={"u": MV()}, cv={"a": CV(setpoint=2), "b": CV(setpoint=5)})


def test_twenty_input_lags_need_no_hand_built_states(levels):
    u = levels(np.random.default_rng(0), 500, hold=3)
    model = Plant({"y": ARX(["u"], lags=20, feedback=0)}).fit(
        pd.DataFrame({"u": u, "y": lfilter([0] + [0.1] * 20, 1, u)})
    )
    loop = closed_loop(Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=0.5)}), model, steps=120)
    np.testing.assert_allclose(loop.signals.iloc[-1], [0.25, 0.5], atol=1e-3)


@pytest.mark.parametrize(
    "block", [ARX(["u"], lags=2), Dense(["u"], hidden=2), StateSpace(["u"], states=2, refine=False)]
)
def test_switched_on_with_a_biased_model_it_does_not_bump(linear_log, block):
    model = Plant({"y": block}).fit(linear_log(noise=0.02).assign(d=0), restarts=1, iterations=3)
    controller = Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=16)})
    for _ in range(3):
        assert controller.step({"u": -0.4, "y": 16}).inputs["u"] == pytest.approx(-0.4, abs=1e-6)


def test_switched_on_mid_transient_it_soon_knows_the_truth(model):
    run = model.simulate(pd.DataFrame({"u": [1.0] * 5, "d": 0.0}), initial={"y": 13})
    controller = Controller(model, mv={"u": MV(manual=True)}, cv={"y": CV(setpoint=13)})
    moves = [controller.step(row) for _, row in run.iterrows()]
    assert moves[-1].prediction["y"].iloc[-1] == pytest.approx(17.5, abs=0.3)


def test_a_limit_that_binds_only_at_the_last_step_is_respected():
    model = Plant({"x": Physics("u")}).as_designed({"x": 1.0, "u": 1.0})
    controller = Controller(model, mv={"u": MV(scale=1)}, cv={"x": CV(high=9.5, scale=1)}, horizon=10, moves=1)
    assert controller.step({"x": 0, "u": 1}).inputs["u"] == pytest.approx(0.95, abs=1e-4)


def test_a_previewed_setpoint_and_a_forecast_are_met_on_time(model):
    controller = Controller(model, mv={"u": MV(move_weight=1e-6)}, cv={"y": CV(setpoint=15)}, horizon=12, moves=12)
    first = controller.step(REST, setpoints={"y": [15] * 5 + [16]}, forecasts={"d": [0, 0, 0, 1]})
    np.testing.assert_allclose(first.prediction["y"], [15] * 5 + [16] * 8, atol=1e-3)
    np.testing.assert_allclose(first.prediction["u"][3:6], [0, 2.6, 1], atol=1e-2)
    second = controller.step(REST | first.inputs)  # both stay in force, a sample nearer
    np.testing.assert_allclose(second.prediction[:-1], first.prediction[1:], atol=1e-2)
    scenario = {"steps": 40, "setpoints": {"y": {10: 16}}, "disturbances": {"d": {25: 1}}, "start": REST}
    assert closed_loop(controller, model, preview=True, **scenario).summary.loc["y", "rmse"] < 1e-3


def test_an_approach_time_gives_that_exponential(model):
    controller = Controller(model, mv={"u": MV(move_weight=1e-6)}, cv={"y": CV(setpoint=16, approach="10s")})
    loop = closed_loop(controller, model, steps=40, start=REST)
    np.testing.assert_allclose(loop.signals["y"], 16 - np.exp(-np.arange(40) / 10), atol=2e-3)


def test_a_zone_is_left_alone_and_then_defended(model):
    controller = Controller(model, mv={"u": MV()}, cv={"y": CV(low=14, high=16)})
    loop = closed_loop(controller, model, steps=120, start=REST, disturbances={"d": {5: 0.4, 60: 1}})
    assert loop.moves["u"][:60].abs().max() < 1e-6
    assert loop.signals["y"].min() == pytest.approx(14, abs=1e-3)


@pytest.mark.parametrize("solver", ["sqp", "realtime", "ipopt"])
def test_settings_change_at_any_step_as_if_it_had_been_built_so(model, solver):
    changes = {"u": {"low": -0.1, "high": 0.3, "max_move": 0.25, "move_weight": 3}, "y": {"weight": 4, "high": 15.6}}
    changed = Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=15)}, solver=solver)
    changed.step(REST)
    built = Controller(model, mv={"u": MV(**changes["u"])}, cv={"y": CV(setpoint=16, **changes["y"])})
    ours, theirs = changed.step(REST, changes=changes, setpoints={"y": 16}), built.step(REST)
    np.testing.assert_allclose(ours.prediction, theirs.prediction, atol=1e-3)
    assert theirs.prediction[["u", "y"]].max().tolist() == pytest.approx([0.3, 15.6], abs=1e-3)
    with pytest.raises(CalandriaError, match="above high"):
        changed.step(REST, changes={"y": {"weight": 9}, "u": {"low": 5}}, setpoints={"y": 12})
    assert (changed.cv["y"].weight, changed.setpoints) == (4, {"y": 16})


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
def test_an_input_in_manual_is_left_alone_the_other_takes_over_and_it_returns_without_a_bump(model, solver):
    controller = Controller(model, mv={"u": MV(low=-1, high=1), "d": MV()}, cv={"y": CV(setpoint=15)}, solver=solver)
    readings = dict(REST)
    for step in range(60):
        readings["u"] = 0.6 if step else 0  # the operator's move
        move = controller.step(readings, changes={"u": {"manual": step < 59}})
        assert move.inputs["u"] == pytest.approx(readings["u"], abs=1e-3 * (step == 59))
        readings = {"y": 3 + 0.8 * readings["y"] + 0.3 - 0.3 * readings["d"], **move.inputs}
    assert (readings["y"], readings["d"]) == pytest.approx((15, 1), abs=1e-3)


def test_an_output_in_manual_is_let_go(model):
    options = {
        "steps": 90,
        "start": REST,
        "disturbances": {"d": {5: 1}},
        "changes": {"y": {"manual": {0: True, 40: False}}},
    }
    loop = closed_loop(
        Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=15, low=14.9, approach=5)}), model, **options
    )
    assert loop.moves["u"][:40].abs().max() < 1e-6
    assert loop.signals["y"].iloc[-1] == pytest.approx(15, abs=1e-3)


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
@pytest.mark.parametrize("ranks", [(1, 2, 3), (2, 1, 3), (2, 3, 1)])
def test_limits_that_conflict_give_way_by_rank_and_are_named(ranks, solver):
    blocks = {"a": Physics("u - a"), "b": Physics("30 * u - b"), "c": Physics("0.1 * u - c")}
    model = Plant(blocks).as_designed(dict.fromkeys("uabc", 1.0))
    limits = {"a": {"high": 1}, "b": {"low": 60}, "c": {"low": 0.3}}  # u <= 1, u >= 2 and u >= 3
    cv = {name: CV(**limits[name], rank=rank, scale=1) for name, rank in zip(limits, ranks, strict=True)}
    loop = closed_loop(Controller(model, mv={"u": MV(low=0, high=5)}, cv=cv, solver=solver), model, steps=25)
    expected = {(1, 2, 3): 1, (2, 1, 3): 2, (2, 3, 1): 3}[ranks]
    assert loop.signals["u"].iloc[-1] == pytest.approx(expected, rel=2e-3)
    assert loop.steps["status"].iloc[-1] == "limit given up"
    given_up = dict(re.findall(r"'(\w)' is predicted to pass a limit by ([\d.]+)", loop.steps["notes"].iloc[-1]))
    breaches = {"a": expected - 1, "b": 60 - 30 * expected, "c": 0.3 - 0.1 * expected}
    assert {n: float(v) for n, v in given_up.items()} == pytest.approx(
        {n: v for n, v in breaches.items() if v > 0.01}, rel=0.2
    )


@given(size=st.sampled_from([1e-6, 1e3, 1e7]), zero=st.sampled_from([0, 300]), of=st.sampled_from(["u", "y"]))
def test_default_tuning_is_the_same_in_any_units(model, linear_log, size, zero, of):
    def run(size, zero):
        log = linear_log(noise=0.02)
        model = PLANT.fit(log.assign(**{of: size * (log[of] + zero)}))
        target = size * (16 + zero) if of == "y" else 16
        loop = closed_loop(Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=target)}), model, steps=15, gain=1.3)
        return loop.signals[of] / size - zero

    np.testing.assert_allclose(run(size, zero), run(1, 0), atol=1e-4)


@pytest.mark.parametrize(("time", "delay"), [(0.3, 1), (5, 1), (60, 1), (10, 25)])
def test_default_tuning_suits_quick_and_slow_plants_even_with_a_wrong_model(levels, time, delay):
    pole, span, rng = np.exp(-1 / time), int(3 * time + 3 * delay), np.random.default_rng(0)
    u = levels(rng, 30 * span, hold=span // 2)
    log = pd.DataFrame({"u": u, "y": lfilter([0] * delay + [1 - pole], [1, -pole], u)})
    model = Plant({"y": ARX({"u": [delay]}, feedback=1)}).fit(log)
    controller = Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=0.3)})
    for loop in mismatch(controller, steps=3 * span + 20, start={"u": 0}).values():
        assert loop.signals["y"].max() < 0.3 * 1.4
        assert loop.signals["u"].max() < 0.3 * 3
        assert (loop.signals["y"][2 * span + 10 :] - 0.3).abs().max() < 0.3 * 0.05


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda m: Controller(m, mv={"U": MV()}, cv=LIMITED["cv"]), "Did you mean 'u'"),
        (lambda m: Controller(m, mv=LIMITED["mv"], cv={"u": CV(setpoint=1)}), "not an output"),
        (lambda m: Controller(m, mv={"u": (0, 1)}, cv=LIMITED["cv"]), r"MV\("),
        (lambda m: Controller(m.plant, **LIMITED), "Call fit"),
        (lambda m: Controller(m, horizon=10**6, **LIMITED), "horizon"),
        (lambda m: Controller(m, horizon=5, moves=6, **LIMITED), "moves"),
        (lambda m: Controller(m, cost="2 * U", **LIMITED), "Did you mean 'u'"),
        (lambda m: Controller(m, budget=0, **LIMITED), "budget"),
        (lambda m: Controller(m, **LIMITED).step(REST, changes={"u": {"hihg": 1}}), "Did you mean 'high'"),
        (lambda m: Controller(m, **LIMITED).step(REST, changes={"u": {"price": 1}}), "build the controller with one"),
        (lambda m: Controller(m, **LIMITED).step(REST, forecasts={"u": [1, 2]}), "not a measured disturbance"),
        (lambda m: Controller(m, **LIMITED).step(REST, setpoints={"y": [15, np.nan]}), "finite"),
        (lambda m: Controller(m, **LIMITED).step(REST, late={"y": 15}), "with its age"),
        (lambda m: closed_loop(Controller(m, **LIMITED), m, faults={"y": {3: "frozn"}}), "Did you mean 'frozen'"),
        (lambda m: closed_loop(Controller(m, **LIMITED), lambda x, u: x), "'u' is not in start"),
        (lambda m: CV(approach="soon"), "approach"),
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
