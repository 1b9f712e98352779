"""Training, beside Optimistix, pyrenn, `jax.jacfwd` and jax-sysid. Cold times are from a new process, after imports.

python benchmarks/training_speed.py [--parts subnet normal scoreboard] [--data FOLDER]
"""

import argparse
from pathlib import Path

import datasets
import jax
import numpy as np
import pandas as pd
import peers
import scoreboard
from calandria.plants import Plant
from calandria.plants.reference import evaporator, evaporator_graph
from calandria.subnets import Dense, Local, StateSpace
from calandria.subnets.compiling import float64
from calandria.subnets.graph.rollout import traced
from calandria.subnets.threads import one_blas_thread
from calandria.subnets.training import stage
from calandria.subnets.training.objectives.objective import Objective
from fresh import fresh, least, timed

READS, LAGS, ITERATIONS = ["T1", "T3", "Q1"], [1, 2, 4], 50
RECIPE = {"window": None, "restarts": 1, "stable": False, "clean": False, "hold_out": False}
BUDGETS = (1, 2, 3, 5, 8, 12, 20, 30, 50, 100)


def our_subnet(plant: Plant, log: pd.DataFrame) -> dict[str, float]:
    """The whole public `fit`. Like the peers, it takes the log as it is and holds nothing out."""
    runs = [timed(plant.fit, log, iterations=ITERATIONS, **RECIPE) for _ in range(4)]
    history = runs[0][1].history
    assert history["iterations"][0] == ITERATIONS
    return {"cold": runs[0][0], "warm": min(seconds for seconds, _ in runs[1:]), "error": history["error"][0]}


def subnet(_: Path) -> None:
    log = evaporator().trials()[0].log[[*READS, "T2"]]
    local, dense = (
        Plant({"T2": kind(READS, lags=LAGS, linear=False, **own)}, dt=10)
        for kind, own in ((Local, {}), (Dense, {"hidden": 4}))
    )
    start, scaled = local.fit(log, iterations=0).system, (log - log.mean()) / log.std(ddof=0)
    job = {"u": scaled[READS].to_numpy(), "y": scaled["T2"].to_numpy(), "lags": LAGS, "start": start.theta[1:]}
    job["mask"] = start.parameters[("T2",), "hidden"].mask
    python = peers.environment("trainers", "optimistix==0.1.0", "pyrenn==0.1", f"jax=={jax.__version__}")
    rows = {"ours": fresh(our_subnet, local, log)}
    for setting in ("QR", "Cholesky"):
        asked = job | {"peer": "optimistix", "iterations": ITERATIONS, "setting": setting}
        rows[f"Optimistix, {setting}"] = peers.ask(python, "subnet_fit.py", asked)
    table = pd.DataFrame(rows).T
    print(
        f"One subnet, {ITERATIONS} iterations (s)",
        table.join((table / table.loc["ours"]).add_suffix(" / ours")),
        sep="\n",
    )
    ours, theirs = (
        fresh(our_subnet, dense, log),
        peers.ask(python, "subnet_fit.py", job | {"peer": "pyrenn", "iterations": 3}),
    )
    assert theirs["parameters"] == dense.blocks["T2"].count()
    each = ours["warm"] / ITERATIONS
    print(f"An iteration: ours {1000 * each:.2f} ms, pyrenn {1000 * theirs['iteration']:.0f} ms")
    print(f"{theirs['iteration'] / each:.0f} times as long")


