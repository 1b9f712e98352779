"""Commands, read-backs and modes, judged by what the true plant does."""

import numpy as np
import pytest
from calandria.mpc import MV, EventKind, Fault, Reading
from calandria.subnets import CalandriaError
from true_plants import FirstOrder

REST = {"y": 60, "u": 50, "d": 20}


@pytest.mark.parametrize("false", [0, 100, 35])
def test_one_false_read_back_moves_nothing_and_is_named(controlling, drive, false):
    run = drive(controlling(), 80, read_back=lambda t, u: false if t == 50 else u)
    assert run["u"].between(49.5, 50.5).all()
    assert run.index[run["status"] != "ok"].tolist() == [50]
    assert [(event.kind, event.signal) for event in run["move"][50].events] == [(EventKind.NOT_FOLLOWING, "u")]


@pytest.mark.parametrize("max_move", [0.4, 2])
@pytest.mark.parametrize("shown", [lambda t, u: u + 1, lambda t, u: u - 3, lambda t, u: round(u)])
def test_a_biased_or_coarse_read_back_leaves_no_offset(controlling, drive, shown, max_move):
    run = drive(controlling({"max_move": max_move}, {"setpoint": 63}), read_back=shown)
    assert run["y"][-50:].mean() == pytest.approx(63, abs=0.02)
    assert run["written"].diff().abs().max() <= max_move + 1e-9
    assert set(run["status"]) == {"ok"}


def test_a_stuck_valve_is_named_and_not_wound_up_against(controlling, drive):
    run = drive(controlling(y={"setpoint": 66}), valve=lambda t, sent, u: u if t < 100 else sent)
    assert "input not following" in run["status"][99]
    assert run["written"][:100].max() < 59
    assert run["y"].max() < 66.5
    assert (run["y"].iloc[-1], run["status"].iloc[-1]) == (pytest.approx(66, abs=0.05), "ok")


def test_a_valve_with_a_lag_is_following(controlling, drive):
    run = drive(controlling(y={"setpoint": 66}), valve=lambda t, sent, u: u + 0.4 * (sent - u))
    assert set(run["status"]) == {"ok"}


def test_switched_on_outside_its_bounds_it_returns_at_its_move_limit(controlling, drive):
    run = drive(controlling({"low": 50, "high": 60, "max_move": 0.5}), 40, start=35)
    np.testing.assert_allclose(run["written"][:30], 35.5 + 0.5 * np.arange(30))


def test_in_manual_nothing_is_written_and_it_takes_over_from_where_the_operator_left_it(controlling, drive):
    run = drive(
        controlling({"low": 45, "high": 55, "max_move": 0.5}),
        valve=lambda t, sent, u: 30 if 50 <= t < 150 else sent,
        told=lambda t: {"changes": {"u": {"manual": 49 <= t < 150}}},
    )
    assert run["written"][49:150].isna().all()
    assert {move.inputs["u"] for move in run["move"][51:150]} == {30}
    assert run["written"][150] == 30.5


@pytest.mark.parametrize("first", ["Bad", -9999, Reading(20, good=False)])
def test_it_takes_over_only_from_a_good_read_back(controlling, first):
    controller = controlling(y={"setpoint": 63})
    move = controller.step(REST | {"u": first})
    assert (move.mode, move.writes, np.isnan(move.inputs["u"])) == ("standby", {}, True)
    assert controller.step(REST).writes == {"u": pytest.approx(52)}


def test_a_read_back_that_returns_at_zero_is_not_taken_over_from(controlling, drive):
    run = drive(controlling(), 120, read_back=lambda t, u: np.nan if 20 <= t < 40 else 0 if 40 <= t < 80 else u)
    assert run["u"].between(49.5, 50.5).all()
    assert run["written"][26:80].isna().all()
    assert Fault.IN_DOUBT in [event.fault for event in run["move"][79].events]
    assert set(run["status"][82:]) == {"ok"}


def test_standby_and_back_does_not_make_a_failed_read_back_good(controlling, drive):
    told = {40: {"mode": "standby"}, 50: {"mode": "on"}}
    run = drive(controlling(), 80, read_back=lambda t, u: 0 if t >= 20 else u, told=lambda t: told.get(t, {}))
    assert run["u"].between(49.5, 50.5).all()
    assert run["written"][40:].isna().all()


