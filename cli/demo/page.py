"""The demo's report and its results.json."""

from pathlib import Path

import pandas as pd

from ...plants import Model, fitness
from ...plants.files import as_json, write
from ...plants.judging.comparison import BASELINE
from ...plants.plant import outputs_of
from ..report import figures
from ..report.fitness import step_responses
from ..report.graph import graph
from ..report.loop import performance
from ..report.page import Part, Plot, Table, render
from ..report.text import in_units, number, table_text
from . import study as names
from .scenario import HORIZON, PI_TUNING
from .study import BEST_LINEAR, CALIBRATED, DESIGNED, FOUND, JOINT_LINEAR, LEAST_SQUARES, NETS, SAME_ROW, Study

# Vapour runs along the top, and the product along the bottom.
_PLACES = {
    **{
        "v": (-1, 3),
        "Ts": (0.4, 3),
        "T1": (2, 3),
        "T2": (4, 3),
        "T3": (6, 3),
        "Tph2": (1.2, 3.75),
        "Tph1": (-0.5, 4.4),
    },
    **{
        "Q0": (0, 1.6),
        "L1": (1.3, 1),
        "Q1": (2.6, 1.4),
        "L2": (3.7, 1),
        "Q2": (4.8, 1.4),
        "L3": (5.9, 1),
        "Q3": (7, 1.4),
    },
    **{"N0": (-1, 1.6), "N1": (2, 0.2), "N2": (4.3, 0.2), "N3": (6.5, 0.2)},
}


def _size(model: Model) -> int:
    own = (block.count(*outputs_of(key)) for key, block in model.plant.blocks.items() if not block.shared)
    return sum(own) + len(model.parameters)


def _accuracy(study: Study) -> pd.DataFrame:
    score = study.accuracy.score
    columns = {
        "scaled MSE": score,
        "over least-squares ARX": score / score[LEAST_SQUARES],
        "parameters": pd.Series({name: str(_size(model)) for name, model in study.models.items()}),
        "fit (s)": pd.Series(study.seconds),
    }
    return pd.DataFrame(columns, index=score.index)


def _control(study: Study) -> pd.DataFrame:
    return performance(study.loops, study.models[NETS].units)


def summary(study: Study) -> str:
    """For the terminal."""
    tables = {
        "Free run on validation (simulated)": _accuracy(study),
        "Closed loop": _control(study),
        "Wide-range milk (simulated)": study.wide.accuracy.score.to_frame("scaled MSE"),
    }
    return "\n\n".join(f"{title}\n{table_text(table)}" for title, table in tables.items())


def _models(study: Study) -> dict[str, list[Part]]:
    nets, train, validation = study.models[NETS], study.trials["training"].log, study.trials["validation"].log
    order, runs, units = list(study.models), study.accuracy.predictions, nets.units
    parameters = pd.DataFrame({name: dict(study.models[name].parameters) for name in (DESIGNED, CALIBRATED)})
    shown = {name: runs[name] for name in (NETS, LEAST_SQUARES, DESIGNED)}
    return {
        "Trials": [
            "The steam valve v, the feed pump N0 and the effect pumps N1 to N3 all move at once between random levels. "
            "Three trials are logged every 10 s: 120 minutes to train on, 90 to stop training, and 53 for validation. "
            "T is a temperature (s: steam chest, ph: preheater), L a level and Q a flow.",
            Plot(figures.series([train], nets.inputs, units), "The training trial, with its sensor noise."),
        ],
        "Graph": [
            "Each of the 13 measured states has one small, locally connected recurrent net. It reads its own past and "
            "the signals that point to it, at lags 1 to 3. The nets are trained one by one, and then together.",
            Plot(graph(nets, _PLACES), "Boxes are inputs, and circles are subnets."),
        ],
        "Errors": [
            "Both linear models have the nets' reads and lags. Least squares fits one step ahead; the other is "
            "trained through time like the nets, so the gap between it and the nets is what nonlinearity adds. At "
            "lags 1 to 3 a change takes a sample to cross each block, which is slower than the plant; with same-row "
            "reads, a net reads the signals upstream of it at lags 0 to 2. The analytical model has 13 balances and "
            "no hold-up in the tubes.",
            Plot(
                figures.errors(study.accuracy.scaled_mse.drop(columns=BASELINE)),
                "Free-run error on validation. Lower is better.",
            ),
            Table(in_units(study.accuracy.rmse, units), "Free-run RMSE against the noise-free signals.", "row"),
            Table(parameters, "The analytical model's parameters, in SI units: from the design sheet, and calibrated."),
        ],
        "Free runs": [
            Plot(
                figures.predictions([validation], shown, nets.outputs, units, order),
                "The validation trial, predicted from its inputs alone.",
            ),
        ],
        "Horizons": [
            "Each prediction starts from the noisy readings and is scored against them, so the sensor noise "
            "(0.05 °C, 0.01 m, 0.5 L/h) is the floor. A curve that levels off allows a horizon of any length. "
            "The nets are trained for long runs, and least squares for one step, where it is often the better.",
            Plot(figures.horizons(study.horizons, units, order), "Error on validation, 1 to 100 steps of 10 s ahead."),
        ],
    }


