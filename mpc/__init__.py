"""Model-predictive control, and closed-loop simulation."""

from .advisory import advise
from .controller import Controller
from .events import Event, EventKind, Fault
from .experiment import StepTest, plan
from .live.runtime import Runtime
from .lowered.export import Exported, to_casadi, to_control
from .move import Mode, Move
from .pi import PI, PILoops
from .simulation.loop import closed_loop
from .simulation.mismatch import mismatch
from .simulation.result import Loop
from .simulation.studies import monte_carlo, sweep
from .soft_sensor import Estimate, SoftSensor
from .validation.readings import Reading
from .variables import CV, MV

__all__ = [
    "CV",
    "MV",
    "PI",
    "Controller",
    "Estimate",
    "Event",
    "EventKind",
    "Exported",
    "Fault",
    "Loop",
    "Mode",
    "Move",
    "PILoops",
    "Reading",
    "Runtime",
    "SoftSensor",
    "StepTest",
    "advise",
    "closed_loop",
    "mismatch",
    "monte_carlo",
    "plan",
    "sweep",
    "to_casadi",
    "to_control",
]
