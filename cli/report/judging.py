"""The sections on cross-validation and on importance."""

from collections.abc import Mapping

import pandas as pd

from ...plants import CrossValidation, Explanation
from ...subnets.errors import listed
from . import figures
from .page import Part, Plot, Table
from .text import in_units, labelled, number

MEASURES = (
    "Shuffling a signal shows how much a block's one-step prediction needs it. A connection weight sums the products "
    "of the weights on all its paths, and so has a sign. Signals that move together share their importance, and "
    "neither measure shows a cause."
)
_WORTHWHILE, _NETS = 0.1, 20
_FEW = 50  # one reading in so many


def folds_table(result: CrossValidation, units: Mapping[str, str]) -> pd.DataFrame:
    table = result.by_fold
    return table.set_axis([f"{labelled(signal, units)}, {fold}" for signal, fold in table.index])


def standings(result: CrossValidation) -> list[str]:
    """In words, losses included."""
    rmse, lines = result.rmse, []
    first, *rivals = rmse.columns
    for signal, row in rmse.iterrows():
        line = f"On the {result.readings[signal].count()} readings of {signal!r} that were left out, the RMSE is "
        line += f"{number(row[first])}, and their standard deviation is {number(result.readings[signal].std())}."
        if better := [name for name in rivals if row[name] < row[first]]:
            line += f" It is lower with {listed(better)}."
        lines.append(line + " No rival does better." * bool(rivals and not better))
        squares = ((result.predictions[first][signal] - result.readings[signal]) ** 2).dropna().droplevel(0)
        worst = squares.nlargest(len(squares) // _FEW)
        if len(worst) and worst.sum() > squares.sum() / 2:
            rest = ((squares.sum() - worst.sum()) / (len(squares) - len(worst))) ** 0.5
            places = [place + 1 if isinstance(place, int) else str(place) for place in worst.index]
            lines.append(
                f"Most of that is from {len(worst)} row(s), without which it is {number(rest)}. Look for a wrong "
                f"value, or one far outside the others, in row(s) {listed(places, 5)} of the data."
            )
    return lines


def cross_validation(result: CrossValidation, units: Mapping[str, str], *, is_table: bool) -> list[Part]:
    readings, runs = result.readings, result.predictions
    if is_table:
        return [
            f"Each row is predicted by a fit that did not see it, in {len(result.folds)} folds.",
            Plot(figures.parity(readings, runs, list(readings), units), "Predictions against readings."),
            Table(in_units(result.rmse, units), "RMSE.", "row"),
        ]
    return [
        "Each fold is predicted by a fit that did not see it, running free from its first readings.",
        Plot(figures.left_out(readings, runs, units), "The folds that were left out."),
        Table(folds_table(result, units), "RMSE.", "row"),
    ]


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """With one label for each row."""
    labels = [f"{output} ← {read}" + "".join(f", lag {lag}" for lag in rest) for output, read, *rest in table.index]
    return table.set_axis(labels).dropna(axis=1, how="all").map(lambda value: f"{value:.3f}" if value == value else "")


def blame_table(result: Explanation) -> pd.DataFrame:
    return result.blame.assign(others=result.blame["others"].map("{:.0%}".format)).rename(
        columns={"others": "share of the others' error", "reaches": "signals reached"}
    )


def advice(result: Explanation) -> list[str]:
    if result.blame.empty:
        return []
    name, share = result.blame.index[0], result.blame["others"].iloc[0]
    if not share > _WORTHWHILE:
        return ["No block's error accounts for much of the others'."]
    return [f"Swap the block for {name!r} first: its errors account for {share:.0%} of the other signals' MSE."]


def explanation(result: Explanation) -> dict[str, list[Part]]:
    sections: dict[str, list[Part]] = {}
    if len(result.blame):
        sections["Which block to swap"] = [
            "A free run's error is the sum of what each block's one-step errors grow into. A block reaches a signal if "
            "it accounts for a tenth of its MSE. A share below zero means that it offsets the errors of others.",
            Table(blame_table(result), "How far each block's error spreads."),
        ]
    sections["Importance"] = importance(result)
    if result.neurons:
        sections["Neurons"] = [
            "Each hidden neuron's output, from −1 to 1, named for the signal or the instant that it sees. One that "
            "stays flat does nothing, and one that swings from end to end is working as a switch.",
            *(
                Plot(figures.neurons(table), f"The net for {name}.")
                for name, table in list(result.neurons.items())[:_NETS]
            ),
        ]
    return sections


def importance(result: Explanation) -> list[Part]:
    if result.by_signal.empty:
        return ["Every block is an equation. The report of the fit has the parameters' intervals."]
    spread = f" Whiskers and ± are the standard deviation over {result.fits} fits." * (result.fits > 1)
    return [
        MEASURES + spread,
        Plot(figures.importance(result.by_signal), "What each block reads, the most needed first."),
        Table(flat(result.by_signal), "By signal."),
        *[Table(flat(result.by_lag), "By signal and lag.")] * (len(result.by_lag) > len(result.by_signal)),
    ]
