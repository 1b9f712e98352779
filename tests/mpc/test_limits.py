"""Life on the limits: softness, back-off, courses, the economic push, and the verdict."""

import numpy as np
import pandas as pd
import pytest
from calandria.mpc import CV, MV, PI, Controller, PILoops, closed_loop
from calandria.plants import Plant
from calandria.subnets import Physics
from on_limits import one_gain, priced, swing
from true_plants import shell

REST = {"u": 0.0, "d": 0.0, "y": 15.0}


@pytest.fixture(scope="module")
def column():
    case = priced(shell())
    return case, case.controller()


@pytest.fixture(scope="module")
def room():
    log = pd.DataFrame({"heat": np.linspace(0, 1, 40), "room": np.linspace(14, 24, 40)})
    return Plant({"room": Physics("0.1 * (8 - room) + 3 * heat")}).as_designed(log)


def test_a_limit_that_rises_at_a_known_time_is_met_on_time(room):
    controller = Controller(room, mv={"heat": MV(low=0, high=1, price=1)}, cv={"room": CV(low=15)}, horizon=12)
    scenario = {"steps": 150, "start": {"heat": 0.25, "room": 15.5}, "changes": {"room": {"low": {6: 20}}}}
    told, surprised = (closed_loop(controller, room, preview=p, **scenario).signals["room"] for p in (True, False))
    assert told.iloc[6:].min() > 19.99 > 16 > surprised.iloc[6]
    assert told.iloc[-1] == pytest.approx(20, abs=0.01)


def test_a_bound_that_is_about_to_fall_is_met_on_time_within_the_move_limit(linear_model):
    controller = Controller(linear_model, mv={"u": MV(high=1, max_move=0.2)}, cv={"y": CV(setpoint=17.5)})
    scenario = {"steps": 30, "start": {"u": 1, "d": 0}, "changes": {"u": {"high": {20: 0}}}, "preview": True}
    loop = closed_loop(controller, linear_model, **scenario)
    assert loop.signals["u"].iloc[20:].max() < 1e-9 < 0.9 < loop.signals["u"].iloc[10]
    assert loop.moves["u"].abs().max() <= 0.2 + 1e-9


def test_heat_is_stored_before_its_price_rises(room):
    mv, cv = {"heat": MV(low=0, high=1, price=1)}, {"room": CV(low=18, high=24)}
    controller = Controller(room, mv=mv, cv=cv)
    prices = {"heat": {"price": {30: 10, 38: 1}}}
    scenario = {"steps": 50, "start": {"heat": 1 / 3, "room": 18}, "changes": prices}
    told, surprised = (closed_loop(controller, room, preview=p, **scenario).signals for p in (True, False))
    assert told["room"].iloc[30] > surprised["room"].iloc[30] + 0.5
    assert told["heat"].iloc[30:38].sum() < 0.7 * surprised["heat"].iloc[30:38].sum()


@pytest.mark.parametrize(("price", "settled"), [(1, 14.2), (-1, 15.5)])
def test_each_limit_has_its_own_backoff(linear_model, price, settled):
    controller = Controller(linear_model, mv={"u": MV(price=price)}, cv={"y": CV(low=14, high=16, backoff=(0.2, 0.5))})
    loop = closed_loop(controller, linear_model, steps=80, start=REST)
    assert loop.signals["y"].iloc[-1] == pytest.approx(settled, abs=0.005)
    assert set(loop.steps["status"]) == {"ok"}


def test_a_softer_limit_takes_a_surprise_back_with_smaller_moves_and_no_offset(linear_model):
    def run(softness):
        controller = Controller(linear_model, mv={"u": MV()}, cv={"y": CV(high=15, softness=softness)})
        return closed_loop(controller, linear_model, steps=150, start=REST, loads={"u": {5: 0.3}})

    firm, soft = run((3, 0)), run((0, 3))
    assert soft.moves["u"].abs().max() < 0.3 * firm.moves["u"].abs().max()
    assert soft.summary.loc["y", "worst_excess"] > firm.summary.loc["y", "worst_excess"]
    assert max(firm.signals["y"].iloc[-1], soft.signals["y"].iloc[-1]) < 15.001


def test_a_weaker_push_reaches_the_same_optimum_later(linear_model):
    def run(push):
        controller = Controller(linear_model, mv={"u": MV(price=-1)}, cv={"y": CV(high=16)}, push=push)
        return closed_loop(controller, linear_model, steps=120, start=REST).signals["y"]

    quick, slow = run(1), run(0.003)
    assert slow.iloc[10] - 15 < 0.7 * (quick.iloc[10] - 15)
    assert [quick.iloc[-1], slow.iloc[-1]] == pytest.approx([16, 16], abs=0.01)


@pytest.mark.slow
def test_the_shell_column_settles_on_its_limits_with_the_claimed_dead_time(column):
    case, controller = column
    assert swing(case, controller, later=2 * (controller.horizon // 10), steps=400) < 0.03


@pytest.mark.slow
def test_and_with_one_gain_too_high(column):
    assert swing(*column, factors=one_gain(3, 2, 1.3), steps=400) < 0.03


@pytest.mark.parametrize(
    ("gain", "scenario", "words"),
    [
        (0.4, {}, "It settles"),
        (0.4, {"noise": {"y": 0.05}, "disturbances": {"d": {40: 1, 60: 0, 80: 1, 100: 0}}}, "It settles"),
        (2, {"dead_time": 3}, "Warning, a lasting oscillation: 'y' swings by"),
        (0.4, {"setpoints": {"y": 19}}, "'y' ends 1.5 below its setpoint"),
    ],
)
def test_the_verdict(linear_model, gain, scenario, words):
    loops = PILoops({"u": PI("y", gain, 5)}, mv={"u": MV(low=-1, high=1)}, cv={"y": CV(setpoint=15.5)}, dt=1)
    assert words in str(closed_loop(loops, linear_model, start=REST, **scenario).verdict)
