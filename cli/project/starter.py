"""A first project file, which fits and loops as it stands."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ...plants import prepare
from ...subnets import CalandriaError
from ...subnets.errors import listed

_LAGS = (1, 2, 3, 5, 8)  # spread out, to cover a short dead time with few parameters
_RESPONSES_FOR_A_NET = 30  # with fewer, what a net does between the logged operating points is a matter of luck


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(str(key))} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def project_text(**tables: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"toml": _toml, "key": _key}
    return environment.get_template("plant.toml.jinja").render(tables)


def _tidy(value: float, span: float, way: Any = np.round) -> float:
    """To about a thousandth of `span`."""
    unit = 10.0 ** (np.floor(np.log10(span)) - 2)
    return float(f"{way(round(value / unit, 6)) * unit:.12g}")


def _memory(series: pd.Series) -> int:
    """The samples over which a signal forgets itself."""
    centred = (series - series.mean()).fillna(0).to_numpy()
    lags = range(1, min(len(centred), 100))
    return next((lag for lag in lags if centred[lag:] @ centred[:-lag] < centred @ centred / np.e), 100)


def control_tables(log: pd.DataFrame, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, Any]:
    """Bounds within the logged range, and one modest setpoint change for each of the first outputs."""
    spans = (log[[*inputs, *outputs]].max() - log[[*inputs, *outputs]].min()).to_dict()
    horizon = int(np.clip(max(_memory(log.loc[:, name].interpolate()) for name in outputs), 20, 100))
    # The more samples a response takes, the less each one should change the inputs and the estimate.
    slowness, mv = (horizon / 20) ** 2, {}
    for name in inputs:
        values, span = log[name].to_numpy(), spans[name]
        mv[name] = {
            "low": _tidy(values.min(), span, np.ceil),
            "high": _tidy(values.max(), span, np.floor),
            "max_move": _tidy(span / 10, span),
            "move_weight": round(slowness, 1),
        }
    # More setpoints than inputs could not all be met.
    cv = {name: {"setpoint": _tidy(log.loc[:, name].mean(), spans[name])} for name in outputs[: len(inputs)]}
    steps = {
        name: {3 * horizon * i: _tidy(cv[name]["setpoint"] + log.loc[:, name].std() / 3, spans[name])}
        for i, name in enumerate(list(cv)[:3], start=1)
    }
    return {
        "horizon": horizon,
        "adaptation": round(0.1 / slowness, 4),
        "mv": mv,
        "cv": cv,
        "steps": 3 * horizon * (len(steps) + 1),
        "setpoints": steps,
    }


def starter(
    logs: Mapping[str, pd.DataFrame],
    inputs: Sequence[str],
    outputs: Sequence[str],
    reading: Mapping[str, Any],
    **options: Any,
) -> str:
    """For `logs` by their paths from the project's folder. Each output gets a block that reads every input."""
    runs: list[list[str]] = []
    for path, log in logs.items():
        # Dates tell where each file belongs. Without them, a file that repeats a signal starts another run.
        repeats = runs and any(len(logs[other].columns.intersection(log.columns)) for other in runs[-1])
        if not runs or (repeats and not isinstance(log.index, pd.DatetimeIndex)):
            runs.append([])
        runs[-1].append(path)
    records, notes = [], []
    for run in runs:
        prepared = prepare([logs[path] for path in run], inputs=inputs, outputs=outputs, **options)
        options["dt"], records, notes = prepared.dt, [*records, *prepared], [*notes, *prepared.notes]
    log = pd.concat(records, ignore_index=True)
    if unusable := [name for name in log if not pd.api.types.is_numeric_dtype(log[name]) or log[name].nunique() < 2]:
        raise CalandriaError(
            f"Nothing can be learned from {listed(unusable)}: it is constant, empty or text. Leave it out."
        )
    longest = max(map(len, records))
    if longest < 20:
        raise CalandriaError(
            f"The longest unbroken record has {longest} rows, and a dynamic model needs at least 20. " + " ".join(notes)
        )
    lags = [lag for lag in _LAGS if 10 * lag <= longest]
    tables = control_tables(log, inputs, outputs)
    is_short = len(log) < _RESPONSES_FOR_A_NET * tables["horizon"]
    kind = {"kind": "ARX", "refine": True} if is_short else {"kind": "Local"}
    blocks = {name: {**kind, "reads": list(inputs), "lags": lags, "feedback": 2} for name in outputs}
    data = {
        "runs": [{"files": run} for run in runs],
        "dt": options["dt"],
        "keep": options.get("keep"),
        "reading": reading,
    }
    return project_text(**data, blocks=blocks, is_short=is_short, **tables)
