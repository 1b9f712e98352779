"""A real four-stage industrial evaporator, from its log to a controller of the product's dry matter.

    python examples/industrial_evaporator.py path/to/evaporator.dat

The data is "Data from an industrial evaporator" in DaISy (De Moor, ed., KU Leuven), contributed by Favoreel, Zhu
and others. It is two experiments, each standardised on its own, so every signal is in standard deviations.
"""

import sys

import pandas as pd
from calandria.mpc import CV, MV, Controller, closed_loop
from calandria.plants import Plant, compare
from calandria.subnets import ARX, StateSpace

INPUTS = ["feed", "vapour", "cooling_water"]
OUTPUTS = ("dry_matter", "product_flow", "product_temperature")
# `discover` finds a block of this kind and size for this log.
PLANT = Plant({OUTPUTS: StateSpace(INPUTS, lags=[0, 1], states=8)})

if len(sys.argv) != 2:
    sys.exit(__doc__)
log = pd.read_csv(sys.argv[1], sep=r"\s+", names=[*INPUTS, *OUTPUTS])
first, second = log.iloc[:3300], log.iloc[3300:]

models = {
    "state space": PLANT.fit(first),
    "least-squares ARX": Plant(dict.fromkeys(OUTPUTS, ARX(INPUTS, lags=range(7), feedback=4))).fit(first),
}
print("Fitted on the first experiment, and scored on the second.\n", compare(models, second, warmup=50), sep="\n")

horizons = pd.concat({name: model.horizons(second)["dry_matter"] for name, model in models.items()}, axis=1)
horizons["hold last value"] = [second["dry_matter"].diff(n).pow(2).mean() ** 0.5 for n in horizons.index]
print("\nRMSE of dry matter against horizon", horizons.loc[[1, 2, 5, 10, 20, 50, 100]].round(3), sep="\n")

# The controller knows only the first experiment. Its plant is a model of the second, with a noisy sensor.
plant = PLANT.fit(second)
controller = Controller(
    models["state space"],
    mv={"vapour": MV(low=-1, high=1, max_move=0.2), "cooling_water": MV(low=-1, high=1, max_move=0.2)},
    cv={"dry_matter": CV(setpoint=0)},
)
loop = closed_loop(
    controller,
    plant,
    steps=600,
    setpoints={"dry_matter": {100: 0.3, 250: -0.3}},
    disturbances={"feed": {425: 0.3}},
    noise={"dry_matter": 0.05},
)
print("\nSimulated control of dry matter: two setpoint changes, then a step in the feed.", loop, sep="\n")
error = (loop.signals["dry_matter"] - loop.setpoints["dry_matter"]).to_numpy()
print(
    "Mean error over the last 40 samples of each phase:",
    [round(float(error[end - 40 : end].mean()), 3) for end in (100, 250, 425, 600)],
)
