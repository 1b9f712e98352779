"""The simulated plants of the fault matrix, each with a logged test, a model of that log, and a control problem.

The first three are written out here in NumPy, and share no code with the models that control them.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from calandria.mpc import CV, MV, Controller
from calandria.mpc.simulation.simulators import simulator
from calandria.plants import Model, Plant, discover, load
from calandria.plants.reference import evaporator, evaporator_graph
from calandria.subnets import ARX, Local

Values = dict[str, float]


class FirstOrder:
    """y settles at 60 + 0.5 (u - 50) + (d - 20) + load, with a time constant of about ten samples."""

    rest: ClassVar = {"u": 50.0, "d": 20.0, "load": 0.0}

    def __init__(self) -> None:
        self.outputs = {"y": 60.0}

    def step(self, inputs: Values) -> None:
        steady = 60 + 0.5 * (inputs["u"] - 50) + inputs["d"] - 20 + inputs["load"]
        self.outputs = {"y": 0.9 * self.outputs["y"] + 0.1 * steady}


class Shell:
    """Four outputs of Prett and Morari's heavy oil fractionator, sampled every 2 min. The figures are recalled.

    `IntDuty` is measured, and `UpperDuty` is not.
    """

    rest: ClassVar = dict.fromkeys(["TopDraw", "SideDraw", "BotDuty", "IntDuty", "UpperDuty"], 0.0)
    names = ("TopEP", "SideEP", "TopT", "BotT")
    gains = np.array(
        [
            [4.05, 1.77, 5.88, 1.20, 1.44],
            [5.39, 5.72, 6.90, 1.52, 1.83],
            [3.66, 1.65, 5.53, 1.16, 1.27],
            [4.38, 4.42, 7.20, 1.14, 1.26],
        ]
    )
    lags = np.array([[50, 60, 50, 45, 40], [50, 60, 40, 25, 20], [9, 30, 40, 11, 6], [33, 44, 19, 27, 32]])
    dead_times = np.array([[27, 28, 27, 27, 27], [18, 14, 15, 15, 15], [2, 20, 2, 0, 0], [20, 22, 0, 0, 0]])

    def __init__(self, later: int = 0, factors: Any = 1.0) -> None:
        """`later` is in minutes, and `factors` multiply the gains."""
        self._gains, self._dead_times = self.gains * factors, self.dead_times + later
        self._history, self._parts = np.zeros((self._dead_times.max() + 1, 5)), np.zeros((4, 5))
        self.outputs = dict.fromkeys(self.names, 0.0)

    def step(self, inputs: Values) -> None:
        for _minute in range(2):
            self._history = np.vstack([[inputs[name] for name in self.rest], self._history[:-1]])
            felt = self._gains * self._history[self._dead_times, np.arange(5)]
            self._parts = felt + (self._parts - felt) * np.exp(-1 / self.lags)
        self.outputs = dict(zip(self.names, self._parts.sum(1).tolist(), strict=True))


class Drum:
    """A boiler's level in mm from the middle of the glass, every 10 s. It integrates, and first moves the wrong way."""

    rest: ClassVar = {"Feed": 50.0, "Steam": 50.0, "leak": 0.0}

    def __init__(self) -> None:
        self._pipe, self._parts, self.outputs = deque([50.0] * 3, 3), np.zeros(3), {"Level": 0.0}

    def step(self, inputs: Values) -> None:
        self._pipe.append(inputs["Feed"])
        feed, steam = self._pipe[0], inputs["Steam"]
        self._parts[0] += 0.8 * (feed - steam - inputs["leak"])
        shrink_and_swell = np.array([-5 * (feed - 50), 6 * (steam - 50)])
        self._parts[1:] += -np.expm1([-10 / 30, -10 / 15]) * (shrink_and_swell - self._parts[1:])
        self.outputs = {"Level": float(self._parts.sum())}


class Evaporator:
    """The reference simulator on water."""

    reference = evaporator()
    rest: ClassVar = {**{name: value for name, value in reference.nominal.items() if name[0] in "vN"}, "Tf": 20.0}

    def __init__(self, controller: Controller) -> None:
        self._process = simulator(self.reference, controller, {}, [])
        self.outputs = self._process.measure(self.rest)

    def step(self, inputs: Values) -> None:
        self._process.advance(inputs)
        self.outputs = self._process.measure(inputs)


@dataclass(frozen=True)
class Case:
    model: Model
    plant: Callable[[Controller], Any]
    mv: Mapping[str, MV]
    cv: Mapping[str, CV]
    noise: Values
    loads: Values
    """The largest step of each disturbance, measured or not."""
    rails: Mapping[str, tuple[float, float]]
    """The ends of the controlled outputs' transmitters. The controller is not told them."""
    settling: int
    """The samples in which the closed loop comes to rest."""
    options: dict[str, Any] = field(default_factory=dict)

    def controller(self, **options: Any) -> Controller:
        return Controller(self.model, **{"mv": self.mv, "cv": self.cv, "budget": 10, **self.options, **options})


