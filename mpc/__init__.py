"""Model-predictive control, and closed-loop simulation."""

from .controller import Controller
from .experiment import StepTest, plan
from .loop import Loop, closed_loop
from .mismatch import mismatch
from .move import Move
from .pi import PI, PILoops
from .variables import CV, MV

__all__ = ["CV", "MV", "PI", "Controller", "Loop", "Move", "PILoops", "StepTest", "closed_loop", "mismatch", "plan"]
