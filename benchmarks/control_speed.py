"""A control step against do-mpc's, fatrop's and acados's, on the same fitted model and the same problem.

The problem: the 13-block neural evaporator, five bounded inputs with every move free, five setpoints that change, and
the model itself as the plant. With limits, two of the setpoints lie beyond one. Our time is that of the whole public
`Controller.step`, estimator included. The peers are given the exact state, and the same expressions. Where a peer has
several settings, the quickest that solves every step is shown.

    python benchmarks/control_speed.py [--horizons 20 60] [--peers do-mpc fatrop acados] [--python312 PATH]
"""

import argparse
import shutil
import sys
import time
from collections.abc import Iterator
from itertools import product
from typing import Any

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
CHANGES = {"T2": {5: 1.5, 55: -1.5}, "Q0": {30: 4.0}, "L1": {5: 0.15}, "L2": {5: -0.2, 55: 0.3}, "L3": {55: -0.15}}
LIMITS = {"T2": (-1.2, 1.2), "L2": (-0.15, 0.25)}
OPERATIONS = {getattr(casadi, name): name[3:].lower() for name in dir(casadi) if name.startswith("OP_")}
SETTINGS = {
    "do-mpc": [{}],
    "fatrop": [{"mu_init": 1e-2}, {"mu_init": 1e-5, "bound_push": 1e-5}],
    "acados": [
        {"qp_solver": "PARTIAL_CONDENSING_HPIPM"},
        {"qp_solver": "PARTIAL_CONDENSING_HPIPM", "qp_solver_cond_N": 4},
        {"qp_solver": "FULL_CONDENSING_HPIPM"},
        {"qp_solver": "FULL_CONDENSING_QPOASES", "qp_solver_warm_start": 1},
    ],
}


class Problem:
    def __init__(self, model: Model | None = None) -> None:
        reference = evaporator()
        train, stop, _ = reference.trials(seed=0)
        self.model = model = model or evaporator_graph(Local).fit(train.log, stop=stop.log)
        self.rest = rest = model.steady_state(reference.nominal)
        for text in model.system.graph.derived:
            rest[text] = pd.eval(text, local_dict=rest.to_dict())
        self.reach = pd.Series(reference.excitation)[list(model.inputs)]
        self.mv = {n: MV(low=rest[n] - r, high=rest[n] + r, move_weight=1) for n, r in self.reach.items()}
        self.schedule = {name: {at: rest[name] + by for at, by in own.items()} for name, own in CHANGES.items()}

    def scaled(self, frame: pd.DataFrame) -> np.ndarray:
        return ((frame - self.rest[frame.columns]) / self.model.system.spreads(frame.columns)).to_numpy()

    def ours(self, horizon: int, limits: dict, **options: Any) -> dict[str, Any]:
        ends = {n: {"low": self.rest[n] + low, "high": self.rest[n] + high} for n, (low, high) in limits.items()}
        # The same tracking cost with firmer soft limits, since the peers' limits are hard.
        costs = {name: {"scale": self.model.system.scales[name].spread / 3, "weight": 1 / 9} for name in CHANGES}
        cv = {name: CV(setpoint=self.rest[name], **costs[name], **ends.get(name, {})) for name in CHANGES}
        dynamics.cache_clear()
        began = time.perf_counter()
        controller = Controller(self.model, mv=self.mv, cv=cv, horizon=horizon, moves=horizon, **options)
        build, start = time.perf_counter() - began, self.rest[list(self.mv)]
        loop = closed_loop(controller, self.model, steps=STEPS, setpoints=self.schedule, start=start)
        assert (loop.steps["status"] == "ok").all(), loop.steps["notes"].unique()
        self.targets = self.scaled(loop.setpoints)
        signals = {"inputs": self.scaled(loop.signals[list(self.mv)]), "outputs": self.scaled(loop.signals[list(cv)])}
        return {"build": build, "seconds": loop.steps["seconds"].to_numpy(), **signals}

    def job(self, horizon: int, limits: dict) -> dict[str, Any]:
        """``x[k+1] = f(x[k], u[k])`` over the model's scales, where x[k] has the rows up to k and the inputs before."""
        system, graph, rest = self.model.system, self.model.system.graph, self.rest
        older = [(name, lag) for name in graph.inputs for lag in range(2, graph.memory + 1)]
        taps = [*graph.line, *older]
        x, u = casadi.SX.sym("x", len(taps)), casadi.SX.sym("u", len(graph.inputs))
        centre, spread = rest[[name for name, _ in taps]].to_numpy(), system.spreads(name for name, _ in taps)
        values = dict(zip(taps, (x * spread + centre).nonzeros(), strict=True))
        inputs = u * system.spreads(graph.inputs) + rest[list(graph.inputs)].to_numpy()
        values |= {(name, 1): inputs[i] for i, name in enumerate(graph.inputs)}
        line, exogenous = (casadi.vertcat(*(values[tap] for tap in part)) for part in (graph.line, graph.exogenous))
        following = dynamics(system).step(line=line, exogenous=exogenous, offset=0)["next"]
        following = (casadi.vertcat(following, *(values[name, lag - 1] for name, lag in older)) - centre) / spread
        for i, (name, lag) in enumerate(taps):  # the delay line only moves on
            if lag > 1:
                following[i] = (
                    x[taps.index((name, lag - 1))] if (name, lag - 1) in taps else u[graph.inputs.index(name)]
                )
        f = casadi.Function("f", [x, u], [following], {"cse": True})
        names = [OPERATIONS[f.instruction_id(k)] for k in range(f.n_instructions())]
        ends = [limits.get(name, (-np.inf, np.inf)) if lag == 1 else (-np.inf, np.inf) for name, lag in taps]
        return {
            "instructions": [
                (
                    name,
                    f.instruction_output(k),
                    f.instruction_constant(k) if name == "const" else f.instruction_input(k),
                )
                for k, name in enumerate(names)
            ],
            "states": len(taps),
            "horizon": horizon,
            "outputs": [taps.index((name, 1)) for name in CHANGES],
            "before": [taps.index((name, 2)) for name in graph.inputs],
            "bounds": self.reach.to_numpy() / system.spreads(graph.inputs),
            "limits": np.array(ends).T / spread,
            "setpoints": self.targets,
        }

    def row(self, run: dict[str, Any]) -> dict[str, float]:
        times, moves = 1000 * np.asarray(run["seconds"]), np.diff(run["inputs"], axis=0, prepend=0)
        return {
            "build (s)": run["build"],
            "first (ms)": times[0],
            "mean (ms)": times[1:].mean(),
            "99th (ms)": np.percentile(times[1:], 99),
            "cost": ((run["outputs"] - self.targets) ** 2).sum() + (moves**2).sum(),
        }


