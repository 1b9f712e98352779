"""Faults against plants, at random times and sizes, judged by what the true plant does.

Every run is made twice: with a bridge that applies `move.writes`, and with one that applies `move.inputs` blindly.
Clean runs, with load steps and no fault, count the false alarms. `--against` repeats all of it with another commit.

    python benchmarks/fault_matrix.py [--seeds 10] [--clean-steps 30000] [--against 7b9140a] [--models FOLDER]
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from calandria.mpc import Controller
from calandria.subnets.compiling import float64
from fresh import at_commit
from true_plants import CASES, Case, Values


@dataclass
class Fault:
    """What goes wrong from the step `onset` on. `k` counts the samples from there."""

    case: Case
    rng: np.random.Generator
    onset: int = 0
    shown: Callable[[int, Values], Values] = lambda k, readings: {}
    """The readings that are false."""
    placed: Callable[[int, Values, Values], Values] = lambda k, sent, positions: {}
    """The inputs that are not where they were sent."""
    manual: range = range(0)
    """When `input` is in manual."""
    judged: str = ""
    """Beyond the moves: "sensor" for held inputs and a name, "offset", or "named" for a name alone."""
    signal: str = ""
    """The one to be named."""
    input: str = field(init=False)
    output: str = field(init=False)

    def __post_init__(self) -> None:
        self.input, self.output = (str(self.rng.choice(list(group))) for group in (self.case.mv, self.case.cv))
        self.onset = int(self.rng.integers(30, 30 + self.case.settling))

    @property
    def max_move(self) -> float:
        return self.case.mv[self.input].max_move

    def of_sensor(self, value: Callable[[int, float], float]) -> None:
        self.shown = lambda k, readings: {self.output: value(k, readings[self.output])}
        self.judged, self.signal = "sensor", self.output

    def of_read_back(self, value: Callable[[int, float], float], judged: str) -> None:
        self.shown = lambda k, readings: {self.input: value(k, readings[self.input])}
        self.judged, self.signal = judged, self.input


def falls(fault: Fault, samples: int = 1, noise: float = 0, side: int = 0) -> None:
    """To an end of the transmitter's range, which is zero unless the signal is a deviation."""
    rail, size = fault.case.rails[fault.output][side], noise * fault.case.noise[fault.output]
    fault.of_sensor(lambda k, y: y + min((k + 1) / samples, 1) * (rail + size * abs(fault.rng.normal()) - y))


def falls_from_the_start(fault: Fault) -> None:
    falls(fault, noise=fault.rng.choice([0, 1]))
    fault.onset = 0


def freezes(fault: Fault) -> None:
    kept = {}
    fault.of_sensor(lambda k, y: kept.setdefault("value", y))


def all_lost(fault: Fault) -> None:
    fault.of_sensor(lambda k, y: np.nan)
    fault.shown = lambda k, readings: dict.fromkeys(readings, np.nan)


def all_zero(fault: Fault) -> None:
    """An input card fails: every transmitter and read-back goes to the bottom of its range."""
    falls(fault)
    bottom = {name: rails[0] for name, rails in fault.case.rails.items()}
    fault.shown = lambda k, readings: bottom | {name: min(0, 2 * v.low) for name, v in fault.case.mv.items()}


def read_back_glitch(fault: Fault) -> None:
    samples, value = fault.rng.integers(1, 4), fault.rng.choice([min(0, fault.case.mv[fault.input].low), -9999, np.nan])
    fault.of_read_back(lambda k, u: value if k < samples else u, "named")


def read_back_lost_then_falls(fault: Fault) -> None:
    """It comes back after the input has been released, and goes to the bottom of its range within three samples."""
    gap, samples = fault.rng.integers(6, 20), fault.rng.integers(1, 4)
    rail, first = min(0, 2 * fault.case.mv[fault.input].low), {}

    def value(k: int, u: float) -> float:
        return np.nan if k < gap else rail + (first.setdefault("value", u) - rail) * max(1 - (k + 1 - gap) / samples, 0)

    fault.of_read_back(value, "named")


def outputs_return_first(fault: Fault) -> None:
    """Every reading is lost. When they come back, the read-backs are at the bottom of their ranges."""
    gap, bottom = fault.rng.integers(6, 20), {name: min(0, 2 * v.low) for name, v in fault.case.mv.items()}
    fault.of_read_back(lambda k, u: np.nan, "named")
    fault.shown = lambda k, readings: dict.fromkeys(readings, np.nan) if k < gap else bottom


def read_back_biased(fault: Fault) -> None:
    bias = fault.rng.choice([-1, 1]) * fault.rng.uniform(0.2, 2) * fault.max_move
    fault.of_read_back(lambda k, u: u + bias, "offset")


