"""Gains from simulated logs of a PI loop with a drifting load: right within 20 %, marked as not identified, or wrong.

The plant has a gain of 1. Each case changes one thing, and runs with and without steps of the setpoint. No setpoint tag
is given, unless with --tags.

    python benchmarks/closed_loop_logs.py [--seeds 10] [--tags] [--discover]
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from calandria.plants import Plant, discover
from calandria.subnets import ARX

BASE = {"rows": 3000, "time": 10, "second": 0, "delay": 1, "drift": 0.02, "noise": 0.02, "meter": 0, "at_input": True}
CASES = {
    "base": {},
    "600 rows": {"rows": 600},
    "slow": {"time": 40, "delay": 5},
    "second order": {"second": 6, "delay": 3},
    "dead time 17": {"delay": 17},
    "strong drift": {"drift": 0.1},
    "drift at the output": {"at_input": False},
    "noisy sensor": {"noise": 0.2},
    "noisy input reading": {"meter": 0.05},
}


def logged(seed: int, steps: bool, case: dict) -> pd.DataFrame:
    rng, rows, time = np.random.default_rng(seed), case["rows"], case["time"]
    setpoint = steps * np.repeat(rng.uniform(-1, 1, 15), rows // 15)
    load, noise = np.cumsum(case["drift"] * rng.normal(size=rows)), case["noise"] * rng.normal(size=rows)
    first, second = np.exp(-1 / np.maximum([time, case["second"]], 1e-9))
    gain = time / (time / 2 + 2 * case["delay"] + case["second"])
    u, y, inner, outer, integral = np.zeros(rows), np.zeros(rows), 0, 0, 0
    for t in range(rows):
        inner = first * inner + (1 - first) * (u[t - case["delay"]] + case["at_input"] * load[t])
        outer = second * outer + (1 - second) * inner
        y[t] = outer + (not case["at_input"]) * load[t] + noise[t]
        integral += gain * (setpoint[t] - y[t]) / time
        u[t] = gain * (setpoint[t] - y[t]) + integral
    return pd.DataFrame({"u": u + case["meter"] * rng.normal(size=rows), "y": y, "sp": setpoint})


def outcomes(seeds: int, *, tags: bool = False, search: bool = False) -> pd.DataFrame:
    loops, rows = {"u": "sp"} if tags else {}, {}
    for name, change in CASES.items():
        case = BASE | change
        plant = Plant({"y": ARX({"u": [case["delay"], case["delay"] + 1]}, refine=True)}, loops=loops)
        for steps in (True, False):
            counts = Counter(dict.fromkeys(("right", "marked", "wrong"), 0))
            for log in (logged(seed, steps, case) for seed in range(seeds)):
                model = discover(log, inputs=["u"], outputs=["y"], loops=loops) if search else plant.fit(log)
                gain = model.gains["gain"].get(("y", "u"), 0)
                counts["marked" if model.doubts else "right" if abs(gain - 1) <= 0.2 else "wrong"] += 1
            rows[name, "steps" if steps else "constant"] = counts
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--tags", action="store_true", help="name the setpoint's tag")
    parser.add_argument("--discover", action="store_true", help="search for the structure too")
    arguments = parser.parse_args()
    table = outcomes(arguments.seeds, tags=arguments.tags, search=arguments.discover)
    print(table.to_string(), table.groupby(level=1).sum().to_string(), sep="\n\n")


if __name__ == "__main__":
    main()
