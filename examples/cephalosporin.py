"""A hybrid model of a simulated cephalosporin C fed batch, beside its rivals, and then in control of the feed.

python examples/cephalosporin.py [REPORT.html]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from calandria.cli.report import figures, judging
from calandria.cli.report.model import estimates_table
from calandria.cli.report.page import Plot, Table, write_page
from calandria.mpc import CV, MV, Controller, Loop, closed_loop
from calandria.plants import Plant, compare, explain
from calandria.plants.reference.bioprocess import cephalosporin
from calandria.subnets import Dense, Physics

hybrid, ASSAYED = cephalosporin.hybrid(), ("Cx", "Cs", "Cp")
TOTALS = {"hours": "cumulative(1)", "CO2 so far": "cumulative(CO2 - 0.04)", "fed": "cumulative(feed)"}

# The simulator's own equations and constants, but for one lag phase that has to serve every run.
true = cephalosporin.simulator().plant.blocks
kinetics = {
    name: replace(true[name], fixed=list(true[name].params)) for name in ("mu", "mu_p", "uptake", *ASSAYED, "V", "E")
}
lag = Physics("1 / (1 + exp(-0.2 * (hours - lag)))", params={"lag": 10}, algebraic=True)
PLANTS = {
    "hybrid": hybrid,
    "fixed-lag kinetics": Plant(kinetics | {"a": lag}, dt=hybrid.dt, time_unit="h", signals=TOTALS),
    "recurrent net": replace(hybrid, blocks={ASSAYED: Dense(["CO2", "O2", "feed"], lags=1, hidden=4)}),
    "static net": replace(hybrid, blocks={ASSAYED: Dense(["CO2", "O2", *TOTALS], lags=0, hidden=4)}, signals=TOTALS),
}


def validated(seed: int = 0) -> tuple[dict, pd.DataFrame, pd.DataFrame]:
    """The models from four runs, the fifth run, and their RMSE against its noise-free signals."""
    *training, (log, truth) = cephalosporin.runs(seed=seed)
    models = {name: plant.fit([run.log for run in training], seed=seed) for name, plant in PLANTS.items()}
    return models, log, compare(models, log, warmup=1, truth=truth).rmse.drop(columns="hold last value")


def fed_phase(log: pd.DataFrame) -> pd.DataFrame:
    """From the first assay after the feed has started."""
    first = (log["feed"].gt(0) & log["Cx"].notna()).idxmax()
    return log.loc[first:].assign(V=pd.Series({first: 3 + 0.5 * log["feed"][:first].iloc[:-1].sum()}))


def controlled() -> dict[str, Loop]:
    """Off-gas is a result of the feed, so a model that plans the feed must get its rates from the states alone."""
    blocks = {name: hybrid.blocks[name] for name in ("Cx", "Cp", "V")} | {
        "mu": Dense(["feed / (Cx * V)"], lags=0, hidden=3),
        "mu_p": Dense(["mu"], lags=0, feedback=1, hidden=3),
    }
    runs = [*cephalosporin.runs()[:4], cephalosporin.run(0.1, 0.005, seed=1), cephalosporin.run(0.1, 0.03, seed=2)]
    model = replace(hybrid, blocks=blocks).fit([fed_phase(run.log) for run in runs])
    variables = {"mv": {"feed": MV(low=0, high=0.05, max_move=0.005)}, "cv": {"Cx": CV(setpoint=14), "V": CV(high=5)}}
    scenario = {
        "steps": 180,
        "start": {"Cx": 13.6, "Cs": 1, "Cp": 0, "V": 3, "a": 1, "E": 0.1, "feed": 0.01},
        "setpoints": {"Cx": np.minimum(np.linspace(14, 23, 180), 21)},
        "disturbances": {"kd": {60: 0.005}},
        "noise": cephalosporin.ASSAYS,
        "preview": True,
    }
    controller = Controller(model, horizon=40, **variables)
    return {
        name: closed_loop(controller, cephalosporin.simulator(), lab=dict.fromkeys(ASSAYED, lab), **scenario)
        for name, lab in {"an assay every 6 h": (12, 2), "no assay after the first": (1000, 0)}.items()
    }


if __name__ == "__main__":
    (models, log, rmse), loops, units = validated(), controlled(), cephalosporin.UNITS
    runs = {name: model.simulate(log, warmup=min(model.system.graph.memory, 1)) for name, model in models.items()}
    errors = pd.DataFrame({name: loop.summary["rmse"].dropna() for name, loop in loops.items()})
    sections = {
        "Validation": [
            Plot(figures.predictions([log], runs, ASSAYED, units), "The fifth run, from its off-gas and its feed."),
            Table(rmse, "RMSE against the noise-free signals, in g/L.", "row"),
        ],
        "The hybrid": [
            Plot(
                figures.series([runs["hybrid"][["mu", "mu_p"]]], (), {"mu": "1/h", "mu_p": "1/h"}),
                "The rates. Cp stops at zero.",
            ),
            Table(estimates_table(models["hybrid"]), "Maintenance, which also stands in for the cells' decay."),
            *judging.importance(explain(models["hybrid"], log)),
        ],
        "Control": [
            "A second hybrid chooses the feed for a course of the biomass. After 30 h the cells begin to die faster.",
            Plot(figures.closed_loops(loops, units), "The fed phase. Results come an hour late."),
            Table(errors, "RMSE from the setpoint, in g/L."),
        ],
    }
    lead = ["All data is simulated. Four runs with different lag phases train each model, and a fifth validates it."]
    print(rmse, errors, sep="\n")
    print("Wrote", write_page(Path([*sys.argv, "cephalosporin.html"][1]), "Cephalosporin C", lead, sections))
