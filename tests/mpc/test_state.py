"""Restarts: what the operator set, what the project says, and what was learned."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from calandria.mpc import CV, MV, Controller, SoftSensor, closed_loop
from calandria.plants import Plant, load
from calandria.subnets import ARX, CalandriaError

DATA = Path(__file__).parents[1] / "data"
REST = {"u": 0.0, "d": 0.0, "y": 15.0}
LIMITED = {"mv": {"u": MV(low=-1, high=1, max_move=0.2)}, "cv": {"y": CV(setpoint=16)}}
NOISY = {"steps": 120, "noise": {"y": 0.01}, "start": REST}


@pytest.fixture
def saved(linear_model, tmp_path):
    """After an operator has narrowed a bound and moved the setpoint."""
    controller = Controller(linear_model, **LIMITED)
    assert controller.step(REST, changes={"u": {"high": 0.1}}, setpoints={"y": 17}).writes == {"u": pytest.approx(0.1)}
    controller.save(tmp_path / "state", time="12:00")
    return tmp_path / "state"


def test_the_operators_settings_outlast_a_restart(linear_model, saved):
    controller = Controller(linear_model, **LIMITED)
    assert controller.restore(saved) == "12:00"
    assert (controller.mv["u"].high, controller.setpoints) == (0.1, {"y": 17})
    assert controller.step(REST | {"u": 0.1, "y": 15.05}).notes == ()


def test_an_edit_of_the_project_wins_and_is_noted(linear_model, saved):
    controller = Controller(linear_model, mv=LIMITED["mv"], cv={"y": CV(setpoint=14)})
    controller.restore(saved)
    assert (controller.mv["u"].high, controller.setpoints) == (0.1, {"y": 14})
    move = controller.step(REST | {"u": 0.1, "y": 15.05})
    assert move.notes == ("the project has been edited: setpoint of 'y' is 14, and was 17",)
    assert move.writes == {"u": pytest.approx(-0.1)}


def test_an_operators_limit_that_the_edited_project_forbids_is_dropped_and_named(linear_model, saved):
    controller = Controller(linear_model, mv={"u": MV(low=0.3, high=1, max_move=0.2)}, cv=LIMITED["cv"])
    controller.restore(saved)
    assert (controller.mv["u"].limits, controller.setpoints) == ((0.3, 1), {"y": 17})
    assert "bad setting" in controller.step(REST | {"u": 0.1}).status


def test_a_new_model_keeps_the_operators_limits(linear_log, saved):
    controller = Controller(Plant({"y": ARX(["u", "d"], lags=3)}).fit(linear_log(noise=0.01)), **LIMITED)
    controller.restore(saved)
    move = controller.step(REST | {"u": 0.1, "y": 15.05})
    assert move.writes == {"u": pytest.approx(0.1)}
    assert "the estimate starts again" in move.notes[0]


def test_a_valve_that_was_moved_meanwhile_is_taken_over_where_it_is(linear_model, saved):
    controller = Controller(linear_model, **LIMITED)
    controller.restore(saved)
    moves = [controller.step(REST | {"u": -0.8}) for _ in range(2)]
    assert [move.writes for move in moves] == [{}, {"u": pytest.approx(-0.6)}]


def test_a_doubt_and_the_mode_outlast_a_restart(controlling, drive, tmp_path):
    first, second = controlling(), controlling()
    drive(first, 40, sensor=lambda t, y: y + 20 * (t > 20))
    first.switch("standby")
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    assert second.mode == "standby"
    assert second.step({"y": 80, "u": 50, "d": 20}, mode="on").status == "standby, bad sensor"


def test_states_of_format_1_go_on_as_they_did_in_0_1_0():
    """The expected values are those that release gave for these readings."""
    model, readings = load(DATA / "format-1.cal"), {"u": -0.03862387481901724, "d": 0.0, "y": 15.03069360299935}
    controller = Controller(model, mv=LIMITED["mv"], cv={"y": CV(setpoint=15)}, horizon=12)
    assert controller.restore(DATA / "format-1-controller.state") == "290"
    assert (controller.mv["u"].high, controller.cv["y"].weight) == (0.8, 2)
    assert controller.step(readings).writes == {"u": pytest.approx(0.006660203712495968, abs=1e-6)}
    sensor = SoftSensor(model)
    sensor.restore(DATA / "format-1-sensor.state")
    expected = {"y": 15.028600114820948, "slow": 14.998503296632318, "echo": 14.781003088074103}
    values = sensor.step(readings).values
    assert {name: values[name] for name in expected} == pytest.approx(expected)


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

    with pytest.raises(CalandriaError, match="not saved by a controller of these inputs"):
        Controller(linear_model, mv={"d": MV()}, cv=LIMITED["cv"]).restore(tmp_path / "state")
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:-100])
    with pytest.raises(CalandriaError, match="damaged"):
        controller.restore(tmp_path / "state")