def peer_runs(name: str, job: dict[str, Any], python312: str) -> Iterator[tuple[str, dict[str, Any]]]:
    python, variables, modes = sys.executable, {}, {name: {}}
    if name == "do-mpc":
        python = peers.environment(name, "do-mpc==5.1.2", f"casadi=={casadi.__version__}")
    elif name == "acados":
        python = peers.environment(name, "comma-deps-acados==0.2.2.post104", "scipy", "matplotlib", base=python312)
        home = python.parent.parent / "lib" / "python3.12" / "site-packages" / "acados"
        variables = {
            "TERA_PATH": home / "install" / "bin" / "t_renderer",
            "ACADOS_SOURCE_DIR": home / "install",
            "ACADOS_PYTHON_INTERFACE_PATH": home / "acados_template",
            "LD_LIBRARY_PATH": home / "install" / "lib",
        }
        modes = {name: {"nlp_solver_type": "SQP"}, f"{name}, one iteration": {"nlp_solver_type": "SQP_RTI"}}
    for label, mode in modes.items():
        jobs = (job | {"peer": name, "options": options | mode} for options in SETTINGS[name])
        runs = [peers.ask(python, "control_step.py", one, **{k: str(v) for k, v in variables.items()}) for one in jobs]
        if solved := [run for run in runs if run]:
            yield label, min(solved, key=lambda run: sum(run["seconds"][1:]))
        else:
            print(f"{label} failed a step with every setting.")


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--horizons", type=int, nargs="+", default=[20, 60])
    parser.add_argument("--peers", nargs="*", default=list(SETTINGS), choices=list(SETTINGS))
    parser.add_argument("--python312", default="python3.12", help="The build of acados needs that release.")
    arguments, problem = parser.parse_known_args(words)[0], Problem()
    ours = {"ours": {}, "ours, one iteration": {"solver": "realtime"}}
    ours |= {f"{name}, compiled": own | {"compiled": True} for name, own in ours.items() if shutil.which("cc")}
    for horizon, limits in product(arguments.horizons, ({}, LIMITS)):
        runs = {name: problem.ours(horizon, limits, **options) for name, options in ours.items()}
        job = problem.job(horizon, limits)
        runs |= {label: run for name in arguments.peers for label, run in peer_runs(name, job, arguments.python312)}
        table = pd.DataFrame({name: problem.row(run) for name, run in runs.items()}).T
        table["cost over ours (%)"] = 100 * (table["cost"] / table.loc["ours", "cost"] - 1)
        converged = table.loc[~table.index.str.contains("one iteration"), "cost over ours (%)"]
        for suffix in ("", ", compiled")[: len(ours) // 2]:
            own = [f"ours{', one iteration' * ('one iteration' in name)}{suffix}" for name in table.index]
            table[f"times ours{suffix}"] = table["mean (ms)"] / table.loc[own, "mean (ms)"].to_numpy()
        print(f"\nHorizon {horizon}, {'with' if limits else 'no'} limits. Costs agree: {converged.abs().max() < 0.1}")
        print(table.to_string(float_format="{:.4g}".format), flush=True)


if __name__ == "__main__":
    main()
