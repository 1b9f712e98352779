"""Public identification records and their splits. docs/benchmarks.md says where they are published."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent.parent.parent / "shared" / "data"
WARMUP = 50


class Case(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    inputs: list[str]
    outputs: list[str]

    @property
    def question(self) -> pd.DataFrame:
        """The test rows as a model gets them: with no output after the warm-up."""
        question = self.test.copy()
        question.loc[question.index[WARMUP:], self.outputs] = np.nan
        return question

    def rmse(self, predicted: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            errors = (predicted - self.test[self.outputs].to_numpy())[WARMUP:]
            return np.nan_to_num(np.sqrt((errors**2).mean(0)), nan=np.inf, posinf=np.inf)

    def score(self, predicted: np.ndarray) -> float:
        """RMSE over the training standard deviation, averaged over the outputs."""
        return float((self.rmse(predicted) / self.train[self.outputs].std(ddof=0)).mean())


# The first input's column, the first output's, and the training rows.
DAISY = {
    "evaporator": (0, 3, 3300),
    "glassfurnace": (1, 4, 800),
    "winding": (0, 5, 1500),
    "exchanger": (1, 2, 3000),
    "cstr": (1, 2, 5000),
    "steamgen": (1, 5, 6400),
}


def daisy(folder: Path, name: str) -> Case:
    first, split, rows = DAISY[name]
    table = np.loadtxt(folder / "daisy" / f"{name}.dat")
    inputs, outputs = [f"u{i + 1}" for i in range(split - first)], [f"y{i + 1}" for i in range(len(table.T) - split)]
    log = pd.DataFrame(table[:, first:], columns=[*inputs, *outputs])
    return Case(log.iloc[:rows], log.iloc[rows:], inputs, outputs)


def tanks(folder: Path) -> Case:
    table = pd.read_csv(folder / "benchmarks" / "dataBenchmark.csv")
    train, test = (table[[f"u{part}", f"y{part}"]].set_axis(["u", "y"], axis=1) for part in ("Est", "Val"))
    return Case(train, test, ["u"], ["y"])


def scoreboard(folder: Path) -> dict[str, Case]:
    return {name: daisy(folder, name) for name in DAISY} | {"tanks": tanks(folder)}


def silverbox(folder: Path) -> dict[str, Case]:
    """One training record, and two tests."""
    from scipy.io import loadmat

    table = loadmat(folder / "benchmarks" / "SNLS80mV.mat")
    log = pd.DataFrame({"u": table["V1"].ravel(), "y": table["V2"].ravel()})
    tests = {"multisine": log.iloc[105712:127400], "arrow": log.iloc[100:40575]}
    return {name: Case(log.iloc[40650:105712], test, ["u"], ["y"]) for name, test in tests.items()}
