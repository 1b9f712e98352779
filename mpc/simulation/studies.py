"""Closed loops by the hundred: Monte Carlo over what is uncertain, and sweeps over the tuning."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ...plants import Model
from ...plants.keywords import keywords_of
from ...plants.reference import Reference
from ...plants.studies.cases import MAX_CASES, Case, Folder, Study, Tables, run_cases, seeds_of
from ...subnets.errors import CalandriaError, finite, require_known, whole
from ..controller import Controller
from ..events import UNSOLVED
from ..planning.robustness import extra_dead_time
from .loop import STEPS, closed_loop
from .simulators import PlantFunction

Target = Model | Reference | PlantFunction | None
_CAUSES = ("noise", "mismatch", "disturbances")
_TUNINGS = {"move_weight": (0.1, 1, 10), "adaptation": (0.3, 1, 3)}


def _case(model: Model, options: Mapping[str, Any], plant: Target, scenario: Mapping[str, Any], scoring: Any) -> Tables:
    loop = closed_loop(Controller(model, **options), plant or model, **scenario)
    loop, summary = replace(loop, **scoring), loop.summary
    errors = summary["rmse"].dropna()
    row = {
        "cost": loop.cost,
        **errors.add_prefix("RMSE of "),
        **summary["movement"].dropna().add_prefix("movement of "),
    }
    row["samples outside limits"] = summary["samples_outside"].sum()
    row["unsolved steps"] = loop.steps_with(*UNSOLVED)
    return {"runs": [row | {"seconds": loop.steps["seconds"].mean()}]}


def _checked(controller: Controller, plant: Target, scenario: Mapping[str, Any]) -> dict[str, Any]:
    """A model has no noise of its own, so it gets that of its log."""
    if not isinstance(controller, Controller):
        raise CalandriaError(f"A closed-loop study needs a Controller, not a {type(controller).__name__}.")
    require_known(scenario, keywords_of(closed_loop, {"controller", "plant", "seed"}), "an option of the scenario")
    plant = plant or controller.model
    return ({"noise": dict(plant.noise)} if isinstance(plant, Model) else {}) | dict(scenario)


def monte_carlo(
    controller: Controller,
    plant: Target = None,
    *,
    seeds: int | Sequence[int] = 20,
    gain_error: float = 0.3,
    load: float = 0.5,
    executor: Executor | None = None,
    folder: Folder = None,
    **scenario: Any,
) -> Study:
    """The `scenario` of `closed_loop` under noise, under mismatch, under disturbances, and under all three.

    Mismatch draws the gains within `gain_error`, and up to a tenth of the horizon as dead time. A disturbance is one
    unmeasured step on each manipulated input, at a random time, with a standard deviation of `load` times its scale.
    The plant is by default the controller's own model.
    """
    scenario, scoring, cases = _checked(controller, plant, scenario), controller.first_variables, []
    reach, load, steps = finite(gain_error, "gain_error"), finite(load, "load"), scenario.get("steps", STEPS)
    for cause, seed in product(("nothing", *_CAUSES, "all three"), seeds := seeds_of(seeds)):
        rng, is_on = np.random.default_rng(seed), {name: cause in (name, "all three") for name in _CAUSES}
        wrong = {
            "gain": 1 + reach * rng.uniform(-1, 1),
            "dead_time": int(rng.integers(extra_dead_time(controller.horizon) + 1)),
        }
        loads = {name: {int(rng.integers(steps)): load * v.scale * rng.normal()} for name, v in scoring["mv"].items()}
        own = {**scenario, "seed": seed} | ({} if is_on["noise"] else {"noise": {}})
        own |= (wrong if is_on["mismatch"] else {}) | ({"loads": loads} if is_on["disturbances"] else {})
        if cause != "nothing" or seed == seeds[0]:
            cases.append(
                Case(
                    {"varied": cause, "seed": seed}, _case, (controller.model, controller.options, plant, own, scoring)
                )
            )
    return run_cases("monte-carlo", cases, ["varied"], executor, folder)


def sweep(
    controller: Controller,
    plant: Target = None,
    *,
    over: Mapping[str, Sequence[Any]] | None = None,
    seeds: int | Sequence[int] = 5,
    executor: Executor | None = None,
    folder: Folder = None,
    **scenario: Any,
) -> Study:
    """The `scenario` for every combination of the values in `over`, all scored by the weights that `controller` has.

    `over` takes keywords of `Controller`, and "move_weight" as a factor on every input's. By default it has horizons
    from a quarter to twice the present one, three move weights and three adaptations.
    """
    scenario, scoring, cases = _checked(controller, plant, scenario), controller.first_variables, []
    over = over or {"horizon": sorted({max(round(controller.horizon * f), 1) for f in (0.25, 0.5, 1, 2)}), **_TUNINGS}
    require_known(over, [*keywords_of(Controller, {"model", "mv", "cv"}), "move_weight"], "a setting to sweep")
    choices = [*(np.atleast_1d(np.array(own, object)) for own in over.values()), seeds_of(seeds)]
    whole(math.prod(map(len, choices)), "The number of cases", 1, MAX_CASES)
    for *values, seed in product(*choices):
        labels = dict(zip(over, values, strict=True))
        factor = finite(labels.get("move_weight", 1), "Each move_weight", positive=True)
        mv = {name: replace(v, move_weight=factor * v.move_weight) for name, v in scoring["mv"].items()}
        options = {
            **controller.options,
            **{key: value for key, value in labels.items() if key != "move_weight"},
            "mv": mv,
        }
        cases.append(
            Case(
                labels | {"seed": seed}, _case, (controller.model, options, plant, {**scenario, "seed": seed}, scoring)
            )
        )
    return run_cases("sweep", cases, list(over), executor, folder)
