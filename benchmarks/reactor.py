"""The closed-loop cost on the van de Vusse reactor, against do-mpc's nominal controller on its own example.

    python benchmarks/reactor.py [--peer-python PATH]

Without --peer-python, do-mpc is installed in .venv-do-mpc.
"""

import argparse
from pathlib import Path

import casadi
import numpy as np
import pandas as pd
import peers
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.plants.reference import van_de_vusse

INPUTS = {"F": (5, 100, 100, 0.1), "Qd": (-8500, 0, 2000, 1e-3)}  # bounds, scale and move weight
STATES = {"CA": (0.1, 2, 1), "CB": (0.1, 2, 1), "TR": (50, 140, 100), "TK": (50, 140, 100)}
START = {"F": 18.83, "Qd": -4495.7, "CA": 0.8, "CB": 0.5, "TR": 134.14, "TK": 130.0}
HORIZON, STEPS = 20, 50


def cost(run: pd.DataFrame, setpoint: float) -> float:
    moves = {name: np.diff(run[name], prepend=START[name]) / scale for name, (_, _, scale, _) in INPUTS.items()}
    return ((run["CB"] - setpoint) ** 2).sum() + sum(INPUTS[name][3] * own @ own for name, own in moves.items())


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path)
    python = parser.parse_known_args(words)[0].peer_python or peers.environment(
        "do-mpc", "do-mpc==5.1.2", f"casadi=={casadi.__version__}"
    )
    plant, rows = van_de_vusse(), {}
    mv = {name: MV(low=low, high=high, scale=scale, move_weight=w) for name, (low, high, scale, w) in INPUTS.items()}
    for setpoint in (0.6, 1.1):  # the example's own, and one that runs into the limits
        cv = {
            n: CV(low=low, high=high, scale=1, setpoint=setpoint if n == "CB" else None)
            for n, (low, high, _) in STATES.items()
        }
        controller = Controller(plant.model, mv=mv, cv=cv, horizon=HORIZON, moves=HORIZON)
        loop = closed_loop(controller, plant, steps=STEPS, start=START, noise={})
        job = {
            "inputs": INPUTS,
            "states": STATES,
            "start": START,
            "horizon": HORIZON,
            "steps": STEPS,
            "setpoint": setpoint,
        }
        peer = peers.ask(python, "do_mpc_reactor.py", job)
        ours, theirs = (
            cost(loop.signals, setpoint),
            cost(pd.DataFrame(peer["rows"], columns=[*INPUTS, *STATES]), setpoint),
        )
        rows[setpoint] = {
            "our cost": ours,
            f"do-mpc {peer['version']}": theirs,
            "gap (%)": 100 * (ours / theirs - 1),
            "our step (ms)": 1000 * loop.steps["seconds"].iloc[1:].mean(),
            "its step (ms)": 1000 * np.mean(peer["seconds"][1:]),
        }
        print(dict(loop.steps["status"].value_counts()))
    print(pd.DataFrame(rows).T.rename_axis("setpoint").to_string(float_format="{:.6g}".format))


if __name__ == "__main__":
    main()
