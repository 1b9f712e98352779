"""Late results, missed samples and raw tags, against a controller that was given everything in order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, advise, closed_loop
from calandria.plants import Plant
from calandria.subnets import ARX, Physics
from hypothesis import given
from hypothesis import strategies as st

VARIABLES = {"mv": {"u": MV(manual=True)}, "cv": {"y": CV(setpoint=16)}}


@pytest.fixture(scope="module")
def pair(linear_model):
    return Controller(linear_model, **VARIABLES), Controller(linear_model, **VARIABLES)


@given(taken=st.integers(1, 110), delay=st.integers(0, 110))
def test_a_late_result_counts_as_if_it_had_come_on_time(pair, linear_log, taken, delay):
    rows, moves = linear_log(taken + delay + 3, gain=0.6)[: taken + delay + 1].to_dict("records"), []
    for controller, arrival in zip(pair, (taken, taken + delay), strict=True):
        controller.reset()
        for t, row in enumerate(rows):
            late = {"y": (rows[taken]["y"], t - taken)} if t == arrival else {}
            move = controller.step(row if not t else row | {"y": None}, late=late)
        moves.append(move)
    np.testing.assert_allclose(moves[0].prediction, moves[1].prediction, atol=1e-9)


def test_lab_results_alone_remove_the_offset(linear_model):
    controller = Controller(linear_model, mv={"u": MV()}, cv={"y": CV(setpoint=16)})
    loop = closed_loop(controller, linear_model, steps=500, gain=0.7, lab={"y": (20, 15)})
    assert abs(loop.signals["y"].iloc[30] - 16) > 0.2
    assert loop.signals["y"].iloc[-1] == pytest.approx(16, abs=1e-3)
    assert set(loop.steps["status"][15:]) == {"ok"}


def test_a_result_from_before_the_start_is_noted_and_not_used(pair):
    pair[0].reset()
    move = pair[0].step({"u": 0, "d": 0, "y": 15}, late={"y": (17, "1h")})
    assert (move.estimate["y"], "not used" in move.notes[0]) == (pytest.approx(15), True)


def test_missed_samples_are_waited_out(pair):
    for controller in pair:
        controller.reset()
        controller.step({"u": 0, "d": 0, "y": 15})
    for _ in range(4):
        pair[0].step({"u": 1, "d": 0})
    last = {"u": 1, "d": 0, "y": 16.5}
    np.testing.assert_allclose(pair[0].step(last).prediction, pair[1].step(last, elapsed=5).prediction)


def test_a_noise_free_ramp_leaves_no_innovation():
    model = Plant({"x": Physics("0.5 * u")}).as_designed({"x": 1.0, "u": 1.0})
    controller = Controller(model, mv={"u": MV(manual=True)}, cv={"x": CV(setpoint=0)}, horizon=5)
    for t in range(8):
        np.testing.assert_allclose(
            controller.step({"x": 3 + t, "u": 2}).prediction["x"], 3 + t + np.arange(6), atol=1e-9
        )


def test_a_hidden_state_is_found_from_a_wrong_start():
    plant = Plant({"x": Physics("0.1 * (u - x)", initial=0), "y": Physics("0.5 * (x - y)")})
    model = plant.as_designed({"u": 1.0, "y": 1.0})
    truth = model.simulate(pd.DataFrame({"u": [1.0] * 15}), initial={"x": 0.3, "y": 0})
    controller = Controller(model, mv={"u": MV(manual=True)}, cv={"y": CV(setpoint=0)}, adaptation=0)
    moves = [controller.step(row) for row in truth[["u", "y"]].to_dict("records")]
    assert moves[-1].estimate["x"] == pytest.approx(truth["x"].iloc[-1], abs=0.01)


def test_raw_tags_give_the_same_as_the_named_signals(linear_log):
    log = linear_log(60)
    signals = {"y": "TI-1.PV", "u": "rate(`FQ-2`)", "d": 'cumulative(2 * push) * (mode == "run")'}
    model = Plant({"y": ARX({"u": 1, "d": [2]}, feedback=1)}).fit(log)
    named, raw = (
        Controller(m, **VARIABLES) for m in (model, replace(model, plant=replace(model.plant, signals=signals)))
    )
    push, total = np.diff(log["d"] - log["d"][0], append=0) / 2, 100 + log["u"].cumsum().shift(fill_value=0)
    for t in range(30):
        ours = raw.step({"TI-1.PV": log["y"][t], "FQ-2": total[t], "push": push[t], "mode": "RUN"})
        theirs = named.step({"y": log["y"][t], "u": log["u"].shift()[t], "d": log["d"][t] - log["d"][0]})
        np.testing.assert_allclose(ours.prediction, theirs.prediction, atol=1e-9)


def test_advice_on_a_controllers_own_log_is_what_it_did(linear_model):
    controller = Controller(linear_model, mv={"u": MV(low=-1, high=1, max_move=0.1)}, cv={"y": CV(setpoint=15)})
    options = {"steps": 50, "start": {"u": 0, "d": 0}, "disturbances": {"d": {5: 1}}, "gain": 1.2}
    log = closed_loop(controller, linear_model, **options).signals
    advice = advise(controller, log)
    np.testing.assert_allclose(advice["u"], log["u"], atol=1e-6)
    # Operators may go outside the controller's bounds, and are believed.
    assert not advise(controller, log.assign(u=[0] * 10 + [1.8] * 40))["notes"].str.contains("far outside").any()
