"""A controller tried against its own model, and against that model made wrong."""

from typing import Any

from ..controller import Controller
from ..planning.robustness import GAIN_ERROR, extra_dead_time
from .loop import Loop, closed_loop


def mismatch(controller: Controller, **scenario: Any) -> dict[str, Loop]:
    """Closed loops with a perfect model, with gains 30 % low and high, and with a tenth of the horizon as delay.

    `scenario` takes the keywords of `closed_loop`.
    """
    late = extra_dead_time(controller.horizon)
    cases = {
        "own model": {},
        "gains -30 %": {"gain": 1 - GAIN_ERROR},
        "gains +30 %": {"gain": 1 + GAIN_ERROR},
        f"dead time +{late}": {"dead_time": late},
    }
    return {name: closed_loop(controller, controller.model, **scenario | case) for name, case in cases.items()}
