"""Readings of any value, and solvers that fail."""

import signal
import sys
import time

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.mpc.planning.condensing import Condenser
from calandria.mpc.planning.qp import QuadraticProgramme
from calandria.plants import Plant
from calandria.subnets import Physics
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from soak import soak

REST = {"u": 0.0, "d": 0.0, "y": 15.0}
LIMITED = {"mv": {"u": MV(low=-1, high=1, max_move=0.2)}, "cv": {"y": CV(setpoint=16)}}
NOISY = {"steps": 120, "noise": {"y": 0.01}, "start": REST}
readings = st.floats() | st.floats(-20, 20) | st.sampled_from([None, "Bad", 10**400])


@pytest.fixture(scope="module", params=[{}, {"solver": "realtime"}, {"solver": "ipopt"}, {"cost": "u^2 + d"}], ids=str)
def any_controller(linear_model, request):
    return Controller(linear_model, **LIMITED, **request.param)


@pytest.fixture(scope="module")
def two_outputs():
    blocks = {"y": Physics("0.2 * (15 + 2.5 * u - y)"), "z": Physics("0.3 * (u - z)")}
    return Plant(blocks).as_designed(pd.DataFrame({"u": [-1.0, 1.0], "y": [12.5, 17.5], "z": [-1.0, 1.0]}))


@pytest.fixture
def controller(linear_model):
    return Controller(linear_model, **LIMITED)


@given(st.lists(st.tuples(readings, readings, readings), min_size=1, max_size=5))
def test_any_readings_give_a_safe_move_and_good_ones_recover(any_controller, faults):
    any_controller.reset()
    y, held = 15.0, any_controller.step(REST).writes["u"]
    for fault in [*faults, *[None] * 12]:
        y = 3 + 0.8 * y + 0.5 * held
        move = any_controller.step(dict(zip("ydu", fault or (y, 0, held), strict=True)))
        before, held = held, move.writes.get("u", held)
        assert max(-1, before - 0.2) - 1e-12 <= held <= min(1, before + 0.2) + 1e-12
    assert (move.status, move.mode) == ("ok", "on")


@given(readings, readings, readings)
def test_even_the_first_step_answers(any_controller, y, d, u):
    any_controller.reset()
    move = any_controller.step({"y": y, "d": d, "u": u})
    assert abs(move.writes["u"] - u) < 0.21 if move.writes else "bad sensor" in move.status


@pytest.mark.parametrize("value", [np.nan, np.inf, "Bad", None, -9999])
def test_a_bad_input_reading_is_replaced_by_the_last_command(controller, value):
    first = controller.step(pd.Series(REST))
    move = controller.step({"u": value, "d": 0, "y": first.prediction["y"][1]})
    assert (move.status, move.inputs["u"]) == ("bad sensor", pytest.approx(first.prediction["u"][1], abs=0.01))
    assert move.notes[0].endswith("last command used")


@pytest.mark.parametrize(
    ("name", "fault"), [("y", "missing"), ("y", "infinite"), ("y", 5), ("y", 1e9), ("d", 30), ("d", "missing")]
)
def test_one_bad_reading_moves_nothing_and_the_next_is_normal(controller, linear_model, name, fault):
    clean = closed_loop(controller, linear_model, **NOISY)
    loop = closed_loop(controller, linear_model, faults={name: {60: fault, 61: "ok"}}, **NOISY)
    assert (loop.signals["u"] - clean.signals["u"]).abs().max() < 0.01
    assert loop.steps["status"].ne("ok").to_numpy().nonzero()[0].tolist() == [60]
    assert loop.steps["notes"].iloc[60].startswith(repr(name))


def test_a_leap_that_lasts_is_believed_from_its_second_sample(controller, linear_model):
    loop = closed_loop(controller, linear_model, faults={"y": {40: 1.5}}, **NOISY)
    assert loop.events[["step", "kind"]].to_numpy().tolist() == [[40, "notice"]]
    assert loop.moves["u"].iloc[41] < -0.1 < loop.moves["u"].iloc[40]
    assert loop.signals["y"].iloc[-1] == pytest.approx(14.5, abs=0.05)


