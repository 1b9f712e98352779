"""A converged control step against do-mpc's, on the same fitted model and the same problem.

The problem: the 13-block neural evaporator, five bounded inputs with every move free, five setpoints that
change twice, and the model itself as the plant. Our time is that of the whole public `Controller.step`,
estimator included. do-mpc is given the exact state, and the model as the same CasADi function.

    python benchmarks/control_speed.py [--horizons 20 60] [--peer-python PATH]

Without --peer-python, do-mpc is installed in .venv-do-mpc.
"""

import argparse
import json
import os
import platform
import subprocess
import tempfile
from pathlib import Path

import casadi
import numpy as np
import pandas as pd
import peers
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.mpc.lowered.dynamics import dynamics
from calandria.plants import Model
from calandria.plants.reference import evaporator, evaporator_graph
from calandria.subnets import Local

STEPS = 100
CHANGES = {
    "T2": {5: 1.5, 55: -1.5},
    "Q0": {30: 4.0},
    "L1": {5: 0.15},
    "L2": {5: -0.2, 55: 0.3},
    "L3": {55: -0.15},
}


def state_space(model: Model, rest: pd.Series) -> tuple[casadi.Function, list[str]]:
    """``x[k+1] = f(x[k], u[k])``, over the model's scales, where x[k] holds the rows up to k and the inputs before."""
    lowered, graph = dynamics(model.system), model.system.graph
    older = [(name, lag) for name in graph.inputs for lag in range(2, graph.memory + 1)]
    taps = [*graph.line, *older]
    x, u = casadi.SX.sym("x", len(taps)), casadi.SX.sym("u", len(graph.inputs))
    names = [name for name, _ in taps]
    centre, spread = rest[names].to_numpy(), model.system.spreads(names)
    values = dict(zip(taps, (x * spread + centre).nonzeros(), strict=True))
    inputs = u * model.system.spreads(graph.inputs) + rest[list(graph.inputs)].to_numpy()
    values |= {(name, 1): inputs[i] for i, name in enumerate(graph.inputs)}
    line, exogenous = (casadi.vertcat(*(values[tap] for tap in part)) for part in (graph.line, graph.exogenous))
    following = lowered.step(line=line, exogenous=exogenous, offset=0)["next"]
    following = casadi.vertcat(following, *(values[name, lag - 1] for name, lag in older))
    return casadi.Function("f", [x, u], [(following - centre) / spread], {"cse": True}), names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--horizons", type=int, nargs="+", default=[20, 60])
    parser.add_argument("--peer-python", type=Path)
    arguments = parser.parse_args()
    python = arguments.peer_python or peers.environment("do-mpc", "do-mpc", f"casadi=={casadi.__version__}")

    reference = evaporator()
    train, stop, _ = reference.trials(seed=0)
    model = evaporator_graph(Local).fit(train.log, stop=stop.log)
    rest = model.steady_state(reference.nominal)
    for text in model.system.graph.derived:
        rest[text] = pd.eval(text, local_dict=rest.to_dict())
    mv = {
        name: MV(
            low=rest[name] - reference.excitation[name], high=rest[name] + reference.excitation[name], move_weight=1
        )
        for name in model.inputs
    }
    cv = {name: CV(setpoint=rest[name]) for name in CHANGES}
    schedule = {name: {step: rest[name] + change for step, change in own.items()} for name, own in CHANGES.items()}
    function, states = state_space(model, rest)

    def scaled(frame: pd.DataFrame) -> np.ndarray:
        return ((frame - rest[frame.columns]) / model.system.spreads(frame.columns)).to_numpy()

    results = {}
    for horizon in arguments.horizons:
        controller = Controller(model, mv=mv, cv=cv, horizon=horizon, moves=horizon)
        ours = closed_loop(controller, model, steps=STEPS, setpoints=schedule, start=rest[list(mv)])
        assert (ours.steps["status"] == "ok").all()
        targets = scaled(ours.setpoints)
        problem = {
            "function": function.serialize(),
            "horizon": horizon,
            "outputs": [states.index(name) for name in cv],
            "bounds": [reference.excitation[name] / model.system.scales[name].spread for name in mv],
            "setpoints": targets.tolist(),
        }
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "exchange.json")
            path.write_text(json.dumps(problem))
            subprocess.run([python, peers.FOLDER / "do_mpc_step.py", path], check=True)
            peer = json.loads(path.read_text())
        runs = {
            "Calandria": (
                ours.steps["seconds"],
                scaled(ours.signals[list(mv)]),
                scaled(ours.signals[list(cv)]),
            ),
            f"do-mpc {peer['version']}": (
                peer["seconds"],
                np.array(peer["inputs"]),
                np.array(peer["outputs"]),
            ),
        }
        for name, (seconds, inputs, outputs) in runs.items():
            warm = 1000 * np.asarray(seconds)[1:]
            results[horizon, name] = {
                "first (ms)": 1000 * np.asarray(seconds)[0],
                "mean (ms)": warm.mean(),
                "99th (ms)": np.percentile(warm, 99),
                "times ours": warm.mean() / (1000 * ours.steps["seconds"].iloc[1:].mean()),
                "closed-loop cost": ((outputs - targets) ** 2).sum() + (np.diff(inputs, axis=0, prepend=0) ** 2).sum(),
                "input gap": np.abs(inputs - runs["Calandria"][1]).max(),
            }
    print(f"{platform.platform()}, {os.cpu_count()} cores, CasADi {casadi.__version__}, {len(states)} states")
    print(pd.DataFrame(results).T.rename_axis(["horizon", ""]).to_string(float_format="{:.6g}".format))


if __name__ == "__main__":
    main()
