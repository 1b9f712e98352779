"""`discover`, with its defaults, against least-squares ARX, jax-sysid and SysIdentPy on seven public records.

Every model is fitted on the training rows, reads the outputs in the first 50 test rows, and runs free over the rest.
Each fit runs in a new process, so its time includes compiling.

    python benchmarks/scoreboard.py [--data FOLDER] [--sets NAME ...] [--seeds 0 1 2]

The peers are installed in .venv-jax-sysid and .venv-sysidentpy, unless their Pythons are given.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import peers
from calandria import plants
from calandria.subnets import ARX
from datasets import WARMUP, Case
from fresh import fresh

# The baselines' own lags and longest input lag.
ORDERS = dict.fromkeys(datasets.DAISY, (4, 6)) | {"exchanger": (4, 12), "tanks": (3, 3)}
# The best of each peer's runs so far, with these settings or others. It is credited with that, unless it does better.
RECORDED = pd.DataFrame(
    {
        "ARX": [0.576, 0.557, 0.250, 0.246, 0.145, 0.316, 0.304],
        "jax-sysid linear": [0.496, 0.425, 0.247, 0.247, 0.140, 0.262, 0.278],
        "jax-sysid neural": [0.504, 0.745, 0.261, 0.078, 0.0122, 0.0885, 0.150],
        "SysIdentPy": [0.579, 0.595, 0.305, 0.084, 0.0120, 0.210, 0.298],
    },
    [*datasets.DAISY, "tanks"],
)


def scored(model: plants.Model, case: Case) -> float:
    return case.score(model.simulate(case.question, warmup=WARMUP)[case.outputs].to_numpy())


def covered(model: plants.Model, case: Case) -> dict[str, float]:
    """The share of the test readings within their 95 % intervals."""
    shares = model.coverage(case.test, up_to=50).mean(axis=1)
    low, high = (bound[WARMUP:] for bound in model.intervals(case.question, warmup=WARMUP))
    readings = case.test[low.columns][WARMUP:]
    free = ((low <= readings) & (readings <= high)).mean(axis=None)
    return {**{f"{n} ahead": shares[n] for n in (1, 10, 50)}, "free run": free}


def ours(case: Case, seed: int) -> tuple[float, float, dict[str, float], str]:
    began = time.perf_counter()
    model = plants.discover(case.train, inputs=case.inputs, outputs=case.outputs, seed=seed)
    blocks = "; ".join(dict.fromkeys(block.summary for block in model.plant.blocks.values()))
    return time.perf_counter() - began, scored(model, case), covered(model, case), blocks


def arx(case: Case, own: int, longest: int) -> float:
    block = ARX(dict.fromkeys(case.inputs, range(longest + 1)), feedback=own)
    return scored(plants.Plant(dict.fromkeys(case.outputs, block)).fit(case.train), case)


def peer(python: Path, script: str, case: Case, own: int, longest: int) -> dict[str, float]:
    """The peer gets standardised signals, and no output after the warm-up."""
    centre, spread = case.train.mean(), case.train.std(ddof=0)
    train, test = (case.train - centre) / spread, (case.test - centre) / spread
    with tempfile.TemporaryDirectory() as folder:
        job, answer = Path(folder, "job.npz"), Path(folder, "answer.npz")
        signals = {"u": train[case.inputs], "y": train[case.outputs], "test_u": test[case.inputs]}
        np.savez(job, **signals, warm_y=test[case.outputs][:WARMUP], warmup=WARMUP, own_lags=own, input_lags=longest)
        subprocess.run([python, peers.FOLDER / script, job, answer], check=True, stdout=subprocess.DEVNULL)
        results = dict(np.load(answer))
    centre, spread = centre[case.outputs].to_numpy(), spread[case.outputs].to_numpy()
    return {
        name: case.score(centre + spread * value) if value.ndim else float(value) for name, value in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER)
    parser.add_argument("--sets", nargs="+", default=list(ORDERS), choices=list(ORDERS))
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--jax-sysid-python", type=Path)
    parser.add_argument("--sysidentpy-python", type=Path)
    arguments = parser.parse_args()
    scripts = {
        "jax_sysid_fit.py": arguments.jax_sysid_python or peers.environment("jax-sysid", "jax-sysid==1.1.0"),
        "sysidentpy_fit.py": arguments.sysidentpy_python or peers.environment("sysidentpy", "sysidentpy==0.9.0"),
    }
    cases, rows, coverages = datasets.scoreboard(arguments.data), {}, {}
    for name in arguments.sets:
        row = rows[name] = {"ARX": arx(cases[name], *ORDERS[name])}
        for script, python in scripts.items():
            row |= peer(python, script, cases[name], *ORDERS[name])
        for seed in arguments.seeds:
            result = fresh(ours, cases[name], seed)
            row[f"seed {seed} seconds"], row[f"seed {seed}"], coverages[name, seed], found = result
            print(f"{name}, seed {seed}: {row[f'seed {seed}']:.4g}, {found}", flush=True)

    table, seeds = pd.DataFrame(rows).T, [f"seed {seed}" for seed in arguments.seeds]
    best, mean = np.minimum(table[RECORDED.columns], RECORDED.loc[table.index]), table[seeds].mean(axis=1)
    seconds = table.filter(like=" seconds").rename(columns=lambda name: name.removesuffix(" seconds"))
    ratios = best.rdiv(mean, axis=0).assign(
        **{
            "best peer": mean / best.min(axis=1),
            "worst seed / ARX": table[seeds].max(axis=1) / best["ARX"],
            "time / jax-sysid's two fits": seconds[seeds].mean(axis=1) / seconds.filter(like="jax-sysid").sum(axis=1),
        }
    )
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    shown = {"Scores": table[[*RECORDED.columns, *seeds]], "Seconds": seconds, "Our mean over that of": ratios}
    shown["Coverage of the 95 % intervals"] = pd.DataFrame(coverages).T.groupby(level=0, sort=False).mean()
    for title, part in shown.items():
        print(f"\n{title}\n{part.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
