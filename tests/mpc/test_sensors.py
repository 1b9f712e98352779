"""Transmitters that fail, and true readings that look as if they had."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, Controller, Fault, Reading, SoftSensor, closed_loop
from calandria.mpc.validation.readings import Instrument
from calandria.mpc.validation.sensors import Sensor
from calandria.plants import Plant
from calandria.subnets import ARX, Physics

FAILURES = {
    "at once": (lambda t, y: 0 if t >= 50 else y, Fault.IN_DOUBT),
    "in two steps": (lambda t, y: y if t < 50 else 31 if t == 50 else 0, Fault.IN_DOUBT),
    "through a filter": (lambda t, y: y * 0.6 ** max(t - 49, 0), Fault.IN_DOUBT),
    "with noise": (lambda t, y: 0.01 * abs(np.sin(t)) if t >= 50 else y, Fault.IN_DOUBT),
    "coarse": (lambda t, y: 0 if t >= 50 else round(2 * y) / 2, Fault.IN_DOUBT),
    "from the start": (lambda t, y: 0, Fault.IN_DOUBT),
    "frozen": (lambda t, y: 60.01 if t >= 50 else y, Fault.FROZEN),
    "flagged": (lambda t, y: Reading(y - 3 * (t >= 50), good=t < 50), Fault.BAD_QUALITY),
    "not updated": (lambda t, y: Reading(y, time=min(t, 50)), Fault.STALE),
    "lost": (lambda t, y: None if t >= 50 else y, Fault.MISSING),
}


@pytest.mark.parametrize("how", FAILURES)
def test_a_failed_transmitter_holds_its_input_and_is_named(controlling, drive, how):
    sensor, fault = FAILURES[how]
    run = drive(controlling(), sensor=sensor, load=lambda t: 8 * (t > 100))
    assert run["u"].between(49, 51).all()
    assert (run["mode"][60:] == "standby").all()
    assert [(event.signal, event.fault) for event in run["move"].iloc[-1].events if event.fault] == [("y", fault)]


def test_a_coarse_reading_is_frozen_only_if_it_has_shown_more_noise_than_a_flicker(controlling, drive):
    def run(quantum, frozen_from):
        def sensor(t, y):
            return 60 if t >= frozen_from else quantum * round(y / quantum)

        return drive(controlling(), 300, sensor=sensor, load=lambda t: 3 * (t // 40 % 2) * (frozen_from > 300))

    assert "'y' is frozen" in run(0.04, 100)["notes"].iloc[-1]
    assert set(run(0.25, 1000)["status"]) == {"ok"}


def test_a_reading_that_freezes_as_a_transient_ends_is_named():
    """Its last changes all have one sign, and the model expects no further movement."""
    sensor = Sensor(Instrument(spread=2.4, noise=0.05, patience=5))
    ramp = 60 + 0.3 * np.minimum(np.arange(50, 0, -1), 30) + 0.05 * np.random.default_rng(0).normal(size=50)
    assert {sensor.judge(y, None, y, 0.05) for y in ramp} == {None}
    assert [sensor.judge(60, None, 60, 0.05) for _ in range(30)][-1] == Fault.FROZEN


def test_a_prediction_that_drifts_to_a_false_reading_does_not_make_it_true():
    model = Plant({"level": Physics("0.1 * (feed - draw)", params={"draw": 5.0})}).as_designed(
        pd.DataFrame({"feed": 6.0, "level": 40 + 0.1 * np.arange(200)})
    )
    controller = Controller(model, mv={"feed": MV(low=0, high=10, max_move=0.2)}, cv={"level": CV(setpoint=50)})
    controller.step({"feed": 5, "level": 50})
    moves = [controller.step({"feed": 5 if t < 20 else 8, "level": 110 + 0.01 * np.sin(t)}) for t in range(300)]
    assert moves[-1].estimate["level"] > 120
    assert not any(move.writes for move in moves[10:])


def test_with_no_readings_at_all_it_stops_within_two_move_limits(controlling):
    controller = controlling(y={"setpoint": 75})
    last = controller.step({"y": 60, "u": 50, "d": 20}).writes["u"]
    moves = [controller.step(dict.fromkeys("yud", np.nan)) for _ in range(50)]
    assert max(move.inputs["u"] for move in moves) <= last + 4 + 1e-9
    assert {(move.mode, len(move.writes)) for move in moves[5:]} == {("standby", 0)}


def test_a_plant_that_has_moved_during_an_outage_is_believed(controlling, drive):
    run = drive(controlling(), 250, sensor=lambda t, y: np.nan if 50 < t < 100 else y, load=lambda t: 15 * (t > 55))
    assert run["y"][99] > 74
    assert run["written"].ffill().diff().abs().max() <= 2 + 1e-9
    assert (run["y"].iloc[-1], run["status"].iloc[-1]) == (pytest.approx(60, abs=0.1), "ok")


def test_an_operator_can_accept_a_reading_that_is_in_doubt(controlling, drive):
    controller = controlling()
    run = drive(
        controller,
        250,
        sensor=lambda t, y: y + 20 * (t >= 30),  # it has been ranged anew
        told=lambda t: controller.accept("y") or {} if t == 60 else {},
    )
    assert (run["mode"][59], run["mode"][60]) == ("standby", "on")
    assert run["y"].iloc[-1] == pytest.approx(40, abs=0.1)


def test_a_rare_state_of_an_on_off_signal_is_believed(linear_log):
    log = linear_log(3000).assign(d=0.0)
    log.loc[1500:1501, "d"] = 1
    model = Plant({"y": ARX(["u", "d"], lags=2)}).fit(log)
    controller = Controller(model, mv={"u": MV()}, cv={"y": CV(setpoint=15)})
    moves = [controller.step({"u": 0, "d": d, "y": 15}, mode="standby") for d in (0, 0, 1, 1)]
    assert (moves[-1].prediction["d"][0], moves[-1].status) == (1, "ok")


@pytest.fixture(scope="module")
def two_loops():
    blocks = {"a": Physics("0.2 * (u - a)"), "b": Physics("0.2 * (v - b)")}
    return Plant(blocks).as_designed(pd.DataFrame(dict.fromkeys("uvab", (9.0, 11.0))))


@pytest.mark.parametrize("critical", [False, True])
def test_a_lost_output_holds_its_own_inputs_and_a_critical_one_holds_all(two_loops, critical):
    controller = Controller(
        two_loops,
        mv=dict.fromkeys("uv", MV(max_move=0.1)),
        cv={"a": CV(setpoint=10, critical=critical, bridge=2), "b": CV(setpoint=10)},
    )
    scenario = {"faults": {"a": {10: "missing"}}, "setpoints": {"a": {20: 11}, "b": {20: 11}}}
    loop = closed_loop(controller, two_loops, steps=80, **scenario)
    assert loop.signals[["u", "v"]].iloc[-1].tolist() == pytest.approx([10, 10 if critical else 11], abs=0.01)
    later = "standby, bad sensor" if critical else "bad sensor, input held"
    assert loop.steps["status"].iloc[10:14].tolist() == ["bad sensor"] * 2 + [later] * 2


def test_operating_limits_say_nothing_about_a_sensor(controlling, drive):
    run = drive(controlling({"low": 49, "high": 51}, {"low": 59.9, "high": 60.1}), 100, load=lambda t: 12 * (t > 20))
    assert set(run["status"]) == {"ok", "limit given up"}


@pytest.mark.parametrize(("lowest", "is_believed"), [(0, True), (3, False)])
def test_an_input_that_falls_to_zero_is_believed_if_it_did_so_in_training(lowest, is_believed):
    log = pd.DataFrame({"dose": np.linspace(lowest, 6, 40), "y": np.linspace(0, 12, 40)})
    sensor = SoftSensor(Plant({"y": Physics("dose - 0.5 * y")}).as_designed(log))
    sensor.step({"dose": 6, "y": 12})
    for dose in [6] * 5 + [0] * 30:
        estimate = sensor.step({"dose": dose})
    assert estimate.values["y"] == pytest.approx(0 if is_believed else 12, abs=0.01)
    assert ("bad sensor" not in estimate.status) == is_believed
