"""Rows in and answers out, one line at a time."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..mpc import Controller, Runtime, SoftSensor
from ..mpc.advisory import answer
from ..mpc.live.rows import RowReader
from ..plants.files import as_csv


def _json_line(result: Mapping[str, Any]) -> str:
    is_lost = {key: isinstance(value, float) and not math.isfinite(value) for key, value in result.items()}
    return json.dumps({key: None if is_lost[key] else value for key, value in result.items()})


def serve(
    controller: Controller | SoftSensor,
    lines: Iterable[str],
    as_json: bool,
    constants: Mapping[str, float],
    state: Path | None,
    decimal: str | None = None,
) -> Iterator[str]:
    """One answer for each line of data. It goes on from `state`, and keeps that fresh."""
    runtime, reader = Runtime(controller, state=state), RowReader(controller, decimal)
    for count, (time, row) in enumerate(reader.json(lines) if as_json else reader.csv(lines)):
        row.readings = {**constants, **row.readings}
        step = runtime.step(**vars(row))
        if isinstance(controller, SoftSensor):
            result = step.as_row()
        else:
            writes = step.writes if as_json else "; ".join(step.writes)
            result = answer(controller, step) | {"mode": step.mode, "writes": writes}
        if as_json:
            yield _json_line({"time": time} | result)
        else:
            index = pd.Index(["" if time is None else str(time)], name="time")
            table = as_csv(pd.DataFrame([result], index)).removesuffix("\n")
            yield table.split("\n", 1)[1] if count else table
