import numpy as np
import pytest
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.mpc.estimation.operating_point import OperatingPoint
from calandria.mpc.lowered.dynamics import dynamics
from calandria.mpc.planning.robustness import GAIN_ERROR, LinearLoop
from calandria.mpc.planning.tuning import Tuning, block_lengths
from calandria.plants import Plant
from calandria.plants.reference import quadruple_tank
from calandria.subnets import StateSpace


@pytest.mark.parametrize("weight", [1, 20])
def test_the_linear_loop_has_the_delay_margin_of_a_simulated_one(linear_model, weight):
    variables = {"mv": {"u": MV(move_weight=weight)}, "cv": {"y": CV(setpoint=15)}}
    point = OperatingPoint(linear_model, dynamics(linear_model.system), ["y"], *variables.values())
    tuning = Tuning(point, *variables.values(), 20, 1)

    def is_robust(delay):
        loop = LinearLoop(point, {"u": tuning.mv["u"].scale}, block_lengths(20, None), delay)
        loop.set_filter(tuning.drift / point.noise)
        return loop.is_robust(loop.errors({"y": 1 / tuning.cv["y"].scale}), np.r_[weight])

    margin = next(delay for delay in range(1, 40) if not is_robust(delay))

    def growth(delay):
        scenario = {"steps": 300, "start": {"u": 1e-4, "d": 0}, "gain": 1 + GAIN_ERROR, "dead_time": delay}
        moves = (
            closed_loop(Controller(linear_model, horizon=20, **variables), linear_model, **scenario).moves["u"].abs()
        )
        return moves.iloc[-80:].max() / moves.iloc[20:100].max()

    assert growth(margin - 1) < 1 < growth(margin)


def test_the_default_tuning_bears_a_plant_that_is_stronger_and_later():
    """Tuned from its step responses alone, this loop swings by several centimetres."""
    tanks = quadruple_tank()
    model = Plant({("h1", "h2"): StateSpace(["v1", "v2"])}, dt=10).fit(tanks.trials()[0].log)
    controller = Controller(
        model,
        mv=dict.fromkeys(model.inputs, MV(low=0, high=6)),
        cv={"h1": CV(setpoint=13), "h2": CV(setpoint=13.5)},
    )
    loop = closed_loop(controller, tanks, steps=400, gain=1.3, dead_time=controller.horizon // 10)
    assert (loop.signals[["h1", "h2"]] - loop.setpoints).iloc[-100:].abs().max(axis=None) < 0.15
