"""A first project file, which fits and loops as it stands."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ...mpc.variables import default_valid
from ...plants import Model, Plant, discover, fitness, prepare
from ...plants.discovery.discover import LEAST_ROWS
from ...plants.kinds import table_of
from ...plants.logs.units import common_units
from ...plants.plant import outputs_of
from ...subnets import CalandriaError
from ...subnets.errors import listed
from ...subnets.graph.start import settle
from .data import hold_out
from .file import VALIDATION

_SHOWN = 6  # candidates for each block
_RARE = 0.02  # the share of a signal's readings, at either end, that may be faults


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(str(key))} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return str(value) if value in (np.inf, -np.inf) else json.dumps(value, ensure_ascii=False)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def project_text(template: str = "plant", **tables: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"toml": _toml, "key": _key}
    return environment.get_template(f"{template}.toml.jinja").render(tables)


def _tidy(value: float, span: float, way: Any = np.round) -> float:
    """To about a thousandth of `span`."""
    unit = 10.0 ** (np.floor(np.log10(span)) - 2)
    return float(f"{way(round(value / unit, 6)) * unit:.12g}")


def _without_outliers(log: pd.DataFrame) -> pd.DataFrame:
    """Without the rare readings that lie further from the rest than the rest spans, as a fault's do."""
    low, high = log.quantile(_RARE), log.quantile(1 - _RARE)
    span = (high - low).replace(0, np.inf)  # a switch that is seldom on has no other readings to go by
    return log.where((log >= low - span) & (log <= high + span))


def control_tables(
    log: pd.DataFrame, inputs: Sequence[str], outputs: Sequence[str], horizon: int, rest: Mapping[str, float]
) -> dict[str, Any]:
    """Bounds within the logged range, and for each of the first outputs a modest setpoint change from its `rest`."""
    log = _without_outliers(log[[*inputs, *outputs]])
    means = log[list(outputs)].mean()
    first = (
        pd.Series(dict(rest), dtype=float).reindex(outputs).fillna(means).clip(log[outputs].min(), log[outputs].max())
    )
    inward = np.copysign(log[list(outputs)].std() / 3, means - first)
    spans = (log[[*inputs, *outputs]].max() - log[[*inputs, *outputs]].min()).to_dict()
    mv = {}
    for name in inputs:
        values, span = log[name].dropna().to_numpy(), spans[name]
        mv[name] = {
            "low": _tidy(values.min(), span, np.ceil),
            "high": _tidy(values.max(), span, np.floor),
            "max_move": _tidy(span / 10, span),
            "valid": default_valid((values.min(), values.max())),
        }
    # More setpoints than inputs could not all be met.
    cv = {
        name: {"setpoint": _tidy(first[name], spans[name]), "valid": default_valid((log[name].min(), log[name].max()))}
        for name in outputs[: len(inputs)]
    }
    phase = horizon + min(horizon, 60)
    steps = {
        name: {10 + phase * i: _tidy(first[name] + inward[name], spans[name])} for i, name in enumerate(list(cv)[:3])
    }
    return {
        "horizon": horizon,
        "mv": mv,
        "cv": cv,
        "steps": 10 + phase * len(steps),
        "setpoints": steps,
    }


def block_tables(plant: Plant) -> dict[str, dict[str, Any]]:
    """Without what is at its default."""
    tables = {}
    for key, block in plant.blocks.items():
        defaults = {field.name: field.default for field in dataclasses.fields(block)}  # pyright: ignore[reportArgumentType]
        table = {
            name: value
            for name, value in table_of(block).items()
            if name == "states" or value not in (defaults.get(name), {})
        }
        tables[", ".join(outputs_of(key))] = table if isinstance(key, str) else {"outputs": key, **table}
    return tables


def candidates(model: Model) -> pd.DataFrame:
    """The best few for each block, with their cross-validated errors."""
    table = model.history[model.history["stage"].str.contains(": ") & np.isfinite(model.history["error"])]
    parts = table["stage"].str.rsplit(": ", n=1, expand=True).set_axis(["predicts", "block"], axis=1)
    table = parts.assign(error=table["error"] ** 0.5, chosen=np.where(table["kept"], "<-", ""))
    ranked = table.sort_values(["chosen", "error"], ascending=[False, True]).groupby("predicts").head(_SHOWN)
    return ranked.sort_values(["predicts", "error"]).set_index(["predicts", "block"])


def starter(
    logs: Mapping[str, pd.DataFrame],
    inputs: Sequence[str],
    outputs: Sequence[str],
    reading: Mapping[str, Any],
    search: Mapping[str, Any],
    *,
    control: bool,
    **options: Any,
) -> tuple[str, Model, list[str]]:
    """For `logs` by their paths from the project's folder. `search` has keywords of `discover`.

    Returns the project's text, the model that was found, and what was done to the logs.
    """
    runs: list[list[str]] = []
    for path, log in logs.items():
        # Dates tell where each file belongs. Without them, a file that repeats a signal starts another run.
        repeats = runs and any(len(logs[other].columns.intersection(log.columns)) for other in runs[-1])
        if not runs or (repeats and not isinstance(log.index, pd.DatetimeIndex)):
            runs.append([])
        runs[-1].append(path)
    common_units(logs.values(), [*inputs, *outputs])
    records, notes = [], []
    for run in runs:
        prepared = prepare(
            [logs[path] for path in run], inputs=[*inputs, *search["loops"].values()], outputs=outputs, **options
        )
        options["dt"], records, notes = prepared.dt, [*records, *prepared], [*notes, *prepared.notes]
    log = pd.concat(records, ignore_index=True)
    if unusable := [
        name for name in (*inputs, *outputs) if not pd.api.types.is_numeric_dtype(log[name]) or log[name].nunique() < 2
    ]:
        raise CalandriaError(
            f"Nothing can be learned from {listed(unusable)}: it is constant, empty or text. Leave it out."
        )
    longest = max(map(len, records))
    if longest < (least := math.ceil(LEAST_ROWS / (1 - VALIDATION))):
        raise CalandriaError(
            f"The longest unbroken record has {longest} rows, and a dynamic model needs at least {least}. "
            + " ".join(notes)
        )
    # The rows that `fit` will validate on must not choose the structure either.
    training = hold_out(records, VALIDATION, 0)[0]
    model = discover(training, inputs=inputs, outputs=outputs, dt=options["dt"], **search)
    if not model.inputs:
        raise CalandriaError(
            f"No output shows an effect of {listed(inputs)}. Check the names, or test the plant with larger steps."
        )
    tables = {}
    if control:
        rest = settle(model.system, {name: model.system.scales[name].centre for name in model.inputs})
        tables = control_tables(log, model.inputs, outputs, fitness(model, training).horizon, rest)
    data = {
        "runs": [{"files": run} for run in runs],
        "dt": options["dt"],
        "keep": options.get("keep"),
        "reading": reading,
    }
    return (
        project_text(
            **data,
            blocks=block_tables(model.plant),
            loops=model.plant.loops,
            notes=model.notes,
            doubts=model.doubts,
            seed=search["seed"],
            **tables,
        ),
        model,
        list(dict.fromkeys(notes)),
    )