def _levels(rng: np.random.Generator, rows: int, holds: tuple[int, int], size: float) -> np.ndarray:
    return np.repeat(size * rng.uniform(-1, 1, rows), rng.integers(*holds, rows))[:rows]


def _logged(plant: Any, inputs: Mapping[str, np.ndarray], noise: Values, rng: np.random.Generator) -> pd.DataFrame:
    rows = []
    for row in pd.DataFrame(inputs).to_dict("records"):
        rows.append(row | {name: value + noise[name] * rng.normal() for name, value in plant.outputs.items()})
        plant.step(plant.rest | row)
    return pd.DataFrame(rows)


def _kept(name: str, fit: Callable[[], Model], folder: Path | None) -> Model:
    """From `folder` if it is there, so that two releases control with the same model."""
    if folder and not (folder / f"{name}.cal").exists():
        fit().save(folder / f"{name}.cal")
    return load(folder / f"{name}.cal") if folder else fit()


def first_order(folder: Path | None = None) -> Case:
    rng, noise = np.random.default_rng(0), {"y": 0.05}
    inputs = {"u": 50 + _levels(rng, 600, (10, 30), 10), "d": 20 + _levels(rng, 600, (20, 40), 1)}
    plant = Plant({"y": ARX(["u", "d"], lags=2, refine=True)}, dt=10)
    return Case(
        _kept("first-order", lambda: plant.fit(_logged(FirstOrder(), inputs, noise, rng)), folder),
        lambda _: FirstOrder(),
        {"u": MV(low=0, high=100, max_move=2)},
        {"y": CV(setpoint=60)},
        noise,
        {"d": 2, "load": 10},
        {"y": (0, 150)},
        60,
    )


def shell(folder: Path | None = None) -> Case:
    rng, noise, moved = np.random.default_rng(0), dict.fromkeys(Shell.names, 0.02), list(Shell.rest)[:3]
    inputs = {name: _levels(rng, 1500, (15, 110), 0.12) for name in moved}
    inputs["IntDuty"] = _levels(rng, 1500, (40, 200), 0.3)

    def fit() -> Model:
        log = _logged(Shell(), inputs, noise, rng)
        return discover(log, inputs=list(inputs), outputs=Shell.names, dt="2min", nonlinear=False)

    return Case(
        _kept("shell", fit, folder),
        lambda _: Shell(),
        dict.fromkeys(moved, MV(low=-0.5, high=0.5, max_move=0.1)),
        dict.fromkeys(["TopEP", "SideEP", "BotT"], CV(setpoint=0)),
        noise,
        {"IntDuty": 0.4, "UpperDuty": 0.4},
        dict.fromkeys(["TopEP", "SideEP", "BotT"], (-5, 5)),
        200,
    )


def drum(folder: Path | None = None) -> Case:
    def fit() -> Model:
        rng, plant, rows, feed = np.random.default_rng(0), Drum(), [], 50.0
        for steam in 50 + _levels(rng, 1200, (40, 120), 3):
            level = plant.outputs["Level"]
            if rng.random() < 0.05:  # an operator steps the feed, and keeps the level in the glass
                feed = steam + rng.uniform(0.5, 3) * (-np.sign(level) if abs(level) > 40 else rng.choice([-1, 1]))
            rows.append({"Feed": feed, "Steam": steam, "Level": level + 1.5 * rng.normal()})
            plant.step(Drum.rest | rows[-1])
        return discover(pd.DataFrame(rows), inputs=["Feed", "Steam"], outputs=["Level"], dt=10, nonlinear=False)

    return Case(
        _kept("drum", fit, folder),
        lambda _: Drum(),
        {"Feed": MV(low=35, high=65, max_move=1)},
        {"Level": CV(setpoint=0)},
        {"Level": 1.5},
        {"Steam": 5, "leak": 2},
        {"Level": (-500, 500)},
        250,
    )


def nets(folder: Path | None = None, model: Model | None = None) -> Case:
    def fit() -> Model:
        train, stop, _ = Evaporator.reference.trials(seed=0)
        return evaporator_graph(Local).fit(train.log, stop=stop.log)

    return Case(
        model or _kept("nets", fit, folder),
        Evaporator,
        {
            "v": MV(low=45, high=55, max_move=1),
            "N1": MV(low=77, high=83, max_move=0.5),
            "N2": MV(low=78.5, high=84.5, max_move=0.5),
        },
        {"T2": CV(setpoint=64.3, low=61, high=68), **dict.fromkeys(["L1", "L2"], CV(setpoint=0.8, low=0.2, high=1.4))},
        dict(Evaporator.reference.noise),
        {"N0": 2, "Tf": 8},
        {"T2": (0, 150), "L1": (0, 3), "L2": (0, 3)},
        70,
    )


CASES = {"first order": first_order, "Shell column": shell, "drum level": drum, "13 nets": nets}
