"""Phenol degraded in batch by Haldane kinetics, with an illustrative inhibition by Cr(VI)."""

import functools
from collections.abc import Mapping
from itertools import product

import numpy as np

from ....subnets import Physics
from ...model import Model
from ...plant import Plant
from ..reference import Trial
from .runs import Seed, sampled, timeline

TRUE = {"kms": 0.9 / 0.614, "Ks": 48.97, "KI": 256.12, "Y": 0.614, "kd": 0.05, "Kc": 10, "KC": 2, "beta": 0.02}
GUESS = {"kms": 1, "Ks": 100, "KI": 500, "Y": 0.4, "kd": 0.02, "Kc": 5, "KC": 5, "beta": 0.01}
ASSAYS = {"phenol": 2.0, "biomass": 2.0, "chromium": 0.1}
LOADS, BEYOND, CHROMIUM = (100, 180, 260, 340, 420, 500), 600, (0, 2, 5, 10, 20)
"""In mg/L."""


def haldane(values: Mapping[str, float] = GUESS) -> Plant:
    """With its constants starting at `values`."""

    def constants(*names: str) -> dict:
        return {"params": {name: values[name] for name in names}, "bounds": dict.fromkeys(names, (1e-6, None))}

    uptake = "kms * phenol / (Ks + phenol + phenol^2 / KI) / (1 + chromium / Kc) * biomass"
    blocks = {
        "uptake": Physics(uptake, algebraic=True, **constants("kms", "Ks", "KI", "Kc")),
        "phenol": Physics("-uptake", low=0),
        "biomass": Physics("Y * uptake - kd * biomass", low=0, **constants("Y", "kd")),
        "chromium": Physics("-beta * uptake * chromium / (KC + chromium)", low=0, **constants("beta", "KC")),
    }
    return Plant(blocks, dt="1h", substeps=16)


@functools.cache
def simulator() -> Model:
    return haldane(TRUE).as_designed({"phenol": 0, "biomass": 330, "chromium": 0})


def batch(load: float, chromium: float, *, seed: Seed = 0) -> Trial:
    """From 20 mg/L of cells, for 24 h, with an assay every hour."""
    model = simulator()
    truth = model.simulate(timeline(model, 24), initial={"phenol": load, "biomass": 20, "chromium": chromium})
    return sampled(truth, {}, ASSAYS, 1, dict.fromkeys(ASSAYS, "mg/L"), seed)


def runs(*, seed: int = 0) -> list[Trial]:
    """Every load with every level of chromium. The last five are 20 % beyond the others' loads."""
    recipes = list(product((*LOADS, BEYOND), CHROMIUM))
    seeds = np.random.SeedSequence(seed).spawn(len(recipes))
    return [batch(*recipe, seed=own) for recipe, own in zip(recipes, seeds, strict=True)]
