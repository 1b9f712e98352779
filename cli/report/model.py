"""The report on a fitted model."""

from collections.abc import Sequence

import pandas as pd

from ...plants import Fitness, Model, Validation, inspect_log
from ...plants.clock import spelt
from ...plants.judging.comparison import BASELINE
from ...plants.judging.validation import LINEAR, MODEL
from ...plants.plant import outputs_of
from ...subnets.errors import listed
from ..project.data import Data
from ..project.file import is_for_tables
from . import figures, fitness
from .graph import matrix
from .page import Part, Plot, Table, render
from .text import exact, in_units, number


def verdict(result: Validation, is_held_out: bool, control: Fitness | None) -> list[str]:
    """The findings in words, losses included."""
    score, scaled, rmse = result.free_run.score, result.free_run.scaled_mse, result.free_run.rmse
    rows = (
        "rows that the fit has not seen"
        if is_held_out
        else "the training rows (none were held out, so this flatters it)"
    )
    how, plain = ("Running free over", "holding the last value") if result.horizons else ("On", "the training mean")
    lines = [f"{how} {rows}, the model's MSE is {score[MODEL]:.3g} of the training variance."]
    late = []
    baselines = {name: words for name, words in ((LINEAR, LINEAR), (BASELINE, plain)) if name in score}
    lines[0] += "".join(f" {words[0].upper()}{words[1:]} gives {score[name]:.3g}." for name, words in baselines.items())
    for name, words in reversed(baselines.items()):
        if len(worse := rmse.index[rmse[MODEL] > 1.1 * rmse[name]]):
            lines.append(f"It is worse than {words} on {listed(worse, 8)}.")
    for name in result.horizons.get(MODEL, ()):
        if len(steps := (own := result.horizons[MODEL][name]).index[own > 1.25 * result.horizons[BASELINE][name]]):
            late.append(f"{name!r} ({min(steps)} to {max(steps)} steps ahead)")
    lines += [f"Holding the last value forecasts better for {', '.join(late[:8])}."] * bool(late)
    if len(poor := scaled.index[scaled[MODEL] > 0.5]):
        lines.append(
            f"It explains less than half of {listed(poor, 8)}. Look for a missing input or a longer dead time."
        )
    if not control:
        return lines
    if control.model.doubts or any(verdict.held for verdict in control.model.verdicts.values()):
        lines.append(
            "Where a gain is in doubt or a controller was at work, a small error does not show that it is right."
        )
    if control.findings:
        lines.append(f"For control: {control.findings[0]}" + " The report has more." * (len(control.findings) > 1))
    return lines


def estimates_table(model: Model) -> pd.DataFrame:
    table = model.estimates()
    remarks = table["status"] + table["reason"].map(lambda reason: f": {reason}" * bool(reason))
    return (
        table[["value", "low", "high"]]
        .map(lambda value: f"{value:.4g}" if value == value else "")
        .assign(status=remarks)
    )


def _blocks(model: Model) -> pd.DataFrame:
    rows = {}
    for key, block in model.plant.blocks.items():
        outputs = outputs_of(key)
        rows[", ".join(outputs)] = {
            "kind": block.summary,
            "parameters": block.count(*outputs),
            "longest lag": max((lag for _, lag in block.taps(outputs)), default=0),
        }
    return pd.DataFrame(rows).T


def _strongest(result: Validation) -> pd.DataFrame:
    rows = {}
    for name, band in result.band.items():
        table = result.correlations.loc[:, name]
        rows[name] = {"95 % band": band, "with its last value": table.loc[1, name]}
        if len(inputs := table.drop(columns=name).unstack()):
            source, lag = place = inputs.abs().idxmax()
            rows[name] |= {"strongest input": source, "at lag": lag, "correlation": inputs[place]}
    return pd.DataFrame(rows).T


def _intervals(model: Model, result: Validation) -> list[Part]:
    if result.coverage.empty:
        return []
    margins = model.margins()
    steps = [n for n in (1, 4, 16, 48, 96) if n in result.coverage.index]
    table = pd.DataFrame(
        {
            f"{n} ahead": {
                name: f"± {number(margins.loc[n, name])} ({share:.0%})"
                for name, share in result.coverage.loc[n].items()
            }
            for n in steps
        }
    )
    caption = "The 95 % prediction intervals, and the share of the validation readings that they cover."
    return [Table(in_units(table, model.units), caption)]


def model_report(title: str, model: Model, data: Data, result: Validation, control: Fitness | None) -> str:
    units, free_run, signals = model.units, result.free_run, list(result.free_run.rmse.index)
    records: Sequence[pd.DataFrame] = [*data.train, *data.stop, *data.validation]
    shown = [
        record.reindex(columns=[*model.inputs, *(n for n in model.outputs if n in data.train[0])]) for record in records
    ]
    overview = inspect_log(pd.concat(shown, ignore_index=True))
    sizes = [
        f"{sum(map(len, group)):,} rows for {use}"
        for use, group in (("training", data.train), ("stopping", data.stop), ("validation", data.validation))
        if group
    ]
    parameters = estimates_table(model)
    sections: dict[str, list[Part]] = {
        "Data": [
            f"{len(records)} record(s), sampled every {spelt(model.plant.clock.seconds)}: "
            * (not is_for_tables(model.plant))
            + f"{', '.join(sizes)}.",
            [*data.notes, *overview.notes, *model.notes],
            Plot(
                figures.series(shown, model.inputs, units, len(data.validation)),
                "The prepared data. Validation rows are shaded.",
            ),
            Table(exact(in_units(overview.signals.drop(columns="unit"), units)), "The signals, over all records."),
        ],
        "Graph": [
            Plot(
                matrix(model),
                "Each row is a block. Filled cells are what it reads: inputs in orange, predicted signals in blue."
                " Numbers are lags.",
            ),
            Table(_blocks(model), "The blocks."),
            *[Table(parameters, "The physics parameters, with their 95 % confidence intervals.")]
            * bool(len(parameters)),
        ],
    }
    lead = verdict(result, bool(data.validation), control)
    if not result.horizons:
        readings = pd.concat(data.judged)
        sections["Predictions"] = [
            Plot(figures.parity(readings, free_run.predictions, signals, units), "Predictions against readings."),
            Table(in_units(free_run.rmse.rename(columns={BASELINE: "training mean"}), units), "RMSE.", "row"),
        ]
        return render(title, lead, sections)
    sections |= {
        "Free run": [
            "After its first few rows, each record is predicted from its inputs alone.",
            Plot(figures.predictions(data.judged, free_run.predictions, signals, units), "The free run."),
            Table(in_units(free_run.rmse, units), "Free-run RMSE.", "row"),
        ],
    }
    if model.sparse and not control:  # a few assays say little about horizons
        return render(title, lead, sections)
    sections |= {
        "Horizons": [
            "The error of a prediction made some samples earlier. A controller can look as far ahead as the model "
            "stays well below holding the last value.",
            Plot(figures.horizons(result.horizons, units), "RMSE against horizon."),
            *_intervals(model, result),
        ],
        **({"Fitness for control": fitness.section(control)} if control else {}),
        "Residuals": [
            "A one-step error that follows an input points to an effect or a lag that the model lacks. One that "
            "follows its own past is usual, because the model is trained on long runs and not on the noise. The band "
            "holds for white residuals only, and slowly moving signals exceed it by chance.",
            Plot(
                figures.correlations(result.correlations, result.band),
                "Correlations of the one-step residuals, with the 95 % band.",
            ),
            Table(_strongest(result), "The largest correlations."),
        ],
    }
    return render(title, lead, sections)