@float64
def normal(_: Path) -> None:
    """For one free run of all 13 nets over the training trial."""
    log = evaporator().trials()[0].log
    model = evaporator_graph(Local, linear=False).fit(log, iterations=5, joint=False, restarts=1)
    system = model.system
    objective = Objective(system, list(system.parameters), stage.tapes(system, [model._record(log)]), None)
    point, [(windows, _)] = objective.at(np.zeros(len(objective.free))), objective.weighted()

    @jax.jit
    def by_jacfwd(theta: np.ndarray) -> tuple:
        def errors(theta: np.ndarray) -> tuple:
            rows = traced(system.program, theta, windows.line, windows.exogenous, windows.forced).rows
            return ((np.sqrt(windows.weights) * windows.errors(rows))[windows.weights > 0],) * 2

        jacobian, error = jax.jacfwd(errors, has_aux=True)(theta)
        return jacobian.T @ jacobian, jacobian.T @ error

    with one_blas_thread():
        ours, theirs = (
            least(lambda: objective.normal(point)),
            least(lambda: jax.block_until_ready(by_jacfwd(system.theta))),
        )
    exact = np.asarray(by_jacfwd(system.theta)[0])[1:, 1:]
    gap = np.abs(objective.normal(point)[0] - exact).max() / np.abs(exact).max()
    print(f"Normal equations for {len(exact)} parameters: ours {1000 * ours:.0f} ms, jacfwd {1000 * theirs:.0f} ms")
    print(f"{theirs / ours:.1f} times as long. They differ by {gap:.0e}.")


def our_state_space(case: datasets.Case, hidden: int, window: int | None, iterations: int) -> tuple[float, float]:
    block = StateSpace(case.inputs, lags=[0, 1], states=int(np.clip(2 * len(case.outputs), 3, 8)), hidden=hidden)
    options = {"iterations": iterations, "window": window, "restarts": 1, "hold_out": False, "clean": False}
    seconds, model = timed(Plant({tuple(case.outputs): block}).fit, case.train, **options)
    return seconds, scoreboard.scored(model, case)


def race(data: Path) -> None:
    """With jax-sysid's own structure and all the rows: the least budget of iterations that reaches its error.

    Where the default windows never do, it is tried with the whole record as one run, which is what jax-sysid minimises.
    "cold, first" also counts our start, from subspace identification, where that has reached it already.
    """
    python, rows = peers.environment("jax-sysid", "jax-sysid==1.1.0"), {}
    for name, case in datasets.scoreboard(data).items():
        theirs = scoreboard.peer(python, "jax_sysid_fit.py", case, *scoreboard.ORDERS[name])
        for form, hidden in (("linear", 0), ("neural", 8)):
            goal, seconds = theirs[f"jax-sysid {form}"], theirs[f"jax-sysid {form} seconds"]
            settings = [(case, hidden, window, budget) for window in (128, None) for budget in BUDGETS]
            chosen = next((one for one in settings if our_state_space(*one)[1] <= goal), settings[-1])
            (cold, score), (start, start_score) = (fresh(our_state_space, *one) for one in (chosen, (*chosen[:3], 0)))
            rows[name, form] = {
                "its error": goal,
                "our error": score,
                "whole record": chosen[2] is None,
                "iterations": chosen[3],
                "its seconds": seconds,
                "cold": cold,
                "warm": our_state_space(*chosen)[0],
            }
            rows[name, form]["cold, first"] = start if start_score <= goal else cold
    table = pd.DataFrame(rows).T.astype(float)
    reached = table[table["our error"] <= table["its error"]]
    print(table, f"Its time over ours, in the {len(reached)} cases that are reached:", sep="\n")
    for label in ("cold, first", "cold", "warm"):
        ratios, total = reached["its seconds"] / reached[label], reached["its seconds"].sum() / reached[label].sum()
        mean = np.exp(np.log(ratios).mean())
        print(f"{label}: {total:.1f} in total, {mean:.1f} in geometric mean, {ratios.median():.1f} at the median")


PARTS = {"subnet": subnet, "normal": normal, "scoreboard": race}


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--data", type=Path, default=datasets.FOLDER)
    arguments = parser.parse_known_args(words)[0]
    pd.set_option("display.width", 160, "display.max_columns", 20, "display.float_format", "{:.4g}".format)
    for part in arguments.parts:
        PARTS[part](arguments.data)


if __name__ == "__main__":
    main()
