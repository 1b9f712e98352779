"""How time and memory grow with the samples, the blocks and the horizon. Peak memory needs Linux or macOS.

python benchmarks/growth.py [--parts samples blocks horizon horizons]
"""

import argparse
import resource

import jax
import numpy as np
import pandas as pd
import scipy.signal
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.plants import Plant
from calandria.subnets import Local
from control_speed import CHANGES, Problem
from fresh import fresh, least, timed


def chain(blocks: int, rows: int, seed: int = 0) -> tuple[Plant, pd.DataFrame]:
    """Saturating lags in series, with a new input at every fifth. It is simulated."""
    rng, signals, nets = np.random.default_rng(seed), {}, {}
    for i in range(blocks):
        if not i % 5:
            signals[f"u{i}"] = np.repeat(rng.uniform(-1, 1, rows // 20 + 1), 20)[:rows]
        reads = [f"y{i - 1}"] * bool(i) + [f"u{i}"] * (not i % 5)
        signals[f"y{i}"] = scipy.signal.lfilter([0, 0.4], [1, -0.6], np.tanh(sum(signals[name] for name in reads)))
        nets[f"y{i}"] = Local(reads, lags=3)
    log = pd.DataFrame(signals)
    log[list(nets)] += 0.01 * rng.normal(size=(rows, blocks))
    return Plant(nets), log


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def with_samples(rows: int) -> dict[str, float]:
    plant, log = chain(3, rows)
    plant.fit(log[:2000], iterations=2)  # which compiles
    (seconds, model), other = timed(plant.fit, log), chain(3, 2000, 1)[1]
    error = ((model.simulate(other) - other)["y2"] ** 2).mean() ** 0.5
    return {"seconds": seconds, "iterations": model.history["iterations"].sum(), "peak (GiB)": _peak(), "RMSE": error}


def samples() -> None:
    table = pd.DataFrame({rows: fresh(with_samples, rows) for rows in (10**4, 10**5, 10**6)}).T
    print(
        "The default fit of 3 blocks, with noise of 0.01",
        table.assign(growth=table["seconds"].pct_change() + 1),
        sep="\n",
    )


def with_blocks(blocks: int) -> dict[str, float]:
    (plant, log), compiling = chain(blocks, 1500), []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, t, **_: compiling.append(t * ("/compile/" in event))
    )
    (seconds, model), other = timed(plant.fit, log), chain(blocks, 1500, 1)[1]
    run, last = model.simulate(other), [f"y{min(i + 2, blocks - 1)}" for i in range(0, blocks, 5)]
    row = {"parameters": len(model.system.theta) - 1, "fit (s)": seconds, "compiling (s)": sum(compiling)}
    row |= {
        "RMSE": ((run - other)[list(plant.outputs)] ** 2).mean(axis=None) ** 0.5,
        "free run (ms)": 1000 * least(lambda: model.simulate(other)),
    }
    variables = {
        "mv": {name: MV(low=-1, high=1) for name in model.inputs},
        "cv": {name: CV(setpoint=0.2) for name in last},
    }
    row["controller (s)"], controller = timed(Controller, model, horizon=20, **variables)
    loop = closed_loop(controller, model, steps=80)
    row |= {
        "step (ms)": 1000 * loop.steps["seconds"].mean(),
        "last error": (loop.signals[last].iloc[-1] - 0.2).abs().max(),
    }
    return row | {"peak (GiB)": _peak()}


def blocks() -> None:
    print("Blocks", pd.DataFrame({count: fresh(with_blocks, count) for count in (13, 100)}).T, sep="\n")


def horizon() -> None:
    problem, times = Problem(), {}
    cv, start = {name: CV(setpoint=problem.rest[name]) for name in CHANGES}, problem.rest[list(problem.mv)]
    for rows in (25, 50, 100, 200):
        controller = Controller(problem.model, mv=problem.mv, cv=cv, horizon=rows)
        loop = closed_loop(controller, problem.model, steps=100, setpoints=problem.schedule, start=start)
        times[rows] = 1000 * loop.steps["seconds"].iloc[1:].mean()
    print("A step with the default moves (ms), by horizon", pd.Series(times), sep="\n")


def horizons() -> None:
    for count, rows in ((3, 1000), (3, 100_000), (13, 1000), (13, 20_000)):
        plant, log = chain(count, rows)
        model = plant.fit(log[:1000], iterations=2, joint=False, restarts=1)
        ratio = least(lambda m=model, log=log: m.horizons(log), 2) / least(lambda m=model, log=log: m.simulate(log))
        print(f"{count} blocks, {rows} rows: horizons to 100 cost {ratio:.0f} free runs")


PARTS = {"samples": samples, "blocks": blocks, "horizon": horizon, "horizons": horizons}


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    pd.set_option("display.width", 160, "display.max_columns", 20, "display.float_format", "{:.4g}".format)
    for part in parser.parse_known_args(words)[0].parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