def test_a_sensor_that_drops_to_zero_is_bridged_then_waited_for_and_control_resumes(controller, linear_model):
    loop = closed_loop(controller, linear_model, faults={"y": {40: "zero", 90: "ok"}}, **NOISY)
    assert (
        loop.steps["status"].tolist() == ["ok"] * 40 + ["bad sensor"] * 5 + ["standby, bad sensor"] * 45 + ["ok"] * 30
    )
    assert (loop.signals["y"].iloc[30:] - 16).abs().max() < 0.1


def test_a_reading_without_noise_is_frozen_only_where_the_model_expects_movement(controller, linear_model):
    scenario = {"steps": 200, "faults": {"y": {40: "frozen", 140: "ok"}}, "setpoints": {"y": {80: 15}}, "start": REST}
    loop = closed_loop(controller, linear_model, **scenario)
    bad = loop.steps["status"].str.contains("bad sensor").to_numpy().nonzero()[0]
    assert 80 < bad[0] < 88
    assert bad.tolist() == list(range(bad[0], 140))
    assert "'y' is frozen" in loop.steps["notes"].iloc[bad[0]]
    assert loop.signals["y"].iloc[-1] == pytest.approx(15, abs=0.01)


@pytest.mark.parametrize("shown", [lambda ys: round(ys[-1] * 4) / 4, lambda ys: ys[(len(ys) - 1) // 4 * 4]])
def test_a_coarse_or_slow_sensor_is_not_frozen(controller, shown):
    ys, held = [15.0], 0.0
    for step in range(150):
        move = controller.step({"u": held, "d": 0, "y": shown(ys)}, setpoints={"y": 16 - step // 50 * 0.9})
        held = move.inputs["u"]
        ys.append(3 + 0.8 * ys[-1] + 0.5 * held)
        assert move.status == "ok"


def test_a_failed_qp_follows_the_last_plan_and_the_next_step_is_normal(linear_model, monkeypatch):
    controller = Controller(linear_model, moves=10, **LIMITED)
    first = controller.step(REST)
    with monkeypatch.context() as patch:
        patch.setattr(QuadraticProgramme, "solve", lambda *_, **__: None)
        failed = controller.step(first.inputs | {"d": 0, "y": first.prediction["y"][1]})
    assert (failed.status, failed.inputs["u"]) == ("solver failed", pytest.approx(first.prediction["u"][1]))
    assert controller.step(failed.inputs | {"d": 0, "y": first.prediction["y"][2]}).status == "ok"


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
def test_where_the_model_is_not_defined_it_holds_and_then_recovers(solver):
    model = Plant({"h": Physics("u - sqrt(h)")}).as_designed({"h": 1.0, "u": 1.0})
    controller = Controller(model, mv={"u": MV(low=0.5, high=2)}, cv={"h": CV(setpoint=1.5)}, solver=solver)
    move = controller.step({"h": -0.1, "u": 1})
    assert (move.inputs["u"], move.status) == (1, "prediction not finite")
    move = controller.step({"h": 1, "u": 1})
    assert (move.status, move.inputs["u"] > 1) == ("ok", True)


def test_it_stops_iterating_when_the_next_iteration_would_pass_the_budget(monkeypatch):
    model = Plant({"x": Physics("u^3 - x")}, substeps=20).as_designed({"x": 0.125, "u": 0.5})
    controller = Controller(model, mv={"u": MV(low=0, high=2)}, cv={"x": CV(setpoint=4)}, budget=100)
    assert controller.step({"x": 0.125, "u": 0.5}).iterations > 3
    now, gradient = [0.0], Condenser.gradient

    def slow(*arguments):
        now[0] += 30
        return gradient(*arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Condenser, "gradient", slow)
    controller.reset()
    move = controller.step({"x": 0.125, "u": 0.5})
    assert (move.status, now[0]) == ("out of time", 60)
    assert 0.5 < move.inputs["u"] <= 2


def test_a_setpoint_far_outside_the_training_data_says_so(controller):
    move = controller.step(REST, setpoints={"y": 1e4})
    assert (move.status, move.inputs["u"]) == ("outside training data", pytest.approx(0.2))
    assert "'y' heads for 1e+04" in move.notes[0]


@pytest.mark.parametrize("solver", ["sqp", "ipopt"])
def test_after_an_overflow_it_recovers_at_the_next_good_sample(solver):
    log = pd.DataFrame({"u": np.linspace(0, 1, 40), "x": np.linspace(1, 0, 40)})
    model = Plant({"x": Physics("exp(x * u) - 2 * x")}, dt=0.5).as_designed(log)
    controller = Controller(model, mv={"u": MV(low=0, high=10)}, cv={"x": CV(setpoint=0.6)}, horizon=20, solver=solver)
    for _ in range(3):
        move = controller.step({"x": 0.55, "u": 9}, mode="standby")
    assert move.status != "ok"
    x, u, statuses = 0.55, 0.2, []
    for step in range(40):
        move = controller.step({"x": x, "u": u}, mode="on" if step else "standby")
        statuses.append(move.status)
        u = move.writes.get("u", u)
        x = solve_ivp(lambda _, x, u: np.exp(x * u) - 2 * x, (0, 0.5), [x], args=(u,), rtol=1e-9).y[0, -1]
    assert set(statuses) == {"ok"}
    assert u == pytest.approx(np.log(1.2) / 0.6, abs=1e-3)


@pytest.mark.parametrize(("curve", "speed"), [("speed^2 / 30", 600**0.5), ("5 * sqrt(speed)", 16)])
def test_a_pump_that_is_off_and_has_no_usable_slope_there_is_started(curve, speed):
    model = Plant({"head": Physics(f"({curve} - head) / 5")}).as_designed({"speed": 15.0, "head": 15.0})
    controller = Controller(model, mv={"speed": MV(low=0, high=30)}, cv={"head": CV(setpoint=20)})
    loop = closed_loop(controller, model, steps=60, start={"speed": 0, "head": 0})
    assert loop.signals["speed"].iloc[-1] == pytest.approx(speed, abs=0.01)


@given(weight=st.sampled_from([0, 1e-12, 1e-8]), ranks=st.permutations([1, 1, 2]), low=st.floats(15.5, 17))
def test_limits_alone_are_solved_where_moves_cost_nothing(two_outputs, weight, ranks, low):
    cv = {"y": CV(low=low, rank=ranks[0]), "z": CV(high=1, rank=ranks[1])}
    controller = Controller(two_outputs, mv={"u": MV(low=-1, high=1, max_move=0.1, move_weight=weight)}, cv=cv)
    loop = closed_loop(controller, two_outputs, steps=30, start={"u": 0})
    assert set(loop.steps["status"]) <= {"ok", "limit given up"}
    assert loop.signals["y"].iloc[-1] > low - 0.01


@pytest.mark.skipif(sys.platform == "win32", reason="it has no interval timer")
def test_an_interrupt_during_ipopt_is_not_swallowed(linear_model):
    controller = Controller(linear_model, solver="ipopt", horizon=60, budget=100, **LIMITED)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)

    def steps_until_after(seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            controller.step(REST)
        time.sleep(1)

    try:
        for seconds in np.linspace(0.01, 0.03, 8):
            with pytest.raises(KeyboardInterrupt):
                steps_until_after(seconds)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_a_short_soak(water, water_nets):
    mv = {"v": MV(low=45, high=55, max_move=1), "N2": MV(low=79, high=84, max_move=0.5)}
    cv = {"T2": CV(setpoint=65, low=61, high=68, rank=2), "L2": CV(setpoint=0.8, low=0.2, high=1.4)}
    result = soak(Controller(water_nets, mv=mv, cv=cv), water, 800, 0, lambda _: None)
    assert min(result["statuses"][status] for status in ("ok", "bad sensor", "limit given up")) > 50
    assert result["last status"] == "ok"
    assert max(result["last errors"].values()) < 0.2
