"""Short names for tags, derived signals, and conditions on rows."""

import graphlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...subnets.arrays import Floats
from ...subnets.errors import DataError, StructureError, listed, require_known, suggestion
from ...subnets.expression import Expression
from ..clock import Clock


def _rate(total: Floats, time: Floats) -> Floats:
    """Row t has the mean rate from the reading at or before t to the next one, as an input that is held has."""
    known = np.flatnonzero(np.isfinite(total))
    if len(known) < 2:
        return np.full(len(time), np.nan)
    rises = np.diff(total[known])
    # A totaliser only counts up, so a fall to less than half is a reset.
    resets = (total[known][1:] < 0.5 * total[known][:-1]) & ((rises >= 0).mean() > 0.9) & (total[known].min() >= 0)
    slopes, rates = np.where(resets, np.nan, rises / np.diff(time[known])), np.full(len(time), np.nan)
    rates[known[0] : known[-1] + 1] = np.r_[np.repeat(slopes, np.diff(known)), slopes[-1]]
    return rates


def _cumulative(flow: Floats, time: Floats) -> Floats:
    """The integral from the first row, with each reading held until the next."""
    held = pd.Series(np.broadcast_to(flow, len(time))).ffill().fillna(0).to_numpy()
    return np.r_[0, np.cumsum(held[:-1] * np.diff(time))]


def parsed(text: str, time: Floats | None = None) -> Expression:
    over_time = {"rate": _rate, "cumulative": _cumulative}
    return Expression(text, {name: (lambda x, f=f: f(np.asarray(x), time), 1) for name, f in over_time.items()})


def operands(text: str, known: Collection[str]) -> list[str]:
    """The tags and signals that a definition reads. One that is itself a known name is not arithmetic."""
    if text in known:
        return [text]
    try:
        names = [name for name in parsed(text).names if not name.startswith('"')]
    except StructureError:
        if any(sign in text for sign in "`*^<>="):
            raise
        return [text]
    # A misspelt tag such as FIC-101 also parses, and should be blamed whole.
    return [text] if names and not set(names) & set(known) and " " not in text and "(" not in text else names


def sources(wanted: Iterable[str], signals: Mapping[str, str], columns: Collection[str]) -> list[str]:
    """`wanted` and all that it is derived from, each after what it needs."""
    needs: dict[str, list[str]] = {}
    waiting = list(wanted)
    while waiting:
        if (name := waiting.pop()) not in needs:
            needs[name] = (
                operands(signals[name], {*columns, *signals}) if name in signals and name not in columns else []
            )
            waiting += needs[name]
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise StructureError(f"These signals are defined by each other: {' -> '.join(error.args[1])}.") from None


def evaluate(text: str, frame: pd.DataFrame, time: Floats) -> Any:
    """NaN wherever something that it reads has no value. States are compared in any letter case."""
    if text in frame:
        return frame[text]
    expression, names = parsed(text, time), operands(text, frame.columns)
    require_known(names, frame.columns, f"a signal, in {text!r}")
    worded = {name: frame[name].str.casefold() for name in names if not pd.api.types.is_numeric_dtype(frame[name])}
    states = pd.Index(list(dict.fromkeys(state for column in worded.values() for state in column.dropna().unique())))
    quoted = [name for name in expression.names if name.startswith('"')]
    if worded and not quoted:
        raise DataError(
            f"In {text!r}, {listed(worded)} holds states, not numbers. Compare it with one of {listed(states)}."
        )
    require_known((name[1:-1].casefold() for name in quoted), states, f"a state in the log, in {text!r}")
    values: dict[str, Any] = {name: frame[name].to_numpy(float) for name in names if name not in worded}
    values |= {name: states.get_indexer(column) for name, column in worded.items()}
    values |= {name: states.get_loc(name[1:-1].casefold()) for name in quoted}
    with np.errstate(all="ignore"):
        result = np.broadcast_to(expression(values), len(frame))
    is_known = True if spans_time(text) else frame[names].notna().to_numpy().all(axis=1)
    return np.where(is_known & np.isfinite(result), result, np.nan)


def spans_time(text: str) -> bool:
    """Whether a definition works across rows, and so sees the gaps between readings for itself."""
    return any(f"{name}(" in text.replace(" ", "") for name in ("rate", "cumulative"))


def with_signals(
    frame: pd.DataFrame, signals: Mapping[str, str], clock: Clock, wanted: Iterable[str], optional: Collection[str] = ()
) -> pd.DataFrame:
    """An evenly sampled `frame`, with those of the `wanted` signals that it lacks."""
    for target in wanted:
        if target in frame or target not in signals:
            continue
        order = sources([target], signals, frame.columns)
        if lacking := [name for name in order if name not in frame and name not in signals]:
            if target in optional:
                continue
            raise DataError(
                f"The signal {target!r} needs {lacking[0]!r}, which is not in the log. "
                f"{suggestion(lacking[0], frame.columns)}"
            )
        for name in order:
            if name not in frame:
                frame = frame.assign(**{name: evaluate(signals[name], frame, clock.step * np.arange(len(frame)))})
    return frame
