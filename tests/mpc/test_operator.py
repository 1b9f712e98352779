"""Any order of modes, settings, faults and restarts, against a plain record of what the operator has asked for."""

import tempfile
from pathlib import Path

import numpy as np
from calandria.mpc import Runtime
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from true_plants import FirstOrder

MAX_MOVE = 2


class Shift(RuleBasedStateMachine):
    def __init__(self, controllers):
        super().__init__()
        self.controllers, self.folder = controllers, tempfile.TemporaryDirectory()
        self.plant, self.rng, self.u, self.time = FirstOrder(), np.random.default_rng(0), 50.0, 0
        self.mode, self.faults, self.was_written = "on", {}, False
        self.asked = {"low": 0, "high": 100, "manual": False, "wound_up": False}
        self.restart()

    def teardown(self):
        self.folder.cleanup()

    @rule()
    def restart(self):
        self.controllers.reverse()
        self.controllers[0].reset()
        self.runtime = Runtime(self.controllers[0], state=Path(self.folder.name, "state"))

    @rule(mode=st.sampled_from(["on", "on", "standby", "off"]))
    def switch(self, mode):
        self.runtime.switch(mode)
        self.mode = mode

    @rule(
        change=st.fixed_dictionaries({"low": st.integers(20, 70)})
        | st.fixed_dictionaries({"high": st.integers(30, 80)})
        | st.fixed_dictionaries({"manual": st.booleans()})
        | st.fixed_dictionaries({"wound_up": st.sampled_from([False, "low", "high"])})
    )
    def change(self, change):
        self.runtime.change({"u": change})
        if (asked := self.asked | change)["low"] <= asked["high"]:
            self.asked = asked

    @rule(setpoint=st.integers(50, 70))
    def aim(self, setpoint):
        self.runtime.change({"y": {"setpoint": setpoint}})

    @rule(name=st.sampled_from(["y", "u", "d"]), shown=st.sampled_from(["true", "true", None, -9999]))
    def fail_or_mend(self, name, shown):
        self.faults = {other: value for other, value in (self.faults | {name: shown}).items() if value != "true"}

    @precondition(lambda self: not self.was_written and (self.mode != "on" or self.asked["manual"]))
    @rule(position=st.integers(20, 80))
    def move_by_hand(self, position):
        self.u = float(position)

    @rule(samples=st.integers(1, 8))
    def run(self, samples):
        for _ in range(samples):
            readings = {"y": self.plant.outputs["y"] + 0.05 * self.rng.normal(), "u": self.u, "d": 20} | self.faults
            move = self.runtime.step(readings, time=self.time)
            self.check(move)
            self.u, self.time, self.was_written = move.writes.get("u", self.u), self.time + 10, bool(move.writes)
            self.plant.step({"u": self.u, "d": 20, "load": 0})

    def check(self, move):
        assert move.mode == self.mode or (move.mode == "standby" and self.mode == "on" and "standby" in move.status)
        if move.mode != "on" or self.asked["manual"] or ("u" in self.faults and not self.was_written):
            assert not move.writes
        change = move.writes.get("u", self.u) - self.u
        assert abs(change) <= MAX_MOVE + 1e-9
        assert {"low": change >= -1e-9, "high": change <= 1e-9, False: True}[self.asked["wound_up"]]
        if "y" not in self.faults:
            before, after = (max(self.asked["low"] - u, u - self.asked["high"], 0) for u in (self.u, self.u + change))
            assert after <= before + 1e-9

    @invariant()
    def it_has_what_was_asked_for(self):
        controller = self.runtime.controller
        assert controller.mode == self.mode
        assert {key: getattr(controller.mv["u"], key) for key in self.asked} == self.asked


def test_whatever_the_operator_does_the_plant_is_not_bumped(controlling):
    controllers = [controlling({"max_move": MAX_MOVE}) for _ in range(2)]
    run_state_machine_as_test(lambda: Shift(controllers), settings=settings(max_examples=40, stateful_step_count=30))
