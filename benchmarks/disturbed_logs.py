"""Simulated logs of plants whose loads drift, each with the truth that a fit should find. None of it uses Calandria."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import brentq
from scipy.signal import lfilter

Generator = np.random.Generator

DRIFTS: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "smooth": lambda rng, rows: lfilter([1], np.poly([0.997, 0.8]), rng.normal(size=rows)),
    "random walk": lambda rng, rows: rng.normal(size=rows).cumsum(),
    "steps": lambda rng, rows: (rng.normal(size=rows) * (rng.permutation(rows) < 8)).cumsum(),
    "cycle": lambda rng, rows: np.sin(2 * np.pi * (np.arange(rows) / rng.uniform(200, 400) + rng.random())),
}


def drift(kind: str, rng: Generator, rows: int) -> np.ndarray:
    """With a mean of zero and a standard deviation of one."""
    load = DRIFTS[kind](rng, rows)
    return (load - load.mean()) / load.std()


def levels(rng: Generator, rows: int, shortest: int, longest: int) -> np.ndarray:
    """Between 0 and 1, each held for a random time."""
    return np.repeat(rng.random(rows), rng.integers(shortest, longest + 1, rows))[:rows]


def step_test(seed: int, kind: str, rows: int, size: float, steps: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Three inputs act on `y` through random lags and dead times. Returns the log and ``[inputs, steps]`` responses.

    The load's standard deviation is `size` times that of the inputs' effect.
    """
    rng, log, responses, effect = np.random.default_rng([seed, 1]), {}, [], 0
    for name in ("u1", "u2", "u3"):
        poles = np.exp(-1 / (rng.uniform(5, 30) * np.array([1, rng.uniform(0.01, 0.7)])))
        gain = rng.choice([-1, 1]) * rng.uniform(0.5, 2)
        path = np.r_[np.zeros(rng.integers(1, 12)), gain * np.prod(1 - poles)], np.poly(poles)
        moves = 2 * levels(rng, rows, 10, 70) - 1
        log[name], effect = 50 + moves, effect + lfilter(*path, moves)
        responses.append(lfilter(*path, np.ones(steps)))
    log["y"] = 100 + effect + np.std(effect) * (size * drift(kind, rng, rows) + 0.05 * rng.normal(size=rows))
    return pd.DataFrame(log), np.array(responses)


class Process(NamedTuple):
    rates: Callable[[np.ndarray, np.ndarray], Sequence[float]]
    outputs: Callable[[np.ndarray], Sequence[float]]
    start: Sequence[float]
    dt: float
    low: Sequence[float]
    high: Sequence[float]
    settling: int
    """In samples."""


def _reactor(x: np.ndarray, u: np.ndarray) -> list[float]:
    """Exothermic, on its cool branch (Seborg, Edgar and Mellichamp, Process Dynamics and Control). In minutes."""
    reaction = 7.2e10 * np.exp(-8750 / x[1]) * x[0]
    return [1 - x[0] - reaction, 350 - x[1] + 209.2 * reaction + 2.092 * (u[0] - x[1])]


