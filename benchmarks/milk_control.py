"""Control of the product's solids on the simulated wide-range milk evaporator: neural, linear and PI.

The steam valve holds x3 for two hours through setpoint changes, measured changes of the feed pump, unmeasured changes
of the feed's solids, and fouling. Each seed draws its own training trial and sensor noise. Every controller is tuned by
the same search, on a seed of its own, for the least integrated absolute error within the same travel of the valve.

    python benchmarks/milk_control.py [--seeds 10]
"""

import argparse
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd
from calandria.mpc import CV, MV, PI, Controller, PILoops, closed_loop
from calandria.mpc.regulator import Regulator
from calandria.plants import Model, discover
from calandria.plants.reference import wide_milk
from scipy.optimize import minimize

PLANT, TRAVEL, TUNING_SEED = wide_milk(), 100, 100  # % of the valve in the two hours
SCENARIO = {
    "steps": 720,
    "setpoints": {"x3": {30: 0.37, 200: 0.30, 380: 0.35, 560: 0.32}},
    "disturbances": {"N0": {120: 64, 290: 73, 470: 67, 640: 71}, "x0": {160: 0.21, 330: 0.19, 510: 0.2}},
    "ramps": {"Rf": {720: 2e-4}},
}
VALVE, SOLIDS = {"low": 28, "high": 47, "max_move": 2}, {"x3": CV(setpoint=0.33)}
SEARCHES = {"neural": {}, "ARX": {"kinds": ["ARX"]}, "best linear": {"nonlinear": False}}


@cache
def model(kind: str, seed: int) -> Model:
    log = PLANT.trials(seed=seed)[0].log
    return discover(log, inputs=["v", "N0"], outputs=["x3", "T2", "Q3"], seed=seed, **SEARCHES[kind])


def predictive(kind: str, seed: int, x: np.ndarray) -> Controller:
    """`x` holds the logarithms of the factors on the default move weight and adaptation."""
    usual = Controller(model(kind, seed), mv={"v": MV(**VALVE)}, cv=SOLIDS).mv["v"].move_weight
    mv = {"v": MV(**VALVE, move_weight=usual * np.exp(x[0]))}
    return Controller(model(kind, seed), mv=mv, cv=SOLIDS, adaptation=np.exp(x[1]))


def pi(seed: int, x: np.ndarray) -> PILoops:
    """`x` holds those of the factors on the gain, integral time and setpoint weight, and perhaps the feedforward."""
    gain, time, weight, *forward = np.exp(x) * [150, 120, 1, 0.6][: len(x)]
    loop = PI("x3", gain, time, weight, {"N0": forward[0]} if forward else {})
    return PILoops({"v": loop}, mv={"v": MV(**VALVE)}, cv=SOLIDS, dt=10)


def scores(controller: Regulator, seed: int) -> dict[str, float]:
    summary = closed_loop(controller, PLANT, seed=seed, **SCENARIO).summary
    minutes = SCENARIO["steps"] / 6
    return {
        "IAE (% min)": 100 * minutes * summary.loc["x3", "mean_abs_error"],
        "travel (%)": summary.loc["v", "movement"],
    }


def tuned(make: Callable[[int, np.ndarray], Regulator], size: int) -> np.ndarray:
    def cost(x: np.ndarray) -> float:
        error, travel = scores(make(TUNING_SEED, x), TUNING_SEED).values()
        return error * max(travel / TRAVEL, 1) ** 3

    simplex = np.vstack([np.zeros(size), 0.7 * np.eye(size)])
    options = {"initial_simplex": simplex, "maxfev": 8 * size**2, "xatol": 0.03, "fatol": 0.03}
    return minimize(cost, simplex[0], method="Nelder-Mead", options=options).x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds, rows = range(parser.parse_args().seeds), {}
    makers = {kind: (partial(predictive, kind), 2) for kind in SEARCHES} | {"PI": (pi, 3), "PI, feedforward": (pi, 4)}
    settings = {name: (make, tuned(make, size)) for name, (make, size) in makers.items()}
    for name, (make, x) in (settings | {"neural, default tuning": (makers["neural"][0], np.zeros(2))}).items():
        rows |= {(name, seed): scores(make(seed, x), seed) for seed in seeds}
        errors = np.round([rows[name, seed]["IAE (% min)"] for seed in seeds], 1)
        print(f"{name}: factors {np.exp(x).round(2)}, IAE {errors}", flush=True)
    table = pd.DataFrame(rows).T.groupby(level=0, sort=False).agg(["mean", "std"])
    table["neural's IAE over it", ""] = table.iloc[0, 0] / table.iloc[:, 0]
    print(f"\nSimulated\n{table.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
