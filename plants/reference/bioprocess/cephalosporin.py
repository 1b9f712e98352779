"""Cephalosporin C in fed batch, after Silva and others (2000). Its kinetics are illustrative."""

import functools

import numpy as np

from ....subnets import Dense, Physics
from ...model import Model
from ...plant import Plant
from ..reference import Trial, algebraic
from .runs import Seed, sampled, timeline

DT, HOURS = "30min", 150
START = {"Cx": 1.0, "Cs": 27.0, "Cp": 0.0, "V": 3.0}
UNITS = {"feed": "L/h", "CO2": "%", "O2": "%", "Cx": "g/L", "Cs": "g/L", "Cp": "g/L", "V": "L"}
ONLINE, ASSAYS = {"feed": 0, "CO2": 0.005, "O2": 0.005}, {"Cx": 0.3, "Cs": 0.2, "Cp": 0.02}
_AIR = 3 * 60 / 22.414  # mol/h
# The inoculum's adaptation, which sets the lag phase, and the feed rate. The last run is for validation.
_RUNS = ((0.005, 0.01), (0.1, 0.01), (0.3, 0.01325), (1, 0.012), (0.03, 0.01075))


@functools.cache
def simulator() -> Model:
    """Biomass Cx, glucose Cs and product Cp. `a` is the cells' adaptation, and E an enzyme that glucose represses."""
    flow = f"({_AIR} + V * (CER - OUR))"
    blocks = {
        "mu": algebraic("mu_max * a * Cs / (0.05 * Cx + Cs)", mu_max=0.06),
        "mu_p": algebraic("9e-4 * E * Cs / (0.01 + Cs)"),
        "uptake": algebraic("(mu / 0.51 + 1.2e-3 * Cs / (0.01 + Cs)) * Cx"),
        "Cx": Physics("(mu - kd - feed / V) * Cx", params={"kd": 0.002}, initial=START["Cx"]),
        "Cs": Physics("feed / V * (100 - Cs) - uptake", low=0, initial=START["Cs"]),
        "Cp": Physics("mu_p * Cx - (1e-4 + feed / V) * Cp", initial=START["Cp"]),
        "V": Physics("feed", initial=START["V"]),
        "a": Physics("0.2 * a * (1 - a)", initial=0.1),
        "E": Physics("0.1 * (1 / (1 + Cs^2) - E)", initial=0),
        # Carbon and electron balances, in mol/L/h.
        "CER": algebraic("uptake / 30.03 - (mu - kd) * Cx / 24.63 - mu_p * Cx / 25.96"),
        "OUR": algebraic("uptake / 30.03 - (4.2 * (mu - kd) * Cx / 24.63 + 3.5 * mu_p * Cx / 25.96) / 4"),
        "CO2": algebraic(f"100 * (0.0004 * {_AIR} + V * CER) / {flow}"),
        "O2": algebraic(f"100 * (0.2095 * {_AIR} - V * OUR) / {flow}"),
    }
    return Plant(blocks, dt=DT, time_unit="h", substeps=8).as_designed({"feed": 0.01})


def run(adaptation: float, feed: float, *, seed: Seed = 0) -> Trial:
    """The feed starts once glucose has fallen to 1 g/L. There is an assay every 6 h."""
    model, start = simulator(), {"a": adaptation}
    inputs = timeline(model, HOURS, feed=0)
    inputs["feed"] = feed * (model.simulate(inputs, initial=start)["Cs"] <= 1)
    return sampled(model.simulate(inputs, initial=start), ONLINE, ASSAYS, 12, UNITS, seed)


def runs(*, seed: int = 0) -> list[Trial]:
    """Five runs, each with another lag phase."""
    seeds = np.random.SeedSequence(seed).spawn(len(_RUNS))
    return [run(*recipe, seed=own) for recipe, own in zip(_RUNS, seeds, strict=True)]


def hybrid() -> Plant:
    """One net gives the growth rate from the off-gas, and feeds a second for the production rate."""
    blocks = {
        "mu": Dense(["(CO2 - 0.04) / (Cx * V)", "(20.95 - O2) / (Cx * V)"], lags=0, hidden=3),
        "mu_p": Dense(["mu", "Cs"], lags=0, feedback=1, hidden=3),
        "Cx": Physics("(mu - feed / V) * Cx", low=0.01),
        "Cs": Physics(
            "feed / V * (100 - Cs) - (mu / 0.51 + m) * Cx", params={"m": 1.2e-3}, bounds={"m": (0, 0.05)}, low=0
        ),
        "Cp": Physics("mu_p * Cx - (1e-4 + feed / V) * Cp", low=0),
        "V": Physics("feed", initial=START["V"]),
    }
    return Plant(blocks, dt=DT, time_unit="h")
