"""Soft sensors for a simulated Zymomonas mobilis fermentation, in batch and with cell recycle.

python examples/zymomonas.py [REPORT.html]
"""

import sys
import time
from itertools import product
from pathlib import Path

import pandas as pd
from calandria.cli.report import figures
from calandria.cli.report.page import Plot, Table, write_page
from calandria.mpc import SoftSensor
from calandria.plants import Plant
from calandria.plants.reference.bioprocess import zymomonas
from calandria.subnets import Dense, Physics

ASSAYED, UNITS, SEEDS = list(zymomonas.ASSAYS), zymomonas.UNITS, range(5)
RECYCLE = Plant(
    {
        "mu": Dense(["CER / biomass", "ethanol"], lags=0, hidden=3),
        "biomass": Physics("(mu - 0.1 * D) * biomass", low=0.01),
        "glucose": Physics("D * (140 - glucose) - glucose_per_CO2 * CER", params={"glucose_per_CO2": 2}, low=0),
        "ethanol": Physics("ethanol_per_CO2 * CER - D * ethanol", params={"ethanol_per_CO2": 1}, low=0),
    },
    dt=zymomonas.DT,
    time_unit="h",
)


def rmse(estimates: pd.DataFrame, truth: pd.DataFrame) -> pd.Series:
    return ((estimates[ASSAYED] - truth[ASSAYED]) ** 2).mean() ** 0.5


def unassayed(log: pd.DataFrame) -> pd.DataFrame:
    return log.assign(**{name: log[name].iloc[:1] for name in ASSAYED})


def trainers(training: list[pd.DataFrame], log: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """The paper's net, with no linear path and no ridge. The median over seeds, at the unseen temperature."""
    rows = {}
    for trainer, hidden, seed in product(("levenberg", "conjugate", "adam"), (2, 3, 4), SEEDS):
        began = time.perf_counter()
        model = zymomonas.estimator(hidden, linear=False).fit(training, trainer=trainer, seed=seed, restarts=1)
        rows[f"{trainer}, {hidden} neurons", seed] = {
            **rmse(model.simulate(log), truth),
            "seconds": time.perf_counter() - began,
        }
    return pd.DataFrame(rows).T.groupby(level=0, sort=False).median()


def alarms(sensor: SoftSensor) -> pd.DataFrame:
    """Over ten batches of each kind, at the unseen temperature."""
    rows = {}
    for intruder, is_assayed in product((0, 0.002, 0.02), (False, True)):
        logs = [zymomonas.batch(zymomonas.UNSEEN, intruder=intruder, seed=100 + i).log for i in range(10)]
        tables = [sensor.run(log if is_assayed else unassayed(log)) for log in logs]
        hours = pd.Series([t.index[t["status"].str.contains("abnormal")].total_seconds().min() for t in tables]) / 3600
        name = f"{intruder} g/L of an intruder, {'with' if is_assayed else 'without'} assays"
        rows[name] = {"batches with an alarm": str(hours.count()), "median hour of the first": hours.dropna().median()}
    return pd.DataFrame(rows).T


def with_recycle() -> tuple[pd.DataFrame, Plot]:
    model, rows = RECYCLE.fit([zymomonas.recycle(seed=i).log for i in range(3)]), {}
    for factor in (1, 1.2, 0.8):
        log, truth = zymomonas.recycle(growth=factor * zymomonas.GROWTH, seed=10)
        runs = {
            "no assays": SoftSensor(model).run(unassayed(log)),
            "assays correct the states": SoftSensor(model, adaptation=0).run(log),
            "assays adapt the model": SoftSensor(model).run(log),
        }
        rows |= {f"growth × {factor}: {name}": rmse(run, truth) for name, run in runs.items()}
    return pd.DataFrame(rows).T, Plot(figures.predictions([log], runs, ASSAYED, UNITS), "With growth 20 % slower.")


if __name__ == "__main__":
    *training, (log, truth) = zymomonas.runs()
    training = [run.log for run in training]
    sensor, spoilt = SoftSensor(zymomonas.estimator().fit(training)), zymomonas.batch(35, intruder=0.02).log
    tables, (recycled, plot) = [trainers(training, log, truth), alarms(sensor)], with_recycle()
    sections = {
        "Batch": [
            "A net reads temperature, CO2 and turbidity. It is trained at 30, 33, 37 and 39 °C, and tested at 35 °C.",
            Plot(figures.predictions([log], {"estimate": sensor.run(unassayed(log))}, ASSAYED, UNITS), "At 35 °C."),
            Table(tables[0], "The paper's net: RMSE in g/L, and the time to fit. Median of five seeds."),
        ],
        "Contamination": [
            Plot(figures.predictions([spoilt], {"estimate": sensor.run(unassayed(spoilt))}, ASSAYED, UNITS), "Spoilt."),
            Table(tables[1], "Alarms in ten batches of each kind. A batch lasts 16 h."),
        ],
        "Cell recycle": [plot, Table(recycled, "RMSE of a hybrid, in g/L. An assay comes every 2 h.")],
    }
    print(*tables, recycled, sep="\n")
    lead = ["All data is simulated."]
    print("Wrote", write_page(Path([*sys.argv, "zymomonas.html"][1]), "Zymomonas mobilis", lead, sections))
