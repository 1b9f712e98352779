"""What a block is, and how blocks learn. Each name loads when it is first used."""

lazy from .blocks.arx import ARX
lazy from .blocks.block import Block, Parameter, Tap
lazy from .blocks.dense import Dense
lazy from .blocks.local import Local
lazy from .blocks.physics import Physics
lazy from .blocks.statespace import StateSpace
lazy from .errors import CalandriaError, DataError, FitError, StructureError

__all__ = [
    "ARX",
    "Block",
    "CalandriaError",
    "DataError",
    "Dense",
    "FitError",
    "Local",
    "Parameter",
    "Physics",
    "StateSpace",
    "StructureError",
    "Tap",
]
