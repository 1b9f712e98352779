"""What a controller would have done, along a log in which others were in control."""

from typing import Any

import pandas as pd

from ..plants.logs.records import Logs
from .controller import Controller
from .logged import rows_of
from .move import Move


def answer(controller: Controller, move: Move) -> dict[str, Any]:
    """A move as a row of a table."""
    estimates = {f"estimate of {name}": move.estimate.get(name, float("nan")) for name in controller.cv}
    return {**move.inputs, **estimates, "status": move.status, "notes": "; ".join(move.notes)}


def advise(controller: Controller, log: Logs) -> pd.DataFrame:
    """For each row: the advised inputs, the estimates of the controlled outputs, the status and its notes.

    Each piece of advice starts from the inputs that were really applied. The controller is reset for each record.
    """
    tables = []
    for index, rows in rows_of(controller.model, controller.outputs, log, "Advising"):
        controller.reset()
        answers, held = [], {}
        for row in rows:
            # A log's row has the inputs held from then on. A controller reads those held until then.
            answers.append(answer(controller, controller.step(row | held)))
            held = {name: row[name] for name in controller.mv}
            controller.applied(held)
        tables.append(pd.DataFrame(answers, index))
    return pd.concat(tables)
