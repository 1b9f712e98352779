"""The demo's work, written with the public names alone: trials, models, horizons, swaps and control."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from ...mpc import Controller, Loop
from ...plants import Comparison, Model, compare, discover
from ...plants.reference import Trial, analytical_evaporator, evaporator, evaporator_graph, wide_milk
from ...plants.reference.evaporator import Product
from ...plants.reference.subnets import READS
from ...subnets import ARX, Local, Physics
from .scenario import HORIZON, Scenario

NETS, SAME_ROW = "nets", "nets, same-row reads"
LEAST_SQUARES, JOINT_LINEAR = "least-squares ARX", "linear, trained jointly"
DESIGNED, CALIBRATED = "analytical, as designed", "analytical, calibrated"
T2_SWAP, L2_SWAP = "T2 as ARX", "L2 as physics"
FOUND, BEST_LINEAR = "discovered", "best linear"
LEVEL_BALANCE = "(Q1 - Q2 - k * (T1 - T2)) / area"


class Wide(NamedTuple):
    """The wide-range milk case."""

    validation: Trial
    models: dict[str, Model]
    accuracy: Comparison


def wide_range(seed: int) -> Wide:
    plant = wide_milk()
    train, _, validation = plant.trials(seed=seed)
    signals: dict[str, Any] = {"inputs": list(plant.excitation), "outputs": ["x3", "T2", "Q3"]}
    models = {
        FOUND: discover(train.log, **signals, kinds=["ARX", "Dense"], seed=seed),
        BEST_LINEAR: discover(train.log, **signals, nonlinear=False),
    }
    return Wide(validation, models, compare(models, validation.log, warmup=50, truth=validation.truth))


@dataclass(frozen=True)
class Study:
    product: Product
    seed: int
    trials: dict[str, Trial]
    models: dict[str, Model]
    seconds: dict[str, float]
    accuracy: Comparison
    horizons: dict[str, pd.DataFrame]
    swapped: dict[str, Model]
    swaps: Comparison
    loops: dict[str, Loop]
    wide: Wide


def study(product: Product, seed: int, say: Callable[[str], None]) -> Study:
    say(f"Running three trials of the simulated evaporator on {product}")
    plant = evaporator(product)
    train, stop, validation = plant.trials(seed=seed)
    inputs = validation.log.loc[:, list(plant.excitation)]

    analytical = analytical_evaporator(product)
    plants = {
        NETS: evaporator_graph(Local),
        LEAST_SQUARES: evaporator_graph(ARX),
        JOINT_LINEAR: evaporator_graph(ARX, refine=True),
        DESIGNED: analytical,
        CALIBRATED: analytical,
        SAME_ROW: evaporator_graph(Local, same_row=True),
    }
    models, seconds = {}, {}
    for name, graph in plants.items():
        say(f"Model: {name}")
        began = time.perf_counter()
        models[name] = (
            graph.as_designed(train.log) if name == DESIGNED else graph.fit(train.log, stop=stop.log, seed=seed)
        )
        seconds[name] = time.perf_counter() - began
    accuracy = compare(models, inputs, truth=validation.truth)

    say("Predicting 1 to 100 steps ahead")
    horizons = {name: models[name].horizons(validation.log) for name in (NETS, LEAST_SQUARES, CALIBRATED, SAME_ROW)}

    say("Swapping subnets")
    swaps = {
        T2_SWAP: ("T2", ARX(READS["T2"], lags=3)),
        L2_SWAP: ("L2", Physics(LEVEL_BALANCE, params={"k": 3.0, "area": 1000.0})),
    }
    swapped = {name: models[NETS].swap(*swap).fit(train.log, stop=stop.log) for name, swap in swaps.items()}
    after = compare({NETS: models[NETS], **swapped}, inputs, truth=validation.truth)

    say("Closing the loop")
    scenario = Scenario(plant, product)
    controllers = {
        "neural MPC": Controller(models[NETS], horizon=HORIZON, **scenario.variables),
        "ARX MPC": Controller(models[LEAST_SQUARES], horizon=HORIZON, **scenario.variables),
        "PI loops": scenario.pi(),
    }
    loops = {name: scenario.run(controller, seed) for name, controller in controllers.items()}
    say("Searching for a model of the wide-range milk case")
    trials = {"training": train, "stopping": stop, "validation": validation}
    return Study(product, seed, trials, models, seconds, accuracy, horizons, swapped, after, loops, wide_range(seed))
