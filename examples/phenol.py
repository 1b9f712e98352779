"""Phenol degraded beside Cr(VI), simulated: a 3-10-1 net beyond its range, and the Haldane constants.

python examples/phenol.py [REPORT.html]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from calandria.cli.report import figures
from calandria.cli.report.model import estimates_table
from calandria.cli.report.page import Plot, Table, write_page
from calandria.plants import Model, Plant
from calandria.plants.reference.bioprocess import phenol
from calandria.subnets import Dense, Physics

READS, HELD = ["hours", "load", "Cr"], len(phenol.CHROMIUM)


def rows_of(logs: list[pd.DataFrame]) -> pd.DataFrame:
    """A row for each assay, with the share of the phenol that is gone."""
    parts = [
        {"hours": np.arange(len(log)), "load": load, "Cr": chromium, "degraded": 1 - log["phenol"].to_numpy() / load}
        for log in logs
        for load, chromium in [log[["phenol", "chromium"]].iloc[0]]
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def net(logs: list[pd.DataFrame], seed: int = 0, *, is_bounded: bool = True) -> tuple[Model, dict[str, pd.DataFrame]]:
    """On 70 % of the rows, stopped on 15 %. The last 15 % are the batches beyond the others' loads."""
    within = rows_of(logs[:-HELD]).sample(frac=1, random_state=seed, ignore_index=True)
    cut = round(len(within) * 70 / 85)
    parts = {"training": within[:cut], "stopping": within[cut:], "20 % beyond": rows_of(logs[-HELD:])}
    bounded = {"net": Dense(READS, lags=0, hidden=10), "degraded": Physics("net", algebraic=True, high=1)}
    plant = Plant(bounded if is_bounded else {"degraded": Dense(READS, lags=0, hidden=10, linear=False)})
    return plant.fit(parts["training"], stop=parts["stopping"], seed=seed), parts


def r_squared(model: Model, rows: pd.DataFrame) -> float:
    return 1 - ((model.simulate(rows) - rows)["degraded"] ** 2).mean() / rows["degraded"].var(ddof=0)


def phenol_alone(log: pd.DataFrame) -> pd.DataFrame:
    return log.assign(**{name: log[name].iloc[:1] for name in ("biomass", "chromium")})


def haldane_fits(logs: list[pd.DataFrame], smoother: Model) -> dict[str, Model]:
    """From the assays of phenol alone, since that is all that the net smooths."""
    raw = [phenol_alone(log) for log in logs]
    smooth = [log.copy() for log in raw]
    for log in smooth:
        log.iloc[1:, 0] = (log.iloc[0, 0] * (1 - smoother.simulate(rows_of([log]))["degraded"])).to_numpy()[1:]
    first = phenol.haldane().fit(smooth)
    return {
        "direct": phenol.haldane().fit(raw),
        "to the net's curves": first,
        "from there to the assays": phenol.haldane(first.parameters).fit(raw),
    }


if __name__ == "__main__":
    logs = [run.log for run in phenol.runs()]
    (model, parts), (papers, _), within = net(logs), net(logs, is_bounded=False), logs[:-HELD]
    nets = {"net held to at most 1": model, "plain net": papers}
    scores = pd.DataFrame({name: {p: r_squared(m, rows) for p, rows in parts.items()} for name, m in nets.items()})
    fits, beyond = haldane_fits(within, model), parts["20 % beyond"]
    routes = pd.DataFrame(
        {name: {"iterations": str(m.history["iterations"].sum()), **m.parameters} for name, m in fits.items()}
    )
    whole, narrow = phenol.haldane().fit(within), phenol.haldane().fit(within[:1])
    sections = {
        "The net": [
            Plot(figures.parity(beyond, {n: m.simulate(beyond) for n, m in nets.items()}, ["degraded"], {}), "Beyond."),
            Table(scores.map("{:.4f}".format), "R²."),
        ],
        "Haldane constants": [
            Table(estimates_table(whole).assign(true=pd.Series(phenol.TRUE)), "From 30 batches, with 95 % intervals."),
            Table(estimates_table(narrow), "From one dilute batch with no chromium."),
            Table(routes.assign(true=pd.Series(phenol.TRUE)), "From phenol alone: directly, and by way of the net."),
        ],
    }
    print(scores, whole.estimates(), narrow.estimates().to_string(), routes, sep="\n")
    print("Wrote", write_page(Path([*sys.argv, "phenol.html"][1]), "Phenol", ["All data is simulated."], sections))
