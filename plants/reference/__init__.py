"""Simulated plants to try the library on."""

from functools import partial

from .analytical import analytical_evaporator
from .classics import newell_lee, quadruple_tank, van_de_vusse
from .evaporator import evaporator
from .reference import Reference, Trial
from .subnets import evaporator_graph
from .wide_milk import wide_milk

REFERENCES = {
    "evaporator": evaporator,
    "evaporator-milk": partial(evaporator, "milk"),
    "wide-milk": wide_milk,
    "newell-lee": newell_lee,
    "van-de-vusse": van_de_vusse,
    "quadruple-tank": quadruple_tank,
}
"""By the names that commands and project files use."""

__all__ = [
    "REFERENCES",
    "Reference",
    "Trial",
    "analytical_evaporator",
    "evaporator",
    "evaporator_graph",
    "newell_lee",
    "quadruple_tank",
    "van_de_vusse",
    "wide_milk",
]
