"""What a controller would have done, along a log in which others were in control."""

from typing import Any

import pandas as pd

from ..plants.logs.signals import with_signals
from ..plants.records import Logs, frames
from ..subnets.errors import require_known
from ..subnets.progress import track
from .controller import Controller
from .move import Move


def answer(controller: Controller, move: Move) -> dict[str, Any]:
    """A move as a row of a table."""
    estimates = {f"estimate of {name}": move.estimate[name] for name in controller.cv}
    return {**move.inputs, **estimates, "status": move.status, "notes": "; ".join(move.notes)}


def advise(controller: Controller, log: Logs) -> pd.DataFrame:
    """For each row: the advised inputs, the estimates of the controlled outputs, the status and its notes.

    Each piece of advice starts from the inputs that were really applied. The controller is reset for each record.
    """
    plant, tables = controller.model.plant, []
    for label, frame in frames(log).items():
        plant.clock.check(frame.index, label)
        wanted = [*controller.inputs, *controller.outputs]
        frame = with_signals(frame, plant.signals, plant.clock, wanted, optional=controller.outputs)
        require_known(controller.inputs, frame.columns, f"a column of {label}")
        controller.reset()
        rows, held = [], {}
        for row in track(
            frame.loc[:, [name for name in wanted if name in frame]].to_dict("records"), "Advising", len(frame)
        ):
            # A log's row has the inputs held from then on. A controller reads those held until then.
            rows.append(answer(controller, controller.step(row | held)))
            held = {name: row[name] for name in controller.mv}
            controller.applied(held)
        tables.append(pd.DataFrame(rows, frame.index))
    return pd.concat(tables)