def _swaps(study: Study) -> list[Part]:
    fitted, runs = study.swapped[names.L2_SWAP].parameters, study.swaps.predictions
    table = pd.concat(
        [in_units(study.swaps.rmse, study.models[NETS].units), study.swaps.score.to_frame("scaled MSE").T]
    )
    plot = figures.predictions([study.trials["validation"].log], runs, ["T2", "L2"], study.models[NETS].units)
    return [
        "One subnet is replaced and fitted, and the other twelve stay as they are. T2 becomes a least-squares ARX "
        f"block. L2 becomes the balance dL2/dt = {names.LEVEL_BALANCE}, for which training inside the graph finds k = "
        f"{fitted['k']:.3g} L/h/K and area = {fitted['area']:.0f} L·s/h/m.",
        Plot(plot, "The swapped signals, running free on validation."),
        Table(table.drop(columns=BASELINE), "Free-run RMSE of the whole graph before and after each swap."),
    ]


def _closed_loop(study: Study) -> list[Part]:
    tuning = pd.DataFrame({f"{name} holds {pi.output}": vars(pi) for name, pi in PI_TUNING[study.product].items()})
    return [
        "Each controller holds T2 and the three levels of the simulator, through noisy sensors, under the same "
        "bounds and move limits. Setpoints change at 5, 15, 22.5, 30 and 35 minutes. At 40 the feed pump speeds up "
        "by 2 %, which the predictive controllers read as a disturbance; at 50 the feed gets 10 K warmer, which "
        "nothing measures.",
        f"The predictive controllers look {HORIZON} samples ahead. The cost adds up the squared errors and moves as "
        "they weigh them. The PI loops were tuned together to minimise that same cost on the simulator itself, in "
        "this scenario.",
        Plot(figures.closed_loops(study.loops, study.models[NETS].units), "The true outputs, and the inputs applied."),
        Table(_control(study), "One hour in closed loop. Step times include the estimator.", "row"),
        Table(
            tuning.drop("output").T.rename(columns=lambda name: name.replace("_", " ")),
            "The PI tuning. Times are in seconds.",
        ),
    ]


def _wide_range(study: Study) -> list[Part]:
    (validation, models, accuracy), units = study.wide, study.wide.models[FOUND].units
    found, linear = (", ".join(block.summary for block in model.plant.blocks.values()) for model in models.values())
    control = fitness(models[FOUND], validation.log)
    return [
        "Within its safe ranges the evaporator is almost linear. Here it runs on milk with its levels under PI "
        "control, while the steam valve moves over 28 to 47 % and the feed pump over 62 to 76 %. From a trial of 3.5 "
        "hours and the names of the inputs and outputs, discover models the product's solids x3, its flow Q3, and "
        f"T2. Among ARX and Dense blocks it chose {found}. Among all linear blocks, it chose {linear}.",
        Plot(
            figures.predictions([validation.log], accuracy.predictions, list(accuracy.rmse.index), units),
            "Another trial, running free after 50 rows.",
        ),
        Table(
            pd.concat([in_units(accuracy.rmse, units), accuracy.score.to_frame("scaled MSE").T]),
            "Free-run RMSE against the noise-free signals.",
            "row",
        ),
        Plot(
            step_responses(control),
            "The discovered model's step responses at five operating points. A linear model has one.",
        ),
    ]


def write_results(study: Study, folder: Path) -> Path:
    score, costs = study.accuracy.score, {name: loop.cost for name, loop in study.loops.items()}
    wide = study.wide.accuracy.score
    lead = [
        f"All data here is simulated: a three-effect falling-film evaporator on {study.product}, with seed "
        f"{study.seed}. Given only the inputs of a new trial, the nets have {score[NETS] / score[LEAST_SQUARES]:.2f} "
        f"times the error of least-squares ARX, and {score[NETS] / score[JOINT_LINEAR]:.2f} times that of a linear "
        f"graph trained in the same way. Same-row reads divide their error by {score[NETS] / score[SAME_ROW]:.0f}. "
        "The closed-loop costs are " + ", ".join(f"{number(value)} for {name}" for name, value in costs.items()) + ". "
        f"On milk over a wide range, the discovered model has {wide[FOUND] / wide[BEST_LINEAR]:.2f} times the error "
        "of the best linear one.",
        Table(_accuracy(study), "Free run on validation: MSE over training variance, averaged over the 13 signals."),
    ]
    sections = {
        **_models(study),
        "Swaps": _swaps(study),
        "Closed loop": _closed_loop(study),
        "Wide range": _wide_range(study),
    }
    page = render("Evaporator: from trial to controller", lead, sections)
    results = {
        "data": "simulated",
        "product": study.product,
        "seed": study.seed,
        "units": dict(study.models[NETS].units),
        "scaled_mse": score.to_dict(),
        "rmse": study.accuracy.rmse.to_dict(),
        "fit_seconds": study.seconds,
        "analytical_parameters": {name: dict(study.models[name].parameters) for name in (DESIGNED, CALIBRATED)},
        "horizon_rmse": {name: table.to_dict("list") for name, table in study.horizons.items()},
        "swaps": {
            name: {
                "scaled_mse": study.swaps.score[name],
                "rmse": study.swaps.rmse[name].to_dict(),
                "parameters": dict(model.parameters),
            }
            for name, model in study.swapped.items()
        },
        "closed_loop": _control(study).to_dict(),
        "wide_range_milk": {"scaled_mse": wide.to_dict(), "rmse": study.wide.accuracy.rmse.to_dict()},
    }
    write(folder / "results.json", as_json(results))
    return write(folder / "report.html", page)
