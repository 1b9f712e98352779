"""Tune the demo's PI loops as well as they can be tuned.

Gain, integral time and setpoint weight of all four loops are optimised together, on the simulator itself and on
the demo's own scenario, for the cost that the predictive controllers minimise. Only the noise differs.

    python benchmarks/tune_pi.py
"""

from functools import partial

import numpy as np
from calandria.cli.demo.scenario import Scenario
from calandria.mpc import PI
from calandria.plants.reference import evaporator
from scipy.optimize import least_squares

PAIRS = {"v": "T2", "N1": "L1", "N2": "L2", "N3": "L3"}
# From the plant's step responses: a gain of one over the plant's, and an integral time near its time constant.
START = np.array([[1.2, 50, 1], [-3, 20, 1], [-3, 20, 1], [-1.6, 20, 1]])
# A large setpoint weight only runs into the move limit, so it would drift without a ceiling.
CEILING = np.tile([4, 4, np.log(3)], len(PAIRS))
SEEDS = (1000, 1001)


def loops(x: np.ndarray) -> dict[str, PI]:
    values = START * np.exp(x.reshape(START.shape))
    return {name: PI(output, *row) for (name, output), row in zip(PAIRS.items(), values, strict=True)}


def residuals(scenario: Scenario, x: np.ndarray) -> np.ndarray:
    return np.ravel([scenario.run(scenario.pi(loops(x)), seed).residuals for seed in SEEDS]) / np.sqrt(len(SEEDS))


if __name__ == "__main__":
    for product in ("water", "milk"):
        function = partial(residuals, Scenario(evaporator(product), product))
        fits = [least_squares(function, np.full(START.size, x), bounds=(-4, CEILING), ftol=1e-5) for x in (0.0, 0.5)]
        best = min(fits, key=lambda fit: fit.cost)
        print(
            f"{product}: cost {(function(np.zeros(START.size)) ** 2).sum():.2f} at the start, tuned",
            [round(2 * float(fit.cost), 2) for fit in fits],
        )
        for name, loop in loops(best.x).items():
            print(
                f'"{name}": PI("{loop.output}", {loop.gain:.3g}, {loop.integral_time:.3g}, {loop.setpoint_weight:.3g}),'
            )
