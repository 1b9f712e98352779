"""The closed-loop test, and the PI loops that the predictive controllers are measured against."""

from typing import Any, NamedTuple

from ...mpc import CV, MV, PI, Loop, PILoops, closed_loop
from ...mpc.regulator import Regulator
from ...plants.reference import Reference

STEPS = 360  # one hour
HORIZON = 20

# Each input's reach either side of nominal, its move limit, and the move that costs one.
_INPUTS = {"v": (5.0, 1.0, 2.0), "N1": (3.0, 0.5, 0.6), "N2": (3.0, 0.5, 0.6), "N3": (1.5, 0.25, 0.3)}
_T2_LIMITS = {"water": (61, 68), "milk": (58, 65)}

# From benchmarks/tune_pi.py, which minimises the predictive controllers' own cost on the simulator.
PI_TUNING = {
    "water": {
        "v": PI("T2", 1.56, 28.7, 0.0659),
        "N1": PI("L1", -1.13, 5.44, 0.474),
        "N2": PI("L2", -1.06, 5.14, 0.618),
        "N3": PI("L3", -0.277, 1.5, 1),
    },
    "milk": {
        "v": PI("T2", 1.83, 38.3, 0.582),
        "N1": PI("L1", -1.58, 6.95, 0.285),
        "N2": PI("L2", -1.58, 7.58, 1.65),
        "N3": PI("L3", -0.642, 3.99, 1.65),
    },
}


class Scenario(NamedTuple):
    """Hold T2 and the three levels with the steam valve and the three effect pumps."""

    plant: Reference
    product: str

    @property
    def variables(self) -> dict[str, Any]:
        nominal, (low, high) = self.plant.nominal, _T2_LIMITS[self.product]
        mv = {
            name: MV(low=nominal[name] - reach, high=nominal[name] + reach, max_move=most, scale=scale, move_weight=1)
            for name, (reach, most, scale) in _INPUTS.items()
        }
        levels = {name: CV(setpoint=0.8, low=0.2, high=1.4, scale=0.15) for name in ("L1", "L2", "L3")}
        return {"mv": mv, "cv": {"T2": CV(setpoint=nominal["T2"], low=low, high=high, scale=1.0), **levels}}

    def pi(self, loops: dict[str, PI] | None = None) -> PILoops:
        return PILoops(loops or PI_TUNING[self.product], **self.variables, dt=self.plant.model.plant.dt)

    def run(self, controller: Regulator, seed: int) -> Loop:
        """Five setpoint changes; then more feed, which is measured; then a warmer feed, which is not."""
        t2, feed = self.plant.nominal["T2"], self.plant.nominal["N0"]
        return closed_loop(
            controller,
            self.plant,
            steps=STEPS,
            setpoints={"T2": {30: t2 + 1.5, 180: t2 - 1.0}, "L2": {90: 1.1}, "L1": {135: 0.55, 210: 0.8}},
            disturbances={"N0": {240: feed + 2}, "Tf": {300: 30.0}},
            seed=seed,
        )
