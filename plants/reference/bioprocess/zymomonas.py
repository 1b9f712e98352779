"""Ethanol from Zymomonas mobilis, in batch and with cell recycle: a Lee and Rogers model with illustrative numbers."""

import functools

import numpy as np

from ....subnets import Dense, Physics
from ...model import Model
from ...plant import Plant
from ..reference import Trial
from .runs import Seed, sampled, timeline

DT = "15min"
UNITS = {"T": "°C", "D": "1/h", "CER": "g/L/h", "turbidity": "", "biomass": "g/L", "glucose": "g/L", "ethanol": "g/L"}
ASSAYS = {"biomass": 0.05, "glucose": 1.0, "ethanol": 0.5}
TEMPERATURES, UNSEEN = (30, 33, 37, 39), 35
GROWTH = 0.45
"""In 1/h, of the runs with recycle."""


def _cardinal(t: str) -> str:
    """Growth against temperature, from 10 to 41 °C and best at 33."""
    return f"(({t} - 41) * ({t} - 10)^2 / (23 * (23 * ({t} - 33) + 8 * (43 - 2 * {t}))))"


@functools.cache
def simulator() -> Model:
    """D is the dilution rate, and R the share of the cells kept. An `intruder` takes glucose, but makes no gas."""
    saturation, excess = "glucose / (0.5 + glucose)", "max(glucose - 100, 0)"
    warmth = f"max({_cardinal('T')}, 0) / {_cardinal('30')}"
    blocks = {
        "mu": Physics(
            f"mu_max * {warmth} * {saturation} * max(1 - ethanol / 86, 0) * 200 / (200 + {excess})",
            params={"mu_max": 0.5},
            algebraic=True,
        ),
        "qp": Physics(
            f"5 * {saturation} * max(1 - max(ethanol - 55, 0) / 72, 0) * 500 / (500 + {excess})", algebraic=True
        ),
        "biomass": Physics("(mu * (1 - biomass / 80) - (1 - R) * D) * biomass", params={"R": 0.9}, initial=0.1),
        "glucose": Physics(
            f"D * (feed - glucose) - qp * biomass / 0.48 - 4 * {saturation} * intruder",
            params={"feed": 140},
            low=0,
            initial=100,
        ),
        "ethanol": Physics("qp * biomass - D * ethanol", initial=0),
        "intruder": Physics(f"(0.7 * {saturation} - (1 - R) * D) * intruder", initial=0),
        "CER": Physics("0.9553 * qp * biomass", algebraic=True),
        "turbidity": Physics("3 * (biomass + intruder) / (1 + 0.15 * (biomass + intruder))", algebraic=True),
    }
    return Plant(blocks, dt=DT, time_unit="h", substeps=96).as_designed({"T": 30, "D": 0})


def batch(temperature: float, *, intruder: float = 0, seed: Seed = 0) -> Trial:
    """From 100 g/L of glucose, for 16 h, with an assay every hour. `intruder` contaminates the inoculum, in g/L."""
    model = simulator()
    truth = model.simulate(timeline(model, 16, T=temperature, D=0), initial={"intruder": intruder})
    return sampled(truth, {"T": 0.05, "CER": 0.1, "turbidity": 0.03}, ASSAYS, 4, UNITS, seed)


def recycle(*, growth: float = GROWTH, seed: int = 0) -> Trial:
    """For 50 h, with a new dilution rate every 5 h and an assay every 2 h."""
    model, (moves, noise) = simulator().with_parameters({"mu_max": growth}), np.random.SeedSequence(seed).spawn(2)
    inputs = timeline(model, 50, T=30)
    inputs["D"] = np.random.default_rng(moves).uniform(0.6, 1.4, 11)[np.arange(len(inputs)) // 20]
    truth = model.simulate(inputs, initial={"biomass": 10, "glucose": 40, "ethanol": 48})
    return sampled(truth, {"D": 0, "CER": 0.3}, ASSAYS | {"biomass": 0.2}, 8, UNITS, noise)


def runs(*, seed: int = 0) -> list[Trial]:
    """Batches at four temperatures, and last one between them."""
    seeds = np.random.SeedSequence(seed).spawn(len(TEMPERATURES) + 1)
    return [batch(t, seed=own) for t, own in zip((*TEMPERATURES, UNSEEN), seeds, strict=True)]


def estimator(hidden: int = 3, *, linear: bool = True) -> Plant:
    """The kind of net that Karim and Rivera (1992) used for batches: from the present on-line signals to all three."""
    net = Dense(["T", "CER", "CO2", "turbidity"], lags=0, hidden=hidden, linear=linear)
    return Plant({tuple(ASSAYS): net}, dt=DT, time_unit="h", signals={"CO2": "cumulative(CER)"})
