"""The clock, rows as people write them, and the operator's settings on a live controller."""

import json

import pandas as pd
import pytest
from calandria.mpc import Runtime
from calandria.mpc.live.clock import SampleClock
from calandria.mpc.live.rows import RowReader
from hypothesis import given
from hypothesis import strategies as st

LOW = {"y": 58, "u": 50, "d": 20}


@pytest.fixture(scope="module")
def controller(controlling):
    return controlling()


@pytest.fixture
def answers(controller):
    def run(*lines, as_json=False):
        controller.reset()
        runtime, reader = Runtime(controller), RowReader(controller)
        return [runtime.step(**vars(row)) for _, row in (reader.json if as_json else reader.csv)(lines)]

    return run


@given(gaps=st.lists(st.floats(0.1, 35), min_size=30, max_size=60))
def test_however_rows_come_the_steps_keep_time(gaps):
    clock, times = SampleClock(10), pd.Series(gaps).cumsum()
    samples = [clock.tick(time) for time in times]
    assert abs(10 * sum(samples[1:]) - (times.iloc[-1] - times[0])) < 10


def test_rows_each_second_give_one_step_in_each_sample(controller):
    controller.reset()
    runtime = Runtime(controller)
    moves = [runtime.step(LOW, time=second) for second in range(30)]
    assert [second for second, move in enumerate(moves) if move.writes] == [0, 10, 20]
    assert (moves[5].status, moves[5].inputs) == ("too early", moves[0].inputs)


@pytest.mark.parametrize(
    "times",
    [
        ["2026-03-01T06:00:00", "2026-03-01T06:00:10", "2026-03-01T06:00:40"],
        ["31.01.2026 23:59:50", "01.02.2026 00:00:00", "01.02.2026 00:00:30"],
        ["1/31/2026 11:59:50 PM", "2/1/2026 12:00:00 AM", "2/1/2026 12:00:30 AM"],
        ["23:59:50", "00:00:00", "00:00:30"],
        ["2026-10-25 02:59:50", "2026-10-25 02:00:00", "2026-10-25 02:00:30"],
        [1772344800000, 1772344810000, 1772344840000],
    ],
)
def test_times_are_read_as_in_a_log(times):
    clock = SampleClock(10)
    assert [clock.tick(time) for time in times] == [1, 1, 3]


def test_a_row_from_the_past_changes_nothing(answers):
    rows = ["time,y,u,d,y setpoint", "0,60,50,20,", "10,60,50,20,", "20,60,50,20,"]
    *_, stale, after = answers(*rows[:3], "0,55,40,20,70", rows[3])
    assert (stale.status, stale.writes) == ("bad row", {})
    assert after.writes == answers(*rows)[-1].writes


@pytest.mark.parametrize(
    "lines",
    [
        ["Line 3 export", "", "Y [°C];U;d", "58,5;50;20"],
        ["y\tu\td", "degC\t%\tbar", "58.5\t50\t20"],
        ["y,u,d,y", '"58.5", 50 ,2e1,58.5'],
        ["y,y quality,u,d", "58.5,Good,50,20"],
    ],
)
def test_a_row_as_people_write_it_gives_the_same_move(answers, lines):
    (move,), (clean,) = answers(*lines), answers("y,u,d", "58.5,50,20")
    assert (move.writes, move.events) == (clean.writes, ())


@pytest.mark.parametrize(
    ("header", "row", "words"),
    [
        ("y,u,d,y", "60,50,20,55", "Two columns of 'y' disagree"),
        ("y,y quality,u,d", "55,Bad,50,20", "'y' is flagged as bad"),
        ("y,u,d", "-9999,50,20", "'y' has no reading"),
        ("y,u,d", "55,50", "2 cells under 3 names"),
        ("y,u,d,colour", "60,50,20,red", "'colour' is not used"),
        ("y,u,d,y setpiont", "60,50,20,65", "Did you mean 'setpoint'"),
        ("y,u,d,y low", "60,50,20,595", "outside the valid range"),
    ],
)
def test_nothing_in_a_row_is_ignored_in_silence(answers, header, row, words):
    (move,) = answers(header, row)
    assert words in " ".join(move.notes)
    assert move.writes.get("u", 50) == pytest.approx(50, abs=0.5)


@pytest.mark.parametrize(
    ("column", "cell"), [("u_manual", "yes"), ("U.Manual", "TRUE"), ("controller mode", "Standby")]
)
def test_an_operators_switch_is_read_in_any_spelling(answers, column, cell):
    first, second = answers(f"y,u,d,{column}", "58,50,20,", f"58,51,20,{cell}")
    assert (list(first.writes), second.writes, second.status) == (["u"], {}, "ok")


def test_a_switch_to_manual_is_taken_even_beside_a_mistake(answers):
    (move,) = answers("y,u,d,u manual,u high", "58,50,20,yes,lots")
    assert (move.writes, move.status) == ({}, "bad setting")


@given(st.lists(st.text(max_size=30).filter(str.strip) | st.just('{"y high":1' + "0" * 400 + "}"), max_size=4))
def test_every_line_gets_one_answer_and_control_goes_on(controller, lines):
    controller.reset()
    runtime, lines = Runtime(controller), [*lines, json.dumps(LOW)]
    moves = [runtime.step(**vars(row)) for _, row in RowReader(controller).json(lines)]
    assert len(moves) == len(lines)
    assert moves[-1].writes["u"] > 50


def test_a_restart_waits_out_the_samples_that_were_missed(controlling, tmp_path):
    running, state = Runtime(controlling()), tmp_path / "state"
    for runtime in (running, Runtime(controlling(), state=state)):
        sent = runtime.step(LOW, time=0, changes={"y": {"setpoint": 61}}).writes
    later = {"y": 58.2, "d": 20} | sent
    assert Runtime(controlling(), state=state).step(later, time=30).writes == pytest.approx(
        running.step(later, time=30).writes
    )


def test_a_state_that_cannot_be_written_does_not_stop_control(controller, tmp_path):
    controller.reset()
    (tmp_path / "file").touch()
    move = Runtime(controller, state=tmp_path / "file" / "state").step(LOW)
    assert move.writes["u"] > 50
    assert "state" in move.notes[0]
