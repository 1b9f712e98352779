"""Simulated plants to try the library on."""

from .analytical import analytical_evaporator
from .evaporator import evaporator
from .reference import Reference, Trial
from .subnets import evaporator_graph

__all__ = ["Reference", "Trial", "analytical_evaporator", "evaporator", "evaporator_graph"]
