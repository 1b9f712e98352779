"""Simulated plants to try the library on."""

from .evaporator import evaporator
from .reference import Reference, Trial
from .subnets import evaporator_graph

__all__ = ["Reference", "Trial", "evaporator", "evaporator_graph"]