def _tanks(x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The quadruple tank with its zero in the right half plane (Johansson, 2000). In centimetres and seconds."""
    out = np.array([0.071, 0.057, 0.071, 0.057]) * np.sqrt(1962 * np.maximum(x, 0))
    fed = np.array([1.35 * u[0] + out[2], 1.12 * u[1] + out[3], 2.17 * u[1], 1.79 * u[0]])
    return (fed - out) / np.array([28, 32, 28, 32])


def _van_de_vusse(x: np.ndarray, u: np.ndarray) -> list[float]:
    """Isothermal. The gain changes its sign within the range (Sistu and Bequette, 1995). In hours."""
    return [u[0] * (10 - x[0]) - 50 * x[0] - 10 * x[0] ** 2, 50 * x[0] - (100 + u[0]) * x[1]]


def _column(x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Nine equilibrium stages from the top down, with a unit feed to the middle. Inputs: reflux and distillate."""
    vapour, liquid = u[0] + u[1], u[0] + (np.arange(8) >= 4)
    upward = vapour * 2.5 * x[1:] / (1 + 1.5 * x[1:]) - liquid * x[:-1]
    return np.diff(np.r_[u[1] * x[0], upward, (u[1] - 1) * x[8]]) + 0.5 * (np.arange(9) == 4)


def _neutraliser(x: np.ndarray, u: np.ndarray) -> np.ndarray:
    """The two reaction invariants of a buffered tank (Henson and Seborg, 1994). In seconds."""
    flows, feeds = np.array([16.6, 0.55, u[0]]), np.array([[3e-3, 0], [-3e-2, 3e-2], [-3.05e-3, 5e-5]])
    return flows @ (feeds - x) / 2900


def _ph(x: np.ndarray) -> list[float]:
    def charge(ph: float) -> float:
        first, second = 10 ** (6.35 - ph), 10 ** (ph - 10.25)
        return x[0] + 10 ** (ph - 14) - 10**-ph + x[1] * (1 + 2 * second) / (1 + first + second)

    return [brentq(charge, 0, 14)]


PROCESSES = {
    "reactor": Process(_reactor, list, [0.9, 320], 0.4, [292], [300], 15),
    "tanks": Process(_tanks, lambda x: x[:2], [12, 13, 5, 5], 15, [2, 2], [4.5, 4.5], 40),
    "van de Vusse": Process(_van_de_vusse, list, [3, 1], 0.003, [20], [120], 12),
    "column": Process(_column, lambda x: x[[0, 8]], np.linspace(0.9, 0.1, 9), 2, [1.5, 0.42], [3, 0.58], 30),
    "pH": Process(_neutraliser, _ph, [-4.3e-4, 5.3e-4], 15, [13], [18], 25),
}


def process_log(name: str, seed: int, kind: str, size: float, noise: float, rows: int = 1000) -> pd.DataFrame:
    """Inputs u1, u2 … and outputs y1, y2 …. An unmeasured load, `size` times their spread, enters with each input.

    `noise` is a share of each output's range.
    """
    process, rng = PROCESSES[name], np.random.default_rng([seed, 2])
    low, high = np.array(process.low), np.array(process.high)
    inputs = low + (high - low) * np.column_stack([levels(rng, rows, 2, process.settling) for _ in low])
    acting = inputs + size * inputs.std(0) * np.column_stack([drift(kind, rng, rows) for _ in low])

    def after(x: np.ndarray, u: np.ndarray, samples: int = 1) -> np.ndarray:
        return odeint(lambda x, _: process.rates(x, u), x, [0, samples * process.dt], atol=1e-11, mxstep=5000)[-1]

    states = [after(np.array(process.start), (low + high) / 2, 10 * process.settling)]
    for u in np.maximum(acting[:-1], low / 2):
        states.append(after(states[-1], u))
    outputs = np.array([process.outputs(x) for x in states])
    outputs += noise * np.ptp(outputs, axis=0) * rng.normal(size=outputs.shape)
    names = [f"{letter}{i + 1}" for letter, part in (("u", inputs), ("y", outputs)) for i in range(part.shape[1])]
    return pd.DataFrame(np.hstack([inputs, outputs]), columns=names)


def lag_log(seed: int, rows: int = 800) -> pd.DataFrame:
    """A lag of ten samples that settles at y = 60 + 0.5 (u - 50) + (d - 20), with white noise."""
    rng = np.random.default_rng([seed, 3])
    u, d = 20 * levels(rng, rows, 10, 30) - 10, 3 * levels(rng, rows, 20, 40) - 1.5
    y = lfilter([0, 0.1], [1, -0.9], 0.5 * u + d) + 0.05 * rng.normal(size=rows)
    return pd.DataFrame({"u": 50 + u, "d": 20 + d, "y": 60 + y})


SPOILS: dict[str, Callable[[Generator, np.ndarray, float], np.ndarray | float]] = {
    "zero": lambda rng, readings, spread: 0,
    "-9999": lambda rng, readings, spread: -9999,
    "offset": lambda rng, readings, spread: readings + rng.choice([-1, 1]) * rng.uniform(1, 4) * spread,
    "garbage": lambda rng, readings, spread: readings + 3 * spread * rng.normal(size=len(readings)),
}


def spoiled(signal: pd.Series, kind: str, run: int, seed: int) -> np.ndarray:
    """With at least 2 % of the readings bad, in runs of `run` rows."""
    rng, readings = np.random.default_rng([seed, 4]), signal.to_numpy().copy()
    for first in rng.choice(len(signal) - run + 1, -(-len(signal) // (50 * run)), replace=False):
        readings[first : first + run] = SPOILS[kind](rng, readings[first : first + run], signal.std())
    return readings