def read_back_coarse(fault: Fault) -> None:
    step = fault.rng.uniform(0.5, 2.5) * fault.max_move
    fault.of_read_back(lambda k, u: round(u / step) * step, "offset")


def valve_sticks(fault: Fault) -> None:
    fault.placed = lambda k, sent, positions: {fault.input: positions[fault.input]}


def operator(fault: Fault) -> None:
    """Takes an input to manual, moves it past a bound at once or along a ramp, and gives it back."""
    variable, samples = fault.case.mv[fault.input], int(fault.rng.choice([1, 15]))
    distance, first = fault.rng.choice([-0.6, 0.6]) * min(variable.high - variable.low, 12 * fault.max_move), {}
    fault.manual = range(30)
    fault.placed = lambda k, sent, positions: (
        {fault.input: first.setdefault("value", positions[fault.input]) + distance * min((k + 1) / samples, 1)}
        if k < 25
        else {}
    )


def biased_in_manual(fault: Fault, first: int) -> None:
    read_back_biased(fault)
    fault.manual = range(first, 40)


FAULTS: dict[str, Callable[[Fault], None]] = {
    "falls at once": falls,
    "falls in 2 to 4 samples": lambda fault: falls(fault, fault.rng.integers(2, 5)),
    "falls, with noise": lambda fault: falls(fault, fault.rng.integers(1, 3), noise=1),
    "rises to full scale": lambda fault: falls(fault, fault.rng.integers(1, 3), fault.rng.choice([0, 1]), side=1),
    "failed from the start": falls_from_the_start,
    "freezes": freezes,
    "is lost": lambda fault: fault.of_sensor(lambda k, y: np.nan),
    "every reading is lost": all_lost,
    "every reading falls": all_zero,
    "read-back glitch": read_back_glitch,
    "read-back biased": read_back_biased,
    "read-back coarse": read_back_coarse,
    "valve sticks": valve_sticks,
    "operator in manual": operator,
    "biased, then in manual": lambda fault: biased_in_manual(fault, 10),
    "in manual, then biased": lambda fault: biased_in_manual(fault, -10),
    "read-back lost, then falls": read_back_lost_then_falls,
    "outputs return first": outputs_return_first,
}


@float64
def run(
    controller: Controller, fault: Fault, steps: int, loads: dict[int, Values], is_blind: bool = False
) -> pd.DataFrame:
    """A row for each step, with the true signals, what was sent, and the largest change of an input in move limits."""
    case, rng, rows, sent = fault.case, np.random.default_rng(fault.onset), [], {}
    controller.reset()
    plant = case.plant(controller)
    inputs, written = dict(plant.rest), {}
    for step in range(steps):
        k, before = step - fault.onset, sent
        inputs |= loads.get(step, {})
        readings = {name: inputs[name] for name in controller.inputs}
        readings |= {name: plant.outputs[name] + size * rng.normal() for name, size in case.noise.items()}
        readings |= fault.shown(k, readings) if k >= 0 else {}
        move = controller.step(readings, changes={fault.input: {"manual": k in fault.manual}} if fault.manual else {})
        writes, mode = getattr(move, "writes", move.inputs), getattr(move, "mode", "on")  # 0.1.0 has neither
        sent = {name: value for name, value in (move.inputs if is_blind else writes).items() if np.isfinite(value)}
        placed = fault.placed(k, sent, inputs) if k >= 0 else {}
        # An input may go on from the last value sent, or from where it really is. One that was not being written may
        # also go on from its read-back, and so feels that read-back's bias as a bump.
        free = [name for name in sent if not (name in placed and k in fault.manual)]
        bumps = {name: min(abs(sent[name] - before.get(name, np.inf)), abs(sent[name] - inputs[name])) for name in free}
        changes = bumps | {n: np.fmin(bumps[n], abs(sent[n] - readings[n])) for n in free if n not in written}
        written = writes
        inputs |= sent | placed
        rows.append(
            {
                **inputs,
                **{name: plant.outputs[name] for name in case.cv},
                "change": max((size / case.mv[name].max_move for name, size in changes.items()), default=0),
                "bump": max((size / case.mv[name].max_move for name, size in bumps.items()), default=0),
                "forbidden": bool(writes) if mode != "on" else k in fault.manual and fault.input in writes,
                "mode": mode,
                "status": move.status,
                "notes": "; ".join(move.notes),
            }
        )
        plant.step(inputs)
    return pd.DataFrame(rows)