@pytest.mark.parametrize("says", ["accept", "manual"])
def test_a_valve_that_an_operator_has_shut_is_taken_over_at_zero(controlling, drive, says):
    controller = controlling()

    def told(t):
        if (says, t) == ("accept", 60):
            controller.accept("u")
        return {"changes": {"u": {"manual": says == "manual" and 20 <= t < 60}}}

    run = drive(
        controller,
        read_back=lambda t, u: np.nan if 10 <= t < 40 else u,
        valve=lambda t, sent, u: 0 if 38 <= t < 60 else sent,
        told=told,
    )
    assert run["written"][16:60].isna().all()
    assert 0 < run["written"][60] <= 2
    assert run["y"].iloc[-1] == pytest.approx(60, abs=0.1)


@pytest.mark.parametrize("mode", ["standby", "off"])
def test_only_when_on_does_it_write_and_it_comes_on_without_a_bump(controlling, drive, mode):
    told = {10: {"mode": mode}, 60: {"mode": "on"}}
    run = drive(controlling(), valve=lambda t, sent, u: 42 if 20 <= t < 60 else sent, told=lambda t: told.get(t, {}))
    assert (set(run["mode"][10:60]), run["written"][10:60].count()) == ({mode}, 0)
    assert run["move"][50].prediction.empty == (mode == "off")
    assert 42 < run["written"][60] <= 44
    assert run["y"].iloc[-1] == pytest.approx(60, abs=0.05)


def test_a_wound_up_input_is_moved_only_the_other_way(controlling, drive):
    told = {0: {"changes": {"u": {"wound_up": "high"}}}, 40: {"setpoints": {"y": 58}}}
    run = drive(controlling(y={"setpoint": 65}), 120, told=lambda t: told.get(t, {}))
    assert run["written"].diff().max() <= 0
    assert run["u"][39] == pytest.approx(50)
    assert run["y"].iloc[-1] < 58.1


def test_a_response_that_fails_to_come_is_named(controlling, drive):
    """The setpoint of a slave loop reads back, while its valve is saturated."""
    sent = [50.0]
    run = drive(
        controlling(y={"setpoint": 64}),
        80,
        valve=lambda t, value, u: sent.append(value) or min(value, 52),
        read_back=lambda t, u: sent[-1],
    )
    named = run[run["status"].str.contains("no response")]
    assert named["written"].iloc[0] < 100
    assert "'y' has not answered the moves of 'u'" in named["notes"].iloc[0]


def test_an_error_that_the_model_foresees_is_no_missing_response(controlling):
    """A measured load steps, and then grows as fast as the valve may move."""
    controller, plant, u, errors = controlling({"max_move": 0.4}), FirstOrder(), 50, []
    for t in range(100):
        d = 20 - min(t, 1) * 3 - 0.2 * t
        move = controller.step({"y": plant.outputs["y"], "u": u, "d": d})
        assert "no response" not in move.status
        plant.step({"u": (u := move.writes["u"]), "d": d, "load": 0})
        errors.append(plant.outputs["y"] - 60)
    assert max(errors[30:]) < -1


@pytest.mark.parametrize("changes", [{"y": {"low": 590}}, {"u": {"high": 5500}}, {"y": {"setpoint": [60, 60, 610]}}])
def test_a_slipped_decimal_point_is_refused_by_the_default_valid_range(controlling, changes):
    controller = controlling()
    with pytest.raises(CalandriaError, match="outside the valid range"):
        controller.step(REST, changes=changes)
    assert controller.step(REST).writes["u"] == pytest.approx(50, abs=0.01)


def test_no_setting_leaves_a_stated_valid_range(controlling, drive):
    with pytest.raises(CalandriaError, match="high=120 is outside the valid range, 0 to 100"):
        MV(high=120, valid=(0, 100))
    run = drive(controlling({"high": None, "valid": (0, 55)}, {"setpoint": 70}), 30)
    assert run["written"].max() == pytest.approx(55)
