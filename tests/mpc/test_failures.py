"""The failure contract."""

import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.mpc.planning.condensing import Condenser
from calandria.mpc.planning.qp import QuadraticProgramme
from calandria.plants import Plant
from calandria.subnets import CalandriaError, Physics
from hypothesis import given
from hypothesis import strategies as st

REST = {"u": 0.0, "d": 0.0, "y": 15.0}
LIMITED = {"mv": {"u": MV(low=-1, high=1, max_move=0.2)}, "cv": {"y": CV(setpoint=16)}}
NOISY = {"steps": 120, "noise": {"y": 0.01}, "start": REST}
readings = st.floats() | st.floats(-20, 20) | st.sampled_from([None, "Bad", 10**400])


@pytest.fixture(scope="module", params=[{}, {"solver": "realtime"}, {"solver": "ipopt"}, {"cost": "u^2 + d"}], ids=str)
def any_controller(linear_model, request):
    return Controller(linear_model, **LIMITED, **request.param)


@pytest.fixture
def controller(linear_model):
    return Controller(linear_model, **LIMITED)


@given(st.lists(st.tuples(readings, readings, readings), min_size=1, max_size=5))
def test_any_readings_give_a_safe_move_and_good_ones_recover(any_controller, faults):
    any_controller.reset()
    y, held = 15.0, any_controller.step(REST).inputs["u"]
    for fault in [*faults, *[None] * 5]:
        y = 3 + 0.8 * y + 0.5 * held
        given = dict(zip("ydu", fault or (y, 0, held), strict=True))
        move = any_controller.step(given)
        origin = held if any(note.startswith("'u' ") and "used" in note for note in move.notes) else given["u"]
        held = move.inputs["u"]
        assert max(-1, origin - 0.2) - 1e-12 <= held <= min(1, origin + 0.2) + 1e-12
    assert move.status in ("ok", "outside training data")


@given(readings, readings, readings)
def test_even_the_first_step_answers(any_controller, y, d, u):
    any_controller.reset()
    move = any_controller.step({"y": y, "d": d, "u": u})
    assert -1 <= move.inputs["u"] <= 1 or ("limit given up" in move.status and abs(move.inputs["u"] - u) < 0.21)


@pytest.mark.parametrize("value", [np.nan, np.inf, "Bad", None, -9999, 1.5])
def test_a_bad_input_reading_is_replaced_by_the_last_command(controller, value):
    first = controller.step(pd.Series(REST))
    move = controller.step({"u": value, "d": 0, "y": first.prediction["y"][1]})
    assert (move.status, move.inputs["u"]) == ("bad sensor", pytest.approx(first.prediction["u"][1], abs=0.01))
    assert move.notes[0].endswith("last command used")


@pytest.mark.parametrize(
    ("signal", "fault"), [("y", "missing"), ("y", "infinite"), ("y", 5), ("y", 1e9), ("d", 30), ("d", "missing")]
)
def test_one_bad_reading_moves_nothing_and_the_next_is_normal(controller, linear_model, signal, fault):
    clean = closed_loop(controller, linear_model, **NOISY)
    loop = closed_loop(controller, linear_model, faults={signal: {60: fault, 61: "ok"}}, **NOISY)
    assert (loop.signals["u"] - clean.signals["u"]).abs().max() < 0.01
    assert loop.steps["status"].ne("ok").to_numpy().nonzero()[0].tolist() == [60]
    assert loop.steps["notes"].iloc[60].startswith(repr(signal))


def test_a_leap_that_lasts_is_believed(controller, linear_model):
    loop = closed_loop(controller, linear_model, faults={"y": {40: 1.5}}, **NOISY)
    assert loop.steps["status"].ne("ok").to_numpy().nonzero()[0].tolist() == [40]
    assert loop.signals["y"].iloc[-1] == pytest.approx(14.5, abs=0.05)


def test_a_sensor_that_drops_to_its_rail_is_never_believed(controller, linear_model):
    y, held, rng, statuses = 15.0, 0.0, np.random.default_rng(0), []
    for step in range(100):
        move = controller.step({"u": held, "d": 0, "y": 0 if 40 <= step < 90 else y + 0.01 * rng.normal()})
        y, held = 3 + 0.8 * y + 0.5 * move.inputs["u"], move.inputs["u"]
        statuses.append(move.status)
        assert step < 30 or abs(y - 16) < 0.1
    assert statuses == ["ok"] * 40 + ["bad sensor"] * 50 + ["ok"] * 10


def test_a_reading_is_frozen_only_where_the_model_expects_movement(controller, linear_model):
    options = NOISY | {"steps": 160, "faults": {"y": {40: "frozen", 140: "ok"}}, "setpoints": {"y": {80: 15}}}
    loop = closed_loop(controller, linear_model, **options)
    bad = loop.steps["status"].eq("bad sensor").to_numpy().nonzero()[0]
    assert 80 < bad[0] < 88
    assert bad.tolist() == list(range(bad[0], 140))
    assert "'y' is frozen" in loop.steps["notes"].iloc[bad[0]]
    assert loop.signals["y"].iloc[130] == pytest.approx(15, abs=0.1)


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


def test_restored_in_a_new_process_it_makes_the_same_moves(linear_model, tmp_path):
    controller = Controller(linear_model, **LIMITED)
    closed_loop(
        controller, linear_model, **NOISY | {"gain": 1.2, "changes": {"y": {"approach": {5: 8}, "weight": {9: 3}}}}
    )
    controller.step(REST | {"y": 16, "u": 0.3}, setpoints={"y": [16, 16, 15.5]}, forecasts={"d": [0, 0, 0.2, 0.4]})
    controller.save(tmp_path / "state")
    linear_model.save(tmp_path / "model.cal")
    steps = '[controller.step({"u": None, "d": 0, "y": y}, late={"y": (16.1, 30)}).inputs for y in (16.02, 15.9)]'
    script = f"""
import json
from calandria.mpc import CV, MV, Controller
from calandria.plants import load
controller = Controller(load("model.cal"), **{LIMITED!r})
controller.restore("state")
print(json.dumps({steps}))"""
    # With no PATH, there is no C compiler.
    run = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(run.stdout) == eval(steps, {"controller": controller})

    with pytest.raises(CalandriaError, match="another model, variables or horizon"):
        Controller(linear_model, horizon=7, **LIMITED).restore(tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:-100])
    with pytest.raises(CalandriaError, match="damaged"):
        controller.restore(tmp_path / "state")


def test_a_short_soak(water, water_nets):
    soak = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "soak.py"))["soak"]
    mv = {"v": MV(low=45, high=55, max_move=1), "N2": MV(low=79, high=84, max_move=0.5)}
    cv = {"T2": CV(setpoint=65, low=61, high=68, rank=2), "L2": CV(setpoint=0.8, low=0.2, high=1.4)}
    result = soak(Controller(water_nets, mv=mv, cv=cv), water, 800, 0, lambda _: None)
    assert min(result["statuses"][status] for status in ("ok", "bad sensor", "limit given up")) > 50
    assert result["last status"] == "ok"
    assert max(result["last errors"].values()) < 0.2