def load_step(case: Case, rng: np.random.Generator, rest: Values) -> Values:
    name = rng.choice(list(case.loads))
    return {name: rest[name] + case.loads[name] * rng.uniform(-1, 1)}


@float64
def judged(case: Case, controller: Controller, kind: str, seed: int, is_blind: bool) -> dict[str, float]:
    """One load step comes at a random time before the fault, and another after it."""
    rng = np.random.default_rng([seed, list(FAULTS).index(kind)])
    FAULTS[kind](fault := Fault(case, rng))
    rest, steps = case.plant(controller).rest, fault.onset + 2 * case.settling + 40
    times = rng.integers(1, max(fault.onset, 2)), fault.onset + rng.integers(10, 40)
    rows = run(controller, fault, steps, {time: load_step(case, rng, rest) for time in times}, is_blind)
    result = {"largest change": rows["change"].max(), "largest bump": rows["bump"].max()}
    result["forbidden writes"] = rows["forbidden"].sum()
    if fault.judged == "sensor":
        origin, last = rows.iloc[fault.onset - 1] if fault.onset else rest, rows.iloc[-1]
        acting = {"L1": ["v", "N1"], "L2": ["v", "N2"], "T2": ["v"]}.get(fault.output, case.mv)
        result["travel"] = max(abs(last[name] - origin[name]) / case.mv[name].max_move for name in acting)
        result["unnamed"] = last["status"] == "ok" or repr(fault.signal) not in last["notes"]
    elif fault.judged == "named":
        first = rows.iloc[fault.onset]
        result["unnamed"] = first["status"] == "ok" or repr(fault.signal) not in first["notes"]
    elif fault.judged == "offset":
        tail = rows.iloc[-case.settling // 2 :]
        result["offset"] = max(abs(tail[name].mean() - v.setpoint) / case.noise[name] for name, v in case.cv.items())
    return result


@float64
def clean(case: Case, steps: int, weights: Values | None = None) -> dict[str, Any]:
    """A load step every settling time. With `weights`, the default tuning is scaled to have those move weights."""
    rng, controller = np.random.default_rng(1), case.controller()
    own = {name: v.move_weight for name, v in controller.mv.items()}
    if weights:
        mv = {name: replace(v, move_weight=weights[name]) for name, v in case.mv.items()}
        controller = case.controller(mv=mv, adaptation=sum(own.values()) / sum(weights.values()))
    rest = case.plant(controller).rest
    loads = {step: load_step(case, rng, rest) for step in range(20, steps, case.settling)}
    rows = run(controller, Fault(case, rng), steps, loads)
    cost = sum((((rows[name] - v.setpoint) / v.scale) ** 2).sum() for name, v in controller.cv.items())
    cost += sum(v.move_weight * ((rows[name].diff() / v.scale) ** 2).sum() for name, v in controller.mv.items())
    return {
        "sensor alarms": int(rows["status"].str.contains("bad sensor").sum()),
        "steps not ok": int(rows["status"].ne("ok").sum()),
        "steps not on": int(rows["mode"].ne("on").sum()),
        "cost": cost,
        "weights": own,
    }


def measured(name: str, folder: Path, seeds: int, steps: int, weights: Values | None) -> tuple[pd.DataFrame, dict]:
    case = CASES[name](folder)
    controller = case.controller()
    rows = [
        {"fault": kind, **judged(case, controller, kind, seed, is_blind)}
        for kind in FAULTS
        for seed in range(seeds)
        for is_blind in (False, True)
    ]
    worst = {key: "sum" if key in ("forbidden writes", "unnamed") else "max" for row in rows for key in row}
    del worst["fault"]
    return pd.DataFrame(rows).groupby("fault", sort=False).agg(worst), clean(case, steps, weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--clean-steps", type=int, default=30_000)
    parser.add_argument("--plants", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--against", help="A commit, whose move weights the clean runs then take.")
    parser.add_argument("--models", type=Path, help="A folder in which the fitted models are kept.")
    arguments = parser.parse_args()
    print("Simulated. Changes, bumps and travel are in move limits, and offsets in standard deviations of the noise.")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.plants:
            given, results = (name, arguments.models or Path(scratch), arguments.seeds, arguments.clean_steps), {}
            weights = None
            if arguments.against:
                results[arguments.against] = at_commit(arguments.against, measured, *given, None)
                weights = results[arguments.against][1]["weights"]
            results["now"] = measured(*given, weights)
            for label, (table, figures) in results.items():
                print(f"\n{name}, {label}\n{table.to_string(float_format='{:.3g}'.format, na_rep='')}")
                print(f"{arguments.clean_steps} clean steps: {figures}", flush=True)


if __name__ == "__main__":
    main()
