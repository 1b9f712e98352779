"""A long run of the neural controller on the simulated evaporator, with every fault that a reading can have.

Sensors of outputs and of inputs go missing, infinite, absurd, frozen or spiky, and limits become impossible. It fails
if a step raises, if an input leaves its bounds or move limits, if control does not recover, or if memory grows.

    python benchmarks/soak.py [--steps 100000] [--seed 0]
"""

import argparse
import gc
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from calandria.mpc import CV, MV, Controller
from calandria.mpc.simulation.simulators import simulator
from calandria.plants.reference import Reference, evaporator, evaporator_graph
from calandria.subnets import Local
from calandria.subnets.compiling import float64

FAULTS = (np.nan, np.inf, -np.inf, 1e300, -9999.0, 0.0, None, "Bad", "frozen", "spike", "spike")
CALM = 150  # steps at the end, with no fault


@float64
def soak(
    controller: Controller, plant: Reference, steps: int, seed: int, look: Callable[[int], None]
) -> dict[str, Any]:
    rng, process = np.random.default_rng(seed), simulator(plant, controller, {}, [])
    inputs, first, faults = dict(process.inputs), dict(controller.cv), {}
    counts, seconds, shown = Counter(), np.zeros(steps), {}
    written, spiked, bumps = {}, set(), []
    for step in range(steps):
        truth = inputs | process.measure(inputs)
        readings = inputs | {name: truth[name] + size * rng.normal() for name, size in plant.noise.items()}
        is_calm, changes = step >= steps - CALM, {}
        if step and not is_calm and rng.random() < 0.1:
            faults[rng.choice(list(readings))] = FAULTS[rng.integers(len(FAULTS))], step + rng.choice([1, 3, 30, 100])
        faults = {name: fault for name, fault in faults.items() if step < fault[1] and not is_calm}
        for name, (kind, _) in faults.items():
            spike = readings[name] * (1 + (rng.random() < 0.3) * rng.normal() / 3)
            readings[name] = shown[name] if kind == "frozen" else spike if kind == "spike" else kind
            if kind == "spike":
                spiked.add(name)
        if step == steps - CALM or (not is_calm and rng.random() < 0.01):
            changes = {name: {"low": v.low, "high": v.high} for name, v in first.items()}
            for name in rng.choice(list(first), rng.integers(3) * (not is_calm)):
                variable = first[name]
                far = variable.setpoint + rng.choice([0.3, 0.9]) * (rng.choice(variable.valid) - variable.setpoint)
                changes[name] = {"low": far, "high": far + variable.scale / 2}
        began = time.perf_counter()
        move = controller.step(shown := readings, changes=changes)
        seconds[step] = time.perf_counter() - began
        for name, value in move.writes.items():
            variable = controller.mv[name]
            if abs(value - inputs[name]) > variable.max_move + 1e-9:
                # A false read-back that is plausible and steady cannot be told from a move by hand.
                assert name not in written, (step, name, move)
                assert name in spiked, (step, name, move)
                bumps.append(abs(value - inputs[name]) / variable.max_move)
            assert variable.low <= value <= variable.high or "limit given up" in move.status, (step, name, move)
        inputs |= move.writes
        written, spiked = move.writes, spiked - set(move.writes)
        process.advance(inputs)
        counts.update(move.status.split(", "))
        look(step)
    errors = {name: abs(truth[name] - v.setpoint) / v.scale for name, v in first.items()}
    return {"statuses": counts, "bumps": bumps, "seconds": seconds, "last status": move.status, "last errors": errors}


def main() -> None:
    import resource

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments, plant, memory = parser.parse_args(), evaporator(), {}
    train, stop, _ = plant.trials(seed=arguments.seed)
    controller = Controller(
        evaporator_graph(Local).fit(train.log, stop=stop.log),
        mv={
            "v": MV(low=45, high=55, max_move=1),
            "N1": MV(low=78, high=82, max_move=0.5),
            "N2": MV(low=79, high=84, max_move=0.5),
        },
        cv={
            "T2": CV(setpoint=65, low=61, high=68, rank=2),
            **dict.fromkeys(["L1", "L2"], CV(setpoint=0.8, low=0.2, high=1.4)),
        },
    )

    def look(step: int) -> None:
        if not (step + 1) % (arguments.steps // 10):
            gc.collect()
            memory[step + 1] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, sys.getallocatedblocks()

    result = soak(controller, plant, arguments.steps, arguments.seed, look)
    milliseconds = 1000 * result.pop("seconds")
    print(*(f"{key}: {value}" for key, value in result.items()), sep="\n")
    print(f"Step (ms): mean {milliseconds.mean():.2f}, 99 % and longest {np.percentile(milliseconds, [99, 100])}")
    print(f"Peak MiB and Python's allocations, by step: {memory}")
    _, (size, blocks), *_, (last_size, last_blocks) = memory.values()
    assert result["last status"] == "ok"
    assert last_size < size + 5
    assert last_blocks < 1.01 * blocks


if __name__ == "__main__":
    main()
